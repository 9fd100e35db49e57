#version 460
// Sorts a batch's choices by expert, into lots of at most `size`, in one workgroup. Their order
// changes no result. A lot is two words, its expert and how many members it has; spare ones have 0.
#include "common.glsl"

layout(local_size_x = 256) in;
ARGUMENTS(vk_lots_arguments);

shared uint counts[VK_EXPERTS], used;

#define EACH(i, first, end) for (uint i = first + gl_LocalInvocationIndex; i < end; i += 256)

uint expert_of(uint item) { return words_of(a.ids, item / a.ids.width).at[item % a.ids.width]; }

void main()
{
    Words lots = Words(a.lots);
    EACH (e, 0, a.experts) counts[e] = 0;
    if (gl_LocalInvocationIndex == 0) used = 0;
    barrier();
    EACH (item, 0, a.items) atomicAdd(counts[expert_of(item)], 1);
    barrier();
    EACH (e, 0, a.experts) {
        const uint count = counts[e], needed = ceil_div(count, a.size),
                   first = atomicAdd(used, needed);
        for (uint i = 0; i < needed; i++) {
            lots.at[2 * (first + i)] = e;
            lots.at[2 * (first + i) + 1] = min(count - i * a.size, a.size);
        }
        counts[e] = first * a.size;
    }
    barrier();
    EACH (lot, used, a.capacity) lots.at[2 * lot + 1] = 0;
    EACH (item, 0, a.items) Words(a.members).at[atomicAdd(counts[expert_of(item)], 1)] = item;
}
