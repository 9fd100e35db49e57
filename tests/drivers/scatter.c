/* scatter MODEL.gguf SEED DEVICE...: the ops, strewn at random over those devices, give the CPU's
 * bits, with as many batches under way as the back end allows. With seed 0, each device gets one
 * run of ops. A GPU that is not exact keeps its ops in the reference too. It prints the back end's
 * overlap, whether it was lost, and any error. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "backend/driver.h"
#include "model/model.h"
#include "place/check/rounding.h"
#include "place/local/composite.h"
#include "support/check.h"

enum { SEQUENCES = 2, MOST_TOKENS = 8, MOST_OUTPUTS = 3 };

/* Tokens and outputs for each sequence. Some batches leave ports idle, some have rows that a GPU
 * puts in another order, and the last ones recur. */
static const struct step {
    int count[SEQUENCES], outputs[SEQUENCES];
    atomic_bool cancelled;
} steps[] = {
    {{2, 0}, {0, 0}}, {{3, 2}, {2, 1}}, {{1, 1}, {1, 1}, true}, {{0, 2}, {0, 0}}, {{1, 0}, {1, 0}},
    {{0, 1}, {0, 1}}, {{1, 0}, {1, 0}}, {{0, 1}, {0, 1}},       {{1, 0}, {1, 0}},
};

enum { STEPS = CRIA_COUNT(steps) };

typedef struct sequence {
    cria_block blocks[CRIA_BLOCK_FIXED + 1];
    int length;
} sequence;

static cria_backend_options options = {
    .threads = 1, .max_tokens = MOST_TOKENS, .max_context = CRIA_PAGE_TOKENS, .portable = true};
static cria_device devices[CRIA_MAX_DEVICES];
static cria_error err;

static cria_status find_device(cria_device *out, const char *name)
{
    static cria_gpus gpus;
    const cria_driver *driver = cria_gpu_driver_of(name);
    *out = cria_cpu_device;
    if (!driver) return CRIA_OK;
    gpus.count = 0;
    CRIA_TRY(cria_gpus_add(&gpus, driver, &err));
    for (int i = 0; i < gpus.count; i++)
        if (strcmp(gpus.list[i].name, name) == 0) *out = gpus.list[i];
    if (out->driver != driver) return cria_fail(&err, CRIA_BAD_INPUT, "there is no %s", name);
    cria_device_hold(out);
    if (driver == cria_gpu_driver_of("Vulkan")) /* Tests count the other APIs' launches. */
        out->differs = cria_rounding_words(cria_rounding_try(out, NULL));
    return CRIA_OK;
}

static cria_status open_part(void *is_reference, int part, cria_backend **out,
                             const cria_plan *plan, cria_error *why)
{
    const bool on_cpu = *(const bool *)is_reference && !devices[part].differs;
    return cria_device_open(out, on_cpu ? &cria_cpu_device : &devices[part], plan, &options, why);
}

static cria_status submit(cria_backend *backend, const struct step *step, sequence *sequences,
                          float *logits)
{
    static const int32_t text[] = {5, 9, 2, 7, 11, 3, 8, 4, 10, 6, 1, 12};
    cria_span spans[SEQUENCES];
    int n = 0;
    for (int i = 0; i < SEQUENCES; i++) {
        sequence *s = &sequences[i];
        if (!step->count[i]) continue;
        spans[n] = (cria_span){text + i + s->length, s->length, step->count[i], step->outputs[i],
                               .fixed = s->blocks[CRIA_BLOCK_FIXED]};
        for (int t = 0; t < backend->geometry.n_tables; t++) spans[n].pages[t] = &s->blocks[t];
        n++;
        if (!step->cancelled) s->length += step->count[i];
    }
    return backend->calls->submit(
        backend, &(cria_batch){spans, n, logits, .cancel = &step->cancelled}, &err);
}

