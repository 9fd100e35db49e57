/* Importance matrices, in llama.cpp's GGUF layout. For a weight NAME, the f32 tensor NAME.in_sum2
 * holds, for each of its stacked matrices (experts), the sum over tokens of each input column's
 * square. NAME.counts holds how many tokens reached each matrix. */
#pragma once

#include "format/gguf.h"

#define CRIA_IMPORTANCE_SUMS ".in_sum2"
#define CRIA_IMPORTANCE_COUNTS ".counts"
enum { CRIA_IMPORTANCE_NAME_SIZE = 256 }; /* Holds the name of either. */

typedef struct cria_importance {
    cria_gguf *gguf; /* Its keys are imatrix.datasets, imatrix.chunk_count, imatrix.chunk_size. */
    size_t n_entries;
} cria_importance;

typedef struct cria_importance_entry {
    const cria_tensor *sums, *counts; /* Both NULL if the file has nothing on this weight. */
    int64_t columns, matrices;
} cria_importance_entry;

/* Checks the layout; the values stay in the file. Close `out` whether or not this succeeds. */
cria_status cria_importance_open(cria_importance *out, const char *path, cria_error *err);
void cria_importance_close(cria_importance *importance); /* Accepts a zeroed one. */

/* By the weight's name, as in "blk.0.attn_q.weight". */
cria_importance_entry cria_importance_find(const cria_importance *importance, cria_text stem);

/* One matrix's `columns` sums, and its count of tokens. All are finite, and none is negative. */
cria_status cria_importance_read(const cria_importance_entry *entry, int64_t matrix, float *sums,
                                 float *count, cria_error *err);
