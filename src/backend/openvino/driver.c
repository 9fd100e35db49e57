/* The devices that OpenVINO reaches. */
#include <stdio.h>
#include <string.h>

#include "backend/openvino/translate.h"
#include "base/cpu.h"

static cria_status list(cria_gpus *found, cria_error *err)
{
    const cria_ov_api *api;
    ov_names names;
    CRIA_TRY(cria_ov_api_open(&api, err));
    if (api->list(api->core, &names)) return cria_ov_fail(api, "cannot list devices", err);
    for (size_t i = 0; i < names.count && found->count < CRIA_MAX_DEVICES; i++) {
        cria_device *device = &found->list[found->count++];
        *device = (cria_device){.kind = CRIA_DEVICE_SOFTWARE, .differs = "rounds in its own way"};
        device->total = device->free = cria_memory_available();
        (void)snprintf(device->name, sizeof device->name, "OpenVINO.%s", names.list[i]);
    }
    api->free_list(&names);
    return CRIA_OK;
}

static cria_ov_target target_of(const cria_device *device, const cria_backend_options *options)
{
    cria_ov_target target = {.device = *device, .options = *options};
    const char *name = cria_ov_device_name(&target);
    target.plugin = *name == 'C' ? CRIA_OV_CPU : *name == 'G' ? CRIA_OV_GPU : CRIA_OV_NPU;
    if (!options->threads) target.options.threads = cria_cpu_cores();
    return target;
}

/* The CPU's plug-in changes kernels when four rows choose an expert, so that tokens would change
 * each other's bits. A step is also too short for its tokens to share an expert's weights. */
static bool is_for_experts(const cria_op *op)
{
    return op->kind == CRIA_OP_ROUTE || cria_has_experts(op);
}

static bool supports(const cria_device *device, const cria_plan *plan, const cria_op *op,
                     const cria_backend_options *options, cria_error *why)
{
    const cria_ov_target target = target_of(device, options);
    const cria_ov_op *kind = cria_ov_ops[op->kind];
    const char *lacks = NULL;
    if (op->draft) lacks = "draft heads";
    else if (is_for_experts(op)) lacks = "experts";
    else if (kind && kind->refuse) lacks = kind->refuse(&target, plan, op);
    else if (!kind && !cria_ov_is_for_host(op)) lacks = cria_op_name(op->kind);
    if (lacks) cria_error_set(why, "has no op for %s", lacks);
    return !lacks;
}

static cria_status measure(cria_device_needs *out, const cria_device *device, const cria_plan *plan,
                           const cria_backend_options *options, cria_error *err)
{
    const cria_ov_target target = target_of(device, options);
    cria_openvino *ov = NULL;
    const cria_status status = cria_ov_start(&ov, &target, plan, err);
    if (!ov) return status;
    *out = (cria_device_needs){ov->backend.memory.weights, ov->backend.memory.scratch,
                               .geometry = ov->backend.geometry};
    ov->backend.calls->close(&ov->backend);
    return status;
}

static cria_status open_device(cria_backend **out, const cria_device *device, const cria_plan *plan,
                               const cria_backend_options *options, cria_error *err)
{
    cria_ov_target target = target_of(device, options);
    cria_openvino *ov = NULL;
    CRIA_TRY(cria_ov_api_open(&target.api, err));
    cria_status status = cria_ov_start(&ov, &target, plan, err);
    if (status == CRIA_OK) status = cria_ov_load(ov, err);
    if (status == CRIA_OK) *out = &ov->backend;
    else if (ov) ov->backend.calls->close(&ov->backend);
    return status;
}

const cria_driver cria_openvino_driver = {"OpenVINO",           .list = list,
                                          .supports = supports, .measure = measure,
                                          .open = open_device,  .one_vendor = true};
