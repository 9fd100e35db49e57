/* Prepares a plan for one of OpenVINO's devices. */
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

cria_status cria_ov_start(cria_openvino **out, const cria_ov_target *target, const cria_plan *plan,
                          cria_error *err)
{
    cria_openvino *ov = *out = cria_alloc(1, sizeof *ov);
    if (!ov) return cria_fail_memory(err);
    *ov = (cria_openvino){{&calls, .device = ov->target.device.name}, *target, plan};
    if (target->options.profile) {
        ov->backend.profile =
            cria_arena_alloc(&ov->arena, (size_t)plan->n_ops, sizeof *ov->backend.profile);
        if (!ov->backend.profile) return cria_fail_memory(err);
    }
    CRIA_TRY(cria_ov_place_states(ov, err));
    CRIA_TRY(cria_ov_cut(ov, err));
    CRIA_TRY(cria_ov_choose_factors(ov, err));
    for (ov_run *run = ov->runs; run < ov->runs + ov->n_runs; run++) {
        CRIA_TRY(cria_ov_translate(ov, run, err));
        ov->backend.memory.weights += run->ir.size;
    }
    return CRIA_OK;
}

cria_status cria_ov_load(cria_openvino *ov, cria_error *err)
{
    cria_backend *backend = &ov->backend;
    CRIA_TRY(cria_ov_prepare_runs(ov, err));
    bool goes_alone = false;
    for (ov_run *run = ov->runs; run < ov->runs + ov->n_runs; run++) {
        backend->layout = XXH3_64bits_withSeed(&run->shapes, sizeof run->shapes, backend->layout);
        goes_alone |= run->most == 1;
    }
    if (goes_alone)
        cria_error_add(&backend->notice,
                       "%s computes one token at a time, since a batch would change replies; "
                       "prompts are therefore no faster than replies",
                       backend->device);
    return CRIA_OK;
}
