#include "engine/draft/lookup.h"

enum { LONG_MATCH = 32 }; /* Nothing better is looked for. */

/* Matches from `least` tokens up, and a cautious chance for a text that is not yet known. */
static const struct match_class {
    int least;
    double prior;
} classes[CRIA_LOOKUP_CLASSES] = {
    {1, 0.1}, {2, 0.2}, {3, 0.35}, {4, 0.5}, {6, 0.6}, {8, 0.7}, {12, 0.8}, {20, 0.88}, {32, 0.95},
};

static int class_of(int matched)
{
    int index = CRIA_LOOKUP_CLASSES - 1;
    while (index > 0 && matched < classes[index].least) index--;
    return index;
}

/* Of equal matches, the one being followed wins, and then the latest. A plain scan needs no index,
 * and reads four bytes per token where attention reads thousands. */
static void find_longer(cria_lookup *lookup, const int32_t *tokens, int count)
{
    for (int source = count - 1; source > lookup->matched && lookup->matched < LONG_MATCH;
         source--) {
        int same = 0;
        while (same < LONG_MATCH && same < source &&
               tokens[source - 1 - same] == tokens[count - 1 - same])
            same++;
        if (same <= lookup->matched) continue;
        lookup->source = source;
        lookup->matched = same;
    }
}

void cria_lookup_follow(cria_lookup *lookup, const int32_t *tokens, int count)
{
    if (lookup->seen == 0) lookup->seen = count - 1; /* A prompt says little about its reply. */
    while (lookup->seen < count) {
        if (lookup->matched) {
            const int right = tokens[lookup->source++] == tokens[lookup->seen];
            cria_hit_rate_note(&lookup->hits[class_of(lookup->matched)], right);
            lookup->matched = right ? lookup->matched + 1 : 0;
        }
        find_longer(lookup, tokens, ++lookup->seen);
    }
}

double cria_lookup_chance(const cria_lookup *lookup, int ahead)
{
    if (!lookup->matched) return 0;
    const int index = class_of(lookup->matched + ahead);
    return cria_hit_rate_chance(lookup->hits[index], classes[index].prior);
}

/* A copy that runs into its own start repeats, as the text would. */
void cria_lookup_draft(const cria_lookup *lookup, int32_t *tokens, int count)
{
    for (int i = 0; i < count; i++) tokens[lookup->seen + i] = tokens[lookup->source + i];
}
