/* Both run a sample of the model: its first products, with their own weights, one after another. */
#include "place/check/speed.h"

#include <math.h>
#include <string.h>
#include <xxhash.h>

#include "base/cpu.h"
#include "base/os/clock.h"
#include "place/check/probe.h"
#include "place/check/verdicts.h"

enum {
    SAMPLE_SIZE = 384 << 20, /* Well past any cache, since replies go by the memory's speed. */
    MOST_OPS = 64,
    EXPERTS = 32,
    PROMPT = 128,
    /* Tokens read for each one written. Replies often tie, since both sides have the one memory. */
    PROMPT_SHARE = 8,
    LEAST_RUNS = 3, /* The first load kernels and record steps. */
    MOST_RUNS = 100,
};

static const double SECONDS = 0.2; /* For each kind of batch, in which a GPU's clock also rises. */

/* A verdict is the logarithm of the GPU's time over the CPU's. */
enum { TIE = 128, DOUBLING = 8, FATAL = CRIA_UNFINISHED - 1 };

static bool is_product(const cria_op *op)
{
    return op->layer >= 0 && !op->draft && cria_has_matrices(op);
}

/* It leaves out the batch and the memory, so that the choice does not change with those. The GPU's
 * own name stands for the model of processor that it is part of. */
static uint64_t key_of(const cria_plan *plan, const cria_backend_options *options)
{
    const int cores = cria_cpu_cores();
    const int cpu[] = {(int)cria_cpu_features(), cores,
                       options->threads ? options->threads : cores};
    uint64_t key = XXH3_64bits(cpu, sizeof cpu);
    if (options->isa) key = XXH3_64bits_withSeed(options->isa, strlen(options->isa), key);
    for (const cria_op *op = plan->ops; op < plan->ops + plan->n_ops; op++) {
        const cria_matrix *matrices[CRIA_OP_OUTPUTS];
        for (int m = is_product(op) ? cria_op_matrices(op, matrices) : 0; m-- > 0;) {
            const cria_matrix *w = matrices[m];
            const int shape[] = {(int)w->tensor->type->type, w->columns, w->rows, w->count};
            key = XXH3_64bits_withSeed(shape, sizeof shape, key);
        }
    }
    return key;
}

/* Keeps only its first experts, and returns the size of its weights. */
static uint64_t trim(cria_op *op, int choices)
{
    cria_matrix *matrices[CRIA_OP_OUTPUTS];
    uint64_t size = 0;
    for (int m = cria_probe_matrices(op, matrices); m-- > 0;) {
        cria_matrix *w = matrices[m];
        if (cria_has_experts(op)) w->count = CRIA_MIN(w->count, CRIA_MAX(EXPERTS, choices));
        size += cria_type_size(w->tensor->type, (size_t)w->columns) * w->rows * w->count;
    }
    return size;
}

/* Returns a column of its result. */
static cria_value add_product(cria_trial *t, const cria_plan *plan, cria_op op, cria_value x)
{
    cria_builder *b = t->b;
    op.in[0] = cria_slice(b, x, 0, plan->values[op.in[0]].width);
    if (cria_has_experts(&op)) {
        const int experts = CRIA_MAX(op.ffn.gate.count, op.ffn.down.count);
        const cria_choice choice =
            cria_route(b, cria_trial_input(t, experts, 1), plan->values[op.in[1]].width, 0,
                       (cria_route_op){CRIA_ROUTER_SOFTMAX_AFTER});
        op.in[1] = choice.ids;
        op.in[2] = op.in[2] ? choice.weights : 0;
    }
    for (int o = 0; o < CRIA_OP_OUTPUTS; o++)
        if (op.out[o]) op.out[o] = cria_new_value(b, plan->values[op.out[o]].width, false);
    return cria_slice(b, cria_emit(b, op), 0, 1);
}

/* As in a model, a sum and a norm come between two products. Returns how many it has of those. */
static int build_sample(cria_trial *t, const cria_device *device, const cria_plan *plan,
                        uint64_t room)
{
    int width = 1, count = 0;
    for (const cria_op *op = plan->ops; op < plan->ops + plan->n_ops; op++)
        if (is_product(op)) width = CRIA_MAX(width, plan->values[op->in[0]].width);
    const cria_value input = cria_trial_input(t, width, 1);
    cria_value x = input;
    for (int i = 0; i < plan->n_ops && count < MOST_OPS; i++) {
        cria_op op = plan->ops[i];
        if (!is_product(&op) || !cria_device_supports(device, plan, &op, &t->options, NULL))
            continue;
        const uint64_t size = trim(&op, plan->values[op.in[1]].width);
        if (size > room && count) break;
        if (size > room) continue;
        room -= size;
        count++;
        x = cria_add(t->b, input, add_product(t, plan, op, x));
        x = cria_norm(t->b, x, (cria_norm_op){.epsilon = 1e-6f});
    }
    t->plan.hidden = cria_scale(t->b, cria_slice(t->b, x, 0, 1), 2);
    return count;
}

