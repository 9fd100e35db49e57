/* cria template: prints the prompt for a chat-completions body, exactly as transformers would. It
 * reads no tensor, and with --chat-template-file it needs no model. */
#include "base/json.h"
#include "chat/prompt.h"
#include "cli/locate.h"
#include "cli/options.h"
#include "cli/show.h"

static cria_status open_with_model(cria_template **out, cria_text source, const cli_args *args,
                                   cria_error *err)
{
    cria_buffer path = {0};
    cria_gguf *gguf = NULL;
    cria_tokenizer *tokenizer = NULL;
    cria_status status = cli_locate_model(cli_text(args, "-m"), cli_text(args, "-hf"), &path, err);
    if (status == CRIA_OK) status = cria_gguf_open(&gguf, path.data, err);
    if (status == CRIA_OK) status = cria_tokenizer_open(&tokenizer, gguf, err);
    if (status == CRIA_OK) status = cria_template_open(out, source, gguf, tokenizer, err);
    cria_tokenizer_close(tokenizer);
    cria_gguf_close(gguf);
    cria_buffer_free(&path);
    return status;
}

static cria_status open_template(cria_template **out, const cli_args *args, cria_error *err)
{
    const char *path = cli_input(args, "--chat-template-file");
    if (!path) return open_with_model(out, (cria_text){0}, args, err);

    cria_buffer file = {0};
    cria_status status = cria_read_text(&file, path, err);
    const cria_text source = {file.data, file.size};
    if (status == CRIA_OK && file.size == 0)
        status =
            cria_fail(err, CRIA_BAD_INPUT, "%s is empty; it should hold a Jinja template", path);
    if (status == CRIA_OK)
        status = cli_has(args, "-m") || cli_has(args, "-hf")
                     ? open_with_model(out, source, args, err)
                     : cria_template_open(out, source, NULL, NULL, err);
    cria_buffer_free(&file);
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
    if (status == CRIA_OK) status = cria_prompt_render(&prompt, chat, request, NULL, err);
    cli_show_text(stdout, (cria_text){prompt.text.data, prompt.text.size});
    cria_prompt_free(&prompt);
    cria_template_close(chat);
    json_decref(request);
    return status;
}
