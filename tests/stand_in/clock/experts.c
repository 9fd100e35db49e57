/* The times of the kernels for experts in RAM. */
#include "backend/gpu/records/experts.h"

#include "clock/kernels.h"

/* It goes byte by byte, at some 20 instructions each; an FMA is one. */
void time_convert(int card, const command *launch)
{
    const gpu_convert_arguments *a = (const void *)launch->arguments;
    double bytes = 0;
    for (const gpu_conversion *m = a->matrices; m < a->matrices + launch->grid[2]; m++)
        bytes += (double)launch->grid[1] * m->rows * m->row_size;
    pay(card, (cost){count_groups(launch), 2 * bytes, 20 * bytes / machine.card.floats});
}

void time_stage_some(int card, const command *launch)
{
    const gpu_stage_some_arguments *a = (const void *)launch->arguments;
    const u32(*row_groups)[2] = (const u32(*)[2])a->row_groups;
    cost c = {0};
    for (u32 n = 0; n < launch->grid[1]; n++) c.groups += row_groups[n][1];
    c.bytes = c.groups * (4.0 * a->inputs.columns + a->inputs.pieces * GPU_CHUNK_BYTES);
    pay(card, c);
}

void time_collect(int card, const command *launch)
{
    const gpu_collect_arguments *a = (const void *)launch->arguments;
    cost c = {count_groups(launch), .latency = 2 * machine.delay.job};
    for (u32 row = 0; row < launch->grid[1]; row++)
        for (u32 i = 0; i < a->ids.width; i++)
            if (((const u32 *)a->rounds)[words_of(a->ids, row)[i]] == a->round)
                c.link[1] += 4.0 * a->size;
    pay(card, c);
}
