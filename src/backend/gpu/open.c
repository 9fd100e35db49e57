/* Prepares a plan for a device. That is done twice: without a device, to learn how much memory it
 * takes, and then in earnest. */
#include <string.h>
#include <xxhash.h>

#include "backend/gpu/runner.h"

enum { MIB = 1 << 20, MOST_TOKENS = 16384 };

static void close_runner(cria_backend *backend)
{
    cria_runner *r = (cria_runner *)backend;
    cria_gpu_close(&r->gpu);
    cria_free(r->weights);
    cria_free(r->blocks);
    cria_free(r->slabs);
    cria_free(r->used);
    cria_arena_free(&r->arena);
    cria_free(r);
}

static const cria_backend_calls calls = {
    .run = cria_vk_run,
    .replay = cria_vk_replay,
    .block_new = cria_vk_block_new,
    .block_free = cria_vk_block_free,
    .block_copy = cria_vk_block_copy,
    .block_export = cria_vk_block_export,
    .block_import = cria_vk_block_import,
    .close = close_runner,
};

/* Takes the memory that a batch works in. */
static void take_scratch(cria_runner *r)
{
    const cria_plan *plan = r->plan;
    const size_t rows = (size_t)CRIA_MAX(r->options.max_tokens, CRIA_TENTATIVE_TOKENS);
    /* A shard has only some columns of the trunk's logits, but all of a draft head's. */
    const size_t vocabulary = (size_t)CRIA_MAX(plan->values[plan->logits].width,
                                               plan->values[plan->drafts[0].logits].width);
    r->tables_size = cria_vk_tables_size(r);
    r->tables_address = cria_gpu_take(&r->gpu, r->tables_size);
    r->frames = cria_gpu_take(&r->gpu, rows * r->layout.size * sizeof(float));
    r->logits = cria_gpu_take(&r->gpu, CRIA_MIN((size_t)r->options.max_tokens, CRIA_LOGIT_ROWS) *
                                           vocabulary * sizeof(float));
    r->scratch = cria_gpu_take(&r->gpu, r->scratch_size);
    r->backend.memory.scratch = r->gpu.taken;
    if (!r->gpu.device) return;
    r->tables = cria_arena_alloc(&r->arena, r->tables_size, 1);
    r->tokens = cria_arena_alloc(&r->arena, rows, sizeof *r->tokens);
    cria_gpu_got(&r->gpu, r->tables && r->tokens);
}

static void place_values(cria_runner *r)
{
    for (cria_value value = 1; value < r->plan->n_values; value++) {
        const cria_home *home = &r->layout.homes[value];
        const u32 width = (u32)r->plan->values[value].width;
        if (home->constant)
            r->values[value] = (vk_value){cria_vk_floats(r, home->constant, width), 0, width};
        else if (home->in_logits) r->values[value] = (vk_value){r->logits, width, width};
        else
            r->values[value] =
                (vk_value){r->frames + home->offset * sizeof(float), (u32)r->layout.size, width};
    }
}

static bool share_memory(const cria_runner *r, cria_value a, cria_value b)
{
    const vk_value x = r->values[a], y = r->values[b];
    return a && b && x.address < y.address + y.width * sizeof(float) &&
           y.address < x.address + x.width * sizeof(float);
}

static bool writes_over(const cria_runner *r, const cria_op *writer, const cria_op *other)
{
    bool clash = false;
    for (int o = 0; o < CRIA_OP_OUTPUTS; o++) {
        for (int i = 0; i < CRIA_OP_INPUTS; i++)
            clash |= share_memory(r, writer->out[o], other->in[i]);
        for (int i = 0; i < CRIA_OP_OUTPUTS; i++)
            clash |= share_memory(r, writer->out[o], other->out[i]);
    }
    return clash;
}

/* Light ops that leave each other's values alone, such as the norms of queries and keys, run
 * together. */
static bool overlaps(const cria_runner *r, const cria_vk_step *step)
{
    if (step == r->steps || !cria_vk_ops[step->op->kind]->light) return false;
    for (const cria_vk_step *other = step - 1;; other--) {
        if (!cria_vk_ops[other->op->kind]->light || writes_over(r, step->op, other->op) ||
            writes_over(r, other->op, step->op))
            return false;
        if (!other->overlaps) return true;
    }
}

/* `weights` is what they were measured to take. */
static void prepare(cria_runner *r, uint64_t weights)
{
    const cria_plan *plan = r->plan;
    cria_gpu *gpu = &r->gpu;
    r->steps = cria_arena_alloc(&r->arena, (size_t)plan->n_ops, sizeof *r->steps);
    r->values = cria_arena_alloc(&r->arena, (size_t)plan->n_values, sizeof *r->values);
    r->places = cria_arena_alloc(&r->arena, (size_t)plan->n_states, sizeof *r->places);
    cria_gpu_got(gpu, r->steps && r->values && r->places &&
                          cria_frames_lay_out(&r->layout, plan, &r->arena, NULL) == CRIA_OK);
    if (r->options.max_tokens > MOST_TOKENS)
        cria_gpu_fail(gpu, CRIA_BAD_INPUT, "Vulkan takes at most %d tokens at once; lower -ub",
                      MOST_TOKENS);
    cria_vk_place_states(r);
    if (gpu->status != CRIA_OK) return;

    /* Its pieces are large enough to strand most of a slab, so they are not cut from one. */
    take_scratch(r);
    gpu->expected = gpu->taken + weights;
    place_values(r);
    r->copy = CRIA_KERNEL(r, copy, 0);
    for (int i = 0; i < plan->n_ops && gpu->status == CRIA_OK; i++) {
        cria_vk_step *step = &r->steps[i];
        *step = (cria_vk_step){&plan->ops[i], r->layout.needs[i]};
        const cria_vk_op *kind = cria_vk_ops[step->op->kind];
        if (!kind) {
            cria_gpu_fail(gpu, CRIA_BAD_MODEL, "Vulkan has no op named %s; use -dev none",
                          cria_op_name(step->op->kind));
            return;
        }
        step->overlaps = overlaps(r, step);
        if (kind->prepare) kind->prepare(r, step);
    }
    r->backend.geometry.block_size[CRIA_BLOCK_LOG] =
        CRIA_ROUND_UP((size_t)r->log_width * CRIA_TENTATIVE_TOKENS * sizeof(float), 256);
    r->backend.memory.weights = gpu->taken - r->backend.memory.scratch;
}

