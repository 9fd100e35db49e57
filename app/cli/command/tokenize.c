/* cria tokenize: prints a text's tokens as llama-tokenize does. It reads no tensor, so a file that
 * holds only a vocabulary will do. */

#include "base/file.h"
#include "base/memory.h"
#include "base/utf8.h"
#include "cli/flags/escapes.h"
#include "cli/flags/locate.h"
#include "cli/flags/options.h"
#include "cli/terminal/show.h"
#include "token/tokenizer.h"

/* What sets the bytes apart from plain UTF-8, or NULL. */
static const char *find_fault(cria_text bytes)
{
    if (cria_text_has_nul(bytes)) return "has a NUL, as UTF-16 does";
    if (!cria_utf8_valid(bytes.data, bytes.size)) return "is not UTF-8";
    return cria_utf8_unmarked(bytes).size < bytes.size ? "has a byte-order mark" : NULL;
}

/* Keeps every byte, a BOM too: the question is what these very bytes become. */
static cria_status read_text(const cli_args *args, cria_buffer *text, cria_error *err)
{
    if (cli_has(args, "-p") + cli_has(args, "-f") + cli_has(args, "--stdin") != 1)
        cli_usage_error("give the text with exactly one of -p TEXT, -f FILE and --stdin");
    const char *path = cli_sole_input(args, "-f");
    if (cli_has(args, "-p")) cria_buffer_add_string(text, cli_text(args, "-p"));
    else CRIA_TRY(cria_read_bytes(text, path ? path : CRIA_STANDARD_INPUT, err));
    if (text->failed) return cria_fail_memory(err);
    const char *fault = find_fault(cria_buffer_text(text));
    if (fault)
        cli_say("warning: the text %s, and its bytes are tokenized as they are; save it as plain "
                "UTF-8",
                fault);
    if (cli_switch(args, "-e", "--no-escape", cli_has(args, "-p"))) cli_unescape(text);
    return CRIA_OK;
}

static void print_ids(const cria_tokens *tokens)
{
    putchar('[');
    for (size_t i = 0; i < tokens->count; i++) printf(i ? ", %d" : "%d", tokens->ids[i]);
    puts("]");
}

static void print_pieces(const cria_tokenizer *tokenizer, const cria_tokens *tokens)
{
    for (size_t i = 0; i < tokens->count; i++) {
        const cria_text piece = cria_tokenizer_piece(tokenizer, tokens->ids[i]);
        printf("%6d -> '", tokens->ids[i]);
        cli_show_text(stdout, piece);
        puts("'");
    }
}

static cria_status print_tokens(const cli_args *args, const cria_tokenizer *tokenizer,
                                cria_text text, cria_error *err)
{
    const cria_encoding how = {.add_special = !cli_has(args, "--no-bos"),
                               .parse_special = !cli_has(args, "--no-parse-special")};
    cria_tokens tokens = {0};
    const cria_status status = cria_tokenizer_encode(tokenizer, text, &how, &tokens, err);
    if (status == CRIA_OK) {
        if (cli_has(args, "--ids")) print_ids(&tokens);
        else print_pieces(tokenizer, &tokens);
        if (cli_has(args, "--show-count")) printf("Total number of tokens: %zu\n", tokens.count);
    }
    cria_free(tokens.ids);
    return status;
}

cria_status cli_tokenize(const cli_args *args, cria_error *err)
{
    cria_buffer text = {0};
    const char *path;
    cria_gguf *gguf = NULL;
    cria_tokenizer *tokenizer = NULL;
    cria_status status = read_text(args, &text, err);
    if (status == CRIA_OK)
        status = cli_locate_model(&path, cli_text(args, "-m"), cli_text(args, "-hf"), err);
    if (status == CRIA_OK) status = cria_gguf_open(&gguf, path, err);
    if (status == CRIA_OK) status = cria_tokenizer_open(&tokenizer, gguf, err);
    if (status == CRIA_OK)
        status = print_tokens(args, tokenizer, (cria_text){text.data, text.size}, err);
    cria_tokenizer_close(tokenizer);
    cria_gguf_close(gguf);
    cria_buffer_free(&text);
    return status;
}
