#include "chat/template/template.h"

#include "base/utf8.h"

static bool set_token(json_t *tokens, const char *name, const cria_tokenizer *tokenizer, int32_t id)
{
    if (id < 0) return true;
    const cria_text piece = cria_tokenizer_piece(tokenizer, id);
    return json_object_set_new(tokens, name, json_stringn_nocheck(piece.data, piece.size)) == 0;
}

/* The source is there already if `source` was its name. */
static cria_status compile(cria_program *out, cria_text source, cria_error *err)
{
    if (!source.data) return CRIA_OK;
    CRIA_TRY(cria_utf8_check(source, "the chat template", err));
    if (!out->source.size) cria_buffer_add(&out->source, source.data, source.size);
    out->tags = cria_marks_find_tags(cria_buffer_text(&out->source));
    if (out->source.failed || !out->tags) return cria_fail_memory(err);
    cria_error cause;
    const cria_status status =
        cria_jinja_compile(&out->jinja, cria_buffer_text(&out->source), &cause);
    if (status == CRIA_OK) return CRIA_OK;
    return cria_fail(err, status,
                     "chat template: %s; give a corrected one with --chat-template-file",
                     cause.message);
}

static cria_text stored_template(const cria_gguf *gguf, const char *key)
{
    const char *source = gguf ? cria_gguf_string(gguf, key, "") : "";
    return *source ? cria_text_of(source) : (cria_text){0};
}

cria_variant cria_template_unprobed(const cria_template *chat, bool with_tools)
{
    const cria_program *chosen =
        (with_tools && chat->tool_use.jinja) || !chat->plain.jinja ? &chat->tool_use : &chat->plain;
    const cria_text source = cria_buffer_text(&chosen->source);
    return (cria_variant){
        .program = chosen,
        .tokens = chat->tokens,
        .syntax = cria_call_syntax_of(source),
        .thoughts = cria_reasoning_syntax_of(source),
    };
}

static cria_status load(cria_template *chat, cria_text source, const cria_gguf *gguf,
                        const cria_tokenizer *tokenizer, cria_error *err)
{
    chat->tokens = json_object();
    if (!chat->tokens) return cria_fail_memory(err);
    if (tokenizer &&
        !(set_token(chat->tokens, "bos_token", tokenizer, cria_tokenizer_roles(tokenizer)->bos) &&
          set_token(chat->tokens, "eos_token", tokenizer, cria_tokenizer_roles(tokenizer)->eos)))
        return cria_fail_memory(err);
    if (!source.data) {
        source = stored_template(gguf, "tokenizer.chat_template");
        CRIA_TRY(compile(&chat->tool_use, stored_template(gguf, "tokenizer.chat_template.tool_use"),
                         err));
    }
    if (source.data) CRIA_TRY(cria_template_of_name(&chat->plain.source, source, err));
    CRIA_TRY(compile(&chat->plain, source, err));
    if (!chat->plain.jinja && !chat->tool_use.jinja)
        return cria_fail(err, CRIA_BAD_MODEL,
                         "the model has no chat template; give one with --chat-template-file, or "
                         "use plain completion (-no-cnv)");
    chat->variants[false] = cria_template_unprobed(chat, false);
    chat->variants[true] = cria_template_unprobed(chat, true);
    return cria_template_probe(&chat->variants[false], &chat->variants[true], err);
}

cria_status cria_template_open(cria_template **out, cria_text source, const cria_gguf *gguf,
                               const cria_tokenizer *tokenizer, cria_error *err)
{
    *out = NULL;
    cria_template *chat = cria_alloc(1, sizeof *chat);
    if (!chat) return cria_fail_memory(err);
    const cria_status status = load(chat, source, gguf, tokenizer, err);
    if (status == CRIA_OK) *out = chat;
    else cria_template_close(chat);
    return status;
}

static void free_program(cria_program *compiled)
{
    cria_buffer_free(&compiled->source);
    cria_jinja_free(compiled->jinja);
    json_decref(compiled->tags);
}

void cria_template_close(cria_template *chat)
{
    if (!chat) return;
    free_program(&chat->plain);
    free_program(&chat->tool_use);
    cria_buffer_free(&chat->variants[true].example);
    json_decref(chat->tokens);
    cria_free(chat);
}

cria_text cria_template_source(const cria_template *chat)
{
    return cria_buffer_text(&chat->variants[false].program->source);
}
