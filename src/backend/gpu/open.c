/* Prepares a plan for a device. That is done twice: without a device, to learn how much memory it
 * takes, and then in earnest. */
#include <string.h>
#include <xxhash.h>

#include "backend/gpu/backend.h"
#include "base/cpu.h"

enum { MIB = 1 << 20, MOST_TOKENS = 16384 };

static void close_backend(cria_backend *backend)
{
    cria_gpu_backend *g = (cria_gpu_backend *)backend;
    if (g->experts) cria_gpu_close_sharing(g);
    cria_gpu_close(&g->gpu);
    cria_ram_experts_close(&g->ram);
    cria_free(g->weights);
    cria_free(g->blocks);
    cria_free(g->slabs);
    cria_free(g->used);
    cria_arena_free(&g->arena);
    cria_free(g);
}

static const cria_backend_calls calls = {
    .submit = cria_gpu_submit_batch,
    .wait = cria_gpu_wait_batch,
    .replay = cria_gpu_replay,
    .block_new = cria_gpu_block_new,
    .block_free = cria_gpu_block_free,
    .block_copy = cria_gpu_block_copy,
    .block_export = cria_gpu_block_export,
    .block_import = cria_gpu_block_import,
    .close = close_backend,
};

/* A shard has only some columns of the trunk's logits, but all of a draft head's. */
static u32 most_logits(const cria_plan *plan)
{
    return (u32)CRIA_MAX(plan->values[plan->logits].width,
                         plan->values[plan->drafts[0].logits].width);
}

/* Takes the memory that a batch works in. What is left of `size` is for ops to cut up. */
static void take_scratch(cria_gpu_backend *g, uint64_t size)
{
    const size_t rows = (size_t)CRIA_MAX(g->options.max_tokens, CRIA_TENTATIVE_TOKENS);
    g->tables_size = cria_gpu_tables_size(g);
    g->tables_address = cria_gpu_take(&g->gpu, g->tables_size);
    g->frames = cria_gpu_take(&g->gpu, rows * g->layout.size * sizeof(float));
    g->logits = cria_gpu_take(&g->gpu, CRIA_MIN((size_t)g->options.max_tokens, CRIA_LOGIT_ROWS) *
                                           most_logits(g->plan) * sizeof(float));
    cria_gpu_prepare_ports(g);
    g->scratch = cria_gpu_take(&g->gpu, size - CRIA_MIN(g->gpu.taken, size));
    g->backend.memory.scratch = g->gpu.taken;
    if (!g->gpu.device) return;
    g->tables = cria_arena_alloc(&g->arena, g->tables_size, 1);
    g->tokens = cria_arena_alloc(&g->arena, rows, sizeof *g->tokens);
    cria_gpu_allocated(&g->gpu, g->tables && g->tokens);
}

static void place_values(cria_gpu_backend *g)
{
    for (cria_value value = 1; value < g->plan->n_values; value++) {
        const cria_location *location = &g->layout.locations[value];
        const u32 width = (u32)g->plan->values[value].width;
        if (location->constant)
            g->values[value] = (gpu_value){cria_gpu_floats(g, location->constant, width), 0, width};
        else if (location->in_logits) g->values[value] = (gpu_value){g->logits, width, width};
        else
            g->values[value] = (gpu_value){g->frames + location->offset * sizeof(float),
                                           (u32)g->layout.size, width};
    }
}

static void prepare_step(cria_gpu_backend *g, cria_gpu_step *step)
{
    const cria_gpu_op *kind = cria_gpu_kind(g, step->op);
    g->scratch_end = g->scratch_start = step->scratch_start = cria_gpu_scratch_start(g, step);
    g->gpu.plain = cria_device_runs_plainly(&g->gpu.info, step->op);
    if (kind->kernel) step->kernels[0] = cria_gpu_kernel(&g->gpu, (cria_variant){kind->kernel});
    g->in_ram = step->ram;
    if (kind->prepare) kind->prepare(g, step);
    step->scratch_end = g->scratch_end;
    g->scratch_start = 0;
    g->gpu.plain = false;
    if (g->gpu.device) cria_gpu_order_step(g, step);
}

static void find_ram_experts(cria_gpu_backend *g)
{
    if (g->gpu.status != CRIA_OK || !cria_device_shares_experts(&g->gpu.info)) return;
    g->gpu.status = cria_ram_experts_start(&g->ram, g->plan, &g->options, &g->gpu.error);
    for (const cria_ram_layer *l = g->ram.layers; l < g->ram.layers + g->ram.n_layers; l++)
        g->steps[l->op - g->plan->ops].ram = l;
}

