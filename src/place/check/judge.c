#include "place/check/judge.h"

#include <string.h>
#include <xxhash.h>

#include "place/check/rounding.h"

enum { BASIC_TOKENS = 9, TOGETHER = CRIA_TRIAL_CHECKS / 2 /* A probe has at most two outputs. */ };

/* A driver's compiler may crash. It may also take so long that the user gives up, which is no
 * kernel's fault. So this many starts may end in opening the device before that casts suspicion. */
enum { EXCUSED_ENDS = 2 };

enum { TIED_TOKENS = 4 }; /* One id may come this often among a trial's tokens. */

/* Plain kernels give the CPU's bits under either arithmetic. */
static bool may_differ(const cria_checker *c, const cria_probe *p)
{
    return !c->options.portable && !cria_device_runs_plainly(c->device, &p->op) &&
           cria_op_may_differ(&p->op);
}

static bool is_foreign(const cria_checker *c)
{
    return c->device->driver->is_foreign;
}

static bool is_requantized(const cria_checker *c, const cria_probe *p)
{
    return is_foreign(c) && c->options.requantize && cria_has_matrices(&p->op);
}

/* Where kernels are compiled late, some are compiled for a plan's whole set of ops or types. So a
 * verdict holds only for that set, whose probes then run together on the model's own kernels. A
 * software driver would take too long over that. */
static uint64_t hash_company(const cria_checker *c, uint64_t seed)
{
    const cria_device *device = c->device;
    if (!device->driver->compiles_late || device->kind == CRIA_DEVICE_SOFTWARE) return seed;
    seed = XXH3_64bits_withSeed(c->kinds, sizeof c->kinds, seed);
    seed = XXH3_64bits_withSeed(c->types, sizeof c->types, seed);
    seed = XXH3_64bits_withSeed(device->choices.ops, sizeof device->choices.ops, seed);
    seed = XXH3_64bits_withSeed(device->choices.products, sizeof device->choices.products, seed);
    const cria_type stored[] = {c->options.key_type->type, c->options.value_type->type};
    return XXH3_64bits_withSeed(stored, sizeof stored, seed);
}

static uint64_t key_of(const cria_checker *c, const cria_probe *p)
{
    const cria_kernel_choices *choices = &c->device->choices;
    const cria_matrix *matrices[CRIA_OP_OUTPUTS];
    uint8_t how[2 + 2 * CRIA_OP_OUTPUTS] = {may_differ(c, p) + 2 * c->device->plain_kernels +
                                                4 * is_requantized(c, p),
                                            choices->ops[p->op.kind]};
    for (int m = cria_op_matrices(&p->op, matrices); m-- > 0;) {
        how[2 + 2 * m] = choices->products[matrices[m]->tensor->type->type];
        how[3 + 2 * m] = choices->tiles[matrices[m]->tensor->type->type];
    }
    /* Each instruction set packs weights in its own way. */
    const char *isa = !c->sharing ? NULL : c->options.isa ? c->options.isa : "best";
    const uint64_t seed = isa ? XXH3_64bits_withSeed(isa, strlen(isa), p->shape) : p->shape;
    return XXH3_64bits_withSeed(how, sizeof how, hash_company(c, seed));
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
                                        .requantize = c->options.requantize,
                                        .kernel_folder = c->options.kernel_folder};
    t->past = past;
    t->count = count;
}

static int judge(const cria_checker *c, const cria_probe *p, cria_score score)
{
    cria_op op = p->op;
    const bool has_codes =
        cria_has_matrices(&op) || cria_op_sources(&op, (cria_state *[CRIA_OP_SOURCES]){0});
    if (!score.steady) return CRIA_WRONG;
    if (score.exact || (may_differ(c, p) && score.error <= CRIA_MATRIX_UNIT_TOLERANCE))
        return CRIA_RIGHT;
    /* Another rounding can turn a near tie. */
    const bool chooses = op.kind == CRIA_OP_ROUTE || op.kind == CRIA_OP_SELECT;
    if (chooses && c->device->differs && score.strays <= TIED_TOKENS) return CRIA_CLOSE;
    const double usual = has_codes ? CRIA_CODE_TOLERANCE : CRIA_FLOAT_TOLERANCE;
    return score.error <= cria_tolerance(c->device, usual, is_requantized(c, p)) ? CRIA_CLOSE
                                                                                 : CRIA_WRONG;
}

static bool set_all(cria_checker *c, const uint64_t *keys, int count, int verdict)
{
    for (int i = 0; i < count; i++)
        if (!cria_verdict_set(&c->verdicts, keys[i], verdict)) return false;
    return true;
}

static int count_ends(const cria_checker *c)
{
    const int ends = cria_verdict(&c->verdicts, CRIA_OPENINGS);
    return cria_is_settled(ends) ? ends : 0;
}

void cria_judge_end(cria_checker *c)
{
    if (!count_ends(c)) return;
    cria_verdict_set(&c->verdicts, CRIA_OPENINGS, 0);
    cria_verdicts_save(&c->verdicts);
}

static cria_status open_device(cria_checker *c, cria_backend **out, const cria_trial *t,
                               cria_error *err)
{
    cria_device device = cria_as_if_small(cria_with_basics(*c->device));
    device.restless = true;
    const int ends = count_ends(c);
    cria_verdict_set(&c->verdicts, CRIA_OPENINGS, CRIA_MIN(ends + 1, EXCUSED_ENDS));
    cria_verdicts_save(&c->verdicts);
    const cria_status status = cria_device_open(out, &device, &t->plan, &t->options, err);
    cria_verdict_set(&c->verdicts, CRIA_OPENINGS, ends);
    return status;
}

/* Puts `keys` under suspicion while kernels run, and leaves them so if the device fails. But a
 * foreign driver's failure is an error at every start, and its wait is one to interrupt. */
