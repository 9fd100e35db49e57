#include "engine/request/format.h"

#include "base/fields.h"
#include "base/macros.h"

typedef cria_status format_reader(cria_format *out, const json_t *given, cria_error *err);

static cria_status read_schema(cria_format *out, const json_t *given, cria_error *err)
{
    (void)err;
    out->value = given;
    return CRIA_OK;
}

static cria_status read_grammar(cria_format *out, const json_t *given, cria_error *err)
{
    if (!json_is_string(given))
        return cria_fail(err, CRIA_BAD_INPUT, "`%s` must be a string of GBNF", out->field);
    *out = (cria_format){json_string_length(given) ? out->field : NULL, CRIA_FORMAT_GRAMMAR, given};
    return CRIA_OK;
}

static cria_status read_choices(cria_format *out, const json_t *given, cria_error *err)
{
    bool ok = json_array_size(given) > 0;
    for (size_t i = 0; i < json_array_size(given); i++)
        ok &= json_is_string(json_array_get(given, i));
    *out = (cria_format){out->field, CRIA_FORMAT_CHOICES, given};
    return ok ? CRIA_OK
              : cria_fail(err, CRIA_BAD_INPUT, "`%s` must list one or more strings", out->field);
}

static cria_status read_response_format(cria_format *out, const json_t *given, cria_error *err)
{
    const cria_text type = cria_json_text(cria_field(given, "type"));
    const json_t *wrapper = cria_field(given, "json_schema"),
                 *nested = cria_field(wrapper, "schema");
    out->value = nested ? nested : cria_field(given, "schema");
    if (cria_text_is(type, "text") && !wrapper && !out->value) out->field = NULL;
    if (!out->field || (cria_text_is(type, "json_object") && (!wrapper || nested)) ||
        (cria_text_is(type, "json_schema") && out->value))
        return CRIA_OK;
    return cria_fail(err, CRIA_BAD_INPUT,
                     "`response_format` needs the `type` \"text\" or \"json_object\", or "
                     "\"json_schema\" with a schema in `json_schema.schema`");
}

/* Clients send these for what they leave unset. */
static bool is_blank(const json_t *value)
{
    return !value || json_is_null(value) || json_is_false(value) ||
           (json_is_string(value) && !json_string_length(value)) ||
           (json_is_array(value) && !json_array_size(value));
}

static cria_status refuse(const char *outer, const char *field, cria_error *err)
{
    return cria_fail(err, CRIA_BAD_INPUT,
                     "`%s%.64s` cannot be enforced; give a `json_schema`, or GBNF in `grammar`",
                     outer, field);
}

static cria_status read_structured_outputs(cria_format *out, const json_t *given, cria_error *err)
{
    if (!json_is_object(given))
        return cria_fail(err, CRIA_BAD_INPUT, "`structured_outputs` must be an object");
    const char *field = out->field, *name;
    json_t *value;
    out->field = NULL;
    json_object_foreach((json_t *)given, name, value)
    {
        const cria_text key = cria_text_of(name);
        if (json_is_null(value) || (is_blank(value) && !cria_text_is(key, "choice"))) continue;
        if (out->field)
            return cria_fail(err, CRIA_BAD_INPUT,
                             "`structured_outputs` takes one member; give one");
        out->field = field;
        if (cria_text_is(key, "json")) out->value = value;
        else if (cria_text_is(key, "choice")) CRIA_TRY(read_choices(out, value, err));
        else if (cria_text_is(key, "grammar")) CRIA_TRY(read_grammar(out, value, err));
        else if (!cria_text_is(key, "json_object") || !json_is_true(value))
            return refuse("structured_outputs.", name, err);
    }
    return CRIA_OK;
}

/* The fields of llama.cpp, OpenAI, vLLM and SGLang. */
static const struct {
    const char *name;
    format_reader *read; /* NULL if it is refused. */
} fields[] = {
    {"grammar", read_grammar},
    {"json_schema", read_schema},
    {"response_format", read_response_format},
    {"guided_json", read_schema},
    {"guided_grammar", read_grammar},
    {"guided_choice", read_choices},
    {"structured_outputs", read_structured_outputs},
    {"ebnf", read_grammar},
    {"guided_regex"},
    {"guided_whitespace_pattern"},
    {"regex"},
    {"structural_tag"},
    {"grammar_lazy"},
    {"grammar_triggers"},
};

cria_status cria_format_read(cria_format *out, const json_t *body, const json_t *defaults,
                             cria_error *err)
{
    cria_format own = {0}, inherited = {0};
    for (size_t i = 0; i < CRIA_COUNT(fields); i++) {
        const json_t *given = cria_field(body, fields[i].name);
        if (!fields[i].read && !is_blank(given)) return refuse("", fields[i].name, err);
        if (!fields[i].read || !given) continue;
        cria_format found = {fields[i].name};
        CRIA_TRY(fields[i].read(&found, given, err));
        if (!found.field) continue;
        cria_format *place =
            json_equal(given, cria_field(defaults, found.field)) ? &inherited : &own;
        if (place->field)
            return cria_fail(err, CRIA_BAD_INPUT,
                             "`%s` and `%s` both constrain the reply; give one", place->field,
                             found.field);
        *place = found;
    }
    *out = own.field ? own : inherited;
    return CRIA_OK;
}

/* NULL unless `reference` is {"type": "function", "function": {"name": ...}}. */
static json_t *name_in(const json_t *reference)
{
    const json_t *type = cria_field(reference, "type");
    json_t *name = cria_field(cria_field(reference, "function"), "name");
    return json_is_string(name) && (!type || cria_text_is(cria_json_text(type), "function")) ? name
                                                                                             : NULL;
}

static cria_status read_allowed_tools(cria_tool_choice *out, const json_t *given, cria_error *err)
{
    const cria_text mode = cria_json_text(cria_field(given, "mode"));
    const json_t *tools = cria_field(given, "tools");
    out->forced = cria_text_is(mode, "required");
    bool ok = json_is_array(tools) && (out->forced || cria_text_is(mode, "auto"));
    if (!(out->names = json_array())) return cria_fail_memory(err);
    for (size_t i = 0; ok && i < json_array_size(tools); i++) {
        json_t *name = name_in(json_array_get(tools, i));
        if ((ok = name) && json_array_append(out->names, name) != 0) return cria_fail_memory(err);
    }
    if (ok) return CRIA_OK;
    return cria_fail(err, CRIA_BAD_INPUT,
                     "`tool_choice.allowed_tools` needs the `mode` \"auto\" or \"required\", and "
                     "`tools`, each as {\"type\": \"function\", \"function\": {\"name\": ...}}");
}

cria_status cria_tool_choice_read(cria_tool_choice *out, const json_t *body, cria_error *err)
{
    const json_t *choice = cria_field(body, "tool_choice");
    const cria_text word = cria_json_text(choice);
    json_t *name = name_in(choice);
    *out = (cria_tool_choice){name || cria_text_is(word, "required"), name};
    if (cria_text_is(cria_json_text(cria_field(choice, "type")), "allowed_tools"))
        return read_allowed_tools(out, cria_field(choice, "allowed_tools"), err);
    if (name && json_array_append(out->names = json_array(), name) != 0)
        return cria_fail_memory(err);
    if (out->forced || !choice || cria_text_is(word, "auto") || cria_text_is(word, "none"))
        return CRIA_OK;
    return cria_fail(
        err, CRIA_BAD_INPUT,
        "`tool_choice` must be \"auto\", \"none\", \"required\", {\"type\": \"function\", "
        "\"function\": {\"name\": ...}} or {\"type\": \"allowed_tools\", ...}");
}
