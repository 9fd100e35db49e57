#version 460
// The scores of sparse attention's indexer, as cpu/op/select.c defines them. A group takes one
// token and a block of rows, with QUERIES of its heads at a time.
#include "common.glsl"
#include "machine.glsl"
#include "segment.glsl"

ARGUMENTS(gpu_score_arguments);

uint token() { return group_x() % a.tokens; }
uint64_t query_address(uint head) { return address_of(a.queries, token()) + 4 * KEY_SIZE * head; }

#include "attention/dots.glsl"

// Adds `count` heads, in order, for this thread's row.
float add_heads(float sum, uint first, uint count)
{
    barrier();
    Vector weights = Vector(address_of(a.weights, token()));
    ROLLED (uint h = 0; h < count; h++) {
        const float product = lines[h * LINE + thread() / 4][thread() % 4];
        sum = fused(larger(0, product), a.weights.address != 0 ? weights.at[first + h] : 1, sum);
    }
    return sum;
}

// A token that may keep all its rows needs no scores.
void main()
{
    const uint first = group_x() / a.tokens * GPU_SEGMENT, row = first + thread();
    const uint end = divided(Rows(a.rows).at[token()].position + 1, a.keys.rows.stride);
    if (end <= max(a.count, first)) return;
    prepare_type(KEY_TYPE);
    const uint64_t pages = Rows(a.rows).at[token()].pages[a.keys.rows.table];
    const uint64_t key = place_of(a.keys.rows, pages, 0, min(row, end - 1));
    float sum = 0;
    ROLLED (uint head = 0; head < a.heads; head += QUERIES) {
        const uint count = min(a.heads - head, QUERIES);
        score(head, count, a.keys, key);
        sum = add_heads(sum, head, count);
    }
    if (row < end) words_of(a.ranks, token()).at[row] = rank_of(sum);
}
