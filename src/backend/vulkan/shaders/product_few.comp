#version 460
// A product for one to eight items, bound by memory. A workgroup takes one tile: a lane has one
// row and one run of it, so neighbouring lanes load neighbouring quads, and share an input's.
#include "product.glsl"

layout(local_size_x = GPU_TILE * RUNS) in;

shared float runs[MATRICES * GROUP_SIZE][RUNS][GPU_TILE];

void main()
{
    const uint lane = gl_LocalInvocationIndex % GPU_TILE, run = gl_LocalInvocationIndex / GPU_TILE;
    const uint row = gl_WorkGroupID.x * GPU_TILE + lane;
    const gpu_matrix matrix = Matrices(a.matrices).at[0];
    const RowGroup row_group = find_row_group(matrix);
    if (row_group.count == 0) return;
    prepare_type(TYPE);

    Row rows[MATRICES];
    UNROLLED (uint m = 0; m < MATRICES; m++) {
        rows[m] =
            matrix_row(Matrices(a.matrices).at[m], row_group.index, gl_WorkGroupID.x * GPU_TILE);
        rows[m].lane = lane;
    }
    uint inputs[GROUP_SIZE];
    float sums[MATRICES * GROUP_SIZE];
    UNROLLED (uint i = 0; i < GROUP_SIZE; i++)
        inputs[i] = input_of(item_of(row_group, min(i, row_group.count - 1)), matrix.units);
    UNROLLED (uint i = 0; i < MATRICES * GROUP_SIZE; i++) sums[i] = 0;

    const uint together = GROUP_SIZE == 1 ? units_together() : 1, length = run_length(matrix.units);
    const uint end = min((run + 1) * length, matrix.units) / together;
    for (uint group = run * length / together; group < end; group++)
        UNROLLED (uint u = 0; u < together; u++) {
            const uint unit = group * together + u;
            uvec4 w[MATRICES][8];
            UNROLLED (uint m = 0; m < MATRICES; m++) load_weights(rows[m], unit, w[m]);
            UNROLLED (uint i = 0; i < GROUP_SIZE; i++) {
                if (i > 0 && i >= row_group.count) continue;
                uvec4 x[8];
                UNROLLED (uint q = 0; q < QUADS; q++)
                    x[q] = staged_quad(inputs[i] + unit * QUADS + q);
                UNROLLED (uint m = 0; m < MATRICES; m++) {
                    float sum = sums[m * GROUP_SIZE + i];
                    if (FLOATS)
                        UNROLLED (uint q = 0; q < 8; q++) sum = add_floats(sum, w[m][q], x[q]);
                    else
                        sum = add_unit(sum, w[m][0], w[m][1], uintBitsToFloat(w[m][2]), x[0], x[1],
                                       uintBitsToFloat(x[2]));
                    sums[m * GROUP_SIZE + i] = sum;
                }
            }
        }

    UNROLLED (uint i = 0; i < MATRICES * GROUP_SIZE; i++) runs[i][run][lane] = sums[i];
    barrier();
    const uint member = run;
    if (member >= row_group.count || row >= matrix.rows) return;
    precise vec2 total = vec2(0);
    for (uint r = 0; r < RUNS; r++)
        UNROLLED (uint m = 0; m < MATRICES; m++) total[m] += runs[m * GROUP_SIZE + member][r][lane];
    finish(row_group, member, row, total);
}
