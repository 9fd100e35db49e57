#version 460
// Products of f16 and bf16 matrices on the matrix units, for any number of tokens. Each unit is
// summed by itself, and added to the total by an FMA with its scales, so every shape gives the same
// bits. bf16 weights are made f16 as inputs are, which keeps those above 2^-31 of a unit's largest.
#extension GL_KHR_cooperative_matrix : require
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#include "common.glsl"
#include "machine.glsl"
#include "sums.glsl"
#include "types.glsl"

ARGUMENTS(gpu_product);
#define JOB a
#include "product/items.glsl"
#include "product/stage.glsl"
#include "product/halves.glsl"
#include "tiles/shape.glsl"

layout(constant_id = 4) const uint UNITS = 2;
const uint M = F16_M, N = F16_N, K = F16_K;
const bool SCALED = TYPE == TYPE_BF16; // Its lines have scales too.

// In words. An odd number of quads keeps rows off each other's banks.
const uint UNIT_WORDS = GPU_UNIT / 2, LINE_PITCH = UNITS * UNIT_WORDS + 4, ITEM_PITCH = LINE_PITCH;
const uint ITEM_CODES = LINES * LINE_PITCH, LINE_SCALES = ITEM_CODES + ITEMS * ITEM_PITCH;
const uint ITEM_SCALES = LINE_SCALES + UNITS * LINES, STEP_WORDS = ITEM_SCALES + UNITS * ITEMS;
#include "tiles/memory.glsl"

#define ItemCodes coopmat<float16_t, gl_ScopeSubgroup, M, K, gl_MatrixUseA>
#define LineCodes coopmat<float16_t, gl_ScopeSubgroup, K, N, gl_MatrixUseB>
#define Fragment coopmat<float, gl_ScopeSubgroup, M, N, gl_MatrixUseAccumulator>
#include "tiles/matrices.glsl"

const uint TEAM_TILES = ITEMS <= 32 ? 1 : 2;
#include "tiles/team.glsl"

struct Fetched {
    uvec4 weights[4], inputs[4];
    uint scale;
};

// A unit past the end is the last.
Fetched fetch_unit(const Row row, uint64_t chunks, uint unit)
{
    unit = min(unit, row.units - 1);
    const uint chunk = unit / 2 * GPU_CHUNK_BYTES;
    ConstantQuads weights = ConstantQuads(row.tile + 16 * (4 * unit * GPU_TILE + row.line));
    Fetched f;
    UNROLLED (uint i = 0; i < 4; i++) {
        f.weights[i] = weights.at[i * GPU_TILE];
        f.inputs[i] = ConstantQuads(chunks + (chunk + unit % 2 * 64)).at[i];
    }
    f.scale = ConstantWords(chunks + (chunk + unit % 2 * 4)).at[4 * CHUNK_SCALES];
    return f;
}

// Returns their scale. Only exponents matter to it, so a pair's low half does no harm.
uint make_f16(inout uvec4 weights[4])
{
    uvec4 largest = uvec4(0);
    UNROLLED (uint i = 0; i < 4; i++)
        largest = max(largest, max(weights[i] << 17, weights[i] << 1));
    const uint scale = scale_for(max(max(largest.x, largest.y), max(largest.z, largest.w)) >> 1);
    UNROLLED (uint i = 0; i < 16; i++) {
        const uint pair = weights[i / 4][i % 4];
        weights[i / 4][i % 4] =
            packHalf2x16(scaled_pair(uvec2(pair << 16, pair & 0xffff0000u), scale));
    }
    return scale;
}

// As unit `u` of the step.
void put_unit(Fetched f, uint line, uint u)
{
    const uint at = line * LINE_PITCH + u * UNIT_WORDS;
    if (SCALED) memory[LINE_SCALES + u * LINES + line] = make_f16(f.weights);
    UNROLLED (uint i = 0; i < 4; i++) put_quad(at + 4 * i, f.weights[i]);
    if (line >= ITEMS) return;
    UNROLLED (uint i = 0; i < 4; i++) put_quad(ITEM_CODES + at + 4 * i, f.inputs[i]);
    memory[ITEM_SCALES + u * ITEMS + line] = f.scale;
}

// Operands are loaded for their first use, as in tiles/patch.glsl.
LineCodes line_codes[OWN_LINES][GPU_UNIT / K];
ItemCodes item_codes[GPU_UNIT / K];
Fragment line_scales[OWN_LINES];

Fragment add_unit(Fragment to, uint n, uint l, uint u)
{
    Fragment sum = filled(0);
    UNROLLED (uint k = 0; k < GPU_UNIT / K; k++) {
        const uint at = u * UNIT_WORDS + k * K / 2;
        if (n == 0) line_codes[l][k] = load_lines(first_line(l) * LINE_PITCH + at);
        if (l == 0) item_codes[k] = load_items(ITEM_CODES + first_item(n) * ITEM_PITCH + at);
        sum = multiply(item_codes[k], line_codes[l][k], sum);
    }
    if (SCALED && n == 0) line_scales[l] = for_every_item(LINE_SCALES + u * LINES + first_line(l));
    const Fragment scales = for_every_line(ITEM_SCALES + u * ITEMS + first_item(n));
    EACH_ELEMENT (i)
        to[i] = fused(sum[i], SCALED ? line_scales[l][i] * scales[i] : scales[i], to[i]);
    return to;
}

void main()
{
    const Share mine = share_of(group_x());
    const uint line = thread() % LINES, units = a.matrices[0].units;
    const uint own = LINES % LANES == 0 ? same(thread() / LINES) : thread() / LINES;
    const Row row = stored_line(mine, TILES, line);
    const Places places = places_of(mine, line);
    if (thread() < ITEMS) outputs[line] = places.to;
    EACH_OWN_ITEM (n)
        EACH_OWN_LINE (l) totals[n][l] = filled(0);

    Fetched next = fetch_unit(row, places.from, own);
    ROLLED (uint first = 0; first < units; first += UNITS) {
        put_unit(next, line, own);
        barrier();
        next = fetch_unit(row, places.from, first + UNITS + own);
        const uint count = first_item(0) < mine.count ? min(units - first, UNITS) : 0;
        ROLLED (uint u = 0; u < count; u++)
            EACH_OWN_ITEM (n)
                if (n == 0 || first_item(n) < mine.count)
                    EACH_OWN_LINE (l) totals[n][l] = add_unit(totals[n][l], n, l, u % UNITS);
        barrier();
    }
    put_results(mine);
}
