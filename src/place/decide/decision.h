/* Where a plan goes on one machine, and what that takes. It is worked out from descriptions of the
 * devices and from their drivers' `measure`, so it can be shown without being carried out. */
#pragma once

#include "backend/driver.h"
#include "place/decide/options.h"

enum { CRIA_ALL_LAYERS = INT32_MAX, CRIA_DEFAULT_BATCH = 512 };

typedef enum cria_arrangement {
    CRIA_IN_TURN,  /* One back end, or a composite of them. */
    CRIA_PIPELINE, /* A group by layers, and */
    CRIA_SHARDS,   /* one by tensors. A member is a card, with the CPU for what is not on it. */
} cria_arrangement;

/* One back end. The CPU's has its weights and scratch in `ram_weights` and `ram_scratch`. */
typedef struct cria_part {
    cria_device_needs needs;
    uint64_t allowance; /* Of the machine's memory, for those two. */
    bool multiplies;    /* Otherwise its weights are tables, which do nearly as well in the file. */
} cria_part;

typedef struct cria_card {
    cria_device device; /* Its `free` is what we may take. */
    uint64_t margin;    /* What we leave. */
    double share;       /* Of -ts, or of each matrix. */
    int kept;           /* It holds the experts of only this many layers, its last. */

    cria_part gpu, cpu; /* Outside a group, the first card's `cpu` is the only one. */
    int64_t spare;      /* Once it has `card_context`; negative if it has no room for that. */
} cria_card;

typedef struct cria_rule {
    const cria_tensor *tensor;
    int card; /* Or -1 for the CPU. */
} cria_rule;

typedef struct cria_decision {
    const cria_plan *plan;
    cria_place_options options; /* With the batch, and the context that GPUs reserve at once. */
    uint64_t memory;
    bool any_batch;             /* The options gave none. */
    int first_layer, end_layer; /* Of the plan. The output head counts as layer `end_layer`. */
    cria_rule *rules;           /* What -ot has matched. */
    int n_rules;
    cria_geometry whole; /* Of options.whole, if any. */
    /* The contexts that the cards, and the machine's own weights, must leave room for. */
    int card_context, host_context;
    bool must_hold; /* No weights may go to disk. */

    /* The choices. */
    cria_card cards[CRIA_MAX_DEVICES];
    int count;
    cria_arrangement arrangement;
    int gpu_from;     /* The CPU has the layers below this. */
    bool head_on_cpu; /* It has the output, and any draft heads, too. */
    bool is_crowded;  /* For -ngl, the cards have given up most of their margins, or context. */
    int *card_of;     /* Per op: its layer's card, which never falls. For shards, the first. */

    /* What follows from them. */
    cria_geometry geometry;
    cria_memory_report host; /* Of the machine's memory, without any paged weights. */
    uint64_t ports;          /* Their part of host.scratch. */
    uint64_t growth;         /* The part of host.scratch that only long sequences will use. */
    uint64_t overflow;       /* The part of host.weights that integrated GPUs have. */
    uint64_t host_left;
    uint64_t room; /* The budget for blocks that keeps every device within its memory. */
    int context;   /* The longest that it holds. */

    /* Why. */
    int offered;         /* Cards, before any were found to be of no use. */
    bool is_small;       /* One is enough. */
    uint64_t lack;       /* Of the cards, for the whole model, */
    uint64_t bare_lack;  /* and for it without its experts. */
    int fitting_context; /* A -c that would end the last of those that there is, or 0. */
    cria_error notice;

    cria_gpus held; /* Until it is opened or freed. */
    cria_arena arena;
} cria_decision;

/* Weights and scratch that would leave less than 1/8 of the memory do not fit. */
static inline uint64_t cria_weights_budget(uint64_t memory)
{
    return memory - memory / 8;
}

static inline int cria_usual_batch(const cria_place_options *options)
{
    return CRIA_MIN(options->most_tokens ? options->most_tokens : INT32_MAX, CRIA_DEFAULT_BATCH);
}

static inline int cria_promised_context(const cria_decision *d)
{
    return d->options.backend.usual_context ? d->host_context : 0;
}

static inline bool cria_is_group(const cria_decision *d)
{
    return d->count > 1 && d->arrangement != CRIA_IN_TURN;
}

/* Whether the experts that leave this card are still its own to compute. An integrated GPU would
 * only copy them within the one memory, whose speed it shares with the CPU. */
static inline bool cria_shares_experts(const cria_decision *d, const cria_card *card)
{
    return cria_device_shares_experts(&card->device) && card->device.kind == CRIA_DEVICE_DISCRETE &&
           !d->options.backend.in_place;
}

static inline uint64_t cria_card_taken(const cria_card *card)
{
    return card->gpu.needs.weights + card->gpu.needs.scratch;
}

static inline bool cria_holds_weights(const cria_decision *d)
{
    return !d->host.streamed && !d->host.paged;
}

static inline bool cria_has_ram_experts(const cria_decision *d)
{
    for (int i = 0; i < d->count; i++)
        if (d->cards[i].gpu.needs.ram_weights) return true;
    return false;
}

static inline bool cria_has_foreign_card(const cria_decision *d)
{
    for (int i = 0; i < d->count; i++)
        if (d->cards[i].device.driver->is_foreign) return true;
    return false;
}

static inline bool cria_cards_fit(const cria_decision *d)
{
    for (int i = 0; i < d->count; i++)
        if (d->cards[i].spare < 0) return false;
    return true;
}

/* decide.c. A decision starts as the CPU alone, which can be chosen again after the GPUs have
 * failed. It is freed whatever the outcome, and needs `plan` until then. */
cria_status cria_decision_start(cria_decision *out, const cria_plan *plan,
                                const cria_place_options *options, uint64_t memory,
                                cria_error *err);
/* Refuses flags that do not suit these GPUs, as the next would, before time is spent on them. */
cria_status cria_decision_vet(const cria_decision *d, const cria_gpus *gpus, cria_error *err);
cria_status cria_decide_on_gpus(cria_decision *d, const cria_gpus *gpus, cria_error *err);
cria_status cria_decide_on_cpu(cria_decision *d, cria_error *err);
void cria_decision_free(cria_decision *d); /* Not `d` itself. */

/* cards.c. The first needs the weighing of the CPU alone, and the last that of the fitted cards. */
cria_status cria_cards_list(cria_decision *d, const cria_gpus *gpus, cria_error *err);
cria_status cria_cards_drop_harmful(cria_decision *d, cria_error *err);
cria_status cria_cards_drop_idle(cria_decision *d, cria_error *err);

/* batch.c. Chooses the batch, if the options give none, and fits the model with it. */
cria_status cria_fit_with_batch(cria_decision *d, cria_error *err);
int cria_batch_on_cpu(const cria_decision *d);

/* fit.c. Chooses what the cards hold; or gives them all that the flags allow, room or not. */
cria_status cria_fit(cria_decision *d, cria_error *err);
cria_status cria_fit_everything(cria_decision *d, cria_error *err);

/* spread.c. Divides what is on GPUs among the cards, and weighs that. */
cria_status cria_spread(cria_decision *d, cria_error *err);

/* weigh.c. Works out what follows from the choices. */
cria_status cria_weigh(cria_decision *d, cria_error *err);
int cria_ample_context(const cria_decision *d); /* A round -c that they have room for. */
bool cria_is_worse_than_cpu(const cria_decision *d);
