#include "backend/openvino/plugin.h"

#include <stdio.h>

/* Keys and values in turn. All plug-ins aim at low latency unasked, with one stream. */
typedef struct properties {
    size_t count;
    char at[6][80];
} properties;

static properties properties_of(const cria_ov_target *target)
{
    /* With matrix units it would round a whole row to 8 bits, which one outlier ruins. */
    if (target->plugin == CRIA_OV_GPU)
        return (properties){2, {"DYNAMIC_QUANTIZATION_GROUP_SIZE", "0"}};
    /* A norm's squares would overflow f16. Rows would be taken for a batch, and run one by one. The
     * driver would keep a copy of the weights in a cache of its own. */
    if (target->plugin == CRIA_OV_NPU)
        return (properties){
            6,
            {"NPU_COMPILATION_MODE_PARAMS",
             "compute-layers-with-higher-precision=Sqrt,Power,ReduceMean,Add_RMSNorm",
             "NPU_BATCH_MODE", "COMPILER", "NPU_BYPASS_UMD_CACHING", "YES"}};
    /* It would take bf16 where the processor has that, and tie its threads to the first cores,
     * whatever else runs there. */
    properties p = {
        6,
        {"INFERENCE_PRECISION_HINT", "f32", "ENABLE_CPU_PINNING", "NO", "INFERENCE_NUM_THREADS"}};
    (void)snprintf(p.at[5], sizeof p.at[5], "%d", target->options.threads);
    return p;
}

bool cria_ov_plugin_compile(const cria_ov_target *target, cria_text xml, const void *constants,
                            size_t size, ov_compiled **out)
{
    const cria_ov_api *api = target->api;
    const properties p = properties_of(target);
    const ov_shape shape = {1, &(int64_t){(int64_t)size}};
    ov_tensor *tensor = NULL;
    ov_model *model = NULL;
    const bool ok = !api->wrap(OV_BYTES, shape, (void *)constants, &tensor) &&
                    !api->read(api->core, xml.data, xml.size, tensor, &model) &&
                    !api->compile(api->core, model, cria_ov_device_name(target), p.count, out,
                                  p.at[0], p.at[1], p.at[2], p.at[3], p.at[4], p.at[5]);
    api->free_model(model);
    api->free_tensor(tensor);
    return ok;
}

/* An import takes no properties. The CPU's plug-in still needs them, so they are set on the core,
 * which is ours while we hold the runtime. */
bool cria_ov_plugin_import(const cria_ov_target *target, const void *bytes, size_t size,
                           ov_compiled **out)
{
    const cria_ov_api *api = target->api;
    const char *device = cria_ov_device_name(target);
    const properties p = properties_of(target);
    bool ok = true;
    for (size_t i = 0; ok && target->plugin == CRIA_OV_CPU && i < p.count; i += 2)
        ok = !api->set_property(api->core, device, p.at[i], p.at[i + 1]);
    return ok && !api->import(api->core, bytes, size, device, out);
}

void cria_ov_plugin_describe(const cria_ov_target *target, cria_buffer *facts)
{
    const cria_device *device = &target->device;
    const properties p = properties_of(target);
    cria_buffer_printf(facts, "%s\n%s\n%s\n%s\n", device->name, device->description,
                       device->features, device->vendor_driver);
    cria_buffer_add(facts, p.at, sizeof p.at);
}
