/* Adapts a conversation to a template that would refuse it or lose part of it. No repair moves text
 * to an earlier turn, so what was already computed stays valid as the conversation grows. */
#include <string.h>

#include "base/memory.h"
#include "chat/template.h"

static bool set_role(json_t *message, const char *role)
{
    return json_object_set_new(message, "role", json_string(role)) == 0;
}

static bool set_content(json_t *message, json_t *content)
{
    return json_object_set_new(message, "content", content) == 0;
}

static const json_t *text_of_part(const json_t *part)
{
    const json_t *text = json_is_string(part) ? part : json_object_get(part, "text");
    return json_is_string(text) ? text : NULL;
}

/* Joins parts into one string, if all are text. */
static bool flatten(json_t *message)
{
    const json_t *parts = json_object_get(message, "content");
    cria_buffer joined = {0};
    size_t count = 0;
    for (const json_t *text; (text = text_of_part(json_array_get(parts, count))); count++) {
        if (count) cria_buffer_add_byte(&joined, '\n');
        cria_buffer_add(&joined, json_string_value(text), json_string_length(text));
    }
    bool ok = !joined.failed;
    if (ok && json_is_array(parts) && count == json_array_size(parts))
        ok =
            set_content(message, json_stringn_nocheck(joined.data ? joined.data : "", joined.size));
    cria_buffer_free(&joined);
    return ok;
}

static json_t *dump(const json_t *value)
{
    const size_t size = json_dumpb(value, NULL, 0, JSON_ENCODE_ANY);
    char *text = cria_alloc(size, 1);
    const bool dumped = size && text && json_dumpb(value, text, size, JSON_ENCODE_ANY) == size;
    json_t *result = dumped ? json_stringn_nocheck(text, size) : NULL;
    cria_free(text);
    return result;
}

static bool repair_arguments(const cria_abilities *can, json_t *function)
{
    json_t *arguments = json_object_get(function, "arguments");
    const char *text = json_string_value(arguments);
    const bool is_empty =
        !arguments || json_is_null(arguments) || (text && !text[strspn(text, " \t\r\n")]);
    json_t *repaired;
    if (is_empty) repaired = can->needs_string_arguments ? json_string("{}") : json_object();
    else if (!text && can->needs_string_arguments) repaired = dump(arguments);
    else if (json_is_object(arguments) || can->raw_arguments) return true;
    else repaired = json_pack("{sO}", "arguments", arguments);
    return json_object_set_new(function, "arguments", repaired) == 0;
}

/* What was said beside a call joins the reasoning. */
static bool merge_into_reasoning(json_t *message)
{
    if (!flatten(message)) return false;
    json_t *content = json_object_get(message, "content"),
           *reasoning = json_object_get(message, "reasoning_content");
    if (!json_string_length(content) || !json_string_length(reasoning)) return true;
    json_t *joined = cria_content_join(reasoning, "\n\n", content);
    return json_object_set_new(message, "reasoning_content", joined) == 0 &&
           json_object_set(message, "thinking", joined) == 0 &&
           json_object_del(message, "content") == 0;
}

static bool repair_calls(const cria_abilities *can, json_t *message)
{
    const json_t *calls = json_object_get(message, "tool_calls");
    if (json_array_size(calls) == 0) {
        json_object_del(message,
                        "tool_calls"); /* Templates test for the member, then take item 0. */
        return json_object_get(message, "content") || set_content(message, json_string(""));
    }
    for (size_t i = 0; can->calls && i < json_array_size(calls); i++)
        if (!repair_arguments(can, cria_call_function(json_array_get(calls, i)))) return false;
    if (!can->content_with_reasoning && !merge_into_reasoning(message)) return false;

    const json_t *content = json_object_get(message, "content");
    if (content && !(json_is_string(content) && json_string_length(content) == 0)) return true;
    if (can->beside_calls == CRIA_NO_CONTENT) return true;
    return set_content(message,
                       can->beside_calls == CRIA_NULL_CONTENT ? json_null() : json_string(""));
}

static bool repair_content(const cria_abilities *can, json_t *message)
{
    json_t *content = json_object_get(message, "content");
    if (!can->needs_parts) return can->parts[cria_message_role(message)] || flatten(message);
    return !json_is_string(content) ||
           set_content(message, json_pack("[{sssO}]", "type", "text", "text", content));
}

typedef struct repairer {
    const cria_abilities *can;
    json_t *out;
    bool started;    /* Something other than instructions has come. */
    bool borrowed;   /* The last message is instructions in a user's turn, which the user's text
                        joins. */
    json_t *growing; /* A message whose content is, for now, in `text`. */
    cria_buffer text;
} repairer;

static bool settle(repairer *job)
{
    json_t *message = job->growing;
    job->growing = NULL;
    if (!message) return true;
    return !job->text.failed &&
           set_content(message, json_stringn_nocheck(job->text.data, job->text.size));
}

/* A run of texts is gathered in one buffer: joining them in pairs would take quadratic time. */
static bool append_content(repairer *job, json_t *message, json_t *from)
{
    if (!flatten(message) || !flatten(from)) return false;
    json_t *content = json_object_get(message, "content"), *more = json_object_get(from, "content");
    if (!more) return true;
    if (!json_is_string(content) || !json_is_string(more))
        return settle(job) &&
               set_content(message,
                           cria_content_join(json_object_get(message, "content"), "\n\n", more));
    if (job->growing != message) {
        if (!settle(job)) return false;
        job->growing = message;
        cria_buffer_truncate(&job->text, 0);
        cria_buffer_add(&job->text, json_string_value(content), json_string_length(content));
    }
    if (job->text.size) cria_buffer_add_string(&job->text, "\n\n");
    cria_buffer_add(&job->text, json_string_value(more), json_string_length(more));
    return true;
}

