/* A tensor is cut into slabs, none of which spans two stacked matrices, and a slab into pieces,
 * which are the threads' tasks. Beside them runs one more task, which writes the slab before and
 * reads the slab after. */
#include "workshop/quantize/recode.h"

#include <stdatomic.h>
#include <string.h>

#include "quant/quantizer.h"

enum {
    PIECE = 8192, /* Weights: a multiple of every block. */
    PIECES_PER_THREAD = 32,
};

typedef struct slab {
    const cria_source_tensor *tensor; /* NULL for none. */
    int64_t first, count;
    uint8_t *input, *output;
    float *importance; /* Of each column, if `weighted`. */
    bool weighted;
} slab;

typedef struct recoder {
    const cria_model_source *source;
    cria_gguf_writer *writer;
    const cria_workers *workers;
    int64_t slab_size;
    slab slabs[2], *current, *other;

    size_t next_tensor; /* Where reading goes on. */
    int64_t next_value;
    cria_view_pass pass;
    cria_status transfer_status;

    atomic_int bad_piece; /* The first with a value that the target cannot hold, or INT32_MAX. */
} recoder;

static bool is_copied(const cria_source_tensor *tensor)
{
    return tensor->target == tensor->read;
}

static cria_status read_slab(recoder *r, slab *s)
{
    s->tensor = NULL;
    if (r->next_tensor == r->source->n_tensors) return CRIA_OK;
    const cria_source_tensor *tensor = s->tensor = &r->source->tensors[r->next_tensor];
    const int64_t matrix = tensor->shape[0] * tensor->shape[1];
    s->first = r->next_value;
    s->count = CRIA_MIN(r->slab_size, matrix - s->first % matrix);
    CRIA_TRY(cria_source_read(tensor, s->first, s->count, s->input, &r->pass));
    s->weighted = false;
    if (!is_copied(tensor))
        CRIA_TRY(cria_source_importance(tensor, s->first / matrix, s->importance, &s->weighted,
                                        r->pass.err));
    r->next_value += s->count;
    if (r->next_value < tensor->count) return CRIA_OK;
    cria_arena_free(&r->pass.arena);
    r->pass = (cria_view_pass){.err = r->pass.err};
    r->next_tensor++;
    r->next_value = 0;
    return CRIA_OK;
}

static cria_status transfer(recoder *r, slab *s)
{
    if (s->tensor)
        CRIA_TRY(cria_gguf_write(r->writer, is_copied(s->tensor) ? s->input : s->output,
                                 cria_type_size(s->tensor->target, (size_t)s->count), r->pass.err));
    return read_slab(r, s);
}

static cria_status recode_piece(const recoder *r, int piece, cria_error *err)
{
    const slab *s = r->current;
    const cria_source_tensor *tensor = s->tensor;
    const size_t first = (size_t)piece * PIECE, count = CRIA_MIN(PIECE, (size_t)s->count - first);
    float values[PIECE], importance[PIECE];
    cria_decode(tensor->read, s->input + cria_type_size(tensor->read, first), values, count);
    CRIA_TRY(cria_source_check(tensor, tensor->target, values, count, err));

    const size_t columns = (size_t)tensor->shape[0];
    for (size_t at = 0, run; s->weighted && at < count; at += run) {
        const size_t column = ((size_t)s->first + first + at) % columns;
        run = CRIA_MIN(count - at, columns - column);
        memcpy(importance + at, s->importance + column, run * sizeof *importance);
    }
    cria_quantize(tensor->target, values, s->weighted ? importance : NULL,
                  s->output + cria_type_size(tensor->target, first), count, r->workers->cpu);
    return CRIA_OK;
}

static void run_task(void *context, int task, int thread)
{
    (void)thread;
    recoder *r = context;
    if (task == 0) {
        r->transfer_status = transfer(r, r->other);
    } else if (recode_piece(r, task - 1, NULL) != CRIA_OK) {
        int known = atomic_load(&r->bad_piece);
        while (task - 1 < known && !atomic_compare_exchange_weak(&r->bad_piece, &known, task - 1)) {
        }
    }
}

static cria_status run(recoder *r, cria_error *err)
{
    uint64_t done = 0, total = 0;
    for (size_t i = 0; i < r->source->n_tensors; i++) {
        const cria_source_tensor *tensor = &r->source->tensors[i];
        total += cria_type_size(tensor->type, (size_t)tensor->count);
    }
    CRIA_TRY(read_slab(r, r->current));
    while (r->current->tensor) {
        slab *s = r->current;
        const int pieces = is_copied(s->tensor) ? 0 : (int)CRIA_CEIL_DIV(s->count, PIECE);
        cria_pool_run(r->workers->pool, 1 + pieces, run_task, r);
        CRIA_TRY(r->transfer_status);
        const int bad_piece = atomic_load(&r->bad_piece);
        if (bad_piece < pieces)
            return recode_piece(r, bad_piece, err); /* Again, for the message. */
        done += cria_type_size(s->tensor->type, (size_t)s->count);
        CRIA_TRY(cria_workers_report(r->workers, "quantizing", done, total, err));
        r->current = r->other;
        r->other = s;
    }
    return transfer(r, r->other);
}

cria_status cria_recode(cria_model_source *source, cria_gguf_writer *writer,
                        const cria_workers *workers, cria_error *err)
{
    recoder r = {source,
                 writer,
                 workers,
                 (int64_t)workers->threads * PIECES_PER_THREAD * PIECE,
                 .pass = {.err = err},
                 .bad_piece = INT32_MAX};
    r.current = &r.slabs[0];
    r.other = &r.slabs[1];
    int64_t columns = 0;
    for (size_t i = 0; i < source->n_tensors; i++)
        columns = CRIA_MAX(columns, source->tensors[i].importance.columns);

    for (slab *s = r.slabs; s < r.slabs + 2; s++) {
        s->input = cria_arena_alloc(&source->arena, (size_t)r.slab_size, sizeof(float));
        s->output = cria_arena_alloc(&source->arena, (size_t)r.slab_size, sizeof(float));
        s->importance = cria_arena_alloc(&source->arena, (size_t)columns + 1, sizeof(float));
        if (!s->input || !s->output || !s->importance) return cria_fail_memory(err);
    }
    const cria_status status = run(&r, err);
    cria_arena_free(&r.pass.arena);
    return status;
}
