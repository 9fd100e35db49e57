#include "workshop/measure/importance.h"

#include <float.h>
#include <stdio.h>
#include <string.h>

#define REMEDY "; make it again with `cria imatrix`"

static const cria_tensor *find_floats(const cria_gguf *gguf, cria_text stem, const char *suffix)
{
    char name[CRIA_IMPORTANCE_NAME_SIZE];
    if (stem.size + strlen(suffix) >= sizeof name) return NULL;
    (void)snprintf(name, sizeof name, "%.*s%s", (int)stem.size, stem.data, suffix);
    const cria_tensor *tensor = cria_gguf_find_tensor(gguf, name);
    return tensor && tensor->type->type == CRIA_F32 && cria_tensor_values(tensor) > 0 ? tensor
                                                                                      : NULL;
}

cria_importance_entry cria_importance_find(const cria_importance *importance, cria_text stem)
{
    const cria_tensor *sums = find_floats(importance->gguf, stem, CRIA_IMPORTANCE_SUMS);
    const cria_tensor *counts = find_floats(importance->gguf, stem, CRIA_IMPORTANCE_COUNTS);
    if (!sums || !counts || cria_tensor_values(sums) % cria_tensor_values(counts) != 0)
        return (cria_importance_entry){0};
    const int64_t matrices = cria_tensor_values(counts);
    return (cria_importance_entry){sums, counts, cria_tensor_values(sums) / matrices, matrices};
}

/* The older binary layout has no magic number, so anything but GGUF may be one. */
static cria_status check_magic(const char *path, cria_error *err)
{
    cria_file file;
    CRIA_TRY(cria_file_open(&file, path, err));
    const bool is_gguf = file.size >= 4 && memcmp(file.data, "GGUF", 4) == 0;
    cria_file_close(&file);
    if (is_gguf) return CRIA_OK;
    return cria_fail(err, CRIA_BAD_INPUT,
                     "%s is not an importance matrix in GGUF; if it is an older .dat file, convert "
                     "it with `llama-imatrix --in-file OLD.dat -o NEW.gguf`",
                     path);
}

cria_status cria_importance_open(cria_importance *out, const char *path, cria_error *err)
{
    *out = (cria_importance){0};
    CRIA_TRY(check_magic(path, err));
    CRIA_TRY(cria_gguf_open(&out->gguf, path, err));
    for (size_t i = 0; i < out->gguf->n_tensors; i++) {
        cria_text stem = cria_text_of(out->gguf->tensors[i].name);
        if (!cria_text_ends_with(stem, CRIA_IMPORTANCE_SUMS)) continue;
        stem.size -= strlen(CRIA_IMPORTANCE_SUMS);
        if (!cria_importance_find(out, stem).sums)
            return cria_fail(err, CRIA_BAD_INPUT,
                             "%s is damaged: %.80s has no counts that match it" REMEDY, path,
                             stem.data);
        out->n_entries++;
    }
    if (out->n_entries) return CRIA_OK;
    return cria_fail(err, CRIA_BAD_INPUT,
                     "%s is a GGUF file, but no importance matrix; make one with `cria imatrix`",
                     path);
}

void cria_importance_close(cria_importance *importance)
{
    cria_gguf_close(importance->gguf);
    *importance = (cria_importance){0};
}

static cria_status read_floats(const cria_tensor *tensor, int64_t first, int64_t count, float *out,
                               cria_error *err)
{
    CRIA_TRY(cria_tensor_read(tensor, (size_t)first, (size_t)count, out, err));
    for (int64_t i = 0; i < count; i++)
        if (!(out[i] >= 0 && out[i] <= FLT_MAX))
            return cria_fail(err, CRIA_BAD_INPUT, "%s is damaged: %.80s holds %g" REMEDY,
                             tensor->file->path, tensor->name, out[i]);
    return CRIA_OK;
}

cria_status cria_importance_read(const cria_importance_entry *entry, int64_t matrix, float *sums,
                                 float *count, cria_error *err)
{
    CRIA_TRY(read_floats(entry->sums, matrix * entry->columns, entry->columns, sums, err));
    return read_floats(entry->counts, matrix % cria_tensor_values(entry->counts), 1, count, err);
}
