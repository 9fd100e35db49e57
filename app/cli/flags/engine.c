#include "cli/flags/engine.h"

#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/json.h"
#include "base/utf8.h"
#include "cli/flags/environment.h"
#include "cli/flags/escapes.h"
#include "cli/flags/locate.h"
#include "cli/flags/machine.h"
#include "cli/terminal/show.h"

static const struct numeric_flag {
    const char *flag, *field;
    double least, most;
    bool whole;
} numeric_flags[] = {
    {"--temp", "temperature", -1000, 1000, false},
    {"--top-k", "top_k", -1, INT32_MAX, true},
    {"--top-p", "top_p", 0, 1, false},
    {"--min-p", "min_p", 0, 1, false},
    {"--repeat-penalty", "repeat_penalty", 0.001, 1000, false},
    {"--repeat-last-n", "repeat_last_n", -1, INT32_MAX, true},
    {"--presence-penalty", "presence_penalty", -1000, 1000, false},
    {"--frequency-penalty", "frequency_penalty", -1000, 1000, false},
    {"--seed", "seed", -1, 0x1p62, true},
    {"-n", "max_tokens", -2, INT32_MAX, true},
    {"--reasoning-budget", "reasoning_budget", -1, INT32_MAX, true},
};

static json_t *parse_numeric(const struct numeric_flag *row, const char *text)
{
    if (row->whole)
        return json_integer(
            cli_parse_integer(row->flag, text, (int64_t)row->least, (int64_t)row->most));
    const double value = cli_parse_number(row->flag, text);
    if (value < row->least || value > row->most)
        cli_usage_error("%s takes a number from %g to %g, not %s", row->flag, row->least, row->most,
                        text);
    return json_real(value);
}

static json_t *parse_string(const char *flag, cria_text text)
{
    json_t *string = json_stringn(text.data, text.size);
    if (!string) cli_usage_error("%s takes UTF-8 text", flag);
    return string;
}

/* 15043+1, 15043-0.5 or 15043-inf. */
static json_t *parse_bias(const char *text)
{
    char *amount;
    const long long token = strtoll(text, &amount, 10);
    if (amount == text || (*amount != '+' && *amount != '-'))
        cli_usage_error("--logit-bias takes an id and a signed bias, as in 15043-1.5, not \"%s\"",
                        text);
    if (strcmp(amount, "-inf") == 0) return json_pack("[I b]", (json_int_t)token, false);
    return json_pack("[I f]", (json_int_t)token, cli_parse_number("--logit-bias", amount));
}

/* Each family's template has its own name for this. */
static void preserve_reasoning(json_t *variables, bool keep)
{
    json_object_update_missing_new(variables, json_pack("{sb sb sb sb}", "preserve_thinking", keep,
                                                        "clear_thinking", !keep, "drop_thinking",
                                                        !keep, "truncate_history_thinking", !keep));
}

static json_t *template_variables(const cli_args *args)
{
    json_t *variables = json_object();
    const char *text;
    for (int i = 0; (text = cli_text_at(args, "--chat-template-kwargs", i)); i++)
        if (json_object_update_new(variables, json_loads(text, 0, NULL)) != 0)
            cli_usage_error("--chat-template-kwargs takes a JSON object, as in '{\"name\": true}'");
    if (cli_has(args, "--reasoning-preserve") || cli_has(args, "--no-reasoning-preserve"))
        preserve_reasoning(
            variables, cli_switch(args, "--reasoning-preserve", "--no-reasoning-preserve", true));
    const char *reasoning = cli_text(args, "--reasoning");
    if (reasoning && strcmp(reasoning, "auto") != 0)
        json_object_set_new(variables, "enable_thinking",
                            json_boolean(strcmp(reasoning, "on") == 0));
    return variables;
}

static json_t *request_defaults(const cli_args *args)
{
    json_t *fields = json_object(), *stops = json_array(), *biases = json_array();
    const char *text;
    for (size_t i = 0; i < CRIA_COUNT(numeric_flags); i++)
        if ((text = cli_text(args, numeric_flags[i].flag)))
            json_object_set_new(fields, numeric_flags[i].field,
                                parse_numeric(&numeric_flags[i], text));
    for (int i = 0; (text = cli_text_at(args, "--stop", i)); i++)
        json_array_append_new(stops, parse_string("--stop", cli_typed_text(args, text)));
    for (int i = 0; (text = cli_text_at(args, "--logit-bias", i)); i++)
        json_array_append_new(biases, parse_bias(text));
    json_object_set_new(fields, "stop", stops);
    json_object_set_new(fields, "logit_bias", biases);
    json_object_set_new(fields, "ignore_eos", json_boolean(cli_has(args, "--ignore-eos")));
    json_object_set_new(fields, "parse_markers", json_boolean(cli_has(args, "--parse-markers")));
    if (!cli_switch(args, "--cache-prompt", "--no-cache-prompt", true))
        json_object_set_new(fields, "cache_prompt", json_false());
    json_object_set_new(fields, "chat_template_kwargs", template_variables(args));
    if ((text = cli_text(args, "--reasoning-effort")))
        json_object_set_new(fields, "reasoning_effort",
                            parse_string("--reasoning-effort", cria_text_of(text)));
    return fields;
}

