#include "sample/sampler.h"

#include <math.h>
#include <stdlib.h>

#include "base/half.h"
#include "base/maths.h"
#include "base/memory.h"

/* Scans go by blocks of a fixed size, which the compiler turns into vector code. */
enum { BLOCK = 32 };

/* Tokens this far below the best have no weight: even 2^22 of them sum to under 2e-11. */
static const double NEGLIGIBLE = -40;

typedef struct candidate {
    float logit;
    int32_t token;
} candidate;

struct cria_sampler {
    int vocabulary;
    candidate *candidates; /* All three are [vocabulary]. */
    double *weights;
    int32_t *counts; /* Zero between calls. */
};

cria_status cria_sampler_open(cria_sampler **out, int vocabulary, cria_error *err)
{
    cria_sampler *sampler = *out = cria_alloc(1, sizeof *sampler);
    if (!sampler) return cria_fail_memory(err);
    sampler->vocabulary = vocabulary;
    sampler->candidates = cria_alloc((size_t)vocabulary, sizeof *sampler->candidates);
    sampler->weights = cria_alloc((size_t)vocabulary, sizeof *sampler->weights);
    sampler->counts = cria_alloc((size_t)vocabulary, sizeof *sampler->counts);
    if (sampler->candidates && sampler->weights && sampler->counts) return CRIA_OK;
    cria_sampler_close(sampler);
    *out = NULL;
    return cria_fail_memory(err);
}

void cria_sampler_close(cria_sampler *sampler)
{
    if (!sampler) return;
    cria_free(sampler->candidates);
    cria_free(sampler->weights);
    cria_free(sampler->counts);
    cria_free(sampler);
}

/* One step of SplitMix64. */
static uint64_t mix(uint64_t x)
{
    x += 0x9e3779b97f4a7c15u;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9u;
    x = (x ^ x >> 27) * 0x94d049bb133111ebu;
    return x ^ x >> 31;
}

double cria_uniform(uint64_t seed, uint64_t position, uint64_t draw)
{
    return (double)(mix(mix(mix(seed) + position) + draw) >> 11) * 0x1p-53;
}

static int is_wild(float x)
{
    return (cria_float_bits(x) & 0x7f800000) == 0x7f800000;
}

bool cria_all_finite(const float *values, size_t count)
{
    int wild = 0;
    size_t i = 0;
    for (; i + BLOCK <= count; i += BLOCK)
        for (size_t j = 0; j < BLOCK; j++) wild |= is_wild(values[i + j]);
    for (; i < count; i++) wild |= is_wild(values[i]);
    return !wild;
}

static bool any_above(const float *block, float bar)
{
    int above = 0;
    for (int j = 0; j < BLOCK; j++) above |= block[j] > bar;
    return above;
}

static int best_first(const void *left, const void *right)
{
    const candidate *a = left, *b = right;
    if (a->logit != b->logit) return a->logit > b->logit ? -1 : 1;
    return a->token < b->token ? -1 : 1;
}

static void sort(candidate *candidates, int count)
{
    qsort(candidates, (size_t)count, sizeof *candidates, best_first);
}

/* Lists the `k` best unmasked tokens, best first, and returns how many there are. Whenever 2k have
 * gathered, the worse half goes and the bar rises, so that most blocks are passed over. */
static int select_best(cria_sampler *sampler, const float *logits, int k)
{
    candidate *best = sampler->candidates;
    float bar = -INFINITY;
    int count = 0;
    for (int start = 0; start < sampler->vocabulary; start += BLOCK) {
        const int end = CRIA_MIN(start + BLOCK, sampler->vocabulary);
        if (end - start == BLOCK && !any_above(logits + start, bar)) continue;
        for (int i = start; i < end; i++)
            if (logits[i] > bar) best[count++] = (candidate){logits[i], i};
        if (count / 2 < k) continue;
        sort(best, count);
        count = k;
        bar = best[k - 1].logit;
    }
    sort(best, count);
    return CRIA_MIN(count, k);
}

static double weight(double gap)
{
    return gap > NEGLIGIBLE ? cria_exp(gap) : 0;
}

static double total_weight(const cria_sampler *sampler, const float *logits, double best)
{
    double total = 0;
    for (int i = 0; i < sampler->vocabulary; i++) total += weight(logits[i] - best);
    return total;
}

