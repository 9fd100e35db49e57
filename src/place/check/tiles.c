/* Each type is timed on the op that does the most work with it, with fewer columns and experts. */
#include "place/check/tiles.h"

#include <math.h>

#include "base/os/clock.h"
#include "place/check/probe.h"

enum { TYPES = 4, PILOT_TOKENS = 16, PILOTS = 3, MOST_TOKENS = 512, MOST_RUNS = 32, EXPERTS = 16 };

/* Seconds. Compiling counts towards neither, since a driver may take far longer over that. */
static const double EACH_SHAPE = 0.1; /* In which a GPU's clock also rises. */
static const double LONGEST_RUN = 0.5;

static const double LEAST_SHARE = 0.05; /* Of the work, for a type to be worth compiling for. */
static const double WORTH = 0.97;       /* A shape must beat the best so far by more than noise. */

typedef struct entrant {
    cria_type type;
    cria_probe probe;
    int op, best; /* In the trial's plan, and among the shapes. */
    int known;    /* Its verdict, before the race. */
    double seconds;
} entrant;

typedef struct race {
    cria_trial trial;
    entrant entrants[TYPES];
    int count;
    bool too_slow; /* To time any more shapes. */
} race;

/* Multiply-adds a token. */
static double work_of(const cria_plan *plan, const cria_op *op, const cria_matrix *matrix)
{
    const int times = cria_is_ffn(op) ? plan->values[op->in[1]].width : op->linear.groups;
    return (double)matrix->columns * matrix->rows * CRIA_MAX(times, 1);
}

/* An op that does the most work with `type`, or NULL. Only a few tokens reach the output head. */
static const cria_op *heaviest(const cria_plan *plan, const cria_type_info *type, double *total)
{
    const cria_op *found = NULL;
    double most = 0;
    for (const cria_op *op = plan->ops; op < plan->ops + plan->n_ops; op++) {
        const cria_matrix *matrices[CRIA_OP_OUTPUTS];
        double work = 0;
        for (int m = cria_op_matrices(op, matrices); op->layer >= 0 && m-- > 0;)
            if (matrices[m]->tensor->type == type) work += work_of(plan, op, matrices[m]);
        if (work > most) found = op;
        most = CRIA_MAX(most, work);
        *total += work;
    }
    return found;
}

/* An expert gets about as many tokens as in the model. */
static entrant *enter(race *r, const cria_plan *plan, const cria_op *op, cria_type type)
{
    cria_probe_limits limits = {1024, 4096, 4096, 1, 1};
    if (cria_has_experts(op)) {
        const int experts = CRIA_MAX(op->ffn.gate.count, op->ffn.down.count);
        const int choices = plan->values[op->in[1]].width * CRIA_MIN(experts, EXPERTS);
        limits = (cria_probe_limits){512, 768, 512, EXPERTS, CRIA_CEIL_DIV(choices, experts)};
    }
    entrant *e = &r->entrants[r->count];
    *e = (entrant){type, .seconds = INFINITY};
    cria_probe_make(&e->probe, plan, *op, &limits, &r->trial.options);
    e->probe.shape += (uint64_t)(type + CRIA_TYPE_LIMIT * r->trial.options.max_tokens) << 8;
    return e;
}

/* Only a column of each result comes back. */
static cria_status build(race *r)
{
    cria_trial *t = &r->trial;
    cria_value columns[TYPES];
    for (int i = 0; i < r->count; i++) {
        cria_probe_build(t, &r->entrants[i].probe);
        r->entrants[i].op = t->plan.n_ops - 1;
        columns[i] = cria_slice(t->b, t->checks[t->n_checks - 1], 0, 1);
    }
    t->plan.hidden = cria_join(t->b, columns, r->count, 1);
    t->tokens = cria_builder_alloc(t->b, MOST_TOKENS, sizeof *t->tokens);
    t->whole = cria_builder_alloc(t->b, (size_t)MOST_TOKENS * TYPES, sizeof *t->whole);
    for (int i = 0; t->tokens && i < MOST_TOKENS; i++) t->tokens[i] = i % CRIA_TRIAL_VOCABULARY;
    return t->b->status;
}

static cria_status run(const cria_trial *t, cria_backend *backend, int tokens, cria_error *err)
{
    const cria_span span = {t->tokens, 0, tokens, tokens};
    for (int i = 0; i < t->plan.n_ops; i++) backend->profile[i].seconds = 0;
    return cria_backend_run(backend, &(cria_batch){&span, 1, .hidden = t->whole}, err);
}

/* Short runs show whether there is time for whole ones. The first loads kernels, and another
 * program may hold up any. */
