// The hashes of n-grams (cpu/op/ngram.c). A group takes a span, and a thread one head of one token.
#version 460
#include "common.glsl"
#include "machine.glsl"

const uint THREADS = 256;
layout(local_size_x = THREADS) in;
ARGUMENTS(gpu_ngram_arguments);

uint token_at(gpu_span span, uint t)
{
    return ConstantWords(address_of(a.x, row_of(span, t))).at[0];
}

// The state's entry for the token `back` places before token t. The state is the earlier tokens,
// the latest first, each plus 1; a 0 stands for the boundary.
uint earlier_token(gpu_span span, uint t, uint back)
{
    uint token = 0;
    ROLLED (uint i = 1; i <= min(back, t); i++) {
        token = token_at(span, t - min(i, t)); // lavapipe 26 also loads once all lanes have left.
        if (token == a.boundary) return 0;
    }
    if (back <= t) return token + 1;
    return Words(span.before + a.state).at[back - t - 1];
}

uint64_t term(uint token, uint back) { return uint64_t(int(token)) * Longs(a.multiplier).at[back]; }

void main()
{
    const gpu_span span = Spans(a.spans).at[group_x()];
    ROLLED (uint i = thread(); i < span.count * a.y.width; i += THREADS) {
        const uint t = i / a.y.width, head = i % a.y.width;
        uint64_t hash = term(token_at(span, t), 0);
        ROLLED (uint back = 1; back <= head / a.heads + 1; back++) {
            const uint entry = earlier_token(span, t, back);
            hash ^= term(entry != 0 ? entry - 1 : a.boundary, back);
        }
        words_of(a.y, row_of(span, t)).at[head] =
            uint(Longs(a.offset).at[head] + hash % Longs(a.size).at[head]);
    }

    const bool keeps = thread() + 1 < a.order, pauses = keeps && span.snapshot != 0;
    const uint paused = pauses ? earlier_token(span, span.snapshot_at, thread() + 1) : 0;
    const uint ended = keeps ? earlier_token(span, span.count, thread() + 1) : 0;
    memory_barrier();
    if (pauses) Words(span.snapshot + a.state).at[thread()] = paused;
    if (keeps && span.after != 0) Words(span.after + a.state).at[thread()] = ended;
}
