#version 460
// An invocation pools one channel of the group that its token ends.
#define CACHE_TYPES_ONLY
#include "common.glsl"
#include "functions.glsl"
#include "types.glsl"

layout(local_size_x = 64) in;
ARGUMENTS(gpu_compress_arguments);

float stored(gpu_rows state, uint position, uint column)
{
    const Row row = state_row(state, a.rows, gl_WorkGroupID.y, 0, position);
    return uintBitsToFloat(
        body32(block_of(format_of(F32), row, column / GPU_UNIT), 4 * (column % GPU_UNIT)));
}

void main()
{
    const uint channel = gl_GlobalInvocationID.x, token = gl_WorkGroupID.y;
    if (channel >= a.y.width) return;
    const uint end = Rows(a.rows).at[token].position + 1;
    const uint count = end % a.ratio != 0 ? 0 : min((1 + a.overlap) * a.ratio, end);

    float top = -INFINITY, sum = 0, y = 0;
    for (uint position = end - count; position < end; position++) {
        const uint column = channel + (end - position <= a.ratio ? a.overlap * a.y.width : 0);
        float logit = 0;
        if (a.bias != 0)
            logit = stored(a.scores, position, column) +
                    Vector(a.bias).at[position % a.ratio * a.scores.width + column];
        const float higher = max(top, logit), shrink = exponential(top - higher),
                    weight = exponential(logit - higher);
        sum = sum * shrink + weight;
        y = y * shrink + weight * stored(a.values, position, column);
        top = higher;
    }
    floats_of(a.y, token).at[channel] = count > 0 ? y / sum : 0;
}
