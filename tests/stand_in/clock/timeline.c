/* Where the time went: a summary, and a trace that ui.perfetto.dev or chrome://tracing shows. */
#include <stdlib.h>
#include <string.h>

#include "clock/clock.h"

enum { MOST_TOTALS = 512 };

typedef struct total {
    int card;
    const char *lane, *what;
    double seconds;
    long count;
} total;

static total totals[MOST_TOTALS];
static int n_totals;
static double began;
static FILE *events;

static bool same_lane(const total *a, const total *b)
{
    return a->card == b->card && a->lane == b->lane;
}

void note(int card, const char *lane, const char *what, double start)
{
    const total own = {card, lane, what};
    total *t = totals;
    while (t < totals + n_totals && !(t->what == what && same_lane(t, &own))) t++;
    if (t == totals + MOST_TOTALS) give_up("the timeline has too many kinds of event");
    if (t == totals + n_totals) totals[n_totals++] = own;
    t->seconds += now() - CRIA_MAX(start, began);
    t->count++;
    if (events)
        fprintf(events,
                "{\"ph\":\"X\",\"pid\":\"%s %d\",\"tid\":\"%s\",\"name\":\"%s\",\"ts\":%.2f,"
                "\"dur\":%.2f},\n",
                card == ON_HOST ? "host" : "card", CRIA_MAX(card, 0), lane, what,
                (start - began) * 1e6, (now() - start) * 1e6);
}

void begin_timeline(FILE *trace)
{
    n_totals = 0;
    began = now();
    events = trace;
    if (events) fputs("[\n", events);
}

static int compare(const void *first, const void *second)
{
    const total *a = first, *b = second;
    if (a->card != b->card) return a->card - b->card;
    if (a->lane != b->lane) return strcmp(a->lane, b->lane);
    return (a->seconds < b->seconds) - (a->seconds > b->seconds);
}

void end_timeline(FILE *summary)
{
    const double percent = 100 / (now() - began);
    if (events) fputs("{}]\n", events);
    events = NULL;
    qsort(totals, (size_t)n_totals, sizeof *totals, compare);
    for (const total *t = totals, *end; t < totals + n_totals; t = end) {
        double busy = 0;
        for (end = t; end < totals + n_totals && same_lane(t, end); end++) busy += end->seconds;
        if (t->card == ON_HOST) fprintf(summary, "  host   ");
        else fprintf(summary, "  card %d ", t->card);
        fprintf(summary, "%-9s %5.1f%%", t->lane, busy * percent);
        for (; t < end && t->seconds * percent >= 0.5; t++)
            fprintf(summary, "; %s %.1f (%ld of %.1f µs)", t->what, t->seconds * percent, t->count,
                    t->seconds / (double)t->count * 1e6);
        fputc('\n', summary);
    }
}
