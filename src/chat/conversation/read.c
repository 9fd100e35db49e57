/* From a chat-completions body to a conversation. */
#include <string.h>
#include <strings.h>

#include "base/fields.h"
#include "base/limits.h"
#include "chat/conversation/conversation.h"

static cria_status read_role(cria_role *out, const json_t *message, cria_error *err)
{
    static const struct {
        const char *name;
        cria_role role;
    } roles[] = {
        {"system", CRIA_SYSTEM}, {"developer", CRIA_DEVELOPER}, {"user", CRIA_USER},
        {"human", CRIA_USER},    {"assistant", CRIA_ASSISTANT}, {"model", CRIA_ASSISTANT},
        {"ai", CRIA_ASSISTANT},  {"tool", CRIA_TOOL},           {"function", CRIA_TOOL},
        {"ipython", CRIA_TOOL},
    };
    const char *name = json_string_value(cria_field(message, "role"));
    if (!name) return cria_fail(err, CRIA_BAD_INPUT, "`role` must be a string, such as \"user\"");
    for (size_t i = 0; i < CRIA_COUNT(roles); i++) {
        *out = roles[i].role;
        if (strcasecmp(name, roles[i].name) == 0) return CRIA_OK;
    }
    return cria_fail(
        err, CRIA_BAD_INPUT,
        "the `role` \"%.40s\" is unknown; use system, developer, user, assistant or tool", name);
}

/* The string that a part holds, or NULL if it is no kind of text. */
static const json_t *text_of_part(const json_t *part, bool *is_reasoning)
{
    static const struct {
        const char *type, *key;
        bool is_reasoning;
    } kinds[] = {
        {"text", "text"},       {"input_text", "text"},         {"output_text", "text"},
        {"refusal", "refusal"}, {"thinking", "thinking", true}, {"reasoning", "text", true},
    };
    const json_t *type = cria_field(part, "type");
    const json_t *text = json_object_size(part) == 1 ? cria_field(part, "text") : part;
    *is_reasoning = false;
    for (size_t i = 0; i < CRIA_COUNT(kinds); i++) {
        if (!cria_text_is(cria_json_text(type), kinds[i].type)) continue;
        text = cria_field(part, kinds[i].key);
        *is_reasoning = kinds[i].is_reasoning;
    }
    return json_is_string(text) ? text : NULL;
}

static bool names_medium(const char *type)
{
    static const char *const words[] = {"image", "audio", "video", "file", "document"};
    for (size_t i = 0; type && i < CRIA_COUNT(words); i++)
        if (strstr(type, words[i])) return true;
    return false;
}

/* Unlike {"type": "file", "name": ...} in a tool's listing. */
static bool holds_medium(const json_t *part)
{
    static const char *const holders[] = {"source", "data", "image_url", "file_data", "file_id"};
    const char *type = json_string_value(cria_field(part, "type"));
    for (size_t i = 0; names_medium(type) && i < CRIA_COUNT(holders); i++)
        if (cria_field(part, type) || cria_field(part, holders[i])) return true;
    return false;
}

static cria_status read_part(cria_conversation *c, cria_message *m, const json_t *part,
                             cria_error *err)
{
    bool is_reasoning;
    const json_t *text = text_of_part(part, &is_reasoning);
    const char *type = json_string_value(cria_field(part, "type"));
    if (!text && names_medium(type))
        return cria_fail(
            err, CRIA_BAD_INPUT,
            "cria cannot read images, sound or files; remove the `%.40s` part, or send "
            "it as text",
            type);
    if (!text && !type)
        return cria_fail(err, CRIA_BAD_INPUT, "`content` must be a string or an array of parts");
    if (!text)
        return cria_fail(err, CRIA_BAD_INPUT,
                         "cria cannot read this `%.40s` part; send {\"type\": \"text\", \"text\": "
                         "STRING}, calls in `tool_calls`, and results with the role \"tool\"",
                         type);
    cria_content_add(c, is_reasoning ? &m->reasoning : &m->content, "\n", cria_json_text(text));
    return CRIA_OK;
}