static json_t *last_message(const repairer *job)
{
    return json_array_get(job->out, json_array_size(job->out) - 1);
}

static bool add_instructions(repairer *job, json_t *message, cria_role role)
{
    json_t *last = last_message(job);
    const cria_place place = job->started ? CRIA_LATE : last ? CRIA_AFTER_FIRST : CRIA_FIRST;
    if (job->can->instructions[role][place]) return json_array_append(job->out, message) == 0;
    if (job->can->instructions[CRIA_SYSTEM][place])
        return set_role(message, "system") && json_array_append(job->out, message) == 0;
    /* A user's turn of its own after a tool's result would make templates drop earlier reasoning.
     */
    if (last && cria_message_role(last) != CRIA_ASSISTANT)
        return append_content(job, last, message);
    job->started = job->borrowed = true;
    return set_role(message, "user") && json_array_append(job->out, message) == 0;
}

static bool add_message(repairer *job, json_t *message)
{
    if (!repair_calls(job->can, message)) return false;
    const cria_role role = cria_message_role(message);
    if (role <= CRIA_DEVELOPER) return add_instructions(job, message, role);
    const bool follows_user = cria_message_role(last_message(job)) == CRIA_USER;
    const bool joins =
        role == CRIA_USER && follows_user && (job->borrowed || !job->can->consecutive_users);
    job->started = true;
    job->borrowed = false;
    return joins ? append_content(job, last_message(job), message)
                 : json_array_append(job->out, message) == 0;
}

/* Notes in `places` where the first result for each id is, and returns where the results end. */
static size_t index_results(const json_t *messages, size_t at, json_t *places, bool *ok)
{
    for (; cria_message_role(json_array_get(messages, at)) == CRIA_TOOL; at++) {
        const json_t *id = json_object_get(json_array_get(messages, at), "tool_call_id");
        if (json_is_string(id) && !json_object_get(places, json_string_value(id)))
            *ok &= json_object_set_new(places, json_string_value(id),
                                       json_integer((json_int_t)at)) == 0;
    }
    return at;
}

/* Gives each call of message `at` a turn. Its result follows: the one with its id, or else the
 * next. A result that was taken leaves a null. */
static bool add_turns(repairer *job, json_t *messages, size_t at)
{
    json_t *message = json_array_get(messages, at), *places = json_object();
    json_t *calls = json_incref(json_object_get(message, "tool_calls"));
    bool ok = true;
    const size_t end = index_results(messages, at + 1, places, &ok);
    for (size_t i = 0, next = at + 1; ok && i < json_array_size(calls); i++) {
        json_t *call = json_array_get(calls, i);
        json_t *turn = i ? json_pack("{ss}", "role", "assistant") : json_incref(message);
        ok = json_object_set_new(turn, "tool_calls", json_pack("[O]", call)) == 0 &&
             add_message(job, turn);
        json_decref(turn);

        const char *id = json_string_value(json_object_get(call, "id"));
        size_t place = (size_t)json_integer_value(json_object_get(places, id));
        while (json_is_null(json_array_get(messages, next))) next++;
        if (!place || json_is_null(json_array_get(messages, place))) place = next;
        if (ok && place < end)
            ok = add_message(job, json_array_get(messages, place)) &&
                 json_array_set_new(messages, place, json_null()) == 0;
    }
    json_decref(calls);
    json_decref(places);
    return ok;
}

json_t *cria_conversation_repair(const cria_abilities *can, json_t *prepared)
{
    repairer job = {.can = can, .out = json_array()};
    bool ok = job.out;
    for (size_t i = 0; ok && i < json_array_size(prepared); i++) {
        json_t *message = json_array_get(prepared, i);
        const bool several = json_array_size(json_object_get(message, "tool_calls")) > 1;
        if (several && can->calls && !can->parallel_calls) ok = add_turns(&job, prepared, i);
        else if (!json_is_null(message)) ok = add_message(&job, message);
    }
    ok = ok && settle(&job);
    cria_buffer_free(&job.text);
    for (size_t i = 0; ok && i < json_array_size(job.out); i++)
        ok = repair_content(can, json_array_get(job.out, i));
    if (!ok) json_decref(job.out);
    return ok ? job.out : NULL;
}

static bool set_default(json_t *object, const char *key, json_t *value)
{
    const json_t *present = json_object_get(object, key);
    if (!present || json_is_null(present)) return json_object_set_new(object, key, value) == 0;
    json_decref(value);
    return true;
}

json_t *cria_tools_complete(const json_t *tools)
{
    json_t *copy = tools ? json_deep_copy(tools) : json_array();
    bool ok = copy;
    for (size_t i = 0; ok && i < json_array_size(copy); i++) {
        json_t *function = cria_call_function(json_array_get(copy, i));
        ok = set_default(function, "description", json_string("")) &&
             set_default(function, "parameters", json_pack("{ss}", "type", "object"));
        json_t *parameters = json_object_get(function, "parameters");
        ok = ok &&
             (!json_is_object(parameters) || set_default(parameters, "properties", json_object()));
    }
    if (!ok) json_decref(copy);
    return ok ? copy : NULL;
}
