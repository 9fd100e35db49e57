/* Experts that live in the machine's memory (backend/ram_experts.h), as a GPU sees them.
 *
 * The GPU's spare memory is cut into shelves of one size, and so are the frames that a batch leaves
 * unused. On those each layer keeps its most used experts. Any other is computed by the CPU, or is
 * uploaded. Uploads go in waves, each to a bay, from which a kernel converts them: onto a shelf if
 * they are worth keeping, or else onto the bench. During a prompt, shelves are borrowed as further
 * bays, which fill for the next layer while the GPU does other work. */
#pragma once

#include "backend/cuda/records/experts.h"
#include "backend/gpu/backend.h"

enum { CUDA_LEAST_BAYS = 2, CUDA_MOST_BAYS = 48, CUDA_MOST_ROUNDS = 12 };

typedef struct cuda_work {
    double bytes, multiplies;
} cuda_work;

/* Seconds for each byte of weights, and for each multiply-add. */
typedef cuda_work cuda_rate;

/* Times some work on a queue. The work is zeros once that has been learnt from. */
typedef struct cuda_timer {
    cria_mark start, end;
    cuda_work work;
} cuda_timer;

typedef struct cuda_layer {
    const cria_gpu_step *step;
    cuda_conversion matrices[CUDA_EXPERT_MATRICES];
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
} cuda_layer;

typedef struct cuda_bay {
    cria_address start;
    bool borrowed;
    cuda_timer upload;
    cria_mark emptied;
    cuda_layer *layer;
    int count, experts[CUDA_WAVE];
} cuda_bay;

/* Experts that wait for a bay. */
typedef struct cuda_backlog {
    cuda_layer *layer;
    const int *experts;
    int count;
} cuda_backlog;

/* Who computes what in the layer that is running. */
typedef struct cuda_deal {
    cuda_layer *layer;
    cria_choices choices;
    int32_t *rounds; /* Per expert, as in cria_round. The GPU reaches them. */
    /* The GPU's experts: those on shelves, then those of each wave, of which some may be unused. */
    int *order;
    int n_kept, n_ordered;
    int n_waves, n_arrived;           /* The second were there before the deal. */
    cuda_work work[CUDA_MOST_ROUNDS]; /* The CPU's. */
    double ends[CUDA_MOST_ROUNDS];    /* Of each, as a share of the time that all take. */
    int n_rounds;
    int waves_done;
    u32 groups_done; /* Row groups. */
} cuda_deal;

typedef struct cria_gpu_experts {
    cria_gpu_backend *g;
    cuda_layer *layers; /* As those of g->ram. */
    cria_kernel convert;
    bool trusted; /* The kernels of experts.c are. */
    bool pinned;

    uint64_t shelf_size;
    int n_allocated, n_in_frames, most_shelves; /* Including those that are borrowed. */
    cria_address bench;

    cuda_bay bays[CUDA_MOST_BAYS]; /* The first `n_filled` hold waves, from the oldest on. */
    int n_bays, n_filled;
    cuda_backlog due, ahead; /* For this layer, and then for the next. */
    int *likely;             /* Room for the second. */
    double link_done;        /* When the first should have gone up. */

    cuda_bay promotion; /* One expert, on its way to a shelf in the background. */
    double credit;      /* How many more may go that way. */

    cuda_rate link, cpu, gpu;
    cuda_timer wave;
    unsigned deals; /* So far. */
    cuda_deal deal;

    /* What both sides reach. It ends with the lists: the experts' rounds, then row groups and their
     * members. */
    cria_staged shared, lists;
    cria_mark routed; /* A layer's choices have come down. */
    uint64_t lists_size;
} cuda_experts;

static inline cuda_layer *cria_cuda_layer_of(const cria_gpu_backend *g, const cria_gpu_step *step)
{
    return &g->experts->layers[step->ram - g->ram.layers];
}

static inline cuda_work cria_cuda_work_of(const cuda_layer *layer, int experts, int uses)
{
    return (cuda_work){(double)layer->packed * experts, (double)layer->multiplies * uses};
}

/* How long the CPU waits for its inputs. Those of a step that recurs come with its choices. */
static inline double cria_cuda_download_time(const cuda_experts *s)
{
    const size_t size = (size_t)s->g->n_rows * s->deal.layer->step->ram->width * sizeof(float);
    return s->g->gpu.order.recurs ? 0 : (double)size * s->link.bytes;
}

/* The bytes of the CPU's results for an expert of the deal. */
static inline double cria_cuda_results_size(const cuda_deal *deal, int expert)
{
    return (double)(deal->choices.uses[expert] * deal->layer->step->ram->pitch * sizeof(float));
}

/* Those on the shelves, if they are full. */
static inline int cria_cuda_places(const cuda_layer *layer)
{
    return CRIA_MIN(layer->n_shelves * layer->per_shelf, layer->count);
}

/* open.c: describes a step's layer. `matrices` are in the order of cria_op_matrices. */
void cria_cuda_add_layer(cria_gpu_backend *g, const cria_gpu_step *step,
                         const gpu_matrix *matrices);

/* rates.c */
void cria_cuda_guess_rates(cuda_experts *s);
double cria_cuda_cost(cuda_rate rate, cuda_work work);
void cria_cuda_learn(cuda_rate *rate, cuda_work work, double seconds);
void cria_cuda_read_timers(cuda_experts *s);
void cria_cuda_choose_batch(cuda_experts *s);
/* Of the `count` experts after the deal's, says how many the GPU takes too. At most `most` can go
 * up, and the link has `busy` seconds of work before them. */
int cria_cuda_divide(cuda_experts *s, int count, int most, double busy);

/* shelves.c */
void cria_cuda_shelve(cuda_experts *s, cria_address shelf); /* Gives it to the emptiest layer. */
/* Takes one from the fullest layer, or returns 0. With `allocated`, it is not in the frames. */
cria_address cria_cuda_unshelve(cuda_experts *s, bool allocated);
void cria_cuda_use_frames(cuda_experts *s, int rows); /* All but so many, as far as needed. */
float cria_cuda_least_usage(const cuda_layer *layer); /* That an expert needs to be kept. */
void cria_cuda_admit(cuda_layer *layer, int expert);  /* If it has more than that. */
cria_address cria_cuda_kept_at(const cuda_layer *layer, int expert); /* Or 0. */

/* bays.c */
bool cria_cuda_can_upload(const cuda_experts *s, const cuda_layer *layer, int expert);
void cria_cuda_set_bays(cuda_experts *s, int count);        /* As near as it can. */
void cria_cuda_fill_bays(cuda_experts *s);                  /* From the backlogs. */
void cria_cuda_fill_until(cuda_experts *s, cria_mark mark); /* That has been reached. */
/* Converts the oldest wave, or those of it that have `uses`, and returns what its bay held.
 * `start` is optional, and is set to when that can begin. */
cuda_bay cria_cuda_unload(cuda_experts *s, const int *uses, cria_mark start);
void cria_cuda_drop_waves(cuda_experts *s);
/* Sees to the background's uploads, before `layer` is dealt. */
void cria_cuda_promote(cuda_experts *s, const cuda_layer *layer);

/* deal.c. The second deals out a layer whose choices have come down. Both start uploads. */
void cria_cuda_begin(cria_gpu_backend *g, const cria_batch *batch);
void cria_cuda_deal(cuda_experts *s, cuda_layer *layer);
