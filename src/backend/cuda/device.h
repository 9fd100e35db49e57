/* An open device of either vendor, and its calls of gpu/device.h. */
#pragma once

#include "backend/cuda/api.h"
#include "backend/cuda/code.h"

enum { CUDA_MODULES = 64 };

struct cria_gpu_code {
    void *function;
    uint32_t threads, shared;
};

enum { CUDA_PEERS = 64, CUDA_BOUNCE = 1 << 20 };

/* What is known of the route from another device. */
typedef struct cuda_route {
    bool tried, reached;
    bool spoils;      /* Copies that the driver makes arrive wrong. */
    uint64_t checked; /* The largest that has been seen to arrive whole. */
} cuda_route;

struct cria_gpu_mark {
    void *event;
    cria_mark next;
};

struct cria_gpu_device {
    cria_cuda cu;
    cuda_context context;
    int architecture;
    void *stream, *uploads; /* The two queues. */
    /* HIP refuses a blocking copy while any stream captures, and an event while its own does. So
     * that other threads can use both, reading and capturing have streams of their own. */
    void *reads, *captures;
    cria_mark marks;
    struct cuda_team *team; /* If it has all of a shard's gathers. */
    cuda_route routes[CUDA_PEERS];
    char bounce[2][CUDA_BOUNCE];
    bool borrows;             /* The machine's memory serves as its own, once that is full. */
    cria_staged *allocations; /* Those on the device have no `data`. */
    size_t n_allocations, allocation_capacity;
    void *modules[CUDA_MODULES]; /* As the images are listed. */

    void *graphs[CRIA_GPU_REPLAYS];
    bool cannot_capture;
};

static inline int cria_cuda_use(const cria_gpu_device *d)
{
    return cria_cuda_enter(&d->cu, &d->context);
}

static inline const cria_gpu_images *cria_cuda_images_of(cria_vendor vendor)
{
    return vendor == CRIA_AMD ? &cria_hip_images : &cria_cuda_images;
}

extern const struct cria_gpu_op cria_cuda_gather;
extern const struct cria_product_calls cria_cuda_products;
extern const struct cria_attention_calls cria_cuda_attention;

/* list.c */
cria_status cria_cuda_list(cria_gpus *found, cria_vendor vendor, cria_error *err);

/* memory.c */
void cria_cuda_find_set_aside(cria_device *device); /* Once its `free` is known. */
cria_address cria_cuda_allocate(cria_gpu_device *d, uint64_t size);
int cria_cuda_allocate_staging(cria_gpu_device *d, size_t size, cria_staged *out);
void cria_cuda_release(cria_gpu_device *d, cria_address address);
void cria_cuda_release_all(cria_gpu_device *d);

/* modules.c */
uint64_t cria_cuda_hash_kernels(cria_vendor vendor, uint64_t seed);
int cria_cuda_compile(cria_gpu_device *d, const cria_variant *variant, cria_code *out);
void cria_cuda_release_kernel(cria_gpu_device *d, cria_code code);

/* stream.c */
int cria_cuda_launch(cria_gpu_device *d, cria_gpu_run *run, int first, int end);
bool cria_cuda_capture(cria_gpu_device *d, int replay, cria_gpu_run *run, int count);
int cria_cuda_replay(cria_gpu_device *d, int replay);
int cria_cuda_forget(cria_gpu_device *d, int replay);
int cria_cuda_copy(cria_gpu_device *d, cria_address to, cria_address from, uint64_t size);
int cria_cuda_clear(cria_gpu_device *d, cria_address address, uint64_t size);
int cria_cuda_submit(cria_gpu_device *d);
int cria_cuda_wait(cria_gpu_device *d);

/* queues.c */
extern const cria_queue_calls cria_cuda_queues;
int cria_cuda_open_streams(cria_gpu_device *d);
void cria_cuda_close_streams(cria_gpu_device *d); /* With their marks. */
int cria_cuda_copy_on(const cria_gpu_device *d, void *stream, cria_address to, cria_address from,
                      uint64_t size);

/* peers.c */
int cria_cuda_copy_from(cria_gpu_device *d, cria_address to, cria_gpu_device *peer,
                        cria_address from, uint64_t size, bool *spoils);
/* Lets the device's kernels and copies into the peer's memory, if that can be done. */
bool cria_cuda_reach(cria_gpu_device *d, const cria_gpu_device *peer);
