/* Experts that live in the machine's memory (backend/ram_experts.h), as a GPU sees them.
 *
 * The GPU's spare memory is cut into shelves of one size, and so are the frames that a batch leaves
 * unused. On those each layer keeps its most used experts. Any other is computed by the CPU, or is
 * uploaded. Uploads go in waves, each to a bay, from which a kernel converts them: onto a shelf if
 * they are worth keeping, or else onto the bench. During a prompt, shelves are borrowed as further
 * bays, which fill for the next layer while the GPU does other work. */
#pragma once

#include "backend/gpu/backend.h"
#include "backend/gpu/records/experts.h"

enum { GPU_LEAST_BAYS = 2, GPU_MOST_BAYS = 48, GPU_MOST_ROUNDS = 12 };

typedef struct gpu_work {
    double bytes, multiplies;
} gpu_work;

/* Seconds for each byte of weights, and for each multiply-add. */
typedef gpu_work gpu_rate;

/* Times some work on a queue. The work is zeros once that has been learnt from. */
typedef struct gpu_timer {
    cria_mark start, end;
    gpu_work work;
} gpu_timer;

typedef struct gpu_layer {
    const cria_gpu_step *step;
    gpu_conversion matrices[GPU_EXPERT_MATRICES];
    uint64_t packed, tiled; /* An expert's bytes in each layout. */
    uint64_t multiplies;    /* For one choice. */
    int count, choices;
    float *usage;
    /* Seconds for each token, when it last ran, from the end of the uploads for the layer before
     * until its own choices were known. */
    double lead;

    cria_address *shelves;
    int n_shelves, most_shelves, per_shelf, per_wave;
    int *slots, *tenants; /* Each expert's place on the shelves, and each place's expert; or -1. */
} gpu_layer;

typedef struct gpu_bay {
    cria_address start;
    bool borrowed;
    gpu_timer upload;
    cria_mark emptied;
    gpu_layer *layer;
    int count, experts[GPU_WAVE];
} gpu_bay;

/* Experts that wait for a bay. */
typedef struct gpu_backlog {
    gpu_layer *layer;
    const int *experts;
    int count;
} gpu_backlog;

/* Who computes what in the layer that is running. */
typedef struct gpu_deal {
    gpu_layer *layer;
    cria_choices choices;
    int32_t *rounds; /* Per expert, as in cria_round. The GPU reaches them. */
    /* The GPU's experts: those on shelves, then those of each wave, of which some may be unused. */
    int *order;
    int n_kept, n_ordered;
    int n_waves, n_arrived;         /* The second were there before the deal. */
    gpu_work work[GPU_MOST_ROUNDS]; /* The CPU's. */
    double ends[GPU_MOST_ROUNDS];   /* Of each, as a share of the time that all take. */
    int n_rounds;
    int waves_done;
    u32 groups_done; /* Row groups. */
} gpu_deal;

typedef struct cria_gpu_experts {
    cria_gpu_backend *g;
    gpu_layer *layers; /* As those of g->ram. */
    cria_kernel convert;
    bool trusted; /* The kernels of experts.c are. */
    bool pinned;

    uint64_t shelf_size;
    int n_allocated, n_in_frames, most_shelves; /* Including those that are borrowed. */
    cria_address bench;

    gpu_bay bays[GPU_MOST_BAYS]; /* The first `n_filled` hold waves, from the oldest on. */
    int n_bays, n_filled;
    gpu_backlog due, ahead; /* For this layer, and then for the next. */
    int *likely;            /* Room for the second. */
    double link_done;       /* When the first should have gone up. */

    gpu_bay promotion; /* One expert, on its way to a shelf in the background. */
    double credit;     /* How many more may go that way. */

    gpu_rate link, cpu, gpu;
    gpu_timer wave;
    unsigned deals; /* So far. */
    gpu_deal deal;

    /* What both sides reach. It ends with the lists: the experts' rounds, then row groups and their
     * members. */
    cria_staged shared, lists;
    cria_mark routed; /* A layer's choices have come down. */
    uint64_t lists_size;
} gpu_experts;

