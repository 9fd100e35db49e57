/* From a request's body to its prompt. This runs on the caller's thread. */
#include "engine/request/request.h"

#include <string.h>

#include "base/fields.h"
#include "base/utf8.h"

enum {
    RECENT_ENDS = 3, /* Clients rewrite the last turn: a question, its reply, and a result. */
    MARK_SPACING =
        512, /* Between older ones. A snapshot costs memory, and may cut a batch short. */
};

/* Chooses, among the token counts at which messages end, those that get a snapshot. */
static cria_status mark_messages(cria_request *request, const size_t *ends, size_t count,
                                 cria_error *err)
{
    size_t marked = 0;
    for (size_t i = 0; i < count; i++) {
        if (i > 0 && i + RECENT_ENDS < count && ends[i] - marked < MARK_SPACING) continue;
        if (!cria_tokens_push(&request->marks, (int32_t)ends[i])) return cria_fail_memory(err);
        marked = ends[i];
    }
    return CRIA_OK;
}

static cria_status open_reply(cria_request *request, const json_t *tools, size_t begun,
                              cria_error *err)
{
    if (request->text.failed) return cria_fail_memory(err);
    const cria_reply_options options = {
        .chat = request->is_chat ? request->config->chat : NULL,
        .prompt = {request->text.data, request->text.size},
        .tools = request->settings.find_calls ? tools : NULL,
        .sink = cria_request_emit_part,
        .context = request,
        .tokenizer = request->config->model->tokenizer,
        .begun = begun,
    };
    return cria_reply_open(&request->reply, &options, err);
}

static cria_status take_prompt(cria_request *request, cria_prompt *prompt, cria_error *err)
{
    request->text = prompt->text;
    prompt->text = (cria_buffer){0};
    if (prompt->may_think) request->settings.reasoning_budget = 0;
    const cria_encoding how = {
        .add_special = true,
        .goes_on = true,
        .parse_special = true,
        .literal = prompt->literal,
        .n_literal = request->settings.parse_markers ? 0 : prompt->n_literal,
        .marks = prompt->ends,
        .n_marks = prompt->n_ends,
        .useful = request->useful_tokens,
    };
    const cria_text text = {request->text.data, request->text.size};
    CRIA_TRY(cria_tokenizer_encode(request->config->model->tokenizer, text, &how, &request->prompt,
                                   err));
    return mark_messages(request, prompt->ends, prompt->n_ends, err);
}

static cria_status read_conversation(cria_request *request, const json_t *body, cria_error *err)
{
    const cria_config *config = request->config;
    if (!config->chat) return cria_fail(err, CRIA_BAD_INPUT, "%s", config->chat_error.message);
    cria_prompt_options options = {
        .variables = cria_field(body, "chat_template_kwargs"),
        .thinks = request->settings.thinks,
        .parse_markers = request->settings.parse_markers,
    };
    CRIA_TRY(cria_field_string(body, "reasoning_effort", &options.effort, err));
    if (options.effort && strpbrk(options.effort, "<[\n")) /* A template writes it as its own. */
        return cria_fail(err, CRIA_BAD_INPUT, "`reasoning_effort` must be a word, such as \"low\"");
    cria_conversation conversation;
    cria_prompt prompt = {0};
    cria_status status = cria_conversation_read(&conversation, body, err);
    if (status == CRIA_OK)
        status = cria_prompt_make(&prompt, config->chat, &conversation, &options, err);
    if (status == CRIA_OK) status = take_prompt(request, &prompt, err);
    if (status == CRIA_OK) status = open_reply(request, conversation.tools, prompt.begun, err);
    cria_prompt_free(&prompt);
    cria_conversation_free(&conversation);
    return status;
}

static cria_status add_part(cria_request *request, const json_t *part, const cria_encoding *how,
                            cria_error *err)
{
    const cria_model *model = request->config->model;
    if (json_is_string(part)) {
        const cria_text text = cria_json_text(part);
        cria_buffer_add(&request->text, text.data, text.size);
        return cria_tokenizer_encode(model->tokenizer, text, how, &request->prompt, err);
    }
    if (!json_is_integer(part))
        return cria_fail(err, CRIA_BAD_INPUT, "`prompt` must be text, or a list of text and ids");
    const json_int_t id = json_integer_value(part);
    if (id < 0 || id >= model->vocabulary)
        return cria_fail(err, CRIA_BAD_INPUT, "there is no token %lld; use ids 0 to %d",
                         (long long)id, model->vocabulary - 1);
    const cria_text piece = cria_tokenizer_piece(model->tokenizer, (int32_t)id);
    cria_buffer_add(&request->text, piece.data, piece.size);
    return cria_tokens_push(&request->prompt, (int32_t)id) ? CRIA_OK : cria_fail_memory(err);
}

static cria_status read_raw(cria_request *request, const json_t *body, cria_error *err)
{
    const json_t *prompt = cria_field(body, "prompt");
    cria_encoding how = {
        .add_special = !json_is_integer(json_array_get(prompt, 0)),
        .goes_on = !request->settings.pooling,
        .parse_special = true,
        .useful = request->useful_tokens,
    };
    CRIA_TRY(cria_field_bool(body, "add_special_tokens", &how.add_special, err));
    if (!json_is_array(prompt)) return add_part(request, prompt, &how, err);
    for (size_t i = 0; i < json_array_size(prompt); i++) {
        how.has_begun = i > 0;
        how.goes_on = !request->settings.pooling || i + 1 < json_array_size(prompt);
        CRIA_TRY(add_part(request, json_array_get(prompt, i), &how, err));
    }

    /* Ids may stand for parts of characters. */
    cria_buffer bytes = request->text;
    request->text = (cria_buffer){.failed = bytes.failed};
    cria_utf8_add_repaired(&request->text, bytes.data, bytes.size);
    cria_buffer_free(&bytes);
    return CRIA_OK;
}

cria_status cria_input_read(cria_request *request, const json_t *body, cria_error *err)
{
    const json_t *prompt = cria_field(body, "prompt");
    request->is_chat = cria_field(body, "messages") != NULL;
    if (request->is_chat) {
        CRIA_TRY(read_conversation(request, body, err));
        return prompt ? cria_fail(err, CRIA_BAD_INPUT, "give `messages` or `prompt`, not both")
                      : CRIA_OK;
    }
    if (!prompt) return cria_fail(err, CRIA_BAD_INPUT, "a request needs `messages` or `prompt`");
    if (json_array_size(cria_field(body, "tools")))
        return cria_fail(err, CRIA_BAD_INPUT,
                         "a raw `prompt` has no place for `tools`; send `messages`");
    CRIA_TRY(read_raw(request, body, err));
    return open_reply(request, NULL, 0, err);
}
