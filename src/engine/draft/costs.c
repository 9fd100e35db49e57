#include "engine/draft/costs.h"

#include "base/memory.h"

enum {
    AVERAGED = 8,       /* Samples in a running mean. */
    STALE_STEPS = 1024, /* An older cost is forgotten, so that one bad sample bans no size. */
};

/* What a token is taken to add to a step before any is measured, and the discount on all such
 * guesses, which gets sizes tried. */
static const double FIRST_TOKEN_COST = 0.1, DISCOUNT = 0.75;
/* The same where no measure would correct the guess. It suits experts, which gain the least. */
static const double BLIND_TOKEN_COST = 0.5;
/* A draft must promise this much more than none, since the estimates are rough. */
static const double MARGIN = 1.04;

static bool is_known(const cria_costs *costs, int tokens)
{
    const struct cria_step_cost *size = &costs->sizes[tokens];
    return tokens == 1 || (size->samples && costs->steps - size->measured_at < STALE_STEPS);
}

/* An unmeasured size gets a low guess from the nearest smaller one. */
static double step_cost(const cria_costs *costs, int tokens)
{
    int known = tokens;
    while (!is_known(costs, known)) known--;
    const double cost = known > 1 ? costs->sizes[known].cost : 1;
    const double hoped = DISCOUNT * CRIA_MAX((cost - 1) / known, FIRST_TOKEN_COST);
    return cost + (costs->beside_others ? BLIND_TOKEN_COST : hoped) * (tokens - known);
}

static void record(cria_costs *costs, int tokens, double cost)
{
    struct cria_step_cost *size = &costs->sizes[tokens];
    size->samples = is_known(costs, tokens) ? CRIA_MIN(size->samples + 1, AVERAGED) : 1;
    size->cost += (cost - size->cost) / size->samples;
    size->measured_at = costs->steps;
}

/* A step of `more` tokens took `ratio` times as long as one of `fewer`. A ratio below 1, or above
 * that of the tokens, is mostly noise. */
static void compare(cria_costs *costs, int fewer, int more, double ratio)
{
    ratio = CRIA_MIN(CRIA_MAX(ratio, 0.8), 1.2 * more / fewer);
    if (is_known(costs, more) && !is_known(costs, fewer))
        record(costs, fewer, CRIA_MAX(step_cost(costs, more) / ratio, 1));
    else record(costs, more, step_cost(costs, fewer) * ratio);
}

void cria_costs_note_step(cria_costs *costs, int requests, int tokens, double seconds)
{
    if (tokens > CRIA_MAX_DRAFT_STEP || seconds <= 0) return;
    costs->steps++;
    if (requests == costs->last_requests && tokens > costs->last_tokens)
        compare(costs, costs->last_tokens, tokens, seconds / costs->last_seconds);
    else if (requests == costs->last_requests && tokens < costs->last_tokens)
        compare(costs, tokens, costs->last_tokens, costs->last_seconds / seconds);
    costs->last_requests = requests;
    costs->last_tokens = tokens;
    costs->last_seconds = seconds;

    const double unit = seconds / step_cost(costs, tokens);
    costs->unit += (unit - costs->unit) / (double)CRIA_MIN(costs->steps, AVERAGED);
    costs->pass_seconds *= 1 - 1.0 / 256; /* A network that seemed too slow gets another try. */
}

void cria_costs_note_pass(cria_costs *costs, double seconds)
{
    costs->pass_seconds += (seconds - costs->pass_seconds) / (costs->pass_seconds > 0 ? 4 : 1);
}

/* The proposal whose next token is required, or else likeliest. NULL if all are spent. */
static cria_proposal *best_next(cria_proposal *proposals, int count)
{
    cria_proposal *best = NULL;
    for (cria_proposal *proposal = proposals; proposal < proposals + count; proposal++) {
        if (proposal->length == proposal->most) continue;
        if (proposal->length < proposal->least) return proposal;
        if (!best || proposal->chance[proposal->length] > best->chance[best->length])
            best = proposal;
    }
    return best;
}

/* Cost is not convex in the size, since kernels change with it, so every size is considered. */
double cria_choose_lengths(const cria_costs *costs, cria_proposal *proposals, int count, int room)
{
    const double pass_cost = costs->unit > 0 ? costs->pass_seconds / costs->unit : 0;
    cria_proposal *order[CRIA_MAX_DRAFT_STEP];
    double expected = count, best_rate = MARGIN * count / step_cost(costs, count);
    int added = 0, best = 0, passes = 0, least = 0;
    for (int i = 0; i < count; i++) proposals[i].length = 0;
    room = CRIA_MIN(room, CRIA_MAX_DRAFT_STEP - count);
    for (cria_proposal *proposal; added < room && (proposal = best_next(proposals, count));) {
        const bool required = proposal->length < proposal->least;
        order[added++] = proposal;
        expected += proposal->chance[proposal->length++];
        if (proposal->needs_passes) passes = CRIA_MAX(passes, proposal->length);
        const double rate = expected / (step_cost(costs, count + added) + passes * pass_cost);
        if (!required && rate <= best_rate) continue;
        best_rate = rate;
        best = added;
        least += required;
    }
    /* A size is measured only beside another. */
    if (count + best == costs->last_tokens && !is_known(costs, count + best)) best = least;
    while (added > best) order[--added]->length--;
    return best_rate;
}
