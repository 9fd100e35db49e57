#version 460
// Attention on the matrix units, for caches of f16 or of codes. Queries, weights and decoded rows
// are rounded to f16, and all sums are in f32.
//
// A query meets the same instructions with the same operands, in the same order, however many
// others share its group. So its bits do not depend on the batch.
#extension GL_KHR_cooperative_matrix : require
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#include "common.glsl"
#include "machine.glsl"
#include "arrival.glsl"
#include "segment.glsl"
#include "attention/attend.glsl"
#include "attention/fragments.glsl"
#include "attention/weights.glsl"

const uint PANEL_TILES = PANEL / F16_M, PARTS = PANEL_TILES * TILES;

Sums parts[PARTS], wholes[PANELS * PARTS];

uint column_of(uint panel) { return (panel * (THREADS / LANES) + subgroup()) * PANEL; }

// A thread's octets of a strip are runs of ROW_RUN, from one row or more.
const uint ROW_RUN = RUN < PANEL / 8 ? RUN : PANEL / 8, ROW_LANES = STRIP * ROW_RUN / RUN;

uint strip_row(uint i) { return i / ROW_RUN * ROW_LANES + lane() % ROW_LANES; }
uint strip_run() { return ROW_LANES < LANES ? lane() / ROW_LANES * ROW_RUN : 0; }

void fetch_values(Segment g, uint line, uint panel)
{
    const gpu_state values = a.sources[g.source].values;
    EACH (i, RUN)
        next[i] = fetch_octet(VALUE_TYPE, values, value_places[line + strip_row(i)],
                              column_of(panel) / 8 + strip_run(), ROW_RUN, i % ROW_RUN);
}

State load_values(uint line, uint c)
{
    State values;
    coopMatLoad(values, blocks, own_block() + line % STRIP * VALUE_PITCH + c * F16_M / 8,
                VALUE_PITCH, BY_COLUMN);
    return values;
}

Queries load_weights(uint line, uint tile)
{
    Queries x;
    coopMatLoad(x, weights, tile * F16_N * WEIGHT_PITCH + line / 8, WEIGHT_PITCH, BY_COLUMN);
    return x;
}

void add_step(uint line)
{
    State values[PANEL_TILES];
    EACH (c, PANEL_TILES) values[c] = load_values(line, c);
    EACH (tile, TILES) {
        const Queries x = load_weights(line, tile);
        EACH (c, PANEL_TILES)
            parts[c * TILES + tile] = coopMatMulAdd(values[c], x, parts[c * TILES + tile]);
    }
}

// A weight of 0 does not hide a row: not its NaN, and on RDNA3 reportedly not even its sign. So a
// token takes such a step by itself, with zeros for the rows that it does not see.
void add_masked_step(uint line, uint token, uvec2 seen)
{
    const State depths = number_depths();
    const f16vec2 kept = f16vec2(ivec2(seen - line));
    const uvec2 own = uvec2(token, token + 1) * t.heads;
    EACH (c, PANEL_TILES) {
        State values = load_values(line, c);
        EACH (i, values.length())
            values[i] = depths[i] >= kept.x && depths[i] < kept.y ? values[i] : float16_t(0);
        EACH (tile, TILES)
            if (meets(own, tile * F16_N, F16_N)) {
                const uint at = c * TILES + tile;
                const Sums sums = coopMatMulAdd(values, load_weights(line, tile), parts[at]);
                EACH (i, sums.length())
                    parts[at][i] = holds(own, query_at(tile, i)) ? sums[i] : parts[at][i];
            }
    }
}

void add_strip(Segment g, uint first)
{
    const uint begin = max(first, g.lines.x / F16_K * F16_K), end = min(first + STRIP, g.lines.y);
    ROLLED (uint line = begin; line < end; line += F16_K) {
        const bool masked = is_masked(g, line, F16_K);
        if (!masked) add_step(line);
        ROLLED (uint token = 0; token < (masked ? t.tokens : 0); token++) {
            const uvec2 seen = lines_seen(g, token);
            if (meets(seen, line, F16_K)) add_masked_step(line, token, seen);
        }
    }
}

// Leaves in `parts` the segment's result for one panel. `next` has its first strip on the way.
void add_values(Segment g, uint panel)
{
    const uint begin = g.lines.x / STRIP * STRIP;
    EACH (i, PARTS) parts[i] = Sums(0);
    ROLLED (uint line = begin; line < g.lines.y; line += STRIP) {
        subgroup_barrier();
        EACH (i, RUN)
            blocks[own_block() + strip_row(i) * VALUE_PITCH + strip_run() + i % ROW_RUN] =
                halves_of(VALUE_TYPE, next[i]);
        const bool wraps = line + STRIP >= g.lines.y;
        if (!wraps || panel + 1 < PANELS)
            fetch_values(g, wraps ? begin : line + STRIP, wraps ? panel + 1 : panel);
        subgroup_barrier();
        if (column_of(panel) < VALUE_SIZE) add_strip(g, line);
    }
}

// `panel` is a constant, since registers have no index.
void fold_parts(uint panel)
{
    EACH (at, PARTS) {
        Sums whole = wholes[panel * PARTS + at];
        EACH (i, whole.length())
            whole[i] = fold(verdicts[query_at(at % TILES, i)].how, whole[i], parts[at][i]);
        wholes[panel * PARTS + at] = whole;
    }
}

// By way of the subgroup's block, so that neighbouring lanes write neighbouring quads.
void deliver_parts(Segment g, uint panel)
{
    const uint quads = F16_M / 4;
    ROLLED (uint at = 0; at < PARTS; at++) {
        subgroup_barrier();
        EACH (i, PARTS)
            if (t.split && i == at) coopMatStore(parts[i], blocks, own_block(), quads, BY_COLUMN);
        EACH (i, PANELS * PARTS)
            if (!t.split && i == panel * PARTS + at) coopMatStore(wholes[i], blocks, own_block(), quads, BY_COLUMN);
        subgroup_barrier();
        ROLLED (uint i = lane(); i < F16_N * quads; i += LANES) {
            const uint q = at % TILES * F16_N + i / quads;
            const uint column = column_of(panel) + at / TILES * F16_M + i % quads * 4;
            if (q < t.queries && column < VALUE_SIZE)
                deliver(g, q, column, uintBitsToFloat(blocks[own_block() + i]));
        }
    }
}

void start()
{
    EACH (i, PANELS * PARTS) wholes[i] = Sums(0);
    stage_queries();
}

// The last panel's barrier also frees `value_places` and `weights` for the next segment.
void attend(Segment g)
{
    const uint64_t value = own_place(g, a.sources[g.source].values.rows);
    score(g);
    value_places[thread()] = value;
    if (is_masked(g, subgroup() * LANES, LANES)) mask_scores(g);
    find_peaks();
    barrier();
    fetch_values(g, g.lines.x / STRIP * STRIP, 0);
    weigh();
    barrier();
    if (thread() < QUERIES) take_mass(g, mass_of(thread()));
    ROLLED (uint panel = 0; panel < PANELS; panel++) {
        add_values(g, panel);
        barrier();
        EACH (i, PANELS)
            if (i == panel && !t.split) fold_parts(i);
        if (t.split || g.number + 1 == t.segments) deliver_parts(g, panel);
    }
}
