/* Products for a few tokens, whose speed is that of reading the weights. Without the matrix units
 * for half floats, it is also the plain kernel for any batch.
 *
 * A group has from 1 to 8 tiles, and goes along them in rounds. In a round, each half of a warp
 * takes one piece of a tile, a row to a lane, and makes its integer sums. Only the FMAs that add
 * those up are serial: a thread chains them for one row and one item. */
#include "backend/cuda/kernels/common/sums.h"
#include "backend/cuda/kernels/product/few_floats.h"
#include "backend/cuda/kernels/product/few_pieces.h"
#include "backend/gpu/records/jobs.h"

/* An expert's address is in a table, which can only be read once the expert has been chosen. */
INLINE void prefetch_bands(const gpu_product *p)
{
    const gpu_matrix *m = matrix_of_line(p, thread());
    const u32 n = 8 * row_of_line(p, (share){0}, 0, thread());
    if (n < m->count * ((m->rows + GPU_BAND - 1) / GPU_BAND)) prefetch(m->bands + n * sizeof(u64));
}

#if defined SM && SM < 80
enum { RESIDENT = 2 }; /* It has no shared memory for more. */
#else
enum { RESIDENT = GPU_FEW_RESIDENT };
#endif

KERNEL(few, THREADS, RESIDENT, gpu_few_arguments, memory)
{
    u32 job = 0, group = group_x();
    UNROLLED (u32 i = 1; i < GPU_FEW_JOBS; i++)
        if (i < a->count && group_x() >= a->ends[i - 1]) {
            job = i;
            group = group_x() - a->ends[i - 1];
        }
    const gpu_product *p = &a->jobs[job];
    if (p->ids.address) prefetch_bands(p);
    const share mine = share_of(p, group);
    if (mine.count == 0) return;
    const u64 tile = stored_line(p, mine, p->tiles, thread() * p->tiles / THREADS * GPU_TILE).tile;
    const u64 bias = bias_address(p, mine, p->tiles, thread() & (p->tiles * GPU_TILE - 1));
    if (bias) prefetch(bias);
    if (thread() == 0) s->mine = mine;
    if (thread() < mine.count) s->places[thread()] = places_of(p, mine, thread());
    if (thread() % GPU_TILE == 0) s->tiles[thread() / GPU_TILE] = tile;
    warp_barrier();

    const float total = p->inputs.form == GPU_FORM_FLOATS ? chain_floats(p, mine.count, s)
                                                          : chain_pieces(p, mine.count, s);
    const worker w = worker_of(p, s->mine.count, s);
    const float sum = adjusted(adjustment_of(p, s->mine, p->tiles, w.line), total);
    const float up = shuffle_xor_float(sum, GPU_TILE);
    const u32 row = row_of_line(p, s->mine, p->tiles, w.line);
    if (w.item < w.count && row < p->matrices[0].rows && !(w.line / GPU_TILE & p->paired))
        put_result(p, s->places[w.item].output, row, sum, up);
}
