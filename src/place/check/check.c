/* A verdict is a fact: this probe, with these kernels, passes or fails. The choices are worked out
 * from the facts at every start: whatever fails is trusted less, until all that is left passes. */
#include "place/check/check.h"

#include <string.h>

#include "place/check/judge.h"
#include "place/check/rounding.h"
#include "place/check/tiles.h"

/* Half floats go to the matrix units from 256 rows and columns, but never in a router. */
static const cria_probe_limits LARGE = {512, 256, 259, 4, 2}, FAINT = {512, 256, 35, 4, 2, true};
/* Requantizing spares matrices with no more than 512 rows. */
static const cria_probe_limits TALL = {512, 768, 515, 4, 2};

static cria_status add_probe(cria_checker *c, const cria_plan *plan, cria_op op,
                             const cria_probe_limits *limits, cria_error *err)
{
    if (!cria_grow(&c->probes, &c->capacity, c->count + 1, sizeof *c->probes))
        return cria_fail_memory(err);
    cria_probe *added = &c->probes[c->count], *same = c->probes;
    if (!cria_device_can_run(c->device, plan, op, &c->options, NULL) ||
        !cria_probe_make(added, plan, op, limits, &c->options))
        return CRIA_OK;
    added->shape += limits == &TALL && op.layer < 0; /* The output is requantized less. */
    while (same->shape != added->shape) same++;
    c->count += same == added;
    const cria_matrix *matrices[CRIA_OP_OUTPUTS];
    c->kinds[op.kind] = true;
    for (int m = cria_op_matrices(&op, matrices); m-- > 0;)
        c->types[matrices[m]->tensor->type->type] = true;
    return CRIA_OK;
}

static cria_op product_by(const cria_op *op, cria_matrix matrix, int groups)
{
    return (cria_op){CRIA_OP_LINEAR, .layer = op->layer, .in = {op->in[0]}, .out = {op->out[0]},
                     .linear = {{matrix}, groups}};
}

/* Each matrix of a linear op is a probe by itself, so that a failure shows which type to blame.
 * Every type has a faint one too, unless the device is foreign, and need not resolve so little. */
static cria_status find_probes(cria_checker *c, const cria_plan *plan, cria_error *err)
{
    const bool foreign = c->device->driver->is_foreign;
    const cria_probe_limits *limits = foreign && c->options.requantize ? &TALL : &LARGE;
    for (const cria_op *op = plan->ops; op < plan->ops + plan->n_ops; op++) {
        if (c->sharing && !cria_has_experts(op)) continue;
        if (op->kind != CRIA_OP_LINEAR) CRIA_TRY(add_probe(c, plan, *op, limits, err));
        const cria_matrix *matrices[CRIA_OP_OUTPUTS];
        for (int m = 0, count = c->sharing ? 0 : cria_op_matrices(op, matrices); m < count; m++) {
            const int groups = op->kind == CRIA_OP_LINEAR ? op->linear.groups : 1;
            const cria_op one = product_by(op, *matrices[m], groups);
            if (op->kind == CRIA_OP_LINEAR) CRIA_TRY(add_probe(c, plan, one, limits, err));
            if (!foreign) CRIA_TRY(add_probe(c, plan, one, &FAINT, err));
        }
    }
    return CRIA_OK;
}

static bool is_failure(const cria_checker *c, int verdict)
{
    return verdict == CRIA_WRONG || verdict == CRIA_FATAL ||
           (verdict == CRIA_CLOSE && !c->device->differs);
}

static bool is_ruined(const cria_checker *c)
{
    return is_failure(c, cria_verdict(&c->verdicts, cria_basics_key(c)));
}

/* Takes a type a step on its way: through the tile shapes, to the plain kernel. Each step could
 * cost more starts after a fatal failure, so that skips the shapes. One that won on speed gives
 * way to the first, which had passed. */
static bool distrust_type(cria_checker *c, const cria_type_info *info, int verdict)
{
    cria_kernel_choices *choices = &c->device->choices;
    const cria_type type = info->type;
    if (choices->products[type] != CRIA_TRUST_ALL) return false;
    if (choices->tiles[type] && !c->retiled[type]) {
        choices->tiles[type] = 0;
        return c->retiled[type] = true;
    }
    c->retiled[type] = verdict != CRIA_FATAL && info->form != CRIA_FORM_FLOAT &&
                       choices->tiles[type] + 1 < c->device->tile_shapes;
    choices->tiles[type] = c->retiled[type] ? choices->tiles[type] + 1 : 0;
    if (!c->retiled[type]) choices->products[type] = CRIA_TRUST_PLAIN;
    return true;
}

