#version 460
// Multiplies bytes and does nothing else, for `cria bench --profile` to compare the ops with.
#include "common.glsl"
#include "machine.glsl"

const uint THREADS = 256, SUMS = 16;

layout(local_size_x = THREADS) in;

ARGUMENTS(gpu_value); // All zeros, which the compiler cannot know.

void main()
{
    int sums[SUMS];
    UNROLLED (uint i = 0; i < SUMS; i++) sums[i] = int(thread() + i);
    ROLLED (uint round = 0; round < GPU_PEAK_MULTIPLIES / (THREADS * SUMS * 4); round++)
        UNROLLED (uint i = 0; i < SUMS; i++) sums[i] = dot4(sums[i], a.width + round, sums[i]);
    if (a.address != 0)
        UNROLLED (uint i = 0; i < SUMS; i++) Words(a.address).at[i] = sums[i];
}
