/* Which experts a batch's tokens have chosen, and which have been chosen of late. */
#pragma once

#include <stdint.h>

/* The choices of a batch, numbered token by token, in the order of their experts. */
typedef struct cria_choices {
    int *uses, *starts; /* Per expert: how many it has, and where they start in `sorted`. */
    int32_t *sorted;
} cria_choices;

/* A stable sort of `count` choices. As on a GPU, an id that is out of range counts as the last. */
void cria_choices_sort(const cria_choices *out, const int32_t *ids, int count, int experts);

/* An expert's usage is the share of recent tokens that chose it, of which one counts half as much
 * after `half_life` more. A batch multiplies every usage by its decay, and then adds the gain. */
float cria_usage_decay(int tokens, int half_life);

static inline float cria_usage_gain(float decay, int uses, int tokens)
{
    return (1 - decay) * (float)uses / (float)tokens;
}
