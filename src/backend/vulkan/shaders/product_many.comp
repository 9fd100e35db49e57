#version 460
// A product for many items, bound by arithmetic. A workgroup unpacks HEIGHT rows into shared
// memory, a step of units at a time, and each invocation keeps DOWN by ACROSS sums in registers.
// For a pair, the second half of the rows is up's.
#include "product.glsl"

layout(local_size_x = 256) in;
layout(constant_id = 5) const uint HEIGHT = 128;

const uint DOWN = HEIGHT / 16, ACROSS = GROUP_SIZE / 16, ROWS = HEIGHT / MATRICES;
const uint STEP = FLOATS ? 1 : 2;

shared uvec4 weights[STEP * QUADS][HEIGHT], inputs[STEP * QUADS][GROUP_SIZE];

float sums[DOWN][ACROSS], totals[DOWN][ACROSS];

void multiply(uint unit, uint lane, uint column)
{
    if (FLOATS) {
        for (uint q = 0; q < 8; q++) {
            uvec4 x[ACROSS];
            UNROLLED (uint j = 0; j < ACROSS; j++) x[j] = inputs[q][16 * j + column];
            UNROLLED (uint i = 0; i < DOWN; i++) {
                const uvec4 w = weights[q][16 * i + lane];
                UNROLLED (uint j = 0; j < ACROSS; j++) sums[i][j] = add_floats(sums[i][j], w, x[j]);
            }
        }
        return;
    }
    uvec4 x[ACROSS][3], w[3];
    UNROLLED (uint j = 0; j < ACROSS; j++)
        UNROLLED (uint q = 0; q < 3; q++) x[j][q] = inputs[3 * unit + q][16 * j + column];
    UNROLLED (uint i = 0; i < DOWN; i++) {
        UNROLLED (uint q = 0; q < 3; q++) w[q] = weights[3 * unit + q][16 * i + lane];
        UNROLLED (uint j = 0; j < ACROSS; j++)
            sums[i][j] = add_unit(sums[i][j], w[0], w[1], uintBitsToFloat(w[2]), x[j][0], x[j][1],
                                  uintBitsToFloat(x[j][2]));
    }
}

void end_run()
{
    UNROLLED (uint i = 0; i < DOWN; i++)
        UNROLLED (uint j = 0; j < ACROSS; j++) {
            precise float total = totals[i][j] + sums[i][j];
            totals[i][j] = total;
            sums[i][j] = 0;
        }
}

// Indexing by variables would move the totals out of registers.
float total_at(uint down, uint across)
{
    float total = 0;
    UNROLLED (uint i = 0; i < DOWN * ACROSS; i++)
        total = i == down * ACROSS + across ? totals[i / ACROSS][i % ACROSS] : total;
    return total;
}

void main()
{
    const uint id = gl_LocalInvocationIndex, lane = id % 16, column = id / 16;
    const gpu_matrix matrix = Matrices(a.matrices).at[0];
    const RowGroup row_group = find_row_group(matrix);
    if (row_group.count == 0) return;
    prepare_type(TYPE);

    // What this invocation loads. Rows and members past the end repeat the last.
    const uint first_row = gl_WorkGroupID.x * ROWS, line = id % HEIGHT, member = id % GROUP_SIZE;
    const Row row = matrix_row(Matrices(a.matrices).at[line / ROWS], row_group.index,
                               min(first_row + line % ROWS, matrix.rows - 1));
    const uint x = input_of(item_of(row_group, min(member, row_group.count - 1)), matrix.units);

    UNROLLED (uint i = 0; i < DOWN; i++)
        UNROLLED (uint j = 0; j < ACROSS; j++) sums[i][j] = totals[i][j] = 0;
    const uint length = run_length(matrix.units);
    for (uint first = 0, left = length; first < matrix.units; first += STEP) {
        const uint count = min(STEP, matrix.units - first);
        if (id / HEIGHT < count) {
            uvec4 w[8];
            load_weights(row, first + id / HEIGHT, w);
            UNROLLED (uint q = 0; q < QUADS; q++) weights[id / HEIGHT * QUADS + q][line] = w[q];
        }
        for (uint q = id / GROUP_SIZE; q < count * QUADS; q += 256 / GROUP_SIZE)
            inputs[q][member] = staged_quad(x + first * QUADS + q);
        barrier();
        ROLLED (uint unit = 0; unit < count; unit++) {
            if (column < row_group.count) multiply(unit, lane, column);
            if (--left > 0 && first + unit + 1 < matrix.units) continue;
            end_run();
            left = length;
        }
        barrier();
    }

    ROLLED (uint j = 0; j < ACROSS && 16 * j + column < row_group.count; j++)
        ROLLED (uint i = 0; i < DOWN / MATRICES; i++) {
            const vec2 pair = vec2(total_at(i, j), total_at(i + DOWN / 2, j));
            const uint own_row = first_row + 16 * i + lane;
            if (own_row < matrix.rows) finish(row_group, 16 * j + column, own_row, pair);
        }
}
