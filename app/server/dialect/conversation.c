/* The library reads conversations as chat completions write them; other dialects build those. */
#include <string.h>

#include "base/limits.h"
#include "base/macros.h"
#include "server/dialect/shared.h"

json_t *add_body(const generation *g, json_t *bodies)
{
    json_t *body = json_copy(g->x->body);
    json_object_del(body, "pooling"); /* It would turn a reply into an embedding. */
    return json_array_append_new(bodies, body) == 0 ? body : NULL;
}

cria_status add_prompts(const generation *g, json_t *bodies, const char *key, cria_error *err)
{
    json_t *given = cria_field(g->x->body, key);
    if (!json_is_string(given) && !json_array_size(given))
        return cria_fail(err, CRIA_BAD_INPUT, "`%s` must be text, token ids, or a list of those",
                         key);
    bool several = json_is_array(given);
    for (size_t i = 0; i < json_array_size(given); i++)
        if (json_is_number(json_array_get(given, i))) several = false;
    const size_t count = several ? json_array_size(given) : 1;
    if (count > CRIA_MAX_CHOICES)
        return cria_fail(err, CRIA_BAD_INPUT, "`%s` has %zu texts; the limit is %d", key, count,
                         CRIA_MAX_CHOICES);
    for (size_t i = 0; i < count; i++) {
        json_t *body = add_body(g, bodies);
        json_object_del(body, "messages");
        json_object_del(body, key);
        if (json_object_set(body, "prompt", several ? json_array_get(given, i) : given) != 0)
            return cria_fail_memory(err);
    }
    return CRIA_OK;
}

cria_status refuse_type(const json_t *thing, const char *noun, cria_error *err)
{
    static const struct {
        const char *word, *plural;
    } media[] = {{"image", "images"},       {"audio", "sound"},
                 {"video", "video"},        {"_file", "files"},
                 {"document", "documents"}, {"search_result", "search results"}};
    const char *type = field_text(thing, "type");
    if (!*type) return cria_fail(err, CRIA_BAD_INPUT, "each %s needs a `type`", noun);
    const char *what = "this";
    for (size_t i = 0; i < CRIA_COUNT(media); i++)
        if (strstr(type, media[i].word)) what = media[i].plural;
    return cria_fail(err, CRIA_BAD_INPUT,
                     "cria cannot read %s; remove the `%.40s` %s, or send it as text", what, type,
                     noun);
}

static void add_line(cria_buffer *lines, const json_t *text)
{
    if (lines->size && json_string_length(text)) cria_buffer_add_byte(lines, '\n');
    cria_buffer_add(lines, text_of(text).data, text_of(text).size);
}

static cria_status add_parts(cria_buffer *lines, const json_t *content, cria_error *err);

static cria_status add_part(cria_buffer *lines, const json_t *item, cria_error *err)
{
    const json_t *source = cria_field(item, "source");
    const json_t *text = cria_field(item, field_is(item, "type", "refusal") ? "refusal" : "text");
    if (field_is(item, "type", "tool_reference")) return CRIA_OK; /* See define_tool. */
    if (field_is(item, "type", "document") &&
        (field_is(source, "type", "text") || field_is(source, "type", "content"))) {
        add_line(lines, cria_field(item, "title"));
        add_line(lines, cria_field(item, "context"));
        return add_parts(lines, cria_field(source, cria_field(source, "data") ? "data" : "content"),
                         err);
    }
    if (json_is_string(item)) text = item;
    if (!json_is_string(text)) return refuse_type(item, "part", err);
    add_line(lines, text);
    return CRIA_OK;
}

static cria_status add_parts(cria_buffer *lines, const json_t *content, cria_error *err)
{
    if (content && !json_is_string(content) && !json_is_array(content))
        return cria_fail(err, CRIA_BAD_INPUT, "content must be a string or a list of parts");
    add_line(lines, content);
    for (size_t i = 0; i < json_array_size(content); i++)
        CRIA_TRY(add_part(lines, json_array_get(content, i), err));
    return CRIA_OK;
}

