/* cria template: prints the prompt for a chat-completions body, exactly as transformers would. It
 * reads no tensor, and given a template it needs no model. */
#include "base/json.h"
#include "chat/template/prompt.h"
#include "cli/flags/engine.h"
#include "cli/flags/locate.h"
#include "cli/terminal/show.h"

static cria_status open_with_model(cria_template **out, cria_text source, const cli_args *args,
                                   cria_error *err)
{
    const char *path;
    cria_gguf *gguf;
    cria_tokenizer *tokenizer = NULL;
    CRIA_TRY(cli_locate_model(&path, cli_text(args, "-m"), cli_text(args, "-hf"), err));
    CRIA_TRY(cria_gguf_open(&gguf, path, err));
    cria_status status = cria_tokenizer_open(&tokenizer, gguf, err);
    if (status == CRIA_OK) status = cria_template_open(out, source, gguf, tokenizer, err);
    cria_tokenizer_close(tokenizer);
    cria_gguf_close(gguf);
    return status;
}

static cria_status open_template(cria_template **out, const cli_args *args, cria_error *err)
{
    json_t *given;
    CRIA_TRY(cli_chat_template(&given, args, err));
    const cria_text source = cria_json_text(given);
    const cria_status status = !given || cli_has(args, "-m") || cli_has(args, "-hf")
                                   ? open_with_model(out, source, args, err)
                                   : cria_template_open(out, source, NULL, NULL, err);
    json_decref(given);
    return status;
}

cria_status cli_template(const cli_args *args, cria_error *err)
{
    const char *path = cli_input(args, "--request");
    if (!path) cli_usage_error("give a chat-completions body with --request FILE");
    json_t *request = NULL;
    cria_template *chat = NULL;
    cria_prompt prompt = {0};
    cria_status status = cria_json_load(&request, path, err);
    if (status == CRIA_OK) status = open_template(&chat, args, err);
    if (status == CRIA_OK) status = cria_prompt_verbatim(&prompt, chat, request, err);
    cli_show_text(stdout, (cria_text){prompt.text.data, prompt.text.size});
    cria_prompt_free(&prompt);
    cria_template_close(chat);
    json_decref(request);
    return status;
}
