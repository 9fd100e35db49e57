// Turns inputs into f16, for the matrix units. Needs sums.glsl and stage.glsl.
//
// A power of two brings the largest of each unit to the top of f16's range. A chunk has two units,
// each of four quads, and then their scales. The last may be padded with zeros.
#ifndef HALVES_GLSL
#define HALVES_GLSL

// The bits of the scale for a unit whose largest magnitude has these.
uint scale_for(uint largest) { return clamp(largest >> 23, 15u, 254u) - 14 << 23; }

vec2 scaled_pair(uvec2 floats, uint scale)
{
    return uintBitsToFloat(floats) * uintBitsToFloat((254u << 23) - scale);
}

// As stage_inputs. A thread takes eight columns.
void stage_halves(const gpu_inputs inputs, uint64_t from, uint64_t to, uint count, uint id,
                  uint threads)
{
    const uint quads = 8 * inputs.pieces;
    ROLLED (uint first = 0; first < count * quads; first += threads) {
        const uint n = first + id, number = min(n / quads, count - 1);
        uint x[8], largest = 0;
        UNROLLED (uint i = 0; i < 8; i++) {
            const uint column = n % quads * 8 + i;
            x[i] = WORD_AT(from, number * inputs.columns + min(column, inputs.columns - 1));
            if (column >= inputs.columns) x[i] = 0;
            largest = max(largest, x[i] & ~SIGN_BIT);
        }
        UNROLLED (uint i = 0; i < 2; i++) largest = max(largest, across(largest, 1 << i));
        const uint scale = scale_for(largest);
        const uint64_t chunk = to + n / 8 * GPU_CHUNK_BYTES;
        uvec4 halves;
        UNROLLED (uint i = 0; i < 4; i++)
            halves[i] = to_f16_pair(scaled_pair(uvec2(x[2 * i], x[2 * i + 1]), scale));
        if (n < count * quads) Quads(chunk).at[n % 8] = halves;
        if (n < count * quads && n % 4 == 0) Words(chunk).at[4 * CHUNK_SCALES + n / 4 % 2] = scale;
    }
}

#endif
