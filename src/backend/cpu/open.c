/* Prepares a plan for the CPU. All memory but the state's is set aside here. */
#include <string.h>

#include "backend/cpu/state.h"
#include "backend/driver.h"
#include "base/cpu.h"
#include "base/limits.h"

#define DECLARE(kind, name) extern const cria_cpu_op cria_cpu_##name;
CRIA_OPS(DECLARE)

#define ROW(kind, name) [CRIA_OP_##kind] = &cria_cpu_##name,
const cria_cpu_op *const cria_cpu_ops[CRIA_OP_KINDS] = {CRIA_OPS(ROW)};

static void close_cpu(cria_backend *backend)
{
    cria_cpu *cpu = (cria_cpu *)backend;
    cria_expert_cache_close(cpu->expert_cache);
    if (!cpu->options.pool) cria_pool_close(cpu->pool);
    cria_cpu_release_blocks(cpu, true);
    cria_free(cpu->blocks);
    if (cpu->packed) cria_pages_free(cpu->packed, cpu->packed_size);
    if (cpu->frames) cria_pages_free(cpu->frames, backend->memory.scratch);
    cria_arena_free(&cpu->arena);
    cria_free(cpu);
}

static const cria_backend_calls calls = {
    .submit = cria_cpu_run,
    .replay = cria_recurrence_replay,
    .block_new = cria_cpu_block_new,
    .block_free = cria_cpu_block_free,
    .block_copy = cria_cpu_block_copy,
    .block_export = cria_cpu_block_export,
    .block_import = cria_cpu_block_import,
    .close = close_cpu,
};

static void cut_scratch(cria_cpu *cpu, cria_scratch *all)
{
    /* Replaying a log writes its unwanted outputs to the frames. */
    const size_t rows = (size_t)CRIA_MAX(cpu->options.max_tokens, CRIA_TENTATIVE_TOKENS);
    cpu->frames = cria_cut(all, rows * cpu->frame_size, sizeof(float));
    cpu->rotations = cria_cut(all, rows * cpu->rotations_size, sizeof(float));
    cpu->shared = cria_cut(all, cpu->shared_size, 1);
    cpu->locals = cria_cut(all, (size_t)cpu->backend.threads, cpu->local_size);
}

static size_t scratch_size(cria_cpu *cpu)
{
    cria_scratch all = {0};
    cut_scratch(cpu, &all);
    return all.used;
}

static cria_status allocate_scratch(cria_cpu *cpu, cria_error *err)
{
    cpu->backend.memory.scratch = scratch_size(cpu);
    cria_scratch all = {cria_pages_alloc(cpu->backend.memory.scratch, true), 0};
    if (!all.base)
        return cria_fail(err, CRIA_NO_MEMORY, "no memory for batches of %d tokens; lower -ub",
                         cpu->options.max_tokens);
    cut_scratch(cpu, &all);
    return CRIA_OK;
}

static cria_status prepare(cria_cpu *cpu, cria_error *err)
{
    const cria_plan *plan = cpu->plan;
    const size_t n_ops = (size_t)plan->n_ops, max_tokens = (size_t)cpu->options.max_tokens;
    cria_op_profile *profile = cria_arena_alloc(&cpu->arena, n_ops, sizeof *profile);
    cpu->steps = cria_arena_alloc(&cpu->arena, n_ops, sizeof *cpu->steps);
    cpu->all = cria_arena_alloc(&cpu->arena, max_tokens, sizeof *cpu->all);
    cpu->wanted = cria_arena_alloc(&cpu->arena, max_tokens, sizeof *cpu->wanted);
    cpu->read_failed = cria_arena_alloc(&cpu->arena, 1, sizeof *cpu->read_failed);
    if (!profile || !cpu->steps || !cpu->all || !cpu->wanted || !cpu->read_failed)
        return cria_fail_memory(err);
    if (cpu->options.profile) cpu->backend.profile = profile;

    cria_frames frames;
    CRIA_TRY(cria_frames_lay_out(&frames, plan, NULL, &cpu->arena, err));
    cpu->locations = frames.locations;
    cpu->frame_size = frames.size;
    for (size_t i = 0; i < n_ops; i++) cpu->steps[i] = (cria_step){&plan->ops[i], frames.needs[i]};
    CRIA_TRY(cria_cpu_place_states(cpu, err));
    for (cria_step *step = cpu->steps; step < cpu->steps + n_ops; step++) {
        const cria_cpu_op *kind = cria_cpu_ops[step->op->kind];
        if (kind->prepare) kind->prepare(cpu, step);
        if (kind->advance) cria_recurrence_prepare(cpu, step);
    }
    return CRIA_OK;
}

cria_status cria_cpu_load(cria_cpu *cpu, cria_error *err)
{
    CRIA_TRY(allocate_scratch(cpu, err));
    if (!cpu->pool) CRIA_TRY(cria_pool_open(&cpu->pool, cpu->backend.threads, err));
    return cria_weights_load(cpu, err);
}

cria_status cria_cpu_start(cria_cpu **out, const cria_plan *plan,
                           const cria_backend_options *options, cria_error *err)
{
    if (options->threads < 0 || options->threads > CRIA_MAX_THREADS)
        return cria_fail(err, CRIA_BAD_INPUT, "cannot use %d threads; the limit is %d",
                         options->threads, CRIA_MAX_THREADS);
    cria_cpu *cpu = *out = cria_alloc(1, sizeof *cpu);
    if (!cpu) return cria_fail_memory(err);
    cpu->plan = plan;
    cpu->options = *options;
    cpu->backend.calls = &calls;
    cpu->backend.threads =
        options->threads ? options->threads : CRIA_MIN(cria_cpu_cores(), CRIA_MAX_THREADS);
    cpu->pool = options->pool;
    if (cpu->pool) cpu->backend.threads = cria_pool_threads(cpu->pool);

    CRIA_TRY(cria_kernels_init(&cpu->k, options->isa, err));
    cpu->backend.isa = cpu->k.name;
    return prepare(cpu, err);
}

cria_status cria_cpu_measure(cria_cpu *cpu, cria_device_needs *out, cria_error *err)
{
    *out = (cria_device_needs){.scratch = scratch_size(cpu), .geometry = cpu->backend.geometry};
    return cria_weights_measure(cpu, out, err);
}

static cria_status measure(cria_device_needs *out, const cria_device *device, const cria_plan *plan,
                           const cria_backend_options *options, cria_error *err)
{
    cria_cpu *cpu = NULL;
    (void)device;
    cria_status status = cria_cpu_start(&cpu, plan, options, err);
    if (status == CRIA_OK) status = cria_cpu_measure(cpu, out, err);
    if (cpu) close_cpu(&cpu->backend);
    return status;
}

static cria_status open_cpu(cria_backend **out, const cria_device *device, const cria_plan *plan,
                            const cria_backend_options *options, cria_error *err)
{
    cria_cpu *cpu = NULL;
    cria_status status = cria_cpu_start(&cpu, plan, options, err);
    if (cpu) cpu->backend.device = device->driver->name;
    if (status == CRIA_OK) status = cria_cpu_load(cpu, err);
    if (status == CRIA_OK) *out = &cpu->backend;
    else if (cpu) close_cpu(&cpu->backend);
    return status;
}

static const cria_driver driver = {"CPU", .measure = measure, .open = open_cpu};
const cria_device cria_cpu_device = {&driver, "CPU"};