/* `needs` is zeros while they are being measured. */
static void prepare(cria_gpu_backend *g, const cria_device_needs *needs)
{
    const cria_plan *plan = g->plan;
    cria_gpu *gpu = &g->gpu;
    g->steps = cria_arena_alloc(&g->arena, (size_t)plan->n_ops, sizeof *g->steps);
    g->values = cria_arena_alloc(&g->arena, (size_t)plan->n_values, sizeof *g->values);
    g->places = cria_arena_alloc(&g->arena, (size_t)plan->n_states, sizeof *g->places);
    cria_gpu_allocated(gpu, g->steps && g->values && g->places);
    if (g->options.max_tokens > MOST_TOKENS)
        cria_gpu_fail(gpu, CRIA_BAD_INPUT, "%s takes at most %d tokens at once; lower -ub",
                      gpu->info.name, MOST_TOKENS);
    cria_gpu_place_states(g);
    find_ram_experts(g);
    if (gpu->status == CRIA_OK) cria_gpu_allocated(gpu, cria_gpu_lay_out_frames(g));
    if (gpu->status != CRIA_OK) return;

    /* Its pieces are large enough to strand most of a slab, so they are not cut from one. */
    take_scratch(g, needs->scratch);
    gpu->expected = gpu->taken + needs->weights;
    place_values(g);
    g->copy = CRIA_KERNEL(g, copy, 0);
    for (int i = 0; i < plan->n_ops && gpu->status == CRIA_OK; i++) {
        g->steps[i].op = &plan->ops[i];
        g->steps[i].need = g->layout.needs[i];
        if (cria_gpu_supports(&gpu->info, plan, &plan->ops[i], &g->options, NULL))
            prepare_step(g, &g->steps[i]);
    }
    if (g->experts && gpu->status == CRIA_OK) cria_gpu_prepare_sharing(g);
    cria_gpu_prepare_shortlists(g, most_logits(plan));
    g->backend.geometry.block_size[CRIA_BLOCK_LOG] = CRIA_ROUND_UP(
        (size_t)g->log_width * CRIA_TENTATIVE_TOKENS * sizeof(float), CRIA_GPU_ALIGNMENT);
    g->backend.memory.weights = gpu->taken - g->backend.memory.scratch;
}

static cria_gpu_backend *start(const cria_device *device, const cria_plan *plan,
                               const cria_backend_options *options)
{
    cria_gpu_backend *g = cria_alloc(1, sizeof *g);
    if (!g) return NULL;
    g->backend.calls = &calls;
    g->gpu.info = *device;
    g->gpu.lost = &g->backend.lost;
    g->plan = plan;
    g->options = *options;
    return g;
}

/* One sequence's context, with a log and one snapshot. */
static uint64_t context_size(const cria_gpu_backend *g)
{
    const int most = g->options.max_context, asked = g->options.usual_context;
    const int context = asked ? CRIA_MIN(asked, most) : most;
    const size_t *sizes = g->backend.geometry.block_size;
    uint64_t size = 2 * sizes[CRIA_BLOCK_FIXED] + sizes[CRIA_BLOCK_LOG];
    for (int t = 0; t < g->backend.geometry.n_tables; t++) {
        const int horizon = g->backend.geometry.horizon[t];
        const int64_t reach =
            horizon ? CRIA_MIN((int64_t)horizon + g->options.max_tokens, context) : context;
        size += sizes[t] * (uint64_t)(CRIA_CEIL_DIV(reach, CRIA_PAGE_TOKENS) + 1);
    }
    return size;
}

cria_status cria_gpu_measure(cria_device_needs *out, const cria_device *device,
                             const cria_plan *plan, const cria_backend_options *options,
                             cria_error *err)
{
    cria_gpu_backend *g = start(device, plan, options);
    if (!g) return cria_fail_memory(err);
    prepare(g, &(cria_device_needs){0});
    *out = g->ram.needs;
    out->ram_weights = out->weights;
    out->ram_scratch = out->scratch + g->ram.shared_size;
    out->weights = g->backend.memory.weights;
    out->scratch = g->backend.memory.scratch + g->scratch_size;
    out->state = context_size(g);
    out->geometry = g->backend.geometry;
    const cria_status status = cria_gpu_status(&g->gpu, err);
    close_backend(&g->backend);
    return status;
}

