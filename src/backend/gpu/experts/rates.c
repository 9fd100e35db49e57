/* How fast the link, the CPU and the GPU have been, and what follows from that. No rate can change
 * a result. */
#include <math.h>

#include "backend/gpu/experts/experts.h"

/* The part of its error that one timing takes out of a rate, and the most that it is believed. */
static const double LEARNING = 0.2, SURPRISE = 3;

/* Seconds that any upload adds to a layer: the calls, two queues' signals and three launches. */
static const double UPLOAD_DELAY = 150e-6;

enum { BATCH_STEP = 256 };

/* Those of a middling desktop. The rest of a layer is taken to last twice as long as its experts.
 */
void cria_gpu_guess_rates(gpu_experts *s)
{
    const cria_gpu_backend *g = s->g;
    s->link = (gpu_rate){1 / (s->pinned ? 22e9 : 8e9)};
    s->cpu = (gpu_rate){1 / CRIA_MIN(10e9 * g->ram.threads, 60e9), 1 / (120e9 * g->ram.threads)};
    s->gpu = (gpu_rate){1 / 150e9, 1 / (0.4e12 * CRIA_MAX(g->gpu.info.multiprocessors, 1))};
    for (gpu_layer *layer = s->layers; layer < s->layers + g->ram.n_layers; layer++)
        layer->lead = 2 * cria_gpu_cost(s->gpu, cria_gpu_work_of(layer, 0, layer->choices));
}

/* Reading weights and multiplying mostly overlap. */
double cria_gpu_cost(gpu_rate rate, gpu_work work)
{
    const double reading = rate.bytes * work.bytes, multiplying = rate.multiplies * work.multiplies;
    return sqrt(reading * reading + multiplying * multiplying);
}

/* Each of the two is blamed as far as it bounds the work. */
void cria_gpu_learn(gpu_rate *rate, gpu_work work, double seconds)
{
    const double expected = cria_gpu_cost(*rate, work);
    const double error = CRIA_MIN(CRIA_MAX(seconds / expected, 1 / SURPRISE), SURPRISE);
    const double reading = pow(rate->bytes * work.bytes / expected, 2);
    if (seconds <= 0) return;
    rate->bytes *= pow(error, LEARNING * reading);
    rate->multiplies *= pow(error, LEARNING * (1 - reading));
}

static void read_timer(cria_gpu *gpu, gpu_timer *timer, gpu_rate *rate)
{
    if (timer->work.bytes == 0 || !cria_gpu_reached(gpu, timer->end)) return;
    cria_gpu_learn(rate, timer->work, cria_gpu_time(gpu, timer->start, timer->end));
    timer->work = (gpu_work){0};
}

void cria_gpu_read_timers(gpu_experts *s)
{
    cria_gpu *gpu = &s->g->gpu;
    for (int i = 0; i < s->n_bays; i++) read_timer(gpu, &s->bays[i].upload, &s->link);
    read_timer(gpu, &s->promotion.upload, &s->link);
    read_timer(gpu, &s->wave, &s->gpu);
}

/* The link takes as long for any batch that uses every expert, so batches gain until the GPU takes
 * as long. */
void cria_gpu_choose_batch(gpu_experts *s)
{
    cria_gpu_backend *g = s->g;
    double uploads = 0, token = 0;
    for (const gpu_layer *layer = s->layers; layer < s->layers + g->ram.n_layers; layer++) {
        uploads += cria_gpu_cost(s->link,
                                 cria_gpu_work_of(layer, layer->count - cria_gpu_places(layer), 0));
        token += layer->lead + cria_gpu_cost(s->gpu, cria_gpu_work_of(layer, 0, layer->choices));
    }
    const double best = ceil(uploads / token / BATCH_STEP) * BATCH_STEP;
    g->backend.best_tokens = (int)CRIA_MIN(best, g->options.max_tokens);
}

static double cost_of(const gpu_deal *deal, gpu_rate rate, int place)
{
    const int uses = deal->choices.uses[deal->order[place]];
    return uses ? cria_gpu_cost(rate, cria_gpu_work_of(deal->layer, 1, uses)) : 0;
}

/* The three work at once, and the GPU has a last wave to do after the link. It also spends the time
 * that the CPU's results take to come up. Uploads from memory that is not pinned hold up the CPU.
 */
int cria_gpu_divide(gpu_experts *s, int count, int most, double busy)
{
    const gpu_deal *deal = &s->deal;
    const gpu_layer *layer = deal->layer;
    const int first = deal->n_ordered;
    if (s->g->gpu.info.restless)
        return (int)((s->deals * 0x9e3779b9u >> 16) % (unsigned)(most + 1));
    const double upload = cria_gpu_cost(s->link, cria_gpu_work_of(layer, 1, 0));
    double cpu = cria_gpu_download_time(s), gpu = 0;
    for (int place = 0; place < first; place++) gpu += cost_of(deal, s->gpu, place);
    for (int place = first; place < first + count; place++) {
        cpu += cost_of(deal, s->cpu, place);
        gpu += cria_gpu_results_size(deal, deal->order[place]) * s->link.bytes;
    }
    double soonest = CRIA_MAX(cpu, gpu);
    int best = 0;
    for (int taken = 1, place = first; taken <= most; taken++, place++) {
        const double own = cost_of(deal, s->gpu, place);
        const double results = cria_gpu_results_size(deal, deal->order[place]) * s->link.bytes;
        const double link =
            busy + taken * upload + UPLOAD_DELAY + own * CRIA_MIN(taken, layer->per_wave);
        cpu += (s->pinned ? 0 : upload) - cost_of(deal, s->cpu, place);
        gpu += own - results;
        const double end = CRIA_MAX(CRIA_MAX(taken < count ? cpu : 0, gpu), link);
        if (end >= soonest && results < upload) continue; /* Or else the link gains too. */
        soonest = end;
        best = taken;
    }
    return best;
}