static inline gpu_layer *cria_gpu_layer_of(const cria_gpu_backend *g, const cria_gpu_step *step)
{
    return &g->experts->layers[step->ram - g->ram.layers];
}

static inline gpu_work cria_gpu_work_of(const gpu_layer *layer, int experts, int uses)
{
    return (gpu_work){(double)layer->packed * experts, (double)layer->multiplies * uses};
}

/* How long the CPU waits for its inputs. Those of a step that recurs come with its choices. */
static inline double cria_gpu_download_time(const gpu_experts *s)
{
    const size_t size = (size_t)s->g->n_rows * s->deal.layer->step->ram->width * sizeof(float);
    return s->g->gpu.order.recurs ? 0 : (double)size * s->link.bytes;
}

/* The bytes of the CPU's results for an expert of the deal. */
static inline double cria_gpu_results_size(const gpu_deal *deal, int expert)
{
    return (double)(deal->choices.uses[expert] * deal->layer->step->ram->pitch * sizeof(float));
}

/* Those on the shelves, if they are full. */
static inline int cria_gpu_places(const gpu_layer *layer)
{
    return CRIA_MIN(layer->n_shelves * layer->per_shelf, layer->count);
}

/* open.c: describes a step's layer. `matrices` are in the order of cria_op_matrices. */
void cria_gpu_add_layer(cria_gpu_backend *g, const cria_gpu_step *step, const gpu_matrix *matrices);

/* rates.c */
void cria_gpu_guess_rates(gpu_experts *s);
double cria_gpu_cost(gpu_rate rate, gpu_work work);
void cria_gpu_learn(gpu_rate *rate, gpu_work work, double seconds);
void cria_gpu_read_timers(gpu_experts *s);
void cria_gpu_choose_batch(gpu_experts *s);
/* Of the `count` experts after the deal's, says how many the GPU takes too. At most `most` can go
 * up, and the link has `busy` seconds of work before them. */
int cria_gpu_divide(gpu_experts *s, int count, int most, double busy);

/* shelves.c */
void cria_gpu_shelve(gpu_experts *s, cria_address shelf); /* Gives it to the emptiest layer. */
/* Takes one from the fullest layer, or returns 0. With `allocated`, it is not in the frames. */
cria_address cria_gpu_unshelve(gpu_experts *s, bool allocated);
void cria_gpu_use_frames(gpu_experts *s, int rows); /* All but so many, as far as needed. */
float cria_gpu_least_usage(const gpu_layer *layer); /* That an expert needs to be kept. */
void cria_gpu_admit(gpu_layer *layer, int expert);  /* If it has more than that. */
cria_address cria_gpu_kept_at(const gpu_layer *layer, int expert); /* Or 0. */

/* bays.c */
bool cria_gpu_can_upload(const gpu_experts *s, const gpu_layer *layer, int expert);
void cria_gpu_set_bays(gpu_experts *s, int count);        /* As near as it can. */
void cria_gpu_fill_bays(gpu_experts *s);                  /* From the backlogs. */
void cria_gpu_fill_until(gpu_experts *s, cria_mark mark); /* That has been reached. */
/* Converts the oldest wave, or those of it that have `uses`, and returns what its bay held.
 * `start` is optional, and is set to when that can begin. */
gpu_bay cria_gpu_unload(gpu_experts *s, const int *uses, cria_mark start);
void cria_gpu_drop_waves(gpu_experts *s);
/* Sees to the background's uploads, before `layer` is dealt. */
void cria_gpu_promote(gpu_experts *s, const gpu_layer *layer);

/* deal.c: deals out a layer whose choices have come down, and starts uploads. */
void cria_gpu_deal(gpu_experts *s, gpu_layer *layer);
