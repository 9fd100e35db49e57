/* Runs a case three times: on the CPU, on the device in one batch, and on the device in many. */
#include "workshop/selftest/selftest.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "cache/sequence.h"
#include "workshop/selftest/trial.h"

enum { MOST_TOKENS = 512, REJECTED = 2, OTHER_TOKENS = 3 };

typedef struct run {
    cria_trial trial;
    cria_plan plan;
    cria_backend_options options;
    int32_t tokens[MOST_TOKENS];
    int count;
    size_t width;
    float *want, *whole, *split;
    cria_backend *backend;
    cria_cache *cache;
    cria_sequence *sequence, *other, *snapshot;
} run;

static bool applies(const cria_case *c, const cria_type_info *type)
{
    if (!type || type->type == CRIA_I32) return false;
    return c->kind == CRIA_CASE_WEIGHTS || (type->encode && type->block <= 32);
}

static const cria_case *find_case(int number, const cria_type_info **type)
{
    for (const cria_case *c = cria_cases; c->name; c++) {
        *type = NULL;
        if (c->kind == CRIA_CASE_OP && number-- == 0) return c;
        for (uint32_t id = 0; c->kind != CRIA_CASE_OP && id < CRIA_TYPE_LIMIT; id++)
            if (applies(c, *type = cria_type_find(id)) && number-- == 0) return c;
    }
    return NULL;
}

bool cria_selftest_name(int number, cria_verdict *out)
{
    const cria_type_info *type;
    const cria_case *c = find_case(number, &type);
    if (!c) return false;
    *out = (cria_verdict){.error = NAN, .tolerance = c->tolerance};
    (void)snprintf(out->name, sizeof out->name, "%s%s%s", c->name, type ? "-" : "",
                   type ? type->name : "");
    return true;
}

/* The values to check come out side by side, as the plan's hidden value. */
static cria_status build(run *r, const cria_case *c, cria_error *err)
{
    cria_trial *t = &r->trial;
    t->b = &t->builder;
    cria_builder_start(t->b, &r->plan, err);
    c->build(t);
    for (int i = 0; i < t->n_checks; i++)
        r->plan.hidden =
            i ? cria_join(t->b, (cria_value[]){r->plan.hidden, t->checks[i]}, 2, 1) : t->checks[0];
    r->width = (size_t)cria_width(t->b, r->plan.hidden);
    r->count = c->tokens;
    for (int i = 0; i < MOST_TOKENS; i++)
        r->tokens[i] = (int32_t)cria_trial_below(t, CRIA_TRIAL_VOCABULARY);
    const size_t size = (size_t)(r->count + REJECTED) * r->width;
    r->want = cria_builder_alloc(t->b, size, sizeof(float));
    r->whole = cria_builder_alloc(t->b, size, sizeof(float));
    r->split = cria_builder_alloc(t->b, size, sizeof(float));
    return t->b->status;
}

static void close_backend(run *r)
{
    cria_sequence_free(r->sequence);
    cria_sequence_free(r->other);
    cria_sequence_free(r->snapshot);
    cria_cache_close(r->cache);
    if (r->backend) r->backend->calls->close(r->backend);
    r->sequence = r->other = r->snapshot = NULL;
    r->cache = NULL;
    r->backend = NULL;
}

static cria_status run_whole(run *r, float *out, cria_error *err)
{
    CRIA_TRY(cria_cache_open(&r->cache, r->backend, &r->plan, &r->options, UINT64_MAX, err));
    CRIA_TRY(cria_sequence_new(&r->other, r->cache, err));
    const cria_feed feed = {r->other, r->tokens, r->count, r->count};
    return cria_cache_run(r->cache, &feed, 1, &(cria_batch){.hidden = out}, err);
}

static cria_status run_draft(run *r, int at, int count, cria_error *err)
{
    int32_t tokens[CRIA_TENTATIVE_TOKENS] = {0};
    memcpy(tokens, r->tokens + at, (size_t)count * sizeof *tokens);
    const cria_feed feed = {r->sequence, tokens, count + REJECTED, count + REJECTED,
                            .tentative = true};
    CRIA_TRY(
        cria_cache_run(r->cache, &feed, 1, &(cria_batch){.hidden = r->split + at * r->width}, err));
    cria_sequence_commit(r->sequence, count);
    return CRIA_OK;
}

