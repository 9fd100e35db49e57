#include "clock/kernels.h"

#include <math.h>
#include <string.h>

#include "backend/gpu/records/attention.h"
#include "backend/gpu/records/experts.h"
#include "backend/gpu/records/jobs.h"
#include "base/shortlist.h"

void pay(int card, cost c)
{
    const card_rates *rates = &machine.card;
    const double groups = fmax(c.groups, 1), rounds = groups / rates->multiprocessors;
    const double reading = c.bytes / fmin(rates->bandwidth, groups * GROUP_BANDWIDTH);
    const double end = now() + fmax(fmax(reading, c.arithmetic * ceil(rounds) / rounds), c.latency);
    if (c.link[true]) spend(rates->signal / 2);
    for (int up = 0; up < 2; up++)
        if (c.link[up]) cross_link(card, up, c.link[up]);
    spend_until(end);
}

static void embed(int card, const command *launch)
{
    const gpu_embed_arguments *a = (const void *)launch->arguments;
    pay(card, (cost){count_groups(launch), 4.0 * launch->grid[1] * a->y.width});
}

static void shortlist(int card, const command *launch)
{
    const gpu_shortlist_arguments *a = (const void *)launch->arguments;
    for (u32 row = 0; row < launch->grid[1]; row++) {
        cria_candidate *best = (cria_candidate *)a->best + row * a->size;
        const float *logits = (const float *)words_of(a->logits, row);
        /* Only the trial at the start looks at more than the first few. */
        for (u32 token = 0; token < (loading ? a->logits.width : a->size); token++) {
            u32 at = CRIA_MIN(token, a->size);
            for (; at > 0 && best[at - 1].logit < logits[token]; at--)
                if (at < a->size) best[at] = best[at - 1];
            if (at < a->size) best[at] = (cria_candidate){logits[token], (int32_t)token};
        }
    }
    pay(card, (cost){count_groups(launch), 4.0 * launch->grid[1] * a->logits.width,
                     .latency = 8 * machine.delay.job});
}

static void unknown(int card, const command *launch)
{
    give_up("no time is known for the kernel %s, on card %d", launch->kernel->name, card);
}

const kernel *find_kernel(const char *name)
{
    /* By the start of their names. */
    static const kernel kinds[] = {
        {"attention_fast", sizeof(gpu_attention_arguments), time_attention},
        {"attention_fold", sizeof(gpu_attention_arguments), time_attention_fold},
        {"embed", sizeof(gpu_embed_arguments), embed},
        {"experts_collect", sizeof(gpu_collect_arguments), time_collect},
        {"experts_convert", sizeof(gpu_convert_arguments), time_convert},
        {"experts_stage", sizeof(gpu_stage_some_arguments), time_stage_some},
        {"few", sizeof(gpu_few_arguments), time_few},
        {"floats", sizeof(gpu_product), time_tiles},
        {"rows", sizeof(gpu_rows_arguments), time_rows},
        {"shortlist", sizeof(gpu_shortlist_arguments), shortlist},
        {"sort", sizeof(gpu_sort_arguments), time_sort},
        {"tiles", sizeof(gpu_product), time_tiles},
        {"", 0, unknown},
    };
    static kernel found[128];
    kernel *own = found;
    while (own->run && strcmp(own->name, name) != 0) own++;
    const kernel *kind = kinds;
    while (strncmp(name, kind->name, strlen(kind->name)) != 0) kind++;
    *own = *kind;
    snprintf(own->name, sizeof own->name, "%s", name);
    return own;
}
