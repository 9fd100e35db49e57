/* Finds kernels in the embedded code, and loads each file's when one of them is first wanted. */
#include <assert.h>
#include <stdio.h>
#include <string.h>
#include <xxhash.h>

#include "backend/cuda/device.h"
#include "base/memory.h"

/* At NVIDIA, more shared memory than the usual must be asked for, by this attribute. */
enum { USUAL_SHARED = 48 << 10, MOST_SHARED_ATTRIBUTE = 8 };

uint64_t cria_cuda_hash_kernels(cria_vendor vendor, uint64_t seed)
{
    for (const cria_module_image *image = cria_cuda_images_of(vendor)->modules; image->name;
         image++)
        seed = XXH3_64bits_withSeed(image->start, (size_t)(image->end - image->start), seed);
    return seed;
}

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

/* That of the longest name that fits, and of those the newest that the device runs. */
static int load_module(cria_gpu_device *d, const char *kernel, void **out)
{
    const cria_module_image *images = cria_cuda_images_of(d->cu.vendor)->modules, *best = NULL;
    for (const cria_module_image *image = images; image->name; image++)
        if (starts_with(kernel, image->name) && image->sm <= d->architecture &&
            (!best || strlen(image->name) >= strlen(best->name)))
            best = image;
    if (!best) return CUDA_NOT_FOUND;
    assert(best - images < CUDA_MODULES);
    *out = d->modules[best - images];
    if (!*out) CUDA_TRY(d->cu.load_module(out, best->start));
    d->modules[best - images] = *out;
    return 0;
}

static int find_kernel(cria_gpu_device *d, const char *name, cria_code kernel)
{
    void *module;
    char symbol[128];
    uint32_t shape[2];
    cria_address address;
    size_t size;
    (void)snprintf(symbol, sizeof symbol, "%s_shape", name);
    CUDA_TRY(cria_cuda_use(d));
    CUDA_TRY(load_module(d, name, &module));
    CUDA_TRY(d->cu.find_function(&kernel->function, module, name));
    CUDA_TRY(d->cu.find_variable(&address, &size, module, symbol));
    CUDA_TRY(cria_cuda_queues.read(d, shape, address, sizeof shape));
    kernel->threads = shape[0];
    kernel->shared = shape[1];
    if (!d->cu.set_attribute || kernel->shared <= USUAL_SHARED) return 0;
    return d->cu.set_attribute(kernel->function, MOST_SHARED_ATTRIBUTE, (int)kernel->shared);
}

int cria_cuda_compile(cria_gpu_device *d, const cria_variant *variant, cria_code *out)
{
    *out = cria_alloc(1, sizeof **out);
    return *out ? find_kernel(d, variant->name, *out) : CUDA_NO_MEMORY;
}

void cria_cuda_release_kernel(cria_gpu_device *d, cria_code code)
{
    (void)d;
    cria_free(code);
}
