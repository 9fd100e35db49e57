#version 460
// Attention with the CPU's bits, for any shape and cache type. For each segment, `lines` holds
// the queries, then their scores and then their weights, with -1 for a row that a query does not
// see.
#include "common.glsl"
#include "machine.glsl"
#include "arrival.glsl"
#include "segment.glsl"
#include "attention/attend.glsl"
#include "attention/dots.glsl"

const uint STRIP = DEPTH * 128 / WIDTH; // The rows of values in a block.

void start() {}

// Of the thread's four rows.
bvec4 sees(Segment g, uint q)
{
    if (!is_masked(g, 0, GPU_SEGMENT)) return bvec4(true);
    const uvec2 seen = lines_seen(g, q / t.heads);
    return lessThan(4 * own_quad(128) + uvec4(0, 1, 2, 3) - seen.x, uvec4(seen.y - seen.x));
}

void find_peaks(Segment g)
{
    ROLLED (uint i = 0; i < OWN_LINES; i++) {
        const uint q = own_line(128, i);
        const vec4 x = mix(vec4(-INFINITY), lines[q * LINE + own_quad(128)] * a.scale, sees(g, q));
        raise_peak(q, larger(x.x, larger(x.y, larger(x.z, larger(x.w, -INFINITY)))));
    }
}

void weigh(Segment g)
{
    ROLLED (uint i = 0; i < OWN_LINES; i++) {
        const uint q = own_line(128, i), at = q * LINE + own_quad(128);
        vec4 x = lines[at] * a.scale - peak_of(q);
        UNROLLED (uint j = 0; j < 4; j++) x[j] = exponential(x[j]);
        lines[at] = mix(vec4(-1), x, sees(g, q));
    }
}

Mass mass_of(uint q)
{
    float lanes[SUM_LANES];
    UNROLLED (uint i = 0; i < SUM_LANES; i++) lanes[i] = 0;
    ROLLED (uint first = 0; first < GPU_SEGMENT / 4; first += SUM_LANES / 4)
        UNROLLED (uint i = 0; i < SUM_LANES; i++)
            lanes[i] += larger(0, lines[q * LINE + first + i / 4][i % 4]);
    return Mass(peak_of(q), total(lanes));
}

void fetch_values(Segment g, uint line, uint column)
{
    fetch_run(VALUE_TYPE, a.sources[g.source].values, value_places[line + thread() % STRIP],
              column / 8 + thread() / STRIP * RUN);
}

// A negative weight adds nothing, even times NaN.
void add_masked(Segment g, uint first)
{
    ROLLED (uint line = max(first, g.lines.x); line < min(first + STRIP, g.lines.y); line++) {
        const vec4 x = block[(line - first) * (WIDTH / 4 + 1) + own_quad(WIDTH)];
        UNROLLED (uint i = 0; i < own_lines(WIDTH); i++) {
            const float weight = lines[own_line(WIDTH, i) * LINE + line / 4][line % 4];
            sums[i] = mix(fused(x, vec4(weight), sums[i]), sums[i], bvec4(weight < 0));
        }
    }
}

// Leaves in `sums` the segment's result from `column` on. `next` has its first block on the way.
void add_values(Segment g, uint column)
{
    const uint begin = g.lines.x / STRIP * STRIP;
    const uint slot = thread() % STRIP * (WIDTH / 4 + 1) + thread() / STRIP * 2 * RUN;
    clear_sums();
    ROLLED (uint line = begin; line < g.lines.y; line += STRIP) {
        barrier();
        UNROLLED (uint i = 0; i < 2 * RUN; i++)
            block[slot + i] = decode_octet(VALUE_TYPE, next[i / 2], i % 2);
        const bool wraps = line + STRIP >= g.lines.y;
        if (!wraps || column + WIDTH < VALUE_SIZE)
            fetch_values(g, wraps ? begin : line + STRIP, wraps ? column + WIDTH : column);
        barrier();
        if (is_masked(g, line, STRIP)) add_masked(g, line);
        else multiply(WIDTH, line / 4, false);
    }
}

// Unless the tile is split, the whole so far is in the output, whose size has no limit. Registers
// have no index, so the sums move up instead.
void deliver_sums(Segment g, uint column)
{
    if (column >= VALUE_SIZE) return;
    ROLLED (uint q = own_line(WIDTH, 0); q < t.queries; q += THREADS * 4 / WIDTH) {
        const vec4 whole =
            t.split || g.number == 0 ? vec4(0) : load_columns(destinations[q], column, 4);
        deliver(g, q, column, t.split ? sums[0] : fold(verdicts[q].how, whole, sums[0]));
        UNROLLED (uint i = 1; i < own_lines(WIDTH); i++) sums[i - 1] = sums[i];
    }
}

void attend(Segment g)
{
    const gpu_state keys = a.sources[g.source].keys;
    const uint64_t value = own_place(g, a.sources[g.source].values.rows);
    score(0, t.queries, keys, own_place(g, keys.rows));
    value_places[thread()] = value;
    find_peaks(g);
    barrier();
    fetch_values(g, g.lines.x / STRIP * STRIP, 0);
    weigh(g);
    barrier();
    if (thread() < QUERIES) take_mass(g, mass_of(thread()));
    ROLLED (uint column = 0; column < VALUE_SIZE; column += WIDTH) {
        add_values(g, column);
        deliver_sums(g, column + 4 * own_quad(WIDTH));
    }
}
