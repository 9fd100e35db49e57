#version 460
// The gated delta rule. Columns of a head's matrix do not interact. A workgroup takes 32 of them,
// and an invocation keeps one slice of one column in registers over the whole span. The inputs pass
// through shared memory, a run of tokens at a time. The state is [head][quad of rows][column], and
// norm.comp finishes the output.
#include "common.glsl"
#include "functions.glsl"

const uint COLUMNS = 32, SLICES = 4;

layout(local_size_x = COLUMNS * SLICES) in;
layout(constant_id = 0) const uint QUADS = 32; // In a column; a multiple of SLICES.
layout(constant_id = 1) const uint RUN = 8;
ARGUMENTS(gpu_delta_arguments);
CONSTANT_ARRAY(Inputs, gpu_value, 8);

const uint QUERY = 0, KEY = 1, VALUE = 2, STRENGTH = 3, DECAY = 4;
const uint OWN = QUADS / SLICES;

shared vec4 queries[RUN][QUADS], keys[RUN][QUADS], decays[RUN][QUADS];
shared vec3 factors[RUN]; // What makes the query and the key unit length, and the strength.
shared float values[RUN][COLUMNS];
shared float predictions[2][SLICES][COLUMNS], outputs[RUN][SLICES][COLUMNS];

vec4 state[OWN];
uint lane, slice, head;
uint column; // Spare lanes repeat the last.

float input_at(uint which, uint row, uint i)
{
    return floats_of(Inputs(a.inputs).at[which], row).at[i];
}

float decay_at(uint row, uint i)
{
    const uint each = Inputs(a.inputs).at[DECAY].width / a.heads, at = head * each + i % each;
    const float logit = input_at(DECAY, row, at) + Vector(a.decay_bias).at[at];
    const float rate = apply(a.decay_function, logit * Vector(a.decay_rate).at[at]);
    return exponential(rate * Vector(a.decay_scale).at[at]);
}

void prepare_run(gpu_span span, uint first, uint count)
{
    const uint id = gl_LocalInvocationIndex, start = head % a.key_heads * a.key_size;
    for (uint task = id; task < count * QUADS; task += COLUMNS * SLICES) {
        const uint t = task / QUADS, quad = task % QUADS, row = row_of(span, first + t);
        vec4 query = vec4(0), key = vec4(0), decay = vec4(0);
        for (uint i = 4 * quad; i < min(4 * quad + 4, a.key_size); i++) {
            query[i % 4] = input_at(QUERY, row, start + i);
            key[i % 4] = input_at(KEY, row, start + i);
            decay[i % 4] = decay_at(row, i);
        }
        queries[t][quad] = query;
        keys[t][quad] = key;
        decays[t][quad] = decay;
    }
    for (uint t = slice; t < count; t += SLICES)
        values[t][lane] = input_at(VALUE, row_of(span, first + t), head * a.value_size + column);
    barrier();
    if (id < count) {
        vec2 squares = vec2(1e-6);
        for (uint i = 0; i < QUADS; i++)
            squares += vec2(dot(queries[id][i], queries[id][i]), dot(keys[id][i], keys[id][i]));
        const float strength = apply(SIGMOID, input_at(STRENGTH, row_of(span, first + id), head));
        factors[id] = vec3(inversesqrt(squares * vec2(a.key_size, 1)), strength);
    }
}

// One barrier a token: tokens take turns in the two halves of `predictions`.
void advance(uint t)
{
    precise vec4 sums = vec4(0);
    UNROLLED (uint i = 0; i < OWN; i++) {
        state[i] *= decays[t][slice * OWN + i];
        sums = fma(state[i], keys[t][slice * OWN + i], sums);
    }
    predictions[t % 2][slice][lane] = dot(sums, vec4(1));
    barrier();
    float prediction = 0;
    UNROLLED (uint s = 0; s < SLICES; s++) prediction += predictions[t % 2][s][lane];
    const vec3 f = factors[t];
    const float error = (values[t][lane] - prediction * f.y) * f.z * f.y;
    sums = vec4(0);
    UNROLLED (uint i = 0; i < OWN; i++) {
        state[i] = fma(keys[t][slice * OWN + i], vec4(error), state[i]);
        sums = fma(state[i], queries[t][slice * OWN + i], sums);
    }
    outputs[t][slice][lane] = dot(sums, vec4(f.x));
}

void finish_run(gpu_span span, uint first, uint count)
{
    for (uint t = slice; t < count; t += SLICES) {
        float y = 0;
        UNROLLED (uint s = 0; s < SLICES; s++) y += outputs[t][s][lane];
        floats_of(a.y, row_of(span, first + t)).at[head * a.value_size + column] = y;
    }
}

void main()
{
    lane = gl_LocalInvocationIndex % COLUMNS;
    slice = gl_LocalInvocationIndex / COLUMNS;
    head = gl_WorkGroupID.y;
    column = min(gl_WorkGroupID.x * COLUMNS + lane, a.value_size - 1);
    const bool spare = column != gl_WorkGroupID.x * COLUMNS + lane;
    const gpu_span span = Spans(a.spans).at[gl_WorkGroupID.z];
    const uint offset = a.state + 16 * ((head * QUADS + slice * OWN) * a.value_size + column);
    UNROLLED (uint i = 0; i < OWN; i++)
        state[i] = uintBitsToFloat(Quads(span.before + offset).at[i * a.value_size]);

    // Up to the snapshot, then to the end.
    uint first = 0;
    ROLLED (uint leg = span.snapshot != 0 ? 0 : 1; leg < 2; leg++) {
        const uint end = leg == 0 ? span.snapshot_at : span.count;
        while (first < end) {
            const uint count = min(RUN, end - first);
            prepare_run(span, first, count);
            ROLLED (uint t = 0; t < count; t++) advance(t);
            barrier();
            if (!spare) finish_run(span, first, count);
            first += count;
        }
        const uint64_t block = leg == 0 ? span.snapshot : span.after;
        if (!spare && block != 0)
            UNROLLED (uint i = 0; i < OWN; i++)
                Quads(block + offset).at[i * a.value_size] = floatBitsToUint(state[i]);
    }
}
