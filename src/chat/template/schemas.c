/* Some templates describe tools in a notation of their own, and leave out or fail on what that
 * cannot say. So each parameter is rendered alone, and one that is not shown whole has its schema
 * added to the tool's description. */
#include <string.h>

#include "base/fields.h"
#include "chat/template/template.h"

/* As far as a template would write it without escapes. */
static bool shows_text(const cria_rendering *r, size_t *cursor, const char *text)
{
    text += strspn(text, " \"\\\n\t");
    return cria_rendering_shows(r, cursor, (cria_text){text, strcspn(text, "\"\\\n\t")});
}

static bool shows_value(cria_rendering *r, size_t *cursor, const json_t *value)
{
    if (json_is_string(value)) return shows_text(r, cursor, json_string_value(value));
    if (!value || json_is_null(value)) return true;
    return cria_rendering_shows(r, cursor, cria_conversation_dump(r->c, value));
}

static bool shows_schema(cria_rendering *r, size_t *cursor, const json_t *schema);

static bool shows_properties(cria_rendering *r, size_t *cursor, json_t *properties)
{
    const char *name;
    json_t *value;
    json_object_foreach(properties, name, value)
    {
        if (!shows_text(r, cursor, name) || !shows_schema(r, cursor, value)) return false;
    }
    return true;
}

/* Whether the output has the names, descriptions and values in a schema, and its branches' types.
 */
static bool shows_schema(cria_rendering *r, size_t *cursor, const json_t *schema)
{
    if (!json_is_object(schema)) return true;
    bool shown = shows_value(r, cursor, cria_field(schema, "description")) &&
                 shows_properties(r, cursor, cria_field(schema, "properties")) &&
                 shows_schema(r, cursor, cria_field(schema, "items")) &&
                 shows_schema(r, cursor, cria_field(schema, "additionalProperties"));
    const json_t *values = cria_field(schema, "enum");
    for (size_t i = 0; shown && i < json_array_size(values); i++)
        shown = shows_value(r, cursor, json_array_get(values, i));
    static const char *const lists[] = {"anyOf", "oneOf", "prefixItems", "items"};
    for (size_t i = 0; i < CRIA_COUNT(lists); i++) {
        const json_t *branches = cria_field(schema, lists[i]);
        for (size_t j = 0; shown && j < json_array_size(branches); j++)
            shown = shows_value(r, cursor, cria_field(json_array_get(branches, j), "type")) &&
                    shows_schema(r, cursor, json_array_get(branches, j));
    }
    return shown;
}

/* A new copy, in which no property has the name of a keyword. */
static json_t *escaped(cria_rendering *r, json_t *schema)
{
    static const char keywords[] = " description type properties required nullable ";
    if (!r->variant->can.hides_names || !json_is_object(schema)) return json_incref(schema);
    json_t *out = cria_json_copy(schema), *value, *properties = cria_field(schema, "properties");
    if (cria_field(schema, "items"))
        cria_conversation_set(r->c, out, "items", escaped(r, cria_field(schema, "items")));
    if (!properties) return out;
    json_t *renamed = json_object();
    const char *name;
    json_object_foreach(properties, name, value)
    {
        const cria_text key = cria_text_of(name);
        cria_conversation_set(
            r->c, renamed,
            strstr(keywords, name) ? cria_mark_after(r, key, CRIA_MARK_ESCAPE).data : name,
            escaped(r, value));
    }
    cria_conversation_set(r->c, out, "properties", renamed);
    return out;
}

/* Leaves in the output only what the template makes of this one parameter. */
static bool try_parameter(cria_rendering *r, const char *name, json_t *schema)
{
    static const char tool[] = "__";
    json_t *parameters =
        json_pack("{ss s{sO} s[]}", "type", "object", "properties", name, schema, "required");
    json_t *tools = json_pack("[{ss s{ss ss so}}]", "type", "function", "function", "name", tool,
                              "description", "", "parameters", escaped(r, parameters));
    r->c->failed |= !tools;
    const bool renders = cria_rendering_try(r, tools);
    json_decref(parameters);
    json_decref(tools);
    char *start = renders ? memmem(r->text.data, r->text.size, tool, strlen(tool)) : NULL;
    if (start) memset(r->text.data, ' ', (size_t)(start - r->text.data));
    return renders;
}

static void describe(cria_rendering *r, cria_buffer *notes, const char *name, const json_t *schema)
{
    cria_buffer_printf(notes, "%sThe JSON Schema of %s is %s", notes->size ? " " : "", name,
                       cria_conversation_dump(r->c, schema).data);
}

/* What is left of a parameter that the template fails on: its type too, if it takes that. */
static json_t *reduced(cria_rendering *r, const char *name, const json_t *schema)
{
    const char *description = json_string_value(cria_field(schema, "description"));
    json_t *out = json_pack("{ss* ss}", "type", json_string_value(cria_field(schema, "type")),
                            "description", description ? description : "");
    if (!try_parameter(r, name, out)) json_object_del(out, "type");
    if (!try_parameter(r, name, out))
        cria_conversation_set(r->c, out, "type", json_string("string"));
    return out;
}

static void fit_parameters(cria_rendering *r, json_t *properties, cria_buffer *notes)
{
    const char *name;
    json_t *schema;
    json_object_foreach(properties, name, schema)
    {
        size_t cursor = 0;
        const bool renders = try_parameter(r, name, schema);
        if (notes && !(renders && shows_schema(r, &cursor, schema)))
            describe(r, notes, name, schema);
        if (!renders) cria_conversation_set(r->c, properties, name, reduced(r, name, schema));
    }
}

static json_t *fit_function(cria_rendering *r, const json_t *given, bool fills)
{
    json_t *function = cria_json_copy(given);
    const json_t *original = cria_field(given, "parameters");
    const cria_text description = cria_json_text(cria_field(given, "description"));
    cria_buffer notes = {0};
    cria_buffer_add(&notes, description.data, description.size);
    if (original || fills) {
        bool lossy;
        json_t *parameters = cria_schema_inline(r->c, original, &lossy);
        if (fills && !cria_field(parameters, "type"))
            cria_conversation_set(r->c, parameters, "type", json_string("object"));
        if (fills && !cria_field(parameters, "properties"))
            cria_conversation_set(r->c, parameters, "properties", json_object());
        if (fills && !cria_field(parameters, "required"))
            cria_conversation_set(r->c, parameters, "required", json_array());
        if (lossy) describe(r, &notes, "its arguments", original);
        fit_parameters(r, cria_field(parameters, "properties"), lossy ? NULL : &notes);
        cria_conversation_set(r->c, function, "parameters", escaped(r, parameters));
        json_decref(parameters);
    }
    const cria_text text = cria_conversation_text(r->c, &notes);
    cria_conversation_set(r->c, function, "description",
                          json_stringn_nocheck(text.data, text.size));
    return function;
}

static bool suits(const cria_abilities *can, const json_t *parameters)
{
    return can->whole_schemas && (can->root_unions || !parameters ||
                                  json_object_size(cria_field(parameters, "properties")));
}

json_t *cria_schemas_fit(cria_rendering *r, bool fills)
{
    json_t *tools = json_array();
    for (size_t i = 0; i < json_array_size(r->c->listed) && !r->c->failed; i++) {
        json_t *tool = cria_json_copy(json_array_get(r->c->listed, i));
        const json_t *function = cria_field(tool, "function");
        if (fills || !suits(&r->variant->can, cria_field(function, "parameters")))
            cria_conversation_set(r->c, tool, "function", fit_function(r, function, fills));
        cria_conversation_append(r->c, tools, tool);
    }
    return tools;
}
