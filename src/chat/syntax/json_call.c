/* A call that is one JSON object. Models stray from {"name": ..., "arguments": {...}}: they rename
 * `arguments`, put its members beside the name, or nest the whole under `function`. */
#include "chat/syntax/syntax.h"

typedef struct member {
    cria_text key; /* As it is written, without its quotes. */
    cria_text value, whole;
} member;

/* `in` starts on an object of strict JSON. */
static bool next_member(cria_cursor *in, member *out)
{
    cria_buffer nowhere = {.failed = true};
    if (!cria_cursor_expect(in, in->at ? "," : "{") || !cria_cursor_awaits(in, "\"")) return false;
    cria_cursor_skip_space(in);
    const size_t key = in->at;
    cria_loose_value(in, &nowhere);
    out->key = (cria_text){in->text.data + key + 1, in->at - key - 2};
    cria_cursor_expect(in, ":");
    cria_cursor_skip_space(in);
    const size_t value = in->at;
    cria_loose_value(in, &nowhere);
    out->value = cria_cursor_since(in, value);
    out->whole = cria_cursor_since(in, key);
    return true;
}

/* Empty if there is none. */
static cria_text value_of(cria_text object, cria_text key)
{
    member m;
    for (cria_cursor in = {object}; next_member(&in, &m);)
        if (cria_same_text(m.key, key)) return m.value;
    return cria_text_of("");
}

static bool has_arguments(const cria_call *call)
{
    return next_member(&(cria_cursor){cria_buffer_text(&call->arguments)}, &(member){0});
}

static void add_argument(cria_call *call, const member *m)
{
    cria_buffer *out = &call->arguments;
    if (value_of(cria_buffer_text(out), m->key).size) return;
    const bool first = !has_arguments(call);
    cria_buffer_truncate(out, first ? 0 : out->size - 1);
    cria_buffer_add_string(out, first ? "{" : ", ");
    cria_buffer_add(out, m->whole.data, m->whole.size);
    cria_buffer_add_byte(out, '}');
}

void cria_sort_arguments(cria_call *call, json_t *properties)
{
    if (!has_arguments(call)) return;
    cria_buffer given = call->arguments;
    call->arguments = (cria_buffer){0};
    member m;
    for (void *at = json_object_iter(properties); at; at = json_object_iter_next(properties, at))
        for (cria_cursor in = {cria_buffer_text(&given)}; next_member(&in, &m);)
            if (cria_text_is(m.key, json_object_iter_key(at))) add_argument(call, &m);
    for (cria_cursor in = {cria_buffer_text(&given)}; next_member(&in, &m);) add_argument(call, &m);
    cria_buffer_free(&given);
}

/* The object that a value is or, as on the wire, spells in a string. Null and "" are empty ones. */
static bool unpack(cria_text value, cria_buffer *out)
{
    cria_cursor in = {value};
    if (!cria_loose_sees_quote(&in))
        return cria_text_is(value, "null") || cria_loose_object(&in, out);
    cria_buffer inside = {0};
    const bool read = cria_loose_text(&in, &inside);
    in = (cria_cursor){cria_trim_blanks(cria_buffer_text(&inside))};
    const bool ok =
        read && (!in.text.size || cria_loose_object(&in, out)) && cria_cursor_at_end(&in);
    out->failed |= inside.failed;
    cria_buffer_free(&inside);
    return ok;
}

static bool is_usual_arguments_key(cria_text key)
{
    return cria_text_is(key, "arguments") || cria_text_is(key, "parameters");
}

static bool is_other_arguments_key(cria_text key)
{
    return cria_text_is(key, "args") || cria_text_is(key, "params") || cria_text_is(key, "input");
}

