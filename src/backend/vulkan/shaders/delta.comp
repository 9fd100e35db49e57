#version 460
// The gated delta rule. Columns of a head's matrix do not interact, so an invocation keeps one in
// registers over the whole span. Queries, keys and decays pass through shared memory, a run of
// tokens at a time. The state is [head][quad of rows][column]. norm.comp finishes the output.
#include "common.glsl"
#include "functions.glsl"

layout(local_size_x = 64) in;
layout(constant_id = 0) const uint QUADS = 32; // In a column.
layout(constant_id = 1) const uint RUN = 8;
ARGUMENTS(vk_delta_arguments);
CONSTANT_ARRAY(Inputs, vk_value, 8);

const uint QUERY = 0, KEY = 1, VALUE = 2, STRENGTH = 3, DECAY = 4;

shared vec4 queries[RUN][QUADS], keys[RUN][QUADS], decays[RUN][QUADS];
shared vec3 factors[RUN]; // What makes the query and the key unit length, and the strength.

vec4 column[QUADS];

float input_at(uint which, uint row, uint i) { return floats_of(Inputs(a.inputs).at[which], row).at[i]; }

void prepare_run(vk_span span, uint head, uint first, uint count)
{
    const uint id = gl_LocalInvocationIndex, each = Inputs(a.inputs).at[DECAY].width / a.heads;
    for (uint task = id; task < count * QUADS; task += 64) {
        const uint t = task / QUADS, quad = task % QUADS, row = row_of(span, first + t);
        vec4 query = vec4(0), key = vec4(0), decay = vec4(0);
        for (uint j = 0; j < min(a.key_size - 4 * quad, 4); j++) {
            const uint i = 4 * quad + j, at = head * each + i % each;
            query[j] = input_at(QUERY, row, head % a.key_heads * a.key_size + i);
            key[j] = input_at(KEY, row, head % a.key_heads * a.key_size + i);
            const float logit = (input_at(DECAY, row, at) + Vector(a.decay_bias).at[at]) * Vector(a.decay_rate).at[at];
            decay[j] = exponential(apply(a.decay_function, logit) * Vector(a.decay_scale).at[at]);
        }
        queries[t][quad] = query;
        keys[t][quad] = key;
        decays[t][quad] = decay;
    }
    barrier();
    if (id < count) {
        vec2 squares = vec2(0);
        for (uint i = 0; i < QUADS; i++)
            squares += vec2(dot(queries[id][i], queries[id][i]), dot(keys[id][i], keys[id][i]));
        factors[id] = vec3(inversesqrt((squares + 1e-6) * vec2(a.key_size, 1)),
                           apply(SIGMOID, input_at(STRENGTH, row_of(span, first + id), head)));
    }
    barrier();
}

float advance(uint t, float value)
{
    precise vec4 prediction = vec4(0), y = vec4(0);
    [[unroll]] for (uint i = 0; i < QUADS; i++) {
        column[i] *= decays[t][i];
        prediction = fma(column[i], keys[t][i], prediction);
    }
    const vec3 f = factors[t];
    precise float error = (value - dot(prediction, vec4(1)) * f.y) * f.z * f.y;
    memoryBarrierShared(); // Lest the compiler hold every key in registers, to save reading it again.
    [[unroll]] for (uint i = 0; i < QUADS; i++) {
        column[i] = fma(keys[t][i], vec4(error), column[i]);
        y = fma(column[i], queries[t][i], y);
    }
    return dot(y, vec4(1)) * f.x;
}

void main()
{
    const uint own = gl_GlobalInvocationID.x, head = gl_WorkGroupID.y;
    const vk_span span = Spans(a.spans).at[gl_WorkGroupID.z];
    const bool works = own < a.value_size;
    const uint index = min(own, a.value_size - 1); // Spare invocations repeat the last column.
    const uint state = a.state + 16 * (head * QUADS * a.value_size + index);
    [[unroll]] for (uint i = 0; i < QUADS; i++)
        column[i] = uintBitsToFloat(Quads(span.before + state).at[i * a.value_size]);

    // Up to the snapshot, then to the end.
    uint first = 0;
    [[dont_unroll]] for (uint leg = span.snapshot != 0 ? 0 : 1; leg < 2; leg++) {
        const uint end = leg == 0 ? span.snapshot_at : span.count;
        while (first < end) {
            const uint count = min(RUN, end - first), at = head * a.value_size + index;
            prepare_run(span, head, first, count);
            [[dont_unroll]] for (uint t = 0; t < count; t++) {
                const uint row = row_of(span, first + t);
                const float y = advance(t, input_at(VALUE, row, at));
                if (works) floats_of(a.y, row).at[at] = y;
            }
            first += count;
            barrier();
        }
        const uint64_t block = leg == 0 ? span.snapshot : span.after;
        if (works && block != 0)
            [[unroll]] for (uint i = 0; i < QUADS; i++)
                Quads(block + state).at[i * a.value_size] = floatBitsToUint(column[i]);
    }
}
