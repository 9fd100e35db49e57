/* Lists Vulkan's devices, and gives them to the GPU layer. */
#include <stdio.h>
#include <string.h>

#include "backend/vulkan/device.h"
#include "base/os/system.h"

extern const cria_driver cria_vulkan_driver;

/* Discrete GPUs first, software last. */
static cria_status list(cria_gpus *gpus, cria_error *err)
{
    cria_loader vk;
    cria_device found[CRIA_MAX_DEVICES];
    uint8_t uuids[CRIA_MAX_DEVICES][VK_UUID_SIZE];
    const cria_status status = cria_loader_open(&vk, err);
    const int n_found = (int)vk.n_physical, first = gpus->count;
    for (int i = 0; i < n_found; i++) {
        cria_physical physical;
        cria_loader_describe(&vk, i, &found[i], &physical);
        memcpy(uuids[i], physical.uuid, VK_UUID_SIZE);
        for (int j = 0; j < i; j++)
            found[i].duplicate |= !found[j].lacks && memcmp(uuids[i], uuids[j], VK_UUID_SIZE) == 0;
    }
    cria_loader_close(&vk);

    for (unsigned kind = CRIA_DEVICE_DISCRETE; kind <= CRIA_DEVICE_SOFTWARE; kind++)
        for (cria_device *d = found; d < found + n_found && gpus->count < CRIA_MAX_DEVICES; d++) {
            if (d->kind != kind) continue;
            d->driver = &cria_vulkan_driver;
            (void)snprintf(d->name, sizeof d->name, "Vulkan%d", (uint8_t)(gpus->count - first));
            gpus->list[gpus->count++] = *d;
        }
    return status;
}

static cria_status open_backend(cria_backend **out, const cria_device *device,
                                const cria_plan *plan, const cria_backend_options *options,
                                cria_error *err)
{
    return cria_gpu_backend_open(out, &cria_vulkan_calls, device, plan, options, err);
}

const cria_driver cria_vulkan_driver = {"Vulkan",          cria_may_have_gpu, list,
                                        cria_gpu_supports, cria_gpu_measure,  open_backend};
