/* Reads the safetensors files of a Hugging Face folder, single or sharded. */
#pragma once

#include "base/file.h"
#include "format/view.h"

typedef enum cria_dtype {
    CRIA_DTYPE_UNKNOWN, /* Listed, so that it can be dropped, but never read. */
    CRIA_DTYPE_F64,
    CRIA_DTYPE_F32,
    CRIA_DTYPE_F16,
    CRIA_DTYPE_BF16,
    CRIA_DTYPE_E4M3,
    CRIA_DTYPE_E8M0,
    CRIA_DTYPE_U8, /* The integers come last. */
    CRIA_DTYPE_I8,
    CRIA_DTYPE_I16,
    CRIA_DTYPE_I32,
    CRIA_DTYPE_I64,
} cria_dtype;

typedef struct cria_safetensor {
    const char *name;
    cria_dtype dtype;
    int rank;
    int64_t shape[CRIA_VIEW_AXES], count; /* The contiguous axis last. */
    const cria_file *file;
    uint64_t offset; /* The values are checked to lie inside `file`. */
} cria_safetensor;

typedef struct cria_safetensors {
    cria_safetensor *tensors; /* Sorted by name. */
    cria_file *files;
    size_t n_tensors, n_files, capacity;
    cria_arena arena;
} cria_safetensors;

/* Close `out` whether or not this succeeds. */
cria_status cria_safetensors_open(cria_safetensors *out, const char *folder, cria_error *err);
void cria_safetensors_close(cria_safetensors *set);

/* NULL when there is no such name. */
const cria_safetensor *cria_safetensors_find(const cria_safetensors *set, const char *name);

/* Into whichever array is not NULL, without touching the mapping, so nothing stays resident. The
 * caller keeps to the tensor's bounds, and asks for integers only where there are integers. */
cria_status cria_safetensor_read(const cria_safetensor *tensor, int64_t first, int64_t count,
                                 float *floats, int64_t *integers, cria_error *err);
