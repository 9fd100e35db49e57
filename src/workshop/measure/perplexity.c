#include "workshop/measure/perplexity.h"

#include <stdlib.h>

#include "base/pool.h"

typedef struct distribution {
    int top;         /* The likeliest token. */
    float least;     /* The lowest logit. */
    float log_total; /* Of exp(logit - the top's logit). Not finite if the logits are damaged. */
} distribution;

typedef struct score {
    float loss, base_loss, divergence;
    bool same_top;
} score;

typedef struct evaluator {
    const cria_evaluation *request;
    int vocabulary;
    bool compares;
    cria_walk walk, base_walk;
    cria_pool *pool;
    /* Of the current batch: */
    score *scores;
    uint8_t *rows; /* The base's predictions, or those being saved. */
} evaluator;

static distribution summarize(const float *logits, int count)
{
    distribution d = {.least = logits[0]};
    for (int i = 1; i < count; i++) {
        if (logits[i] > logits[d.top]) d.top = i;
        d.least = CRIA_MIN(d.least, logits[i]);
    }
    double total = 0;
    for (int i = 0; i < count; i++) total += expf(logits[i] - logits[d.top]);
    d.log_total = (float)log(total);
    return d;
}

static void encode(cria_baseline_row *row, const float *logits, int count, distribution d)
{
    const float best = logits[d.top], least = CRIA_MAX(d.least, best - CRIA_BASELINE_RANGE);
    row->step = (best - least) / UINT16_MAX;
    row->floor = least - best - d.log_total;
    const float scale = isnormal(row->step) ? 1 / row->step : 0;
    for (int i = 0; i < count; i++) {
        const float level = (logits[i] - least) * scale;
        row->level[i] = level > 0 ? (uint16_t)CRIA_MIN(level + 0.5f, UINT16_MAX) : 0;
    }
}

/* Tokens that the base finds less likely than exp(-16) are left out: most were not stored exactly.
 */
static void compare(score *out, const cria_baseline_row *base, const float *logits, int count,
                    distribution d, int32_t truth)
{
    const double normaliser = (double)logits[d.top] + d.log_total;
    double divergence = 0;
    int top = 0;
    for (int i = 0; i < count; i++) {
        const float log_p = base->floor + base->step * (float)base->level[i];
        if (base->level[i] > base->level[top]) top = i;
        if (log_p > -CRIA_BASELINE_RANGE)
            divergence += expf(log_p) * (log_p - (logits[i] - normaliser));
    }
    out->base_loss = -(base->floor + base->step * (float)base->level[truth]);
    out->divergence = (float)divergence;
    out->same_top = top == d.top;
}

/* A base model's logits pass through the file's form, so that both ways give the same figures. */
static void score_task(void *context, int task, int thread)
{
    const evaluator *e = context;
    const int count = e->vocabulary, truth = e->walk.truth[task];
    const size_t at = (size_t)task * (size_t)count;
    const float *logits = e->walk.logits + at;
    const distribution d = summarize(logits, count);
    score *out = &e->scores[task];
    (void)thread;
    *out = (score){.loss = logits[d.top] - logits[truth] + d.log_total};
    if (!e->rows) return;

    cria_baseline_row *row = (void *)(e->rows + (size_t)task * cria_baseline_row_size(count));
    if (e->request->save) encode(row, logits, count, d);
    if (e->request->base)
        encode(row, e->base_walk.logits + at, count, summarize(e->base_walk.logits + at, count));
    if (e->compares) compare(out, row, logits, count, d, truth);
}

static cria_status refuse_damage(const char *path, cria_error *err)
{
    return cria_fail(err, CRIA_BAD_MODEL,
                     "%s gives predictions that are not numbers; it is probably damaged, so "
                     "download or make it again" CRIA_OR_OVERFLOW,
                     path);
}

