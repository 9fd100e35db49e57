/* The convolution of whole spans, and the hashes of n-grams. */
#include "backend/cuda/kernels/jobs/convolution.h"

KERNEL(recurrence_convolution, GPU_CONVOLUTION_THREADS, 4, gpu_convolution_arguments, no_shared)
{
    const u32 channel = group_x() * GPU_CONVOLUTION_THREADS + thread();
    await_inputs();
    const gpu_span span = AT(const gpu_span, a->spans)[group_z()];
    if (channel < a->y.width) convolve(a, &span, channel, group_y());
}

enum { NGRAM_THREADS = 256 };

/* The state's entry for the token `back` places before token t. The state is the earlier tokens,
 * the latest first, each plus 1; a 0 stands for the boundary. */
INLINE u32 earlier_token(const gpu_ngram_arguments *a, const gpu_span *span, u32 t, u32 back)
{
    u32 token = 0;
    ROLLED (u32 i = 1; i <= least(back, t); i++) {
        token = *words_of(a->x, row_of(span, t - i));
        if (token == a->boundary) return 0;
    }
    return back <= t ? token + 1 : AT(const u32, span->before + a->state)[back - t - 1];
}

/* A group takes a span, and a thread one head of one token (cpu/op/ngram.c). */
KERNEL(recurrence_ngram, NGRAM_THREADS, 1, gpu_ngram_arguments, no_shared)
{
    const u64 *multipliers = AT(const u64, a->multiplier);
    await_inputs();
    const gpu_span span = AT(const gpu_span, a->spans)[group_x()];
    ROLLED (u32 i = thread(); i < span.count * a->y.width; i += NGRAM_THREADS) {
        const u32 t = i / a->y.width, head = i % a->y.width, row = row_of(&span, t);
        u64 hash = (u64)(int32_t)*words_of(a->x, row) * multipliers[0];
        ROLLED (u32 back = 1; back <= head / a->heads + 1; back++) {
            const u32 entry = earlier_token(a, &span, t, back);
            hash ^= (u64)(int32_t)(entry ? entry - 1 : a->boundary) * multipliers[back];
        }
        words_of(a->y, row)[head] =
            (u32)(AT(const u64, a->offset)[head] + hash % AT(const u64, a->size)[head]);
    }

    const bool keeps = thread() + 1 < a->order;
    const u32 paused =
        keeps && span.snapshot ? earlier_token(a, &span, span.snapshot_at, thread() + 1) : 0;
    const u32 ended = keeps ? earlier_token(a, &span, span.count, thread() + 1) : 0;
    memory_barrier();
    if (keeps && span.snapshot) AT(u32, span.snapshot + a->state)[thread()] = paused;
    if (keeps && span.after) AT(u32, span.after + a->state)[thread()] = ended;
}
