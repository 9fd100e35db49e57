/* From a request's format, tools and `tool_choice` to one matcher, which stands where the reply's
 * text ends. This runs on the caller's thread. */
#include "engine/request/request.h"

#include <string.h>

#include "engine/request/format.h"
#include "sample/schema/schema.h"

/* A grammar that is being put together. */
typedef struct builder {
    const cria_config *config;
    cria_grammar grammar;
    cria_buffer text; /* Rules that we are writing ourselves. */
    cria_error *err;
} builder;

/* Parses what was written, if `status` allows, and frees it. */
static cria_status add_written(builder *b, cria_status status, int32_t *root)
{
    const cria_grammar_source source = {
        {b->text.data, b->text.size}, b->config->model->tokenizer, .own = true};
    if (b->text.failed) status = cria_fail_memory(b->err);
    if (status == CRIA_OK) status = cria_grammar_parse(&b->grammar, &source, root, b->err);
    cria_buffer_free(&b->text);
    return status;
}

static cria_status write_choices(builder *b, const json_t *choices)
{
    cria_rules rules = {&b->text, b->err};
    cria_rules_begin(&rules, "root");
    for (size_t i = 0; i < json_array_size(choices); i++) {
        if (i > 0) cria_rules_add(&rules, "|");
        cria_rules_text(&rules, cria_json_text(json_array_get(choices, i)));
    }
    cria_rules_end(&rules);
    return rules.status;
}

static cria_status write_schema(builder *b, const json_t *schema)
{
    json_t *parsed = NULL;
    if (json_is_string(schema))
        CRIA_TRY(cria_json_parse(&parsed, cria_json_text(schema), "the schema", b->err));
    const cria_status status = cria_schema_grammar(&b->text, parsed ? parsed : schema, b->err);
    json_decref(parsed);
    return status;
}

static cria_status add_content(builder *b, const cria_format *wanted, int32_t *root)
{
    const cria_grammar_source source = {cria_json_text(wanted->value), b->config->model->tokenizer};
    cria_status status = CRIA_OK;
    switch (wanted->kind) {
    case CRIA_FORMAT_GRAMMAR:
        status = cria_grammar_parse(&b->grammar, &source, root, b->err);
        break;
    case CRIA_FORMAT_SCHEMA: status = add_written(b, write_schema(b, wanted->value), root); break;
    case CRIA_FORMAT_CHOICES: status = add_written(b, write_choices(b, wanted->value), root); break;
    }
    if (status == CRIA_OK) status = cria_grammar_finish(&b->grammar, *root, b->err);
    if (status != CRIA_OK) cria_error_prefix(b->err, "`%s`: ", wanted->field);
    return status;
}

/* Which they are is the client's text, and stays out of the log. */
static void log_relaxed(const cria_config *config, const char *rules)
{
    int count = 0;
    for (; (rules = strstr(rules, CRIA_SCHEMA_NOTICE)); rules++) count++;
    if (count)
        cria_engine_log(config, CRIA_LOG_WARNING,
                        "keywords of a request's tools that are relaxed: %d; a strict tool is "
                        "refused instead, with their names",
                        count);
}

static cria_status add_calls(builder *b, const cria_reply *reply, bool parallel, int32_t *root)
{
    const cria_status status = cria_reply_call_grammar(reply, parallel, &b->text, b->err);
    if (status == CRIA_OK && !b->text.failed) log_relaxed(b->config, b->text.data);
    return add_written(b, status, root);
}

/* Free reasoning and then the content; or else calls, if the request has tools. A forced call
 * leaves no content, but a bad format is still an error. */
