#include "chat/template.h"

#include "base/memory.h"
#include "base/utf8.h"
#include "chat/syntax/syntax.h"

static bool set_token(json_t *tokens, const char *name, const cria_tokenizer *tokenizer, int32_t id)
{
    if (id < 0) return true;
    const cria_text piece = cria_tokenizer_piece(tokenizer, id);
    return json_object_set_new(tokens, name, json_stringn_nocheck(piece.data, piece.size)) == 0;
}

static cria_status compile(cria_template *chat, cria_variant *variant, cria_text source,
                           cria_error *err)
{
    if (!source.data) return CRIA_OK;
    if (!cria_utf8_valid(source.data, source.size))
        return cria_fail(err, CRIA_BAD_INPUT, "the chat template is not UTF-8; save it as UTF-8");
    cria_error cause;
    const cria_status status = cria_jinja_compile(&variant->program, source, &cause);
    if (status != CRIA_OK)
        return cria_fail(err, status,
                         "chat template: %s; give a corrected one with --chat-template-file",
                         cause.message);
    cria_buffer_add(&variant->source, source.data, source.size);
    return !variant->source.failed && cria_template_probe(chat, variant) ? CRIA_OK
                                                                         : cria_fail_memory(err);
}

static cria_text stored_template(const cria_gguf *gguf, const char *key)
{
    const char *source = gguf ? cria_gguf_string(gguf, key, "") : "";
    return *source ? cria_text_of(source) : (cria_text){0};
}

static cria_status load(cria_template *chat, cria_text source, const cria_gguf *gguf,
                        const cria_tokenizer *tokenizer, cria_error *err)
{
    chat->tokens = json_object();
    if (!chat->tokens) return cria_fail_memory(err);
    if (tokenizer &&
        !(set_token(chat->tokens, "bos_token", tokenizer, cria_tokenizer_bos(tokenizer)) &&
          set_token(chat->tokens, "eos_token", tokenizer, cria_tokenizer_eos(tokenizer))))
        return cria_fail_memory(err);
    if (source.data) return compile(chat, &chat->plain, source, err);

    CRIA_TRY(compile(chat, &chat->plain, stored_template(gguf, "tokenizer.chat_template"), err));
    CRIA_TRY(compile(chat, &chat->tool_use,
                     stored_template(gguf, "tokenizer.chat_template.tool_use"), err));
    if (chat->plain.program || chat->tool_use.program) return CRIA_OK;
    return cria_fail(err, CRIA_BAD_MODEL,
                     "the model has no chat template; give one with --chat-template-file, or use "
                     "plain completion (-no-cnv)");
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

static void free_variant(cria_variant *variant)
{
    cria_buffer_free(&variant->source);
    cria_jinja_free(variant->program);
}

void cria_template_close(cria_template *chat)
{
    if (!chat) return;
    free_variant(&chat->plain);
    free_variant(&chat->tool_use);
    json_decref(chat->tokens);
    cria_free(chat);
}

const cria_variant *cria_template_variant(const cria_template *chat, bool with_tools)
{
    return (with_tools && chat->tool_use.program) || !chat->plain.program ? &chat->tool_use
                                                                          : &chat->plain;
}

cria_text cria_template_source(const cria_template *chat, bool with_tools)
{
    const cria_buffer *source = &cria_template_variant(chat, with_tools)->source;
    return (cria_text){source->data ? source->data : "", source->size};
}

cria_reply_syntax cria_template_syntax(const cria_template *chat, bool with_tools)
{
    const cria_text source = cria_template_source(chat, with_tools);
    return (cria_reply_syntax){cria_call_syntax_of(source), cria_reasoning_syntax_of(source)};
}
