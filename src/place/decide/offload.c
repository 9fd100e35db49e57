#include "place/decide/offload.h"

#include <string.h>

#include "base/regex.h"
#include "place/decide/gpus.h"

enum { TO_CPU = -1, NO_RULE = -2, SMALL_TABLE = 64 << 20 };

int cria_op_tensors(const cria_op *op, const cria_tensor *tensors[CRIA_OP_OUTPUTS])
{
    const cria_matrix *matrices[CRIA_OP_OUTPUTS];
    const int count = cria_op_matrices(op, matrices);
    for (int m = 0; m < count; m++) tensors[m] = matrices[m]->tensor;
    if (op->kind != CRIA_OP_EMBED) return count;
    tensors[0] = op->embed.table;
    return 1;
}

static const cria_tensor *first_tensor(const cria_op *op)
{
    const cria_tensor *tensors[CRIA_OP_OUTPUTS] = {0};
    cria_op_tensors(op, tensors);
    return tensors[0];
}

static int rule_for(const cria_decision *d, const cria_op *op)
{
    const cria_tensor *tensor = first_tensor(op);
    for (const cria_rule *rule = d->rules; rule < d->rules + d->n_rules; rule++)
        if (rule->tensor == tensor) return rule->card;
    return NO_RULE;
}

/* All of an op's tensors get its rule, so that a shard's pieces of the op follow it too. */
static cria_status add_rule(cria_decision *d, cria_text pattern, int card, cria_error *err)
{
    pcre2_code *regex;
    CRIA_TRY(cria_regex_compile(&regex, pattern, 0, "correct it in -ot", err));
    pcre2_match_data *match = pcre2_match_data_create(1, NULL);
    const cria_status status = match ? CRIA_OK : cria_fail_memory(err);
    for (const cria_op *op = d->plan->ops; match && op < d->plan->ops + d->plan->n_ops; op++) {
        const cria_tensor *tensors[CRIA_OP_OUTPUTS];
        const int count = rule_for(d, op) == NO_RULE ? cria_op_tensors(op, tensors) : 0;
        bool matches = false;
        for (int m = 0; m < count; m++)
            matches |= pcre2_match(regex, (PCRE2_SPTR)tensors[m]->name, PCRE2_ZERO_TERMINATED, 0, 0,
                                   match, NULL) >= 0;
        for (int m = 0; matches && m < count; m++)
            d->rules[d->n_rules++] = (cria_rule){tensors[m], card};
    }
    pcre2_match_data_free(match);
    pcre2_code_free(regex);
    return status;
}

/* PATTERN=DEVICE,... The first rule that matches wins. */
cria_status cria_offload_read_rules(cria_decision *d, cria_error *err)
{
    const size_t most = (size_t)d->plan->n_ops * CRIA_OP_OUTPUTS;
    if (!(d->rules = cria_arena_alloc(&d->arena, most, sizeof *d->rules)))
        return cria_fail_memory(err);
    for (const char *at = d->options.offload.overrides; at && *at; at += *at == ',') {
        const cria_text pattern = {at, strcspn(at, "=")};
        at += pattern.size + (at[pattern.size] == '=');
        const size_t size = strcspn(at, ",");
        int card = cria_names_cpu((cria_text){at, size}) ? TO_CPU : NO_RULE;
        for (int i = 0; i < d->count; i++)
            if (cria_names_device((cria_text){at, size}, &d->cards[i].device)) card = i;
        if (card == NO_RULE)
            return cria_fail(err, CRIA_BAD_INPUT,
                             "-ot sends \"%.*s\" to \"%.*s\", which is neither CPU nor a GPU in "
                             "use; write it as exps=CPU",
                             (int)pattern.size, pattern.data, (int)size, at);
        CRIA_TRY(add_rule(d, pattern, card, err));
        at += size;
    }
    return CRIA_OK;
}

void cria_offload_layers(int *layer_of, const cria_decision *d, const cria_plan *share)
{
    const cria_op *ops = share->ops;
    int last = -1, layer = d->end_layer;
    for (int i = 0; i < share->n_ops; i++) {
        if (ops[i].layer < 0 || ops[i].draft) continue;
        if (last < 0) layer = ops[i].layer;
        last = i;
    }
    for (int i = 0; i < share->n_ops; i++) {
        if (i > last) layer = d->end_layer;
        else if (ops[i].layer >= 0) layer = ops[i].layer;
        layer_of[i] = layer;
    }
}

typedef struct assigner {
    cria_assignment *out;
    const cria_decision *d;
    const cria_plan *plan;
    int *part_of, cpu;
} assigner;

/* Goes backwards, since a card keeps the experts of its last layers. Draft heads stay together: if
 * they have experts, they follow any that their card has given the CPU. */
