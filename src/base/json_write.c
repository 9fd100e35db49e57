#include "base/json_write.h"

static int collect(const char *bytes, size_t size, void *out)
{
    cria_buffer_add(out, bytes, size);
    return ((cria_buffer *)out)->failed ? -1 : 0;
}

void cria_json_write(cria_buffer *out, const json_t *value, size_t flags)
{
    flags |= JSON_COMPACT | JSON_ENCODE_ANY;
    if (!value || json_dump_callback(value, collect, out, flags) != 0) out->failed = true;
}
