#version 460
// Sorts a batch's choices by expert, into row groups of at most `size`, in one group. Their order
// changes no result. A row group is two words, its expert and how many members it has; spare ones
// have none.
#include "common.glsl"
#include "machine.glsl"

const uint THREADS = 256, TOGETHER = 8; // A thread waits for so many loads at once.
layout(local_size_x = THREADS) in;
ARGUMENTS(gpu_sort_arguments);

shared uint counts[GPU_EXPERTS], used;

#define EACH(i, first, end) for (uint i = first + thread(); i < end; i += THREADS)

// Counts each choice with its expert. The count before it is its place among the members.
void count_choices(bool places)
{
    ROLLED (uint first = thread(); first < a.items; first += TOGETHER * THREADS) {
        uint experts[TOGETHER];
        UNROLLED (uint i = 0; i < TOGETHER; i++) {
            const uint item = min(first + i * THREADS, a.items - 1);
            experts[i] =
                ConstantWords(address_of(a.ids, item / a.ids.width)).at[item % a.ids.width];
        }
        UNROLLED (uint i = 0; i < TOGETHER; i++) {
            const uint item = first + i * THREADS;
            if (item >= a.items) continue;
            const uint place = atomicAdd(counts[min(experts[i], a.experts - 1)], 1);
            if (places) Words(a.members).at[place] = item;
        }
    }
}

void put_row_group(uint number, uint expert, uint count)
{
    Words(a.row_groups).at[2 * number] = expert;
    Words(a.row_groups).at[2 * number + 1] = count;
}

void main()
{
    EACH (e, 0, a.experts) counts[e] = 0;
    if (thread() == 0) used = 0;
    barrier();
    count_choices(false);
    barrier();
    EACH (e, 0, a.experts) {
        const uint count = counts[e], needed = ceil_div(count, a.size);
        const uint first = atomicAdd(used, needed);
        ROLLED (uint i = 0; i < needed; i++)
            put_row_group(first + i, e, min(count - i * a.size, a.size));
        counts[e] = first * a.size;
    }
    barrier();
    EACH (n, used, a.capacity) put_row_group(n, 0, 0);
    count_choices(true);
}
