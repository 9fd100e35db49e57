// Threads hand words to each other in every way that there is, and leave out one safeguard.
#version 460
#include "../../src/backend/vulkan/shaders/common.glsl"
#include "../../src/backend/vulkan/shaders/machine.glsl"

layout(local_size_x = 64) in;
ARGUMENTS(gpu_dot_arguments);

// As tests/e2e/test_vulkan_barriers.py numbers them.
layout(constant_id = 0) const uint FAULT = 0;
const uint OVERRUN = 1, MISALIGNED = 2, NO_MEMORY_BARRIER = 3, GROUPS_COLLIDE = 4, NO_BARRIER = 5,
           NO_SUBGROUP_BARRIER = 6, SHARED_OVERRUN = 7;

shared uint posted[64];

void main()
{
    const uint t = thread(), next = (t + 1) % 64;
    Words own = words_of(a.y, FAULT == GROUPS_COLLIDE ? 0 : group_x());
    const uint64_t from = a.x.address + (FAULT == MISALIGNED ? 4 : 0);
    const uvec4 quad = ConstantQuads(from).at[t / 4 + (FAULT == OVERRUN ? 1 : 0)];
    own.at[t] = quad.x + quad.y;
    if (FAULT == NO_MEMORY_BARRIER) barrier();
    else memory_barrier();
    posted[t + (FAULT == SHARED_OVERRUN ? 1 : 0)] = own.at[next];
    if (FAULT != NO_SUBGROUP_BARRIER) subgroup_barrier();
    const uint near = posted[t ^ 1];
    if (FAULT != NO_BARRIER) barrier();
    own.at[64 + t] = near + posted[next];
}
