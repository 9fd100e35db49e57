/* An expert's usage is the share of recent tokens that chose it. After each batch, every usage is
 * multiplied by the decay, and then gains what the batch adds. */
#pragma once

#include <math.h>

/* A token counts half as much after `half_life` more. */
static inline float cria_usage_decay(int tokens, int half_life)
{
    return exp2f((float)-tokens / (float)half_life);
}

static inline float cria_usage_gain(float decay, int uses, int tokens)
{
    return (1 - decay) * (float)uses / (float)tokens;
}
