/* A model's saved predictions, in the layout of llama-perplexity's --kl-divergence-base:
 * "_logits_", the chunk size, vocabulary and chunk count as int32, the corpus, then a row for each
 * scored prediction. */
#pragma once

#include "base/writer.h"
#include "workshop/measure/corpus.h"

/* Token i has the log-probability floor + step * level[i]. */
typedef struct cria_baseline_row {
    float step, floor;
    uint16_t level[]; /* Padded to an even count. */
} cria_baseline_row;

/* Log-probabilities this far below the best are stored as if they were no lower. */
enum { CRIA_BASELINE_RANGE = 16 };

static inline size_t cria_baseline_row_size(int vocabulary)
{
    return sizeof(cria_baseline_row) + CRIA_ROUND_UP((size_t)vocabulary, 2) * sizeof(uint16_t);
}

typedef struct cria_baseline {
    cria_file file;
    cria_corpus corpus;
    int vocabulary;
    uint64_t first_row; /* An offset in the file. */
} cria_baseline;

/* Checks that the file is whole and fits a model of this vocabulary. Close it even if not. */
cria_status cria_baseline_open(cria_baseline *out, const char *path, int vocabulary,
                               cria_error *err);
void cria_baseline_close(cria_baseline *baseline); /* Accepts a zeroed one. */
cria_status cria_baseline_read(const cria_baseline *baseline, size_t first, int rows, void *out,
                               cria_error *err);

extern const cria_file_kind CRIA_BASELINE_FILE;

/* Writes all that comes before the rows. */
cria_status cria_baseline_begin(cria_writer *writer, const cria_corpus *corpus, int vocabulary,
                                cria_error *err);
