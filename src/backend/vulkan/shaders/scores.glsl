// The dot products of QUERIES queries with 128 keys, one key to an invocation. The including shader
// defines QUERIES, KEY_TYPE, PANEL and `query_address`. Each product is summed in column order.

// Holds 128 columns of the queries, and is free again when `find_scores` returns.
shared vec4 panel[PANEL];

uint64_t query_address(uint query);

void find_scores(Row key, bool wanted, uint width, out float scores[QUERIES])
{
    const uint id = gl_LocalInvocationIndex;
    precise float sums[QUERIES];
    UNROLLED (uint q = 0; q < QUERIES; q++) sums[q] = 0;
    for (uint first = 0; first < width; first += 128) {
        const uint column = first + id % 32 * 4;
        ROLLED (uint q = id / 32; q < QUERIES && column < ceil_div(width, GPU_UNIT) * GPU_UNIT;
                q += 4) {
            Vector query = Vector(query_address(q));
            vec4 x;
            UNROLLED (uint i = 0; i < 4; i++) x[i] = query.at[min(column + i, width - 1)];
            panel[q * 32 + id % 32] =
                mix(vec4(0), x, lessThan(column + uvec4(0, 1, 2, 3), uvec4(width)));
        }
        barrier();
        const uint units = wanted ? ceil_div(min(width - first, 128), GPU_UNIT) : 0;
        ROLLED (uint unit = 0; unit < units; unit++) {
            vec4 k[8];
            decode(KEY_TYPE, key, first / GPU_UNIT + unit, k);
            UNROLLED (uint i = 0; i < 8; i++)
                UNROLLED (uint q = 0; q < QUERIES; q++) {
                    const vec4 x = panel[q * 32 + unit * 8 + i];
                    UNROLLED (uint j = 0; j < 4; j++) sums[q] = fma(x[j], k[i][j], sums[q]);
                }
        }
        barrier();
    }
    UNROLLED (uint q = 0; q < QUERIES; q++) scores[q] = sums[q];
}