/* Only a server keeps a disk cache unasked. */
static const char *find_disk_cache(const cli_args *args, const char *given)
{
    if (cli_has(args, "--no-disk-cache")) return NULL;
    if (given || strcmp(args->command, "serve") != 0) return given;
    const char *folder = cli_cache_folder("/state");
    if (!folder) cli_say("warning: the disk cache is off; give it a --cache-dir");
    return folder;
}

cria_status cli_find_draft_model(cria_engine_options *options, const cli_args *args,
                                 cria_error *err)
{
    const char *model = options->draft_model, *repo = cli_text(args, "-hfd");
    if (!model && !repo) return CRIA_OK;
    if (model && repo)
        cli_usage_error("-md and -hfd each name a draft model; give only one of them");
    return cli_locate_model(&options->draft_model, model, repo, err);
}

/* The text of `flag`, or of the file that `file_flag` names; NULL if neither was given. */
static cria_status text_or_file(json_t **out, const cli_args *args, const char *flag,
                                const char *file_flag, const char *needs, cria_error *err)
{
    const char *typed = cli_text(args, flag), *path = cli_input(args, file_flag);
    *out = NULL;
    if (typed && path) cli_usage_error("give one of %s and %s", flag, file_flag);
    if (!typed && !path) return CRIA_OK;
    cria_buffer text = {0};
    cria_status status = path ? cria_read_text(&text, path, err) : CRIA_OK;
    const cria_text source = typed ? cria_text_of(typed) : (cria_text){text.data, text.size};
    const char *name = path ? path : flag;
    if (status == CRIA_OK && !source.size)
        status = cria_fail(err, CRIA_BAD_INPUT, "%s is empty; it needs %s", name, needs);
    if (status == CRIA_OK) status = cria_utf8_check(source, name, err);
    if (status == CRIA_OK && !(*out = cria_json_string(source))) status = cria_fail_memory(err);
    cria_buffer_free(&text);
    return status;
}

cria_status cli_chat_template(json_t **out, const cli_args *args, cria_error *err)
{
    return text_or_file(out, args, "--chat-template", "--chat-template-file", "a Jinja template",
                        err);
}

static cria_status add_constraint(json_t *fields, const cli_args *args, cria_error *err)
{
    const char *schema = cli_text(args, "-j"), *schema_file = cli_input(args, "-jf");
    if (cli_has(args, "--grammar") + cli_has(args, "--grammar-file") + !!schema + !!schema_file > 1)
        cli_usage_error(
            "give one of --grammar, --grammar-file, --json-schema and --json-schema-file");
    json_t *grammar, *parsed = NULL;
    CRIA_TRY(text_or_file(&grammar, args, "--grammar", "--grammar-file", "a rule `root`", err));
    if (grammar && json_object_set_new(fields, "grammar", grammar) != 0)
        return cria_fail_memory(err);

    if (schema && cria_json_parse(&parsed, cria_text_of(schema), "--json-schema", err) != CRIA_OK)
        cli_usage_error("%s", err->message);
    if (schema_file) CRIA_TRY(cria_json_load(&parsed, schema_file, err));
    /* To the library, null would mean no schema. */
    const bool null = json_is_null(parsed);
    if (parsed && json_object_set_new(fields, "json_schema", parsed) != 0)
        return cria_fail_memory(err);
    return null ? cria_fail(err, CRIA_BAD_INPUT, "the schema is null; {} allows any JSON")
                : CRIA_OK;
}

static void log_all(void *context, cria_log_level level, const char *line)
{
    (void)context;
    cli_say("%s%s", level == CRIA_LOG_WARNING ? "warning: " : "", line);
}

static void log_warnings(void *context, cria_log_level level, const char *line)
{
    if (level == CRIA_LOG_WARNING) log_all(context, level, line);
}

cria_status cli_engine_open(cli_engine *out, const cli_args *args, bool verbose, cria_error *err)
{
    *out = (cli_engine){0};
    cria_engine_options options = cli_read_options(args);
    if (!(options.defaults = request_defaults(args))) return cria_fail_memory(err);
    options.cache_dir = find_disk_cache(args, options.cache_dir);
    cria_status status = cli_chat_template(&options.chat_template, args, err);
    if (status == CRIA_OK) status = add_constraint(options.defaults, args, err);
    if (status == CRIA_OK) status = cli_find_draft_model(&options, args, err);
    if (status == CRIA_OK) status = cli_open_model(&out->model, args, err);
    if (status == CRIA_OK)
        status = cria_engine_open_with(&out->engine, out->model, &options,
                                       verbose ? log_all : log_warnings, NULL, err);
    json_decref(options.defaults);
    json_decref(options.chat_template);
    return status;
}

void cli_engine_close(cli_engine *engine)
{
    cria_engine_close(engine->engine);
    cria_model_close(engine->model);
}
