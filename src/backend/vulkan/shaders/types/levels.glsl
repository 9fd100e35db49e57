// IQ4's uneven levels are looked up in shared memory, since SPIR-V cannot permute bytes. Sixteen
// words are in sixteen banks, so no two reads conflict.

shared uint levels[16];

// The whole group calls this before it unpacks. For IQ4 it is a barrier.
void prepare_type(uint type)
{
    if (type != TYPE_IQ4_NL && type != TYPE_IQ4_XS) return;
    // -127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89 and 113
    const uvec4 bytes = uvec4(0xbfad9881u, 0xf6eaddcfu, 0x26190d01u, 0x71594535u);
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