/* Even the plain kernel is only close, so the driver's compiler is to blame. The device is then of
 * more use with its own bits, and what was distrusted for those is tried again. */
static void give_up_exactness(cria_checker *c, cria_op_kind kind)
{
#define WORDS(kind, name) [CRIA_OP_##kind] = "rounds the op " #name " in its own way",
    static const char *const words[CRIA_OP_KINDS] = {CRIA_OPS(WORDS)};
    c->device->differs = words[kind];
    c->device->choices = (cria_kernel_choices){0};
    memset(c->retiled, 0, sizeof c->retiled);
}

static void distrust(cria_checker *c, const cria_op *op, int verdict)
{
    cria_kernel_choices *choices = &c->device->choices;
    const cria_matrix *matrices[CRIA_OP_OUTPUTS];
    const int count = cria_op_matrices(op, matrices);
    const bool has_fallbacks = !c->device->driver->is_foreign;
    bool stepped = false, seen[CRIA_TYPE_LIMIT] = {0};
    for (int m = 0; has_fallbacks && m < count; m++) {
        const cria_type_info *type = matrices[m]->tensor->type;
        stepped |= !seen[type->type] && distrust_type(c, type, verdict);
        seen[type->type] = true;
    }
    if (stepped) return;
    const bool late = c->device->driver->compiles_late;
    const bool has_plain = has_fallbacks && (op->kind == CRIA_OP_ATTENTION || (late && !count)) &&
                           !choices->ops[op->kind];
    if (late && !has_plain && verdict == CRIA_CLOSE) {
        give_up_exactness(c, op->kind);
        return;
    }
    if (op->kind == CRIA_OP_LINEAR) {
        choices->products[op->linear.matrix[0].tensor->type->type] = CRIA_TRUST_NONE;
        return;
    }
    choices->ops[op->kind] = has_plain ? CRIA_TRUST_PLAIN : CRIA_TRUST_NONE;
    /* Its types were not to blame, or will be distrusted again for another op. */
    for (int m = 0; m < count; m++)
        choices->products[matrices[m]->tensor->type->type] = CRIA_TRUST_ALL;
}

/* One at a time, since that changes the others' keys. A linear op has the fewest suspects. */
static bool distrust_one(cria_checker *c)
{
    const cria_probe *failed = NULL;
    for (const cria_probe *p = c->probes; p < c->probes + c->count; p++)
        if (is_failure(c, cria_verdict_on(c, p)) && (!failed || p->op.kind == CRIA_OP_LINEAR))
            failed = p;
    if (failed && c->sharing) c->device->choices.sharing = CRIA_TRUST_NONE;
    else if (failed) distrust(c, &failed->op, cria_verdict_on(c, failed));
    return failed;
}

/* Once, and the probes then open in silence. A device of one shape compiles each as a graph, which
 * may take minutes in all. */
static void announce(cria_checker *c)
{
    const cria_device *device = c->device;
    cria_error doing, last_words;
    cria_error_set(&doing,
                   "compiling and checking kernels on %s; later starts with this model skip that",
                   device->name);
    cria_error_set(&last_words,
                   "%s crashed in its first-start check; update %s and the device's driver, or use "
                   "-dev none",
                   device->name, device->driver->name);
    const cria_chore chore = {doing.message, .is_slow = device->pads_context,
                              .last_words = device->driver->is_foreign ? last_words.message : NULL};
    cria_progress_show(c->options.progress, &chore);
    c->options.progress = (cria_progress){0};
}

static cria_status settle(cria_checker *c, cria_error *err)
{
    cria_device *device = c->device;
    for (;;) {
        const int rounding = cria_verdict(&c->verdicts, CRIA_ROUNDING);
        if (!device->differs) device->differs = cria_rounding_words((cria_rounding)rounding);
        device->plain_kernels |=
            device->driver->compiles_late && is_failure(c, cria_verdict(&c->verdicts, CRIA_BASICS));
        if (is_ruined(c))
            return cria_fail(err, CRIA_IO, "%s fails even with its basic kernels", device->name);
        if (c->options.portable) CRIA_TRY(cria_require_exactness(device, err));
        if (distrust_one(c)) continue;
        if (c->recalls || !cria_has_work(c)) return CRIA_OK;
        if (!c->sharing) announce(c);
        CRIA_TRY(cria_judge_some(c, err));
    }
}

