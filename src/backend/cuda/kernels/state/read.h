/* Reads a unit of a row of state, whose type is known only at run time. Fetching is apart from
 * decoding, so that a thread can work on one unit while its next is on the way. */
#pragma once

#include "backend/cuda/kernels/state/place.h"
#include "backend/gpu/records/attention.h"

/* The body, and from word HALVES on, a quantized unit's halves. */
typedef struct fetched {
    u32 words[GPU_UNIT];
} fetched;

enum { HALVES = 8 };

INLINE void fetch_quads(fetched *unit, const quad *from, u32 step, u32 first, u32 end)
{
    UNROLLED (u32 i = first; i < end; i++) {
        const quad x = from[(u64)i * step];
        UNROLLED (u32 j = 0; j < 4; j++) unit->words[4 * i + j] = x.at[j];
    }
}

/* `any_type` is a constant. Without it, f32 takes no registers. */
INLINE void fetch(fetched *unit, const gpu_state *state, place row, u32 number, bool any_type)
{
    const u32 step = state->rows.height;
    const quad *from = quad_at(&state->rows, row, number * state->quads);
    fetch_quads(unit, from, step, 0, 1);
    if (state->quads > 1) fetch_quads(unit, from, step, 1, 2);
    if (state->halves) {
        const uint16_t *halves =
            half_at(&state->rows, row, state->units * state->quads, number * state->halves);
        UNROLLED (u32 i = 0; i < 4; i++)
            if (i < state->halves) unit->words[HALVES + i] = halves[(u64)i * step];
        return;
    }
    fetch_quads(unit, from, step, 2, 4);
    if (any_type && state->quads > 4) fetch_quads(unit, from, step, 4, 8);
}

/* Each of a quantized unit's codes plus 128, four to a word. */
INLINE void raise_codes(u32 codes[8], const fetched *unit, const gpu_state *state)
{
    if (state->type == TYPE_Q8_0) {
        UNROLLED (u32 i = 0; i < 8; i++) codes[i] = unit->words[i] ^ 0x80808080;
        return;
    }
    UNROLLED (u32 i = 0; i < 8; i++) codes[i] = unit->words[i % 4] >> i / 4 * 4 & 0x0f0f0f0f;
    if (state->type == TYPE_IQ4_NL) {
        UNROLLED (u32 i = 0; i < 8; i++) codes[i] = raised_levels(codes[i]);
        return;
    }
    if (state->halves > 2) {
        const u32 *halves = unit->words + HALVES;
        const u32 fifths = halves[2] << (state->halves == 3 ? 16 : 0) |
                           (state->halves == 3 ? halves[1] : halves[3] << 16);
        UNROLLED (u32 i = 0; i < 8; i++)
            codes[i] |= (fifths >> 4 * i & 15) * 0x02040810 & 0x10101010;
    }
    const u32 zero = state->type == TYPE_Q4_0 ? 8 : state->type == TYPE_Q5_0 ? 16 : 0;
    UNROLLED (u32 i = 0; i < 8; i++) codes[i] += (128 - zero) * 0x01010101;
}

/* A scale times a code is exact, so fusing changes no bit. */
INLINE void decode_codes(float x[GPU_UNIT], const fetched *unit, const gpu_state *state)
{
    const float scale = from_f16(unit->words[HALVES]);
    const float offset = state->halves % 2 ? -0.0f : from_f16(unit->words[HALVES + 1]);
    u32 codes[8];
    raise_codes(codes, unit, state);
    UNROLLED (u32 i = 0; i < GPU_UNIT; i++) {
        const float raised = bits_float(pick_bytes(codes[i / 4], 0x4b000000, 0x7440 + i % 4));
        x[i] = fused(scale, raised - (0x1p23f + 128), offset);
    }
}

INLINE void decode_floats(float x[GPU_UNIT], const fetched *unit, const gpu_state *state)
{
    const u32 *words = unit->words;
    if (state->halves) decode_codes(x, unit, state);
    else if (state->type == TYPE_F16)
        UNROLLED (u32 i = 0; i < GPU_UNIT; i++) x[i] = from_f16(words[i / 2] >> i % 2 * 16);
    else if (state->type == TYPE_BF16)
        UNROLLED (u32 i = 0; i < GPU_UNIT; i++) x[i] = bits_float(words[i / 2] >> i % 2 * 16 << 16);
    else
        UNROLLED (u32 i = 0; i < GPU_UNIT; i++) x[i] = bits_float(words[i]);
}

/* Turns a quantized unit into one of f16. A byte under 0x64 is that byte plus 1024, from which
 * 1152 is taken. */
INLINE void decode_to_f16(fetched *unit, const gpu_state *state)
{
    if (!state->halves) return;
    const u32 scales = unit->words[HALVES] * 0x10001;
    const u32 offsets = state->halves % 2 ? 0 : unit->words[HALVES + 1] * 0x10001;
    u32 codes[8];
    raise_codes(codes, unit, state);
    UNROLLED (u32 i = 0; i < GPU_UNIT / 2; i++) {
        const u32 raised = pick_bytes(codes[i / 2], 0x64, i % 2 ? 0x4342 : 0x4140);
        unit->words[i] =
            fused_f16_pair(fused_f16_pair(raised, 0x3c003c00, 0xe480e480), scales, offsets);
    }
}

/* The threads of a tile's rows share it out, 64 bytes at a time. */
INLINE void prefetch_row(const gpu_state *state, place row)
{
    ROLLED (u32 at = (u32)row % 16 * 64; at < state->rows.tile_size; at += state->rows.height * 64)
        prefetch((row & ~(u64)15) + at);
}
