// The CPU's sums along a row (cpu/vector/sums.c). Element i goes to virtual lane i % 16, which
// starts at +0 and takes its elements in order. A ragged end is filled with zeros up to 16.
#ifndef SUMS_GLSL
#define SUMS_GLSL

#include "functions.glsl"

const uint SUM_LANES = 16;

// A run is `count` neighbouring threads, a power of two. One that is wider than a subgroup talks
// through shared memory, so the whole group, of at most 256, must call what follows together.
#define WITHIN_SUBGROUP(count) ((count) <= LANES)

shared uint exchanged[256];

// Lets the threads of each run take each other's `x`, until the next offer.
void offer(uint x, uint count)
{
    if (WITHIN_SUBGROUP(count)) return;
    barrier();
    exchanged[thread()] = x;
    barrier();
}

// What thread `from` of this thread's run offered. `x` is this one's own offer.
uint take(uint x, uint from, uint count)
{
    const uint other = (thread() & ~(count - 1)) + from;
    return WITHIN_SUBGROUP(count) ? shuffle(x, other % LANES) : exchanged[other];
}

uint from_run(uint x, uint from, uint count)
{
    offer(x, count);
    return take(x, from, count);
}

// The `x` of thread thread() ^ `bit`, a power of two.
uint across(uint x, uint bit)
{
    offer(x, 2 * bit);
    return WITHIN_SUBGROUP(2 * bit) ? shuffle_xor(x, bit) : exchanged[thread() ^ bit];
}

void offer(float x, uint count) { offer(floatBitsToUint(x), count); }

float take(float x, uint from, uint count)
{
    return uintBitsToFloat(take(floatBitsToUint(x), from, count));
}

float from_run(float x, uint from, uint count)
{
    return uintBitsToFloat(from_run(floatBitsToUint(x), from, count));
}

float across(float x, uint bit) { return uintBitsToFloat(across(floatBitsToUint(x), bit)); }

// The tree, for a thread that holds all the virtual lanes.
float total(float lanes[SUM_LANES])
{
    UNROLLED (uint i = 0; i < 8; i++) lanes[i] += lanes[i + 8];
    UNROLLED (uint i = 0; i < 4; i++) lanes[i] += lanes[i + 4];
    return (lanes[0] + lanes[2]) + (lanes[1] + lanes[3]);
}

// The tree, for each run of 16 threads. All of them get the result.
float total_of_lanes(float x)
{
    if (WITHIN_SUBGROUP(SUM_LANES)) {
        UNROLLED (uint i = 0; i < 4; i++) x += across(x, 8 >> i);
        return x;
    }
    offer(x, SUM_LANES);
    float lanes[SUM_LANES];
    UNROLLED (uint i = 0; i < SUM_LANES; i++) lanes[i] = take(x, i, SUM_LANES);
    return total(lanes);
}

// Of each run. None may hold NaN, and `larger(logit, x)` from minus infinity on keeps it out.
float largest_of_lanes(float x, uint count)
{
    if (WITHIN_SUBGROUP(count)) {
        UNROLLED (uint i = 0; i < 6; i++)
            if (32 >> i < count) x = larger(across(x, 32 >> i), x);
        return x;
    }
    offer(x, count);
    ROLLED (uint i = 0; i < count; i++) x = larger(take(x, i, count), x);
    return x;
}

// A part of a softmax: its largest logit, and the sum of exponential(logit - peak).
struct Mass {
    float peak, sum;
};

// The side with the larger logit keeps its weights, and the other's shrink.
struct Folding {
    bool rises;
    float shrink;
};

// Merges a weighted value of the part into that of the whole.
float fold(Folding how, float whole, float part)
{
    return fused(how.rises ? whole : part, how.shrink, how.rises ? part : whole);
}

// Merges one more part into `whole`, and says how to fold their values.
Folding fold_mass(inout Mass whole, Mass part)
{
    const Folding how = Folding(part.peak > whole.peak, exponential(-abs(part.peak - whole.peak)));
    whole.sum = fold(how, whole.sum, part.sum);
    if (how.rises) whole.peak = part.peak;
    return how;
}

#endif
