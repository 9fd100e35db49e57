#version 460
// A workgroup hashes one span. The state is the earlier tokens, the latest first, each plus 1; a 0
// stands for the boundary.
#include "common.glsl"

layout(local_size_x = 64) in;
ARGUMENTS(gpu_ngram_arguments);

// The state's entry for the token `back` places before token t.
uint earlier(gpu_span span, uint t, uint back)
{
    uint entry = Words(span.before + a.state).at[back - min(t + 1, back)];
    bool cut = false;
    for (uint i = 1; i < a.order; i++) {
        const uint token = words_of(a.x, row_of(span, t - min(i, t))).at[0];
        if (i > min(back, t)) continue;
        cut = cut || token == a.boundary;
        if (i == back) entry = token + 1;
    }
    return cut ? 0 : entry;
}

void main()
{
    const uint id = gl_LocalInvocationIndex;
    const gpu_span span = Spans(a.spans).at[gl_WorkGroupID.x];
    for (uint t = id; t < span.count; t += 64) {
        const uint row = row_of(span, t);
        uint64_t hash = words_of(a.x, row).at[0] * Longs(a.multiplier).at[0];
        for (uint back = 1, h = 0; back < a.order; back++) {
            const uint entry = earlier(span, t, back);
            hash ^=
                uint64_t(int(entry != 0 ? entry - 1 : a.boundary)) * Longs(a.multiplier).at[back];
            for (; h < back * a.heads; h++)
                words_of(a.y, row).at[h] = uint(Longs(a.offset).at[h] + hash % Longs(a.size).at[h]);
        }
    }

    const bool keeps = id + 1 < a.order;
    const uint paused = earlier(span, span.snapshot_at, min(id + 1, a.order - 1));
    const uint ended = earlier(span, span.count, min(id + 1, a.order - 1));
    memoryBarrierBuffer();
    barrier();
    if (keeps && span.snapshot != 0) Words(span.snapshot + a.state).at[id] = paused;
    if (keeps && span.after != 0) Words(span.after + a.state).at[id] = ended;
}
