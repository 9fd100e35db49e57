/* The CPU. The real back end cuts its ops into tasks, but their kernels only count. A run of the
 * pool takes what its busiest thread computes, or what RAM needs to give the weights. */
#include <math.h>
#include <stdlib.h>

#include "backend/cpu/cpu.h"
#include "base/cpu.h"
#include "clock/clock.h"
#include "sample/sampler.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

struct cria_pool {
    int threads;
    turns turns;
    uint64_t runs;
    double idle_since;
};

typedef struct work {
    double seconds, bytes; /* The seconds are one core's. */
} work;

static work *counted; /* While tasks run, which they do without a pause. */
static bool skipping;

void compute(double seconds)
{
    if (counted) counted->seconds += seconds;
    else spend(seconds);
}

static void touch(double values)
{
    compute(values / machine.host.values);
}

static void pay(cria_pool *pool, work w, int tasks, const char *what)
{
    const bool shared = tasks > 1 && pool->threads > 1;
    if (shared) take_turn(&pool->turns);
    const double start = now();
    if (shared) spend(machine.delay.barrier);
    if (shared && start > pool->idle_since + machine.delay.doze) spend(machine.delay.wake);
    carry(w.bytes, w.seconds / tasks * ceil((double)tasks / pool->threads), NULL);
    note(ON_HOST, "cores", what, start);
    if (!shared) return;
    pool->runs++;
    pool->idle_since = now();
    end_turn(&pool->turns, 0);
}

REPLACE(cria_status, cria_pool_open)(cria_pool **out, int threads, cria_error *err)
{
    *out = zeroed(sizeof **out);
    (*out)->threads = threads;
    return CRIA_OK;
}

REPLACE(void, cria_pool_close)(cria_pool *pool)
{
    free(pool);
}

/* The first of a loader's tasks stands for them all. */
REPLACE(void, cria_pool_run)(cria_pool *pool, int count, cria_task *task, void *context)
{
    work w = {0};
    if (skipping || count == 0) return;
    counted = &w;
    for (int i = 0; i < count && (i == 0 || !loading || w.bytes); i++) task(context, i, 0);
    counted = NULL;
    pay(pool, w, count, w.bytes ? "products" : "vectors");
}

REPLACE(int, cria_pool_threads)(const cria_pool *pool)
{
    return pool->threads;
}

REPLACE(bool, cria_pool_is_busy)(const cria_pool *pool)
{
    return pool->turns.asked != pool->turns.served;
}

REPLACE(uint64_t, cria_pool_barriers)(const cria_pool *pool)
{
    return pool->runs;
}

REPLACE(int, cria_cpu_cores)(void)
{
    return machine.host.cores;
}

/* ---- Kernels ---- */

static void multiply(const cria_tile_job *job)
{
    const double rate =
        job->type->form == CRIA_FORM_FLOAT ? machine.host.floats : machine.host.integers;
    const double seconds = (double)CRIA_MAX_TILE * job->columns * job->tokens / rate;
    const double bytes = CRIA_MAX_TILE * (double)cria_type_size(job->type, (size_t)job->columns);
    if (counted) *counted = (work){counted->seconds + seconds, counted->bytes + bytes};
    else carry(bytes, seconds, NULL);
}

#define COUNTS(name, values, ...)                                                                  \
    static void name(__VA_ARGS__)                                                                  \
    {                                                                                              \
        touch(values);                                                                             \
    }
COUNTS(quantize, count, cria_chunk *out, const float *x, int count, int bias)
COUNTS(interleave, 0, uint8_t *out, const uint8_t *rows, size_t row_size, int words)
COUNTS(decode, count, const cria_type_info *type, const void *data, float *out, size_t count)
COUNTS(norm, 2 * count, float *y, const float *x, int count, cria_norm_kind kind, float epsilon,
       const float *weight, const float *bias)
