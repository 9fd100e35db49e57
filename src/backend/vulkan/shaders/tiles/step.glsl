// A step of quantized weights is two units. They are fetched a step ahead, and put in shared memory
// as signed bytes.
#include "shape.glsl"

const uint UNITS = 2;
layout(constant_id = 4) const uint FORM = 0;
// Multiplies by sub-scales as floats, on a device where that is quicker.
layout(constant_id = 5) const bool BY_FLOATS = false;

// A fragment is M items by N lines, and is summed K columns at a time.
const uint M = INT8_M != 0 ? INT8_M : 16, N = INT8_M != 0 ? INT8_N : 16,
           K = INT8_M != 0 ? INT8_K : 16;

const bool SUPER = (FORM & GPU_STAGING) == GPU_FORM_SUPER, OFFSET = (FORM & GPU_FORM_OFFSET) != 0;

// These types' codes times their sub-scales are bytes, if negated: Q3_K has 128, but not -128.
const bool FOLDS =
    TYPE == TYPE_Q2_K || TYPE == TYPE_Q3_K || TYPE == TYPE_TQ1_0 || TYPE == TYPE_TQ2_0;

// A span is the columns that share a scale or a sub-scale. If that is less than K, a quad of zeros
// lies between a unit's two, and each is read with it.
const uint SPAN = (FORM & GPU_FORM_SPLIT) != 0 && !FOLDS ? 16 : 32, SPANS = 2 * GPU_UNIT / SPAN;
const uint UNIT_WORDS = SPAN < K ? 12 : 8;

// Shared memory, in words. After a line's codes come its block's sub-offsets, and after an item's,
// the two digits of its block's sums. Odd numbers of quads keep rows off each other's banks.
const uint SUB_OFFSETS = 2 * UNIT_WORDS, DIGITS = 16;
const uint LINE_PITCH = SUB_OFFSETS + (SUPER && OFFSET ? (K > 16 ? 12 : 4) : 0) | 4;
const uint ITEM_PITCH = DIGITS + (SUPER && OFFSET ? 8 : 0) | 4;
const uint ITEM_CODES = LINES * LINE_PITCH;

// Then rows of factors. The lines have each span's, and two more: a block's scale and offset, or
// else each unit's offset. The items have a block's scale, or else each unit's, and their sums.
const uint LINE_FACTORS = ITEM_CODES + ITEMS * ITEM_PITCH;
const uint ITEM_FACTORS = LINE_FACTORS + (SPANS + (SUPER || OFFSET ? 2 : 0)) * LINES;
const uint STEP_WORDS = ITEM_FACTORS + (SUPER ? 1 : OFFSET ? 4 : 2) * ITEMS;

#include "memory.glsl"

bool ends_block(uint step) { return SUPER && step % 4 == 3; }

// A thread has the first or the `second` unit of each step.
struct Carrier {
    uint line, second;
    Row row;
    uint64_t chunks;
    uvec2 sub_offsets; // Of its last four units.
};

struct Fetched {
    Packed weights;
    uvec4 low, high, sums;
    uint scale;
};

// Where the units are odd in number, the first step starts with unit -1. It is read as unit 0, and
// adds nothing, since it gets a scale of 0.
int unit_of(const Carrier c, uint step)
{
    return int(2 * step + c.second) - (SUPER ? 0 : int(a.matrices[0].units % 2));
}

Fetched fetch_step(const Carrier c, uint step)
{
    const uint unit = max(unit_of(c, step), 0), i = SUPER ? unit % 4 : 0;
    const uint staged = unit + (SUPER ? 0 : padding_of(a.inputs));
    const uint chunk = staged / 4 * GPU_CHUNK_BYTES;
    ConstantQuads codes = ConstantQuads(c.chunks + (chunk + staged % 4 * GPU_UNIT));
    ConstantWords words = ConstantWords(c.chunks + (chunk + staged % 4 * 4));
    uvec4 sums = uvec4(0);
    if (OFFSET)
        sums = SUPER ? ConstantQuads(c.chunks + (chunk + 16 * c.second)).at[CHUNK_SUMS]
                     : uvec4(words.at[4 * CHUNK_SUMS]);
    return Fetched(fetch(TYPE, c.row, unit - i, i), codes.at[0], codes.at[1], sums,
                   words.at[4 * CHUNK_SCALES]);
}

// Multiplies four signed bytes at once. The products must be bytes too.
uvec4 times(uvec4 codes, int factor)
{
    return (codes ^ TOPS) * factor + (1 - factor) * TOPS ^ TOPS;
}

// A block's sub-offsets lie with those of its even units first, and so do its sums.
void put_sub_offsets(inout Carrier c, uint step, ivec2 pair)
{
    c.sub_offsets = c.sub_offsets >> 16 | uvec2(c.sub_offsets.y, pair.x | pair.y << 8) << 16;
    if (!ends_block(step)) return;
    UNROLLED (uint i = 0; i < (K > 16 ? 6 : 2); i++)
        memory[c.line * LINE_PITCH + SUB_OFFSETS + i / 2 * 4 + 2 * c.second + i % 2] =
            i / 2 == 1 ? 0 : c.sub_offsets[i % 2];
}

void put_line(inout Carrier c, uint step, const Packed weights)
{
    const uint unit = max(unit_of(c, step), 0), i = SUPER ? unit % 4 : 0;
    const Unit w = unpack(TYPE, weights, c.row, unit - i, i);
    const uint codes = c.line * LINE_PITCH + c.second * UNIT_WORDS;
    put_quad(codes, FOLDS ? times(w.low, -w.sub_scale.x) : w.low);
    if (SPAN < K) put_quad(codes + 4, uvec4(0));
    put_quad(codes + UNIT_WORDS - 4, FOLDS ? times(w.high, -w.sub_scale.y) : w.high);

    const uint real = SUPER || unit_of(c, step) >= 0 ? ~0u : 0, own = LINE_FACTORS + c.line;
    const uvec2 factors = !SUPER      ? floatBitsToUint(w.scale) & real
                          : BY_FLOATS ? floatBitsToUint(vec2(w.sub_scale))
                                      : uvec2(w.sub_scale);
    UNROLLED (uint h = 0; h < (FOLDS ? 0 : SPANS / 2); h++)
        memory[own + (c.second * SPANS / 2 + h) * LINES] = factors[h];
    if (SUPER ? ends_block(step) : OFFSET)
        memory[own + (SPANS + c.second) * LINES] =
            floatBitsToUint(SUPER && c.second == 0 ? w.scale.x : w.offset) & real;
    if (SUPER && OFFSET) put_sub_offsets(c, step, w.sub_offset);
}

void put_item(const Carrier c, uint step, const Fetched x)
{
    const uint codes = ITEM_CODES + c.line * ITEM_PITCH, own = ITEM_FACTORS + c.line;
    put_quad(codes + 8 * c.second, x.low);
    put_quad(codes + 8 * c.second + 4, x.high);
    if (!SUPER || ends_block(step) && c.second == 0) memory[own + c.second * ITEMS] = x.scale;
    if (!SUPER && OFFSET) memory[own + (2 + c.second) * ITEMS] = x.sums.x;
    if (OFFSET && ends_block(step))
        put_quad(codes + DIGITS + 4 * c.second, uvec4(x.sums.xz & 0xffff | x.sums.yw << 16,
                                                      x.sums.xz >> 16 | x.sums.yw & 0xffff0000u));
}
