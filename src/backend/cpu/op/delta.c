/* The gated delta net. A part of the state is one head's matrix. Tokens are prepared a run at a
 * time, so that the kernel can take the whole run over one strip of the matrix before the next. */
#include <math.h>

#include "backend/cpu/cpu.h"
#include "base/limits.h"

enum { LONGEST_RUN = 16, RUN_VALUES = 4 * CRIA_MAX_DELTA_SIZE };

#define UNIT_EPSILON 1e-6f      /* Of the norms of queries and keys, whatever the model's own. */
#define SMALLEST_DECAY 0x1p-40f /* Less becomes 0, lest its products be denormal. */

typedef struct run {
    const cria_recurrence *r;
    int first, count;
    cria_delta_token tokens[LONGEST_RUN];
    /* Each is [count][key_size]. */
    float queries[RUN_VALUES], keys[RUN_VALUES], decays[RUN_VALUES], decayed_keys[RUN_VALUES];
} run;

/* Piece number `piece`, of `size` values, of one input to the run's token t. */
static const float *input(const run *u, int which, int t, int piece, int size)
{
    return u->r->in[which] + (size_t)(u->first + t) * u->r->in_stride[which] + (size_t)piece * size;
}

static void apply(const run *u, cria_function function, float *x, int count)
{
    u->r->cpu->k.map(x, x, count, &(cria_map_op){.function = function, .before = 1, .after = 1});
}

/* A head's pieces lie a whole frame apart, which the processor does not foresee. */
static void prefetch(const float *x, int count)
{
    for (size_t at = 0; at < (size_t)count; at += 64 / sizeof *x) __builtin_prefetch(x + at);
}

static void prepare_decays(run *u)
{
    const cria_recurrence *r = u->r;
    const cria_delta_op *op = &r->op->delta;
    const int each = cria_width_of(r->cpu, r->op->in[CRIA_DELTA_DECAY]) / op->heads;
    const int at = r->part * each, total = u->count * each;
    float *factors = u->decayed_keys; /* Not yet in use. */
    for (int t = 0; t < u->count; t++) {
        const float *logits = input(u, CRIA_DELTA_DECAY, t, r->part, each);
        for (int i = 0; i < each; i++)
            factors[t * each + i] = (logits[i] + op->decay_bias[at + i]) * op->decay_rate[at + i];
    }
    apply(u, op->decay_function, factors, total);
    for (int i = 0; i < total; i++) factors[i] *= op->decay_scale[at + i % each];
    apply(u, CRIA_FN_EXP, factors, total);

    const int repeats = op->key_size / each;
    for (int i = 0; i < total; i++) {
        const float factor = factors[i] < SMALLEST_DECAY ? 0 : factors[i];
        for (int j = 0; j < repeats; j++) u->decays[i * repeats + j] = factor;
    }
}

static void prepare_tokens(run *u)
{
    const cria_recurrence *r = u->r;
    const cria_delta_op *op = &r->op->delta;
    const cria_kernels *k = &r->cpu->k;
    const int size = op->key_size, key_head = r->part % op->key_heads;
    float strengths[LONGEST_RUN];
    for (int t = 0; t < u->count; t++) strengths[t] = *input(u, CRIA_DELTA_STRENGTH, t, r->part, 1);
    apply(u, CRIA_FN_SIGMOID, strengths, u->count);

    for (int t = 0; t < u->count; t++) {
        const size_t at = (size_t)t * size;
        k->norm(u->queries + at, input(u, CRIA_DELTA_QUERY, t, key_head, size), size, CRIA_NORM_L2,
                UNIT_EPSILON, NULL, NULL);
        k->norm(u->keys + at, input(u, CRIA_DELTA_KEY, t, key_head, size), size, CRIA_NORM_L2,
                UNIT_EPSILON, NULL, NULL);
        u->tokens[t] = (cria_delta_token){
            .query = u->queries + at,
            .key = u->keys + at,
            .decay = u->decays + at,
            .decayed_key = u->decayed_keys + at,
            .value = input(u, CRIA_DELTA_VALUE, t, r->part, op->value_size),
            .out = r->out + (u->first + t) * r->out_stride + (size_t)r->part * op->value_size,
            .strength = strengths[t],
        };
        prefetch(u->tokens[t].value, op->value_size);
        prefetch(u->tokens[t].out, op->value_size);
        prefetch(input(u, CRIA_DELTA_GATE, t, r->part, op->value_size), op->value_size);
    }
    k->scale(u->queries, u->queries, 1 / sqrtf((float)size), u->count * size);
    k->multiply(u->decayed_keys, u->keys, u->decays, u->count * size);
}

static void norm_and_gate(const run *u)
{
    const cria_delta_op *op = &u->r->op->delta;
    const cria_kernels *k = &u->r->cpu->k;
    const cria_gating gating = {.function = op->gate_function};
    for (int t = 0; t < u->count; t++) {
        float *y = u->tokens[t].out;
        k->norm(y, y, op->value_size, CRIA_NORM_RMS, op->epsilon, op->norm, NULL);
        k->gate(y, input(u, CRIA_DELTA_GATE, t, u->r->part, op->value_size), y, op->value_size,
                &gating);
    }
}

static void advance(const cria_recurrence *r)
{
    const cria_delta_op *op = &r->op->delta;
    const int longest = CRIA_MIN(LONGEST_RUN, RUN_VALUES / op->key_size);
    run u;
    u.r = r;
    for (u.first = 0; u.first < r->count; u.first += u.count) {
        u.count = CRIA_MIN(longest, r->count - u.first);
        prepare_decays(&u);
        prepare_tokens(&u);
        r->cpu->k.delta(r->state, op->key_size, op->value_size, u.tokens, u.count);
        norm_and_gate(&u);
    }
}

const cria_cpu_op cria_cpu_delta = {.advance = advance};
