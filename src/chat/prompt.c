#include <ctype.h>
#include <string.h>

#include "base/memory.h"
#include "chat/syntax/syntax.h"
#include "chat/template.h"

/* Put after a message that is to be continued; the prompt is cut where it comes out. Its space
 * shows whether the template trims. */
static const char continue_mark[] = "CRIA_CONTINUES_HERE ";

static json_t *member(const json_t *object, const char *key)
{
    json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

static bool merge(json_t *variables, const json_t *more)
{
    return !json_is_object(more) || json_object_update(variables, (json_t *)more) == 0;
}

static bool repair_effort(const cria_variant *variant, json_t *variables)
{
    const char *effort = json_string_value(json_object_get(variables, "reasoning_effort"));
    if (!effort) return true;
    /* Harmony's template prints any level, but its models always reason. */
    const cria_text source = {variant->source.data, variant->source.size};
    if (strcmp(effort, "none") == 0 && cria_call_syntax_of(source) == &cria_harmony_syntax)
        effort = "low";
    const char *nearest = cria_template_nearest_effort(variant, variables, effort);
    return json_object_set_new(variables, "reasoning_effort", json_string(nearest)) == 0;
}

/* All variables but the conversation. Later sources override earlier ones. */
static bool set_settings(json_t *variables, const cria_template *chat, const json_t *request,
                         const cria_prompt_options *options)
{
    const json_t *generation = member(request, "add_generation_prompt");
    const bool generate = generation ? json_is_true(generation)
                                     : !json_is_true(member(request, "continue_final_message"));
    const char *effort = json_string_value(member(request, "reasoning_effort"));
    return merge(variables, chat->tokens) && merge(variables, options->variables) &&
           json_object_set_new(variables, "add_generation_prompt", json_boolean(generate)) == 0 &&
           (!effort ||
            json_object_set_new(variables, "reasoning_effort", json_string(effort)) == 0) &&
           (!effort || strcmp(effort, "none") != 0 ||
            json_object_set_new(variables, "enable_thinking", json_false()) == 0) &&
           merge(variables, member(request, "chat_template_kwargs"));
}

static bool set_conversation(json_t *variables, const cria_variant *variant, const json_t *request,
                             json_t *tools, bool repair)
{
    json_t *messages = cria_conversation_prepare(member(request, "messages"));
    if (messages && repair) {
        json_t *repaired = cria_conversation_repair(&variant->can, messages);
        json_decref(messages);
        messages = repaired;
    }
    json_t *documents = member(request, "documents");
    if (!documents) documents = member(variables, "documents");
    return json_object_set_new(variables, "messages", messages) == 0 &&
           json_object_set(variables, "tools", tools ? tools : json_null()) == 0 &&
           json_object_set(variables, "documents", documents ? documents : json_null()) == 0;
}

static cria_status mark_continuation(json_t *variables, cria_error *err)
{
    if (json_is_true(json_object_get(variables, "add_generation_prompt")))
        return cria_fail(err, CRIA_BAD_INPUT,
                         "set only one of `continue_final_message` and `add_generation_prompt`");
    const json_t *messages = json_object_get(variables, "messages");
    json_t *holder = json_array_get(messages, json_array_size(messages) - 1);
    const json_t *parts = json_object_get(holder, "content");
    const char *key = json_is_array(parts) ? "text" : "content";
    for (size_t i = 0; i < json_array_size(parts); i++)
        if (json_object_get(json_array_get(parts, i), key)) holder = json_array_get(parts, i);
    const json_t *text = json_object_get(holder, key);
    if (!json_is_string(text))
        return cria_fail(err, CRIA_BAD_INPUT,
                         "`continue_final_message` needs a last message with text");
    json_t *marked =
        json_pack("s%+", json_string_value(text), json_string_length(text), continue_mark);
    return json_object_set_new(holder, key, marked) == 0 ? CRIA_OK : cria_fail_memory(err);
}

static cria_status cut_at_continuation(cria_buffer *text, cria_error *err)
{
    const size_t size = strlen(continue_mark) - 1;
    size_t end = text->size;
    while (end >= size && memcmp(text->data + end - size, continue_mark, size) != 0) end--;
    if (end < size)
        return cria_fail(
            err, CRIA_BAD_INPUT,
            "the chat template leaves out the last message, so it cannot be continued");
    const bool trims = text->data[end] != ' ';
    end -= size;
    while (trims && end > 0 && isspace((unsigned char)text->data[end - 1])) end--;
    cria_buffer_truncate(text, end);
    return CRIA_OK;
}

static cria_status run_template(const cria_variant *variant, json_t *variables, bool repair,
                                cria_buffer *text, cria_buffer *flags, cria_error *err)
{
    const cria_jinja_input input = {.variables = variables, .mutable_lists = repair};
    cria_status status = cria_jinja_render(variant->program, &input, text, flags, err);
    const json_t *tools = member(variables, "tools");
    if (status == CRIA_BAD_INPUT && repair) {
        if (json_object_set_new(variables, "tools", cria_tools_complete(tools)) != 0)
            return cria_fail_memory(err);
        status = cria_jinja_render(variant->program, &input, text, flags, err);
    }
    if (status == CRIA_BAD_INPUT) cria_error_prefix(err, "chat template: ");
    return status;
}

static bool find_ranges(cria_prompt *prompt, const char *flags, bool boundaries)
{
    size_t literal_capacity = 0, ends_capacity = 0;
    for (size_t at = 0; at < prompt->text.size; at++) {
        if (flags[at] & CRIA_JINJA_LITERAL) {
            if (at == 0 || !(flags[at - 1] & CRIA_JINJA_LITERAL)) {
                if (!cria_grow(&prompt->literal, &literal_capacity, prompt->n_literal + 1,
                               sizeof(cria_range)))
                    return false;
                prompt->literal[prompt->n_literal++].begin = at;
            }
            prompt->literal[prompt->n_literal - 1].end = at + 1;
        }
        /* What precedes all of the request's text, such as a BOS, is not worth a boundary. */
        if (boundaries && flags[at] & CRIA_JINJA_MESSAGE_END && prompt->n_literal > 0) {
            if (!cria_grow(&prompt->ends, &ends_capacity, prompt->n_ends + 1, sizeof(size_t)))
                return false;
            prompt->ends[prompt->n_ends++] = at + 1;
        }
    }
    return true;
}

static cria_status render(cria_prompt *out, const cria_template *chat, const json_t *request,
                          const cria_prompt_options *options, json_t *variables, cria_buffer *flags,
                          cria_error *err)
{
    json_t *tools = member(request, "tools");
    if (options->repair && json_array_size(tools) == 0) tools = NULL;
    const cria_variant *variant = cria_template_variant(chat, tools);
    if (!set_settings(variables, chat, request, options) ||
        (options->repair && !repair_effort(variant, variables)) ||
        !set_conversation(variables, variant, request, tools, options->repair))
        return cria_fail_memory(err);

    const bool continues = json_is_true(member(request, "continue_final_message"));
    if (continues) CRIA_TRY(mark_continuation(variables, err));
    CRIA_TRY(run_template(variant, variables, options->repair, &out->text, flags, err));
    if (continues) CRIA_TRY(cut_at_continuation(&out->text, err));
    return find_ranges(out, flags->data, options->boundaries) ? CRIA_OK : cria_fail_memory(err);
}

cria_status cria_prompt_render(cria_prompt *out, const cria_template *chat, const json_t *request,
                               const cria_prompt_options *options, cria_error *err)
{
    static const cria_prompt_options defaults = {0};
    *out = (cria_prompt){0};
    CRIA_TRY(cria_conversation_check(request, err));
    json_t *variables = json_object();
    if (!variables) return cria_fail_memory(err);
    cria_buffer flags = {0};
    const cria_status status =
        render(out, chat, request, options ? options : &defaults, variables, &flags, err);
    if (status != CRIA_OK) cria_prompt_free(out);
    cria_buffer_free(&flags);
    json_decref(variables);
    return status;
}

void cria_prompt_free(cria_prompt *prompt)
{
    cria_buffer_free(&prompt->text);
    cria_free(prompt->literal);
    cria_free(prompt->ends);
    *prompt = (cria_prompt){0};
}
