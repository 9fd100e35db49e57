/* Makes up the routers' choices, which are even or skewed. Even ones are independent and equally
 * likely. Skewed ones assume that a layer's experts have a fixed, log-normal popularity, which
 * gives the busiest tenth 39% of the draws, and that a quarter of a token's choices are simply
 * those of the token before. Cards that share a layer make the same choices. */
#include <math.h>

#include "clock/clock.h"

enum { TICKETS = 8192, SEQUENCES = 256, MOST_CHOICES = 16, MOST_ROUTERS = 128 };

#define DEVIATION 1.0
#define REPEATS 0.25

typedef struct router {
    uint64_t key, random;
    int16_t tickets[TICKETS]; /* Each names an expert. */
    int32_t latest[SEQUENCES][MOST_CHOICES];
} router;

bool skewed_routing;

static double normal_below(double x)
{
    return erfc(-x / sqrt(2)) / 2;
}

/* The share of the draws that the busiest `part` of the experts get. */
static double share_of(double part)
{
    double low = -10, high = 10;
    for (int i = 0; i < 50; i++) {
        const double middle = (low + high) / 2;
        *(normal_below(middle) < part ? &low : &high) = middle;
    }
    return skewed_routing ? normal_below(low + DEVIATION) : part;
}

double popularity(int rank, int experts)
{
    return share_of((rank + 1.0) / experts) - share_of((double)rank / experts);
}

static uint32_t draw(router *r, uint32_t limit)
{
    r->random = r->random * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)((r->random >> 32) * limit >> 32);
}

static void deal_tickets(router *r, int experts)
{
    int16_t order[TICKETS] = {0};
    for (int i = 0; i < experts; i++) {
        const uint32_t other = draw(r, (uint32_t)i + 1);
        order[i] = order[other];
        order[other] = (int16_t)i;
    }
    for (int rank = 0, ticket = 0; rank < experts; rank++)
        for (const long end = lround(share_of((rank + 1.0) / experts) * TICKETS); ticket < end;)
            r->tickets[ticket++] = order[rank];
}

static router *router_of(int card, uint64_t key, int experts)
{
    static router *routers[MOST_CARDS + 1][MOST_ROUTERS];
    router **list = routers[card - ON_HOST];
    int i = 0;
    while (i < MOST_ROUTERS && list[i] && list[i]->key != key) i++;
    if (i == MOST_ROUTERS) give_up("there are too many routers");
    if (list[i]) return list[i];
    list[i] = zeroed(sizeof(router));
    list[i]->key = key;
    list[i]->random = (uint64_t)i * 0x9e3779b97f4a7c15u;
    deal_tickets(list[i], experts);
    return list[i];
}

static bool is_among(int32_t id, const int32_t *ids, int count)
{
    while (count > 0 && ids[count - 1] != id) count--;
    return count > 0;
}

/* A small batch is taken to have a row for each sequence, and a large one to be a prompt. */
void choose_experts(int card, uint64_t key, int experts, int row, int rows, int32_t *ids, int count)
{
    router *r = router_of(card, key, experts);
    int32_t *latest = r->latest[rows <= SEQUENCES ? row : 0];
    for (int c = 0; c < count; c++) {
        const bool repeats = skewed_routing && draw(r, TICKETS) < REPEATS * TICKETS;
        int32_t id = repeats ? latest[c] : r->tickets[draw(r, TICKETS)];
        while (is_among(id, ids, c)) id = r->tickets[draw(r, TICKETS)];
        ids[c] = latest[c] = id;
    }
}
