/* Opens and closes a device, words its failures, and keeps its memory. */
#include "backend/gpu/gpu.h"

#include <stdio.h>

#include "backend/gpu/commands.h"
#include "backend/team.h"
#include "base/varargs.h"

void cria_gpu_fail(cria_gpu *gpu, cria_status status, const char *format, ...)
{
    if (gpu->status != CRIA_OK) return;
    gpu->status = status;
    *gpu->lost = true;
    CRIA_FORMAT(gpu->error.message, format);
}

static cria_status lack_memory(const cria_gpu *gpu, const char *doing, cria_error *err)
{
    return cria_fail(err, CRIA_NO_MEMORY,
                     "%s has no memory to %s; close what else uses it, or lower -ngl, -c or -ub",
                     gpu->info.name, doing);
}

void cria_gpu_fail_memory(cria_gpu *gpu, const char *doing)
{
    cria_error why;
    cria_gpu_fail(gpu, lack_memory(gpu, doing, &why), "%s", why.message);
}

cria_status cria_gpu_explain(const cria_gpu *gpu, int code, const char *doing, cria_error *err)
{
    const cria_fault fault = gpu->api->explain(gpu->device, code);
    char said[256];
    (void)snprintf(said, sizeof said, "%s error %d%s%s", gpu->info.driver->name, code,
                   fault.words ? ": " : "", fault.words ? fault.words : "");
    if (fault.kind == CRIA_FAULT_NO_MEMORY) return lack_memory(gpu, doing, err);
    if (fault.kind == CRIA_FAULT_LOST)
        return cria_fail(err, CRIA_IO,
                         "%s was lost (%s), as happens after a suspend, a driver's reset or a "
                         "time-out; start cria again, with a lower -ub if it recurs",
                         gpu->info.name, said);
    return cria_fail(err, CRIA_IO, "%s cannot %s (%s); update its driver, or use -dev none",
                     gpu->info.name, doing, said);
}

void cria_gpu_abandon(cria_gpu *gpu)
{
    cria_error why;
    cria_gpu_fail(gpu, cria_team_failure(&why), "%s", why.message);
}

bool cria_gpu_check(cria_gpu *gpu, int code, const char *doing)
{
    if (gpu->abandoned && *gpu->abandoned) cria_gpu_abandon(gpu);
    cria_error why;
    if (code) cria_gpu_fail(gpu, cria_gpu_explain(gpu, code, doing, &why), "%s", why.message);
    return gpu->status == CRIA_OK;
}

bool cria_gpu_allocated(cria_gpu *gpu, bool host_memory)
{
    if (!host_memory && gpu->status == CRIA_OK) gpu->status = cria_fail_memory(&gpu->error);
    return host_memory;
}

cria_status cria_gpu_status(const cria_gpu *gpu, cria_error *err)
{
    if (gpu->status != CRIA_OK && err) *err = gpu->error;
    return gpu->status;
}

void cria_gpu_open(cria_gpu *gpu, const char *kernel_folder)
{
    const cria_gpu_calls *api = gpu->api = gpu->info.driver->gpu;
    gpu->run = cria_alloc(1, sizeof *gpu->run);
    if (!cria_gpu_allocated(gpu, gpu->run) || !gpu->run) return;
    gpu->run->row_threads = api->row_threads;
    if (gpu->info.lacks)
        cria_gpu_fail(gpu, CRIA_BAD_INPUT, "%s lacks %s; %s, or use -dev none", gpu->info.name,
                      gpu->info.lacks, gpu->info.remedy ? gpu->info.remedy : "update its driver");
    else if (cria_gpu_check(gpu, api->open(&gpu->device, &gpu->largest, &gpu->info, kernel_folder),
                            "start"))
        cria_gpu_open_banks(gpu);
    for (int i = 0; i < 2; i++) gpu->paces[i] = cria_gpu_mark_new(gpu, false);
}

void cria_gpu_close(cria_gpu *gpu)
{
    cria_free(gpu->run);
    if (!gpu->device) return;
    gpu->api->wait(gpu->device);
    cria_gpu_release_kernels(gpu);
    gpu->api->close(gpu->device);
}

cria_address cria_gpu_take(cria_gpu *gpu, uint64_t size)
{
    size = CRIA_ROUND_UP(CRIA_MAX(size, 1), CRIA_GPU_ALIGNMENT);
    const uint64_t coming = gpu->expected - CRIA_MIN(gpu->taken, gpu->expected);
    gpu->taken += size;
    if (cria_gpu_works(gpu) && size > gpu->end - gpu->next) {
        const uint64_t slab = CRIA_MAX(size, CRIA_MIN(coming, CRIA_GPU_SLAB));
        gpu->next = gpu->api->allocate(gpu->device, slab);
        gpu->end = gpu->next + slab;
        if (!gpu->next) cria_gpu_fail_memory(gpu, "hold the model");
    }
    if (!cria_gpu_works(gpu)) return CRIA_GPU_ALIGNMENT;
    gpu->next += size;
    return gpu->next - size;
}

cria_address cria_gpu_constant(cria_gpu *gpu, const void *data, size_t size)
{
    if (!data) return 0;
    const cria_address address = cria_gpu_take(gpu, size);
    cria_gpu_upload(gpu, address, data, size);
    return address;
}
