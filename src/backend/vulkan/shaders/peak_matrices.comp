#version 460
// As peak.comp, on the matrix units.
#extension GL_KHR_cooperative_matrix : require
#extension GL_EXT_shader_explicit_arithmetic_types_int8 : require
#include "common.glsl"
#include "machine.glsl"

#define MATRIX(type, rows, columns, use) coopmat<type, gl_ScopeSubgroup, rows, columns, use>
#define Left MATRIX(int8_t, INT8_M, INT8_K, gl_MatrixUseA)
#define Right MATRIX(int8_t, INT8_K, INT8_N, gl_MatrixUseB)
#define Sums MATRIX(int, INT8_M, INT8_N, gl_MatrixUseAccumulator)

const uint THREADS = 256, SUMS = 4;
const uint ROUND = THREADS / LANES * SUMS * INT8_M * INT8_N * INT8_K;

layout(local_size_x = THREADS) in;

ARGUMENTS(gpu_value);

void main()
{
    const Left left = Left(int8_t(a.width));
    const Right right = Right(int8_t(a.stride));
    Sums sums[SUMS];
    UNROLLED (uint i = 0; i < SUMS; i++) sums[i] = Sums(int(i));
    ROLLED (uint done = 0; done < GPU_PEAK_MULTIPLIES; done += ROUND)
        UNROLLED (uint i = 0; i < SUMS; i++) sums[i] = coopMatMulAdd(left, right, sums[i]);
    if (a.address != 0)
        ROLLED (int j = 0; j < sums[0].length(); j++)
            UNROLLED (uint i = 0; i < SUMS; i++) Words(a.address).at[j * SUMS + i] = sums[i][j];
}
