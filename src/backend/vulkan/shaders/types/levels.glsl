// Nibbles that stand for uneven levels are looked up in shared memory, since SPIR-V cannot permute
// bytes. Sixteen words are in sixteen banks, so no two reads conflict.

shared uint levels[16];

// The whole group calls this before it unpacks. It is a barrier for the types that have levels.
void prepare_type(uint type)
{
    const bool iq4 = type == TYPE_IQ4_NL || type == TYPE_IQ4_XS;
    const bool rocm = type == TYPE_Q4_0_ROCMFP4 || type == TYPE_Q4_0_ROCMFP4_FAST;
    if (!iq4 && !rocm && type != TYPE_MXFP4 && type != TYPE_NVFP4) return;

    // IQ4's are -127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89 and 113. The
    // others' are 0, 1, 2, 3, 4, 6, 8 and 10 or 12, and then their negatives.
    const uvec4 bytes = iq4    ? uvec4(0xbfad9881u, 0xf6eaddcfu, 0x26190d01u, 0x71594535u)
                        : rocm ? uvec4(0x03020100u, 0x0a080604u, 0xfdfeff00u, 0xf6f8fafcu)
                               : uvec4(0x03020100u, 0x0c080604u, 0xfdfeff00u, 0xf4f8fafcu);
    const uint i = gl_LocalInvocationIndex;
    if (i < 16) levels[i] = field(bytes[i / 4], 8, i % 4);
    barrier();
}

// Of nibble `h` of each byte.
uvec4 levels_of(uvec4 bytes, uint h)
{
    uvec4 codes = uvec4(0);
    UNROLLED (uint i = 0; i < 16; i++)
        codes[i / 4] |= levels[field(bytes[i / 4], 4, i % 4 * 2 + h)] << 8 * (i % 4);
    return codes;
}
