#include "chat/syntax/arguments.h"

#include "chat/syntax/cursor.h"
#include "chat/syntax/tool.h"

void cria_rules_check_name(cria_rules *rules, const char *name, const char *ends)
{
    cria_cursor in = {.text = cria_text_of(name)};
    const cria_text read = cria_trim_blanks(cria_cursor_take_word(&in, ends ? ends : ""));
    if (rules->status == CRIA_OK && (!*name || !cria_text_is(read, name)))
        rules->status = cria_fail(rules->err, CRIA_BAD_INPUT,
                                  "this model's syntax for calls cannot spell the name \"%.64s\"; "
                                  "rename it with letters, digits and _",
                                  name);
}

/* Nothing is relaxed for a strict tool. */
static cria_schema schema_of(const json_t *function)
{
    const json_t *root = json_object_get(function, "parameters");
    return (cria_schema){root, root, CRIA_TYPE_OBJECT,
                         .tool = cria_tool_is_strict(function) ? NULL : cria_tool_name(function)};
}

/* Elsewhere, an object that declares no properties may have any. */
static bool takes_nothing(const json_t *root)
{
    const json_t *properties = json_object_get(root, "properties");
    if (json_object_size(root) == 0) return true;
    return json_is_object(properties) && json_object_size(properties) == 0 &&
           json_array_size(json_object_get(root, "required")) == 0 &&
           !json_object_get(root, "additionalProperties") && !json_object_get(root, "anyOf") &&
           !json_object_get(root, "oneOf") && !json_object_get(root, "allOf") &&
           !json_object_get(root, "$ref");
}

void cria_rules_arguments(cria_rules *rules, const json_t *function, const cria_quoting *quoting)
{
    cria_schema schema = schema_of(function);
    schema.quoting = quoting;
    if (takes_nothing(schema.root)) cria_rules_literal(rules, "{}");
    else cria_schema_add(rules, &schema);
}

void cria_rules_tagged_value(cria_rules *rules, const cria_parameter *parameter,
                             const char *framing, const char *closer)
{
    const cria_quoting quoting = {"", framing, closer};
    cria_schema value = parameter->value;
    if (parameter->is_text) value.quoting = &quoting;
    cria_schema_add(rules, &value);
    if (!parameter->is_text) cria_rules_literal(rules, "%s%s", framing, closer);
}

/* Returns the parameter's rule. */
static int write_parameter(cria_rules *rules, cria_schema value, const char *name,
                           cria_parameter_writer *write)
{
    value.schema = json_object_get(json_object_get(value.schema, "properties"), name);
    value.property = name;
    const unsigned named = cria_tool_types(value.root, value.schema);
    const unsigned types = named ? named : CRIA_ALL_TYPES;
    const int rule = cria_rules_begin_fresh(rules);
    if (types & CRIA_TYPE_STRING) {
        value.types = CRIA_TYPE_STRING;
        write(rules, &(cria_parameter){name, true, value});
    }
    if (types != CRIA_TYPE_STRING) {
        if (types & CRIA_TYPE_STRING) cria_rules_add(rules, "|");
        value.types = CRIA_ALL_TYPES - CRIA_TYPE_STRING;
        write(rules, &(cria_parameter){name, false, value});
    }
    cria_rules_end(rules);
    return rule;
}

static void add_case(cria_rules *rules, cria_schema all, const char *key_ends,
                     cria_parameter_writer *write)
{
    json_t *names = cria_schema_names(rules, &all), *required;
    cria_row row = {""};
    const char *name;
    json_object_foreach(names, name, required)
    {
        cria_rules_check_name(rules, name, key_ends);
        if (rules->status != CRIA_OK) break;
        cria_rules_extend(rules, &row, write_parameter(rules, all, name, write),
                          json_is_true(required));
    }
    json_decref(names);
    if (row.rule) cria_rules_printf(rules, CRIA_RULE "%s", row.rule, row.required ? "" : "?");
}

void cria_rules_parameters(cria_rules *rules, const json_t *function, const char *key_ends,
                           cria_parameter_writer *write)
{
    cria_schema all = schema_of(function);
    if (cria_tool_case(function, 1)) {
        /* This rule is never used. Writing it reports branches of `oneOf` that overlap. */
        cria_rules_begin_fresh(rules);
        cria_schema_add(rules, &all);
        cria_rules_end(rules);
    }
    cria_rules_add(rules, "(");
    for (size_t i = 0; (all.schema = cria_tool_case(function, i)); i++) {
        if (i > 0) cria_rules_add(rules, "|");
        add_case(rules, all, key_ends, write);
    }
    cria_rules_add(rules, ")");
}
