#version 460
// Products of quantized matrices for many tokens, on the matrix units. A team is a subgroup.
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

const uint TEAM = LANES, STRETCH = 2;
uint team() { return subgroup(); }

#define ItemCodes coopmat<int8_t, gl_ScopeSubgroup, M, K, gl_MatrixUseA>
#define LineCodes coopmat<int8_t, gl_ScopeSubgroup, K, N, gl_MatrixUseB>
#define Fragment coopmat<int, gl_ScopeSubgroup, M, N, gl_MatrixUseAccumulator>

#define LOADER(name, Matrix, pitch, order)                                                         \
    Matrix name(uint at)                                                                           \
    {                                                                                              \
        Matrix loaded;                                                                             \
        coopMatLoad(loaded, memory, at, pitch, gl_CooperativeMatrixLayout##order);                 \
        return loaded;                                                                             \
    }
LOADER(load_items, ItemCodes, ITEM_PITCH, RowMajor)
LOADER(load_lines, LineCodes, LINE_PITCH, ColumnMajor)
LOADER(for_every_item, Fragment, 0, RowMajor)
LOADER(for_every_line, Fragment, 0, ColumnMajor)

#define filled Fragment
#define multiply coopMatMulAdd

void store(Fragment x, uint at)
{
    coopMatStore(x, memory, at, RESULT_PITCH, gl_CooperativeMatrixLayoutRowMajor);
}

#include "tiles/group.glsl"
