#include "workshop/measure/calibration.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/utf8.h"
#include "workshop/measure/importance.h"

void cria_calibration_free(cria_calibration *calibration)
{
    cria_free(calibration->entries);
    cria_free(calibration->datasets);
    cria_arena_free(&calibration->arena);
    *calibration = (cria_calibration){0};
}

static cria_calibration_entry *add_entry(cria_calibration *c, cria_text name, int64_t columns,
                                         int64_t matrices)
{
    const cria_calibration_entry entry = {
        .name = cria_arena_strndup(&c->arena, name.data, name.size),
        .columns = columns,
        .matrices = matrices,
        .sums = cria_arena_alloc(&c->arena, (size_t)(columns * matrices), sizeof *entry.sums),
        .counts = cria_arena_alloc(&c->arena, (size_t)matrices, sizeof *entry.counts),
    };
    if (!entry.name || !entry.sums || !entry.counts ||
        !cria_grow(&c->entries, &c->entry_capacity, c->n_entries + 1, sizeof entry))
        return NULL;
    c->entries[c->n_entries] = entry;
    return &c->entries[c->n_entries++];
}

/* ---- Watching a model ---- */

/* NULL for a tensor that the plan derived from the file's. */
static size_t *slot_of(const cria_calibration *c, const cria_tensor *tensor)
{
    const size_t index = ((uintptr_t)tensor - (uintptr_t)c->gguf->tensors) / sizeof *tensor;
    return index < c->gguf->n_tensors ? &c->entry_of[index] : NULL;
}

static void add_squares(float *restrict sums, const float *restrict x, int count)
{
    enum { STEP = 16 }; /* A constant, so that the loop is vectorized. */
    int at = 0;
    for (; at + STEP <= count; at += STEP)
        for (int i = 0; i < STEP; i++) sums[at + i] += x[at + i] * x[at + i];
    for (; at < count; at++) sums[at] += x[at] * x[at];
}

static void observe(void *user, const cria_matrix *matrix, int index, const float *x)
{
    const cria_calibration *c = user;
    const size_t *slot = slot_of(c, matrix->tensor);
    if (!slot || !*slot) return;
    cria_calibration_entry *entry = &c->entries[*slot - 1];
    if (matrix->first_row != entry->first_row) return;
    if (entry->matrices == 1) index = 0; /* A stack that the file stores as one tall matrix. */
    add_squares(entry->sums + index * entry->columns, x, matrix->columns);
    entry->counts[index]++;
    entry->unseen = false;
}

static bool watch(cria_calibration *c, const cria_matrix *matrix, bool with_output)
{
    const cria_tensor *tensor = matrix->tensor;
    size_t *slot = slot_of(c, tensor);
    if (!slot || *slot) return true;
    const bool is_output = strcmp(tensor->name, "output.weight") == 0 ||
                           strcmp(tensor->name, "token_embd.weight") == 0;
    if (is_output && !with_output) return true;
    cria_calibration_entry *entry =
        add_entry(c, cria_text_of(tensor->name), tensor->shape[0], tensor->shape[2]);
    if (!entry) return false;
    entry->first_row = matrix->first_row;
    entry->unseen = true;
    *slot = c->n_entries;
    return true;
}

cria_status cria_calibration_watch(cria_calibration *c, const cria_gguf *gguf,
                                   const cria_plan *plan, bool with_output, cria_observer *observer,
                                   cria_error *err)
{
    *observer = (cria_observer){observe, c};
    c->gguf = gguf;
    c->entry_of = cria_arena_alloc(&c->arena, gguf->n_tensors, sizeof *c->entry_of);
    bool ok = c->entry_of != NULL;
    for (const cria_op *op = plan->ops; ok && op < plan->ops + plan->n_ops; op++) {
        const cria_matrix *matrices[CRIA_OP_OUTPUTS];
        for (int i = 0, count = cria_op_matrices(op, matrices); ok && i < count; i++)
            ok = watch(c, matrices[i], with_output);
    }
    return ok ? CRIA_OK : cria_fail_memory(err);
}

/* ---- Earlier files ---- */

cria_status cria_calibration_add_dataset(cria_calibration *c, cria_text dataset, cria_error *err)
{
    cria_buffer name = {0};
    cria_utf8_add_repaired(&name, dataset.data, dataset.size);
    const cria_text copy = {cria_arena_strndup(&c->arena, name.size ? name.data : "", name.size),
                            name.size};
    const bool ok = !name.failed && copy.data &&
                    cria_grow(&c->datasets, &c->dataset_capacity, c->n_datasets + 1, sizeof copy);
    cria_buffer_free(&name);
    if (!ok) return cria_fail_memory(err);
    c->datasets[c->n_datasets++] = copy;
    return CRIA_OK;
}

/* llama.cpp gives a dense stack one long row and one count, where we count each matrix. */
static cria_status add_sums(cria_calibration_entry *to, const cria_importance_entry *from,
                            cria_error *err)
{
    if (to->columns * to->matrices != from->columns * from->matrices ||
        (to->matrices != from->matrices && to->matrices != 1 && from->matrices != 1))
        return cria_fail(err, CRIA_BAD_INPUT,
                         "%s gives %.80s another shape than the other inputs do; combine only "
                         "matrices made from one model",
                         from->sums->file->path, to->name);
    float *sums = cria_alloc((size_t)from->columns, sizeof *sums), count = 0;
    cria_status status = sums ? CRIA_OK : cria_fail_memory(err);
    for (int64_t m = 0; status == CRIA_OK && m < CRIA_MAX(from->matrices, to->matrices); m++) {
        if (m < from->matrices) {
            status = cria_importance_read(from, m, sums, &count, err);
            for (int64_t i = 0; i < from->columns; i++) to->sums[m * from->columns + i] += sums[i];
        }
        if (m < to->matrices) to->counts[m] += count;
    }
    cria_free(sums);
    return status;
}

