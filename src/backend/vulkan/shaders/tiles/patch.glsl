// Adds a step to a team's patch of fragments, with the roundings of cpu/scalar/products.c.
// Floats are kept as their bits, so that all fragments are of one type, and so of one layout.

// With a block's sums, there are registers for two tiles only in a short stretch; and never
// in the plain build, where each code takes one.
const uint TEAM_TILES = ITEMS <= 32 ? 1 : LANES == 1 ? 1 : SUPER ? 2 / STRETCH : 2;
#include "team.glsl"

// Of the units that are multiplied together: their spans, and the operands that make up each.
const uint OWN_SPANS = STRETCH * GPU_UNIT / SPAN, SLICES = SPAN > K ? SPAN / K : 1;

// So many spans' sums, times their sub-scales, stay below 2^24.
const uint RUN = TYPE == TYPE_IQ4_XS || OWN_SPANS == 1 ? 1 : 2;

Fragment sums[OWN_ITEMS][OWN_LINES]; // A super-block's.

Fragment line_factors(uint row, uint l)
{
    return for_every_item(LINE_FACTORS + row * LINES + first_line(l));
}

Fragment item_factors(uint row, uint n)
{
    return for_every_line(ITEM_FACTORS + row * ITEMS + first_item(n));
}

// A sum that starts here becomes a float by a subtraction, which unlike a conversion can be issued
// with another instruction.
const int FIRST_SUM = 0x4b400000;
float value_of(int sum) { return intBitsToFloat(sum) - ROUNDER; }

int add_scaled(int total, float sum, int line_factor, int item_factor)
{
    const float scale = intBitsToFloat(line_factor) * intBitsToFloat(item_factor);
    return floatBitsToInt(fused(sum, scale, intBitsToFloat(total)));
}

// A fragment of the patch, in the stretch that starts at unit `first` of the step.
struct Spot {
    uint n, l, first;
};

// Each operand is loaded for its first use, and kept for the rest of the stretch. No sooner, since
// RADV gives a register to each byte of one that has not been used.
LineCodes line_codes[OWN_LINES][OWN_SPANS * SLICES];
ItemCodes item_codes[OWN_SPANS * SLICES];
Fragment span_factors[OWN_LINES][OWN_SPANS];

Fragment add_span(Fragment to, const Spot at, uint span)
{
    const uint lines = first_line(at.l) * LINE_PITCH + at.first * UNIT_WORDS;
    const uint items = ITEM_CODES + first_item(at.n) * ITEM_PITCH + at.first * 8;
    if (at.n == 0 && !FOLDS)
        span_factors[at.l][span] = line_factors(at.first * SPANS / 2 + span, at.l);
    UNROLLED (uint slice = 0; slice < SLICES; slice++) {
        const uint i = span * SLICES + slice, k = SPAN < K ? i / 2 : i;
        if (at.n == 0)
            line_codes[at.l][i] = load_lines(lines + (SPAN < K ? 12 * k + i % 2 * 4 : k * K / 4));
        if (at.l == 0 && (SPAN >= K || i % 2 == 0)) item_codes[k] = load_items(items + k * K / 4);
        to = multiply(item_codes[k], line_codes[at.l][i], to);
    }
    return to;
}

Fragment add_plain(Fragment to, const Spot at, uint span)
{
    const uint unit = at.first + span * SPAN / GPU_UNIT;
    const Fragment scales = item_factors(unit, at.n), dots = add_span(filled(FIRST_SUM), at, span);
    EACH_ELEMENT (i)
        to[i] = add_scaled(to[i], value_of(dots[i]), span_factors[at.l][span][i], scales[i]);
    if (!OFFSET) return to;
    const Fragment offsets = line_factors(SPANS + unit, at.l), codes = item_factors(2 + unit, at.n);
    EACH_ELEMENT (i) to[i] = add_scaled(to[i], intBitsToFloat(codes[i]), offsets[i], scales[i]);
    return to;
}

// RADV multiplies integers at an eighth of the rate of floats. Nothing here rounds, even on a
// device that splits `fused`.
Fragment add_run_by_floats(Fragment to, const Spot at, uint first)
{
    Fragment run;
    UNROLLED (uint span = 0; span < RUN; span++) {
        const Fragment dots = add_span(filled(FIRST_SUM), at, first + span);
        EACH_ELEMENT (i) {
            const float factor = intBitsToFloat(span_factors[at.l][first + span][i]);
            run[i] = floatBitsToInt(span == 0
                                        ? value_of(dots[i]) * factor
                                        : fused(value_of(dots[i]), factor, intBitsToFloat(run[i])));
        }
    }
    EACH_ELEMENT (i) to[i] += int(intBitsToFloat(run[i]));
    return to;
}

Fragment add_sub_scaled(Fragment to, const Spot at, uint span)
{
    if (FOLDS) return add_span(to, at, span);
    if (BY_FLOATS) {
        if (span % RUN == 0) to = add_run_by_floats(to, at, span);
        return to;
    }
    const Fragment dots = add_span(filled(0), at, span);
    EACH_ELEMENT (i) to[i] += dots[i] * span_factors[at.l][span][i];
    return to;
}

// The team has some of the `count` items. Its fragments past the last are skipped.
void add_stretch(uint first, uint count)
{
    EACH_OWN_ITEM (n)
        if (n == 0 || first_item(n) < count)
            EACH_OWN_LINE (l)
                UNROLLED (uint span = 0; span < OWN_SPANS; span++)
                    if (SUPER) sums[n][l] = add_sub_scaled(sums[n][l], Spot(n, l, first), span);
                    else totals[n][l] = add_plain(totals[n][l], Spot(n, l, first), span);
}

// The sub-offsets times the items' sums: the high digit's, and then the low one's.
Fragment sum_offsets(uint n, uint l)
{
    const uint lines = first_line(l) * LINE_PITCH + SUB_OFFSETS;
    const uint items = ITEM_CODES + first_item(n) * ITEM_PITCH + DIGITS;
    Fragment sum = filled(0);
    UNROLLED (int digit = 1; digit >= 0; digit--) {
        EACH_ELEMENT (i) sum[i] <<= 7;
        UNROLLED (uint word = 0; word < 4; word += K / 4)
            sum = multiply(load_items(items + (K > 16 ? 0 : 4 * digit + word)),
                           load_lines(lines + (K > 16 ? 4 * digit : word)), sum);
    }
    return sum;
}

void end_block(uint n)
{
    const Fragment scales = item_factors(0, n);
    EACH_OWN_LINE (l) {
        Fragment total = totals[n][l];
        UNROLLED (uint term = 0; term < (OFFSET ? 2 : 1); term++) {
            Fragment sum = sums[n][l];
            if (term == 1) sum = sum_offsets(n, l);
            const Fragment factors = line_factors(SPANS + term, l);
            EACH_ELEMENT (i)
                total[i] = add_scaled(total[i], float(FOLDS && term == 0 ? -sum[i] : sum[i]),
                                      factors[i], scales[i]);
        }
        totals[n][l] = total;
        sums[n][l] = filled(0);
    }
}

void add_step(uint step, uint count)
{
    if (first_item(0) >= count) return;
    for (uint first = 0; first < 2; first += STRETCH) add_stretch(first, count);
    if (!ends_block(step)) return;
    EACH_OWN_ITEM (n)
        if (first_item(n) < count) end_block(n);
}
