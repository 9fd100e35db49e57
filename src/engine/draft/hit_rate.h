/* How often one kind of guess has been right lately. Starts as {0}. */
#pragma once

typedef struct cria_hit_rate {
    float right, tried;
} cria_hit_rate;

/* The chance of the next guess. `prior` counts as much as three guesses. */
static inline double cria_hit_rate_chance(cria_hit_rate rate, double prior)
{
    return (rate.right + 3 * prior) / (rate.tried + 3);
}

static inline void cria_hit_rate_fade(cria_hit_rate *rate, float kept)
{
    rate->right *= kept;
    rate->tried *= kept;
}

/* Remembers about the last 64 guesses. */
static inline void cria_hit_rate_note(cria_hit_rate *rate, int right)
{
    cria_hit_rate_fade(rate, 1 - 1.0f / 64);
    rate->right += (float)right;
    rate->tried += 1;
}
