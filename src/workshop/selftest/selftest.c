/* Runs a case with each choice of kernels that can matter to it, and words the result. */
#include "workshop/selftest/selftest.h"

#include <stdio.h>
#include <string.h>

#include "workshop/selftest/cases.h"

/* For so few tokens, a product has no tiles; and for so many, only the narrowest. */
enum { FEW_TOKENS = 8, NARROW_TOKENS = 32 };

typedef struct test {
    cria_trial trial;
    const cria_device *device;
    double tolerance; /* 0 asks for the CPU's bits. */
    cria_error *report;
    bool failed;
} test;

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

bool cria_selftest_name(int number, cria_case_name *out)
{
    const cria_type_info *type;
    const cria_case *c = find_case(number, &type);
    if (!c) return false;
    (void)snprintf(out->text, sizeof out->text, "%s%s%s", c->name, type ? "-" : "",
                   type ? type->name : "");
    return true;
}

#define SAY(s, format, ...)                                                                        \
    cria_error_set((s)->report, "%s" format, (s)->report->message, __VA_ARGS__)

/* `label` starts this run's part of the report. */
static void compare(test *s, const cria_device *device, double tolerance, const char *label)
{
    cria_error why;
    if (cria_trial_run_on(&s->trial, device, &why) != CRIA_OK) {
        SAY(s, "%s%s", label, why.message);
        s->failed = true;
        return;
    }
    const cria_score score = cria_trial_score(&s->trial, 0, s->trial.n_checks);
    if (score.exact) SAY(s, "%sthe CPU's bits", label);
    else if (tolerance > 0) SAY(s, "%serror %.1e of %.0e allowed", label, score.error, tolerance);
    else SAY(s, "%snot the CPU's bits, by %.1e", label, score.error);
    if (!score.steady) SAY(s, "%s", ", and the bits depend on the batch");
    s->failed |= !score.steady || !(score.exact || (tolerance > 0 && score.error <= tolerance));
}

static bool has_quantized_matrix(const cria_op *op)
{
    const cria_matrix *matrices[CRIA_OP_OUTPUTS];
    for (int m = cria_op_matrices(op, matrices); m-- > 0;)
        if (matrices[m]->tensor->type->form != CRIA_FORM_FLOAT) return true;
    return false;
}

static bool any_op(const cria_plan *plan, bool (*is)(const cria_op *op))
{
    for (int i = 0; i < plan->n_ops; i++)
        if (is(&plan->ops[i])) return true;
    return false;
}

static void compare_tiles(test *s)
{
    cria_device small = cria_as_if_small(*s->device);
    const int shapes = any_op(&s->trial.plan, has_quantized_matrix) ? small.tile_shapes : 1;
    for (int shape = 0; shape < shapes; shape++) {
        cria_error label;
        cria_error_set(&label, "; tile shape %d: ", shape);
        memset(small.choices.tiles, shape, sizeof small.choices.tiles);
        compare(s, &small, s->tolerance, label.message);
    }
}

/* Under portable arithmetic, only products have a choice of kernels, unless all have plain builds.
 */
static void compare_all(test *s, bool portable_only)
{
    cria_trial *t = &s->trial;
    cria_device plain = *s->device;
    const bool has_choice = !plain.plain_kernels && any_op(&t->plan, cria_has_matrices);
    const bool has_plain = (has_choice && t->count > FEW_TOKENS) ||
                           (!plain.plain_kernels && plain.driver->compiles_late);
    plain.plain_kernels = t->options.portable = true;
    compare(s, s->device, s->tolerance, "portable: ");
    if (has_choice && t->count > NARROW_TOKENS) compare_tiles(s);
    if (has_plain) compare(s, &plain, s->tolerance, "; plain kernels: ");
    t->options.portable = false;
    if (!portable_only && any_op(&t->plan, cria_op_may_differ))
        compare(s, s->device, CRIA_MATRIX_UNIT_TOLERANCE, "; device arithmetic: ");
}

static bool reads_any(const cria_plan *plan, cria_op op, const bool *values, const bool *states)
{
    cria_state *sources[CRIA_OP_SOURCES];
    bool reads = false;
    for (int i = 0; i < CRIA_OP_INPUTS; i++) reads |= values[cria_whole(plan, op.in[i])];
    for (int s = cria_op_sources(&op, sources); s-- > 0;) reads |= states[*sources[s]];
    return reads;
}

/* Takes out the ops that the device lacks, and all that follows from them. `why` gets one reason.
 */
static void leave_out_refused(cria_trial *t, const cria_device *device, cria_error *why)
{
    cria_plan *plan = &t->plan;
    bool *values = cria_builder_alloc(t->b, (size_t)plan->n_values, sizeof *values);
    bool *states = cria_builder_alloc(t->b, (size_t)plan->n_states, sizeof *states);
    if (t->b->status != CRIA_OK) return;
    int n_ops = 0, n_checks = 0;
    for (const cria_op *op = plan->ops; op < plan->ops + plan->n_ops; op++) {
        if (!reads_any(plan, *op, values, states) &&
            device->driver->supports(device, plan, op, &t->options, *why->message ? NULL : why)) {
            plan->ops[n_ops++] = *op;
            continue;
        }
        for (int o = 0; o < CRIA_OP_OUTPUTS; o++) values[op->out[o]] = op->out[o] != 0;
        states[op->state] = op->state != 0;
    }
    for (int i = 0; i < t->n_checks; i++)
        if (!values[cria_whole(plan, t->checks[i])]) t->checks[n_checks++] = t->checks[i];
    plan->n_ops = n_ops;
    t->n_checks = n_checks;
}

static cria_outcome run_case(test *s, const cria_case *c, bool portable)
{
    cria_trial *t = &s->trial;
    const cria_device *device = s->device;
    const bool foreign = t->gentle = device->driver->is_foreign;
    cria_error why = {""};
    c->build(t);
    leave_out_refused(t, device, &why);
    if (t->b->status == CRIA_OK && (foreign ? !t->n_checks : *why.message)) {
        SAY(s, "%s %s", device->name, *why.message ? why.message : "need not take extreme values");
        return CRIA_SKIPPED;
    }
    if (cria_trial_expect(t, s->report) != CRIA_OK) return CRIA_FAILED;
    const bool requantized = t->options.requantize && any_op(&t->plan, cria_has_matrices);
    s->tolerance = device->differs ? cria_tolerance(device, c->tolerance, requantized) : 0;
    if (foreign) compare(s, device, s->tolerance, "");
    else compare_all(s, portable);
    if (*why.message) SAY(s, "; in part, since it %s", why.message);
    return s->failed ? CRIA_FAILED : CRIA_PASSED;
}

cria_outcome cria_selftest_run(int number, const cria_device *device,
                               const cria_backend_options *options, cria_error *report)
{
    cria_device chosen = *device;
    test s = {.device = &chosen, .report = report};
    cria_trial *t = &s.trial;
    *report = (cria_error){""};
    cria_trial_start(t, (uint64_t)number, report);
    const cria_case *c = find_case(number, &t->type);
    const cria_type_info *rows = c->kind == CRIA_CASE_CACHE ? t->type : cria_type_find(CRIA_F16);
    t->options = (cria_backend_options){.key_type = rows,
                                        .value_type = rows,
                                        .isa = "scalar",
                                        .requantize = options->requantize,
                                        .kernel_folder = options->kernel_folder};
    t->past = c->past;
    t->count = c->tokens;
    chosen.plain_kernels = c->plain_kernels;
    chosen.restless = true;
    const cria_outcome outcome = run_case(&s, c, options->portable);
    cria_trial_free(t);
    return outcome;
}
