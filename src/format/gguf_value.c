/* Metadata values, whichever of GGUF's kinds the file's writer chose for them. */
#include <math.h>
#include <string.h>

#include "format/gguf_part.h"

typedef union number {
    uint8_t u8;
    int8_t i8;
    uint16_t u16;
    int16_t i16;
    uint32_t u32;
    int32_t i32;
    uint64_t u64;
    int64_t i64;
    float f32;
    double f64;
} number;

/* Zero for a string or an index past the end, either of which a damaged file can cause. */
static number item(const cria_gguf_key *key, size_t index)
{
    number value = {.u64 = 0};
    const size_t size = cria_gguf_kind_size(key->kind);
    if (size && index < key->count) memcpy(&value, (const char *)key->numbers + index * size, size);
    return value;
}

static int64_t saturate(double x)
{
    if (isnan(x)) return 0;
    return x >= 0x1p63 ? INT64_MAX : x <= -0x1p63 ? INT64_MIN : (int64_t)x;
}

int64_t cria_gguf_int_at(const cria_gguf_key *key, size_t index)
{
    const number value = item(key, index);
    switch (key->kind) {
    case CRIA_GGUF_BOOL: return value.u8 != 0;
    case CRIA_GGUF_U8: return value.u8;
    case CRIA_GGUF_I8: return value.i8;
    case CRIA_GGUF_U16: return value.u16;
    case CRIA_GGUF_I16: return value.i16;
    case CRIA_GGUF_U32: return value.u32;
    case CRIA_GGUF_I32: return value.i32;
    case CRIA_GGUF_U64: return (int64_t)CRIA_MIN(value.u64, INT64_MAX);
    case CRIA_GGUF_F32: return saturate(value.f32);
    case CRIA_GGUF_F64: return saturate(value.f64);
    default: return value.i64;
    }
}

double cria_gguf_float_at(const cria_gguf_key *key, size_t index)
{
    if (key->kind == CRIA_GGUF_F32) return item(key, index).f32;
    if (key->kind == CRIA_GGUF_F64) return item(key, index).f64;
    return (double)cria_gguf_int_at(key, index);
}

bool cria_gguf_all_are(const cria_gguf_key *key, double value)
{
    for (size_t i = 0; i < key->count; i++)
        if (key->kind == CRIA_GGUF_STRING || cria_gguf_float_at(key, i) != value) return false;
    return true;
}

static bool is_scalar_number(const cria_gguf_key *key)
{
    return key && !key->is_array && key->kind != CRIA_GGUF_STRING;
}

int64_t cria_gguf_key_int(const cria_gguf_key *key, int64_t fallback)
{
    const bool whole =
        is_scalar_number(key) && key->kind != CRIA_GGUF_F32 && key->kind != CRIA_GGUF_F64;
    return whole ? cria_gguf_int_at(key, 0) : fallback;
}

int64_t cria_gguf_int(const cria_gguf *gguf, const char *name, int64_t fallback)
{
    return cria_gguf_key_int(cria_gguf_find_key(gguf, name), fallback);
}

double cria_gguf_float(const cria_gguf *gguf, const char *name, double fallback)
{
    const cria_gguf_key *key = cria_gguf_find_key(gguf, name);
    return is_scalar_number(key) ? cria_gguf_float_at(key, 0) : fallback;
}

const char *cria_gguf_string(const cria_gguf *gguf, const char *name, const char *fallback)
{
    const cria_gguf_key *key = cria_gguf_find_key(gguf, name);
    return key && !key->is_array && key->kind == CRIA_GGUF_STRING ? key->strings->data : fallback;
}
