// Writes a token's row of state, with the bytes of quant/encode.c. A thread takes four values, and
// so a run of eight takes a unit. A row's last unit is filled with zeros.

#define STORES(type, name) ((STORED >> TYPE_##name & 1) != 0 && (type) == TYPE_##name)

const uint UNIT_THREADS = GPU_UNIT / 4;

struct Encoded {
    ivec4 codes;
    float scale, offset;
};

uint to_clamped_f16(float x) { return to_f16(larger(-65504, smaller(65504, x))); }

// The greater by x * `way`, or if that is 0, by magnitude. NaN wins, and otherwise a tie goes to a.
float greater(float a, float b, float way)
{
    return is_nan(b) || (way == 0 ? abs(b) > abs(a) : b * way > a * way) ? b : a;
}

float greatest_of_unit(vec4 x, float way)
{
    float best = greater(greater(x[0], x[1], way), greater(x[2], x[3], way), way);
    UNROLLED (uint i = 0; i < 3; i++) {
        const float other = across(best, 1 << i);
        const bool later = (thread() >> i & 1) != 0;
        best = greater(later ? other : best, later ? best : other, way);
    }
    return best;
}

float level_of(int digit) { return bitfieldExtract(int(levels[digit]), 0, 8); }

// IQ4_NL's nearest levels, to which least squares then refits the scale.
Encoded fit_levels(vec4 x, vec4 scaled)
{
    ivec4 digits = ivec4(0);
    vec4 own;
    UNROLLED (uint j = 0; j < 4; j++) {
        ROLLED (int step = 8; step > 0; step /= 2)
            if (scaled[j] >= (level_of(digits[j] + step - 1) + level_of(digits[j] + step)) * 0.5)
                digits[j] += step;
        own[j] = level_of(digits[j]);
    }
    vec2 sums = vec2(0); // Along the levels, and of their squares.
    ROLLED (uint from = 0; from < UNIT_THREADS; from++) {
        UNROLLED (uint j = 0; j < 4; j++) sums += own[j] * vec2(x[j], own[j]);
        sums = vec2(from_run(sums.x, from, UNIT_THREADS), from_run(sums.y, from, UNIT_THREADS));
    }
    return Encoded(digits, divide(sums.x, sums.y), 0);
}

Encoded encode(uint type, vec4 x)
{
    const bool ranged = STORES(type, Q4_1) || STORES(type, Q5_1), bytes = STORES(type, Q8_0);
    const float top = bytes ? 127 : STORES(type, Q5_0) || STORES(type, Q5_1) ? 31 : 15;
    const float peak = greatest_of_unit(x, ranged ? 1 : 0);
    float span = peak == 0 ? 0 : peak, steps = (top + 1) * -0.5, offset = 0;
    if (ranged) {
        offset = greatest_of_unit(x, -1);
        span = peak - offset, steps = top;
    }
    if (bytes) span = abs(peak), steps = top;
    if (STORES(type, IQ4_NL)) steps = level_of(0);

    const float scale = divide(span, steps), tiny = uintBitsToFloat(27u << 23); // 2^-100
    const vec4 scaled = (x - offset) * (abs(scale) > tiny ? divide(1, scale) : 0);
    if (STORES(type, IQ4_NL)) return fit_levels(x, scaled);
    ivec4 codes;
    UNROLLED (uint j = 0; j < 4; j++) {
        const float rounding = bytes    ? with_sign(0.49999997, scaled[j])
                               : ranged ? 0.5
                                        : 0.5 - steps;
        codes[j] = int(smaller(larger(scaled[j] + rounding, bytes ? -top : 0), top));
    }
    return Encoded(codes, scale, offset);
}

// Word i of a row's quads.
void put_word(gpu_rows state, uint64_t row, uint i, uint word)
{
    WORD_AT(quad_at(state, row, i / 4), i % 4) = word;
}

// The halves are the scale, any offset, and any fifth bits. A `row` of 0 is none.
void store_codes(gpu_rows state, uint type, uint64_t row, uint unit, Encoded x)
{
    const Format f = format_of(type);
    const uint i = thread() % UNIT_THREADS, halves = f.rest / 2, numbers = 2 - halves % 2;
    const uvec4 bytes = (uvec4(x.codes) & 255) << uvec4(0, 8, 16, 24);
    uint word = bytes.x | bytes.y | bytes.z | bytes.w, fifths = 0;
    if (STORES(type, Q5_0) || STORES(type, Q5_1)) {
        fifths = (word >> 4 & ONES) * 0x01020408 >> 24 << 4 * i;
        UNROLLED (uint j = 0; j < 3; j++) fifths |= across(fifths, 1 << j);
    }
    if (!STORES(type, Q8_0)) word = word & 15 * ONES | across(word & 15 * ONES, 4) << 4;
    if (row == 0) return;
    if (i < 4 * f.quads) put_word(state, row, unit * 4 * f.quads + i, word);
    if (i < halves)
        Halves(half_at(state, row, state.width / GPU_UNIT * f.quads, unit * halves + i)).at[0] =
            uint16_t(i < numbers ? to_clamped_f16(i == 0 ? x.scale : x.offset)
                                 : fifths >> 16 * (i - numbers));
}

// The row's four number `i`.
void store_floats(gpu_rows state, uint type, uint64_t row, uint i, vec4 x)
{
    if (STORES(type, F32)) Quads(quad_at(state, row, i)).at[0] = floatBitsToUint(x);
    if (!STORES(type, F16) && !STORES(type, BF16)) return;
    uvec4 halves;
    UNROLLED (uint j = 0; j < 4; j++)
        halves[j] = STORES(type, BF16) ? to_bf16(x[j]) : to_clamped_f16(x[j]);
    put_word(state, row, 2 * i, halves.x | halves.y << 16);
    put_word(state, row, 2 * i + 1, halves.z | halves.w << 16);
}

// Of the `width` floats at `from`.
vec4 load_four(uint64_t from, uint first, uint width)
{
    if (uint(from) % 16 == 0 && first + 4 <= width)
        return uintBitsToFloat(Quads(from + 4 * first).at[0]);
    vec4 x = vec4(0);
    ROLLED (uint j = 4; j-- > 0;)
        x = vec4(first + j < width ? FLOAT_AT(from, first + j) : 0, x.xyz);
    return x;
}

void store_job(gpu_store_arguments a, Worker w)
{
    const uint CODES = ~(1u << TYPE_F32 | 1u << TYPE_F16 | 1u << TYPE_BF16);
    const gpu_rows state = a.state;
    const uint type = w.constant, fours = ceil_div(state.width, GPU_UNIT) * UNIT_THREADS;
    const uint position = Rows(a.rows).at[w.row].position;
    if ((position + 1 & state.stride - 1) != 0) return;
    const uint64_t first = place_of(state, Rows(a.rows).at[w.row].pages[state.table], 0,
                                    divided(position, state.stride));
    ROLLED (uint done = 0; done < a.parts * fours; done += ROW_THREADS) {
        const uint part = (done + w.id) / fours, i = (done + w.id) % fours;
        const uint64_t row = part < a.parts ? first + part * state.part_size : 0;
        const vec4 x = load_four(address_of(a.x, w.row) + 4 * part * state.width, 4 * i,
                                 row != 0 ? state.width : 0);
        if ((STORED & CODES) != 0 && !is_float_type(type))
            store_codes(state, type, row, i / UNIT_THREADS, encode(type, x));
        else if (row != 0) store_floats(state, type, row, i, x);
    }
}
