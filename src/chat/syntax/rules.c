#include "chat/syntax/rules.h"

#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "base/utf8.h"
#include "chat/syntax/call.h"

typedef struct rule_name {
    char text[96];
} rule_name;

static cria_buffer *current(cria_rules *rules)
{
    return &rules->open[rules->depth - 1];
}

static void begin(cria_rules *rules, const char *name)
{
    rules->depth++;
    cria_buffer_printf(current(rules), "\n%s ::=", name);
}

static rule_name begin_fresh(cria_rules *rules)
{
    rule_name name;
    snprintf(name.text, sizeof name.text, "%s-%d", rules->prefix, rules->count++);
    begin(rules, name.text);
    return name;
}

bool cria_rules_begin(cria_rules *rules, const char *name)
{
    char head[sizeof(rule_name) + 8];
    snprintf(head, sizeof head, "\n%s ::=", name);
    if (rules->out->data && strstr(rules->out->data, head)) return false;
    begin(rules, name);
    return true;
}

void cria_rules_end(cria_rules *rules)
{
    cria_buffer *rule = current(rules);
    if (rule->failed) rules->out->failed = true;
    else cria_buffer_add(rules->out, rule->data, rule->size);
    cria_buffer_free(rule);
    if (--rules->depth == 0) cria_buffer_add_byte(rules->out, '\n');
}

void cria_rules_add(cria_rules *rules, const char *gbnf)
{
    cria_buffer_printf(current(rules), " %s", gbnf);
}

static void add_quoted(cria_rules *rules, cria_text text)
{
    cria_buffer *out = current(rules);
    cria_buffer_add_string(out, " \"");
    for (size_t i = 0; i < text.size; i++) {
        const unsigned char byte = (unsigned char)text.data[i];
        if (byte == '"' || byte == '\\') cria_buffer_printf(out, "\\%c", byte);
        else if (byte < ' ') cria_buffer_printf(out, "\\x%02x", byte);
        else cria_buffer_add_byte(out, (char)byte);
    }
    cria_buffer_add_byte(out, '"');
}

/* Takes over `text`, which is NULL if memory ran out. */
static void add_owned(cria_rules *rules, char *text, size_t size)
{
    if (text) add_quoted(rules, (cria_text){text, size});
    else rules->out->failed = true;
    cria_free(text);
}

void cria_rules_literal(cria_rules *rules, const char *format, ...)
{
    va_list arguments, again;
    va_start(arguments, format);
    va_copy(again, arguments);
    const size_t size = (size_t)vsnprintf(NULL, 0, format, arguments);
    char *text = cria_alloc(size + 1, 1);
    if (text) vsnprintf(text, size + 1, format, again);
    va_end(again);
    va_end(arguments);
    add_owned(rules, text, size);
}

void cria_rules_json_literal(cria_rules *rules, const json_t *value)
{
    const size_t size = json_dumpb(value, NULL, 0, JSON_ENCODE_ANY);
    char *text = cria_alloc(size, 1);
    if (text) json_dumpb(value, text, size, JSON_ENCODE_ANY);
    add_owned(rules, text, size);
}

/* With `closer` abcd: started ::= a (b (c)?)?, and broken ::= a ([^ab] | b ([^ac] | c [^ad])). */
void cria_rules_until(cria_rules *rules, const char *closer)
{
    uint32_t points[32] = {0};
    size_t count = 0;
    for (const char *at = closer; *at; count++)
        at += cria_utf8_decode(at, strlen(at), &points[count]);

    const rule_name started = begin_fresh(rules);
    for (size_t i = 0; i + 1 < count; i++)
        cria_buffer_printf(current(rules), " %s[\\u%04x]", i ? "(" : "", points[i]);
    for (size_t i = 2; i < count; i++) cria_buffer_add_string(current(rules), ")?");
    cria_rules_end(rules);

    const rule_name broken = begin_fresh(rules);
    for (size_t i = 0; i + 1 < count; i++)
        cria_buffer_printf(current(rules), " %s[\\u%04x] ([^\\u%04x\\u%04x]", i ? "| " : "",
                           points[i], points[0], points[i + 1]);
    for (size_t i = 1; i < count; i++) cria_buffer_add_byte(current(rules), ')');
    cria_rules_end(rules);

    cria_buffer_printf(current(rules), " ([^\\u%04x] | %s* %s)* %s*", points[0], started.text,
                       broken.text, started.text);
    add_quoted(rules, cria_text_of(closer));
}

