/* Prepares a plan for one of OpenVINO's devices. */
#include <string.h>
#include <xxhash.h>

#include "backend/openvino/translate.h"

static void replay(cria_backend *backend, cria_block fixed, cria_block log, int count)
{
    cria_openvino *ov = (cria_openvino *)backend;
    for (const cria_op *op = ov->plan->ops; count && op < ov->plan->ops + ov->plan->n_ops; op++)
        if (ov->places[op->state].kind == CRIA_BLOCK_FIXED)
            cria_ov_ops[op->kind]->replay(ov, op, fixed, log, count);
}

static void close_run(cria_openvino *ov, ov_run *run)
{
    for (const ov_port *port = run->ports; port < run->ports + run->n_ports; port++)
        if (port->tensor) ov->target.api->free_tensor(port->tensor);
    cria_free(run->ports);
    cria_ov_program_close(&run->program, &ov->target);
    cria_ir_free(&run->ir);
}

static void close_openvino(cria_backend *backend)
{
    cria_openvino *ov = (cria_openvino *)backend;
    for (ov_run *run = ov->runs; run < ov->runs + ov->n_runs; run++) close_run(ov, run);
    for (size_t i = 1; i < ov->block_capacity; i++) cria_ov_block_free(backend, (cria_block)i);
    cria_free(ov->blocks);
    cria_arena_free(&ov->arena);
    cria_free(ov);
}

static const cria_backend_calls calls = {
    .submit = cria_ov_submit,
    .replay = replay,
    .block_new = cria_ov_block_new,
    .block_free = cria_ov_block_free,
    .block_copy = cria_ov_block_copy,
    .block_export = cria_ov_block_export,
    .block_import = cria_ov_block_import,
    .close = close_openvino,
};

/* The CPU's plug-in unpacks each weight once a step, which on Zen 3 makes 64 rows an eighth faster
 * than 32. More gain nothing. Elsewhere a reply would pay for the rows, or in fixed state. */
static int choose_tile(const cria_openvino *ov)
{
    const bool has_fixed_state = ov->backend.geometry.block_size[CRIA_BLOCK_FIXED];
    return cria_ov_has_one_shape(&ov->target) || has_fixed_state ? OV_TILE : OV_WIDE_TILE;
}

cria_status cria_ov_start(cria_openvino **out, const cria_ov_target *target, const cria_plan *plan,
                          cria_error *err)
{
    cria_openvino *ov = *out = cria_alloc(1, sizeof *ov);
    if (!ov) return cria_fail_memory(err);
    *ov = (cria_openvino){{&calls}, *target, plan};
    CRIA_TRY(cria_ov_place_states(ov, err));
    ov->tile = choose_tile(ov);
    CRIA_TRY(cria_ov_cut(ov, err));
    CRIA_TRY(cria_ov_place_values(ov, err));
    CRIA_TRY(cria_ov_choose_factors(ov, err));
    for (ov_run *run = ov->runs; run < ov->runs + ov->n_runs; run++)
        CRIA_TRY(cria_ov_translate(ov, run, err));
    return CRIA_OK;
}

static void mark(cria_openvino *ov, const void *bytes, size_t size)
{
    ov->backend.layout = XXH3_64bits_withSeed(bytes, size, ov->backend.layout);
}

/* How the CPU's plug-in divides a sum may go by its threads. */
static cria_status describe(cria_openvino *ov, cria_error *err)
{
    const cria_ov_target *target = &ov->target;
    const cria_device *device = &target->device;
    const cria_device_needs needs = cria_ov_needs(ov);
    cria_backend *backend = &ov->backend;
    backend->device = cria_arena_printf(&ov->arena, "%s (%s)", device->name, device->description);
    if (!backend->device) return cria_fail_memory(err);
    backend->isa = target->api->release;
    backend->threads = target->plugin == CRIA_OV_CPU ? target->options.threads : 1;
    backend->memory = (cria_memory_report){needs.weights, needs.scratch + needs.ram_scratch,
                                           cria_device_own(device, needs.weights + needs.scratch)};
    const char *const texts[] = {backend->device, device->vendor_driver, device->features};
    for (size_t i = 0; i < CRIA_COUNT(texts); i++) mark(ov, texts[i], strlen(texts[i]));
    const int numbers[] = {backend->threads, target->options.requantize, device->driver->revision};
    mark(ov, numbers, sizeof numbers);
    return CRIA_OK;
}

/* Of the graphs that prompts wait for, the narrowest sets the pace. */
static void tell_shapes(cria_openvino *ov)
{
    int least = 1, most = ov->tile;
    for (const ov_run *run = ov->runs; run < ov->runs + ov->n_runs; run++) {
        least = CRIA_MAX(least, ov_narrowest(run));
        if (run->need == CRIA_NEED_ALL) most = CRIA_MIN(most, run->most);
    }
    const char *device = ov->target.device.name;
    cria_error news;
    if (most == 1)
        cria_error_add(&ov->backend.notice,
                       "%s computes one token at a time, since a batch would change replies, so "
                       "prompts are no faster than replies",
                       device);
    if (least >= most) cria_error_set(&news, "on %s, each step computes %d tokens", device, least);
    else cria_error_set(&news, "on %s, a step computes %d to %d tokens", device, least, most);
    if (cria_ov_has_one_shape(&ov->target))
        cria_error_add(&news, "every token pays for the whole context of %d, which -c sets",
                       ov->target.options.max_context);
    cria_progress_tell(ov->target.options.progress, news.message);
}

/* A graph's XML has all its sizes, and so the context of a device with one shape. */
cria_status cria_ov_load(cria_openvino *ov, cria_error *err)
{
    CRIA_TRY(describe(ov, err));
    for (const ov_run *run = ov->runs; run < ov->runs + ov->n_runs; run++) {
        mark(ov, run->ir.layers.data, run->ir.layers.size);
        mark(ov, run->ir.edges.data, run->ir.edges.size);
    }
    CRIA_TRY(cria_ov_prepare_runs(ov, err));
    for (const ov_run *run = ov->runs; run < ov->runs + ov->n_runs; run++)
        mark(ov, (const int[]){run->shapes, run->most}, 2 * sizeof(int));
    tell_shapes(ov);
    return CRIA_OK;
}