/* A tool may answer with any JSON, so only a list with nothing else is taken for parts. */
static bool is_data(const json_t *content)
{
    bool all_text = json_array_size(content) > 0, is_reasoning;
    for (size_t i = 0; i < json_array_size(content); i++) {
        const json_t *item = json_array_get(content, i);
        if (holds_medium(item)) return false;
        all_text &= json_is_object(item) && text_of_part(item, &is_reasoning) && !is_reasoning;
    }
    return !json_is_string(content) && !all_text;
}

static cria_status read_content(cria_conversation *c, cria_message *m, cria_error *err)
{
    const json_t *content = cria_field(m->source, "content");
    if (content && m->role == CRIA_TOOL && is_data(content)) {
        cria_content_add(c, &m->content, "", cria_conversation_dump(c, content));
    } else if (json_is_array(content)) {
        for (size_t i = 0; i < json_array_size(content); i++)
            CRIA_TRY(read_part(c, m, json_array_get(content, i), err));
        m->content.is_list = m->content.first != NULL;
    } else if (content) {
        CRIA_TRY(read_part(c, m, content, err));
    }
    cria_text refusal = {0};
    CRIA_TRY(cria_field_text(m->source, "refusal", &refusal, err));
    if (refusal.size) cria_content_add(c, &m->content, "\n", refusal);
    if (!cria_field(m->source, "audio") && !json_array_size(cria_field(m->source, "images")))
        return CRIA_OK;
    return cria_fail(err, CRIA_BAD_INPUT, "cria cannot read `audio` or `images`; send text");
}

/* Clients send the same reasoning under several names. */
static cria_status read_reasoning(cria_conversation *c, cria_message *m, cria_error *err)
{
    static const char *const names[] = {"reasoning_content", "thinking", "reasoning"};
    cria_text text = {0};
    for (size_t i = 0; i < CRIA_COUNT(names) && !text.size; i++)
        CRIA_TRY(cria_field_text(m->source, names[i], &text, err));
    if (text.data && !m->reasoning.first) cria_content_add(c, &m->reasoning, "", text);
    return CRIA_OK;
}

/* Arguments travel as JSON text, and a model may have left them broken. */
static json_t *read_arguments(cria_conversation *c, json_t *given)
{
    const cria_text text = cria_json_text(given);
    if (json_is_object(given)) return given;
    if (!given || (text.data && strspn(text.data, " \t\r\n") == text.size))
        return cria_conversation_keep(c, json_object());
    if (!text.data) return cria_conversation_keep(c, json_pack("{sO}", "arguments", given));
    json_t *parsed = cria_conversation_parse(c, given);
    return parsed ? parsed : given;
}

/* Some clients number their calls. */
static cria_text read_id(cria_conversation *c, const json_t *id)
{
    return !id || json_is_string(id) ? cria_json_text(id) : cria_conversation_dump(c, id);
}

/* A custom tool is a function of one string, `input`. */
static cria_status read_call(cria_conversation *c, cria_tool_call *out, const json_t *call,
                             cria_error *err)
{
    const json_t *custom = cria_field(call, "custom"), *function = cria_field(call, "function");
    if (!function) function = custom ? custom : call;
    out->id = read_id(c, cria_field(call, "id"));
    out->name = cria_json_text(cria_field(function, "name"));
    if (!out->name.size)
        return cria_fail(err, CRIA_BAD_INPUT, "each of `tool_calls` needs a `function.name`");
    json_t *arguments = NULL;
    static const char *const names[] = {"arguments", "parameters", "args", "input"};
    for (size_t i = 0; i < CRIA_COUNT(names) && !arguments; i++)
        arguments = cria_field(function, names[i]);
    out->arguments = function == custom
                         ? cria_conversation_keep(c, json_pack("{sO*}", "input", arguments))
                         : read_arguments(c, arguments);
    return CRIA_OK;
}

/* `function_call` is the older form of one call. */
static size_t count_calls(const json_t *message)
{
    const size_t count = json_array_size(cria_field(message, "tool_calls"));
    return count ? count : cria_field(message, "function_call") != NULL;
}

