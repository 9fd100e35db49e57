// What every shader starts with. All memory is reached by address, so nothing is ever bound.
//
// Mask no 64-bit integer with a constant: lavapipe 26.2 crashes on that with subgroups of 16.
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_shader_16bit_storage : require
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require
#extension GL_KHR_memory_scope_semantics : require

// Barriers order only memory that is qualified so. The first way costs nothing until one is met.
#ifndef PLAIN
#pragma use_vulkan_memory_model
#define ORDERED nonprivate
#else
#define ORDERED coherent
#endif

// Nothing may write, during a launch, what it reads by a REFERENCE or a CONSTANT_ARRAY. That lets a
// driver use scalar loads, and move them past barriers.
#define REFERENCE                                                                                  \
    layout(buffer_reference, std430, buffer_reference_align = 8) restrict readonly buffer
#include "records.glsl"

#define UNROLLED [[unroll]] for
#define ROLLED [[dont_unroll]] for

layout(push_constant) uniform Push
{
    uint64_t arguments_address;
    uint first_x, first_y, first_z;
};
#define ARGUMENTS(type) type##_at a = type##_at(arguments_address)

// The host may cut a launch's grid into several dispatches.
uint group_x() { return first_x + gl_WorkGroupID.x; }
uint group_y() { return first_y + gl_WorkGroupID.y; }
uint group_z() { return first_z + gl_WorkGroupID.z; }

#define ARRAY(name, type, align)                                                                   \
    layout(buffer_reference, std430, buffer_reference_align = align) ORDERED buffer name           \
    {                                                                                              \
        type at[];                                                                                 \
    }
#define CONSTANT_ARRAY(name, type, align)                                                          \
    layout(buffer_reference, std430, buffer_reference_align = align) restrict readonly buffer name \
    {                                                                                              \
        type at[];                                                                                 \
    }

ARRAY(Floats, float, 4);
ARRAY(Words, uint, 4);
ARRAY(Pairs, vec2, 8);
ARRAY(Quads, uvec4, 16);
ARRAY(Halves, uint16_t, 2);
CONSTANT_ARRAY(Vector, float, 4);
CONSTANT_ARRAY(ConstantWords, uint, 4);
CONSTANT_ARRAY(ConstantQuads, uvec4, 16);
CONSTANT_ARRAY(ConstantHalves, uint16_t, 2);
CONSTANT_ARRAY(Longs, uint64_t, 8);
CONSTANT_ARRAY(Rows, gpu_row, 8);
CONSTANT_ARRAY(Spans, gpu_span, 8);

// Of less than 4 GiB. Unlike an index, an offset of 32 bits can become part of the access.
#define FLOAT_AT(address, i) Floats((address) + 4 * (i)).at[0]
#define WORD_AT(address, i) Words((address) + 4 * (i)).at[0]

#define INFINITY uintBitsToFloat(0x7f800000u)
#define NAN uintBitsToFloat(0x7fc00000u)

uint ceil_div(uint a, uint b) { return (a + b - 1) / b; }

uint64_t address_of(gpu_value value, uint row)
{
    return value.address + uint64_t(row) * (4 * value.stride);
}

Floats floats_of(gpu_value value, uint row) { return Floats(address_of(value, row)); }
Words words_of(gpu_value value, uint row) { return Words(address_of(value, row)); }

uint row_of(gpu_span span, uint token)
{
    return token < span.split ? span.early + token : span.late + token - span.split;
}

// An integer that orders as the number does. The two zeros are one.
uint rank_of(float x)
{
    const uint bits = floatBitsToUint(x) == 0x80000000u ? 0 : floatBitsToUint(x);
    return bits ^ (uint(int(bits) >> 31) | 0x80000000u);
}
