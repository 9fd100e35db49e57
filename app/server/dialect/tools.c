/* Tools and choices of them, from any dialect's form to the library's.
 *
 * A model knows only functions with plain names. So a namespace's tool is shown as NAMESPACE__NAME,
 * and a custom tool as a function of one string, `input`. The generation's notes map each name that
 * was shown to the tool's own `name`, `namespace` and whether it is `custom`. */
#include <string.h>

#include "base/macros.h"
#include "server/dialect/shared.h"

/* Chat completions nest a tool's members under its type. */
static const json_t *members_of(const json_t *tool)
{
    const json_t *nested =
        cria_field(tool, field_is(tool, "type", "custom") ? "custom" : "function");
    return nested ? nested : tool;
}

json_t *shown_name(const json_t *space, const json_t *name)
{
    const cria_text prefix = text_of(space);
    if (!prefix.size || cria_text_is(prefix, "functions")) /* The default namespace. */
        return json_string(text_of(name).data);
    return json_sprintf("%s%s%s", prefix.data, prefix.data[prefix.size - 1] == '_' ? "" : "__",
                        text_of(name).data);
}

/* The model is shown a custom tool's grammar, but not held to it. */
static json_t *custom_parameters(server *s, const json_t *tool)
{
    const json_t *format = cria_field(tool, "format");
    if (cria_field(format, "grammar")) format = cria_field(format, "grammar");
    json_t *input = json_pack("{ss ss}", "type", "string", "description", "The tool's raw input.");
    if (cria_field(format, "definition")) {
        json_object_set_new(input, "description",
                            json_sprintf("The tool's raw input, in this %s grammar:\n%s",
                                         field_text(format, "syntax"),
                                         field_text(format, "definition")));
        if (!atomic_exchange(&s->noted_custom_grammar, true))
            server_log("the grammars of custom tools are shown to the model, but not enforced");
    }
    return json_pack("{ss s{so} s[s]}", "type", "object", "properties", "input", input, "required",
                     "input");
}

bool is_custom(const generation *g, const part *p)
{
    return field_true(cria_field(g->notes, text_of(p->name).data), "custom");
}

json_t *call_text(const generation *g, const part *p)
{
    json_t *arguments = NULL;
    if (!is_custom(g, p)) return part_text(p);
    cria_json_parse(&arguments, (cria_text){p->text.data, p->text.size}, "the call", NULL);
    json_t *input = cria_field(arguments, "input");
    if (json_object_size(arguments) == 1)
        input = json_object_iter_value(json_object_iter(arguments));
    input = json_is_string(input) ? json_incref(input) : part_text(p);
    json_decref(arguments);
    return input;
}

/* `about` is said of all the tools in a namespace, and so is shown with its first. */
static json_t *description_of(const json_t *tool, const char *about)
{
    const json_t *examples = cria_field(tool, "input_examples");
    if (!*about && !examples) return json_incref(cria_field(tool, "description"));
    char *listed = examples ? json_dumps(examples, JSON_ENCODE_ANY) : NULL;
    json_t *text =
        json_sprintf("%s%s%s%s%s", about, *about ? "\n" : "", field_text(tool, "description"),
                     listed ? "\nExamples of arguments: " : "", listed ? listed : "");
    cria_free(listed);
    return text;
}

/* Consumes `name`. `strict` is shown to the model, so it is there only where it is true. */
static json_t *function_of(server *s, const json_t *tool, json_t *name, const char *about)
{
    const json_t *members = members_of(tool);
    json_t *schema =
        cria_field(members, cria_field(members, "input_schema") ? "input_schema" : "parameters");
    json_t *strict = cria_field(members, "strict");
    schema = field_is(tool, "type", "custom") && !schema ? custom_parameters(s, members)
                                                         : json_incref(schema);
    return json_pack("{ss s{so so* so* sO*} so*}", "type", "function", "function", "name", name,
                     "description", description_of(members, about), "parameters", schema, "strict",
                     json_is_false(strict) ? NULL : strict, "unlisted",
                     field_true(tool, "defer_loading") ? json_false() : NULL);
}

