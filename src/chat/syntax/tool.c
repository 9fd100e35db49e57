#include "chat/syntax/tool.h"

#include "base/macros.h"

enum { MAX_VISITS = 256 }; /* For one question, since references can form cycles. */

json_t *cria_tool_function(const json_t *tool)
{
    json_t *function = json_object_get(tool, "function");
    return json_is_object(function) ? function : (json_t *)tool;
}

const char *cria_tool_name(const json_t *function)
{
    return json_string_value(json_object_get(function, "name"));
}

bool cria_tool_is_strict(const json_t *function)
{
    return json_is_true(json_object_get(function, "strict"));
}

const json_t *cria_tool_find(const json_t *tools, cria_text name)
{
    for (size_t i = 0; i < json_array_size(tools); i++) {
        const json_t *function = cria_tool_function(json_array_get(tools, i));
        const char *declared = cria_tool_name(function);
        if (declared && cria_text_is(name, declared)) return function;
    }
    return NULL;
}

static unsigned in_both(unsigned a, unsigned b)
{
    const unsigned numbers = CRIA_TYPE_INTEGER | CRIA_TYPE_NUMBER;
    const unsigned both = (a & b) | (a & numbers && b & numbers ? CRIA_TYPE_INTEGER : 0);
    return both ? both : a | b;
}

static unsigned types_of(const json_t *root, const json_t *schema, int *visits)
{
    if (!json_is_object(schema) || ++*visits > MAX_VISITS) return 0;
    const json_t *type = json_object_get(schema, "type"),
                 *examples = json_object_get(schema, "enum");
    unsigned types =
        cria_schema_named_type(type) | cria_schema_type_of(json_object_get(schema, "const"));
    for (size_t i = 0; i < json_array_size(type); i++)
        types |= cria_schema_named_type(json_array_get(type, i));
    for (size_t i = 0; i < json_array_size(examples); i++)
        types |= cria_schema_type_of(json_array_get(examples, i));
    if (types)
        return types | (json_is_true(json_object_get(schema, "nullable")) ? CRIA_TYPE_NULL : 0);

    static const char *const combinations[] = {"anyOf", "oneOf", "allOf"};
    for (size_t k = 0; k < CRIA_COUNT(combinations); k++) {
        const json_t *list = json_object_get(schema, combinations[k]);
        for (size_t i = 0; i < json_array_size(list); i++) {
            const unsigned more = types_of(root, json_array_get(list, i), visits);
            types = k + 1 < CRIA_COUNT(combinations) ? types | more : in_both(types, more);
        }
    }
    return in_both(types, types_of(root, cria_schema_target(root, schema), visits));
}

unsigned cria_tool_types(const json_t *parameters, const json_t *schema)
{
    return types_of(parameters, schema, &(int){0});
}

static bool excludes(const json_t *root, const json_t *schema, const json_t *value, int *visits)
{
    if (!json_is_object(schema) || ++*visits > MAX_VISITS) return false;
    const json_t *only = json_object_get(schema, "const"), *list = json_object_get(schema, "enum");
    const json_t *all = json_object_get(schema, "allOf");
    bool excluded = json_is_array(list);
    for (size_t i = 0; i < json_array_size(list); i++)
        excluded &= !cria_schema_equal(json_array_get(list, i), value);
    for (size_t i = 0; i < json_array_size(all); i++)
        excluded |= excludes(root, json_array_get(all, i), value, visits);
    return excluded || (only && !cria_schema_equal(only, value)) ||
           excludes(root, cria_schema_target(root, schema), value, visits);
}

bool cria_tool_excludes(const json_t *parameters, const json_t *schema, const json_t *value)
{
    return excludes(parameters, schema, value, &(int){0});
}

bool cria_tool_declares(const json_t *function, cria_text key)
{
    const json_t *one;
    for (size_t i = 0; (one = cria_tool_case(function, i)); i++)
        if (cria_schema_declared(one, key)) return true;
    return false;
}