static void apply_rules(const assigner *a)
{
    const cria_op *ops = a->plan->ops;
    const int head = a->part_of[a->plan->n_ops - 1];
    int layers[CRIA_MAX_DEVICES] = {0}, latest[CRIA_MAX_DEVICES] = {0};
    bool cpu_has_experts = false, drafts_have_experts = false;
    for (int i = a->plan->n_ops; i-- > 0;) {
        const int rule = rule_for(a->d, &ops[i]), home = a->part_of[i];
        if (rule != NO_RULE && !ops[i].draft) a->part_of[i] = rule == TO_CPU ? a->cpu : rule;
        if (!cria_has_experts(&ops[i]) || home == a->cpu || rule >= 0) continue;
        layers[home] += !layers[home] || ops[i].layer != latest[home];
        latest[home] = ops[i].layer;
        drafts_have_experts |= ops[i].draft;
        a->out->away[i] = rule == TO_CPU || ops[i].layer < a->d->options.offload.cpu_experts ||
                          layers[home] > a->d->cards[home].kept;
        const bool leaves = a->out->away[i] && !cria_shares_experts(a->d, &a->d->cards[home]);
        a->part_of[i] = leaves ? a->cpu : home;
        cpu_has_experts |= leaves && home == head;
    }
    for (int i = 0; cpu_has_experts && drafts_have_experts && i < a->plan->n_ops; i++)
        if (ops[i].draft) a->part_of[i] = a->cpu;
}

static bool can_run(const assigner *a, int i, cria_error *why)
{
    return a->part_of[i] == a->cpu ||
           cria_device_can_run(&a->d->cards[a->part_of[i]].device, a->plan, a->plan->ops[i],
                               &a->out->options, why);
}

/* Each reason is given once. */
static void add_refusal(cria_error *refusals, const cria_device *device, const char *why)
{
    if (strstr(refusals->message, why)) return;
    cria_error_set(refusals, "%s%s%s %s", refusals->message, *refusals->message ? ", and " : "",
                   strstr(refusals->message, device->name) ? "it" : device->name, why);
}

/* Moves the ops that their GPUs cannot run. One in a draft head takes all the heads with it. */
static void move_refused(const assigner *a)
{
    const cria_op *ops = a->plan->ops;
    cria_error *refusals = &a->out->refusals, why;
    bool drafts_refused = false;
    int count = 0;
    for (int i = 0; i < a->plan->n_ops; i++) drafts_refused |= ops[i].draft && !can_run(a, i, NULL);
    for (int i = 0; i < a->plan->n_ops; i++) {
        const bool refused = !can_run(a, i, &why);
        if (!refused && !(ops[i].draft && drafts_refused)) continue;
        if (refused) add_refusal(refusals, &a->d->cards[a->part_of[i]].device, why.message);
        a->part_of[i] = a->cpu;
        a->out->away[i] |= cria_has_experts(&ops[i]);
        count++;
    }
    if (count)
        cria_error_prefix(refusals, "the CPU runs %d of the %d ops, since ", count, a->plan->n_ops);
}

/* A step reads a few rows of a table, so a large one is on a GPU only if that holds it anyway. */
static bool table_follows(const assigner *a, const cria_tensor *table, int part)
{
    if (part != a->cpu && a->d->cards[part].device.driver->is_foreign) return true;
    for (int i = 0; i < a->plan->n_ops; i++) {
        const cria_op *op = &a->plan->ops[i];
        if (first_tensor(op) == table && a->part_of[i] == part &&
            (op->kind != CRIA_OP_EMBED || op->draft))
            return true;
    }
    return table->size <= SMALL_TABLE && !a->d->head_on_cpu;
}

/* A send goes with the op before it, and a receive with the op after it. */
static void move_followers(const assigner *a)
{
    const cria_op *ops = a->plan->ops;
    for (int i = 0; i < a->plan->n_ops; i++) {
        if (ops[i].kind == CRIA_OP_EMBED && !ops[i].draft && rule_for(a->d, &ops[i]) == NO_RULE &&
            !table_follows(a, ops[i].embed.table, a->part_of[i]))
            a->part_of[i] = a->cpu;
        if (ops[i].kind == CRIA_OP_SEND && i > 0) a->part_of[i] = a->part_of[i - 1];
    }
    for (int i = a->plan->n_ops - 1; i-- > 0;)
        if (ops[i].kind == CRIA_OP_RECEIVE) a->part_of[i] = a->part_of[i + 1];
}

cria_status cria_offload_ops(cria_assignment *out, const cria_decision *d, int card,
                             const cria_plan *share, cria_error *err)
{
    const size_t n_ops = (size_t)share->n_ops;
    *out = (cria_assignment){.options = d->options.backend};
    int *part_of = out->part_of = cria_arena_alloc(&out->arena, n_ops, sizeof *part_of);
    out->away = cria_arena_alloc(&out->arena, n_ops, sizeof *out->away);
    const cria_tensor **in_ram =
        cria_arena_alloc(&out->arena, n_ops * CRIA_OP_OUTPUTS, sizeof(cria_tensor *));
    if (!part_of || !out->away || !in_ram) return cria_fail_memory(err);
    if (d->count == 0) return CRIA_OK;

    const assigner a = {out, d, share, part_of, d->count};
    cria_offload_layers(part_of, d, share);
    for (size_t i = 0; i < n_ops; i++) {
        const int layer = part_of[i];
        const bool on_cpu = layer < d->gpu_from || (d->head_on_cpu && layer == d->end_layer);
        part_of[i] = on_cpu ? a.cpu : card >= 0 ? card : d->card_of[i];
    }
    apply_rules(&a);
    move_refused(&a);
    move_followers(&a);
    out->options.ram_experts = in_ram;
    for (size_t i = 0; i < n_ops; i++) {
        out->is_mixed |= part_of[i] != part_of[0];
        if (out->away[i] && part_of[i] != a.cpu)
            out->options.n_ram_experts +=
                cria_op_tensors(&share->ops[i], in_ram + out->options.n_ram_experts);
    }
    return CRIA_OK;
}
