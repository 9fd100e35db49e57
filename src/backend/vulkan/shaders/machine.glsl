// All that a shader knows of its GPU. Each is built twice: as it is, and with PLAIN, which leaves
// out subgroup operations and the integer dot product.
//
// Before a shader is compiled for a device, the host forbids it to fuse or reorder any float sum or
// product. So +, - and * round as on a CPU, with no need of `precise`. Nothing else of GLSL's does:
// not `/`, sqrt, fma, exp, min or max of floats, nor packing halves. And glslc works out constant
// expressions in double precision.
#ifndef MACHINE_GLSL
#define MACHINE_GLSL

#ifndef PLAIN
#extension GL_EXT_spirv_intrinsics : require
#extension GL_KHR_shader_subgroup_arithmetic : require
#extension GL_KHR_shader_subgroup_ballot : require
#extension GL_KHR_shader_subgroup_shuffle : require
#extension GL_KHR_shader_subgroup_vote : require
#endif

// A variant's own constants are numbered from 0. The device's follow, as kernels.c lists them.
layout(constant_id = 16) const uint LANES = 1;    // From 4 to 64; or 1 if PLAIN.
layout(constant_id = 17) const bool FUSES = true; // False where `fused` is emulated.
layout(constant_id = 18) const
    bool KEEPS_HALVES = true;                    // It promises not to flush their denormals.
layout(constant_id = 19) const uint INT8_M = 16; // The shapes of its matrices.
layout(constant_id = 20) const uint INT8_N = 16;
layout(constant_id = 21) const uint INT8_K = 16;
layout(constant_id = 22) const uint F16_M = 16;
layout(constant_id = 23) const uint F16_N = 16;
layout(constant_id = 24) const uint F16_K = 16;

// Give each shared variable a multiple of 16 bytes. RADV packs them, and reads quads that are then
// out of line a word at a time.

// Groups have one dimension, and a multiple of LANES threads. Thread t is lane t % LANES of
// subgroup t / LANES. All the lanes of a subgroup must call a function that is about lanes.
#ifndef PLAIN
uint lane() { return gl_SubgroupInvocationID; }
uint subgroup() { return gl_SubgroupID; }

#define shuffle(x, from) subgroupShuffle(x, from)
#define shuffle_xor(x, mask) subgroupShuffleXor(x, mask)
#define same(x) subgroupBroadcastFirst(x) // Tells the driver that all lanes have the same x.

// These order a subgroup's use of shared memory, a group's, and a group's use of all memory. Use no
// others: only they make writes visible, as spirv.c counts on.
#define BARRIER(scope, storage)                                                                    \
    controlBarrier(scope, scope, storage,                                                          \
                   gl_SemanticsAcquireRelease | gl_SemanticsMakeAvailable |                        \
                       gl_SemanticsMakeVisible)
#define subgroup_barrier() BARRIER(gl_ScopeSubgroup, gl_StorageSemanticsShared)
#define barrier() BARRIER(gl_ScopeWorkgroup, gl_StorageSemanticsShared)
#define memory_barrier()                                                                           \
    BARRIER(gl_ScopeWorkgroup, gl_StorageSemanticsShared | gl_StorageSemanticsBuffer)

// OpSDot, which glslc has had a name for only since 2025.
spirv_instruction(extensions = ["SPV_KHR_integer_dot_product"], capabilities = [ 6018, 6019 ],
                  id = 4450) int packed_dot(uint x, uint y, spirv_literal int format);

// Of signed bytes.
int dot4(uint x, uint y, int sum) { return sum + packed_dot(x, y, 0); }

#else
uint lane() { return 0; }
uint subgroup() { return gl_LocalInvocationID.x; }

#define shuffle(x, from) (x)
#define shuffle_xor(x, mask) (x)
#define same(x) (x)

void subgroup_barrier() {}

void memory_barrier()
{
    groupMemoryBarrier();
    barrier();
}

int dot4(uint x, uint y, int sum)
{
    UNROLLED (int i = 0; i < 32; i += 8)
        sum += bitfieldExtract(int(x), i, 8) * bitfieldExtract(int(y), i, 8);
    return sum;
}
#endif

uint thread() { return subgroup() * LANES + lane(); }

#include "rounding.glsl"

#endif
