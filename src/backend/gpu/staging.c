/* The host's memory through which values pass, and the waits that make it free again. */
#include <string.h>

#include "backend/gpu/gpu.h"

void cria_gpu_open_banks(cria_gpu *gpu)
{
    cria_staged all = {0};
    const size_t size = CRIA_COUNT(gpu->banks) * CRIA_STAGING_SIZE;
    if (!cria_gpu_check(gpu, gpu->api->allocate_staging(gpu->device, size, &all), "start")) return;
    for (size_t i = 0; i < CRIA_COUNT(gpu->banks); i++) {
        const size_t at = i * CRIA_STAGING_SIZE;
        gpu->banks[i].memory = (cria_staged){(char *)all.data + at, all.address + at};
        gpu->banks[i].done = cria_gpu_mark_new(gpu, false);
    }
}

static void empty(const cria_gpu *gpu, cria_gpu_bank *bank)
{
    for (int i = 0; i < bank->n_downloads && cria_gpu_works(gpu); i++)
        memcpy(bank->downloads[i].to, bank->downloads[i].from, bank->downloads[i].size);
    bank->n_downloads = 0;
    bank->batch = bank->staged = bank->uploaded = 0;
}

void cria_gpu_finish(cria_gpu *gpu)
{
    if (cria_gpu_submit(gpu)) cria_gpu_check(gpu, gpu->api->wait(gpu->device), "run");
    empty(gpu, &gpu->banks[!gpu->bank]);
    empty(gpu, &gpu->banks[gpu->bank]);
}

static void await_bank(cria_gpu *gpu, cria_gpu_bank *bank)
{
    cria_gpu_await(gpu, bank->done);
    empty(gpu, bank);
}

/* It changes only when it must, since the addresses in it are part of a replay. */
static cria_gpu_bank *open_bank(cria_gpu *gpu)
{
    if (gpu->banks[gpu->bank].batch) gpu->bank = !gpu->bank;
    cria_gpu_bank *bank = &gpu->banks[gpu->bank];
    if (bank->batch) await_bank(gpu, bank);
    return bank;
}

void cria_gpu_start_batch(cria_gpu *gpu)
{
    cria_gpu_bank *bank = open_bank(gpu);
    cria_gpu_submit(gpu);
    cria_gpu_mark(gpu, CRIA_QUEUE_WORK, bank->done);
    bank->batch = ++gpu->started;
}

/* A batch that no bank names has been waited for already, to make room. */
void cria_gpu_collect_batch(cria_gpu *gpu)
{
    if (gpu->collected == gpu->started) {
        cria_gpu_finish(gpu);
        return;
    }
    gpu->collected++;
    for (cria_gpu_bank *bank = gpu->banks; bank < gpu->banks + CRIA_COUNT(gpu->banks); bank++)
        if (bank->batch == gpu->collected) await_bank(gpu, bank);
}

/* Uploads are cut from the end, so that their sizes do not shift the addresses that kernels get. */
static cria_staged stage(cria_gpu *gpu, size_t size, bool at_end)
{
    cria_gpu_bank *bank = open_bank(gpu);
    if (size > CRIA_STAGING_SIZE)
        cria_gpu_fail(gpu, CRIA_BAD_MODEL, "the model's rows are too wide for %s; use -dev none",
                      gpu->info.name);
    if (size > CRIA_STAGING_SIZE - bank->staged - bank->uploaded ||
        bank->n_downloads == CRIA_GPU_DOWNLOADS)
        cria_gpu_finish(gpu);
    if (!cria_gpu_works(gpu)) return (cria_staged){0};
    size = CRIA_ROUND_UP(size, CRIA_GPU_ALIGNMENT);
    *(at_end ? &bank->uploaded : &bank->staged) += size;
    const size_t at = at_end ? CRIA_STAGING_SIZE - bank->uploaded : bank->staged - size;
    return (cria_staged){(char *)bank->memory.data + at, bank->memory.address + at};
}

cria_staged cria_gpu_stage(cria_gpu *gpu, size_t size)
{
    return stage(gpu, size, false);
}

void cria_gpu_read_back(cria_gpu *gpu, void *to, cria_staged from, size_t size)
{
    cria_gpu_bank *bank = &gpu->banks[gpu->bank];
    if (from.data)
        bank->downloads[bank->n_downloads++] = (struct cria_download){to, from.data, size};
}

void cria_gpu_upload(cria_gpu *gpu, cria_address to, const void *from, size_t size)
{
    for (size_t at = 0; at < size; at += CRIA_STAGING_SIZE) {
        const size_t piece = CRIA_MIN(size - at, CRIA_STAGING_SIZE);
        const cria_staged staged = stage(gpu, piece, true);
        if (!staged.data) return;
        memcpy(staged.data, (const char *)from + at, piece);
        cria_gpu_copy(gpu, to + at, staged.address, piece);
    }
}

void cria_gpu_download(cria_gpu *gpu, void *to, cria_address from, size_t size)
{
    for (size_t at = 0; at < size; at += CRIA_STAGING_SIZE) {
        const size_t piece = CRIA_MIN(size - at, CRIA_STAGING_SIZE);
        const cria_staged staged = cria_gpu_stage(gpu, piece);
        cria_gpu_copy(gpu, staged.address, from + at, piece);
        cria_gpu_read_back(gpu, (char *)to + at, staged, piece);
    }
}
