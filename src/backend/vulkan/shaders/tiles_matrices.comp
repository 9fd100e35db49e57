#version 460
// Products of quantized matrices for many tokens, on the matrix units.
#extension GL_KHR_cooperative_matrix : require
#extension GL_EXT_shader_explicit_arithmetic_types_int8 : require
#include "common.glsl"
#include "machine.glsl"
#include "sums.glsl"
#include "types.glsl"

ARGUMENTS(gpu_product);
#define JOB a
#include "product/items.glsl"
#include "product/stage.glsl"
#include "tiles/step.glsl"

const uint STRETCH = 2;
#define ItemCodes coopmat<int8_t, gl_ScopeSubgroup, M, K, gl_MatrixUseA>
#define LineCodes coopmat<int8_t, gl_ScopeSubgroup, K, N, gl_MatrixUseB>
#define Fragment coopmat<int, gl_ScopeSubgroup, M, N, gl_MatrixUseAccumulator>
#include "tiles/matrices.glsl"
#include "tiles/group.glsl"
