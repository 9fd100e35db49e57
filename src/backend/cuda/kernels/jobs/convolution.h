/* The short convolution (cpu/op/convolution.c). The state is the latest inputs, one row per token,
 * the oldest first. */
#pragma once

#include "backend/cuda/kernels/common/spans.h"
#include "backend/cuda/kernels/jobs/worker.h"

enum { TAPS_AT_ONCE = 4 };

INLINE u32 history_of(const gpu_convolution_arguments *a)
{
    return (a->taps - 1) * a->dilation;
}

/* Input number `at`, counting those in the state first. */
INLINE float input_at(const gpu_convolution_arguments *a, const gpu_span *span, u32 channel, u32 at)
{
    const u32 history = history_of(a);
    const u64 row = at < history ? span->before + a->state + at * a->y.width * sizeof(float)
                                 : row_address(a->x, row_of(span, at - history));
    return AT(const float, row)[channel];
}

INLINE void save_inputs(const gpu_convolution_arguments *a, const gpu_span *span, u32 channel,
                        u64 block, u32 tokens)
{
    const u32 last = history_of(a) - 1;
    ROLLED (u32 first = 0; block && first <= last; first += TAPS_AT_ONCE) {
        float x[TAPS_AT_ONCE];
        UNROLLED (u32 i = 0; i < TAPS_AT_ONCE; i++)
            x[i] = input_at(a, span, channel, tokens + least(first + i, last));
        UNROLLED (u32 i = 0; i < TAPS_AT_ONCE; i++)
            if (first + i <= last)
                AT(float, block + a->state)[(first + i) * a->y.width + channel] = x[i];
    }
}

/* One channel over a chunk. Only the first chunk reaches back into the state, and so renews it. */
INLINE void convolve(const gpu_convolution_arguments *a, const gpu_span *span, u32 channel,
                     u32 chunk)
{
    ROLLED (u32 t = chunk * a->chunk; t < least((chunk + 1) * a->chunk, span->count); t++) {
        float sum = 0, x[TAPS_AT_ONCE], weights[TAPS_AT_ONCE];
        ROLLED (u32 first = 0; first < a->taps; first += TAPS_AT_ONCE) {
            UNROLLED (u32 i = 0; i < TAPS_AT_ONCE; i++) {
                const u32 tap = least(first + i, a->taps - 1);
                x[i] = input_at(a, span, channel, t + tap * a->dilation);
                weights[i] = AT(const float, a->weight)[tap * a->y.width + channel];
            }
            UNROLLED (u32 i = 0; i < TAPS_AT_ONCE; i++)
                if (first + i < a->taps) sum = fused(x[i], weights[i], sum);
        }
        floats_of(a->y, row_of(span, t))[channel] = function(a->function, sum);
    }
    ROLLED (int ends = 0; chunk == 0 && ends < 2; ends++)
        save_inputs(a, span, channel, ends ? span->after : span->snapshot,
                    ends ? span->count : span->snapshot_at);
}

INLINE void convolution_job(const gpu_convolution_arguments *a, worker w)
{
    const gpu_span span = AT(const gpu_span, a->spans)[w.row];
    ROLLED (u32 channel = w.slice * ROW_THREADS + w.id; channel < a->y.width;
            channel += w.slices * ROW_THREADS)
        convolve(a, &span, channel, 0);
}
