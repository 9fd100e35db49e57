#version 460
// Stages the inputs of only the choices that some row groups list. A group takes one.
#include "common.glsl"
#include "machine.glsl"
#include "sums.glsl"
#include "product/stage.glsl"

const uint THREADS = 64;

layout(local_size_x = THREADS) in;

ARGUMENTS(gpu_stage_some_arguments);

void main()
{
    const gpu_inputs inputs = a.inputs;
    if (group_x() >= ConstantWords(a.row_groups).at[2 * group_y() + 1]) return;
    const uint item = ConstantWords(a.members).at[group_y() * a.width + group_x()];
    const uint64_t row = address_of(inputs.x, item / inputs.per_token);
    stage_inputs(inputs, row + item % inputs.per_token * inputs.columns * 4,
                 inputs.staged + uint64_t(item) * (inputs.pieces * GPU_CHUNK_BYTES), 1, thread(),
                 THREADS);
}
