// What the two attention shaders share. A segment of 128 rows gives a query a mass (its largest
// logit, and the sum of its weights) and an output. A query folds its segments from left to right,
// in the same way whether one workgroup found them all or each had its own.
#define CACHE_TYPES_ONLY
#include "common.glsl"
#include "functions.glsl"

ARGUMENTS(gpu_attention_arguments);
CONSTANT_ARRAY(Sources, gpu_source, 8);

// The rows of a source that a token sees; for a selection, the ranks that it may hold.
uvec2 visible(uint s, uint token)
{
    Sources sources = Sources(a.sources);
    const uint position = Rows(a.rows).at[token].position, window = sources.at[s].window;
    if (sources.at[s].present == 0) return uvec2(0);
    const uint end = (position + 1) / sources.at[s].keys.stride;
    if (sources.at[s].selection.address != 0)
        return uvec2(0, min(sources.at[s].selection.width, end));
    return uvec2(window != 0 ? end - min(window, end) : 0, end);
}

uint count_segments(uvec2 rows) { return ceil_div(rows.y, GPU_SEGMENT) - rows.x / GPU_SEGMENT; }

vec2 first_mass(uint head)
{
    return a.sinks != 0 ? vec2(Vector(a.sinks).at[head], 1) : vec2(-INFINITY, 0);
}

// Adds `part` to `total`, and returns the factors of their outputs. A sum of 0 is an empty part.
vec2 fold_masses(inout vec2 total, vec2 part)
{
    if (part.y == 0) return vec2(1, 0);
    precise float gap = part.x - total.x;
    const float shrink = exponential(-abs(gap));
    const vec2 factors = gap > 0 ? vec2(shrink, 1) : vec2(1, shrink);
    precise float sum = total.y * factors.x + part.y * factors.y;
    total = vec2(gap > 0 ? part.x : total.x, sum);
    return factors;
}

float fold_output(vec2 factors, float total, float part)
{
    precise float y = total * factors.x + part * factors.y;
    return y;
}

// A piece is a segment's mass, then its output.
Floats piece_of(uint token, uint head, uint number)
{
    const uint size = 2 + a.y.width / a.heads;
    return Floats(a.pieces + uint64_t((token * a.heads + head) * a.count + number) * (4 * size));
}

// The masses of a wave lie apart from those of the wave before, which others are still reading.
Pairs masses_of(uint wave) { return Pairs(a.masses + wave % 2 * 8 * a.n_rows * a.heads); }
