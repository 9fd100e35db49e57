/* A conversation's memory and texts. */
#include "chat/conversation/conversation.h"

#include "base/json_write.h"

const char *const cria_role_names[] = {"system", "developer", "user", "assistant", "tool"};

void cria_conversation_free(cria_conversation *c)
{
    cria_arena_free(&c->arena);
    json_decref(c->kept);
}

void *cria_conversation_alloc(cria_conversation *c, size_t count, size_t size)
{
    void *memory = cria_arena_alloc(&c->arena, count, size);
    c->failed |= !memory;
    return memory;
}

json_t *cria_conversation_keep(cria_conversation *c, json_t *value)
{
    if (!c->kept) c->kept = json_array();
    if (json_array_append_new(c->kept, value) == 0) return value;
    c->failed = true;
    return NULL;
}

void cria_conversation_set(cria_conversation *c, json_t *object, const char *key, json_t *value)
{
    c->failed |= json_object_set_new(object, key, value) != 0;
}

void cria_conversation_append(cria_conversation *c, json_t *array, json_t *value)
{
    c->failed |= json_array_append_new(array, value) != 0;
}

cria_text cria_conversation_text(cria_conversation *c, cria_buffer *text)
{
    const size_t size = cria_buffer_text(text).size;
    const char *copy = cria_arena_strndup(&c->arena, cria_buffer_text(text).data, size);
    c->failed |= !copy || text->failed;
    cria_buffer_free(text);
    return copy ? (cria_text){copy, size} : cria_text_of("");
}

cria_text cria_conversation_printf(cria_conversation *c, const char *format, ...)
{
    cria_buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    cria_buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    return cria_conversation_text(c, &text);
}

cria_text cria_conversation_dump(cria_conversation *c, const json_t *value)
{
    cria_buffer text = {0};
    cria_json_write_exact(&text, value);
    return cria_conversation_text(c, &text);
}

json_t *cria_conversation_parse(cria_conversation *c, const json_t *string)
{
    if (!json_is_string(string)) return NULL;
    json_t *parsed; /* Not by cria_json_parse, which would round a long integer. */
    c->failed |=
        cria_json_decode(&parsed, cria_json_text(string), JSON_ALLOW_NUL, NULL) == CRIA_NO_MEMORY;
    if (json_is_object(parsed)) return cria_conversation_keep(c, parsed);
    json_decref(parsed);
    return NULL;
}

void cria_content_join(cria_content *to, const char *gap, cria_content more)
{
    if (!more.first) return;
    more.first->gap = gap;
    if (to->first) to->last->next = more.first;
    else to->first = more.first;
    to->last = more.last;
    to->is_list = false;
}

void cria_content_add(cria_conversation *c, cria_content *to, const char *gap, cria_text text)
{
    cria_piece *piece = cria_conversation_alloc(c, 1, sizeof *piece);
    if (piece) piece->text = text;
    cria_content_join(to, gap, (cria_content){piece, piece});
}

bool cria_content_is_empty(cria_content content)
{
    for (const cria_piece *piece = content.first; piece; piece = piece->next)
        if (piece->text.size) return false;
    return true;
}

cria_text cria_content_text(cria_conversation *c, cria_content content)
{
    if (content.first && content.first == content.last) return content.first->text;
    cria_buffer text = {0};
    for (const cria_piece *piece = content.first; piece; piece = piece->next) {
        if (text.size && piece->text.size) cria_buffer_add_string(&text, piece->gap);
        cria_buffer_add(&text, piece->text.data, piece->text.size);
    }
    return cria_conversation_text(c, &text);
}