cria_status content_text(json_t **out, const json_t *content, cria_error *err)
{
    if (json_is_string(content)) {
        *out = json_incref((json_t *)content);
        return CRIA_OK;
    }
    cria_buffer all = {0};
    const cria_status status = add_parts(&all, content, err);
    if (status == CRIA_OK) return (*out = take_string(&all)) ? CRIA_OK : cria_fail_memory(err);
    cria_buffer_free(&all);
    return status;
}

/* Texts after the first wait in a list, as joining each at once would take quadratic time. */
static const char LATER[] = "later";

void append_text(json_t *object, const char *key, cria_text text)
{
    if (!text.size) return;
    if (!json_string_length(cria_field(object, key))) {
        json_object_set_new(object, key, json_stringn(text.data, text.size));
        return;
    }
    if (!cria_field(object, LATER)) json_object_set_new(object, LATER, json_object());
    json_t *later = cria_field(object, LATER);
    if (!cria_field(later, key)) json_array_append(set_list(later, key), cria_field(object, key));
    json_array_append_new(cria_field(later, key), json_stringn(text.data, text.size));
}

cria_status join_texts(json_t *messages, cria_error *err)
{
    for (size_t i = 0; i < json_array_size(messages); i++) {
        json_t *message = json_array_get(messages, i), *texts, *joined;
        const char *key;
        json_object_foreach(cria_field(message, LATER), key, texts)
        {
            CRIA_TRY(content_text(&joined, texts, err));
            if (json_object_set_new(message, key, joined) != 0) return cria_fail_memory(err);
        }
        json_object_del(message, LATER);
    }
    return CRIA_OK;
}

cria_status append_content(json_t *object, const char *key, const json_t *content, cria_error *err)
{
    json_t *text;
    CRIA_TRY(content_text(&text, content, err));
    append_text(object, key, text_of(text));
    json_decref(text);
    return CRIA_OK;
}

json_t *add_message(json_t *messages, const char *role)
{
    json_t *message = json_pack("{ss ss}", "role", role, "content", "");
    return json_array_append_new(messages, message) == 0 ? message : NULL;
}

json_t *current_turn(json_t *messages, const char *role)
{
    json_t *last = json_array_get(messages, json_array_size(messages) - 1);
    return field_is(last, "role", role) ? last : add_message(messages, role);
}

json_t *add_result(json_t *messages, json_t *call_id)
{
    json_t *message = add_message(messages, "tool");
    set_field(message, "tool_call_id", call_id);
    return message;
}

void add_call(json_t *message, const json_t *id, const json_t *name, const json_t *arguments)
{
    if (!cria_field(message, "tool_calls")) set_list(message, "tool_calls");
    json_array_append_new(cria_field(message, "tool_calls"),
                          json_pack("{sO* ss s{sO* sO*}}", "id", id, "type", "function", "function",
                                    "name", name, "arguments", arguments));
}

void set_format(json_t *body, json_t *format)
{
    if (field_is(format, "type", "json_schema"))
        json_object_set_new(body, "response_format",
                            json_pack("{ss sO}", "type", "json_schema", "json_schema", format));
    else set_field(body, "response_format", format);
}

void continue_last_reply(json_t *body)
{
    const json_t *messages = cria_field(body, "messages");
    const json_t *last = json_array_get(messages, json_array_size(messages) - 1);
    if (field_is(last, "role", "assistant") && !cria_field(last, "function_call") &&
        !json_array_size(cria_field(last, "tool_calls")) &&
        !cria_field(body, "add_generation_prompt") && !cria_field(body, "continue_final_message"))
        json_object_set_new(body, "continue_final_message", json_true());
}

bool fills_context(const generation *g, const choice *c)
{
    return c->totals.finish == CRIA_FINISH_LENGTH &&
           c->totals.prompt_tokens + c->totals.generated_tokens >= g->x->server->context;
}
