/* Flattens the top of a tool's parameters, for the syntaxes that list arguments one by one. */
#include "base/macros.h"
#include "chat/syntax/tool.h"

#define CASES "cases" /* Their key, beside `parameters`. */

enum { MAX_STEPS = 1 << 18 }; /* For all the tools of a request. */

static const char *const combinations[] = {"anyOf", "oneOf", "allOf", "$ref"};

typedef struct job {
    const json_t *root;
    json_t *cases;
    size_t steps;
    bool too_many, failed;
} job;

static bool spend(job *j, size_t steps)
{
    j->too_many |= (j->steps += steps) > MAX_STEPS;
    return !j->too_many && !j->failed;
}

static void include(job *j, cria_terms *t, const json_t *schema)
{
    const unsigned type = cria_schema_named_type(json_object_get(schema, "type"));
    if (json_is_false(schema) || (type && type != CRIA_TYPE_OBJECT)) t->types = 0;
    if (!spend(j, 1) || !json_is_object(schema)) return;
    for (int i = 0; i < t->count; i++)
        if (t->schemas[i] == schema) return;
    if ((j->too_many = t->count == CRIA_MAX_SCHEMA_TERMS)) return;
    t->schemas[t->count++] = schema;
    include(j, t, cria_schema_target(j->root, schema));
    const json_t *all = json_object_get(schema, "allOf");
    for (size_t i = 0; i < json_array_size(all); i++) include(j, t, json_array_get(all, i));
}

/* All that the terms ask of one property. */
static json_t *merge_property(job *j, const cria_terms *t, const char *name)
{
    json_t *all = json_array();
    for (int i = 0; i < t->count; i++) {
        json_t *schema = json_object_get(json_object_get(t->schemas[i], "properties"), name);
        if (!schema) schema = json_object_get(t->schemas[i], "additionalProperties");
        j->failed |= schema && json_array_append(all, schema) != 0;
    }
    json_t *merged = json_object();
    j->failed |= json_object_set_new(merged, "allOf", all) != 0;
    return merged;
}

static void add_case(job *j, const cria_terms *t)
{
    json_t *flat = json_object(), *properties = json_object(), *required = json_array(), *value;
    for (int i = 0; i < t->count && spend(j, json_object_size(t->schemas[i])); i++) {
        json_t *names = json_object_get(t->schemas[i], "required");
        j->failed |= json_object_update(flat, (json_t *)t->schemas[i]) != 0 ||
                     (json_is_array(names) && json_array_extend(required, names) != 0);
        spend(j, json_array_size(names));
        const char *name;
        json_object_foreach(json_object_get(t->schemas[i], "properties"), name, value)
        {
            if (!spend(j, (size_t)t->count + 8)) break;
            j->failed |= json_object_set_new(properties, name, merge_property(j, t, name)) != 0;
        }
    }
    for (size_t i = 0; i < CRIA_COUNT(combinations); i++) json_object_del(flat, combinations[i]);
    j->failed |= json_object_set_new(flat, "properties", properties) != 0;
    j->failed |= json_object_set_new(flat, "required", required) != 0;
    j->failed |= json_array_append_new(j->cases, flat) != 0;
}

static void add_cases(job *j, cria_terms t, const json_t *schema)
{
    include(j, &t, schema);
    if (!t.types || !spend(j, 1)) return;
    const json_t *branches = cria_terms_split(&t, &(bool){0});
    if (!branches) add_case(j, &t);
    for (size_t i = 0; i < json_array_size(branches) && spend(j, 1); i++)
        add_cases(j, t, json_array_get(branches, i));
}

bool cria_tools_add_cases(json_t *tools)
{
    job j = {0};
    for (size_t i = 0; i < json_array_size(tools) && !j.failed; i++) {
        json_t *function = cria_tool_function(json_array_get(tools, i));
        json_object_del(function, CASES);
        j = (job){json_object_get(function, "parameters"), .steps = j.steps};
        bool combines = false;
        for (size_t k = 0; k < CRIA_COUNT(combinations); k++)
            combines |= json_object_get(j.root, combinations[k]) != NULL;
        if (!combines) continue;
        j.cases = json_array();
        add_cases(&j, (cria_terms){.types = CRIA_TYPE_OBJECT}, j.root);
        if (!j.too_many && json_array_size(j.cases))
            j.failed |= json_object_set(function, CASES, j.cases) != 0;
        json_decref(j.cases);
    }
    return !j.failed;
}

const json_t *cria_tool_case(const json_t *function, size_t index)
{
    const json_t *cases = json_object_get(function, CASES);
    if (cases) return json_array_get(cases, index);
    return index == 0 ? json_object_get(function, "parameters") : NULL;
}