/* `logits` has `size` floats for each step. */
static cria_status run_steps(cria_backend *backend, float *logits, size_t size)
{
    sequence sequences[SEQUENCES] = {0};
    for (sequence *s = sequences; s < sequences + SEQUENCES; s++)
        for (int kind = 0; kind <= CRIA_BLOCK_FIXED; kind++)
            if (backend->geometry.block_size[kind])
                CRIA_TRY(backend->calls->block_new(backend, kind, &s->blocks[kind], &err));
    int due = 0;
    for (int i = 0; i < STEPS; i++) {
        const cria_status status = submit(backend, &steps[i], sequences, logits + i * size);
        if (status != (steps[i].cancelled ? CRIA_CANCELLED : CRIA_OK))
            return status ? status : cria_fail(&err, CRIA_IO, "step %d was not cancelled", i);
        due += status == CRIA_OK;
        for (; due > (i < STEPS - 1 ? backend->overlap : 0); due--)
            CRIA_TRY(cria_backend_wait(backend, &err));
    }
    return CRIA_OK;
}

static cria_status run(const cria_plan *plan, const int *part_of, int parts, bool is_reference,
                       float *logits, size_t size)
{
    cria_backend *backend;
    const cria_placement placement = {part_of, parts, open_part, &is_reference};
    CRIA_TRY(parts == 1 ? open_part(&is_reference, 0, &backend, plan, &err)
                        : cria_composite_open(&backend, plan, &placement, &options, &err));
    const cria_status status = run_steps(backend, logits, size);
    if (!is_reference) printf("overlap %d, lost %d\n", backend->overlap, backend->lost);
    backend->calls->close(backend);
    return status;
}

/* Draft heads stay together. */
static void place(int *part_of, const cria_plan *plan, int parts, uint64_t seed)
{
    const bool in_turn = seed == 0;
    for (int i = 1; i < plan->n_ops; i++) {
        part_of[i] = part_of[i - 1];
        if (plan->ops[i - 1].draft) continue;
        if (in_turn) part_of[i] = i * parts / plan->n_ops;
        else if (check_random(&seed) % 3 == 0)
            part_of[i] = (int)(check_random(&seed) % (uint32_t)parts);
    }
}

static cria_status compare(const cria_model *model, int parts, uint64_t seed)
{
    const cria_plan *plan = &model->plan;
    const size_t size = MOST_OUTPUTS * (size_t)model->vocabulary;
    int *part_of = cria_alloc((size_t)plan->n_ops, sizeof *part_of);
    int *alone = cria_alloc((size_t)plan->n_ops, sizeof *alone);
    float *got = cria_alloc(2 * size * STEPS, sizeof *got), *want = got + size * STEPS;
    if (!part_of || !alone || !got) abort();
    bool exact = true;
    for (int p = 0; p < parts; p++) exact &= !devices[p].differs;
    place(part_of, plan, parts, seed);
    cria_status status = run(plan, part_of, parts, false, got, size);
    if (status == CRIA_OK) status = run(plan, exact ? alone : part_of, parts, true, want, size);
    if (status == CRIA_OK && (!isnormal(want[size]) ||
                              memcmp((void *)got, (void *)want, size * STEPS * sizeof *got) != 0))
        status = cria_fail(&err, CRIA_IO, "the logits differ");
    cria_free(part_of);
    cria_free(alone);
    cria_free(got);
    return status;
}

int main(int argc, char **argv)
{
    const int parts = argc - 3;
    if (parts < 1 || parts > CRIA_MAX_DEVICES) {
        fputs("usage: scatter MODEL.gguf SEED DEVICE...\n", stderr);
        return 2;
    }
    cria_model *model = NULL;
    options.key_type = options.value_type = cria_type_find(CRIA_F16);
    cria_status status = cria_model_open(&model, argv[1], &err);
    for (int p = 0; p < parts && status == CRIA_OK; p++)
        status = find_device(&devices[p], argv[3 + p]);
    if (status == CRIA_OK) status = compare(model, parts, strtoull(argv[2], NULL, 10));
    if (status != CRIA_OK) puts(err.message);
    for (int p = 0; p < parts; p++) cria_device_let_go(&devices[p]);
    cria_model_close(model);
    return status != CRIA_OK;
}
