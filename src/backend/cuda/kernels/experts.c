/* What it takes to share experts with the CPU: their weights come in its layout, they are computed
 * a few at a time, and it has some of the results. */
#include "backend/gpu/records/experts.h"

#include "backend/cuda/kernels/product/stage.h"

enum { THREADS = 256, STAGING_THREADS = 128, AT_ONCE = 16 };

/* A row of a packed matrix. One past the last has no bytes. */
typedef struct packed_row {
    const uint8_t *strip;
    u32 lane, size;
} packed_row;

/* Byte `at` of a block, as the file has it; or 0 past the row's end. */
INLINE u32 packed_byte(const gpu_conversion *m, packed_row row, u32 block, u32 at)
{
    const u32 word = (at - m->head) >> m->word_shift;
    u32 place = m->head * m->lanes + word * m->word_step + ((row.lane - word) << m->word_shift) +
                at - m->head;
    if (at < m->head) place = row.lane * m->head + at;
    if (at >= m->tail) place = m->tail * m->lanes + row.lane * (m->bytes - m->tail) + at - m->tail;
    return block * m->bytes + at < row.size ? row.strip[block * m->block_step + place] : 0;
}

#define EACH_OF_LINE(n, count)                                                                     \
    ROLLED (u32 n = thread() / GPU_TILE; (n) < (count); (n) += THREADS / GPU_TILE)

INLINE void put_bodies(const gpu_conversion *m, packed_row row, u64 tile)
{
    EACH_OF_LINE (n, m->blocks * m->quads) {
        const u32 block = n / m->quads, first = m->start + n % m->quads * (u32)sizeof(quad);
        quad body = {{0}};
        UNROLLED (u32 i = 0; i < sizeof(quad); i++)
            body.at[i / 4] |= packed_byte(m, row, block, first + i) << i % 4 * 8;
        AT(quad, tile)[n * GPU_TILE + thread() % GPU_TILE] = body;
    }
}

INLINE void put_rests(const gpu_conversion *m, packed_row row, u64 tile)
{
    const u32 body = m->quads * (u32)sizeof(quad), rest = m->bytes - body, each = least(rest, 2);
    uint8_t *rests = AT(uint8_t, tile) + m->blocks * body * GPU_TILE;
    EACH_OF_LINE (n, m->blocks * rest) {
        const u32 at = n % rest;
        rests[(n - n % each) * GPU_TILE + thread() % GPU_TILE * each + n % each] =
            (uint8_t)packed_byte(m, row, n / rest, at < m->start ? at : at + body);
    }
}

/* A thread keeps to one line of its group's tile, so that a warp's loads and stores are adjacent.
 */
KERNEL(experts_convert, THREADS, 4, gpu_convert_arguments, no_shared)
{
    const gpu_conversion *m = &a->matrices[group_z()];
    const gpu_move *move = &a->moves[group_y()];
    const u32 first = group_x() * GPU_TILE, number = first + thread() % GPU_TILE;
    const u32 strip = least(number, m->rows - 1) / m->lanes;
    const u64 tile = move->to + m->to + (u64)group_x() * m->tile_size;
    const packed_row row = {
        AT(const uint8_t, move->from + m->from) +
            (strip / m->strips * m->tile_step + strip % m->strips * m->strip_step),
        number % m->lanes, number < m->rows ? m->row_size : 0};
    await_inputs();
    if (first >= m->rows) return;
    if (number % GPU_BAND == 0) AT(u64, m->bands)
    [move->expert * ((m->rows + GPU_BAND - 1) / GPU_BAND) + first / GPU_BAND] = tile;
    put_bodies(m, row, tile);
    put_rests(m, row, tile);
}

KERNEL(experts_stage, STAGING_THREADS, 4, gpu_stage_some_arguments, no_shared)
{
    const gpu_inputs *in = &a->inputs;
    await_inputs();
    if (group_x() >= AT(const u32, a->row_groups)[2 * (u64)group_y() + 1]) return;
    const u32 item = AT(const u32, a->members)[group_y() * a->width + group_x()];
    const u64 row = row_address(in->x, item / in->per_token) +
                    (u64)(item % in->per_token) * in->columns * sizeof(float);
    stage_pieces(in, row, 0, in->pieces,
                 AT(char, in->staged + (u64)item * in->pieces * GPU_CHUNK_BYTES), GPU_CHUNK_BYTES,
                 STAGING_THREADS);
}

/* Each load crosses the link, so a thread has many under way. */
KERNEL(experts_collect, THREADS, 4, gpu_collect_arguments, no_shared)
{
    await_inputs();
    const u32 expert = least(words_of(a->ids, group_y())[group_x()], a->experts - 1);
    if (AT(const u32, a->rounds)[expert] != a->round) return;
    const float *from = floats_from(a->from, group_y(), group_x() * a->pitch);
    float *to = floats_from(a->to, group_y(), group_x() * a->size);
    ROLLED (u32 at = thread(); at < a->size; at += AT_ONCE * THREADS) {
        float x[AT_ONCE];
        UNROLLED (u32 i = 0; i < AT_ONCE; i++)
            x[i] = at + i * THREADS < a->size ? from[at + i * THREADS] : 0;
        UNROLLED (u32 i = 0; i < AT_ONCE; i++)
            if (at + i * THREADS < a->size) to[at + i * THREADS] = x[i];
    }
}
