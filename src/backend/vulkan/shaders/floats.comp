#version 460
// Products of float matrices for many tokens, each sum a chain of FMAs in the CPU's order. A thread
// has one row of each of the group's tiles, and as many items. A group of 2 tiles is for matrices,
// such as routers, that would otherwise leave most of the GPU idle.
#include "common.glsl"
#include "machine.glsl"
#include "functions.glsl"
#include "types.glsl"

layout(constant_id = 0) const uint TILES = 8;
layout(constant_id = 1) const uint TYPE = 0;

// A step is one unit of 8 tiles and 64 items, or as much in fewer and longer rows.
const uint THREADS = 128, SLOTS = THREADS / GPU_TILE, QUADS = GPU_UNIT / 4, PARTS = 8;
const uint ITEMS = SLOTS * TILES, STEP = PARTS / TILES;
layout(local_size_x = THREADS) in;
ARGUMENTS(gpu_product);

#define JOB a
#include "product/items.glsl"

// Part `i` is unit i / TILES of the step: of tile i % TILES, and of SLOTS items.
shared vec4 weights[PARTS][QUADS][GPU_TILE];
shared vec4 inputs[PARTS * SLOTS][QUADS + 1]; // Items stay off each other's banks.
shared uint64_t outputs[ITEMS];

// Of each part, a thread takes four columns of a row. Of every other part, four of an item.
struct Fetched {
    uvec4 weights[PARTS], inputs[PARTS / 2];
};

uint64_t lines[TILES], items[TILES / 2];
float totals[TILES][TILES];

uvec4 input_columns(uint first, uint i)
{
    return (first + 2 * i / TILES) * GPU_UNIT + thread() % QUADS * 4 + uvec4(0, 1, 2, 3);
}

// From unit `first` on. What is past the end is the last.
Fetched fetch_step(uint first)
{
    Fetched f;
    UNROLLED (uint i = 0; i < PARTS; i++) {
        const uint n =
            min(first + i / TILES, a.matrices[0].units - 1) * QUADS + thread() / GPU_TILE;
        ConstantWords pair = ConstantWords(lines[i % TILES] + (n / 2 * 16 * GPU_TILE + n % 2 * 8));
        f.weights[i] = TYPE == TYPE_F32 ? ConstantQuads(lines[i % TILES]).at[n * GPU_TILE]
                                        : uvec4(pair.at[0], pair.at[1], 0, 0);
    }
    UNROLLED (uint i = 0; i < PARTS / 2; i++) {
        const uvec4 at = min(input_columns(first, i), a.inputs.columns - 1);
        ConstantWords x = ConstantWords(items[i % (TILES / 2)]);
        f.inputs[i] = uvec4(x.at[at.x], x.at[at.y], x.at[at.z], x.at[at.w]);
    }
    return f;
}

// Padding is -0, which meets +0 and so changes no bit.
void put_step(const Fetched f, uint first)
{
    UNROLLED (uint i = 0; i < PARTS; i++)
        weights[i][thread() / GPU_TILE][thread() % GPU_TILE] =
            TYPE == TYPE_F32 ? uintBitsToFloat(f.weights[i]) : widen(TYPE, f.weights[i].xy);
    UNROLLED (uint i = 0; i < PARTS / 2; i++) {
        const bvec4 real = lessThan(input_columns(first, i), uvec4(a.inputs.columns));
        inputs[2 * SLOTS * i + thread() / QUADS][thread() % QUADS] =
            uintBitsToFloat(mix(uvec4(SIGN_BIT), f.inputs[i], real));
    }
}

void add_quad(uint unit, uint q)
{
    vec4 w[TILES], x[TILES];
    UNROLLED (uint i = 0; i < TILES; i++) {
        w[i] = weights[unit * TILES + i][q][thread() % GPU_TILE];
        x[i] = inputs[(unit * TILES + i) * SLOTS + thread() / GPU_TILE][q];
    }
    UNROLLED (uint j = 0; j < 4; j++)
        UNROLLED (uint tile = 0; tile < TILES; tile++)
            UNROLLED (uint n = 0; n < TILES; n++)
                totals[tile][n] = fused(x[n][j], w[tile][j], totals[tile][n]);
}

// The totals move up by a tile at a time, so that the code of the gating is there only once.
void put_results(const Share mine)
{
    float x[TILES], latest[TILES];
    ROLLED (uint tile = 0; tile < TILES; tile++) {
        const uint line = tile * GPU_TILE + thread() % GPU_TILE,
                   row = row_of_line(mine, TILES, line);
        const Adjustment how = adjustment_of(mine, TILES, line);
        UNROLLED (uint n = 0; n < TILES; n++) {
            latest[n] = adjusted(how, totals[0][n]);
            if ((tile & a.paired) == 0) x[n] = latest[n];
            UNROLLED (uint i = 1; i < TILES; i++) totals[i - 1][n] = totals[i][n];
        }
        if ((~tile & a.paired) != 0 || row >= a.matrices[0].rows) continue;
        ROLLED (uint item = thread() / GPU_TILE; item < mine.count; item += SLOTS)
            put_result(outputs[item], row, x[item / SLOTS], latest[item / SLOTS]);
    }
}

void main()
{
    const Share mine = share_of(group_x());
    if (mine.count == 0) return;
    if (thread() < ITEMS) outputs[thread()] = places_of(mine, thread()).to;
    UNROLLED (uint i = 0; i < TILES; i++) {
        lines[i] = stored_line(mine, TILES, i * GPU_TILE).tile + 16 * (thread() % GPU_TILE);
        if (i < TILES / 2) items[i] = places_of(mine, 2 * SLOTS * i + thread() / QUADS).from;
        UNROLLED (uint n = 0; n < TILES; n++) totals[i][n] = 0;
    }
    const uint units = a.matrices[0].units;
    Fetched next = fetch_step(0);
    ROLLED (uint first = 0; first < units; first += STEP) {
        put_step(next, first);
        barrier();
        next = fetch_step(first + STEP);
        ROLLED (uint q = 0; q < min(units - first, STEP) * QUADS; q += STEP)
            UNROLLED (uint i = 0; i < STEP; i++) add_quad(q / QUADS, q % QUADS + i);
        barrier();
    }
    put_results(mine);
}