/* Seconds a token, at best. Each run has other tokens, and so other experts. */
static cria_status time_batches(double *out, cria_backend *backend, int count, cria_error *err)
{
    int32_t tokens[PROMPT];
    float results[PROMPT];
    const cria_span span = {tokens, 0, count, count};
    const double deadline = cria_clock() + SECONDS;
    *out = INFINITY;
    for (int run = 0; run < MOST_RUNS; run++) {
        for (int i = 0; i < count; i++) tokens[i] = (run + i) % CRIA_TRIAL_VOCABULARY;
        const double began = cria_clock();
        CRIA_TRY(cria_backend_run(backend, &(cria_batch){&span, 1, .hidden = results}, err));
        const double now = cria_clock();
        *out = CRIA_MIN(*out, (now - began) / count);
        if (now > deadline && run + 1 >= LEAST_RUNS) break;
    }
    return CRIA_OK;
}

static cria_status time_device(double *out, const cria_trial *t, const cria_device *device,
                               cria_error *err)
{
    cria_backend *backend;
    double prompt = 0, reply = 0;
    CRIA_TRY(cria_device_open(&backend, device, &t->plan, &t->options, err));
    cria_status status = time_batches(&prompt, backend, PROMPT, err);
    if (status == CRIA_OK) status = time_batches(&reply, backend, 1, err);
    backend->calls->close(backend);
    *out = PROMPT_SHARE * prompt + reply;
    return status;
}

/* Another program may have had the GPU, so a narrow loss stands only when it comes a second time.
 */
static cria_status race(int *verdict, cria_verdicts *verdicts, uint64_t key, const cria_trial *t,
                        const cria_device *device, cria_error *err)
{
    const int before = *verdict;
    double cpu, gpu;
    CRIA_TRY(time_device(&cpu, t, &cria_cpu_device, err));
    if (!cria_verdict_set(verdicts, key, cria_verdict_meanwhile(before, FATAL)))
        return cria_fail_memory(err);
    cria_verdicts_save(verdicts);
    const cria_status status = time_device(&gpu, t, device, err);
    if (status == CRIA_IO) return status;
    if (status == CRIA_OK)
        *verdict = (int)fmax(fmin(round(TIE + DOUBLING * log2(gpu / cpu)), FATAL - 1), 0);
    const bool doubtful = before == CRIA_UNTRIED && *verdict >= TIE && *verdict < TIE + DOUBLING;
    cria_verdict_set(verdicts, key, doubtful ? CRIA_UNFINISHED : *verdict);
    cria_verdicts_save(verdicts);
    return status;
}

static cria_status measure(int *verdict, cria_verdicts *verdicts, uint64_t key,
                           const cria_device *device, const cria_plan *plan,
                           const cria_backend_options *options, cria_error *err)
{
    cria_trial t;
    cria_trial_start(&t, 0, err);
    t.options = *options;
    t.options.max_tokens = t.options.max_context = PROMPT;
    t.options.memory = t.options.profile = 0;
    const uint64_t room = CRIA_MIN(SAMPLE_SIZE, CRIA_MIN(options->memory, device->free) / 2);
    const int count = build_sample(&t, device, plan, room);
    cria_status status = t.b->status;
    if (status == CRIA_OK && count) status = race(verdict, verdicts, key, &t, device, err);
    cria_trial_free(&t);
    return status;
}

static cria_status judge(const cria_device *device, int verdict, const char *path, cria_error *err)
{
    const double times = exp2((double)(verdict - TIE) / DOUBLING);
    if (verdict < TIE || !cria_is_settled(verdict)) return CRIA_OK;
    if (verdict == FATAL) cria_error_set(err, "%s failed whenever it was timed", device->name);
    else
        cria_error_set(err, "%s is no faster for this model, and took about %.1f times as long",
                       device->name, times);
    cria_error_add(err, "-dev %s uses it anyway", device->name);
    if (*path) cria_error_add(err, "to time it again, delete %s", path);
    return CRIA_IO;
}

cria_status cria_check_speed(cria_device *device, const cria_plan *plan,
                             const cria_backend_options *options, bool recalls, cria_error *err)
{
    const cria_kernel_choices *choices = &device->choices;
    if (memchr(choices->ops, CRIA_TRUST_NONE, sizeof choices->ops) ||
        memchr(choices->products, CRIA_TRUST_NONE, sizeof choices->products))
        return cria_fail(
            err, CRIA_IO,
            "kernels failed their check on %s; -dev %s says which, and uses the others",
            device->name, device->name);
    const uint64_t key = key_of(plan, options);
    cria_verdicts verdicts;
    cria_verdicts_open(&verdicts, device, options->kernel_folder);
    int verdict = cria_verdict(&verdicts, key);
    const bool known = cria_is_settled(verdict);
    device->unchecked |= recalls && !known;
    cria_status status =
        known || recalls ? CRIA_OK : measure(&verdict, &verdicts, key, device, plan, options, err);
    if (status == CRIA_OK) status = judge(device, verdict, verdicts.path.text, err);
    cria_verdicts_close(&verdicts);
    return status;
}