static cria_status read_calls(cria_conversation *c, cria_message *m, cria_error *err)
{
    json_t *calls = NULL;
    CRIA_TRY(cria_field_objects(m->source, "tool_calls", &calls, err));
    const json_t *older = json_array_size(calls) ? NULL : cria_field(m->source, "function_call");
    m->calls = c->calls + c->n_calls;
    c->n_calls += m->n_calls = count_calls(m->source);
    for (size_t i = 0; i < m->n_calls; i++)
        CRIA_TRY(read_call(c, &m->calls[i], older ? older : json_array_get(calls, i), err));
    return CRIA_OK;
}

static cria_status read_message(cria_conversation *c, cria_message *m, cria_error *err)
{
    CRIA_TRY(read_role(&m->role, m->source, err));
    CRIA_TRY(cria_field_text(m->source, "name", &m->name, err));
    CRIA_TRY(read_content(c, m, err));
    CRIA_TRY(read_reasoning(c, m, err));
    CRIA_TRY(read_calls(c, m, err));
    m->call_id = read_id(c, cria_field(m->source, "tool_call_id"));
    if (m->role == CRIA_ASSISTANT || (!m->n_calls && cria_content_is_empty(m->reasoning)))
        return CRIA_OK;
    return cria_fail(err, CRIA_BAD_INPUT, "only the assistant's messages can have %s",
                     m->n_calls ? "`tool_calls`" : "reasoning");
}

static cria_status read_messages(cria_conversation *c, const json_t *messages, cria_error *err)
{
    c->count = json_array_size(messages);
    size_t n_calls = 0; /* A repair may make a message of each. */
    for (size_t i = 0; i < c->count; i++) n_calls += count_calls(json_array_get(messages, i));
    if (n_calls > CRIA_MAX_MESSAGES)
        return cria_fail(err, CRIA_BAD_INPUT, "there are %zu tool calls, and the limit is %d",
                         n_calls, CRIA_MAX_MESSAGES);
    c->messages = cria_conversation_alloc(c, c->count, sizeof *c->messages);
    c->calls = cria_conversation_alloc(c, n_calls + 1, sizeof *c->calls);
    if (c->failed) return cria_fail_memory(err);
    for (size_t i = 0; i < c->count; i++) {
        c->messages[i].source = json_array_get(messages, i);
        const cria_status status = read_message(c, &c->messages[i], err);
        if (status == CRIA_OK) continue;
        cria_error_prefix(err, "messages[%zu]: ", i);
        return status;
    }
    return CRIA_OK;
}

cria_status cria_conversation_outline(cria_conversation *out, json_t **messages,
                                      const json_t *request, cria_error *err)
{
    *out = (cria_conversation){0};
    *messages = NULL;
    CRIA_TRY(cria_field_objects(request, "messages", messages, err));
    const size_t count = json_array_size(*messages);
    if (count == 0)
        return cria_fail(err, CRIA_BAD_INPUT,
                         "`messages` must be an array with at least one message");
    if (count > CRIA_MAX_MESSAGES)
        return cria_fail(err, CRIA_BAD_INPUT, "there are %zu messages, and the limit is %d", count,
                         CRIA_MAX_MESSAGES);
    CRIA_TRY(cria_field_objects(request, "documents", &out->documents, err));
    CRIA_TRY(cria_field_bool(request, "continue_final_message", &out->continues_reply, err));
    out->opens_reply = !out->continues_reply;
    CRIA_TRY(cria_field_bool(request, "add_generation_prompt", &out->opens_reply, err));
    if (!out->opens_reply || !out->continues_reply) return CRIA_OK;
    return cria_fail(err, CRIA_BAD_INPUT,
                     "set only one of `continue_final_message` and `add_generation_prompt`");
}

cria_status cria_conversation_read(cria_conversation *out, const json_t *request, cria_error *err)
{
    json_t *messages, *tools = NULL;
    CRIA_TRY(cria_conversation_outline(out, &messages, request, err));
    CRIA_TRY(read_messages(out, messages, err));
    CRIA_TRY(cria_field_objects(request, "tools", &tools, err));
    CRIA_TRY(cria_conversation_read_tools(out, tools, err));
    CRIA_TRY(cria_conversation_pair(out, err));
    return out->failed ? cria_fail_memory(err) : CRIA_OK;
}
