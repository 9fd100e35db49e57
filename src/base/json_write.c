#include "base/json_write.h"

static int collect(const char *bytes, size_t size, void *out)
{
    cria_buffer_add(out, bytes, size);
    return ((cria_buffer *)out)->failed ? -1 : 0;
}

static void dump(cria_buffer *out, const json_t *value, size_t flags)
{
    if (!value || json_dump_callback(value, collect, out, flags | JSON_ENCODE_ANY) != 0)
        out->failed = true;
}

void cria_json_write(cria_buffer *out, const json_t *value, size_t flags)
{
    dump(out, value, flags | JSON_COMPACT);
}

/* Seventeen digits would make 0.1 into 0.10000000000000001, so they are used only where needed. */
void cria_json_write_exact(cria_buffer *out, const json_t *value)
{
    const size_t begin = out->size;
    for (int digits = 15; digits <= 17; digits++) {
        cria_buffer_truncate(out, begin);
        dump(out, value, JSON_REAL_PRECISION(digits));
        if (out->failed || json_is_string(value)) return;
        json_t *again;
        out->failed = cria_json_decode(&again, (cria_text){out->data + begin, out->size - begin},
                                       JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL) == CRIA_NO_MEMORY;
        const bool exact = json_equal(again, value);
        json_decref(again);
        if (exact) return;
    }
}
