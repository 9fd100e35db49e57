#version 460
// Sorts a batch's choices by expert, into row groups of at most `size`, in one workgroup. Their
// order changes no result. A row group is two words, its expert and how many members it has; spare
// ones have 0.
#include "common.glsl"

layout(local_size_x = 256) in;
ARGUMENTS(gpu_sort_arguments);

shared uint counts[GPU_EXPERTS], used;

#define EACH(i, first, end) for (uint i = first + gl_LocalInvocationIndex; i < end; i += 256)

uint expert_of(uint item) { return words_of(a.ids, item / a.ids.width).at[item % a.ids.width]; }

void main()
{
    Words row_groups = Words(a.row_groups);
    EACH (e, 0, a.experts) counts[e] = 0;
    if (gl_LocalInvocationIndex == 0) used = 0;
    barrier();
    EACH (item, 0, a.items) atomicAdd(counts[expert_of(item)], 1);
    barrier();
    EACH (e, 0, a.experts) {
        const uint count = counts[e], needed = ceil_div(count, a.size),
                   first = atomicAdd(used, needed);
        for (uint i = 0; i < needed; i++) {
            row_groups.at[2 * (first + i)] = e;
            row_groups.at[2 * (first + i) + 1] = min(count - i * a.size, a.size);
        }
        counts[e] = first * a.size;
    }
    barrier();
    EACH (row_group, used, a.capacity) row_groups.at[2 * row_group + 1] = 0;
    EACH (item, 0, a.items) Words(a.members).at[atomicAdd(counts[expert_of(item)], 1)] = item;
}
