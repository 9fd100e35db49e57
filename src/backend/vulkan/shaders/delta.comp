// The gated delta net (cpu/op/delta.c, cpu/vector/recurrences.c). The grid is 1 by heads by spans.
//
// A column of a head's matrix is one chain of FMAs per token, which nothing can shorten. So a
// thread keeps a column in its registers, and a group takes the whole head, which lets it also norm
// and gate. It works on a run of tokens at a time: sixteen threads prepare each, all walk through
// them, and then they are finished.
#version 460
#include "common.glsl"
#include "machine.glsl"
#include "sums.glsl"

ARGUMENTS(gpu_delta_arguments);

layout(constant_id = 0) const uint KEYS = 128;
layout(constant_id = 1) const uint VALUES = 128;
layout(constant_id = 2) const bool ONE_DECAY = true; // For a head. Otherwise each row has its own.
layout(constant_id = 3) const uint DECAY_FUNCTION = 0;
layout(constant_id = 4) const uint GATE_FUNCTION = 0;
layout(constant_id = 5) const uint STRIP = 32; // A block has [strip][row / 4][column][row % 4].
layout(constant_id = 6) const uint THREADS = 128;
layout(constant_id = 7) const uint STINT = 1; // The most tokens of a span in one launch.
layout(local_size_x_id = 6) in;

const float FLOOR = 8.67361737988403547e-19;          // 2^-60
const float SMALLEST_DECAY = 9.09494701772928238e-13; // 2^-40
const float UNIT_EPSILON = 1e-6;

// A slice is 16 rows of the matrix, or 16 columns.
const uint SLICES = (KEYS + 15) / 16, QUADS = 4 * SLICES, COLUMN_SLICES = (VALUES + 15) / 16;
const uint OWN_COLUMNS = VALUES > THREADS ? 2 : 1;

// A prepared token has these lines, each a value per row.
const uint KEY = 0, QUERY = 1, DECAYED_KEY = 2, DECAY = 3, LINES = ONE_DECAY ? 3 : 4;
const uint ROOM = 7168 / (4 * QUADS * LINES + 2 * VALUES);
const uint RUN = ROOM < THREADS / SUM_LANES ? ROOM : THREADS / SUM_LANES;

shared vec4 lines[RUN * LINES * QUADS];
shared float values[RUN * VALUES]; // The walk turns them into outputs.
shared float gates[RUN * VALUES];
shared float strengths[RUN], decays[RUN], factors[RUN];

#define QUAD(slot, line, quad) lines[((slot)*LINES + (line)) * QUADS + (quad)]
#define ENTRY(slot, line, row) QUAD(slot, line, (row) / 4)[(row) % 4]

vec4 matrix[OWN_COLUMNS * QUADS];
#define ENTRIES matrix[own * QUADS + q]

// Registers take constant indices. Where they are too few, or on a software device, small code is
// best.
#define FOR_SLICES(count, statement)                                                               \
    if (FUSES && OWN_COLUMNS * KEYS <= 192) {                                                      \
        UNROLLED (uint i = 0; i < count; i++) statement;                                           \
    } else {                                                                                       \
        ROLLED (uint i = 0; i < count; i++) statement;                                             \
    }
#define FOR_QUADS(statement)                                                                       \
    FOR_SLICES(                                                                                    \
        SLICES, UNROLLED (uint j = 0; j < 4; j++) {                                                \
            const uint q = 4 * i + j;                                                              \
            statement;                                                                             \
        })

// Runs the statement with each of the thread's columns, and its number among those. This is no
// loop, since RADV does not unroll one that holds another.
#define FOR_COLUMNS(statement)                                                                     \
    {                                                                                              \
        uint own = 0, column = thread();                                                           \
        if (VALUES >= THREADS || column < VALUES) statement;                                       \
        own++, column += THREADS;                                                                  \
        if (VALUES > THREADS && column < VALUES) statement;                                        \
    }

uint head() { return group_y(); }

