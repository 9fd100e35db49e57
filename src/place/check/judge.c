#include "place/check/judge.h"

#include <string.h>
#include <xxhash.h>

enum { BASIC_TOKENS = 9, TOGETHER = CRIA_TRIAL_CHECKS / 2 /* A probe has at most two outputs. */ };

/* Plain kernels give the CPU's bits under either arithmetic. */
static bool may_differ(const cria_checker *c, const cria_probe *p)
{
    const cria_matrix *matrices[CRIA_OP_OUTPUTS];
    const int count = cria_op_matrices(&p->op, matrices);
    bool plain = count || cria_op_is_plain(c->device, p->op.kind);
    for (int m = 0; m < count; m++)
        plain &= cria_product_is_plain(c->device, matrices[m]->tensor->type->type);
    return !c->options.portable && !plain && cria_op_may_differ(&p->op);
}

static uint64_t key_of(const cria_checker *c, const cria_probe *p)
{
    const cria_kernel_choices *choices = &c->device->choices;
    const cria_matrix *matrices[CRIA_OP_OUTPUTS];
    uint8_t how[2 + 2 * CRIA_OP_OUTPUTS] = {may_differ(c, p), choices->ops[p->op.kind]};
    for (int m = cria_op_matrices(&p->op, matrices); m-- > 0;) {
        how[2 + 2 * m] = choices->products[matrices[m]->tensor->type->type];
        how[3 + 2 * m] = choices->tiles[matrices[m]->tensor->type->type];
    }
    /* Each instruction set packs weights in its own way. */
    const char *isa = !c->sharing ? NULL : c->options.isa ? c->options.isa : "best";
    const uint64_t seed = isa ? XXH3_64bits_withSeed(isa, strlen(isa), p->shape) : p->shape;
    return XXH3_64bits_withSeed(how, sizeof how, seed);
}

int cria_verdict_on(const cria_checker *c, const cria_probe *p)
{
    if (c->sharing && c->device->choices.sharing != CRIA_TRUST_ALL) return CRIA_RIGHT;
    if (!cria_device_supports(c->device, p->model, &p->op, &c->options, NULL)) return CRIA_RIGHT;
    return cria_verdict(&c->verdicts, key_of(c, p));
}

static void start_trial(const cria_checker *c, cria_trial *t, int past, int count, cria_error *err)
{
    cria_trial_start(t, 0, err);
    t->options = (cria_backend_options){.key_type = c->options.key_type,
                                        .value_type = c->options.value_type,
                                        .isa = c->options.isa,
                                        .portable = c->options.portable,
                                        .kernel_folder = c->options.kernel_folder};
    t->past = past;
    t->count = count;
}

static int judge(const cria_trial *t, int first, int end, bool may_round)
{
    const cria_score score = cria_trial_score(t, first, end);
    const bool close = may_round && score.error <= CRIA_MATRIX_UNIT_TOLERANCE;
    return score.steady && (score.exact || close) ? CRIA_RIGHT : CRIA_WRONG;
}

static bool set_all(cria_checker *c, const uint64_t *keys, int count, int verdict)
{
    for (int i = 0; i < count; i++)
        if (!cria_verdict_set(&c->verdicts, keys[i], verdict)) return false;
    return true;
}

/* Puts `keys` under suspicion while kernels run, and leaves them so if the device fails. Opening it
 * may compile for long enough that the user gives up, which is no kernel's fault. */
static cria_status run_trial(cria_checker *c, cria_trial *t, const uint64_t *keys, int count,
                             cria_error *err)
{
    cria_device device = cria_as_if_small(cria_with_basics(*c->device));
    device.restless = true;
    const int before = cria_verdict(&c->verdicts, keys[0]);
    cria_backend *backend;
    CRIA_TRY(cria_trial_expect(t, err));
    cria_status status = cria_device_open(&backend, &device, &t->plan, &t->options, err);
    if (!set_all(c, keys, count, cria_verdict_meanwhile(before, CRIA_FATAL)))
        status = cria_fail_memory(err);
    if (status == CRIA_OK) {
        cria_verdicts_save(&c->verdicts);
        status = cria_trial_run(t, backend, err);
    }
    if (backend) backend->calls->close(backend);
    if (status != CRIA_IO) set_all(c, keys, count, before);
    return status;
}

/* What every trial needs to get its inputs in and its results out. If that cannot be run, the
 * device is out of order for now, which is no verdict on a kernel. */
static cria_status check_basics(cria_checker *c, cria_error *err)
{
    const uint64_t key = CRIA_BASICS;
    if (c->works) return CRIA_OK;
    cria_trial t;
    start_trial(c, &t, 0, BASIC_TOKENS, err);
    for (int width = 33; width < 100; width += 33)
        cria_trial_check(&t, cria_trial_input(&t, width, 1));
    const cria_status status = run_trial(c, &t, &key, 1, err);
    c->works = status == CRIA_OK && judge(&t, 0, t.n_checks, false) == CRIA_RIGHT;
    cria_verdict_set(&c->verdicts, key, status == CRIA_OK && !c->works ? CRIA_WRONG : CRIA_UNTRIED);
    cria_verdicts_save(&c->verdicts);
    cria_trial_free(&t);
    return status;
}

/* The probes all have the same standing. */
static cria_status run_probes(cria_checker *c, const cria_probe **probes, int count,
                              cria_error *err)
{
    cria_trial t;
    uint64_t keys[TOGETHER];
    int first[TOGETHER + 1] = {0}; /* Among the trial's checks. */
    start_trial(c, &t, CRIA_PROBE_PAST, CRIA_PROBE_TOKENS, err);
    for (int i = 0; i < count; i++) {
        cria_probe_build(&t, probes[i]);
        keys[i] = key_of(c, probes[i]);
        first[i + 1] = t.n_checks;
    }
    if (c->sharing) cria_trial_keep_in_ram(&t);
    const cria_status status = run_trial(c, &t, keys, count, err);
    for (int i = 0; status == CRIA_OK && i < count; i++)
        cria_verdict_set(&c->verdicts, keys[i],
                         judge(&t, first[i], first[i + 1], may_differ(c, probes[i])));
    cria_verdicts_save(&c->verdicts);
    cria_trial_free(&t);
    return status;
}

cria_status cria_judge_recover(cria_checker *c, cria_status status, cria_error *err)
{
    if (status != CRIA_IO) return status;
    c->works = false;
    if (check_basics(c, NULL) == CRIA_OK) return CRIA_OK;
    cria_error_prefix(err, "checking its kernels brought %s down, %s: ", c->device->name,
                      c->verdicts.lock.held
                          ? "and the next starts will find the faulty one and do without it"
                          : "and only with a kernel folder to write in can cria find the fault");
    return status;
}

/* Probes that are new run together. Those of a run that did not finish run alone. */
cria_status cria_judge_some(cria_checker *c, bool *any, cria_error *err)
{
    const cria_probe *probes[TOGETHER];
    int count = 0;
    for (size_t i = 0; i < c->count && count == 0; i++)
        if (cria_verdict_on(c, &c->probes[i]) == CRIA_UNFINISHED) probes[count++] = &c->probes[i];
    const int most = count ? 1 : TOGETHER;
    for (size_t i = 0; i < c->count && count < most; i++)
        if (cria_verdict_on(c, &c->probes[i]) == CRIA_UNTRIED) probes[count++] = &c->probes[i];
    if (!(*any = count > 0)) return CRIA_OK;
    CRIA_TRY(check_basics(c, err));
    return c->works ? cria_judge_recover(c, run_probes(c, probes, count, err), err) : CRIA_OK;
}
