#include "cli/flags/engine.h"

#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/json.h"
#include "base/utf8.h"
#include "cli/flags/devices.h"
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

static json_t *parse_string(const char *flag, const char *text)
{
    json_t *string = json_string(text);
    if (!string) cli_usage_error("%s takes UTF-8 text", flag);
    return string;
}

static json_t *parse_stop(const cli_args *args, const char *text)
{
    cria_buffer stop = {0};
    cli_add_typed(&stop, args, text);
    json_t *string = json_stringn(stop.data, stop.size);
    cria_buffer_free(&stop);
    if (!string) cli_usage_error("--stop takes UTF-8 text");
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
        json_array_append_new(stops, parse_stop(args, text));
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
        json_object_set_new(fields, "reasoning_effort", parse_string("--reasoning-effort", text));
    return fields;
}

static json_t *engine_options(const cli_args *args)
{
    const cria_place_options machine = cli_place_options(args);
    // clang-format off
    return json_pack("{si si si sI ss? ss? so? sb so}",
        "threads", machine.backend.threads,
        "batch", machine.backend.max_tokens,
        "context", machine.backend.max_context,
        "memory", (json_int_t)cli_memory(args),
        "cache_type_k", machine.backend.key_type ? machine.backend.key_type->name : NULL,
        "cache_type_v", machine.backend.value_type ? machine.backend.value_type->name : NULL,
        "isa", machine.backend.isa ? parse_string("--isa", machine.backend.isa) : NULL,
        "repack", !machine.backend.in_place,
        "defaults", request_defaults(args));
    // clang-format on
}

static void add_speculation(json_t *options, const cli_args *args)
{
    static const struct numeric_flag flags[] = {
        {"--spec-draft-n-max", "draft_max", 0, INT32_MAX, true},
        {"--spec-draft-n-min", "draft_min", 0, INT32_MAX, true},
        {"--spec-draft-p-min", "draft_p_min", 0, 1, false},
    };
    const char *text;
    for (size_t i = 0; i < CRIA_COUNT(flags); i++)
        if ((text = cli_text(args, flags[i].flag)))
            json_object_set_new(options, flags[i].field, parse_numeric(&flags[i], text));
    if ((text = cli_text(args, "--spec-type")))
        json_object_set_new(options, "spec_type", parse_string("--spec-type", text));
}

static void add_offload(json_t *options, const cli_args *args)
{
    const cria_offload how = cli_offload(args);
    if (how.devices) json_object_set_new(options, "device", parse_string("-dev", how.devices));
    if (how.overrides)
        json_object_set_new(options, "override_tensor", parse_string("-ot", how.overrides));
    if (how.shares) json_object_set_new(options, "tensor_split", parse_string("-ts", how.shares));
    if (how.has_layers) json_object_set_new(options, "gpu_layers", json_integer(how.layers));
    if (how.main_only) json_object_set_new(options, "main_gpu", json_integer(how.main_gpu));
    json_object_set_new(options, "cpu_moe", json_integer(how.cpu_experts));
    json_object_set_new(options, "kernel_dir", json_string(cli_kernel_folder()));
}

/* Only a server keeps a disk cache unasked. */
static void add_disk_cache(json_t *options, const cli_args *args)
{
    const uint64_t size = cli_size(args, "--cache-dir-size");
    const char *given = cli_text(args, "--cache-dir");
    const char *cache = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    if (given && !*given) cli_usage_error("--cache-dir takes a folder's name");
    if (cli_has(args, "--no-disk-cache") || (!given && strcmp(args->command, "serve") != 0)) return;
    json_t *folder = NULL;
    if (given) folder = parse_string("--cache-dir", given);
    else if (cache && *cache) folder = json_sprintf("%s/cria/state", cache);
    else if (home && *home) folder = json_sprintf("%s/.cache/cria/state", home);
    if (!folder) cli_say("warning: the disk cache is off; give it a --cache-dir");
    json_object_set_new(options, "cache_dir", folder);
    if (size) json_object_set_new(options, "cache_dir_size", json_integer((json_int_t)size));
}

static cria_status add_draft_model(json_t *options, const cli_args *args, cria_error *err)
{
    const char *model = cli_text(args, "-md"), *repo = cli_text(args, "-hfd");
    if (!model && !repo) return CRIA_OK;
    if (model && repo)
        cli_usage_error("-md and -hfd each name a draft model; give only one of them");
    cria_buffer path = {0};
    const cria_status status = cli_locate_model(model, repo, &path, err);
    if (status == CRIA_OK)
        json_object_set_new(options, "draft_model",
                            parse_string("-md", path.size ? path.data : ""));
    cria_buffer_free(&path);
    return status;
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
    json_t *options = engine_options(args);
    if (!options) return cria_fail_memory(err);
    add_speculation(options, args);
    add_offload(options, args);
    add_disk_cache(options, args);
    json_t *chat_template;
    cria_status status = cli_chat_template(&chat_template, args, err);
    if (chat_template && json_object_set_new(options, "chat_template", chat_template) != 0)
        status = cria_fail_memory(err);
    if (status == CRIA_OK) status = add_constraint(json_object_get(options, "defaults"), args, err);
    if (status == CRIA_OK) status = add_draft_model(options, args, err);
    char *text = json_dumps(options, JSON_COMPACT);
    json_decref(options);
    if (status == CRIA_OK && !text) status = cria_fail_memory(err);

    cria_buffer path = {0};
    if (status == CRIA_OK)
        status = cli_locate_model(cli_text(args, "-m"), cli_text(args, "-hf"), &path, err);
    if (status == CRIA_OK) status = cria_model_open(&out->model, path.data, err);
    if (status == CRIA_OK)
        status = cria_engine_open(&out->engine, out->model, text, verbose ? log_all : log_warnings,
                                  NULL, err);
    cria_buffer_free(&path);
    free(text);
    return status;
}

void cli_engine_close(cli_engine *engine)
{
    cria_engine_close(engine->engine);
    cria_model_close(engine->model);
}
