/* From a request's body to its prompt. This runs on the caller's thread. */
#include "engine/engine.h"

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

/* The body as the template sees it: without the tools that are `unlisted`. NULL if memory ran out.
 */
static json_t *with_listed_tools(const json_t *body)
{
    json_t *copy = cria_json_copy(body);
    const json_t *tools = cria_field(body, "tools");
    if (!json_is_array(tools)) return copy;
    json_t *listed = json_array();
    bool ok = json_object_set_new(copy, "tools", listed) == 0;
    for (size_t i = 0; ok && i < json_array_size(tools); i++) {
        if (json_is_true(cria_field(json_array_get(tools, i), "unlisted"))) continue;
        json_t *tool = cria_json_copy(json_array_get(tools, i));
        json_object_del(tool, "unlisted");
        ok = json_array_append_new(listed, tool) == 0;
    }
    if (!ok) json_decref(copy);
    return ok ? copy : NULL;
}

static cria_status read_conversation(cria_request *request, const json_t *body, cria_error *err)
{
    const cria_engine *engine = request->engine;
    if (!engine->chat) return cria_fail(err, CRIA_BAD_INPUT, "%s", engine->chat_error.message);
    const cria_prompt_options options = {
        .variables = cria_field(engine->defaults, "chat_template_kwargs"),
        .repair = true,
        .boundaries = true,
    };
    cria_prompt prompt;
    json_t *shown = with_listed_tools(body);
    if (!shown) return cria_fail_memory(err);
    const cria_status rendered = cria_prompt_render(&prompt, engine->chat, shown, &options, err);
    json_decref(shown);
    CRIA_TRY(rendered);
    request->text = prompt.text;
    prompt.text = (cria_buffer){0};

    const cria_encoding how = {
        .add_special = true,
        .goes_on = true,
        .parse_special = true,
        .literal = prompt.literal,
        .n_literal = request->settings.parse_markers ? 0 : prompt.n_literal,
        .marks = prompt.ends,
        .n_marks = prompt.n_ends,
    };
    const cria_text text = {request->text.data, request->text.size};
    cria_status status =
        cria_tokenizer_encode(engine->model->tokenizer, text, &how, &request->prompt, err);
    if (status == CRIA_OK) status = mark_messages(request, prompt.ends, prompt.n_ends, err);
    cria_prompt_free(&prompt);
    return status;
}

static cria_status add_part(cria_request *request, const json_t *part, bool first, cria_error *err)
{
    const cria_model *model = request->engine->model;
    if (json_is_string(part)) {
        const cria_text text = cria_json_text(part);
        const cria_encoding how = {
            .add_special = first, .goes_on = !request->settings.pooling, .parse_special = true};
        cria_buffer_add(&request->text, text.data, text.size);
        return cria_tokenizer_encode(model->tokenizer, text, &how, &request->prompt, err);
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

static cria_status read_raw(cria_request *request, const json_t *prompt, cria_error *err)
{
    if (!json_is_array(prompt)) return add_part(request, prompt, true, err);
    for (size_t i = 0; i < json_array_size(prompt); i++)
        CRIA_TRY(add_part(request, json_array_get(prompt, i), i == 0, err));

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
    if (request->is_chat) CRIA_TRY(read_conversation(request, body, err));
    else if (prompt) CRIA_TRY(read_raw(request, prompt, err));
    else return cria_fail(err, CRIA_BAD_INPUT, "a request needs `messages` or `prompt`");
    if (request->text.failed) return cria_fail_memory(err);

    const cria_reply_options options = {
        .chat = request->is_chat ? request->engine->chat : NULL,
        .prompt = {request->text.data, request->text.size},
        .tools =
            request->is_chat && request->settings.find_calls ? cria_field(body, "tools") : NULL,
        .sink = cria_output_sink,
        .context = request,
        .tokenizer = request->engine->model->tokenizer,
    };
    return cria_reply_open(&request->reply, &options, err);
}
