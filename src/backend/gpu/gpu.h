/* An open device: its memory, its kernels and one stream of commands. It knows nothing of plans.
 *
 * Errors are sticky. After the first, every function does nothing, so a caller writes its commands
 * straight down and looks at the status once. Before it is opened it does nothing either, but
 * counts the memory that is asked of it, which is how a plan is measured. */
#pragma once

#include "backend/gpu/device.h"

enum {
    CRIA_STAGING_SIZE = 32 << 20,
    CRIA_GPU_ALIGNMENT = 256,
    CRIA_GPU_SLAB = 1 << 30, /* Every device can allocate this much at once. */
    CRIA_GPU_DOWNLOADS = 64,
    CRIA_GPU_TIMED = 64, /* Launches that a profile has under way. */
};

/* Staging memory, and what is to be copied out of it once the device has got that far. */
typedef struct cria_gpu_bank {
    cria_staged memory;
    size_t staged, uploaded; /* What is in use at its start, and at its end. */
    struct cria_download {
        void *to;
        const void *from;
        size_t size;
    } downloads[CRIA_GPU_DOWNLOADS];
    int n_downloads;
    uint64_t batch; /* If not 0, it takes no more until this one, counted from 1, is done. */
    cria_mark done;
} cria_gpu_bank;

typedef struct cria_gpu_profile {
    cria_op_profile *ops; /* If not NULL, each step is charged here for its launches. */
    cria_mark marks[CRIA_GPU_TIMED + 1];
    double bytes, multiplies; /* The most in a second, if they were measured. */
} cria_gpu_profile;

/* Starts as zeros, with `info` and `lost`. */
typedef struct cria_gpu {
    cria_device info;
    bool *lost;                        /* Set at the first error. */
    const _Atomic uint64_t *abandoned; /* Optional. Unless 0, kernels have gone on with garbage. */
    cria_status status;
    cria_error error;
    const cria_gpu_calls *api;
    cria_gpu_device *device;
    cria_grid largest;
    bool peers_spoil;

    uint64_t taken, expected; /* By cria_gpu_take: so far, and what to allocate ahead for. */
    cria_address next, end;   /* What is left of its latest allocation. */

    struct cria_gpu_kernel *kernels;
    cria_variant rows; /* For the row jobs among them. */
    bool rows_changed;
    bool plain; /* The next variants all are. The caller sets it. */

    cria_gpu_run *run;
    cria_gpu_order order; /* Of the next dispatches. The caller sets it. */
    uint64_t unsubmitted; /* Multiply-adds. */
    uint64_t long_runs;
    cria_mark paces[2]; /* The host keeps within reach of these. */
    cria_gpu_profile profile;

    /* There are two, so that a batch can be recorded while the one before it runs. */
    cria_gpu_bank banks[2];
    int bank;
    uint64_t started, collected; /* Batches. */
} cria_gpu;

static inline bool cria_gpu_works(const cria_gpu *gpu)
{
    return gpu->device && gpu->status == CRIA_OK;
}

/* gpu.c */

void cria_gpu_open(cria_gpu *gpu, const char *kernel_folder);
void cria_gpu_close(cria_gpu *gpu);
void cria_gpu_fail(cria_gpu *gpu, cria_status status, const char *format, ...) CRIA_PRINTF(3);
void cria_gpu_fail_memory(cria_gpu *gpu, const char *doing); /* The device's own. */
/* Words an error code. It changes nothing, so any thread may call it. */
cria_status cria_gpu_explain(const cria_gpu *gpu, int code, const char *doing, cria_error *err);
void cria_gpu_abandon(cria_gpu *gpu); /* Since another of its team has failed. */
bool cria_gpu_check(cria_gpu *gpu, int code, const char *doing);
bool cria_gpu_allocated(cria_gpu *gpu, bool host_memory); /* Fails if that is false. */
cria_status cria_gpu_status(const cria_gpu *gpu, cria_error *err);

