/* How often one kind of guess has been right lately. Starts as {0}. */
#pragma once

typedef struct cria_odds {
    float right, tried;
} cria_odds;

/* The chance of the next guess. `prior` counts as much as three guesses. */
static inline double cria_odds_chance(cria_odds odds, double prior)
{
    return (odds.right + 3 * prior) / (odds.tried + 3);
}

static inline void cria_odds_fade(cria_odds *odds, float kept)
{
    odds->right *= kept;
    odds->tried *= kept;
}

/* Remembers about the last 64 guesses. */
static inline void cria_odds_note(cria_odds *odds, int right)
{
    cria_odds_fade(odds, 1 - 1.0f / 64);
    odds->right += (float)right;
    odds->tried += 1;
}
