/* Divides the layers, or the rows of each matrix, among several cards: as -ts says, or else by
 * their speeds. If a card then proves too full, the others take more. */
#include "place/cut/stages.h"
#include "place/decide/offload.h"

enum { ATTEMPTS = 5 };

/* Shares count layers, as in llama.cpp. */
static void cut_by_shares(cria_decision *d)
{
    const int layers = d->end_layer + 1 - d->gpu_from;
    double all = 0, boundary = d->cards[0].share;
    for (int i = 0; i < d->count; i++) all += d->cards[i].share;
    cria_offload_layers(d->card_of, d, d->plan);
    for (int i = 0, card = 0; i < d->plan->n_ops; i++) {
        const int position = CRIA_MAX(d->card_of[i] - d->gpu_from, 0);
        while (layers && card + 1 < d->count && position * all >= boundary * layers)
            boundary += d->cards[++card].share;
        d->card_of[i] = card;
    }
}

/* The first card also stands for the CPU's layers, which are not weighed in. Cards that the layers
 * do not reach get none. */
static cria_status cut_by_time(cria_decision *d, const cria_stage_host *hosts, cria_error *err)
{
    int first = 0;
    cria_offload_layers(d->card_of, d, d->plan);
    while (first < d->plan->n_ops && d->card_of[first] < d->gpu_from) first++;
    for (int i = 0; i < d->plan->n_ops; i++) d->card_of[i] = 0;
    cria_plan rest = *d->plan;
    rest.ops += first;
    rest.n_ops -= first;

    cria_assignment a;
    cria_status status = cria_offload_ops(&a, d, 0, d->plan, err);
    const cria_tensor **away = (const cria_tensor **)a.options.ram_experts;
    a.options.usual_context = d->card_context;
    a.options.n_ram_experts = 0;
    for (int i = 0; status == CRIA_OK && i < d->plan->n_ops; i++)
        if (a.away[i] || a.part_of[i] == d->count)
            a.options.n_ram_experts +=
                cria_op_tensors(&d->plan->ops[i], away + a.options.n_ram_experts);
    for (int count = d->count; status == CRIA_OK && rest.n_ops && count > 1; count--) {
        status =
            cria_stages_balance(d->card_of + first, &rest, &a.options, hosts, count, false, err);
        if (status != CRIA_BAD_INPUT) break;
        status = CRIA_OK;
    }
    cria_arena_free(&a.arena);
    return status;
}

/* A pipeline is for prompts, and shards are for replies. */
static double speed_of(const cria_decision *d, int card)
{
    for (int i = 0; i < d->count; i++) {
        const cria_device *other = &d->cards[i].device;
        if (other->driver != d->cards[0].device.driver || !other->compute || !other->bandwidth)
            return 1;
    }
    const cria_device *device = &d->cards[card].device, *first = &d->cards[0].device;
    return d->arrangement == CRIA_SHARDS ? device->bandwidth / first->bandwidth
                                         : device->compute / first->compute;
}

/* Each card that is too full gives up its excess, to the others in proportion to their room. */
static void correct(cria_decision *d, cria_stage_host *hosts)
{
    double given = 0, all_spare = 1;
    for (int i = 0; i < d->count; i++) {
        cria_card *card = &d->cards[i];
        const double load = (double)(card->gpu.needs.weights + card->gpu.needs.state) + 1;
        const double room = CRIA_MAX(load + (double)card->spare, load / 64);
        hosts[i].room = CRIA_MIN(hosts[i].room, (uint64_t)room);
        const double excess = card->spare < 0 ? card->share * (1 - 0.98 * room / load) : 0;
        card->share -= excess;
        given += excess;
        all_spare += (double)CRIA_MAX(card->spare, 0);
    }
    for (cria_card *card = d->cards; card < d->cards + d->count; card++)
        card->share += given * (double)CRIA_MAX(card->spare, 0) / all_spare;
}

cria_status cria_spread(cria_decision *d, cria_error *err)
{
    const bool by_layers = d->arrangement != CRIA_SHARDS;
    if (d->options.offload.shares || d->count < 2) {
        if (by_layers || d->count < 2) cut_by_shares(d);
        return cria_weigh(d, err);
    }
    cria_stage_host hosts[CRIA_MAX_DEVICES];
    for (int i = 0; i < d->count; i++) {
        d->cards[i].share = speed_of(d, i);
        hosts[i] = (cria_stage_host){d->cards[i].share, d->cards[i].device.free, .is_gpu = true};
    }
    for (int attempt = 1;; attempt++) {
        if (by_layers) CRIA_TRY(cut_by_time(d, hosts, err));
        CRIA_TRY(cria_weigh(d, err));
        int64_t spare = 0;
        for (int i = 0; i < d->count; i++) spare += d->cards[i].spare;
        if (cria_cards_fit(d) || attempt == ATTEMPTS || (attempt > 1 && spare < 0)) return CRIA_OK;
        correct(d, hosts);
    }
}
