// The f16 matrices of a subgroup, and how they lie in shared memory. A product's columns are
// queries, and its lines are rows of keys or columns of values. vulkan/attention.c counts the
// bytes.

layout(constant_id = 6) const uint RUN = 4; // Octets that a thread fetches at a time.

#define State coopmat<float16_t, gl_ScopeSubgroup, F16_M, F16_K, gl_MatrixUseA>
#define Queries coopmat<float16_t, gl_ScopeSubgroup, F16_K, F16_N, gl_MatrixUseB>
#define Sums coopmat<float, gl_ScopeSubgroup, F16_M, F16_N, gl_MatrixUseAccumulator>
#define Weights coopmat<float16_t, gl_ScopeSubgroup, F16_M, F16_N, gl_MatrixUseAccumulator>
#define BY_LINE gl_CooperativeMatrixLayoutRowMajor
#define BY_COLUMN gl_CooperativeMatrixLayoutColumnMajor
#define EACH(i, count) UNROLLED (uint i = 0; i < uint(count); i++)
#define MOST(x, y) ((x) > (y) ? (x) : (y))

const uint TILES = QUERIES / F16_N;

// A subgroup takes first its own threads' keys, and then its own panels of all the values' columns.
// Of those it stages a strip of rows at a time.
const uint PANEL = MOST(LANES * WIDTH / THREADS, F16_M), STRIP = LANES * RUN * 8 / PANEL;
const uint PANELS = (VALUE_SIZE - 1) / (PANEL * THREADS / LANES) + 1;

// In quads. Odd pitches spread the lines over the banks.
const uint QUERY_PITCH = KEY_OCTETS + 1, WEIGHT_PITCH = GPU_SEGMENT / 8 + 1;
const uint KEY_PITCH = RUN + 1, VALUE_PITCH = PANEL / 8 | 1;
const uint KEY_BLOCK = LANES * KEY_PITCH, VALUE_BLOCK = STRIP * VALUE_PITCH;
const uint RESULT_BLOCK = F16_M * F16_N / 4,
           BLOCK = MOST(MOST(KEY_BLOCK, VALUE_BLOCK), RESULT_BLOCK);

shared uvec4 scaled_queries[QUERIES * QUERY_PITCH], weights[QUERIES * WEIGHT_PITCH];
shared uvec4 blocks[THREADS / LANES * BLOCK];
shared uvec4 counting[8];    // From 0 to 15: as floats, and from quad 4 on as halves.
shared float units[QUERIES]; // Of each query's scores.

Octet next[RUN];

uint own_block() { return subgroup() * BLOCK; }

// Only the driver knows which elements a lane has. But matrices of one type agree on it, so one
// that holds each element's own line or column tells.
Sums columns;

uint query_at(uint tile, uint i) { return tile * F16_N + uint(columns[i]); }

Sums number_lines()
{
    Sums lines;
    coopMatLoad(lines, counting, 0, 0, BY_COLUMN);
    return lines;
}

State number_depths()
{
    State depths;
    coopMatLoad(depths, counting, 4, 0, BY_LINE);
    return depths;
}

// Radeons truncate here, which is little beside the error of any code.
uvec4 to_halves(vec4 low, vec4 high)
{
    return uvec4(packHalf2x16(low.xy), packHalf2x16(low.zw), packHalf2x16(high.xy),
                 packHalf2x16(high.zw));
}

uvec4 halves_of(uint type, Octet x)
{
    if (type == TYPE_F16) return x.body;
    return to_halves(decode_codes(type, x, 0), decode_codes(type, x, 1));
}

// It has a barrier.
void number_columns()
{
    const uint i = thread();
    const vec4 four = vec4(0, 1, 2, 3) + 4 * (i < 4 ? i : 2 * (i - 4));
    if (i < 6) counting[i] = i < 4 ? floatBitsToUint(four) : to_halves(four, four + 4);
    barrier();
    coopMatLoad(columns, counting, 0, 0, BY_LINE);
}
