/* The mean and spread of samples that come one at a time (Welford's method). Starts as {0}. */
#pragma once

#include <math.h>

typedef struct cria_tally {
    double count, mean, squares; /* The squares are of distances from the mean. */
} cria_tally;

static inline void cria_tally_add(cria_tally *tally, double sample)
{
    const double distance = sample - tally->mean;
    tally->mean += distance / ++tally->count;
    tally->squares += distance * (sample - tally->mean);
}

static inline double cria_tally_deviation(cria_tally tally)
{
    return tally.count > 1 ? sqrt(tally.squares / (tally.count - 1)) : 0;
}

/* The standard error of the mean. */
static inline double cria_tally_error(cria_tally tally)
{
    return tally.count > 1 ? cria_tally_deviation(tally) / sqrt(tally.count) : 0;
}