/* With `portable`, all its kernels give the same bits. Its tiles always do. */
static uint64_t hash_arithmetic(const cria_device *device, bool portable, uint64_t seed)
{
    seed = device->driver->hash_kernels(seed) + (uint64_t)device->driver->revision;
    seed = XXH3_64bits_withSeed(device->features, strlen(device->features), seed);
    if (portable) return seed;
    seed = XXH3_64bits_withSeed(&device->plain_kernels, sizeof device->plain_kernels, seed);
    seed = XXH3_64bits_withSeed(device->choices.ops, sizeof device->choices.ops, seed);
    return XXH3_64bits_withSeed(device->choices.products, sizeof device->choices.products, seed);
}

static void report_memory(cria_gpu_backend *g, uint64_t state_limit)
{
    cria_memory_report all = g->ram.memory;
    all.weights += g->backend.memory.weights;
    all.scratch += g->backend.memory.scratch;
    all.on_device = cria_device_own(&g->gpu.info, g->gpu.taken);
    all.state_limit = state_limit;
    g->backend.memory = all;
}

/* State from another device, driver or kernel has other bits. */
static void describe(cria_gpu_backend *g)
{
    const cria_device *device = &g->gpu.info;
    cria_backend *backend = &g->backend;
    backend->device = cria_arena_printf(&g->arena, "%s (%s)", device->name, device->description);
    backend->isa = g->gpu.api->isa;
    backend->threads = CRIA_MAX(g->ram.threads, 1);
    /* With experts in RAM, `submit` lasts nearly the whole batch, and would hold up the one before.
     */
    backend->overlap = !g->experts;
    const uint64_t model = XXH3_64bits(device->description, strlen(device->description));
    backend->layout = hash_arithmetic(
        device, g->options.portable,
        XXH3_64bits_withSeed(device->vendor_driver, strlen(device->vendor_driver), model));
    if (g->options.profile)
        backend->profile = g->gpu.profile.ops =
            cria_arena_alloc(&g->arena, (size_t)g->plan->n_ops, sizeof *backend->profile);
    cria_gpu_allocated(&g->gpu, backend->device && (backend->profile || !g->options.profile));
}

/* One thread reads and interleaves weights far more slowly than a link carries them. */
static void start_loaders(cria_gpu_backend *g, uint64_t weights)
{
    const int cores = g->options.threads > 0 ? g->options.threads : cria_cpu_cores();
    const int threads = weights > CRIA_STAGING_SIZE ? CRIA_MIN(cores, CRIA_GPU_LOADERS) : 1;
    if (g->gpu.status == CRIA_OK)
        g->gpu.status = cria_pool_open(&g->loaders, threads, &g->gpu.error);
}

cria_status cria_gpu_backend_open(cria_backend **out, const cria_device *device,
                                  const cria_plan *plan, const cria_backend_options *options,
                                  cria_error *err)
{
    cria_device_needs needs;
    CRIA_TRY(cria_gpu_measure(&needs, device, plan, options, err));
    const uint64_t taken = needs.weights + needs.scratch;
    if (taken >= device->free && !device->lacks)
        return cria_fail(err, CRIA_NO_MEMORY,
                         "%s has %.0f MiB free, and its share of the model needs %.0f before any "
                         "context; lower -ngl or -ub, or use --cpu-moe",
                         device->name, (double)device->free / MIB, (double)taken / MIB);

    cria_gpu_backend *g = start(device, plan, options);
    if (!g) return cria_fail_memory(err);
    cria_gpu_open(&g->gpu, options->kernel_folder);
    if (options->profile) cria_gpu_open_profile(&g->gpu, options->peaks);
    start_loaders(g, needs.weights);
    prepare(g, &needs);
    cria_gpu_compile_rows(&g->gpu);
    cria_pool_close(g->loaders);
    g->loaders = NULL;
    report_memory(g, device->free - taken);
    cria_gpu_reserve_blocks(g, needs.state);
    if (g->experts) cria_gpu_warm_experts(g);
    describe(g);
    cria_gpu_finish(&g->gpu);
    if (cria_gpu_works(&g->gpu) && g->gpu.api->save_kernels)
        g->gpu.api->save_kernels(g->gpu.device, options->kernel_folder);

    const cria_status status = cria_gpu_status(&g->gpu, err);
    if (status == CRIA_OK) *out = &g->backend;
    else close_backend(&g->backend);
    return status;
}
