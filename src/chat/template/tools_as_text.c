/* Tools, calls and results as text in ordinary messages, for a template with no place for them. */
#include "base/fields.h"
#include "chat/template/template.h"

static void add_call(cria_rendering *r, cria_content *to, cria_text name, json_t *arguments)
{
    cria_conversation *c = r->c;
    const json_t *call = cria_conversation_keep(
        c, json_pack("{ss% sO}", "name", name.data, name.size, "arguments", arguments));
    cria_content_add(c, to, "\n", cria_mark_trusted(r, cria_hermes_syntax.open));
    cria_content_add(c, to, "\n", cria_conversation_dump(c, call));
    cria_content_add(c, to, "\n", cria_mark_trusted(r, cria_hermes_syntax.close));
}

cria_content cria_tools_as_text(cria_rendering *r)
{
    cria_conversation *c = r->c;
    cria_content tool_text = {0};
    cria_content_add(c, &tool_text, "", cria_text_of("You can call these functions:"));
    for (size_t i = 0; i < json_array_size(c->listed); i++) {
        const json_t *function = cria_field(json_array_get(c->listed, i), "function");
        cria_content_add(c, &tool_text, "\n",
                         cria_mark_tags(r, cria_conversation_dump(c, function), 0));
    }
    cria_content_add(c, &tool_text, "\n\n",
                     cria_text_of("To call one, write exactly this form, with its name and its "
                                  "arguments, and wait for the result:"));
    const cria_buffer *example = &r->variant->example;
    if (example->size) cria_content_add(c, &tool_text, "\n", cria_mark_trusted(r, example->data));
    else
        add_call(r, &tool_text, cria_text_of("function_name"),
                 cria_conversation_keep(c, json_pack("{ss}", "argument_name", "value")));
    return tool_text;
}

void cria_calls_as_text(cria_rendering *r, cria_message *reply)
{
    for (size_t i = 0; i < reply->n_calls; i++)
        add_call(r, &reply->content, reply->calls[i].name, reply->calls[i].arguments);
    reply->n_calls = 0;
}

void cria_result_as_text(cria_rendering *r, cria_message *result)
{
    cria_content content = {0};
    cria_content_add(r->c, &content, "", cria_mark_trusted(r, "<tool_response>\n"));
    if (!result->is_paired && result->name.size) {
        cria_content_add(r->c, &content, "", result->name);
        cria_content_add(r->c, &content, "", cria_text_of(": "));
    }
    cria_content_join(&content, "", result->content);
    cria_content_add(r->c, &content, "", cria_mark_trusted(r, "\n</tool_response>"));
    result->content = content;
}
