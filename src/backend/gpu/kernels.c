/* A device's kernels, each of which is compiled once. */
#include <string.h>

#include "backend/gpu/commands.h"
#include "backend/gpu/gpu.h"

static bool is_same(const cria_variant *a, const cria_variant *b)
{
    return strcmp(a->name, b->name) == 0 && a->plain == b->plain && a->lanes == b->lanes &&
           memcmp(a->constants, b->constants, sizeof a->constants) == 0;
}

/* A row job only adds to what "rows" will be compiled for. */
static bool add_row_job(cria_gpu *gpu, struct cria_gpu_kernel *kernel)
{
#define NAME(name, arguments) #name,
    static const char *const names[] = {GPU_ROW_KINDS(NAME)};
    uint32_t kind = 0;
    while (kind < CRIA_COUNT(names) && strcmp(kernel->variant.name, names[kind]) != 0) kind++;
    if (kind == CRIA_COUNT(names)) return false;
    kernel->form = CRIA_GPU_ROWS;
    kernel->kind = kind;
    gpu->rows.name = "rows";
    gpu->rows.constants[0] |= 1u << kind;
    if (kind == GPU_ROW_store) gpu->rows.constants[1] |= 1u << kernel->variant.constants[0];
    gpu->rows.plain |= kernel->variant.plain;
    gpu->rows_changed = true;
    return true;
}

cria_kernel cria_gpu_kernel(cria_gpu *gpu, cria_variant variant)
{
    if (!cria_gpu_works(gpu)) return NULL;
    variant.plain |= gpu->plain && gpu->info.driver->compiles_late;
    for (cria_kernel kernel = gpu->kernels; kernel; kernel = kernel->next)
        if (is_same(&kernel->variant, &variant)) return kernel;
    struct cria_gpu_kernel *added = cria_alloc(1, sizeof *added);
    if (!cria_gpu_allocated(gpu, added) || !added) return NULL;
    *added = (struct cria_gpu_kernel){.variant = variant, .next = gpu->kernels};
    gpu->kernels = added;
    if (add_row_job(gpu, added)) return added;
    added->form = strncmp(variant.name, "few", 3) == 0 ? CRIA_GPU_FEW : CRIA_GPU_ALONE;
    if (!cria_gpu_check(gpu, gpu->api->compile(gpu->device, &variant, &added->code), "compile it"))
        cria_error_prefix(&gpu->error, "kernel %s: ", variant.name);
    return added;
}

void cria_gpu_compile_rows(cria_gpu *gpu)
{
    if (!gpu->rows_changed) return;
    gpu->rows_changed = false;
    cria_kernel rows = cria_gpu_kernel(gpu, gpu->rows);
    if (rows) gpu->run->rows = rows->code;
}

void cria_gpu_release_kernels(cria_gpu *gpu)
{
    for (struct cria_gpu_kernel *kernel; (kernel = gpu->kernels); cria_free(kernel)) {
        gpu->kernels = kernel->next;
        gpu->api->release_kernel(gpu->device, kernel->code);
    }
}
