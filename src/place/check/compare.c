/* Runs a trial: on the CPU, on a device in one batch, and on that device in many. */
#include <math.h>
#include <string.h>

#include "cache/sequence.h"
#include "place/check/trial.h"

enum { LEAST_CONTEXT = 512, REJECTED = 2, OTHER_TOKENS = 3 };

typedef struct run {
    cria_trial *t;
    cria_cache *cache;
    cria_sequence *sequence, *other, *snapshot;
} run;

static size_t row_width(const cria_trial *t)
{
    return (size_t)t->plan.values[t->plan.hidden].width;
}

static const int32_t *tokens_from(const run *r, int at)
{
    return r->t->tokens + r->t->past + at;
}

static cria_status feed_split(run *r, const cria_feed *feeds, int n_feeds, int at, cria_error *err)
{
    const cria_batch batch = {.hidden = r->t->split + (size_t)at * row_width(r->t)};
    return cria_cache_run(r->cache, feeds, n_feeds, &batch, err);
}

static cria_status run_kept(run *r, int at, int count, cria_error *err)
{
    return feed_split(r, &(cria_feed){r->sequence, tokens_from(r, at), count, count}, 1, at, err);
}

static cria_status run_draft(run *r, int at, int count, cria_error *err)
{
    int32_t tokens[CRIA_TENTATIVE_TOKENS] = {0};
    memcpy(tokens, tokens_from(r, at), (size_t)count * sizeof *tokens);
    const cria_feed feed = {r->sequence, tokens, count + REJECTED, count + REJECTED,
                            .tentative = true};
    CRIA_TRY(feed_split(r, &feed, 1, at, err));
    cria_sequence_commit(r->sequence, count);
    return CRIA_OK;
}

/* Runs too far, beside another sequence. The run goes on from an exported copy of a snapshot. */
static cria_status run_past_snapshot(run *r, int at, int count, cria_error *err)
{
    const cria_feed feeds[] = {
        {r->other, r->t->tokens, OTHER_TOKENS},
        {r->sequence, tokens_from(r, at), count + REJECTED, count + REJECTED, false, &r->snapshot,
         count},
    };
    CRIA_TRY(feed_split(r, feeds, 2, at, err));
    cria_buffer bytes = {0};
    cria_status status = cria_sequence_export(r->snapshot, &bytes, err);
    cria_sequence_free(r->snapshot);
    cria_sequence_free(r->sequence);
    r->snapshot = r->sequence = NULL;
    if (status == CRIA_OK)
        status = cria_sequence_import(&r->sequence, r->cache, (cria_text){bytes.data, bytes.size},
                                      (cria_salt){0}, err);
    cria_buffer_free(&bytes);
    return status;
}

/* It starts as decoding and drafting do, so that a device records steps and replays them. */
static cria_status run_split(run *r, cria_error *err)
{
    static const struct {
        int count;
        cria_status (*run)(run *r, int at, int count, cria_error *err);
    } steps[] = {
        {1, run_kept},           {1, run_kept},          {1, run_kept},           {2, run_draft},
        {2, run_draft},          {3, run_past_snapshot}, {2, run_kept},           {9, run_draft},
        {11, run_past_snapshot}, {1, run_kept},          {41, run_past_snapshot}, {28, run_draft},
    };
    for (int at = 0, number = 0, count; at < r->t->count; at += count, number++) {
        number %= (int)CRIA_COUNT(steps);
        count = CRIA_MIN(steps[number].count, r->t->count - at);
        CRIA_TRY(steps[number].run(r, at, count, err));
    }
    return CRIA_OK;
}

/* Leaves `sequence` as it was after the past. */
static cria_status run_whole(run *r, cria_backend *backend, float *out, cria_error *err)
{
    const cria_trial *t = r->t;
    CRIA_TRY(cria_cache_open(&r->cache, backend, &t->plan, &t->options, UINT64_MAX, err));
    CRIA_TRY(cria_sequence_new(&r->other, r->cache, err));
    for (int at = 0; at < t->past; at += t->options.max_tokens) {
        const int count = CRIA_MIN(t->past - at, t->options.max_tokens);
        const cria_feed feed = {r->other, t->tokens + at, count};
        CRIA_TRY(cria_cache_run(r->cache, &feed, 1, &(cria_batch){0}, err));
    }
    CRIA_TRY(cria_sequence_fork(&r->sequence, r->other, t->past, err));
    const cria_feed feed = {r->other, tokens_from(r, 0), t->count, t->count};
    return cria_cache_run(r->cache, &feed, 1, &(cria_batch){.hidden = out}, err);
}

