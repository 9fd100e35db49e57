#version 460
// Products of quantized matrices for many tokens, without matrix units. Of each fragment, a thread
// has four items by two lines.
#include "common.glsl"
#include "machine.glsl"
#include "sums.glsl"
#include "types.glsl"

ARGUMENTS(gpu_product);
#define JOB a
#include "product/items.glsl"
#include "product/stage.glsl"
#include "tiles/step.glsl"

const uint TEAM = M * N / 8, STRETCH = 1;
uint team() { return TEAM % LANES == 0 ? same(thread() / TEAM) : thread() / TEAM; }
uint own_item(uint i) { return thread() % TEAM / (N / 2) + i * (M / 4); }
uint own_line(uint i) { return thread() % (N / 2) + i * (N / 2); }

// Each has K / 4 words of every item or line.
#define ItemCodes uint[4][8]
#define LineCodes uint[2][8]
#define Fragment int[8]

ItemCodes load_items(uint at)
{
    ItemCodes x;
    UNROLLED (uint i = 0; i < K; i++)
        x[i % 4][i / 4] = memory[at + own_item(i % 4) * ITEM_PITCH + i / 4];
    return x;
}

LineCodes load_lines(uint at)
{
    LineCodes w;
    UNROLLED (uint i = 0; i < K / 2; i++)
        w[i % 2][i / 2] = memory[at + own_line(i % 2) * LINE_PITCH + i / 2];
    return w;
}

Fragment for_every_item(uint at)
{
    Fragment x;
    UNROLLED (uint i = 0; i < 8; i++) x[i] = int(memory[at + own_line(i % 2)]);
    return x;
}

Fragment for_every_line(uint at)
{
    Fragment x;
    UNROLLED (uint i = 0; i < 8; i++) x[i] = int(memory[at + own_item(i / 2)]);
    return x;
}

Fragment filled(int x) { return Fragment(x, x, x, x, x, x, x, x); }

#ifndef PLAIN
Fragment multiply(const ItemCodes x, const LineCodes w, Fragment to)
{
    UNROLLED (uint k = 0; k < K / 4; k++)
        UNROLLED (uint i = 0; i < 8; i++) to[i] = dot4(x[i / 2][k], w[i % 2][k], to[i]);
    return to;
}
#else
// Without the integer dot product, floats are the quickest way to a small, exact sum.
Fragment multiply(const ItemCodes x, const LineCodes w, Fragment to)
{
    float sums[8] = {0, 0, 0, 0, 0, 0, 0, 0};
    UNROLLED (uint k = 0; k < K; k++)
        UNROLLED (uint i = 0; i < 8; i++) {
            const float code = bytes_of(x[i / 2][k / 4])[k % 4],
                        weight = bytes_of(w[i % 2][k / 4])[k % 4];
            sums[i] = FUSES ? fused(code, weight, sums[i]) : code * weight + sums[i];
        }
    UNROLLED (uint i = 0; i < 8; i++) to[i] += int(sums[i]);
    return to;
}
#endif

void store(const Fragment x, uint at)
{
    UNROLLED (uint i = 0; i < 8; i++)
        memory[at + own_item(i / 2) * RESULT_PITCH + own_line(i % 2)] = x[i];
}

#include "tiles/group.glsl"
