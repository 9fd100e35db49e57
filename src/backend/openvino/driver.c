/* The driver: what OpenVINO's devices can be given, and the way to a back end on one. */
#include "backend/openvino/translate.h"
#include "base/cpu.h"

/* The CPU's plug-in changes kernels when four rows choose an expert, so that tokens would change
 * each other's bits. A step is also too short for its tokens to share an expert's weights. */
static bool is_for_experts(const cria_op *op)
{
    return op->kind == CRIA_OP_ROUTE || cria_has_experts(op);
}

static bool supports(const cria_device *device, const cria_plan *plan, const cria_op *op,
                     const cria_backend_options *options, cria_error *why)
{
    const cria_ov_target target = cria_ov_target_of(device, options);
    const cria_ov_op *kind = cria_ov_ops[op->kind];
    const char *lacks = NULL;
    if (op->draft) lacks = "draft heads";
    else if (is_for_experts(op)) lacks = "experts";
    else if (cria_ov_computes_in_f16(&target) && cria_ov_meets_squares(plan, op))
        lacks = "sums of squares, which outgrow an f16";
    else if (kind && kind->refuse) lacks = kind->refuse(plan, op, options);
    else if (!kind && !cria_ov_is_for_host(op)) lacks = cria_op_name(op->kind);
    if (lacks) cria_error_set(why, "has no op for %s", lacks);
    return !lacks;
}

static cria_status measure(cria_device_needs *out, const cria_device *device, const cria_plan *plan,
                           const cria_backend_options *options, cria_error *err)
{
    const cria_ov_target target = cria_ov_target_of(device, options);
    cria_openvino *ov = NULL;
    const cria_status status = cria_ov_start(&ov, &target, plan, err);
    if (status == CRIA_OK) *out = cria_ov_needs(ov);
    if (ov) ov->backend.calls->close(&ov->backend);
    return status;
}

static cria_status open_device(cria_backend **out, const cria_device *device, const cria_plan *plan,
                               const cria_backend_options *options, cria_error *err)
{
    cria_ov_target target = cria_ov_target_of(device, options);
    cria_openvino *ov = NULL;
    if (!options->threads) target.options.threads = cria_cpu_cores();
    CRIA_TRY(cria_ov_api_open(&target.api, NULL, err));
    cria_status status = cria_ov_start(&ov, &target, plan, err);
    cria_ov_api_hold();
    if (status == CRIA_OK) status = cria_ov_load(ov, err);
    cria_ov_api_let_go();
    if (status == CRIA_OK) *out = &ov->backend;
    else if (ov) ov->backend.calls->close(&ov->backend);
    return status;
}

/* The kernels are OpenVINO's, whose build is part of a device's `vendor_driver`. */
static uint64_t hash_kernels(uint64_t seed)
{
    return seed;
}

const cria_driver cria_openvino_driver = {
    "OpenVINO",         .list = cria_ov_list, .remedy = cria_ov_remedy,     .supports = supports,
    .measure = measure, .open = open_device,  .hash_kernels = hash_kernels, .is_foreign = true,
};
