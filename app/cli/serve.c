/* `cria serve`: from flags to a server that runs until a signal comes. */
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/macros.h"
#include "cli/engine.h"
#include "cli/show.h"
#include "server/server.h"

/* llama-server's variables. A flag on the command line wins over its variable. */
static const struct variable {
    const char *name, *flag, *rival;
} variables[] = {
    {"LLAMA_ARG_MODEL", "-m", "-hf"},
    {"LLAMA_ARG_HF_REPO", "-hf", "-m"},
    {"LLAMA_ARG_HOST", "--host"},
    {"LLAMA_ARG_PORT", "--port"},
    {"LLAMA_ARG_ALIAS", "--alias"},
    {"LLAMA_API_KEY", "--api-key"},
    {"LLAMA_ARG_API_KEY_FILE", "--api-key-file"},
    {"LLAMA_ARG_CTX_SIZE", "-c"},
    {"LLAMA_ARG_N_PREDICT", "-n"},
    {"LLAMA_ARG_THREADS", "-t"},
    {"LLAMA_ARG_BATCH", "-b"},
    {"LLAMA_ARG_UBATCH", "-ub"},
    {"LLAMA_ARG_CACHE_TYPE_K", "-ctk"},
    {"LLAMA_ARG_CACHE_TYPE_V", "-ctv"},
    {"LLAMA_ARG_DEVICE", "-dev"},
    {"LLAMA_ARG_N_GPU_LAYERS", "-ngl"},
    {"LLAMA_ARG_N_CPU_MOE", "--n-cpu-moe"},
    {"LLAMA_ARG_OVERRIDE_TENSOR", "-ot"},
    {"LLAMA_ARG_TEMPERATURE", "--temp"},
    {"LLAMA_ARG_TOP_K", "--top-k"},
    {"LLAMA_ARG_TOP_P", "--top-p"},
    {"LLAMA_ARG_MIN_P", "--min-p"},
    {"LLAMA_ARG_REPEAT_PENALTY", "--repeat-penalty"},
    {"LLAMA_ARG_PRESENCE_PENALTY", "--presence-penalty"},
    {"LLAMA_ARG_FREQUENCY_PENALTY", "--frequency-penalty"},
    {"LLAMA_ARG_POOLING", "--pooling"},
    {"LLAMA_ARG_SSE_PING_INTERVAL", "--sse-ping-interval"},
    {"LLAMA_ARG_CHAT_TEMPLATE_FILE", "--chat-template-file"},
    {"LLAMA_ARG_CHAT_TEMPLATE_KWARGS", "--chat-template-kwargs"},
    {"LLAMA_ARG_REASONING", "--reasoning"},
    {"LLAMA_ARG_REASONING_EFFORT", "--reasoning-effort"},
    {"LLAMA_ARG_THINK_BUDGET", "--reasoning-budget"},
    {"LLAMA_ARG_SPEC_TYPE", "--spec-type"},
    {"LLAMA_ARG_SPEC_DRAFT_MODEL", "-md", "-hfd"},
    {"LLAMA_ARG_SPEC_DRAFT_N_MAX", "--spec-draft-n-max"},
    {"LLAMA_ARG_SPEC_DRAFT_N_MIN", "--spec-draft-n-min"},
    {"LLAMA_ARG_SPEC_DRAFT_P_MIN", "--spec-draft-p-min"},
};

static void note_ignored_variables(void)
{
    for (char **entry = environ; *entry; entry++) {
        const cria_text name = {*entry, strcspn(*entry, "=")};
        bool known = strncmp(name.data, "LLAMA_ARG_", strlen("LLAMA_ARG_")) != 0;
        for (size_t i = 0; i < CRIA_COUNT(variables); i++)
            known |= cria_text_is(name, variables[i].name);
        if (!known) cli_say("%.*s is ignored", (int)name.size, name.data);
    }
}

/* `args`, and the flags that the environment adds. Release the result with cli_args_free. */
static cli_args with_environment(const cli_args *args)
{
    char *words[2 * CRIA_COUNT(variables)];
    int count = 0;
    for (const struct variable *v = variables; v < variables + CRIA_COUNT(variables); v++) {
        char *value = getenv(v->name);
        if (!value || !*value || cli_has(args, v->flag) || (v->rival && cli_has(args, v->rival)))
            continue;
        words[count++] = (char *)v->flag;
        words[count++] = value;
    }
    cli_args all = {.command = args->command};
    cli_parse(&all, count, words);
    cli_flag *flags = realloc(all.flags, (size_t)(all.n_flags + args->n_flags + 1) * sizeof *flags);
    if (!flags) abort();
    all.flags = flags;
    for (int i = 0; i < args->n_flags; i++) flags[all.n_flags++] = args->flags[i];
    return all;
}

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
        const char *word = trim(strsep(&rest, in_file ? "\r\n" : ",\r\n"));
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
    if (path) CRIA_TRY(cria_read_text(&keys->text, path, err));
    CRIA_TRY(read_words(keys, args, "--api-key", err));
    if (!keys->words[0] && (path || cli_has(args, "--api-key")))
        cli_usage_error("the API key is empty, which would admit anyone; give one, or no flag");
    return CRIA_OK;
}

static server_options read_options(const cli_args *args)
{
    const char *host = cli_text(args, "--host"), *ping = cli_text(args, "--sse-ping-interval");
    const char *pooling = cli_text(args, "--pooling");
    if (pooling && strcmp(pooling, "last") != 0 && strcmp(pooling, "mean") != 0)
        cli_usage_error("--pooling takes last or mean, not \"%s\"", pooling);
    const server_options options = {
        .host = host ? host : "127.0.0.1",
        .port = (int)cli_integer(args, "--port", 8080, 0, 65535),
        .alias = cli_text(args, "--alias"),
        .pooling = pooling ? pooling : "last",
        .heartbeat = ping ? cli_parse_number("--sse-ping-interval", ping) : 5,
    };
    if (options.heartbeat <= 0 || options.heartbeat > 120)
        cli_usage_error("--sse-ping-interval takes seconds above 0 and up to 120, not %s", ping);
    return options;
}

static sem_t stop_asked;
static atomic_bool serving;

/* While loading there is nothing to wind down, and a second signal means "now". */
static void on_signal(int number)
{
    if (!atomic_exchange(&serving, false)) _exit(128 + number);
    sem_post(&stop_asked);
}

static cria_status serve(const cli_args *args, const server_options *options, cria_error *err)
{
    sem_init(&stop_asked, 0, 0);
    const struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    signal(SIGPIPE, SIG_IGN);

    server *s;
    cli_engine engine = {0};
    cria_status status = server_open(&s, options, err);
    if (status == CRIA_OK) status = cli_engine_open(&engine, args, true, err);
    serving = status == CRIA_OK;
    if (status == CRIA_OK) status = server_attach(s, engine.model, engine.engine, err);
    while (status == CRIA_OK && sem_wait(&stop_asked) != 0) continue;
    server_close(s);
    cli_engine_close(&engine);
    return status;
}

cria_status cli_serve(const cli_args *args, cria_error *err)
{
    note_ignored_variables();
    cli_args all = with_environment(args);
    server_options options = read_options(&all);
    word_list keys = {0}, origins = {0};
    cria_status status = read_keys(&keys, &all, err);
    if (status == CRIA_OK) status = read_words(&origins, &all, "--allow-origin", err);
    options.keys = keys.words;
    options.origins = origins.words;
    if (status == CRIA_OK) status = serve(&all, &options, err);
    free_words(&keys);
    free_words(&origins);
    cli_args_free(&all);
    return status;
}
