/* Reads every weight of a file, looking for damage that its header cannot show. */
#pragma once

#include "format/gguf.h"

typedef struct cria_damage {
    uint64_t not_finite; /* Weights. */
    int64_t first_row;   /* That holds one of those. */
    uint64_t blank;      /* Bytes in long runs of zeros, if they are too many to be meant. */
} cria_damage;

typedef struct cria_verification {
    int threads;
    void (*progress)(void *user, uint64_t done, uint64_t total);
    void *user;
} cria_verification;

/* `out` has an entry for each tensor, which stays zero if the tensor is sound. */
cria_status cria_verify(const cria_gguf *gguf, const cria_verification *how, cria_damage *out,
                        cria_error *err);
