/* From a request's `grammar`, `json_schema`, `response_format` and `tool_choice` to one matcher.
 * This runs on the caller's thread. */
#include "engine/engine.h"

#include <string.h>

#include "base/fields.h"
#include "sample/schema/schema.h"

enum { LOGGED_NOTICES = 8 }; /* For one request. */

/* What the body asks of the content. */
typedef struct format {
    const char *field; /* NULL if it asks nothing. */
    cria_text grammar;
    const json_t *schema; /* Without either, any JSON object. */
} format;

static cria_status read_response_format(format *out, const json_t *given, cria_error *err)
{
    const cria_text type = cria_json_text(cria_field(given, "type"));
    const json_t *nested = cria_field(cria_field(given, "json_schema"), "schema");
    if (cria_text_is(type, "text")) return CRIA_OK;
    *out = (format){"response_format", .schema = nested ? nested : cria_field(given, "schema")};
    if (cria_text_is(type, "json_object") || (cria_text_is(type, "json_schema") && out->schema))
        return CRIA_OK;
    return cria_fail(err, CRIA_BAD_INPUT,
                     "`response_format` needs the `type` \"text\" or \"json_object\", or "
                     "\"json_schema\" with a schema in `json_schema.schema`");
}

static cria_status read_format(format *out, const char *field, const json_t *given, cria_error *err)
{
    *out = (format){0};
    if (!given) return CRIA_OK;
    if (strcmp(field, "response_format") == 0) return read_response_format(out, given, err);
    if (strcmp(field, "json_schema") == 0) *out = (format){field, .schema = given};
    else if (!json_is_string(given))
        return cria_fail(err, CRIA_BAD_INPUT, "`grammar` must be a string");
    else if (json_string_length(given)) *out = (format){field, .grammar = cria_json_text(given)};
    return CRIA_OK;
}

/* A request's own format replaces the engine's default, whichever fields the two use. */
static cria_status choose_format(format *out, const json_t *body, const json_t *defaults,
                                 cria_error *err)
{
    static const char *const fields[] = {"grammar", "json_schema", "response_format"};
    format own = {0}, inherited = {0};
    for (size_t i = 0; i < CRIA_COUNT(fields); i++) {
        const json_t *given = cria_field(body, fields[i]);
        format found,
            *place = json_equal(given, cria_field(defaults, fields[i])) ? &inherited : &own;
        CRIA_TRY(read_format(&found, fields[i], given, err));
        if (found.field && place->field)
            return cria_fail(err, CRIA_BAD_INPUT,
                             "`%s` and `%s` both constrain the reply; give one", place->field,
                             found.field);
        if (found.field) *place = found;
    }
    *out = own.field ? own : inherited;
    return CRIA_OK;
}

/* *name stays NULL where any tool will do. */
static cria_status read_tool_choice(bool *forced, const char **name, const json_t *choice,
                                    cria_error *err)
{
    const cria_text word = cria_json_text(choice);
    *name = json_string_value(cria_field(cria_field(choice, "function"), "name"));
    *forced = *name || cria_text_is(word, "required");
    if (*forced || !choice || cria_text_is(word, "auto") || cria_text_is(word, "none"))
        return CRIA_OK;
    return cria_fail(err, CRIA_BAD_INPUT,
                     "`tool_choice` must be \"auto\", \"none\", \"required\" or "
                     "{\"type\": \"function\", \"function\": {\"name\": ...}}");
}

/* Parses rules that we wrote ourselves, if `status` allows, and frees them. */
static cria_status add_written(cria_grammar *grammar, cria_buffer *text, cria_status status,
                               bool markers, int32_t *root, cria_error *err)
{
    const cria_grammar_source source = {.text = {text->data, text->size}, .markers = markers};
    if (text->failed) status = cria_fail_memory(err);
    if (status == CRIA_OK) status = cria_grammar_parse(grammar, &source, root, err);
    cria_buffer_free(text);
    return status;
}

static cria_status add_content(cria_grammar *grammar, const cria_engine *engine,
                               const format *wanted, int32_t *root, cria_error *err)
{
    const cria_grammar_source source = {.text = wanted->grammar,
                                        .tokenizer = engine->model->tokenizer};
    cria_status status = CRIA_OK;
    if (source.text.size) {
        status = cria_grammar_parse(grammar, &source, root, err);
    } else {
        cria_buffer text = {0};
        status = cria_schema_grammar(&text, wanted->schema, err);
        status = add_written(grammar, &text, status, false, root, err);
    }
    if (status == CRIA_OK) status = cria_grammar_finish(grammar, *root, err);
    if (status != CRIA_OK) cria_error_prefix(err, "`%s`: ", wanted->field);
    return status;
}

