// Applies machine.glsl's arithmetic to the cases of test_vulkan_arithmetic.c.
#version 460
#include "../../src/backend/vulkan/shaders/common.glsl"
#include "../../src/backend/vulkan/shaders/machine.glsl"

layout(local_size_x = 64) in;
ARGUMENTS(gpu_dot_arguments);

void main()
{
    const uint row = group_x() * 64 + thread();
    Words given = words_of(a.x, row), results = words_of(a.y, row);
    const float x = uintBitsToFloat(given.at[0]), y = uintBitsToFloat(given.at[1]),
                z = uintBitsToFloat(given.at[2]);
    const vec2 halves = from_f16_pair(given.at[3]);
    const float rough = uintBitsToFloat(floatBitsToUint(1 / y) + row % 7 - 3); // As on a GPU.
    results.at[0] = floatBitsToUint(x * y + z);
    results.at[1] = floatBitsToUint(fused(x, y, z));
    results.at[2] = floatBitsToUint(fused(fused(x, y, z), y, x));
    results.at[3] = floatBitsToUint(divide(x, y));
    results.at[4] =
        floatBitsToUint(can_refine_quotient(x, y) ? refine_quotient(x, y, rough) : divide(x, y));
    results.at[5] = floatBitsToUint(square_root(x));
    results.at[6] = floatBitsToUint(halves.x);
    results.at[7] = floatBitsToUint(halves.y);
    results.at[8] = to_f16(x) | to_f16(z) << 16;
    results.at[9] = dot4(given.at[0], given.at[1], int(given.at[3]) >> 1);
}
