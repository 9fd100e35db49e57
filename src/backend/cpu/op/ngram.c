/* The state is the earlier tokens, the latest first, each plus 1. A 0 stands for the boundary. */
#include <string.h>

#include "backend/cpu/cpu.h"

static void hash_token(const cria_ngram_op *op, const int32_t *earlier, int32_t token,
                       int32_t *rows)
{
    uint64_t hash = (uint64_t)token * op->multiplier[0];
    for (int back = 1, h = 0; back < op->order; back++) {
        const int32_t other = earlier[back - 1] ? earlier[back - 1] - 1 : op->boundary;
        hash ^= (uint64_t)other * op->multiplier[back];
        for (; h < back * op->heads; h++) rows[h] = (int32_t)(op->offset[h] + hash % op->size[h]);
    }
}

static void advance(const cria_recurrence *r)
{
    const cria_ngram_op *op = &r->op->ngram;
    int32_t *earlier = r->state;
    const size_t size = (size_t)(op->order - 1) * sizeof *earlier;
    for (int t = 0; t < r->count; t++) {
        const int32_t token = *(const int32_t *)(r->in[0] + t * r->in_stride[0]);
        hash_token(op, earlier, token, (int32_t *)(r->out + t * r->out_stride));
        memmove(earlier + 1, earlier, size - sizeof *earlier);
        earlier[0] = token + 1;
        if (token == op->boundary) memset(earlier, 0, size);
    }
}

const cria_cpu_op cria_cpu_ngram = {.advance = advance};