/* Runs too far, beside another sequence. The run goes on from an exported copy of a snapshot. */
static cria_status run_past_snapshot(run *r, int at, int count, cria_error *err)
{
    const cria_feed feeds[] = {
        {r->other, r->tokens, OTHER_TOKENS},
        {r->sequence, r->tokens + at, count + REJECTED, count + REJECTED, false, &r->snapshot,
         count},
    };
    CRIA_TRY(
        cria_cache_run(r->cache, feeds, 2, &(cria_batch){.hidden = r->split + at * r->width}, err));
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

static cria_status run_split(run *r, cria_error *err)
{
    static const int sizes[] = {1, 2, 3, 1, 9, 11, 1, 28, 41};
    CRIA_TRY(cria_sequence_new(&r->sequence, r->cache, err));
    for (int at = 0, number = 0, count; at < r->count; at += count, number++) {
        count = CRIA_MIN(sizes[number % (int)CRIA_COUNT(sizes)], r->count - at);
        const cria_feed feed = {r->sequence, r->tokens + at, count, count};
        const cria_batch batch = {.hidden = r->split + at * r->width};
        CRIA_TRY(number % 3 == 0   ? cria_cache_run(r->cache, &feed, 1, &batch, err)
                 : number % 3 == 1 ? run_draft(r, at, count, err)
                                   : run_past_snapshot(r, at, count, err));
    }
    return CRIA_OK;
}

/* The worst among the checked values. NaN is the worst of all. */
static double measure_error(const run *r)
{
    double worst = 0;
    for (size_t i = 0, first = 0; i < (size_t)r->trial.n_checks; i++) {
        const size_t end = first + (size_t)r->plan.values[r->trial.checks[i]].width;
        double errors = 0, squares = 0;
        for (size_t row = 0; row < (size_t)r->count * r->width; row += r->width)
            for (size_t at = row + first; at < row + end; at++) {
                const double want = r->want[at], error = r->whole[at] - want;
                errors += error * error;
                squares += want * want;
            }
        const double relative = sqrt(errors / squares);
        if (isnan(relative) || relative > worst) worst = relative;
        first = end;
    }
    return worst;
}

static cria_status compare_runs(run *r, const cria_case *c, cria_device device, cria_verdict *out,
                                cria_error *err)
{
    CRIA_TRY(build(r, c, err));
    CRIA_TRY(cria_device_open(&r->backend, &cria_cpu_device, &r->plan, &r->options, err));
    CRIA_TRY(run_whole(r, r->want, err));
    close_backend(r);

    device.plain_kernels = c->plain_kernels;
    CRIA_TRY(cria_device_open(&r->backend, &device, &r->plan, &r->options, err));
    CRIA_TRY(run_whole(r, r->whole, err));
    CRIA_TRY(run_split(r, err));
    out->error = measure_error(r);
    out->same_bits = memcmp(r->whole, r->split, (size_t)r->count * r->width * sizeof(float)) == 0;
    return CRIA_OK;
}

cria_status cria_selftest_run(int number, const cria_device *device, const char *kernel_folder,
                              cria_verdict *out, cria_error *err)
{
    run r = {.trial.random = (uint64_t)number};
    const cria_case *c = find_case(number, &r.trial.type);
    if (!c || !cria_selftest_name(number, out))
        return cria_fail(err, CRIA_BAD_INPUT, "there is no case %d", number);
    const cria_type_info *rows =
        c->kind == CRIA_CASE_CACHE ? r.trial.type : cria_type_find(CRIA_F16);
    r.options = (cria_backend_options){.threads = 1,
                                       .max_tokens = c->tokens + REJECTED + OTHER_TOKENS,
                                       .max_context = MOST_TOKENS,
                                       .key_type = rows,
                                       .value_type = rows,
                                       .isa = "scalar",
                                       .kernel_folder = kernel_folder};
    const cria_status status = compare_runs(&r, c, *device, out, err);
    close_backend(&r);
    cria_plan_free(&r.plan);
    return status;
}