static cria_status run_backend(cria_trial *t, cria_backend *backend, bool is_cpu, cria_error *err)
{
    run r = {t};
    cria_status status = run_whole(&r, backend, is_cpu ? t->want : t->whole, err);
    if (status == CRIA_OK && !is_cpu) status = run_split(&r, err);
    cria_sequence_free(r.sequence);
    cria_sequence_free(r.other);
    cria_sequence_free(r.snapshot);
    cria_cache_close(r.cache);
    return status;
}

cria_status cria_trial_run(cria_trial *t, cria_backend *backend, cria_error *err)
{
    return run_backend(t, backend, false, err);
}

cria_status cria_trial_run_on(cria_trial *t, const cria_device *device, cria_error *err)
{
    cria_backend *backend;
    CRIA_TRY(cria_device_open(&backend, device, &t->plan, &t->options, err));
    const cria_status status = run_backend(t, backend, device == &cria_cpu_device, err);
    backend->calls->close(backend);
    return status;
}

/* As a tree, so that a value is copied only a few times. */
static cria_value side_by_side(cria_builder *b, const cria_value *values, int count)
{
    if (count == 1) return values[0];
    cria_value parts[CRIA_OP_INPUTS];
    const int each = CRIA_CEIL_DIV(count, CRIA_OP_INPUTS);
    for (int at = 0; at < count; at += each)
        parts[at / each] = side_by_side(b, values + at, CRIA_MIN(each, count - at));
    return cria_join(b, parts, CRIA_CEIL_DIV(count, each), 1);
}

cria_status cria_trial_expect(cria_trial *t, cria_error *err)
{
    CRIA_TRY(t->b->status);
    t->plan.hidden = side_by_side(t->b, t->checks, t->n_checks);
    t->options.threads = 1;
    t->options.max_tokens = t->count + REJECTED + OTHER_TOKENS;
    t->options.max_context = CRIA_MAX(t->past + 2 * t->options.max_tokens, LEAST_CONTEXT);
    const size_t size = (size_t)(t->count + REJECTED) * row_width(t);
    t->tokens = cria_builder_alloc(t->b, (size_t)t->options.max_context, sizeof *t->tokens);
    t->want = cria_builder_alloc(t->b, size, sizeof(float));
    t->whole = cria_builder_alloc(t->b, size, sizeof(float));
    t->split = cria_builder_alloc(t->b, size, sizeof(float));
    CRIA_TRY(t->b->status);
    for (int i = 0; i < t->options.max_context; i++)
        t->tokens[i] = (int32_t)cria_trial_below(t, CRIA_TRIAL_VOCABULARY);
    return cria_trial_run_on(t, &cria_cpu_device, err);
}

static bool is_same(float a, float b)
{
    return isnan(a) ? isnan(b) : a == b && signbit(a) == signbit(b);
}

static void score_columns(cria_score *score, const cria_trial *t, size_t first, size_t end)
{
    double all_errors = 0, all_squares = 0;
    int strays = 0;
    for (size_t row = 0; row < (size_t)t->count * row_width(t); row += row_width(t)) {
        double errors = 0, squares = 0;
        for (size_t at = row + first; at < row + end; at++) {
            const double want = t->want[at], error = t->whole[at] - want;
            score->steady &= is_same(t->whole[at], t->split[at]);
            squares += isfinite(want) ? want * want : 0;
            if (is_same(t->whole[at], t->want[at])) continue;
            score->exact = false;
            errors += error * error;
        }
        strays += !(sqrt(errors) <= CRIA_FLOAT_TOLERANCE * sqrt(squares));
        all_errors += errors;
        all_squares += squares;
    }
    score->strays = CRIA_MAX(score->strays, strays);
    const double relative = all_errors == 0 ? 0 : sqrt(all_errors / all_squares);
    if (isnan(relative) || relative > score->error) score->error = relative; /* NaN is worst. */
}

cria_score cria_trial_score(const cria_trial *t, int first, int end)
{
    cria_score score = {.exact = true, .steady = true};
    size_t column = 0;
    for (int i = 0; i < end; i++) {
        const size_t width = (size_t)t->plan.values[t->checks[i]].width;
        if (i >= first) score_columns(&score, t, column, column + width);
        column += width;
    }
    return score;
}

bool cria_op_may_differ(const cria_op *op)
{
    const cria_matrix *matrices[CRIA_OP_OUTPUTS];
    for (int m = cria_op_matrices(op, matrices); !cria_has_experts(op) && m-- > 0;) {
        const cria_type type = matrices[m]->tensor->type->type;
        if (type == CRIA_F16 || type == CRIA_BF16) return true;
    }
    return op->kind == CRIA_OP_ATTENTION;
}