static cria_status add_reply(builder *b, const cria_request *request, const cria_format *wanted,
                             const cria_tool_choice *choice)
{
    const cria_reply *reply = request->reply;
    int32_t content, preamble, answer = CRIA_NO_NODE, calls = CRIA_NO_NODE;
    if (wanted->field) CRIA_TRY(add_content(b, wanted, &content));
    if (wanted->field && !choice->forced) {
        CRIA_TRY(add_written(b, cria_reply_preamble_grammar(reply, &b->text, b->err), &preamble));
        answer = cria_grammar_join(&b->grammar, CRIA_NODE_SEQUENCE, preamble, content);
    }
    if (choice->forced || cria_reply_finds_calls(reply))
        CRIA_TRY(add_calls(b, reply, request->settings.parallel_calls && !choice->named, &calls));
    const int32_t root = cria_grammar_join(&b->grammar, CRIA_NODE_CHOICE, answer, calls);
    return cria_grammar_finish(&b->grammar, root, b->err);
}

/* The first request that needs the trie builds it. */
static cria_status open_matcher(cria_request *request, cria_grammar *grammar, cria_error *err)
{
    cria_config *config = request->config;
    if (!atomic_load(&config->trie)) {
        cria_token_trie *trie, *none = NULL;
        cria_meter *meter = cria_thread_meter;
        cria_thread_meter = NULL; /* It is the engine's, and outlives the request. */
        const cria_status status = cria_token_trie_open(&trie, config->model->tokenizer, err);
        cria_thread_meter = meter;
        CRIA_TRY(status);
        if (!atomic_compare_exchange_strong(&config->trie, &none, trie))
            cria_token_trie_close(trie);
    }
    return cria_matcher_open(&request->matcher, grammar, atomic_load(&config->trie), err);
}

static cria_status constrain(cria_request *request, const cria_format *wanted,
                             const cria_tool_choice *choice, cria_error *err)
{
    if (choice->names) CRIA_TRY(cria_reply_restrict(request->reply, choice->names, err));
    const bool whole = wanted->field || choice->forced;
    if (!whole && !cria_reply_needs_call_grammar(request->reply)) return CRIA_OK;
    cria_reply_constrain(request->reply, whole ? CRIA_CONSTRAIN_ALL : CRIA_CONSTRAIN_CALLS);
    builder b = {request->config, .err = err};
    cria_status status = add_reply(&b, request, wanted, choice);
    if (status == CRIA_OK) status = open_matcher(request, &b.grammar, err);
    cria_grammar_free(&b.grammar);
    return status;
}

static cria_status resume(cria_request *request, cria_error *err)
{
    /* A prompt that leaves no room will get no reply. */
    if (request->prompt.count >= (size_t)request->config->max_context) return CRIA_OK;
    cria_text bound;
    CRIA_TRY(cria_reply_resume(request->reply, cria_buffer_text(&request->text), &bound, err));
    if (!request->matcher) return CRIA_OK;
    size_t followed;
    /* The first line ends need no place: a template that drops reasoning leaves them behind. */
    for (; bound.size > 0 && *bound.data == '\n'; bound.data++, bound.size--)
        CRIA_TRY(cria_matcher_follow(request->matcher, cria_text_of("\n"), &followed, err));
    CRIA_TRY(cria_matcher_follow(request->matcher, bound, &followed, err));
    if (followed == bound.size) return CRIA_OK;
    return cria_fail(err, CRIA_BAD_INPUT,
                     "the last message cannot be continued, since its last %zu bytes depart from "
                     "the format or call that the request asks for; change or remove them",
                     bound.size - followed);
}

cria_status cria_constraint_check(const cria_config *config, cria_error *err)
{
    cria_format wanted;
    CRIA_TRY(cria_format_read(&wanted, config->defaults, NULL, err));
    if (!wanted.field) return CRIA_OK;
    builder b = {config, .err = err};
    const cria_status status = add_content(&b, &wanted, &(int32_t){0});
    cria_grammar_free(&b.grammar);
    return status;
}

cria_status cria_constraint_read(cria_request *request, const json_t *body, cria_error *err)
{
    cria_format wanted;
    cria_tool_choice choice;
    CRIA_TRY(cria_format_read(&wanted, body, request->config->defaults, err));
    cria_status status = cria_tool_choice_read(&choice, body, err);
    if (status == CRIA_OK && !request->settings.pooling)
        status = constrain(request, &wanted, &choice, err);
    json_decref(choice.names);
    return status == CRIA_OK ? resume(request, err) : status;
}
