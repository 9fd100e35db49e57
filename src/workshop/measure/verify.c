#include "workshop/measure/verify.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "base/pool.h"

enum {
    PIECE = 1 << 16,     /* Weights: a multiple of every block. */
    ROUND = 1024,        /* Pieces between reports of progress. */
    MEANT_ZEROS = 50,    /* Padded vocabularies and dead experts fill under 1/50 of a tensor, */
    FEW_ZEROS = 1 << 20, /* and small tensors may start as zeros and never be trained. */
};

typedef struct scratch {
    uint8_t bytes[PIECE * sizeof(float)];
    float values[PIECE];
    cria_status status;
    cria_error err;
} scratch;

typedef struct checker {
    const cria_tensor *tensor;
    int64_t first;      /* The weight at which this round begins. */
    scratch *scratches; /* One for each thread. */
    cria_damage found[ROUND];
} checker;

static void check_piece(void *context, int task, int thread)
{
    checker *c = context;
    const cria_tensor *t = c->tensor;
    scratch *s = &c->scratches[thread];
    const int64_t first = c->first + (int64_t)task * PIECE;
    const size_t count = (size_t)CRIA_MIN(cria_tensor_values(t) - first, PIECE);
    const size_t size = cria_type_size(t->type, count);
    if (s->status == CRIA_OK)
        s->status = cria_tensor_read(t, (size_t)first, count, s->bytes, &s->err);
    if (s->status != CRIA_OK) return;

    cria_damage found = {0};
    if (s->bytes[0] == 0 && memcmp(s->bytes, s->bytes + 1, size - 1) == 0) found.blank = size;
    cria_decode(t->type, s->bytes, s->values, count);
    for (size_t i = 0; i < count; i++)
        if (!isfinite(s->values[i]) && !found.not_finite++)
            found.first_row = (first + (int64_t)i) / t->shape[0];
    c->found[task] = found;
}

static cria_status check_round(checker *c, cria_pool *pool, int threads, cria_damage *out,
                               cria_error *err)
{
    const int64_t left = cria_tensor_values(c->tensor) - c->first;
    const int pieces = (int)CRIA_MIN(CRIA_CEIL_DIV(left, PIECE), ROUND);
    cria_pool_run(pool, pieces, check_piece, c);
    for (const scratch *s = c->scratches; s < c->scratches + threads; s++)
        if (s->status != CRIA_OK) return cria_fail(err, s->status, "%s", s->err.message);
    for (const cria_damage *found = c->found; found < c->found + pieces; found++) {
        if (!out->not_finite) out->first_row = found->first_row;
        out->not_finite += found->not_finite;
        out->blank += found->blank;
    }
    return CRIA_OK;
}

static cria_status check_all(checker *c, cria_pool *pool, const cria_gguf *gguf,
                             const cria_verification *how, cria_damage *out, cria_error *err)
{
    uint64_t done = 0, total = gguf->tensor_bytes;
    for (size_t i = 0; i < gguf->n_tensors; i++) {
        const cria_tensor *t = c->tensor = &gguf->tensors[i];
        for (c->first = 0; c->first < cria_tensor_values(t); c->first += (int64_t)ROUND * PIECE) {
            how->progress(how->user, done + cria_type_size(t->type, (size_t)c->first), total);
            CRIA_TRY(check_round(c, pool, how->threads, &out[i], err));
        }
        if (out[i].blank < CRIA_MAX(FEW_ZEROS, t->size / MEANT_ZEROS)) out[i].blank = 0;
        done += t->size;
    }
    return CRIA_OK;
}

cria_status cria_verify(const cria_gguf *gguf, const cria_verification *how, cria_damage *out,
                        cria_error *err)
{
    cria_pool *pool;
    CRIA_TRY(cria_pool_open(&pool, how->threads, err));
    checker c = {.scratches = cria_alloc((size_t)how->threads, sizeof *c.scratches)};
    const cria_status status =
        c.scratches ? check_all(&c, pool, gguf, how, out, err) : cria_fail_memory(err);
    cria_free(c.scratches);
    cria_pool_close(pool);
    return status;
}