static cria_status add_tool(generation *g, json_t *tools, const json_t *space, const json_t *tool,
                            const char *about, cria_error *err)
{
    const json_t *members = members_of(tool);
    const bool custom = field_is(tool, "type", "custom") && !cria_field(tool, "input_schema");
    if (cria_field(tool, "type") && !field_is(tool, "type", "function") &&
        !field_is(tool, "type", "custom") && !cria_field(tool, "input_schema"))
        return cria_fail(err, CRIA_BAD_INPUT,
                         "cria has no tool of type `%.40s`; remove it, or declare it as a function",
                         field_text(tool, "type"));
    if (!*field_text(g->dialect == &responses_dialect ? tool : members, "name"))
        return cria_fail(err, CRIA_BAD_INPUT, "a tool needs a `name` beside its `type`");
    json_t *name = shown_name(space, cria_field(members, "name"));
    json_t *note = json_pack("{sO sO* sb sO}", "name", cria_field(members, "name"), "namespace",
                             space, "custom", custom, "given", tool);
    const json_t *known = cria_field(g->notes, text_of(name).data);
    cria_status status = CRIA_OK;
    if (!known) {
        json_array_append_new(tools, function_of(g->x->server, tool, json_incref(name), about));
        json_object_set(g->notes, text_of(name).data, note);
    } else if (!json_equal(known, note)) {
        status = cria_fail(err, CRIA_BAD_INPUT, "two tools would be named %.100s; rename one",
                           text_of(name).data);
    }
    json_decref(name);
    json_decref(note);
    return status;
}

/* Agents offer these in every request, for their makers' servers to run, and work without them. */
static bool is_hosted(const json_t *tool)
{
    static const char *const types[] = {"web_search", "web_fetch", "image_generation",
                                        "tool_search"};
    for (size_t i = 0; i < CRIA_COUNT(types); i++)
        if (strncmp(field_text(tool, "type"), types[i], strlen(types[i])) == 0) return true;
    return false;
}

cria_status add_tools(generation *g, json_t *tools, const json_t *given, cria_error *err)
{
    if (given && !json_is_array(given))
        return cria_fail(err, CRIA_BAD_INPUT, "`tools` must be a list");
    for (size_t i = 0; i < json_array_size(given); i++) {
        const json_t *tool = json_array_get(given, i), *members = cria_field(tool, "tools");
        if (!field_is(tool, "type", "namespace")) {
            if (!is_hosted(tool)) CRIA_TRY(add_tool(g, tools, NULL, tool, "", err));
            continue;
        }
        for (size_t j = 0; j < json_array_size(members); j++)
            CRIA_TRY(add_tool(g, tools, cria_field(tool, "name"), json_array_get(members, j),
                              j ? "" : field_text(tool, "description"), err));
    }
    /* A request with only such a tool is made for its sake, and its answer would be invented. */
    const json_t *first = json_array_get(given, 0);
    return !json_array_size(tools) && is_hosted(first) ? add_tool(g, tools, NULL, first, "", err)
                                                       : CRIA_OK;
}

json_t *chat_tool(generation *g, json_t *tool)
{
    if (!field_is(tool, "type", "custom")) return json_incref(tool);
    json_t *name = cria_field(members_of(tool), "name");
    json_object_set_new(g->notes, text_of(name).data, json_pack("{sb}", "custom", true));
    return function_of(g->x->server, tool, json_incref(name), "");
}

json_t *named_tool_choice(const json_t *tool)
{
    const json_t *members = members_of(tool);
    return json_pack("{ss s{so}}", "type", "function", "function", "name",
                     shown_name(cria_field(members, "namespace"), cria_field(members, "name")));
}

void translate_tool_choice(json_t *body)
{
    const json_t *choice = cria_field(body, "tool_choice");
    if (cria_field(members_of(choice), "name")) {
        json_object_set_new(body, "tool_choice", named_tool_choice(choice));
        return;
    }
    if (!field_is(choice, "type", "allowed_tools")) return;
    if (cria_field(choice, "allowed_tools")) choice = cria_field(choice, "allowed_tools");
    json_t *allowed = json_array(), *tools = cria_field(choice, "tools");
    for (size_t i = 0; i < json_array_size(tools); i++)
        if (!is_hosted(json_array_get(tools, i)))
            json_array_append_new(allowed, named_tool_choice(json_array_get(tools, i)));
    json_object_set_new(body, "tool_choice",
                        json_pack("{ss s{sO* so}}", "type", "allowed_tools", "allowed_tools",
                                  "mode", cria_field(choice, "mode"), "tools", allowed));
}