/* Aligned memory that lasts until the device closes. Never 0. */
cria_address cria_gpu_take(cria_gpu *gpu, uint64_t size);
cria_address cria_gpu_constant(cria_gpu *gpu, const void *data, size_t size); /* 0 for NULL. */

/* kernels.c */

cria_kernel cria_gpu_kernel(cria_gpu *gpu, cria_variant variant); /* Compiles each once. */
void cria_gpu_compile_rows(cria_gpu *gpu); /* For the row jobs so far. Or else dispatching does. */
void cria_gpu_release_kernels(cria_gpu *gpu);

/* stream.c. Within a step, neighbouring jobs of one form may overlap unless a barrier parts them.
 */

void cria_gpu_barrier(cria_gpu *gpu);
void cria_gpu_dispatch(cria_gpu *gpu, cria_kernel kernel, const void *arguments, size_t size,
                       cria_grid grid);
void cria_gpu_copy(cria_gpu *gpu, cria_address to, cria_address from, uint64_t size);
void cria_gpu_clear(cria_gpu *gpu, cria_address address, uint64_t size);

/* Says what the latest dispatch costs. Submissions are sized by that. */
void cria_gpu_count(cria_gpu *gpu, uint64_t bytes, uint64_t multiplies);
bool cria_gpu_end_run(cria_gpu *gpu); /* Hands the API the dispatches that were written down. */
bool cria_gpu_submit(cria_gpu *gpu);  /* Starts what has been recorded. */

/* profile.c */

void cria_gpu_open_profile(cria_gpu *gpu, bool with_peaks); /* Before it takes memory. */
int cria_gpu_time_run(cria_gpu *gpu); /* Starts the commands, and waits for them. */

/* staging.c */

void cria_gpu_open_banks(cria_gpu *gpu);
/* Room in the staging memory, to be used by the very next commands. NULL data after a failure. */
cria_staged cria_gpu_stage(cria_gpu *gpu, size_t size);
/* Has `size` staged bytes copied to `to` when this batch is collected, or sooner. */
void cria_gpu_read_back(cria_gpu *gpu, void *to, cria_staged from, size_t size);
void cria_gpu_upload(cria_gpu *gpu, cria_address to, const void *from, size_t size);
void cria_gpu_download(cria_gpu *gpu, void *to, cria_address from, size_t size);

void cria_gpu_start_batch(cria_gpu *gpu);   /* Once all of it has been recorded. */
void cria_gpu_collect_batch(cria_gpu *gpu); /* Waits for the oldest; or if none, finishes. */
/* Runs everything, and waits for it. */
void cria_gpu_finish(cria_gpu *gpu);

/* queues.c: cria_queue_calls. */

cria_mark cria_gpu_mark_new(cria_gpu *gpu, bool timed); /* NULL unless the device works. */
void cria_gpu_mark(cria_gpu *gpu, cria_gpu_queue queue, cria_mark mark);
void cria_gpu_follow(cria_gpu *gpu, cria_gpu_queue queue, cria_mark mark);
bool cria_gpu_reached(cria_gpu *gpu, cria_mark mark); /* True after a failure. */
void cria_gpu_await(cria_gpu *gpu, cria_mark mark);
double cria_gpu_time(cria_gpu *gpu, cria_mark from, cria_mark to); /* Both reached. Or else 0. */

/* A refusal is no error: copies from that memory then block, and are slower. */
bool cria_gpu_pin(cria_gpu *gpu, void *data, size_t size);
void cria_gpu_unpin(cria_gpu *gpu, void *data); /* Even after a failure. */
/* `from` is not staged, and so must not change until the queue has passed this. */
void cria_gpu_upload_on(cria_gpu *gpu, cria_gpu_queue queue, cria_address to, const void *from,
                        uint64_t size);
void cria_gpu_copy_from(cria_gpu *gpu, cria_address to, const cria_gpu *peer, cria_address from,
                        uint64_t size);