static void add_item(cria_error *list, const char *name, const char *suffix)
{
    cria_error_set(list, "%s%s%s%s", list->message, *list->message ? ", " : "", name, suffix);
}

static void report(const cria_checker *c, cria_error *faults)
{
    static const char *const ways[] = {"another tile shape", "a slower kernel", "the CPU"};
    const cria_kernel_choices *now = &c->device->choices;
    if (now->sharing) cria_error_add(faults, "the CPU alone for the experts in RAM");
    if (c->device->plain_kernels && !c->sharing)
        cria_error_add(faults, "slower kernels throughout");
    for (cria_trust trust = CRIA_TRUST_ALL; !c->sharing && trust <= CRIA_TRUST_NONE; trust++) {
        cria_error list = {""};
        for (uint32_t id = 0; id < CRIA_TYPE_LIMIT; id++)
            if (trust ? now->products[id] == trust : c->retiled[id])
                add_item(&list, cria_type_find(id)->name, " products");
        for (cria_op_kind kind = 0; trust && kind < CRIA_OP_KINDS; kind++)
            if (now->ops[kind] == trust) add_item(&list, cria_op_name(kind), "");
        if (*list.message) cria_error_add(faults, "%s for %s", ways[trust], list.message);
    }
    if (*faults->message)
        cria_error_prefix(faults, "kernels failed their check on %s, so cria uses ",
                          c->device->name);
}

static cria_status check(cria_checker *c, const cria_plan *plan, cria_error *faults,
                         cria_error *err)
{
    CRIA_TRY(find_probes(c, plan, err));
    CRIA_TRY(settle(c, err));
    if (!c->recalls && !c->sharing)
        CRIA_TRY(cria_judge_recover(
            c, cria_choose_tiles(c->device, plan, &c->options, &c->verdicts, err), err));
    CRIA_TRY(settle(c, err));
    c->device->unchecked = cria_has_work(c);
    if (!c->recalls) cria_judge_end(c);
    report(c, faults);
    return CRIA_OK;
}

static void add_remedy(const cria_checker *c, cria_error *message)
{
    cria_error_add(message, "update its driver, or report the output of `cria selftest`");
    if (*c->verdicts.path.text)
        cria_error_add(message, "to check again, delete %s", c->verdicts.path.text);
}

static cria_status run_checker(cria_checker c, const cria_plan *plan, cria_error *notice,
                               cria_error *err)
{
    const cria_device *device = c.device;
    cria_error faults = {""};
    cria_verdicts_open(&c.verdicts, device, c.options.kernel_folder);
    const cria_progress progress = c.options.progress;
    const cria_status status = check(&c, plan, &faults, err);
    cria_progress_show(progress, NULL);
    if (is_ruined(&c)) add_remedy(&c, err);
    else if (status == CRIA_IO && device->driver->is_foreign)
        cria_error_prefix(err, "in its first-start check, ");
    if (status == CRIA_NO_MEMORY) /* Not for the model's sake, so no flag would help. */
        cria_error_set(err,
                       "memory ran out in checking %s, which has %.0f MiB to spare; close other "
                       "programs, or use -dev none",
                       device->name, (double)device->free / (1 << 20));
    if (*faults.message) {
        add_remedy(&c, &faults);
        cria_error_add(notice, "%s", faults.message);
    }
    cria_verdicts_close(&c.verdicts);
    cria_free(c.probes);
    return status;
}

cria_status cria_check_device(cria_device *device, const cria_plan *plan,
                              const cria_backend_options *options, cria_error *notice,
                              cria_error *err)
{
    return run_checker((cria_checker){device, *options}, plan, notice, err);
}

cria_status cria_check_recall(cria_device *device, const cria_plan *plan,
                              const cria_backend_options *options, cria_error *notice,
                              cria_error *err)
{
    return run_checker((cria_checker){device, *options, .recalls = true}, plan, notice, err);
}

cria_status cria_check_sharing(cria_device *device, const cria_plan *plan,
                               const cria_backend_options *options, cria_error *notice,
                               cria_error *err)
{
    return run_checker((cria_checker){device, *options, .sharing = true}, plan, notice, err);
}
