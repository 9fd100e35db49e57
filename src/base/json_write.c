#include "base/json_write.h"

static int collect(const char *bytes, size_t size, void *out)
{
    cria_buffer_add(out, bytes, size);
    return ((cria_buffer *)out)->failed ? -1 : 0;
}

void cria_json_write_spaced(cria_buffer *out, const json_t *value, size_t flags)
{
    if (!value || json_dump_callback(value, collect, out, flags | JSON_ENCODE_ANY) != 0)
        out->failed = true;
}

void cria_json_write(cria_buffer *out, const json_t *value, size_t flags)
{
    cria_json_write_spaced(out, value, flags | JSON_COMPACT);
}
