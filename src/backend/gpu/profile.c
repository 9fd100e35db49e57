/* Times a run on the device, launch by launch. They are merged as ever, so the ops that share one
 * share its time: products by their bytes, and row jobs evenly. */
#include "backend/gpu/commands.h"
#include "backend/gpu/gpu.h"

enum { MIB = 1 << 20, TRIES = 3 };

/* A smaller copy would stay in some GPUs' caches. */
enum { PEAK_COPY = 256 * MIB, SOFTWARE_COPY = 8 * MIB };

/* A kernel that runs for less time than this may not have raised the clocks. */
static const double PEAK_SECONDS = 0.01;

static double time_since_first(cria_gpu *gpu)
{
    const cria_mark *marks = gpu->profile.marks;
    cria_gpu_mark(gpu, CRIA_QUEUE_WORK, marks[1]);
    cria_gpu_await(gpu, marks[1]);
    return cria_gpu_time(gpu, marks[0], marks[1]);
}

/* What is read and what is written both count. */
static void measure_bandwidth(cria_gpu *gpu)
{
    const uint64_t size = gpu->info.kind == CRIA_DEVICE_SOFTWARE ? SOFTWARE_COPY : PEAK_COPY;
    const cria_address memory = gpu->api->allocate(gpu->device, 2 * size);
    if (!memory) return;
    cria_gpu_clear(gpu, memory, 2 * size);
    for (int i = 0; i < TRIES; i++) {
        cria_gpu_mark(gpu, CRIA_QUEUE_WORK, gpu->profile.marks[0]);
        cria_gpu_copy(gpu, memory + size, memory, size);
        const double seconds = time_since_first(gpu);
        if (seconds > 0)
            gpu->profile.bytes = CRIA_MAX(gpu->profile.bytes, 2 * (double)size / seconds);
    }
    gpu->api->release(gpu->device, memory);
}

/* The grid doubles until it takes long enough, and that is then tried a few times. */
static void measure_arithmetic(cria_gpu *gpu, const char *name)
{
    cria_kernel kernel = cria_gpu_kernel(gpu, (cria_variant){name});
    const gpu_value nowhere = {0};
    for (uint64_t groups = 1, tries = 0; tries < TRIES && groups < 1 << 20;) {
        cria_gpu_mark(gpu, CRIA_QUEUE_WORK, gpu->profile.marks[0]);
        cria_gpu_dispatch(gpu, kernel, &nowhere, sizeof nowhere, (cria_grid){groups, 1, 1});
        cria_gpu_count(gpu, 0, groups * GPU_PEAK_MULTIPLIES);
        const double seconds = time_since_first(gpu);
        if (seconds > 0)
            gpu->profile.multiplies =
                CRIA_MAX(gpu->profile.multiplies, (double)groups * GPU_PEAK_MULTIPLIES / seconds);
        if (seconds < PEAK_SECONDS) groups *= 2;
        else tries++;
    }
}

void cria_gpu_open_profile(cria_gpu *gpu, bool with_peaks)
{
    for (int i = 0; i <= CRIA_GPU_TIMED; i++) gpu->profile.marks[i] = cria_gpu_mark_new(gpu, true);
    if (!with_peaks || !cria_gpu_works(gpu)) return;
    measure_bandwidth(gpu);
    if (!gpu->api->has_peak_kernels) return;
    measure_arithmetic(gpu, "peak");
    if (gpu->info.int8_matrices.m && !gpu->info.plain_kernels)
        measure_arithmetic(gpu, "peak_matrices");
}

static void charge(const cria_gpu_profile *p, const cria_gpu_merged *launch, double seconds)
{
    double all = 0;
    cria_op_profile counts = {.dispatches = 1, .barriers = launch->waits};
    for (const cria_gpu_member *m = launch->first; m; m = m->next) all += (double)m->bytes + 1;
    for (const cria_gpu_member *m = launch->first; m; m = m->next) {
        if (!m->command->order.step) continue;
        cria_op_profile part = counts;
        counts = (cria_op_profile){0};
        part.seconds = seconds * ((double)m->bytes + 1) / all;
        part.bytes = m->bytes;
        part.multiplies = m->multiplies;
        if (p->bytes) part.least_reading = (double)m->bytes / p->bytes;
        if (p->multiplies) part.least_multiplying = (double)m->multiplies / p->multiplies;
        cria_profile_add(&p->ops[m->command->order.step - 1], part);
    }
}

int cria_gpu_time_run(cria_gpu *gpu)
{
    const cria_queue_calls *queues = gpu->api->queues;
    const cria_mark *marks = gpu->profile.marks;
    cria_gpu_run *run = gpu->run;
    cria_gpu_merge(run);
    for (int first = 0; first < run->n_launches; first += CRIA_GPU_TIMED) {
        const int count = CRIA_MIN(run->n_launches - first, CRIA_GPU_TIMED);
        CRIA_GPU_TRY(queues->mark(gpu->device, CRIA_QUEUE_WORK, marks[0]));
        for (int i = 0; i < count; i++) {
            CRIA_GPU_TRY(gpu->api->launch(gpu->device, run, first + i, first + i + 1));
            CRIA_GPU_TRY(queues->mark(gpu->device, CRIA_QUEUE_WORK, marks[i + 1]));
        }
        CRIA_GPU_TRY(queues->await(gpu->device, marks[count]));
        for (int i = 0; i < count; i++) {
            double seconds;
            CRIA_GPU_TRY(queues->time(gpu->device, marks[i], marks[i + 1], &seconds));
            charge(&gpu->profile, &run->launches[first + i], seconds);
        }
    }
    return 0;
}