static cria_status merge_entry(cria_calibration *c, const cria_importance *file, cria_text name,
                               size_t known, cria_error *err)
{
    cria_calibration_entry *to = NULL;
    for (size_t i = 0; !to && i < known; i++)
        if (cria_text_is(name, c->entries[i].name)) to = &c->entries[i];
    const cria_importance_entry from = cria_importance_find(file, name);
    if (!to) to = add_entry(c, name, from.columns, from.matrices);
    return to ? add_sums(to, &from, err) : cria_fail_memory(err);
}

static cria_status merge_file(cria_calibration *c, const cria_importance *file, cria_error *err)
{
    const cria_gguf *gguf = file->gguf;
    const size_t known = c->n_entries, suffix = strlen(CRIA_IMPORTANCE_SUMS);
    for (const cria_tensor *t = gguf->tensors; t < gguf->tensors + gguf->n_tensors; t++) {
        const cria_text name = cria_text_of(t->name);
        if (cria_text_ends_with(name, CRIA_IMPORTANCE_SUMS))
            CRIA_TRY(merge_entry(c, file, (cria_text){name.data, name.size - suffix}, known, err));
    }
    const cria_gguf_key *datasets = cria_gguf_find_key(gguf, "imatrix.datasets");
    for (size_t i = 0; datasets && datasets->kind == CRIA_GGUF_STRING && i < datasets->count; i++)
        CRIA_TRY(cria_calibration_add_dataset(c, datasets->strings[i], err));

    /* Chunks of another size are counted by their tokens. */
    const int64_t size = (uint32_t)cria_gguf_int(gguf, "imatrix.chunk_size", 0);
    const uint64_t tokens =
        (uint64_t)size * (uint32_t)cria_gguf_int(gguf, "imatrix.chunk_count", 0);
    if (!c->chunk_size) c->chunk_size = size;
    if (c->chunk_size) c->n_chunks += (uint32_t)(tokens / (uint64_t)c->chunk_size);
    return CRIA_OK;
}

cria_status cria_calibration_merge(cria_calibration *c, const char *path, cria_error *err)
{
    cria_importance file;
    cria_status status = cria_importance_open(&file, path, err);
    if (status == CRIA_OK) status = merge_file(c, &file, err);
    cria_importance_close(&file);
    return status;
}

/* ---- Writing ---- */

static cria_status declare_entry(cria_gguf_writer *writer, const cria_calibration_entry *entry,
                                 cria_error *err)
{
    if (entry->unseen)
        return cria_fail(err, CRIA_BAD_INPUT,
                         "%.80s was computed where its inputs cannot be seen; run on this "
                         "machine's CPU alone, with -dev none",
                         entry->name);
    for (int64_t i = 0; i < entry->columns * entry->matrices; i++)
        if (!isfinite(entry->sums[i]))
            return cria_fail(err, CRIA_BAD_MODEL,
                             "values that are not finite reached %.80s; check the model with "
                             "`cria inspect --verify`",
                             entry->name);
    const cria_type_info *f32 = cria_type_find(CRIA_F32);
    char name[CRIA_IMPORTANCE_NAME_SIZE];
    (void)snprintf(name, sizeof name, "%s" CRIA_IMPORTANCE_SUMS, entry->name);
    cria_gguf_put_tensor(writer, name, f32, 2, (int64_t[]){entry->columns, entry->matrices});
    (void)snprintf(name, sizeof name, "%s" CRIA_IMPORTANCE_COUNTS, entry->name);
    cria_gguf_put_tensor(writer, name, f32, 2, (int64_t[]){1, entry->matrices});
    return CRIA_OK;
}

static cria_status write_entry(cria_gguf_writer *writer, const cria_calibration_entry *entry,
                               cria_error *err)
{
    const size_t size = (size_t)(entry->columns * entry->matrices) * sizeof *entry->sums;
    CRIA_TRY(cria_gguf_write(writer, entry->sums, size, err));
    for (int64_t m = 0; m < entry->matrices; m++)
        CRIA_TRY(cria_gguf_write(writer, &(float){(float)entry->counts[m]}, sizeof(float), err));
    return CRIA_OK;
}

cria_status cria_calibration_write(const cria_calibration *c, cria_gguf_writer *writer,
                                   cria_error *err)
{
    cria_gguf_put_string(writer, "general.type", "imatrix");
    cria_gguf_put_array(writer, "imatrix.datasets", CRIA_GGUF_STRING, c->datasets, c->n_datasets);
    cria_gguf_put_u32(writer, "imatrix.chunk_count", (uint32_t)c->n_chunks);
    cria_gguf_put_u32(writer, "imatrix.chunk_size", (uint32_t)c->chunk_size);
    for (size_t i = 0; i < c->n_entries; i++) CRIA_TRY(declare_entry(writer, &c->entries[i], err));
    for (size_t i = 0; i < c->n_entries; i++) CRIA_TRY(write_entry(writer, &c->entries[i], err));
    return cria_gguf_writer_commit(writer, err);
}
