/* Rewrites a tool's schema in the few keywords that templates look for: `type`, `properties`,
 * `items`, `enum` and `nullable`. It is only shown; the grammar follows the original. */
#include "base/fields.h"
#include "chat/template/template.h"
#include "sample/schema/schema.h"

enum { MOST_DEPTH = 32, MOST_REFERENCES = 256 }; /* References can multiply a schema. */

typedef struct inliner {
    cria_conversation *c;
    const json_t *root, *path[MOST_DEPTH];
    int depth, references;
    bool lossy;
} inliner;

static json_t *plain(inliner *job, const json_t *schema);

/* Takes `more`. What `schema` says already is kept, but properties add up. */
static void merge(inliner *job, json_t *schema, json_t *more)
{
    json_t *properties = cria_field(schema, "properties"),
           *required = cria_field(schema, "required");
    bool *failed = &job->c->failed;
    if (json_is_object(properties) && json_is_object(cria_field(more, "properties")))
        *failed |= json_object_update_missing(properties, cria_field(more, "properties")) != 0;
    if (json_is_array(required) && json_is_array(cria_field(more, "required")))
        *failed |= json_array_extend(required, cria_field(more, "required")) != 0;
    if (json_is_object(more)) *failed |= json_object_update_missing(schema, more) != 0;
    const json_t *own = cria_field(schema, "description"), *other = cria_field(more, "description");
    if (json_is_string(own) && json_is_string(other) && !json_equal(own, other))
        cria_conversation_set(
            job->c, schema, "description",
            json_sprintf("%s %s", json_string_value(own), json_string_value(other)));
    json_decref(more);
}

static json_t *follow(inliner *job, const json_t *schema)
{
    const json_t *target = cria_schema_target(job->root, schema);
    for (int i = 0; i < job->depth; i++)
        if (job->path[i] == target) target = NULL;
    if (target && job->references++ < MOST_REFERENCES) return plain(job, target);
    job->lossy = true;
    return json_pack("{ss}", "type", "object");
}

/* A choice between null and one other branch is that branch, nullable. */
static void add_union(inliner *job, json_t *out, const char *key, const json_t *branches)
{
    json_t *others = json_array(), *all = json_array();
    for (size_t i = 0; i < json_array_size(branches); i++) {
        json_t *branch = plain(job, json_array_get(branches, i));
        if (!cria_text_is(cria_json_text(cria_field(branch, "type")), "null"))
            cria_conversation_append(job->c, others, json_incref(branch));
        cria_conversation_append(job->c, all, branch);
    }
    if (json_array_size(others) == 1) {
        merge(job, out, json_incref(json_array_get(others, 0)));
        if (json_array_size(all) > 1) cria_conversation_set(job->c, out, "nullable", json_true());
    } else if (branches) {
        cria_conversation_set(job->c, out, key, json_incref(all));
    }
    json_decref(others);
    json_decref(all);
}

static json_t *plain_properties(inliner *job, const json_t *properties)
{
    json_t *out = json_object(), *value;
    const char *name;
    json_object_foreach((json_t *)properties, name, value)
        cria_conversation_set(job->c, out, name, plain(job, value));
    return out;
}

/* Templates go by `type` alone, and only if that is one word. */
static void infer_type(inliner *job, json_t *out)
{
    json_t *type = cria_field(out, "type"), *only = cria_field(out, "const");
    if (only && !cria_field(out, "enum"))
        cria_conversation_set(job->c, out, "enum", json_pack("[O]", only));
    const char *implied = cria_field(out, "properties")                                ? "object"
                          : cria_field(out, "items")                                   ? "array"
                          : json_is_string(json_array_get(cria_field(out, "enum"), 0)) ? "string"
                                                                                       : NULL;
    if (!implied || json_is_string(type) || json_array_size(type) > 2) return;
    bool nullable = false;
    for (size_t i = 0; i < json_array_size(type); i++)
        nullable |= cria_text_is(cria_json_text(json_array_get(type, i)), "null");
    if (nullable) cria_conversation_set(job->c, out, "nullable", json_true());
    if (nullable || json_array_size(type) < 2)
        cria_conversation_set(job->c, out, "type", json_string(implied));
}

static json_t *plain(inliner *job, const json_t *schema)
{
    static const char *const dropped[] = {"$ref",  "$defs", "definitions",
                                          "allOf", "anyOf", "oneOf"};
    job->lossy |= job->depth == MOST_DEPTH;
    if (!json_is_object(schema) || job->depth == MOST_DEPTH) return json_object();
    job->path[job->depth++] = schema;
    json_t *out = cria_json_copy(schema);
    for (size_t i = 0; i < CRIA_COUNT(dropped); i++) json_object_del(out, dropped[i]);

    const json_t *properties = cria_field(schema, "properties"), *all = cria_field(schema, "allOf");
    const json_t *required = cria_field(schema, "required");
    if (properties)
        cria_conversation_set(job->c, out, "properties", plain_properties(job, properties));
    if (required)
        cria_conversation_set(job->c, out, "required", json_deep_copy(required)); /* It may grow. */
    static const char *const children[] = {"items", "additionalProperties"};
    for (size_t i = 0; i < CRIA_COUNT(children); i++)
        if (json_is_object(cria_field(schema, children[i])))
            cria_conversation_set(job->c, out, children[i],
                                  plain(job, cria_field(schema, children[i])));

    if (json_is_string(cria_field(schema, "$ref"))) merge(job, out, follow(job, schema));
    for (size_t i = 0; i < json_array_size(all); i++)
        merge(job, out, plain(job, json_array_get(all, i)));
    add_union(job, out, "anyOf", cria_field(schema, "anyOf"));
    add_union(job, out, "oneOf", cria_field(schema, "oneOf"));
    infer_type(job, out);
    job->depth--;
    return out;
}

/* Templates list a root's `properties` and nothing else, so its branches' join them, as optional.
 */
static void merge_branches(inliner *job, json_t *root, const char *key)
{
    const json_t *branches = cria_field(root, key);
    job->lossy |= branches != NULL;
    for (size_t i = 0; i < json_array_size(branches); i++) {
        json_t *properties = cria_field(json_array_get(branches, i), "properties");
        merge(job, root,
              json_pack("{ss so*}", "type", "object", "properties", cria_json_copy(properties)));
    }
    json_object_del(root, key);
}

json_t *cria_schema_inline(cria_conversation *c, const json_t *parameters, bool *lossy)
{
    inliner job = {.c = c, .root = parameters};
    json_t *root = plain(&job, parameters);
    merge_branches(&job, root, "anyOf");
    merge_branches(&job, root, "oneOf");
    *lossy = job.lossy || json_object_size(cria_field(root, "additionalProperties")) ||
             cria_field(root, "patternProperties");
    c->failed |= !root;
    return root;
}