/* Takes the arguments that a member holds, if it is that sort. The first are kept byte for byte. */
static bool take_nested(cria_call *call, const member *m)
{
    if (!is_usual_arguments_key(m->key) && cria_tool_declares(call->function, m->key)) return false;
    cria_buffer object = {0};
    member inner;
    const bool holds = unpack(m->value, &object) &&
                       (is_usual_arguments_key(m->key) || is_other_arguments_key(m->key) ||
                        (next_member(&(cria_cursor){cria_buffer_text(&object)}, &inner) &&
                         cria_tool_declares(call->function, inner.key)));
    if (holds && !has_arguments(call)) {
        cria_buffer_truncate(&call->arguments, 0);
        cria_buffer_add(&call->arguments, object.data, object.size);
    } else if (holds) {
        for (cria_cursor in = {cria_buffer_text(&object)}; next_member(&in, &inner);)
            add_argument(call, &inner);
    }
    call->arguments.failed |= object.failed;
    cria_buffer_free(&object);
    return holds;
}

static bool is_label(const member *m)
{
    return cria_text_is(m->key, "id") ||
           (cria_text_is(m->key, "type") && cria_text_is(m->value, "\"function\""));
}

/* `name` is the value that names the tool, or holds its name. */
static bool gather(cria_call *call, cria_text object, cria_text name)
{
    member m;
    for (cria_cursor in = {object}; next_member(&in, &m);)
        if (m.value.data != name.data && !take_nested(call, &m) && is_usual_arguments_key(m.key))
            return false;
    const bool held = has_arguments(call);
    for (cria_cursor in = {object}; next_member(&in, &m);) {
        const bool declared = cria_tool_declares(call->function, m.key);
        if (m.value.data == name.data || (is_label(&m) && (held || !declared)) ||
            take_nested(call, &m))
            continue;
        if (call->bare && !declared) return false;
        if (declared || !held) add_argument(call, &m);
    }
    return true;
}

static bool begin_named(cria_cursor *in, cria_call *call)
{
    cria_buffer name = {0};
    const bool ok = cria_loose_text(in, &name) && cria_call_begin(call, cria_buffer_text(&name));
    call->name.failed |= name.failed;
    cria_buffer_free(&name);
    return ok;
}

static bool interpret(cria_call *call, cria_text object)
{
    cria_text name = value_of(object, cria_text_of("name"));
    if (!name.size) name = value_of(object, cria_text_of("function"));
    const bool named = name.data[0] == '{'
                           ? interpret(call, name)
                           : name.data[0] == '"' && begin_named(&(cria_cursor){name}, call);
    return named && gather(call, object, name) && (call->arguments.size || cria_call_end(call));
}

/* Looks at the first member alone, so that an answer in JSON is not held back to its end, and a
 * call has its name early. */
static bool may_be_call(cria_cursor *in, cria_call *call)
{
    if (!cria_cursor_take(in, "{")) return false;
    if (!cria_cursor_expect(in, "\"")) cria_cursor_take(in, "'");
    const cria_text key = cria_cursor_take_word(in, "\"': ");
    cria_cursor_take_word(in, ":");
    if (!cria_cursor_take(in, ":")) return false;
    cria_cursor_skip_space(in);
    if (cria_text_is(key, "name")) return begin_named(in, call) && call->function;
    if (cria_text_is(key, "type")) return cria_cursor_sees(in, "\"function\"");
    return cria_text_is(key, "function") || is_usual_arguments_key(key) ||
           is_other_arguments_key(key);
}

bool cria_read_json_call(cria_cursor *in, cria_call *call)
{
    const size_t begin = in->at;
    if (!may_be_call(in, call) && call->bare) return false;
    in->at = begin;
    cria_buffer object = {0};
    const bool ok = cria_loose_object(in, &object) && interpret(call, cria_buffer_text(&object));
    call->arguments.failed |= object.failed;
    cria_buffer_free(&object);
    return ok;
}

void cria_write_json_call_with(cria_rules *rules, const json_t *function, const char *key)
{
    cria_rules_add(rules, "\"{\\\"name\\\":\" \" \"?");
    cria_rules_json_literal(rules, json_object_get(function, "name"));
    cria_rules_printf(rules, "^ \",\" \" \"? \"\\\"%s\\\":\" \" \"?", key);
    cria_rules_arguments(rules, function, NULL);
    cria_rules_literal(rules, "}");
}

void cria_write_json_call(cria_rules *rules, const json_t *function)
{
    cria_write_json_call_with(rules, function, "arguments");
}
