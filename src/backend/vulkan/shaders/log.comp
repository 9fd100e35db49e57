#version 460
// Saves the inputs that tentative tokens give to a recurrence, or puts them back for a replay.
#include "common.glsl"

layout(local_size_x = 64) in;
ARGUMENTS(gpu_log_arguments);

void main()
{
    const uint i = gl_GlobalInvocationID.x, row = gl_WorkGroupID.y;
    const uint64_t log = Rows(a.rows).at[row].log;
    if (log == 0) return;
    uint at = a.offset + i;
    UNROLLED (uint which = 0; which < 6; which++) {
        const gpu_value value = a.inputs.of[which];
        if (i < value.width && value.stride != 0) {
            if (a.restores != 0) words_of(value, row).at[i] = Words(log).at[at];
            else Words(log).at[at] = words_of(value, row).at[i];
        }
        at += value.width;
    }
}
