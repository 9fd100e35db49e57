// The arithmetic that all the product shaders share, which is why they give the same bits.
//
// A row is cut into 16 runs of units. A run is summed in order, by `add_unit`, and the runs are
// then added in order. One shader gives each run its own lane; another takes them one by one.
#ifdef INTEGER_DOT
#extension GL_EXT_spirv_intrinsics : require
#endif

#include "common.glsl"
#include "functions.glsl"
#include "types.glsl"

layout(constant_id = 0) const uint TYPE = 0;
layout(constant_id = 1) const uint HALVES = 0; // 1 if each half of a unit has its own scale.
layout(constant_id = 2) const uint OFFSETS = 0;
layout(constant_id = 3) const uint MATRICES = 1;   // 2 for gate and up together.
layout(constant_id = 4) const uint GROUP_SIZE = 1; // The most items that a workgroup takes.
ARGUMENTS(gpu_product_arguments);
CONSTANT_ARRAY(Matrices, gpu_matrix, 8);

const uint RUNS = 16;
const bool FLOATS = IS_FLOAT(TYPE);
const uint QUADS = FLOATS ? 8 : 3; // In an operand: a unit of weights or of an input.

// Neighbouring units of a large block share loads, so they stay in one run.
uint units_together() { return min(format_of(TYPE).units, 2); }
uint run_length(uint units) { return ceil_div(units, RUNS * units_together()) * units_together(); }

#ifdef INTEGER_DOT
spirv_instruction(extensions = ["SPV_KHR_integer_dot_product"], capabilities = [ 6018, 6019 ],
                  id = 4450) int signed_dot(uint a, uint b, spirv_literal int format);
int dot4(uint a, uint b) { return signed_dot(a, b, 0); }
#else
int dot4(uint a, uint b)
{
    const ivec4 products = bytes_of(a) * bytes_of(b);
    return products.x + products.y + products.z + products.w;
}
#endif

int dot16(int sum, uvec4 a, uvec4 b)
{
    UNROLLED (uint i = 0; i < 4; i++) sum += dot4(a[i], b[i]);
    return sum;
}

// Weights take the form that stage.comp gives to inputs, with scales and offsets in the third quad.
void load_weights(Row row, uint unit, out uvec4 w[8])
{
    if (FLOATS) {
        vec4 x[8];
        decode_floats(TYPE, row, unit, x);
        UNROLLED (uint i = 0; i < 8; i++) w[i] = floatBitsToUint(x[i]);
    } else {
        const Unit unpacked = unpack(TYPE, row, unit);
        w[0] = unpacked.low;
        w[1] = unpacked.high;
        w[2] = floatBitsToUint(vec4(unpacked.scale, unpacked.offset));
    }
}

float add_floats(float before, uvec4 w, uvec4 x)
{
    precise float sum = before;
    UNROLLED (uint i = 0; i < 4; i++) sum = fma(uintBitsToFloat(w[i]), uintBitsToFloat(x[i]), sum);
    return sum;
}

// `wf` and `xf` are the third quads.
float add_unit(float before, uvec4 w_low, uvec4 w_high, vec4 wf, uvec4 x_low, uvec4 x_high, vec4 xf)
{
    const int low = dot16(0, w_low, x_low), high = dot16(HALVES != 0 ? 0 : low, w_high, x_high);
    precise float sum = before;
    if (HALVES != 0) {
        sum = fma(float(low), wf.x * xf.x, sum);
        if (OFFSETS != 0) sum = fma(wf.z, xf.z, sum);
        sum = fma(float(high), wf.y * xf.x, sum);
        if (OFFSETS != 0) sum = fma(wf.w, xf.w, sum);
    } else {
        sum = fma(float(high), wf.x * xf.x, sum);
        if (OFFSETS != 0) sum = fma(wf.z, xf.y, sum);
    }
    return sum;
}

// The items that this workgroup multiplies by matrix `index` of the stack.
struct RowGroup {
    uint index, count, first;
};

RowGroup find_row_group(gpu_matrix m)
{
    const uint number = gl_WorkGroupID.y, piece = gl_WorkGroupID.z;
    if (a.row_groups != 0) {
        ConstantWords row_group = ConstantWords(a.row_groups + 8 * number);
        return RowGroup(row_group.at[0], row_group.at[1], number * GROUP_SIZE);
    }
    const uint first = number * GROUP_SIZE * a.per_token + piece;
    if (a.ids.address != 0) return RowGroup(words_of(a.ids, number).at[piece], 1, first);
    return RowGroup(m.count > 1 ? piece : 0,
                    min(a.items / a.per_token - number * GROUP_SIZE, GROUP_SIZE), first);
}

uint item_of(RowGroup row_group, uint member)
{
    if (a.row_groups != 0) return ConstantWords(a.members).at[row_group.first + member];
    return row_group.first + member * a.per_token;
}

// The first of an item's staged quads.
uint input_of(uint item, uint units) { return item / a.per_input * units * QUADS; }
uvec4 staged_quad(uint i) { return ConstantQuads(a.staged).at[i]; }

float scale_and_bias(gpu_matrix m, uint index, uint row, float sum)
{
    precise float y = sum;
    if (m.scale != 0) y *= Vector(m.scale).at[index];
    if (m.bias != 0) y += Vector(m.bias).at[index * m.rows + row];
    return y;
}

// `sums` has one sum for each of MATRICES. With `follows_up`, up's product is in y already.
void finish(RowGroup row_group, uint member, uint row, vec2 sums)
{
    const gpu_matrix m = Matrices(a.matrices).at[0];
    const uint item = item_of(row_group, member), at = item % a.per_token * m.rows + row;
    Floats y = floats_of(a.y, item / a.per_token);
    float result = scale_and_bias(m, row_group.index, row, sums.x);
    if (MATRICES == 2 || a.follows_up != 0) {
        const float up =
            MATRICES == 2 ? scale_and_bias(Matrices(a.matrices).at[1], row_group.index, row, sums.y)
                          : y.at[at];
        result = gated(a.gating, result, up);
    }
    y.at[at] = result;
}
