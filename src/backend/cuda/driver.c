/* The two drivers: they open and close devices. */
#include "backend/cuda/device.h"
#include "backend/cuda/team.h"
#include "backend/gpu/records/jobs.h"
#include "base/memory.h"

extern const cria_driver cria_rocm_driver;

static cria_vendor vendor_of(const cria_device *device)
{
    return device->driver == &cria_rocm_driver ? CRIA_AMD : CRIA_NVIDIA;
}

/* A device that is too full for a context has nothing free. An integrated one of NVIDIA's counts
 * the page cache as used, and is limited by the machine's memory alone. */
static bool hold(cria_device *device)
{
    cria_cuda cu;
    cuda_context context = {0};
    size_t available, total;
    if (cria_cuda_open(&cu, vendor_of(device), NULL) != CRIA_OK) return false;
    if (!cria_cuda_retain(&cu, &context, device->number) && !cu.get_free(&available, &total))
        device->free =
            cu.vendor == CRIA_NVIDIA && device->kind == CRIA_DEVICE_INTEGRATED ? total : available;
    cria_cuda_find_set_aside(device);
    return context.handle != NULL;
}

static void let_go(const cria_device *device)
{
    cria_cuda cu;
    int handle;
    if (cria_cuda_open(&cu, CRIA_NVIDIA, NULL) == CRIA_OK &&
        !cu.get_device(&handle, device->number))
        cu.release_context(handle);
}

static int open_device(cria_gpu_device **out, cria_grid *largest, const cria_device *info,
                       const char *kernel_folder)
{
    (void)kernel_folder;
    cria_gpu_device *d = *out = cria_alloc(1, sizeof *d);
    if (!d) return CUDA_NO_MEMORY;
    if (cria_cuda_open(&d->cu, vendor_of(info), NULL) != CRIA_OK) return CUDA_NOT_INITIALIZED;
    d->architecture = info->architecture;
    d->borrows = info->set_aside > 0;
    /* AMD counts a grid's threads in 32 bits. */
    *largest = (cria_grid){d->cu.vendor == CRIA_AMD ? UINT32_MAX / 1024 : INT32_MAX, UINT16_MAX,
                           UINT16_MAX};
    CUDA_TRY(cria_cuda_retain(&d->cu, &d->context, info->number));
    return cria_cuda_open_streams(d);
}

static void close_device(cria_gpu_device *d)
{
    const cria_cuda *cu = &d->cu;
    if (d->stream) {
        cria_cuda_use(d);
        if (d->team) cria_cuda_close_team(d);
        for (int i = 0; i < CRIA_GPU_REPLAYS; i++)
            if (d->graphs[i]) cu->destroy_replay(d->graphs[i]);
        cria_cuda_close_streams(d);
        for (int i = 0; i < CUDA_MODULES; i++)
            if (d->modules[i]) cu->unload_module(d->modules[i]);
    }
    cria_cuda_release_all(d);
    if (d->context.handle) cu->release_context(d->context.device);
    cria_free(d);
}

static cria_fault explain(const cria_gpu_device *d, int code)
{
    return cria_cuda_explain(d ? &d->cu : NULL, code);
}

#define DRIVER(id, title, language, vendor)                                                        \
    static bool id##_is_installed(void)                                                            \
    {                                                                                              \
        return cria_cuda_is_installed(vendor);                                                     \
    }                                                                                              \
    static cria_status id##_list(cria_gpus *found, cria_error *err)                                \
    {                                                                                              \
        return cria_cuda_list(found, vendor, err);                                                 \
    }                                                                                              \
    static uint64_t id##_hash_kernels(uint64_t seed)                                               \
    {                                                                                              \
        return cria_cuda_hash_kernels(vendor, seed);                                               \
    }                                                                                              \
    static const cria_gpu_calls id##_calls = {                                                     \
        .isa = (language),                                                                         \
        .row_threads = GPU_ROW_THREADS,                                                            \
        .explain = explain,                                                                        \
        .gather = &cria_cuda_gather,                                                               \
        .products = &cria_cuda_products,                                                           \
        .attention = &cria_cuda_attention,                                                         \
        .queues = &cria_cuda_queues,                                                               \
        .open = open_device,                                                                       \
        .close = close_device,                                                                     \
        .allocate = cria_cuda_allocate,                                                            \
        .allocate_staging = cria_cuda_allocate_staging,                                            \
        .release = cria_cuda_release,                                                              \
        .compile = cria_cuda_compile,                                                              \
        .release_kernel = cria_cuda_release_kernel,                                                \
        .launch = cria_cuda_launch,                                                                \
        .replay = cria_cuda_replay,                                                                \
        .copy = cria_cuda_copy,                                                                    \
        .clear = cria_cuda_clear,                                                                  \
        .submit = cria_cuda_submit,                                                                \
        .wait = cria_cuda_wait,                                                                    \
        .capture = cria_cuda_capture,                                                              \
        .forget = cria_cuda_forget,                                                                \
    };                                                                                             \
    const cria_driver cria_##id##_driver = {                                                       \
        .name = (title),                                                                           \
        .may_have_devices = id##_is_installed,                                                     \
        .list = id##_list,                                                                         \
        .supports = cria_gpu_supports,                                                             \
        .measure = cria_gpu_measure,                                                               \
        .open = cria_gpu_backend_open,                                                             \
        .gpu = &id##_calls,                                                                        \
        .hash_kernels = id##_hash_kernels,                                                         \
        .shares_experts = true,                                                                    \
        .one_vendor = true,                                                                        \
        .hold = hold,                                                                              \
        .let_go = let_go,                                                                          \
    }

DRIVER(cuda, "CUDA", "cuda", CRIA_NVIDIA);
DRIVER(rocm, "ROCm", "hip", CRIA_AMD);
