// The convolution of whole spans. The grid is channels, by chunks of tokens, by spans.
#version 460
#include "common.glsl"
#include "machine.glsl"
#include "functions.glsl"
#include "jobs/convolution.glsl"

layout(local_size_x = GPU_CONVOLUTION_THREADS) in;
ARGUMENTS(gpu_convolution_arguments);
CONSTANT_ARRAY(Arguments, gpu_convolution_arguments, 8);

void main()
{
    const uint channel = group_x() * GPU_CONVOLUTION_THREADS + thread();
    if (channel >= a.y.width) return;
    convolve(Arguments(arguments_address).at[0], Spans(a.spans).at[group_z()], channel, group_y());
}
