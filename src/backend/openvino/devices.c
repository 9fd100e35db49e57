/* Lists the devices that OpenVINO reaches, and says why one may be missing. */
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "backend/openvino/target.h"
#include "base/cpu.h"
#include "base/os/memory.h"

#define SET(field, ...) (void)snprintf(field, sizeof(field), __VA_ARGS__)

static const struct plugin {
    const char *name, *remedy;
    const char *memory, *features[3], *versions[3]; /* Properties, where it has them. */
} plugins[] = {
    [CRIA_OV_CPU] = {"OpenVINO.CPU", "its plug-in cannot be loaded, so install OpenVINO again",
                     .features = {"OPTIMIZATION_CAPABILITIES"}},
    [CRIA_OV_GPU] = {"OpenVINO.GPU",
                     "it needs an Intel GPU, Intel's OpenCL runtime (intel-opencl-icd), and access "
                     "to /dev/dri, usually through the group `render`",
                     "GPU_DEVICE_TOTAL_MEM_SIZE",
                     {"DEVICE_ARCHITECTURE", "GPU_EXECUTION_UNITS_COUNT"},
                     {"GPU_DRIVER_VERSION"}},
    [CRIA_OV_NPU] =
        {"OpenVINO.NPU",
         "it needs an Intel NPU, the kernel's module intel_vpu, Intel's linux-npu-driver "
         "with Level Zero, and access to /dev/accel, usually through the group `render`",
         "NPU_DEVICE_TOTAL_MEM_SIZE",
         {"DEVICE_ARCHITECTURE", "NPU_MAX_TILES"},
         {"NPU_DRIVER_VERSION", "NPU_COMPILER_VERSION"}},
};

/* NULL for any other, such as a plug-in that only passes work on. */
static const struct plugin *plugin_of(const char *device)
{
    for (const struct plugin *p = plugins; p < plugins + CRIA_COUNT(plugins); p++)
        if (strncasecmp(device, p->name, strlen(p->name)) == 0) return p;
    return NULL;
}

cria_ov_target cria_ov_target_of(const cria_device *device, const cria_backend_options *options)
{
    const cria_ov_plugin plugin = (cria_ov_plugin)(plugin_of(device->name) - plugins);
    cria_ov_target target = {.device = *device, .plugin = plugin, .options = *options};
    if (options->kernel_folder && !*options->kernel_folder) target.options.kernel_folder = NULL;
    return target;
}

const char *cria_ov_remedy(const char *device)
{
    const struct plugin *plugin = plugin_of(device);
    return plugin ? plugin->remedy : "OpenVINO's are OpenVINO.CPU, OpenVINO.GPU and OpenVINO.NPU";
}

typedef struct property {
    char text[128];
} property;

/* Empty if the device has none. */
static property ask(const cria_ov_api *api, const char *device, const char *key)
{
    property found = {""};
    char *text;
    if (!key || api->get_property(api->core, device, key, &text)) return found;
    SET(found.text, "%s", text);
    api->free_text(text);
    return found;
}

static void add_properties(cria_error *list, const cria_ov_api *api, const char *device,
                           const char *const *keys)
{
    for (; *keys; keys++) {
        const property found = ask(api, device, *keys);
        if (*found.text) cria_error_add(list, "%s %s", *keys, found.text);
    }
}

/* By it, a GPU that -dev also names under Vulkan is known. The CPU has none, and goes by its name.
 */
static void read_uuid(cria_device *device, const char *digits)
{
    memcpy(device->uuid, device->name, sizeof device->uuid);
    if (strlen(digits) != 2 * sizeof device->uuid) return;
    for (uint8_t *byte = device->uuid; *digits; digits += 2)
        *byte++ = (uint8_t)strtoul((char[]){digits[0], digits[1], 0}, NULL, 16);
}

/* OpenVINO does not say what other programs have taken of a card. */
static void describe(cria_device *device, const cria_ov_api *api, const char *name)
{
    const struct plugin *plugin = plugin_of(device->name);
    const cria_ov_target target = cria_ov_target_of(device, &(cria_backend_options){0});
    const bool discrete = strcmp(ask(api, name, "DEVICE_TYPE").text, "discrete") == 0;
    device->kind = target.plugin == CRIA_OV_CPU ? CRIA_DEVICE_SOFTWARE
                   : discrete                   ? CRIA_DEVICE_DISCRETE
                                                : CRIA_DEVICE_INTEGRATED;
    const uint64_t own = strtoull(ask(api, name, plugin->memory).text, NULL, 10);
    device->total = own ? own : cria_memory_available();
    device->free = discrete ? device->total : CRIA_MIN(device->total, cria_memory_available());
    device->differs = "computes with OpenVINO's kernels";
    device->in_f16 = cria_ov_computes_in_f16(&target);
    device->pads_context = cria_ov_has_one_shape(&target);

    read_uuid(device, ask(api, name, "DEVICE_UUID").text);
    SET(device->description, "%s", ask(api, name, "FULL_DEVICE_NAME").text);
    cria_error driver = {""}, features = {""};
    cria_error_add(&driver, "OpenVINO %s", api->build);
    add_properties(&driver, api, name, plugin->versions);
    SET(device->vendor_driver, "%s", driver.message);
    add_properties(&features, api, name, plugin->features);
    if (target.plugin == CRIA_OV_CPU)
        cria_error_add(&features, "instruction sets %#x", cria_cpu_features());
    SET(device->features, "%.*s", (int)sizeof device->features - 1, features.message);
}

cria_status cria_ov_list(cria_gpus *found, cria_error *err)
{
    const cria_ov_api *api;
    ov_names names;
    CRIA_TRY(cria_ov_api_open(&api, found->openvino_folder, err));
    if (api->list(api->core, &names))
        return cria_ov_fail(api, "OpenVINO cannot list its devices", err);
    for (size_t i = 0; i < names.count && found->count < CRIA_MAX_DEVICES; i++) {
        cria_device *device = &found->list[found->count];
        SET(device->name, "OpenVINO.%s", names.list[i]);
        if (!plugin_of(device->name)) continue;
        describe(device, api, names.list[i]);
        found->count++;
    }
    api->free_list(&names);
    return CRIA_OK;
}
