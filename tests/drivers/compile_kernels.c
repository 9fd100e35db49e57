/* compile_kernels MODEL.gguf...: opens each model on the first Vulkan device, which compiles all
 * the kernels that it needs. No matrix is read, and no kernel is checked or run. It names the
 * driver. */
#include <stdio.h>

#include "arch/arch.h"
#include "backend/gpu/gpu.h"
#include "model/model.h"

// NOLINTBEGIN(bugprone-reserved-identifier)
cria_staged __wrap_cria_gpu_stage(void);
void __wrap_cria_file_prefetch(void);

cria_staged __wrap_cria_gpu_stage(void)
{
    return (cria_staged){0};
}

void __wrap_cria_file_prefetch(void)
{
}
// NOLINTEND(bugprone-reserved-identifier)

static cria_status compile(const cria_device *device, const char *path, cria_error *err)
{
    const cria_type_info *cache = cria_type_find(CRIA_F16);
    const cria_backend_options options = {1, 512, 16384, cache, cache};
    cria_model *model;
    cria_backend *backend;
    CRIA_TRY(cria_model_open(&model, path, err));
    const cria_status status = cria_device_open(&backend, device, &model->plan, &options, err);
    if (status == CRIA_OK) backend->calls->close(backend);
    cria_model_close(model);
    return status;
}

int main(int argc, char **argv)
{
    static cria_gpus found;
    cria_error err = {"there is no device"};
    bool works =
        cria_gpus_add(&found, cria_gpu_driver_of("Vulkan"), &err) == CRIA_OK && found.count;
    if (works) puts(found.list->vendor_driver);
    for (int i = 1; i < argc && works; i++) works = compile(found.list, argv[i], &err) == CRIA_OK;
    if (!works) fprintf(stderr, "%s\n", err.message);
    return !works;
}