static void log_notices(const cria_engine *engine, const char *rules)
{
    for (int count = 0; (rules = strstr(rules, CRIA_SCHEMA_NOTICE)); count++) {
        if (count == LOGGED_NOTICES) {
            cria_engine_log(engine, CRIA_LOG_WARNING, "further keywords of tools are relaxed too");
            return;
        }
        rules += strlen(CRIA_SCHEMA_NOTICE);
        cria_engine_log(engine, CRIA_LOG_WARNING, "%.*s", (int)strcspn(rules, "\n"), rules);
    }
}

static cria_status add_calls(cria_grammar *grammar, const cria_request *request, const char *name,
                             int32_t *root, cria_error *err)
{
    cria_buffer text = {0};
    const cria_status status = cria_reply_call_grammar(
        request->reply, name, request->settings.parallel_calls && !name, &text, err);
    if (status == CRIA_OK) log_notices(request->engine, text.data);
    return add_written(grammar, &text, status, true, root, err);
}

/* Free reasoning and then the content, or else calls if the request has tools. */
static cria_status add_answer(cria_grammar *grammar, const cria_request *request,
                              const format *wanted, int32_t *root, cria_error *err)
{
    int32_t content, preamble, calls = CRIA_NO_NODE;
    CRIA_TRY(add_content(grammar, request->engine, wanted, &content, err));
    cria_buffer text = {0};
    const cria_status status = cria_reply_preamble_grammar(request->reply, &text, err);
    CRIA_TRY(add_written(grammar, &text, status, true, &preamble, err));
    if (cria_reply_finds_calls(request->reply))
        CRIA_TRY(add_calls(grammar, request, NULL, &calls, err));
    const int32_t answer = cria_grammar_join(grammar, CRIA_NODE_SEQUENCE, preamble, content);
    *root = cria_grammar_join(grammar, CRIA_NODE_CHOICE, answer, calls);
    return CRIA_OK;
}

/* The first request that needs the lexicon builds it. */
static cria_status open_matcher(cria_request *request, cria_grammar *grammar, cria_error *err)
{
    cria_engine *engine = request->engine;
    if (!atomic_load(&engine->lexicon)) {
        cria_lexicon *lexicon, *none = NULL;
        CRIA_TRY(cria_lexicon_open(&lexicon, engine->model->tokenizer, err));
        if (!atomic_compare_exchange_strong(&engine->lexicon, &none, lexicon))
            cria_lexicon_close(lexicon);
    }
    return cria_matcher_open(&request->matcher, grammar, atomic_load(&engine->lexicon), err);
}

cria_status cria_constraint_check(const cria_engine *engine, cria_error *err)
{
    format wanted;
    CRIA_TRY(choose_format(&wanted, engine->defaults, NULL, err));
    if (!wanted.field) return CRIA_OK;
    cria_grammar grammar = {0};
    int32_t root;
    const cria_status status = add_content(&grammar, engine, &wanted, &root, err);
    cria_grammar_free(&grammar);
    return status;
}

cria_status cria_constraint_read(cria_request *request, const json_t *body, cria_error *err)
{
    format wanted;
    bool forced;
    const char *name;
    CRIA_TRY(choose_format(&wanted, body, request->engine->defaults, err));
    CRIA_TRY(read_tool_choice(&forced, &name, cria_field(body, "tool_choice"), err));
    if ((!wanted.field && !forced) || request->settings.pooling) return CRIA_OK;

    cria_grammar grammar = {0};
    int32_t root = 0;
    cria_status status = CRIA_OK;
    /* A forced call leaves no content, but a bad format is still an error. */
    if (wanted.field && forced)
        status = add_content(&grammar, request->engine, &wanted, &root, err);
    if (status == CRIA_OK)
        status = forced ? add_calls(&grammar, request, name, &root, err)
                        : add_answer(&grammar, request, &wanted, &root, err);
    if (status == CRIA_OK) status = cria_grammar_finish(&grammar, root, err);
    if (status == CRIA_OK) status = open_matcher(request, &grammar, err);
    cria_grammar_free(&grammar);
    return status;
}
