/* N-gram lookup: guesses that a text goes on as it did after the longest earlier copy of its end.
 * A guess costs nothing to score, so every token is scored, whether or not it was drafted. */
#pragma once

#include <stdint.h>

#include "engine/draft/hit_rate.h"

enum { CRIA_LOOKUP_CLASSES = 9 };

/* Follows one growing list of tokens. Starts as {0}. */
typedef struct cria_lookup {
    int seen;    /* Tokens followed so far. */
    int source;  /* The guess for the next one is tokens[source], */
    int matched; /* and this many tokens before the two are the same. 0: there is no guess. */
    cria_hit_rate hits[CRIA_LOOKUP_CLASSES]; /* By the length of the match. */
} cria_lookup;

/* Scores the guesses for the tokens that are new since the last call, and makes the next. */
void cria_lookup_follow(cria_lookup *lookup, const int32_t *tokens, int count);

/* The chance that the guess `ahead` places on is right, given that those before it were. */
double cria_lookup_chance(const cria_lookup *lookup, int ahead);

/* Writes `count` guesses after the tokens that were followed. There must be a match. */
void cria_lookup_draft(const cria_lookup *lookup, int32_t *tokens, int count);
