#version 460
// product_many.comp for a device with cooperative matrices of signed bytes. Their sums are exact,
// and are scaled as `add_unit` scales them, so the bits are the same. It serves the types that have
// one scale to a unit.
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require
#extension GL_EXT_shader_explicit_arithmetic_types_int8 : require

#include "product.glsl"

layout(local_size_x = 256) in;
layout(constant_id = 5) const uint HEIGHT = 128;
layout(constant_id = 6) const uint M = 16; // The device multiplies M by K and K by N.
layout(constant_id = 7) const uint N = 16;
layout(constant_id = 8) const uint K = 16;
layout(constant_id = 9) const uint SUBGROUP = 32;

#define Weights coopmat<int8_t, gl_ScopeSubgroup, M, K, gl_MatrixUseA>
#define Inputs coopmat<int8_t, gl_ScopeSubgroup, K, N, gl_MatrixUseB>
#define Dots coopmat<int, gl_ScopeSubgroup, M, N, gl_MatrixUseAccumulator>
#define Sums coopmat<float, gl_ScopeSubgroup, M, N, gl_MatrixUseAccumulator>
#define BY_ROWS gl_CooperativeMatrixLayoutRowMajor
#define BY_COLUMNS gl_CooperativeMatrixLayoutColumnMajor

const uint ACROSS = GROUP_SIZE / N,
           OWN = HEIGHT / M * ACROSS * SUBGROUP / 256; // A subgroup's fragments.
const uint ROWS = HEIGHT / MATRICES, STEP = 2;
const uint LINES = HEIGHT + GROUP_SIZE; // The rows, then the inputs.
const uint PITCH = 8;                   // Words in a line.

shared uint codes[STEP * LINES * PITCH];
shared float scales[STEP * LINES], offsets[STEP * LINES]; // An input's offset is its scaled sum.
shared float results[N * HEIGHT];

Sums sums[OWN], totals[OWN];

uint first_line(uint own) { return (gl_SubgroupID * OWN + own) / ACROSS * M; }
uint first_member(uint own) { return (gl_SubgroupID * OWN + own) % ACROSS * N; }

void put_line(uint at, uvec4 low, uvec4 high, uint scale, uint offset)
{
    UNROLLED (uint i = 0; i < 8; i++) codes[at * PITCH + i] = i < 4 ? low[i % 4] : high[i % 4];
    scales[at] = uintBitsToFloat(scale);
    offsets[at] = uintBitsToFloat(offset);
}

// A stride of 0 repeats a row's scale across a fragment, or an input's down it.
void multiply(uint unit, uint own)
{
    const uint row = unit * LINES + first_line(own);
    const uint member = unit * LINES + HEIGHT + first_member(own);
    Dots dots = Dots(0);
    UNROLLED (uint k = 0; k < GPU_UNIT; k += K) {
        Weights w;
        Inputs x;
        coopMatLoad(w, codes, row * PITCH + k / 4, PITCH, BY_ROWS);
        coopMatLoad(x, codes, member * PITCH + k / 4, PITCH, BY_COLUMNS);
        dots = coopMatMulAdd(w, x, dots);
    }
    Sums exact = Sums(dots), of_rows, of_inputs;
    coopMatLoad(of_rows, scales, row, 0, BY_COLUMNS);
    coopMatLoad(of_inputs, scales, member, 0, BY_ROWS);
    UNROLLED (int i = 0; i < exact.length(); i++) {
        precise float sum = fma(exact[i], of_rows[i] * of_inputs[i], sums[own][i]);
        sums[own][i] = sum;
    }
    if (OFFSETS == 0) return;
    coopMatLoad(of_rows, offsets, row, 0, BY_COLUMNS);
    coopMatLoad(of_inputs, offsets, member, 0, BY_ROWS);
    UNROLLED (int i = 0; i < exact.length(); i++) {
        precise float sum = fma(of_rows[i], of_inputs[i], sums[own][i]);
        sums[own][i] = sum;
    }
}

void end_run(uint own)
{
    UNROLLED (int i = 0; i < sums[own].length(); i++) {
        precise float total = totals[own][i] + sums[own][i];
        totals[own][i] = total;
    }
    sums[own] = Sums(0);
}

// N members at a time pass through shared memory, where gate's rows meet up's.
void finish_all(RowGroup row_group, uint first_row, uint rows)
{
    ROLLED (uint first = 0; first < row_group.count; first += N) {
        UNROLLED (uint own = 0; own < OWN; own++)
            if (first_member(own) == first)
                coopMatStore(totals[own], results, first_line(own), HEIGHT, BY_COLUMNS);
        barrier();
        ROLLED (uint i = gl_LocalInvocationIndex; i < N * ROWS; i += 256) {
            const uint member = first + i / ROWS, at = i / ROWS * HEIGHT + i % ROWS;
            const vec2 pair = vec2(results[at], results[at + HEIGHT - ROWS]);
            if (member < row_group.count && first_row + i % ROWS < rows)
                finish(row_group, member, first_row + i % ROWS, pair);
        }
        barrier();
    }
}

void main()
{
    const uint id = gl_LocalInvocationIndex;
    const gpu_matrix matrix = Matrices(a.matrices).at[0];
    const RowGroup row_group = find_row_group(matrix);
    if (row_group.count == 0) return;
    prepare_type(TYPE);

    // What this invocation loads. Rows and members past the end repeat the last.
    const uint first_row = gl_WorkGroupID.x * ROWS, line = id % HEIGHT, member = id % GROUP_SIZE;
    const Row row = matrix_row(Matrices(a.matrices).at[line / ROWS], row_group.index,
                               min(first_row + line % ROWS, matrix.rows - 1));
    const uint x = input_of(item_of(row_group, min(member, row_group.count - 1)), matrix.units);

    UNROLLED (uint own = 0; own < OWN; own++) sums[own] = totals[own] = Sums(0);
    const uint length = run_length(matrix.units);
    for (uint first = 0, left = length; first < matrix.units; first += STEP) {
        const uint count = min(STEP, matrix.units - first);
        if (id / HEIGHT < count) {
            uvec4 w[8];
            load_weights(row, first + id / HEIGHT, w);
            put_line(id / HEIGHT * LINES + line, w[0], w[1], w[2].x, w[2].z);
        }
        if (id / GROUP_SIZE < count) {
            const uint at = x + (first + id / GROUP_SIZE) * QUADS;
            const uvec4 floats = staged_quad(at + 2);
            put_line(id / GROUP_SIZE * LINES + HEIGHT + member, staged_quad(at),
                     staged_quad(at + 1), floats.x, floats.y);
        }
        barrier();
        ROLLED (uint unit = 0; unit < count; unit++) {
            UNROLLED (uint own = 0; own < OWN; own++) multiply(unit, own);
            if (--left > 0 && first + unit + 1 < matrix.units) continue;
            UNROLLED (uint own = 0; own < OWN; own++) end_run(own);
            left = length;
        }
        barrier();
    }
    finish_all(row_group, first_row, matrix.rows);
}