static cria_status run_trial(cria_checker *c, cria_trial *t, const uint64_t *keys, int count,
                             int if_fatal, cria_error *err)
{
    const int before = cria_verdict(&c->verdicts, keys[0]);
    const int meanwhile = is_foreign(c) ? before : cria_verdict_meanwhile(before, if_fatal);
    cria_backend *backend;
    CRIA_TRY(cria_trial_expect(t, err));
    if (count_ends(c) >= EXCUSED_ENDS) set_all(c, keys, count, meanwhile);
    cria_status status = open_device(c, &backend, t, err);
    if (!set_all(c, keys, count, meanwhile)) status = cria_fail_memory(err);
    if (status == CRIA_OK) {
        cria_verdicts_save(&c->verdicts);
        status = cria_trial_run(t, backend, err);
    }
    if (backend) backend->calls->close(backend);
    if (status != CRIA_IO) set_all(c, keys, count, before);
    return status;
}

/* What every trial needs to get its inputs in and its results out, and a sum that needs no
 * rounding. If that cannot be run, the device is out of order for now, which is no verdict on a
 * kernel. */
static cria_status check_basics(cria_checker *c, cria_error *err)
{
    const uint64_t key = cria_basics_key(c);
    if (c->works) return CRIA_OK;
    cria_trial t;
    start_trial(c, &t, 0, BASIC_TOKENS, err);
    for (int width = 33; width < 100; width += 33) {
        const cria_value x = cria_trial_input(&t, width, 1);
        cria_trial_check(&t, cria_add(t.b, x, x));
    }
    const cria_status status = run_trial(c, &t, &key, 1, CRIA_FATAL, err);
    const cria_score score =
        status == CRIA_OK ? cria_trial_score(&t, 0, t.n_checks) : (cria_score){0};
    c->works =
        score.steady &&
        (score.exact || (c->device->in_f16 && score.error <= cria_tolerance(c->device, 0, false)));
    cria_verdict_set(&c->verdicts, key, status == CRIA_OK && !c->works ? CRIA_WRONG : CRIA_UNTRIED);
    cria_verdicts_save(&c->verdicts);
    cria_trial_free(&t);
    return status;
}

static cria_status run_rounding(cria_checker *c, cria_error *err)
{
    const uint64_t key = CRIA_ROUNDING;
    cria_trial t;
    cria_rounding_start(&t, c->options.kernel_folder, err);
    const cria_status status = run_trial(c, &t, &key, 1, CRIA_ROUNDING_UNKNOWN, err);
    if (status == CRIA_OK) cria_verdict_set(&c->verdicts, key, (int)cria_rounding_found(&t));
    cria_verdicts_save(&c->verdicts);
    cria_trial_free(&t);
    return status;
}

/* The probes all have the same standing. */
static cria_status run_probes(cria_checker *c, const cria_probe **probes, int count,
                              cria_error *err)
{
    cria_trial t;
    uint64_t keys[TOGETHER] = {0};
    int first[TOGETHER + 1] = {0}; /* Among the trial's checks. */
    start_trial(c, &t, CRIA_PROBE_PAST, CRIA_PROBE_TOKENS, err);
    for (int i = 0; i < count; i++) {
        cria_probe_build(&t, probes[i]);
        keys[i] = key_of(c, probes[i]);
        first[i + 1] = t.n_checks;
    }
    if (c->sharing) cria_trial_keep_in_ram(&t);
    const cria_status status = run_trial(c, &t, keys, count, CRIA_FATAL, err);
    for (int i = 0; status == CRIA_OK && i < count; i++)
        cria_verdict_set(&c->verdicts, keys[i],
                         judge(c, probes[i], cria_trial_score(&t, first[i], first[i + 1])));
    cria_verdicts_save(&c->verdicts);
    cria_trial_free(&t);
    return status;
}

cria_status cria_judge_recover(cria_checker *c, cria_status status, cria_error *err)
{
    if (status != CRIA_IO || is_foreign(c)) return status;
    c->works = false;
    if (check_basics(c, NULL) == CRIA_OK) return CRIA_OK;
    cria_error_prefix(err, "checking its kernels brought %s down, %s: ", c->device->name,
                      c->verdicts.lock.held
                          ? "and the next starts will find the faulty one and do without it"
                          : "and only with a kernel folder to write in can cria find the fault");
    return status;
}

static bool knows_rounding(const cria_checker *c)
{
    return c->sharing || is_foreign(c) ||
           cria_is_settled(cria_verdict(&c->verdicts, CRIA_ROUNDING));
}

bool cria_has_work(const cria_checker *c)
{
    for (size_t i = 0; i < c->count; i++)
        if (!cria_is_settled(cria_verdict_on(c, &c->probes[i]))) return true;
    return !knows_rounding(c);
}

/* Probes that are new run together. Those of a run that did not finish run alone. */
cria_status cria_judge_some(cria_checker *c, cria_error *err)
{
    CRIA_TRY(check_basics(c, err));
    if (!c->works) return CRIA_OK;
    if (!knows_rounding(c)) return cria_judge_recover(c, run_rounding(c, err), err);
    const cria_probe *probes[TOGETHER];
    int count = 0;
    for (size_t i = 0; i < c->count && count == 0; i++)
        if (cria_verdict_on(c, &c->probes[i]) == CRIA_UNFINISHED) probes[count++] = &c->probes[i];
    const int most = count ? 1 : TOGETHER;
    for (size_t i = 0; i < c->count && count < most; i++)
        if (cria_verdict_on(c, &c->probes[i]) == CRIA_UNTRIED) probes[count++] = &c->probes[i];
    return count ? cria_judge_recover(c, run_probes(c, probes, count, err), err) : CRIA_OK;
}
