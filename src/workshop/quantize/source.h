/* A model to be quantized, from a GGUF file or a Hugging Face folder, as a list of tensors whose
 * values are read a piece at a time. */
#pragma once

#include "arch/import/importer.h"
#include "workshop/measure/importance.h"

typedef struct cria_source_tensor {
    const char *name;
    int rank;
    int64_t shape[4], count;      /* The contiguous axis first; unused axes are 1. */
    const cria_type_info *type;   /* What it is, */
    const cria_type_info *read;   /* what reading it gives, */
    const cria_type_info *target; /* and what it is to become. */
    bool pinned;                  /* No recipe may change the target. */
    bool fell_back;               /* Its rows do not fit the type that was asked for. */
    cria_importance_entry importance;
    const cria_tensor *stored; /* Either this */
    const cria_view *view;     /* or this is set. */
} cria_source_tensor;

typedef struct cria_model_source {
    cria_source_tensor *tensors;
    size_t n_tensors;
    cria_arena arena; /* Owns the tensors, and whatever else lasts until the source is closed. */
    cria_gguf *gguf;
    cria_checkpoint checkpoint;
    cria_importer importer;
} cria_model_source;

/* Also declares the model's keys to `writer`. `out` must not move afterwards. Close it whether or
 * not this succeeds. */
cria_status cria_source_open(cria_model_source *out, const char *path, cria_gguf_writer *writer,
                             cria_error *err);
void cria_source_close(cria_model_source *source); /* Accepts a zeroed one. */

/* `count` values from `first` on, both whole blocks, in the type `tensor->read`. */
cria_status cria_source_read(const cria_source_tensor *tensor, int64_t first, int64_t count,
                             void *out, cria_view_pass *pass);

/* What the errors in each column of one stacked matrix cost, relative to a typical column. *known
 * is false, and `out` meaningless, if the importance matrix says nothing about it. */
cria_status cria_source_importance(const cria_source_tensor *tensor, int64_t matrix, float *out,
                                   bool *known, cria_error *err);

/* Fails, naming the tensor, unless `type` can hold every value. */
cria_status cria_source_check(const cria_source_tensor *tensor, const cria_type_info *type,
                              const float *values, size_t count, cria_error *err);