static void penalise(cria_sampler *sampler, const cria_sampling *how, float *logits,
                     const int32_t *tokens, int position)
{
    if (how->repeat_penalty == 1 && how->presence_penalty == 0 && how->frequency_penalty == 0)
        return;
    const int first = how->repeat_last_n < 0 ? 0 : CRIA_MAX(position - how->repeat_last_n, 0);
    for (int i = first; i < position; i++) sampler->counts[tokens[i]]++;
    for (int i = first; i < position; i++) {
        int32_t *count = &sampler->counts[tokens[i]];
        if (!*count) continue;
        double logit = logits[tokens[i]];
        logit = logit > 0 ? logit / how->repeat_penalty : logit * how->repeat_penalty;
        logits[tokens[i]] =
            (float)(logit - *count * how->frequency_penalty - how->presence_penalty);
        *count = 0;
    }
}

/* How many of the sorted candidates it takes to hold `mass`. */
static int count_nucleus(const candidate *candidates, int count, double mass)
{
    int kept = 0;
    do mass -= weight((double)candidates[kept++].logit - candidates[0].logit);
    while (kept < count && mass > 0);
    return kept;
}

static double min_p_gap(const cria_sampling *how)
{
    return how->min_p > 0 ? cria_log(how->min_p) : -INFINITY;
}

/* Applies top-p and min-p to the `count` best, which are listed. Returns how many stay. */
static int filter_best(cria_sampler *sampler, const cria_sampling *how, int count)
{
    const candidate *candidates = sampler->candidates;
    const double best = candidates[0].logit, least = min_p_gap(how);
    if (how->top_p < 1) {
        double total = 0;
        for (int i = 0; i < count; i++) total += weight(candidates[i].logit - best);
        count = count_nucleus(candidates, count, total * how->top_p);
    }
    while (count > 1 && candidates[count - 1].logit - best < least) count--;
    return count;
}

/* The same over the whole vocabulary, sorting only what may be in the nucleus. */
static int filter_all(cria_sampler *sampler, const cria_sampling *how, const float *logits,
                      double best)
{
    double least = CRIA_MAX(min_p_gap(how), NEGLIGIBLE * how->temperature), total = 0;
    if (how->top_p < 1) {
        total = total_weight(sampler, logits, best);
        /* Tokens below this cannot, all together, make up the mass outside the nucleus. */
        least = CRIA_MAX(least, cria_log((1 - how->top_p) * total / sampler->vocabulary));
    }
    least = CRIA_MIN(least, 0);
    int count = 0;
    for (int i = 0; i < sampler->vocabulary; i++)
        if (logits[i] - best >= least) sampler->candidates[count++] = (candidate){logits[i], i};
    if (how->top_p >= 1) return count;
    sort(sampler->candidates, count);
    return count_nucleus(sampler->candidates, count, total * how->top_p);
}

static int32_t draw(cria_sampler *sampler, int count, double best, double temperature, double dart)
{
    double total = 0;
    for (int i = 0; i < count; i++)
        sampler->weights[i] = total += weight((sampler->candidates[i].logit - best) / temperature);
    int chosen = 0;
    while (chosen < count - 1 && sampler->weights[chosen] <= dart * total) chosen++;
    return sampler->candidates[chosen].token;
}

int32_t cria_sample(cria_sampler *sampler, const cria_sampling *sampling, float *logits,
                    const int32_t *tokens, int position)
{
    for (size_t i = 0; i < sampling->n_biases; i++)
        logits[sampling->biases[i].token] += sampling->biases[i].value;
    penalise(sampler, sampling, logits, tokens, position);

    const bool greedy = sampling->temperature <= 0;
    const bool keep_all = sampling->top_k <= 0 || sampling->top_k >= sampler->vocabulary;
    int count = select_best(sampler, logits, greedy || keep_all ? 1 : sampling->top_k);
    if (count == 0) return -1;
    if (greedy) return sampler->candidates[0].token;

    const double best = sampler->candidates[0].logit;
    count = keep_all ? filter_all(sampler, sampling, logits, best)
                     : filter_best(sampler, sampling, count);
    const double dart = cria_uniform(sampling->seed, (uint64_t)position, 0);
    return draw(sampler, count, best, sampling->temperature, dart);
}

double cria_logprobs(cria_sampler *sampler, const float *logits, cria_logprob *top, int n_top)
{
    select_best(sampler, logits, CRIA_MAX(n_top, 1));
    const candidate *best = sampler->candidates;
    const double offset = best->logit + cria_log(total_weight(sampler, logits, best->logit));
    for (int i = 0; i < n_top; i++)
        top[i] = (cria_logprob){best[i].token, (float)(best[i].logit - offset)};
    return offset;
}
