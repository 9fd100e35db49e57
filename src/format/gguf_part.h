/* One GGUF file, which is a whole model or one part of a split one. Internal to format/. */
#pragma once

#include "format/gguf.h"

enum { CRIA_GGUF_ALIGNMENT = 32 }; /* Unless general.alignment says otherwise. */

static inline bool cria_gguf_is_alignment(uint64_t bytes)
{
    return bytes >= 8 && bytes <= INT32_MAX && !(bytes & (bytes - 1));
}

typedef struct cria_gguf_part {
    cria_file file;
    cria_gguf_key *keys;
    cria_tensor *tensors;
    size_t n_keys, n_tensors;
    uint64_t end; /* Of the last tensor, padding included. */
} cria_gguf_part;

/* Opens and checks a file that may hold any bytes. Its tensors point to `part`, which therefore
 * must not move. The caller closes `part->file`, even after a failure. */
cria_status cria_gguf_part_open(cria_gguf_part *part, cria_arena *arena, const char *path,
                                cria_error *err);

/* Bytes of one number of this kind; 0 for strings and arrays. */
size_t cria_gguf_kind_size(cria_gguf_kind kind);

/* A whole-number scalar's value, or `fallback` when it is missing or of another type. */
int64_t cria_gguf_key_int(const cria_gguf_key *key, int64_t fallback);
int64_t cria_gguf_part_int(const cria_gguf_part *part, const char *name, int64_t fallback);

/* The bytes that a tensor takes. False if its shape is impossible, or its rows are not whole
 * blocks. */
bool cria_gguf_tensor_size(const cria_type_info *type, int rank, const int64_t *shape,
                           uint64_t *size);

/* Succeeds if the file begins as GGUF v2 or v3 does. Otherwise says what it is instead. */
cria_status cria_gguf_identify(const cria_file *file, cria_error *err);

/* Why we cannot read a type id, and what to do about it. */
const char *cria_gguf_type_advice(uint32_t id);
