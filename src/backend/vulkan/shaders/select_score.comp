#version 460
// The indexer's scores. A workgroup takes one token and 128 rows.
#define CACHE_TYPES_ONLY
#include "common.glsl"
#include "functions.glsl"
#include "types.glsl"

layout(local_size_x = 128) in;
layout(constant_id = 0) const uint KEY_TYPE = 0;
layout(constant_id = 1) const uint QUERIES = 16;
ARGUMENTS(gpu_select_arguments);

const uint PANEL = QUERIES * 32;

#include "scores.glsl"

uint first_head;

uint64_t query_address(uint query)
{
    return address_of(a.queries, gl_WorkGroupID.x) +
           4 * min(first_head + query, a.heads - 1) * a.keys.width;
}

void main()
{
    const uint token = gl_WorkGroupID.x, first = gl_WorkGroupID.y * 128,
               row = first + gl_LocalInvocationIndex;
    const uint seen = (Rows(a.rows).at[token].position + 1) / a.keys.stride;
    if (seen <= a.count || first >= seen) return;
    prepare_type(KEY_TYPE);
    const Row key = state_row(a.keys, a.rows, token, 0, min(row, seen - 1));

    float sum = 0;
    for (first_head = 0; first_head < a.heads; first_head += QUERIES) {
        float scores[QUERIES];
        find_scores(key, row < seen, a.keys.width, scores);
        UNROLLED (uint q = 0; q < QUERIES; q++) {
            const uint head = min(first_head + q, a.heads - 1);
            const float weight = a.weights.address != 0 ? floats_of(a.weights, token).at[head] : 1;
            if (first_head + q < a.heads) sum += weight * at_least(scores[q], 0);
        }
    }
    if (row < seen) Words(a.scores).at[token * a.line + row] = rank_of(sum);
}