static cria_runner *start(const cria_plan *plan, const cria_backend_options *options)
{
    cria_runner *r = cria_alloc(1, sizeof *r);
    if (!r) return NULL;
    r->backend.calls = &calls;
    r->plan = plan;
    r->options = *options;
    return r;
}

/* One sequence's context, with a log and one snapshot. */
static uint64_t context_size(const cria_runner *r)
{
    const int most = r->options.max_context, asked = r->options.usual_context;
    const int context = asked ? CRIA_MIN(asked, most) : most;
    const size_t *sizes = r->backend.geometry.block_size;
    uint64_t size = 2 * sizes[CRIA_BLOCK_FIXED] + sizes[CRIA_BLOCK_LOG];
    for (int t = 0; t < r->backend.geometry.n_tables; t++) {
        const int horizon = r->backend.geometry.horizon[t];
        const int64_t reach =
            horizon ? CRIA_MIN((int64_t)horizon + r->options.max_tokens, context) : context;
        size += sizes[t] * (uint64_t)(CRIA_CEIL_DIV(reach, CRIA_PAGE_TOKENS) + 1);
    }
    return size;
}

/* `ops_scratch` is the part of the scratch that ops cut up. */
static cria_status measure(cria_device_needs *out, uint64_t *ops_scratch, const cria_plan *plan,
                           const cria_backend_options *options, cria_error *err)
{
    cria_runner *r = start(plan, options);
    if (!r) return cria_fail_memory(err);
    prepare(r, 0);
    *ops_scratch = r->scratch_size;
    *out =
        (cria_device_needs){r->backend.memory.weights, r->backend.memory.scratch + r->scratch_size,
                            context_size(r), r->backend};
    const cria_status status = cria_gpu_status(&r->gpu, err);
    close_runner(&r->backend);
    return status;
}

cria_status cria_vulkan_measure(cria_device_needs *out, const cria_plan *plan,
                                const cria_backend_options *options, cria_error *err)
{
    return measure(out, &(uint64_t){0}, plan, options, err);
}

/* State from another device, driver or shader has other bits. */
static void describe(cria_runner *r)
{
    const cria_device *device = &r->gpu.info;
    cria_backend *backend = &r->backend;
    backend->device = cria_arena_printf(&r->arena, "%s (%s)", device->name, device->description);
    backend->isa = "vulkan";
    backend->threads = 1;
    backend->layout = XXH3_64bits(device->description, strlen(device->description));
    backend->layout = XXH3_64bits_withSeed(device->driver, strlen(device->driver), backend->layout);
    for (size_t i = 0; cria_shaders[i]; i++)
        backend->layout =
            XXH3_64bits_withSeed(cria_shaders[i]->words, cria_shaders[i]->size, backend->layout);
    if (device->kind == CRIA_DEVICE_DISCRETE) backend->memory.on_device = r->gpu.taken;
    if (r->options.profile)
        backend->profile =
            cria_arena_alloc(&r->arena, (size_t)r->plan->n_ops, sizeof *backend->profile);
    cria_gpu_got(&r->gpu, backend->device && (backend->profile || !r->options.profile));
}

cria_status cria_vulkan_open(cria_backend **out, const cria_plan *plan,
                             const cria_backend_options *options, const cria_device *device,
                             cria_error *err)
{
    *out = NULL;
    cria_device_needs needs;
    uint64_t ops_scratch;
    CRIA_TRY(measure(&needs, &ops_scratch, plan, options, err));
    const uint64_t taken = needs.weights + needs.scratch;
    if (taken >= device->free && !device->lacks)
        return cria_fail(err, CRIA_NO_MEMORY,
                         "%s has %.0f MiB free, and its share of the model needs %.0f before any "
                         "context; lower -ngl or -ub, or use --cpu-moe",
                         device->name, (double)device->free / MIB, (double)taken / MIB);

    cria_runner *r = start(plan, options);
    if (!r) return cria_fail_memory(err);
    cria_gpu_open(&r->gpu, device);
    cria_gpu_open_staging(&r->gpu);
    cria_gpu_load_kernels(&r->gpu, options->kernel_folder);
    r->scratch_size = ops_scratch;
    prepare(r, needs.weights);
    r->backend.memory.state_limit = device->free - taken;
    cria_vk_reserve_blocks(r, CRIA_MIN(needs.state, r->backend.memory.state_limit));
    describe(r);
    cria_gpu_finish(&r->gpu);
    cria_gpu_save_kernels(&r->gpu, options->kernel_folder);

    const cria_status status = cria_gpu_status(&r->gpu, err);
    if (status == CRIA_OK) *out = &r->backend;
    else close_runner(&r->backend);
    return status;
}