static cria_status add_score(cria_quality *quality, const evaluator *e, score s, cria_error *err)
{
    const cria_evaluation *request = e->request;
    const size_t at = (size_t)quality->loss.count;
    if (!isfinite(s.loss)) return refuse_damage(request->context->model->gguf->path, err);
    cria_tally_add(&quality->loss, s.loss);
    if (!e->compares) return CRIA_OK;

    if (!isfinite(s.base_loss + s.divergence))
        return refuse_damage(
            request->base ? request->base->model->gguf->path : request->baseline->file.path, err);
    const double shift = exp(-(double)s.loss) - exp(-(double)s.base_loss);
    cria_tally_add(&quality->base_loss, s.base_loss);
    cria_tally_add(&quality->extra_loss, (double)s.loss - s.base_loss);
    cria_tally_add(&quality->divergence, s.divergence);
    cria_tally_add(&quality->shift, shift);
    cria_tally_add(&quality->squared_shift, shift * shift);
    cria_tally_add(&quality->same_top, s.same_top);
    quality->divergences[at] = s.divergence;
    quality->shifts[at] = (float)shift;
    return CRIA_OK;
}

static cria_status run_batch(cria_quality *quality, evaluator *e, cria_error *err)
{
    const cria_evaluation *request = e->request;
    CRIA_TRY(cria_walk_step(&e->walk, err));
    const int rows = e->walk.rows;
    if (request->base) CRIA_TRY(cria_walk_step(&e->base_walk, err));
    if (rows == 0) return CRIA_OK;
    if (request->baseline)
        CRIA_TRY(
            cria_baseline_read(request->baseline, (size_t)quality->loss.count, rows, e->rows, err));

    cria_pool_run(e->pool, rows, score_task, e);
    for (int i = 0; i < rows; i++) CRIA_TRY(add_score(quality, e, e->scores[i], err));
    if (!e->request->save) return CRIA_OK;
    return cria_writer_add(e->request->save, e->rows, rows * cria_baseline_row_size(e->vocabulary),
                           err);
}

static cria_status prepare(cria_quality *quality, evaluator *e, cria_error *err)
{
    const cria_evaluation *request = e->request;
    const int scored = cria_scored_per_chunk(request->corpus->chunk_size);
    const size_t rows = (size_t)CRIA_MIN(scored, request->context->options.max_tokens);
    if (!(e->scores = cria_alloc(rows, sizeof *e->scores))) return cria_fail_memory(err);
    if (e->compares || request->save) {
        e->rows = cria_alloc(rows, cria_baseline_row_size(e->vocabulary));
        if (!e->rows) return cria_fail_memory(err);
    }
    if (e->compares) {
        const size_t count = (size_t)request->corpus->n_chunks * (size_t)scored;
        quality->divergences = cria_alloc(count, sizeof(float));
        quality->shifts = cria_alloc(count, sizeof(float));
        if (!quality->divergences || !quality->shifts) return cria_fail_memory(err);
    }
    if (request->save)
        CRIA_TRY(cria_baseline_begin(request->save, request->corpus, e->vocabulary, err));
    return cria_pool_open(&e->pool, request->context->backend->threads, err);
}

static int ascending(const void *a, const void *b)
{
    const float x = *(const float *)a, y = *(const float *)b;
    return (x > y) - (x < y);
}

static cria_status run(cria_quality *quality, evaluator *e, cria_error *err)
{
    const cria_evaluation *request = e->request;
    CRIA_TRY(prepare(quality, e, err));
    for (int chunk = 0; chunk < request->corpus->n_chunks; chunk++) {
        while (e->walk.chunks_done == chunk) CRIA_TRY(run_batch(quality, e, err));
        request->progress(request->user, chunk + 1, quality);
    }
    if (e->compares) {
        qsort(quality->divergences, (size_t)quality->loss.count, sizeof(float), ascending);
        qsort(quality->shifts, (size_t)quality->loss.count, sizeof(float), ascending);
    }
    return request->save ? cria_writer_commit(request->save, err) : CRIA_OK;
}

cria_status cria_evaluate(cria_quality *out, const cria_evaluation *evaluation, cria_error *err)
{
    evaluator e = {
        .request = evaluation,
        .vocabulary = evaluation->context->model->vocabulary,
        .compares = evaluation->base || evaluation->baseline,
        .walk = {evaluation->context, evaluation->corpus, evaluation->observer, evaluation->wanted},
        .base_walk = {evaluation->base, evaluation->corpus},
    };
    *out = (cria_quality){0};
    const cria_status status = run(out, &e, err);
    cria_walk_end(&e.walk);
    cria_walk_end(&e.base_walk);
    cria_pool_close(e.pool);
    cria_free(e.scores);
    cria_free(e.rows);
    return status;
}

void cria_quality_free(cria_quality *quality)
{
    cria_free(quality->divergences);
    cria_free(quality->shifts);
    *quality = (cria_quality){0};
}
