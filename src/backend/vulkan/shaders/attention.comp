#version 460
// Flash attention over pages. A workgroup takes a query tile: some neighbouring tokens' query heads
// that read the same part. With `pieces`, it takes one segment and leaves the fold to
// attention_fold.comp. Otherwise it folds the wave's segments into y itself.
#include "attention.glsl"
#include "types.glsl"

layout(local_size_x = GPU_SEGMENT) in;
layout(constant_id = 0) const uint KEY_TYPE = 0;
layout(constant_id = 1) const uint VALUE_TYPE = 0;
layout(constant_id = 2) const uint QUERIES = 16; // A multiple of 4, and at most 16.

const uint OWN = QUERIES / 4; // An invocation sums four columns for each of this many queries.
const uint STRIP = 32;        // Rows of values in shared memory, as [quad of columns][row].
const uint PANEL = 32 * (STRIP + 1);

#include "scores.glsl"

shared float weights[GPU_SEGMENT][QUERIES + 1];
shared float tops[QUERIES][8], subtotals[QUERIES][8];
shared vec2 totals[QUERIES], factors[QUERIES];
shared uvec2 ranges[QUERIES];

uint first_token, tokens, first_head, heads, part;

uint token_of(uint query) { return first_token + min(query / heads, tokens - 1); }
uint head_of(uint query) { return first_head + query % heads; }

uint64_t query_address(uint query)
{
    return address_of(a.queries, token_of(query)) +
           4 * head_of(query) * (a.queries.width / a.heads);
}

// The stored row with this number or rank, or a negative number if the query tile sees none.
int find_row(uint s, uvec2 seen, uint number)
{
    const gpu_value selection = Sources(a.sources).at[s].selection;
    if (number < seen.x || number >= seen.y) return -1;
    return int(selection.address != 0 ? words_of(selection, first_token).at[number] : number);
}

// Turns the logits in `weights` into weights, with -1 for a masked row, and finds the masses.
void weigh(uint number)
{
    const uint id = gl_LocalInvocationIndex, q = id / 8, slice = id % 8;
    float top = -INFINITY;
    if (q < QUERIES) {
        for (uint i = slice; i < GPU_SEGMENT; i += 8) top = max(top, weights[i][q]);
        tops[q][slice] = top;
    }
    barrier();
    if (q < QUERIES) {
        for (uint i = 0; i < 8; i++) top = max(top, tops[q][i]);
        precise float sum = 0;
        for (uint i = slice; i < GPU_SEGMENT; i += 8) {
            const bool masked = floatBitsToUint(weights[i][q]) == floatBitsToUint(-INFINITY);
            precise float gap = weights[i][q] - top;
            const float weight = masked ? 0 : exponential(gap);
            weights[i][q] = masked ? -1 : weight;
            sum += weight;
        }
        subtotals[q][slice] = sum;
    }
    barrier();
    if (q >= tokens * heads || slice != 0) return;
    precise float sum = 0;
    for (uint i = 0; i < 8; i++) sum += subtotals[q][i];
    if (a.pieces != 0) {
        Floats piece = piece_of(token_of(q), head_of(q), number - a.first);
        piece.at[0] = top;
        piece.at[1] = sum;
    } else {
        vec2 total = totals[q];
        factors[q] = fold_masses(total, vec2(top, sum));
        totals[q] = total;
    }
}

