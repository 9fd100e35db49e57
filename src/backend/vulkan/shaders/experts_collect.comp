#version 460
// Fetches the results of one of the CPU's rounds. A group takes a choice. Each load crosses the
// link, so a thread has many under way.
#include "common.glsl"
#include "machine.glsl"

const uint THREADS = 256, AT_ONCE = 8;

layout(local_size_x = THREADS) in;

ARGUMENTS(gpu_collect_arguments);

void main()
{
    const uint expert = min(words_of(a.ids, group_y()).at[group_x()], a.experts - 1);
    if (ConstantWords(a.rounds).at[expert] != a.round) return;
    ConstantWords from = ConstantWords(address_of(a.from, group_y()) + 4 * group_x() * a.pitch);
    Words to = Words(address_of(a.to, group_y()) + 4 * group_x() * a.size);
    ROLLED (uint first = thread(); first < a.size; first += AT_ONCE * THREADS) {
        uint x[AT_ONCE];
        UNROLLED (uint i = 0; i < AT_ONCE; i++)
            x[i] = first + i * THREADS < a.size ? from.at[first + i * THREADS] : 0;
        UNROLLED (uint i = 0; i < AT_ONCE; i++)
            if (first + i * THREADS < a.size) to.at[first + i * THREADS] = x[i];
    }
}