COUNTS(map, count, float *y, const float *x, int count, const cria_map_op *how)
COUNTS(gate, 2 * count, float *y, const float *a, const float *b, int count, const cria_gating *how)
COUNTS(binary, count, float *y, const float *a, const float *b, int count)
COUNTS(scale, count, float *y, const float *x, float factor, int count)
COUNTS(rotate, 2 * pairs, float *x, const float *turn, int pairs, bool adjacent)

/* It has the tiles of AVX-512, whatever runs the simulation. */
REPLACE(cria_status, cria_kernels_init)(cria_kernels *k, const char *isa, cria_error *err)
{
    CRIA_TRY(__real_cria_kernels_init(k, "scalar", err));
    k->tile = CRIA_MAX_TILE;
    k->lanes = CRIA_MAX_TILE / 2;
    for (cria_product *p = k->product; p < k->product + CRIA_TYPE_LIMIT; p++) {
        if (p->quantize) p->quantize = quantize;
        if (p->multiply) p->multiply = multiply;
    }
    k->interleave = interleave;
    k->decode = decode;
    k->norm = norm;
    k->map = map;
    k->gate = gate;
    k->add = k->multiply = binary;
    k->scale = k->add_scaled = scale;
    k->rotate = rotate;
    return CRIA_OK;
}

REPLACE(int32_t, cria_sample)
(cria_sampler *sampler, const cria_sampling *how, float *logits, const int32_t *tokens,
 int position)
{
    return 0;
}

/* Whole rows of logits are read here, and at least once more by the sampler. */
REPLACE(bool, cria_all_finite)(const float *values, size_t count)
{
    touch(2.0 * (double)count);
    return true;
}

/* ---- Ops that do much outside their kernels ---- */

/* One thread gives each of a round's choices its slot. */
REPLACE(cria_status, cria_ffn_run_round)
(cria_cpu *cpu, const cria_step *step, const cria_round *round)
{
    const double start = now();
    const cria_matrix *matrices[CRIA_OP_OUTPUTS];
    int choices = 0;
    cria_op_matrices(step->op, matrices);
    for (int e = 0; e < matrices[0]->count; e++)
        if (round->of_experts[e] == round->number) choices += round->choices.uses[e];
    spend(machine.delay.deal * choices);
    note(ON_HOST, "cores", "sorting", start);
    return __real_cria_ffn_run_round(cpu, step, round);
}

#define REPLACE_OP(name, ...)                                                                      \
    extern const cria_cpu_op __real_##name;                                                        \
    static void prepare_##name(cria_cpu *cpu, cria_step *step)                                     \
    {                                                                                              \
        __real_##name.prepare(cpu, step);                                                          \
    }                                                                                              \
    const cria_cpu_op __wrap_##name = {prepare_##name, __VA_ARGS__}

static void route(const cria_cpu *cpu, const cria_step *step, const cria_row *row, int thread)
{
    const cria_op *op = step->op;
    const int experts = cria_width_of(cpu, op->in[0]), choices = cria_width_of(cpu, op->out[0]);
    choose_experts(ON_HOST, (uint64_t)op->layer, experts, (int)(row - cpu->rows), cpu->n_rows,
                   cria_ints_of(cpu, row, op->out[0]), choices);
    touch(experts * choices);
}
REPLACE_OP(cria_cpu_route, .row = route);

static void store(const cria_cpu *cpu, const cria_step *step, const cria_row *row, int thread)
{
    touch(cria_width_of(cpu, step->op->in[0]));
}
REPLACE_OP(cria_cpu_store, .row = store);

static cria_status attend(cria_cpu *cpu, const cria_step *step);
REPLACE_OP(cria_cpu_attention, .run = attend);

static cria_status attend(cria_cpu *cpu, const cria_step *step)
{
    skipping = true;
    const cria_status status = __real_cria_cpu_attention.run(cpu, step);
    skipping = false;
    const work w = {(double)cpu->work.multiplies / machine.host.floats, (double)cpu->work.bytes};
    pay(cpu->pool, w, cpu->pool->threads, "attention");
    return status;
}