// Finds the segment's outputs from `column` on, for up to 128 columns.
void add_values(uint s, uvec2 seen, uint start, uint number, uint column)
{
    const uint id = gl_LocalInvocationIndex, size = a.y.width / a.heads;
    const uint own_column = column + id % 32 * 4, own_query = id / 32 * OWN;
    precise vec4 sums[OWN];
    UNROLLED (uint q = 0; q < OWN; q++) sums[q] = vec4(0);
    const uint begin = max(seen.x, start) - start, end = min(seen.y - start, GPU_SEGMENT);
    for (uint strip = begin / STRIP * STRIP; strip < end; strip += STRIP) {
        const int row = find_row(s, seen, start + strip + id % STRIP);
        const uint unit = column / GPU_UNIT + id / STRIP;
        if (row >= 0 && unit * GPU_UNIT < size) {
            vec4 v[8];
            decode(VALUE_TYPE,
                   state_row(Sources(a.sources).at[s].values, a.rows, first_token, part, row), unit,
                   v);
            UNROLLED (uint i = 0; i < 8; i++)
                panel[(id / STRIP * 8 + i) * (STRIP + 1) + id % STRIP] = v[i];
        }
        barrier();
        // A masked row adds nothing, even if it holds a NaN.
        const uint rows = own_column < size ? min(end - strip, STRIP) : 0;
        for (uint i = 0; i < rows; i++) {
            const vec4 v = panel[id % 32 * (STRIP + 1) + i];
            UNROLLED (uint q = 0; q < OWN; q++) {
                const float weight = weights[strip + i][own_query + q];
                if (!(weight < 0)) sums[q] = fma(vec4(weight), v, sums[q]);
            }
        }
        barrier();
    }

    UNROLLED (uint q = 0; q < OWN; q++) {
        const uint query = own_query + q, token = token_of(query), head = head_of(query);
        const uint columns = query < tokens * heads ? min(size - min(own_column, size), 4) : 0;
        ROLLED (uint i = 0; i < columns; i++) {
            if (a.pieces != 0) {
                piece_of(token, head, number - a.first).at[2 + own_column + i] = sums[q][i];
            } else {
                Floats y = Floats(address_of(a.y, token) + 4 * (head * size + own_column + i));
                y.at[0] = fold_output(factors[query], number == 0 ? 0 : y.at[0], sums[q][i]);
            }
        }
    }
}

void attend(uint s, uvec2 seen, uint start, uint number)
{
    const uint id = gl_LocalInvocationIndex;
    const gpu_rows keys = Sources(a.sources).at[s].keys;
    const int row = find_row(s, seen, start + id);
    if (id < QUERIES) ranges[id] = visible(s, token_of(id));
    Row key;
    if (row >= 0) key = state_row(keys, a.rows, first_token, part, row);
    float scores[QUERIES];
    find_scores(key, row >= 0, keys.width, scores);
    UNROLLED (uint q = 0; q < QUERIES; q++) {
        precise float logit = scores[q] * a.scale;
        const bool sees = row >= 0 && start + id >= ranges[q].x && start + id < ranges[q].y;
        weights[id][q] = sees ? logit : -INFINITY;
    }
    barrier();
    weigh(number);
    for (uint column = 0; column < a.y.width / a.heads; column += 128)
        add_values(s, seen, start, number, column);
}

void take_query_tile()
{
    const uint id = gl_LocalInvocationIndex, last = first_token + tokens - 1,
               wave = a.first / a.count;
    const bool keeps_mass = a.pieces == 0 && id < tokens * heads;
    const uint mass = token_of(id) * a.heads + head_of(id);
    if (keeps_mass) totals[id] = wave == 0 ? first_mass(head_of(id)) : masses_of(wave - 1).at[mass];

    const uvec2 near = uvec2(visible(0, first_token).x, visible(0, last).y);
    const uvec2 far = uvec2(visible(1, first_token).x, visible(1, last).y);
    const uint begin = a.first + gl_WorkGroupID.z;
    const uint end =
        min(begin + (a.pieces != 0 ? 1 : a.count), count_segments(near) + count_segments(far));
    for (uint number = begin; number < end; number++) {
        const uint s = uint(number >= count_segments(near));
        const uvec2 seen = s == 0 ? near : far;
        attend(s, seen, (seen.x / GPU_SEGMENT + number - s * count_segments(near)) * GPU_SEGMENT,
               number);
    }
    if (keeps_mass) masses_of(wave).at[mass] = totals[id];
    barrier();
}

void main()
{
    prepare_type(KEY_TYPE == IQ4_NL ? KEY_TYPE : VALUE_TYPE);
    const uint query_tiles = ceil_div(a.group, a.tile_heads),
               within = gl_WorkGroupID.x % query_tiles * a.tile_heads;
    part = gl_WorkGroupID.x / query_tiles;
    first_head = part * a.group + within;
    heads = min(a.tile_heads, a.group - within);

    // Tokens of different sequences take turns.
    const uint end = min((gl_WorkGroupID.y + 1) * a.tile_tokens, a.n_rows);
    for (first_token = gl_WorkGroupID.y * a.tile_tokens; first_token < end; first_token += tokens) {
        tokens = min(Rows(a.rows).at[first_token].run, end - first_token);
        take_query_tile();
    }
}
