#version 460
// Turns uploaded experts from the CPU's layout into tiles, and points their bands at those. A group
// takes a tile, and neighbouring threads its lines, so that their loads and stores are adjacent.
#include "common.glsl"
#include "machine.glsl"

const uint THREADS = 256;

layout(local_size_x = THREADS) in;

ARGUMENTS(gpu_convert_arguments);
ARRAY(Bands, uint64_t, 8);

gpu_conversion m;
uint64_t packed; // Where that matrix starts.

// A row of it. One past the last has no bytes.
struct Row {
    uint strip, lane, size;
};

Row row_at(uint line)
{
    const uint number = group_x() * GPU_TILE + line, strip = number / m.lanes;
    return Row(strip / m.strips * m.tile_step + strip % m.strips * m.strip_step, number % m.lanes,
               number < m.rows ? m.row_size : 0);
}

// Byte `at` of a block, as the file has it; or 0 past the row's end.
uint byte_of(const Row row, uint block, uint at)
{
    const uint word = at - m.head >> m.word_shift;
    uint place =
        m.head * m.lanes + word * m.word_step + (row.lane - word << m.word_shift) + at - m.head;
    if (at < m.head) place = row.lane * m.head + at;
    if (at >= m.tail) place = m.tail * m.lanes + row.lane * (m.bytes - m.tail) + at - m.tail;
    const bool exists = block * m.bytes + at < row.size;
    place = exists ? row.strip + block * m.block_step + place : 0;
    const uint byte = ConstantWords(packed).at[place / 4] >> place % 4 * 8 & 255;
    return exists ? byte : 0;
}

void put_bodies(uint64_t tile)
{
    const Row row = row_at(thread() % GPU_TILE);
    ROLLED (uint i = thread(); i < m.blocks * m.quads * GPU_TILE; i += THREADS) {
        const uint block = i / GPU_TILE / m.quads, first = m.start + i / GPU_TILE % m.quads * 16;
        uvec4 body = uvec4(0);
        UNROLLED (uint at = 0; at < 16; at++)
            body[at / 4] |= byte_of(row, block, first + at) << at % 4 * 8;
        Quads(tile).at[i] = body;
    }
}

// No store is smaller than two bytes. Those are of one line, unless a rest is a single byte.
void put_rests(uint64_t tile)
{
    const uint body = 16 * m.quads, rest = m.bytes - body, each = clamp(rest, 1, 2);
    const Row rows[] = {row_at(2 * thread() / each % GPU_TILE),
                        row_at((2 * thread() + 1) / each % GPU_TILE)};
    ROLLED (uint i = thread(); i < m.blocks * rest * (GPU_TILE / 2); i += THREADS) {
        uint pair = 0;
        UNROLLED (uint j = 0; j < 2; j++) {
            const uint n = 2 * i / (each * GPU_TILE) * each + j % each, at = n % rest;
            pair |= byte_of(rows[j], n / rest, at < m.start ? at : at + body) << 8 * j;
        }
        Halves(tile + m.blocks * body * GPU_TILE).at[i] = uint16_t(pair);
    }
}

void main()
{
    m = a.matrices[group_z()];
    const gpu_move move = a.moves[group_y()];
    const uint first = group_x() * GPU_TILE;
    const uint64_t tile = move.to + m.to + group_x() * m.tile_size;
    packed = move.from + m.from;
    if (first >= m.rows) return;
    if (first % GPU_BAND == 0 && thread() == 0)
        Bands(m.bands).at[move.expert * ceil_div(m.rows, GPU_BAND) + first / GPU_BAND] = tile;
    put_bodies(tile);
    put_rests(tile);
}
