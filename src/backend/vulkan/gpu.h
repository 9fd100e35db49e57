/* An open device: its memory, its kernels and one stream of commands. It knows nothing of plans.
 *
 * Errors are sticky. After the first, every function does nothing, so a caller writes its commands
 * straight down and looks at the status once. A zeroed cria_gpu has no device. It does nothing
 * either, but counts the memory that is asked of it, which is how a plan is measured. */
#pragma once

#include "backend/vulkan/loader.h"

enum {
    CRIA_STAGING_SIZE = 32 << 20, /* Host memory that both sides reach. */
    CRIA_GPU_CONSTANTS = 10,
    CRIA_GPU_DOWNLOADS = 64,
};

typedef uint64_t cria_address;

typedef struct cria_allocation {
    VkBuffer buffer;
    VkDeviceMemory memory;
    cria_address address;
    uint64_t size;
    uint32_t heap;
} cria_allocation;

/* The build makes one from each file in shaders/. */
typedef struct cria_shader {
    const char *name;
    const uint32_t *words;
    size_t size;
} cria_shader;

extern const cria_shader *const cria_shaders[]; /* Ends in NULL. */

/* A shader with its specialization constants, which are numbered from 0. */
typedef struct cria_variant {
    const cria_shader *shader;
    uint32_t constants[CRIA_GPU_CONSTANTS];
    bool full_subgroups;
} cria_variant;

typedef VkPipeline cria_kernel;

typedef struct cria_grid {
    uint64_t x, y, z; /* Workgroups. */
} cria_grid;

typedef struct cria_staged {
    void *data;
    cria_address address;
} cria_staged;

typedef struct cria_gpu {
    cria_status status;
    cria_error error;
    cria_device info;
    cria_loader vk;
    VkDevice device;
    VkPhysicalDeviceProperties properties;
    VkPhysicalDeviceMemoryProperties memory;
    uint64_t largest_allocation;

    cria_allocation *allocations;
    size_t n_allocations, allocation_capacity;
    uint64_t taken, expected; /* By cria_gpu_take: so far, and what to allocate ahead for. */
    cria_address next, end;   /* What is left of its latest allocation. */

    VkPipelineLayout layout;
    VkPipelineCache cache;
    struct cria_compiled {
        cria_variant variant;
        cria_kernel kernel;
    } * compiled;
    size_t n_compiled, compiled_capacity, cached_size;

    /* One command buffer is recorded while the other runs. */
    VkQueue queue;
    VkCommandPool pool;
    VkCommandBuffer commands[2];
    VkFence fences[2];
    bool running[2], recording, barrier_due;
    int current;
    uint64_t work, barriers; /* Multiply-adds since the last submission; all barriers so far. */

    cria_staged staging;
    size_t staged;
    struct cria_download {
        void *to;
        const void *from;
        size_t size;
    } downloads[CRIA_GPU_DOWNLOADS];
    int n_downloads;
} cria_gpu;

static inline bool cria_gpu_works(const cria_gpu *gpu)
{
    return gpu->device && gpu->status == CRIA_OK;
}

/* device.c */

void cria_gpu_open(cria_gpu *gpu, const cria_device *device);
void cria_gpu_close(cria_gpu *gpu);
void cria_gpu_fail(cria_gpu *gpu, cria_status status, const char *format, ...) CRIA_PRINTF(3);
bool cria_gpu_check(cria_gpu *gpu, VkResult result, const char *doing);
bool cria_gpu_got(cria_gpu *gpu, bool host_memory); /* Fails, as out of memory, if that is false. */
cria_status cria_gpu_status(const cria_gpu *gpu, cria_error *err);

/* memory.c */

/* A whole allocation. Returns 0, and leaves the status alone, if the device has no room. */
cria_address cria_gpu_allocate(cria_gpu *gpu, uint64_t size);
void cria_gpu_release(cria_gpu *gpu, cria_address address);
void cria_gpu_open_staging(cria_gpu *gpu);
const cria_allocation *cria_gpu_locate(const cria_gpu *gpu, cria_address address);

/* Memory that lasts until the device closes, aligned to 256 bytes. Never 0. */
cria_address cria_gpu_take(cria_gpu *gpu, uint64_t size);
cria_address cria_gpu_constant(cria_gpu *gpu, const void *data, size_t size); /* 0 for NULL. */

/* kernels.c. `folder` keeps compiled kernels between runs, and may be NULL. */

void cria_gpu_load_kernels(cria_gpu *gpu, const char *folder);
void cria_gpu_save_kernels(cria_gpu *gpu, const char *folder);
cria_kernel cria_gpu_kernel(cria_gpu *gpu, cria_variant variant);

/* stream.c. Commands may overlap unless a barrier parts them. */

void cria_gpu_barrier(cria_gpu *gpu);
void cria_gpu_dispatch(cria_gpu *gpu, cria_kernel kernel, const void *arguments, size_t size,
                       cria_grid grid);
void cria_gpu_copy(cria_gpu *gpu, cria_address to, cria_address from, uint64_t size);
void cria_gpu_clear(cria_gpu *gpu, cria_address address, uint64_t size);

/* Submits what has been recorded once it adds up to enough work, lest the driver time out. */
void cria_gpu_count_work(cria_gpu *gpu, uint64_t multiplies);

/* Room in the staging memory, to be used by the very next commands. NULL data after a failure. */
cria_staged cria_gpu_stage(cria_gpu *gpu, size_t size);
/* Has `size` staged bytes copied to `to` when the stream next finishes. */
void cria_gpu_collect(cria_gpu *gpu, void *to, cria_staged from, size_t size);
void cria_gpu_upload(cria_gpu *gpu, cria_address to, const void *from, size_t size);
void cria_gpu_download(cria_gpu *gpu, void *to, cria_address from, size_t size);

/* Runs everything, and waits for it. */
void cria_gpu_finish(cria_gpu *gpu);