ARRAY(StoredQuads, vec4, 16);

// Copies a column from or to a block.
void move(uint own, uint column, uint64_t block, bool saves)
{
    const uint first = column - column % STRIP;
    const uint width = VALUES % STRIP == 0 ? STRIP : min(STRIP, VALUES - first);
    const uint start = (head() * VALUES + first) * QUADS + column % STRIP;
    StoredQuads stored = StoredQuads(block + a.state + 16 * start);
    FOR_QUADS(if (saves) stored.at[q * width] = ENTRIES; else ENTRIES = stored.at[q * width]);
}

// The thread's value in one slice of a piece of `size` values, or 0 past its end.
float fetch(uint64_t address, uint piece, uint size, uint slice)
{
    const uint place = thread() % SUM_LANES;
    if (size % 16 != 0 && 16 * slice + place >= size) return 0;
    return Vector(address + 4 * (piece * size + place)).at[16 * slice];
}

float decay_of(uint row, uint at)
{
    const float logit = Vector(address_of(a.decay, row)).at[at] + Vector(a.decay_bias).at[at];
    const float rate = function(DECAY_FUNCTION, logit * Vector(a.decay_rate).at[at]);
    const float decay = exponential(rate * Vector(a.decay_scale).at[at]);
    return decay < SMALLEST_DECAY ? 0 : decay;
}

// All threads call it, each with the row of its own slot. Those past `count` keep nothing.
void prepare(uint row, uint count)
{
    const uint slot = thread() / SUM_LANES, place = thread() % SUM_LANES;
    const uint key_head = head() % a.key_heads;
    float queries[SLICES], keys[SLICES], given[COLUMN_SLICES], logits[COLUMN_SLICES];
    FOR_SLICES(SLICES, {
        queries[i] = fetch(address_of(a.query, row), key_head, KEYS, i);
        keys[i] = fetch(address_of(a.key, row), key_head, KEYS, i);
    });
    FOR_SLICES(COLUMN_SLICES, {
        given[i] = fetch(address_of(a.value, row), head(), VALUES, i);
        logits[i] = fetch(address_of(a.gate, row), head(), VALUES, i);
    });
    const float strength = Vector(address_of(a.strength, row)).at[head()];
    const float decay = ONE_DECAY ? decay_of(row, head()) : 0;

    vec2 squares = vec2(0);
    FOR_SLICES(SLICES,
               squares = fused(vec2(queries[i], keys[i]), vec2(queries[i], keys[i]), squares));
    const float to_unit_query = divide(1, square_root(total_of_lanes(squares.x) + UNIT_EPSILON));
    const float to_unit_key = divide(1, square_root(total_of_lanes(squares.y) + UNIT_EPSILON));
    if (slot >= count) return;

    FOR_SLICES(SLICES, {
        ENTRY(slot, QUERY, 16 * i + place) = queries[i] * to_unit_query * a.query_scale;
        ENTRY(slot, KEY, 16 * i + place) = keys[i] * to_unit_key;
        if (ONE_DECAY) ENTRY(slot, DECAYED_KEY, 16 * i + place) = keys[i] * to_unit_key * decay;
    });
    FOR_SLICES(COLUMN_SLICES, {
        const uint at = 16 * i + place;
        if (VALUES % 16 == 0 || at < VALUES) {
            values[slot * VALUES + at] = given[i];
            gates[slot * VALUES + at] = logits[i];
        }
    });
    ROLLED (uint at = place; !ONE_DECAY && at < KEYS; at += 16) {
        const float own = decay_of(row, head() * KEYS + at);
        ENTRY(slot, DECAY, at) = own;
        ENTRY(slot, DECAYED_KEY, at) = ENTRY(slot, KEY, at) * own;
    }
    if (place > 0) return;
    strengths[slot] = times_sigmoid(1, strength);
    decays[slot] = decay;
}

