/* Gathers and writes an importance matrix, whose layout workshop/measure/importance.h describes. */
#pragma once

#include "backend/backend.h"
#include "format/gguf_writer.h"

/* What reached one weight. */
typedef struct cria_calibration_entry {
    const char *name;
    int64_t columns, matrices;
    float *sums;    /* [matrices][columns] */
    double *counts; /* [matrices] */
    /* A fused tensor is several matrices with one input. Only the one that starts here counts. */
    int64_t first_row;
    bool unseen; /* Watched, and not yet seen. */
} cria_calibration_entry;

/* Starts as {0}. */
typedef struct cria_calibration {
    cria_calibration_entry *entries;
    size_t n_entries, entry_capacity;
    cria_text *datasets;
    size_t n_datasets, dataset_capacity;
    int64_t chunk_size, n_chunks;

    const cria_gguf *gguf; /* Of the model being watched. */
    size_t *entry_of;      /* For each of its tensors: 1 + an index, or 0. */
    cria_arena arena;
} cria_calibration;

void cria_calibration_free(cria_calibration *calibration);

/* Makes an entry for each weight that the plan multiplies by, and an observer that fills them. Call
 * it first, if at all. `with_output` includes the output head. */
cria_status cria_calibration_watch(cria_calibration *calibration, const cria_gguf *gguf,
                                   const cria_plan *plan, bool with_output, cria_observer *observer,
                                   cria_error *err);

/* Records where the sums came from. */
cria_status cria_calibration_add_dataset(cria_calibration *calibration, cria_text dataset,
                                         cria_error *err);

/* Adds the sums, counts and sources of an earlier file. */
cria_status cria_calibration_merge(cria_calibration *calibration, const char *path,
                                   cria_error *err);

/* Declares and writes everything, and commits. */
cria_status cria_calibration_write(const cria_calibration *calibration, cria_gguf_writer *writer,
                                   cria_error *err);
