#version 460
// An invocation takes one token's matrix, in registers.
#include "common.glsl"
#include "functions.glsl"

layout(local_size_x = 64) in;
layout(constant_id = 0) const uint SIZE = 4;
ARGUMENTS(gpu_sinkhorn_arguments);

float m[SIZE * SIZE];

// Lines start `across` apart, and their items lie `along` apart.
void normalise(uint across, uint along, float below, float after)
{
    UNROLLED (uint i = 0; i < SIZE; i++) {
        float sum = 0;
        UNROLLED (uint j = 0; j < SIZE; j++) sum += m[i * across + j * along];
        UNROLLED (uint j = 0; j < SIZE; j++)
            m[i * across + j * along] = m[i * across + j * along] / (sum + below) + after;
    }
}

void main()
{
    const uint row = gl_GlobalInvocationID.x;
    if (row >= a.n_rows) return;
    UNROLLED (uint i = 0; i < SIZE * SIZE; i++) m[i] = floats_of(a.x, row).at[i];
    UNROLLED (uint i = 0; i < SIZE; i++) {
        float top = m[i * SIZE];
        UNROLLED (uint j = 1; j < SIZE; j++) top = max(top, m[i * SIZE + j]);
        UNROLLED (uint j = 0; j < SIZE; j++) m[i * SIZE + j] = exponential(m[i * SIZE + j] - top);
    }
    for (uint round = 0; round < a.iterations; round++) {
        normalise(SIZE, 1, round == 0 ? 0 : a.epsilon, round == 0 ? a.epsilon : 0);
        normalise(1, SIZE, a.epsilon, 0);
    }
    UNROLLED (uint i = 0; i < SIZE * SIZE; i++) floats_of(a.y, row).at[i] = m[i];
}
