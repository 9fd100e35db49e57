// All that a shader knows of its GPU. Each is built twice: as it is, and with PLAIN, which leaves
// out subgroup operations and the integer dot product.
//
// Before a shader is compiled for a device, the host forbids it to fuse or reorder any float sum or
// product. So +, - and * round as on a CPU, with no need of `precise`. Nothing else of GLSL's does:
// not `/`, sqrt, fma, exp, min or max of floats, nor packing halves.

// A variant's own constants are numbered from 0. The device's follow.
layout(constant_id = 16) const uint LANES = 1; // In a subgroup, which is full: from 4 to 64.
layout(constant_id = 17) const bool FUSES = true;

// Groups have one dimension. Thread t is lane t % LANES of its subgroup.
uint thread()
{
#ifdef PLAIN
    return gl_LocalInvocationID.x;
#else
    return gl_SubgroupID * LANES + gl_SubgroupInvocationID;
#endif
}

// Of signed bytes.
int dot4(uint x, uint y, int sum)
{
    UNROLLED (int i = 0; i < 32; i += 8)
        sum += bitfieldExtract(int(x), i, 8) * bitfieldExtract(int(y), i, 8);
    return sum;
}

// Each is rounded as on a CPU, denormals included.
float fused(float x, float y, float z) { return fma(x, y, z); }
float divide(float x, float y) { return x / y; }
float square_root(float x) { return sqrt(x); }
vec2 from_f16_pair(uint pair) { return unpackHalf2x16(pair); }
float from_f16(uint low_half) { return from_f16_pair(low_half).x; }
uint to_f16_pair(float low, float high) { return packHalf2x16(vec2(low, high)); } // Does not clamp.

// Orders a group's use of all memory. barrier() orders only its use of shared memory.
void memory_barrier()
{
    groupMemoryBarrier();
    barrier();
}