static void define_json(cria_rules *rules)
{
    if (!cria_rules_begin(rules, "json-value")) return;
    cria_rules_add(
        rules, "json-string | json-number | json-boolean | json-null | json-array | json-object\n"
               "json-string ::= \"\\\"\" ([^\"\\\\\\x00-\\x1f] | \"\\\\\" ([\"\\\\/bfnrt] | \"u\" "
               "[0-9a-fA-F]{4}))* \"\\\"\"\n"
               "json-integer ::= \"-\"? (\"0\" | [1-9] [0-9]{0,17})\n"
               "json-number ::= json-integer (\".\" [0-9]{1,17})? ([eE] [+-]? [0-9]{1,2})?\n"
               "json-boolean ::= \"true\" | \"false\"\n"
               "json-null ::= \"null\"\n"
               "json-array ::= \"[\" (json-value (\",\" \" \"? json-value)*)? \"]\"\n"
               "json-member ::= json-string \":\" \" \"? json-value\n"
               "json-object ::= \"{\" (json-member (\",\" \" \"? json-member)*)? \"}\"");
    cria_rules_end(rules);
}

void cria_rules_json_value(cria_rules *rules, const cria_parameter *parameter)
{
    static const char *const names[] = {"json-string",  "json-integer", "json-number",
                                        "json-boolean", "json-null",    "json-array",
                                        "json-object"};
    define_json(rules);
    const json_t *choices = json_object_get(parameter->schema, "enum");
    const char *before = "(";
    for (size_t i = 0; i < json_array_size(choices); i++, before = "|") {
        cria_rules_add(rules, before);
        cria_rules_json_literal(rules, json_array_get(choices, i));
    }
    for (size_t i = 0; i < CRIA_COUNT(names) && json_array_size(choices) == 0; i++) {
        if (parameter->types && !(parameter->types & 1u << i)) continue;
        cria_rules_add(rules, before);
        cria_rules_add(rules, names[i]);
        before = "|";
    }
    cria_rules_add(rules, ")");
}

static void write_json_member(cria_rules *rules, const cria_parameter *parameter)
{
    json_t *name = json_string(parameter->name);
    rules->out->failed |= !name;
    cria_rules_json_literal(rules, name);
    json_decref(name);
    cria_rules_add(rules, "\":\" \" \"?");
    cria_rules_json_value(rules, parameter);
}

void cria_rules_json_arguments(cria_rules *rules, const json_t *function)
{
    cria_rules_literal(rules, "{");
    cria_rules_parameters(rules, function, write_json_member, "\",\" \" \"?");
    cria_rules_literal(rules, "}");
}

void cria_rules_tagged_value(cria_rules *rules, const cria_parameter *parameter,
                             const char *framing, const char *closer)
{
    const json_t *choices = json_object_get(parameter->schema, "enum");
    if (parameter->is_text && json_array_size(choices) == 0) {
        cria_rules_until(rules, closer);
        return;
    }
    for (size_t i = 0; parameter->is_text && i < json_array_size(choices); i++) {
        const json_t *choice = json_array_get(choices, i);
        cria_rules_add(rules, i ? "|" : "(");
        if (json_is_string(choice)) cria_rules_literal(rules, "%s", json_string_value(choice));
        else cria_rules_json_literal(rules, choice);
    }
    if (parameter->is_text) cria_rules_add(rules, ")");
    else cria_rules_json_value(rules, parameter);
    cria_rules_literal(rules, "%s%s", framing, closer);
}

static bool is_required(const json_t *root, const char *name)
{
    const json_t *required = json_object_get(root, "required");
    for (size_t i = 0; i < json_array_size(required); i++) {
        const char *listed = json_string_value(json_array_get(required, i));
        if (listed && strcmp(listed, name) == 0) return true;
    }
    return false;
}

/* Extends `so_far`, the rule for a row of at least one parameter, by the required ones or the rest.
 */
static void add_parameters(cria_rules *rules, const json_t *root, bool required,
                           cria_parameter_writer *write, const char *separator, rule_name *so_far,
                           bool *any_required)
{
    const char *name;
    json_t *schema;
    json_object_foreach(json_object_get(root, "properties"), name, schema)
    {
        if (is_required(root, name) != required) continue;
        const unsigned types = cria_tool_types(root, schema);
        const rule_name one = begin_fresh(rules);
        write(rules,
              &(cria_parameter){name, schema, root, types, !types || types & CRIA_TYPE_STRING});
        cria_rules_end(rules);

        const rule_name before = *so_far;
        *so_far = begin_fresh(rules);
        cria_buffer *rule = current(rules);
        if (!*before.text) cria_buffer_printf(rule, " %s", one.text);
        else
            cria_buffer_printf(rule, " %s (%s %s)%s", before.text, separator, one.text,
                               required ? "" : "?");
        if (*before.text && !required && !*any_required)
            cria_buffer_printf(rule, " | %s", one.text);
        cria_rules_end(rules);
        *any_required |= required;
    }
}

void cria_rules_parameters(cria_rules *rules, const json_t *function, cria_parameter_writer *write,
                           const char *separator)
{
    const json_t *root = json_object_get(function, "parameters");
    rule_name all = {""};
    bool any_required = false;
    add_parameters(rules, root, true, write, separator, &all, &any_required);
    add_parameters(rules, root, false, write, separator, &all, &any_required);
    if (*all.text) cria_buffer_printf(current(rules), " %s%s", all.text, any_required ? "" : "?");
}
