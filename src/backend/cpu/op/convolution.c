/* A part of the state is the latest inputs of its channels, one row per token, the oldest first. */
#include <string.h>

#include "backend/cpu/cpu.h"
#include "base/limits.h"

typedef struct history {
    const cria_recurrence *r;
    int length, channels;
    size_t first; /* Channel. */
} history;

/* The input of token t, which is in the state if t is negative. */
static const float *input_at(const history *h, int t)
{
    if (t >= 0) return h->r->in[0] + t * h->r->in_stride[0] + h->first;
    return (const float *)h->r->state + (size_t)(h->length + t) * h->channels;
}

static void advance(const cria_recurrence *r)
{
    const cria_convolution_op *op = &r->op->convolution;
    const int width = cria_width_of(r->cpu, r->op->in[0]);
    const int channels = width / r->cpu->plan->states[r->op->state].parts;
    const history h = {r, (op->taps - 1) * op->dilation, channels, (size_t)r->part * channels};

    for (int t = 0; t < r->count; t++) {
        const float *x[CRIA_MAX_TAPS];
        for (int j = 0; j < op->taps; j++) x[j] = input_at(&h, t - h.length + j * op->dilation);
        r->cpu->k.convolve(r->out + t * r->out_stride + h.first, x, op->taps, op->weight + h.first,
                           (size_t)width, channels, op->function);
    }
    for (int i = 0; i < h.length; i++)
        memcpy((float *)r->state + (size_t)i * channels, input_at(&h, r->count - h.length + i),
               channels * sizeof(float));
}

const cria_cpu_op cria_cpu_convolution = {.advance = advance};