// Goes on with a column's sum, through quad `q` of its entries and of a line.
void add_up(inout float sum, vec4 entries, vec4 line, uint q)
{
    UNROLLED (uint i = 0; i < 4; i++)
        if (KEYS % 16 == 0 || 4 * q + i < KEYS) sum = fused(entries[i], line[i], sum);
}

// Rows past the last stay as they are.
void correct(inout vec4 entries, vec4 decay, vec4 key, float error, uint q)
{
    const vec4 corrected = fused(entries, decay, fused(key, vec4(error), vec4(FLOOR)));
    const bvec4 exist = lessThan(4 * q + uvec4(0, 1, 2, 3), uvec4(KEYS));
    entries = KEYS % 16 == 0 ? corrected : mix(entries, corrected, exist);
}

// Takes a column through `count` slots. A token's one pass also predicts what the column will
// answer to the next one's key.
void walk(uint own, uint column, uint count)
{
    float prediction = 0;
    FOR_QUADS(add_up(prediction, ENTRIES, QUAD(0, DECAYED_KEY, q), q));
    ROLLED (uint t = 0; t < count; t++) {
        // With a bound on the slots, a driver can make the rest of each address part of its load.
        const uint slot = t % RUN, next = min(t + 1, count - 1) % RUN;
        const float error = (values[slot * VALUES + column] - prediction) * strengths[slot];
        const vec4 decay = vec4(decays[slot]);
        float answer = prediction = 0;
        FOR_QUADS({
            correct(ENTRIES, ONE_DECAY ? decay : QUAD(slot, DECAY, q), QUAD(slot, KEY, q), error,
                    q);
            add_up(answer, ENTRIES, QUAD(slot, QUERY, q), q);
            add_up(prediction, ENTRIES, QUAD(next, DECAYED_KEY, q), q);
        });
        values[slot * VALUES + column] = answer;
    }
}

// Norms and gates the outputs of `count` tokens, from `first` on.
void finish(gpu_span span, uint first, uint count)
{
    const uint slot = min(thread() / SUM_LANES, count - 1);
    float squares = 0;
    FOR_SLICES(COLUMN_SLICES, {
        const uint at = 16 * i + thread() % SUM_LANES;
        const float x = VALUES % 16 == 0 || at < VALUES ? values[slot * VALUES + at] : 0;
        squares = fused(x, x, squares);
    });
    const float mean = divide(total_of_lanes(squares), VALUES);
    if (thread() == slot * SUM_LANES) factors[slot] = divide(1, square_root(mean + a.epsilon));
    barrier();
    ROLLED (uint column = thread(); column < VALUES; column += THREADS) {
        const float weight = Vector(a.norm).at[column];
        ROLLED (uint t = 0; t < count; t++)
            floats_of(a.y, row_of(span, first + t)).at[head() * VALUES + column] =
                function(GATE_FUNCTION, gates[t * VALUES + column]) *
                (values[t * VALUES + column] * factors[t] * weight + 0.0);
    }
}

// A run ends where the snapshot is due.
void main()
{
    const gpu_span span = Spans(a.spans).at[group_z()];
    const uint end = min(span.count, a.first + STINT);
    if (a.first != 0 && a.first >= end) return;
    FOR_COLUMNS(move(own, column, a.first == 0 ? span.before : span.after, false));
    ROLLED (uint first = a.first, count;; first += count) {
        const bool pauses = span.snapshot != 0 && first <= span.snapshot_at;
        if (pauses && first == span.snapshot_at)
            FOR_COLUMNS(move(own, column, span.snapshot, true));
        if (first == end) break;
        count = min(RUN, end - first);
        if (pauses && first < span.snapshot_at) count = min(count, span.snapshot_at - first);
        prepare(row_of(span, first + min(thread() / SUM_LANES, count - 1)), count);
        barrier();
        FOR_COLUMNS(walk(own, column, count));
        barrier();
        finish(span, first, count);
        barrier();
    }
    if (span.after != 0) FOR_COLUMNS(move(own, column, span.after, true));
}
