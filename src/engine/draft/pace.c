#include "engine/draft/pace.h"

#include "base/memory.h"

enum {
    AVERAGED = 8,       /* Samples in a running mean. */
    STALE_STEPS = 1024, /* An older cost is forgotten, so that one bad sample bans no size. */
};

/* What a token is taken to add to a step before any is measured, and the discount on all such
 * guesses, which gets sizes tried. */
static const double FIRST_TOKEN_COST = 0.1, HOPE = 0.75;
/* A draft must promise this much more than none, since the estimates are rough. */
static const double MARGIN = 1.04;

static bool is_known(const cria_pace *pace, int tokens)
{
    const struct cria_step_cost *size = &pace->sizes[tokens];
    return tokens == 1 || (size->samples && pace->steps - size->measured_at < STALE_STEPS);
}

/* An unmeasured size gets a hopeful guess from the nearest smaller one. */
static double step_cost(const cria_pace *pace, int tokens)
{
    int known = tokens;
    while (!is_known(pace, known)) known--;
    const double cost = known > 1 ? pace->sizes[known].cost : 1;
    return cost + HOPE * CRIA_MAX((cost - 1) / known, FIRST_TOKEN_COST) * (tokens - known);
}

static void record(cria_pace *pace, int tokens, double cost)
{
    struct cria_step_cost *size = &pace->sizes[tokens];
    size->samples = is_known(pace, tokens) ? CRIA_MIN(size->samples + 1, AVERAGED) : 1;
    size->cost += (cost - size->cost) / size->samples;
    size->measured_at = pace->steps;
}

/* A step of `more` tokens took `ratio` times as long as one of `fewer`. A ratio below 1, or above
 * that of the tokens, is mostly noise. */
static void compare(cria_pace *pace, int fewer, int more, double ratio)
{
    ratio = CRIA_MIN(CRIA_MAX(ratio, 0.8), 1.2 * more / fewer);
    if (is_known(pace, more) && !is_known(pace, fewer))
        record(pace, fewer, CRIA_MAX(step_cost(pace, more) / ratio, 1));
    else record(pace, more, step_cost(pace, fewer) * ratio);
}

void cria_pace_note_step(cria_pace *pace, int requests, int tokens, double seconds)
{
    if (tokens > CRIA_PACED_STEP || seconds <= 0) return;
    pace->steps++;
    if (requests == pace->last_requests && tokens > pace->last_tokens)
        compare(pace, pace->last_tokens, tokens, seconds / pace->last_seconds);
    else if (requests == pace->last_requests && tokens < pace->last_tokens)
        compare(pace, tokens, pace->last_tokens, pace->last_seconds / seconds);
    pace->last_requests = requests;
    pace->last_tokens = tokens;
    pace->last_seconds = seconds;

    const double unit = seconds / step_cost(pace, tokens);
    pace->unit += (unit - pace->unit) / (double)CRIA_MIN(pace->steps, AVERAGED);
    pace->pass_seconds *= 1 - 1.0 / 256; /* A network that seemed too slow gets another try. */
}

void cria_pace_note_pass(cria_pace *pace, double seconds)
{
    pace->pass_seconds += (seconds - pace->pass_seconds) / (pace->pass_seconds > 0 ? 4 : 1);
}

/* The offer whose next token is owed, or else likeliest. NULL if all are spent. */
static cria_offer *best_next(cria_offer *offers, int count)
{
    cria_offer *best = NULL;
    for (cria_offer *offer = offers; offer < offers + count; offer++) {
        if (offer->length == offer->most) continue;
        if (offer->length < offer->least) return offer;
        if (!best || offer->chance[offer->length] > best->chance[best->length]) best = offer;
    }
    return best;
}

/* Cost is not convex in the size, since kernels change with it, so every size is considered. */
double cria_pace_choose(const cria_pace *pace, cria_offer *offers, int count, int room)
{
    const double pass_cost = pace->unit > 0 ? pace->pass_seconds / pace->unit : 0;
    cria_offer *order[CRIA_PACED_STEP];
    double expected = count, best_rate = MARGIN * count / step_cost(pace, count);
    int added = 0, best = 0, passes = 0, least = 0;
    for (int i = 0; i < count; i++) offers[i].length = 0;
    room = CRIA_MIN(room, CRIA_PACED_STEP - count);
    for (cria_offer *offer; added < room && (offer = best_next(offers, count));) {
        const bool owed = offer->length < offer->least;
        order[added++] = offer;
        expected += offer->chance[offer->length++];
        if (offer->needs_passes) passes = CRIA_MAX(passes, offer->length);
        const double rate = expected / (step_cost(pace, count + added) + passes * pass_cost);
        if (!owed && rate <= best_rate) continue;
        best_rate = rate;
        best = added;
        least += owed;
    }
    /* A size is measured only beside another. */
    if (count + best == pace->last_tokens && !is_known(pace, count + best)) best = least;
    while (added > best) order[--added]->length--;
    return best_rate;
}
