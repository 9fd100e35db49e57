/* Reads GGUF v2 and v3 files, single or split. Everything returned lives until the file closes. */
#pragma once

#include "base/file.h"
#include "base/memory.h"
#include "quant/quant.h"

typedef enum cria_gguf_kind {
    CRIA_GGUF_U8,
    CRIA_GGUF_I8,
    CRIA_GGUF_U16,
    CRIA_GGUF_I16,
    CRIA_GGUF_U32,
    CRIA_GGUF_I32,
    CRIA_GGUF_F32,
    CRIA_GGUF_BOOL,
    CRIA_GGUF_STRING,
    CRIA_GGUF_ARRAY,
    CRIA_GGUF_U64,
    CRIA_GGUF_I64,
    CRIA_GGUF_F64,
} cria_gguf_kind;

/* A metadata entry. A scalar is held as one item. */
typedef struct cria_gguf_key {
    const char *name;
    cria_gguf_kind kind; /* Of the items. */
    bool is_array;
    size_t count;
    const void *numbers;      /* Unaligned: read them with the functions below. */
    const cria_text *strings; /* For CRIA_GGUF_STRING. Only a scalar's text ends in a NUL. */
} cria_gguf_key;

typedef struct cria_tensor {
    const char *name;
    const cria_type_info *type;
    int rank;
    int64_t shape[4]; /* The contiguous axis first; unused axes are 1. */
    const cria_file *file;
    uint64_t offset, size; /* Bytes, checked to lie inside `file`. */
} cria_tensor;

static inline int64_t cria_tensor_values(const cria_tensor *tensor)
{
    return tensor->shape[0] * tensor->shape[1] * tensor->shape[2] * tensor->shape[3];
}

/* `count` values from value `first` on, both whole blocks, in the tensor's own type. */
static inline cria_status cria_tensor_read(const cria_tensor *tensor, size_t first, size_t count,
                                           void *out, cria_error *err)
{
    return cria_file_read(tensor->file, tensor->offset + cria_type_size(tensor->type, first), out,
                          cria_type_size(tensor->type, count), err);
}

/* The N of a name that starts with `prefix`, N and a dot, which *rest then follows; or -1. */
int cria_layer_after(const char *name, const char *prefix, const char **rest);
int cria_tensor_layer(const char *name); /* The same for "blk.". */

typedef struct cria_gguf {
    const char *path; /* Of the first part. */
    const cria_gguf_key *keys;
    const cria_tensor *tensors; /* Of all parts. */
    size_t n_keys, n_tensors, n_parts;
    uint64_t tensor_bytes; /* Their sizes, added up. */
} cria_gguf;

cria_status cria_gguf_open(cria_gguf **out, const char *path, cria_error *err);
void cria_gguf_close(cria_gguf *gguf); /* Accepts NULL. */

typedef struct cria_gguf_start {
    const char *architecture; /* In the arena; NULL if the file has not named one so far. */
    bool needs_more;          /* Its header goes on. */
} cria_gguf_start;

/* Reads a file that is still arriving. Fails if it lists a tensor that we cannot read; any other
 * fault is left for cria_gguf_open. Sets `out` either way. */
cria_status cria_gguf_peek(cria_gguf_start *out, const cria_file *file, cria_arena *arena,
                           cria_error *err);

/* Both return NULL when there is no such name. */
const cria_gguf_key *cria_gguf_find_key(const cria_gguf *gguf, const char *name);
const cria_tensor *cria_gguf_find_tensor(const cria_gguf *gguf, const char *name);

/* Item `index` of a key that holds numbers or booleans of any kind. */
int64_t cria_gguf_int_at(const cria_gguf_key *key, size_t index);
double cria_gguf_float_at(const cria_gguf_key *key, size_t index);
bool cria_gguf_all_are(const cria_gguf_key *key, double value); /* No text equals a number. */

/* A scalar key's value, or `fallback` when it is missing or of another type. */
int64_t cria_gguf_int(const cria_gguf *gguf, const char *name, int64_t fallback);
double cria_gguf_float(const cria_gguf *gguf, const char *name, double fallback);
const char *cria_gguf_string(const cria_gguf *gguf, const char *name, const char *fallback);

/* The parts of a split model are named STEM-00001-of-00003.gguf. */
typedef struct cria_gguf_split {
    size_t stem_size;
    int number, count; /* From 1. */
} cria_gguf_split;

bool cria_gguf_split_parse(const char *name, cria_gguf_split *out);

/* The name of part `number` of the model that `name` belongs to. */
cria_path cria_gguf_split_name(const char *name, cria_gguf_split split, int number);
