#version 460
// Gives each token a group, which does that token's part of a list of jobs (records/jobs.h).
#include "common.glsl"
#include "machine.glsl"
#include "state/place.glsl"
#include "sums.glsl"
#define CACHE_TYPES_ONLY
#include "types.glsl"

#include "jobs/worker.glsl"
#include "jobs/convolution.glsl"
#include "jobs/elements.glsl"
#include "jobs/norm.glsl"
#include "jobs/rope.glsl"
#include "jobs/route.glsl"
#include "jobs/sinkhorn.glsl"
#include "jobs/stage.glsl"
#include "jobs/store.glsl"
#include "jobs/turns.glsl"

layout(local_size_x = ROW_THREADS) in;

ARGUMENTS(gpu_rows_arguments);

// A row is all of its span.
void convolution_job(gpu_convolution_arguments a, Worker w)
{
    const gpu_span span = Spans(a.spans).at[w.row];
    ROLLED (uint channel = w.slice * ROW_THREADS + w.id; channel < a.y.width;
            channel += w.slices * ROW_THREADS)
        convolve(a, span, channel, 0);
}

// Devices of this API gather through the host.
void gather_job(gpu_gather_arguments a, Worker w) {}

// A job's arguments are read whole, in one trip, from the union that follows its four words.
#define DECLARE(name, type) CONSTANT_ARRAY(Arguments_of_##name, type, 8);
GPU_ROW_KINDS(DECLARE)

void do_job(uint kind, uint64_t job, Worker w)
{
#define DO(name, type)                                                                             \
    if (USES(name) && kind == GPU_ROW_##name) name##_job(Arguments_of_##name(job + 16).at[0], w);  \
    else
    GPU_ROW_KINDS(DO) return;
}

void main()
{
    const uint64_t jobs = arguments_address + 8;

    // Shaders cannot prefetch. Reading the whole list now spares each job a trip to far memory.
    const uint list = WORD_AT(jobs, min(16 * thread(), a.count * GPU_ROW_JOB_BYTES / 4 - 1));
    if (STORES(TYPE_IQ4_NL, IQ4_NL)) prepare_type(TYPE_IQ4_NL);
    ROLLED (uint i = 0; i < a.count; i++) {
        gpu_row_job_at job = gpu_row_job_at(jobs + i * GPU_ROW_JOB_BYTES);
        const uint id = (thread() + i * (ROW_THREADS / 4)) % ROW_THREADS;
        if (job.waits != 0) memory_barrier();
        if (group_x() < job.rows)
            do_job(job.kind, uint64_t(job),
                   Worker(group_x(), id, group_y(), a.slices, job.constant));
    }
    if (a.slices == 0) exchanged[thread()] = list; // Never so, but no compiler knows.
}
