/* Cuts a GGUF file into parts, or joins them, as llama-gguf-split does. Tensors are copied through
 * a small buffer, and no output appears until all are whole. */
#pragma once

#include "format/gguf.h"

typedef struct cria_split_limits {
    size_t tensors;   /* In one part. */
    uint64_t bytes;   /* Of one part's tensors. A tensor that is larger gets a part to itself. */
    bool empty_first; /* The first part holds the metadata alone. */
} cria_split_limits;

typedef struct cria_file_part {
    size_t first, count; /* Tensors. */
    uint64_t bytes;      /* Theirs, with padding. */
} cria_file_part;

/* What to write. */
typedef struct cria_parts {
    const cria_gguf *source;
    const char *output; /* A merged file's path, or the stem of `numbered` parts. */
    bool numbered;
    cria_file_part *items; /* Release with cria_free, even after a failure. */
    size_t count;
} cria_parts;

/* The parts are named STEM-00001-of-0000N.gguf. Both check every name at once. */
cria_status cria_parts_split(cria_parts *out, const cria_gguf *source, const char *stem,
                             cria_split_limits limits, cria_error *err);
cria_status cria_parts_merge(cria_parts *out, const cria_gguf *source, const char *path,
                             cria_error *err);
cria_path cria_parts_path(const cria_parts *parts, size_t index);

typedef void cria_parts_progress(void *user, uint64_t done, uint64_t total);
cria_status cria_parts_write(const cria_parts *parts, cria_parts_progress *progress, void *user,
                             cria_error *err);
