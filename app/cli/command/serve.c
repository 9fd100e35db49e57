/* `cria serve`: from flags to a server that runs until a signal comes. */
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/os/signals.h"
#include "cli/flags/engine.h"
#include "server/server.h"

/* Words that point into `text`, then NULL. */
typedef struct word_list {
    cria_buffer text;
    const char **words;
} word_list;

static char *trim(char *word)
{
    for (char *end = strchr(word, '\0'); end > word && strchr(" \t", end[-1]);) *--end = '\0';
    return word + strspn(word, " \t");
}

/* The lines of a file that `list` holds already, but for its comments, and then the values of all
 * uses of `flag`, split at commas. */
static cria_status read_words(word_list *list, const cli_args *args, const char *flag,
                              cria_error *err)
{
    const size_t file_size = list->text.size;
    const char *value;
    for (int i = 0; (value = cli_text_at(args, flag, i)); i++)
        cria_buffer_printf(&list->text, "\n%s", value);
    list->words = (const char **)calloc(list->text.size / 2 + 2, sizeof *list->words);
    if (!list->words || list->text.failed) return cria_fail_memory(err);
    char *rest = list->text.data;
    for (size_t count = 0; rest;) {
        const bool in_file = rest < list->text.data + file_size;
        char *end = strpbrk(rest, in_file ? "\r\n" : ",\r\n");
        if (end) *end++ = '\0';
        const char *word = trim(rest);
        rest = end;
        if (*word && !(in_file && *word == '#')) list->words[count++] = word;
    }
    return CRIA_OK;
}

static void free_words(word_list *list)
{
    cria_buffer_free(&list->text);
    free((void *)list->words);
}

static cria_status read_keys(word_list *keys, const cli_args *args, cria_error *err)
{
    const char *path = cli_text(args, "--api-key-file");
    if (path && *path) CRIA_TRY(cria_read_text(&keys->text, path, err));
    CRIA_TRY(read_words(keys, args, "--api-key", err));
    if (!keys->words[0] && (path || cli_has(args, "--api-key")))
        cli_usage_error("the API key is empty, which would admit anyone; give one, or leave out "
                        "its flag or variable");
    return CRIA_OK;
}

static server_options read_options(const cli_args *args)
{
    const char *host = cli_text(args, "--host"), *ping = cli_text(args, "--sse-ping-interval");
    const server_options options = {
        .host = host ? host : "127.0.0.1",
        .port = (int)cli_integer(args, "--port", 8080, 0, 65535),
        .alias = cli_text(args, "--alias"),
        .pooling = cli_text(args, "--pooling"),
        .heartbeat = ping ? cli_parse_number("--sse-ping-interval", ping) : 5,
        .no_page = !cli_switch(args, "--webui", "--no-webui", true),
    };
    if (options.heartbeat <= 0 || options.heartbeat > 120)
        cli_usage_error("--sse-ping-interval takes seconds above 0 and up to 120, not %s", ping);
    return options;
}

static cria_status serve(const cli_args *args, const server_options *options, cria_error *err)
{
    /* While loading there is nothing to wind down, and later a second signal means "now". */
    cria_stop_allow(0);
    cria_stop_catch(CRIA_STOP_SERVER);
    server *s;
    cli_engine engine = {0};
    cria_status status = server_open(&s, options, err);
    if (status == CRIA_OK) status = cli_engine_open(&engine, args, true, err);
    if (status == CRIA_OK) cria_stop_allow(1);
    if (status == CRIA_OK) status = server_attach(s, engine.model, engine.engine, err);
    if (status == CRIA_OK) cria_stop_wait();
    server_close(s);
    cli_engine_close(&engine);
    return status;
}

cria_status cli_serve(const cli_args *args, cria_error *err)
{
    server_options options = read_options(args);
    word_list keys = {0}, origins = {0};
    cria_status status = read_keys(&keys, args, err);
    if (status == CRIA_OK) status = read_words(&origins, args, "--allow-origin", err);
    options.keys = keys.words;
    options.origins = origins.words;
    if (status == CRIA_OK) status = serve(args, &options, err);
    free_words(&keys);
    free_words(&origins);
    return status;
}
