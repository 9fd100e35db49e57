#version 460
// A workgroup lists one token's best rows. It finds the rank of the last one a byte at a time, by
// counting; then each invocation writes out those of its own stretch of rows, in order.
#include "common.glsl"

layout(local_size_x = 256) in;
ARGUMENTS(gpu_select_arguments);

shared uint tally[256];
shared uvec2 found[256]; // Per stretch: how many ranks exceed the threshold, and how many equal it.

// Leaves in `keep` how many of the rows with exactly the returned rank are among the best.
uint find_threshold(ConstantWords ranks, uint seen, inout uint keep)
{
    const uint id = gl_LocalInvocationIndex;
    uint threshold = 0, known = 0;
    for (int shift = 24; shift >= 0; shift -= 8) {
        tally[id] = 0;
        barrier();
        for (uint i = id; i < seen; i += 256)
            if ((ranks.at[i] & known) == threshold) atomicAdd(tally[ranks.at[i] >> shift & 255], 1);
        barrier();
        if (id == 0) {
            uint digit = 255;
            for (; digit > 0 && tally[digit] < keep; digit--) keep -= tally[digit];
            found[0] = uvec2(digit, keep);
        }
        barrier();
        threshold |= found[0].x << shift;
        keep = found[0].y;
        known = ~0u << shift;
    }
    barrier();
    return threshold;
}

void list_best(ConstantWords ranks, uint seen, Words y, uint spread)
{
    const uint id = gl_LocalInvocationIndex, stretch = ceil_div(seen, 256);
    const uint begin = id * stretch, end = min(begin + stretch, seen);
    uint ties = a.count;
    const uint threshold = find_threshold(ranks, seen, ties);
    uvec2 own = uvec2(0), before = uvec2(0);
    for (uint i = begin; i < end; i++)
        own += uvec2(ranks.at[i] > threshold, ranks.at[i] == threshold);
    found[id] = own;
    barrier();
    for (uint i = 0; begin < end && i < id; i++) before += found[i];
    for (uint i = begin, at = before.x + min(before.y, ties); i < end; i++) {
        const uint rank = ranks.at[i];
        if (rank < threshold || rank == threshold && before.y++ >= ties) continue;
        for (uint j = 0; j < spread; j++) y.at[at * spread + j] = i * spread + j;
        at++;
    }
}

void main()
{
    const uint token = gl_WorkGroupID.x, position = Rows(a.rows).at[token].position;
    const uint seen = (position + 1) / a.keys.stride, spread = a.expand != 0 ? a.keys.stride : 1;
    const uint listed = min(seen, a.count) * spread, open = seen * a.keys.stride;
    Words y = words_of(a.y, token);
    if (seen > a.count) list_best(ConstantWords(a.scores + 4 * token * a.line), seen, y, spread);
    for (uint i = gl_LocalInvocationIndex; i < a.y.width; i += 256) {
        if (i >= listed)
            y.at[i] = a.expand != 0 && open + i - listed <= position ? open + i - listed : ~0u;
        else if (seen <= a.count) y.at[i] = i;
    }
}
