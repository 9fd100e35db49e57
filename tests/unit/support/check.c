#include "support/check.h"

uint32_t check_random(uint64_t *seed)
{
    *seed = *seed * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(*seed >> 32);
}

float check_uniform(uint64_t *seed, float low, float high)
{
    return low + (high - low) * ((float)(check_random(seed) >> 8) * 0x1p-24f);
}
