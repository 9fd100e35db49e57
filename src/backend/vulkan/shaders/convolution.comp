#version 460
// An invocation takes one channel over a chunk of a span. The state is the latest inputs, one row
// per token, the oldest first. Only the first chunk reaches back into it, and so also renews it.
#include "common.glsl"
#include "functions.glsl"

layout(local_size_x = 64) in;
ARGUMENTS(gpu_convolution_arguments);

// The input `history` tokens before token t.
float earlier(gpu_span span, uint history, uint t)
{
    const uint channel = gl_GlobalInvocationID.x;
    if (t < history) return Floats(span.before + a.state).at[t * a.y.width + channel];
    return floats_of(a.x, row_of(span, t - history)).at[channel];
}

void save(gpu_span span, uint history, uint64_t block, uint count)
{
    for (uint i = 0; block != 0 && i < history; i++)
        Floats(block + a.state).at[i * a.y.width + gl_GlobalInvocationID.x] =
            earlier(span, history, count + i);
}

void main()
{
    const uint channel = gl_GlobalInvocationID.x, first = gl_WorkGroupID.y * a.chunk;
    const uint history = (a.taps - 1) * a.dilation;
    const gpu_span span = Spans(a.spans).at[gl_WorkGroupID.z];
    if (channel >= a.y.width) return;
    for (uint t = first; t < min(first + a.chunk, span.count); t++) {
        float sum = 0;
        for (uint j = 0; j < a.taps; j++)
            sum += Vector(a.weight).at[j * a.y.width + channel] *
                   earlier(span, history, t + j * a.dilation);
        floats_of(a.y, row_of(span, t)).at[channel] = apply(a.function, sum);
    }
    if (first > 0) return;
    save(span, history, span.snapshot, span.snapshot_at);
    save(span, history, span.after, span.count);
}