static cria_status pilot(race *r, cria_backend *backend, cria_error *err)
{
    r->too_slow = true;
    for (int i = 0; i < PILOTS && r->too_slow; i++) {
        const double began = cria_clock();
        CRIA_TRY(run(&r->trial, backend, PILOT_TOKENS, err));
        r->too_slow =
            (cria_clock() - began) * r->trial.options.max_tokens / PILOT_TOKENS > LONGEST_RUN;
    }
    return CRIA_OK;
}

static cria_status time_shape(race *r, cria_backend *backend, int shape, cria_error *err)
{
    CRIA_TRY(pilot(r, backend, err));
    const double deadline = cria_clock() + EACH_SHAPE;
    for (int i = 0; !r->too_slow && i < MOST_RUNS && (i == 0 || cria_clock() < deadline); i++) {
        CRIA_TRY(run(&r->trial, backend, r->trial.options.max_tokens, err));
        for (entrant *e = r->entrants; e < r->entrants + r->count; e++) {
            const double seconds = backend->profile[e->op].seconds;
            if (seconds >= e->seconds * (e->best == shape ? 1 : WORTH)) continue;
            e->seconds = seconds;
            e->best = shape;
        }
    }
    return CRIA_OK;
}

static cria_status time_shapes(race *r, cria_device device, cria_error *err)
{
    cria_status status = build(r);
    for (int shape = 0; shape < device.tile_shapes && status == CRIA_OK && !r->too_slow; shape++) {
        cria_backend *backend;
        for (int i = 0; i < r->count; i++)
            device.choices.tiles[r->entrants[i].type] = (uint8_t)shape;
        CRIA_TRY(cria_device_open(&backend, &device, &r->trial.plan, &r->trial.options, err));
        status = time_shape(r, backend, shape, err);
        backend->calls->close(backend);
    }
    return status;
}

/* The types that do the most work, unless they have been timed, or have failed the check. */
static void find_entrants(race *r, cria_device *device, const cria_plan *plan,
                          const cria_verdicts *verdicts)
{
    const cria_op *ops[CRIA_TYPE_LIMIT] = {0};
    double work[CRIA_TYPE_LIMIT] = {0}, total = 0;
    for (uint32_t id = 0; id < CRIA_TYPE_LIMIT; id++) {
        const cria_type_info *type = cria_type_find(id);
        if (type && type->form != CRIA_FORM_FLOAT && !cria_product_is_plain(device, type->type) &&
            !device->choices.tiles[id])
            ops[id] = heaviest(plan, type, &work[id]);
        total += work[id];
    }
    for (int rank = 0; rank < TYPES; rank++) {
        int id = 0;
        for (int other = 1; other < CRIA_TYPE_LIMIT; other++)
            if (work[other] > work[id]) id = other;
        if (work[id] < LEAST_SHARE * total) break;
        work[id] = 0;
        if (!ops[id] || !cria_device_supports(device, plan, ops[id], &r->trial.options, NULL))
            continue;
        entrant *e = enter(r, plan, ops[id], (cria_type)id);
        e->known = cria_verdict(verdicts, e->probe.shape);
        if (e->known < device->tile_shapes) device->choices.tiles[id] = (uint8_t)e->known;
        else r->count++;
    }
}

static cria_status settle(race *r, cria_device *device, cria_verdicts *verdicts, cria_error *err)
{
    for (int i = 0; i < r->count; i++) {
        const entrant *e = &r->entrants[i];
        if (!cria_verdict_set(verdicts, e->probe.shape, cria_verdict_meanwhile(e->known, 0)))
            return cria_fail_memory(err);
    }
    cria_verdicts_save(verdicts);
    const cria_status status = time_shapes(r, cria_with_basics(*device), err);
    if (status == CRIA_IO) return status;
    for (int i = 0; i < r->count; i++) {
        const entrant *e = &r->entrants[i];
        cria_verdict_set(verdicts, e->probe.shape, status == CRIA_OK ? e->best : e->known);
        if (status == CRIA_OK) device->choices.tiles[e->type] = (uint8_t)e->best;
    }
    cria_verdicts_save(verdicts);
    return CRIA_OK;
}

cria_status cria_choose_tiles(cria_device *device, const cria_plan *plan,
                              const cria_backend_options *options, cria_verdicts *verdicts,
                              cria_error *err)
{
    if (device->tile_shapes < 2 || device->kind == CRIA_DEVICE_SOFTWARE ||
        options->max_tokens <= PILOT_TOKENS)
        return CRIA_OK;
    race r = {0};
    cria_trial_start(&r.trial, 0, err);
    r.trial.options = *options;
    r.trial.options.max_tokens = CRIA_MIN(options->max_tokens, MOST_TOKENS);
    r.trial.options.max_context = MOST_TOKENS;
    r.trial.options.profile = true;
    find_entrants(&r, device, plan, verdicts);
    const cria_status status = r.count ? settle(&r, device, verdicts, err) : CRIA_OK;
    cria_trial_free(&r.trial);
    return status;
}
