/* `cria serve`: from flags to a server that runs until a signal comes. */
#include <string.h>

#include "base/file.h"
#include "base/os/signals.h"
#include "cli/flags/engine.h"
#include "server/server.h"

/* The lines of `file` but for its comments, the values of `flag` split at commas, and NULL. */
static const char **read_words(const char *file, const cli_args *args, const char *flag)
{
    const char *values = cli_has(args, flag) ? cli_joined(args, flag) : "";
    const char **words = cli_alloc(strlen(file) + strlen(values) + 1, sizeof *words);
    const char **next = words;
    for (char **line = cli_items(file, "\r\n"); *line; line++) {
        const char *word = cli_trim(*line, " \t");
        if (*word && *word != '#') *next++ = word;
    }
    for (char **value = cli_items(values, ",\r\n"); *value; value++) {
        const char *word = cli_trim(*value, " \t");
        if (*word) *next++ = word;
    }
    return words;
}

static cria_status read_keys(server_options *options, const cli_args *args, cria_error *err)
{
    const char *path = cli_text(args, "--api-key-file");
    cria_buffer file = {0};
    if (path && *path) CRIA_TRY(cria_read_text(&file, path, err));
    options->keys = read_words(cli_keep(&file).data, args, "--api-key");
    if (!options->keys[0] && (path || cli_has(args, "--api-key")))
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
        .origins = read_words("", args, "--allow-origin"),
        .pooling = cli_text(args, "--pooling"),
        .heartbeat = ping ? cli_parse_number("--sse-ping-interval", ping) : 5,
        .no_page = !cli_switch(args, "--webui", "--no-webui", true),
    };
    if (options.heartbeat <= 0 || options.heartbeat > 120)
        cli_usage_error("--sse-ping-interval takes seconds above 0 and up to 120, not %s", ping);
    return options;
}

cria_status cli_serve(const cli_args *args, cria_error *err)
{
    server_options options = read_options(args);
    CRIA_TRY(read_keys(&options, args, err));

    /* While loading there is nothing to wind down, and later a second signal means "now". */
    cria_stop_allow(0);
    cria_stop_catch(CRIA_STOP_SERVER);
    server *s;
    cli_engine engine = {0};
    cria_status status = server_open(&s, &options, err);
    if (status == CRIA_OK) status = cli_engine_open(&engine, args, true, err);
    if (status == CRIA_OK) cria_stop_allow(1);
    if (status == CRIA_OK) status = server_attach(s, engine.model, engine.engine, err);
    if (status == CRIA_OK) cria_stop_wait();
    server_close(s);
    cli_engine_close(&engine);
    return status;
}
