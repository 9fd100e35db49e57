// Turns inputs into codes, with the bits of cpu/scalar/products.c. A thread takes a unit. Needs
// sums.glsl.
//
// A piece of an input is staged as a chunk of GPU_CHUNK_BYTES, and the first is padded in front
// with zeros. A chunk has eight quads of codes in column order, and then a quad of its units'
// scales. In a plain form, the next quad has the sums of the units' codes, as floats. The second
// chunk of a super-block has instead the sums of each 16 of the block's codes, as bytes: a quad of
// their low seven bits, and one of the rest.
#ifndef STAGE_GLSL
#define STAGE_GLSL

const uint CHUNK_SCALES = 8, CHUNK_SUMS = 9; // In quads.

bool is_super(uint form) { return (form & GPU_STAGING) == GPU_FORM_SUPER; }

// The units in front of an input's first.
uint padding_of(const gpu_inputs inputs)
{
    return 4 * inputs.pieces - ceil_div(inputs.columns, GPU_UNIT);
}

// Of floats that may have no more than their own alignment. A driver joins the loads if it can.
uvec4 loose_quad(uint64_t from, uint i)
{
    Words x = Words(from);
    return uvec4(x.at[4 * i], x.at[4 * i + 1], x.at[4 * i + 2], x.at[4 * i + 3]);
}

struct Staged {
    uvec4 low, high;
    float scale;
};

int dot16(uvec4 x, uvec4 y, int sum)
{
    UNROLLED (uint i = 0; i < 4; i++) sum = dot4(x[i], y[i], sum);
    return sum;
}

ivec2 sums_of_halves(const Staged x)
{
    return ivec2(dot16(x.low, uvec4(0x01010101), 0), dot16(x.high, uvec4(0x01010101), 0));
}

// The unit of floats at `from`, or zeros unless it is `real`. A whole group calls this together,
// and in a super form each run of 8 threads has a block. A scale that is not finite makes all sums
// NaN.
Staged quantize(uint64_t from, bool real, bool super)
{
    if (WITHIN_SUBGROUP(8) && !real) return Staged(uvec4(0), uvec4(0), 0);
    uvec4 x[8], largest = uvec4(0), codes[2] = {uvec4(0), uvec4(0)};
    UNROLLED (uint i = 0; i < 8; i++) x[i] = uvec4(0);
    if (WITHIN_SUBGROUP(8) || real) {
        UNROLLED (uint i = 0; i < 8; i++) x[i] = loose_quad(from, i);
    }
    UNROLLED (uint i = 0; i < 8; i++) largest = max(largest, x[i] & ~SIGN_BIT);
    uint bits = max(max(largest.x, largest.y), max(largest.z, largest.w));
    if (super) {
        UNROLLED (uint i = 0; i < 3; i++) bits = max(bits, across(bits, 1 << i));
    }
    if (bits > 27u << 23 && bits < 255u << 23) { // Above 2^-100, and finite.
        const float inverse = divide(127, uintBitsToFloat(bits));
        UNROLLED (uint i = 0; i < 8; i++) {
            const uvec4 c = floatBitsToUint(uintBitsToFloat(x[i]) * inverse + ROUNDER) & 255;
            codes[i / 4][i % 4] = c.x | c.y << 8 | c.z << 16 | c.w << 24;
        }
    }
    return Staged(codes[0], codes[1], divide(uintBitsToFloat(bits), 127));
}

// As unit `n` of the chunks at `chunks`.
void put_staged(uint64_t chunks, uint n, bool super, const Staged x)
{
    const uint64_t chunk = chunks + n / 4 * GPU_CHUNK_BYTES;
    const ivec2 sums = sums_of_halves(x);
    Quads(chunk).at[n % 4 * 2] = x.low;
    Quads(chunk).at[n % 4 * 2 + 1] = x.high;
    Floats(chunk).at[4 * CHUNK_SCALES + n % 4] = x.scale;
    if (super) {
        Halves late = Halves(chunks + (n / 4 | 1) * GPU_CHUNK_BYTES + 16 * CHUNK_SUMS);
        late.at[n % 8] = uint16_t(uint(sums.x & 127 | (sums.y & 127) << 8));
        late.at[8 + n % 8] = uint16_t(uint(sums.x >> 7 & 255 | sums.y >> 7 << 8));
    } else Floats(chunk).at[4 * CHUNK_SUMS + n % 4] = float(sums.x + sums.y);
}

Staged staged_unit(uint64_t chunks, uint n)
{
    const uint64_t chunk = chunks + n / 4 * GPU_CHUNK_BYTES;
    return Staged(ConstantQuads(chunk).at[n % 4 * 2], ConstantQuads(chunk).at[n % 4 * 2 + 1],
                  Vector(chunk).at[4 * CHUNK_SCALES + n % 4]);
}

// A whole group of `threads` stages `count` inputs, which lie side by side at `from`.
void stage_inputs(const gpu_inputs inputs, uint64_t from, uint64_t to, uint count, uint id,
                  uint threads)
{
    const uint units = 4 * inputs.pieces, padding = padding_of(inputs);
    ROLLED (uint first = 0; first < count * units; first += threads) {
        const uint n = first + id, number = n / units, unit = n % units;
        const Staged x =
            quantize(from + 4 * (number * inputs.columns + (unit - padding) * GPU_UNIT),
                     number < count && unit >= padding, is_super(inputs.form));
        if (number < count) put_staged(to, n, is_super(inputs.form), x);
    }
}

#endif
