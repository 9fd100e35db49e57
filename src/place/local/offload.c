/* Ops move in slots: a layer, or the output head. The last slots go to the GPUs, in runs. Unless
 * the user says how many, cria starts with everything on the GPUs, and takes steps until the rest
 * fits: each moves a layer's experts to the CPU, and once they are all there, a whole slot. */
#include "place/local/offload.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/regex.h"
#include "place/cut/partition.h"
#include "place/local/member.h"

enum { NO_RULE = -1, SMALL_TABLE = 64 << 20 };

typedef struct op_facts {
    const cria_tensor *tensors[CRIA_OP_OUTPUTS]; /* Its matrices or its table, then NULLs. */
    int slot, rule;                              /* A rule is the part that -ot gives it. */
    uint32_t refusals;                           /* A bit for each GPU that cannot run it. */
} op_facts;

typedef struct placer {
    const cria_plan *plan;
    const cria_gpus *gpus;
    const cria_place_options *options;
    int cpu;                 /* Its part's number. */
    int first_layer, layers; /* Of the plan, which may be one machine's share of a model. */
    int slots;
    op_facts *facts;
    int *part_of_slot, *part_of;
    cria_error notice;
    double *load; /* Per slot. */
    double shares[CRIA_MAX_DEVICES];
    cria_device_needs whole;
} placer;

static bool has_experts(const cria_op *op)
{
    return cria_is_ffn(op) && op->in[1];
}

/* An op outside the layers goes with the layer before it, or with the output head. */
static void find_slots(placer *p)
{
    const cria_op *ops = p->plan->ops;
    int last_op = -1, last_layer = -1;
    p->first_layer = INT32_MAX;
    for (int i = 0; i < p->plan->n_ops; i++) {
        if (ops[i].layer < 0 || ops[i].draft) continue;
        p->first_layer = CRIA_MIN(p->first_layer, ops[i].layer);
        last_layer = CRIA_MAX(last_layer, ops[i].layer);
        last_op = i;
    }
    if (last_op < 0) p->first_layer = 0;
    p->layers = last_layer + 1 - p->first_layer;
    p->slots = p->layers + 1;
    for (int i = 0, slot = 0; i < p->plan->n_ops; i++) {
        if (i > last_op) slot = p->layers;
        else if (ops[i].layer >= 0) slot = ops[i].layer - p->first_layer;
        p->facts[i].slot = slot;
    }
}

static cria_status apply_rule(placer *p, cria_text pattern, int part, cria_error *err)
{
    pcre2_code *regex;
    CRIA_TRY(cria_regex_compile(&regex, pattern, 0, "correct it in -ot", err));
    pcre2_match_data *match = pcre2_match_data_create(1, NULL);
    const cria_status status = match ? CRIA_OK : cria_fail_memory(err);
    for (op_facts *op = p->facts; match && op < p->facts + p->plan->n_ops; op++)
        for (int m = 0; m < CRIA_OP_OUTPUTS && op->tensors[m] && op->rule == NO_RULE; m++)
            if (pcre2_match(regex, (PCRE2_SPTR)op->tensors[m]->name, PCRE2_ZERO_TERMINATED, 0, 0,
                            match, NULL) >= 0)
                op->rule = part;
    pcre2_match_data_free(match);
    pcre2_code_free(regex);
    return status;
}

/* PATTERN=DEVICE,... The first rule that matches wins. */
static cria_status read_rules(placer *p, const char *at, cria_error *err)
{
    for (; at && *at; at += *at == ',') {
        const cria_text pattern = {at, strcspn(at, "=")};
        at += pattern.size + (at[pattern.size] == '=');
        const size_t size = strcspn(at, ",");
        int part = cria_names_cpu((cria_text){at, size}) ? p->cpu : NO_RULE;
        for (int i = 0; i < p->cpu; i++) {
            const char *name = p->gpus->list[i].name;
            if (strlen(name) == size && strncasecmp(name, at, size) == 0) part = i;
        }
        if (part == NO_RULE)
            return cria_fail(err, CRIA_BAD_INPUT,
                             "-ot sends \"%.*s\" to \"%.*s\", which is neither CPU nor a GPU in "
                             "use; write it as exps=CPU",
                             (int)pattern.size, pattern.data, (int)size, at);
        CRIA_TRY(apply_rule(p, pattern, part, err));
        at += size;
    }
    return CRIA_OK;
}

int cria_shares_parse(const char *text, double *shares, int room)
{
    int count = 0;
    for (char *end; *text; text = end + (*end != 0), count++) {
        const double share = strtod(text, &end);
        if (end == text || !strchr(",/", *end) || !(share >= 0 && share < 0x1p62)) return 0;
        if (count < room) shares[count] = share;
    }
    return count;
}

static cria_status read_shares(placer *p, const char *text, cria_error *err)
{
    for (int i = 0; !text && i < p->cpu; i++) p->shares[i] = 1 + (double)p->gpus->list[i].free;
    if (!text) return CRIA_OK;
    const int count = cria_shares_parse(text, p->shares, p->cpu);
    for (int i = 0; count <= p->cpu && i < count; i++)
        if (p->shares[i] > 0) return CRIA_OK;
    return cria_fail(err, CRIA_BAD_INPUT,
                     "-ts takes a share for each of the %d GPUs in use, as in 3,1; not \"%s\"",
                     p->cpu, text);
}

/* Rows are stored wherever they are read, so their reader also needs the op that stores them. */
static bool can_run(const placer *p, int gpu, cria_op op, cria_error *why)
{
    const cria_device *device = &p->gpus->list[gpu];
    const cria_backend_options *options = &p->options->backend;
    cria_state *sources[CRIA_OP_SOURCES];
    for (int s = cria_op_sources(&op, sources); s-- > 0;)
        for (const cria_op *store = p->plan->ops; store < p->plan->ops + p->plan->n_ops; store++)
            if (store->state == *sources[s] &&
                !cria_device_supports(device, p->plan, store, options, why))
                return false;
    return cria_device_supports(device, p->plan, &op, options, why);
}

static void find_facts(placer *p)
{
    for (int i = 0; i < p->plan->n_ops; i++) {
        const cria_op *op = &p->plan->ops[i];
        const cria_matrix *matrices[CRIA_OP_OUTPUTS];
        op_facts *facts = &p->facts[i];
        facts->rule = NO_RULE;
        if (op->kind == CRIA_OP_EMBED) facts->tensors[0] = op->embed.table;
        for (int m = cria_op_matrices(op, matrices); m-- > 0;)
            facts->tensors[m] = matrices[m]->tensor;
        for (int gpu = 0; gpu < p->cpu; gpu++)
            facts->refusals |= (uint32_t)!can_run(p, gpu, *op, NULL) << gpu;
    }
}

static bool is_refused(const placer *p, int op)
{
    return p->facts[op].refusals >> p->part_of[op] & 1;
}

/* Moves the ops that their GPUs cannot run. One in a draft head takes all the heads with it. */
static void move_refused(placer *p)
{
    const cria_op *ops = p->plan->ops;
    bool drafts_refused = false;
    int count = 0;
    p->notice = (cria_error){0};
    for (int i = 0; i < p->plan->n_ops; i++) drafts_refused |= ops[i].draft && is_refused(p, i);
    for (int i = 0; i < p->plan->n_ops; i++) {
        if (!is_refused(p, i) && !(ops[i].draft && drafts_refused)) continue;
        if (!*p->notice.message && is_refused(p, i) &&
            !can_run(p, p->part_of[i], ops[i], &p->notice))
            cria_error_prefix(&p->notice, "%s ", p->gpus->list[p->part_of[i]].name);
        p->part_of[i] = p->cpu;
        count++;
    }
    if (count)
        cria_error_prefix(&p->notice, "the CPU runs %d of the %d ops, since ", count,
                          p->plan->n_ops);
}

/* With -ts, shares count slots, as in llama.cpp. Otherwise they count bytes. */
static void distribute_slots(placer *p, int first_slot)
{
    double total = 0, all_shares = 0, done = 0;
    for (int slot = 0; slot < p->slots; slot++) p->load[slot] = 1;
    for (int i = 0; !p->options->offload.shares && i < p->plan->n_ops; i++) {
        const op_facts *op = &p->facts[i];
        if (p->part_of[i] != NO_RULE || op->refusals || p->plan->ops[i].kind == CRIA_OP_EMBED)
            continue;
        for (int m = 0; m < CRIA_OP_OUTPUTS && op->tensors[m]; m++)
            if (m == 0 || op->tensors[m] != op->tensors[m - 1])
                p->load[op->slot] += (double)op->tensors[m]->size;
    }
    for (int slot = first_slot; slot < p->slots; slot++) total += p->load[slot];
    for (int i = 0; i < p->cpu; i++) all_shares += p->shares[i];

    double boundary = p->shares[0];
    for (int slot = 0, gpu = 0; slot < p->slots; slot++) {
        p->part_of_slot[slot] = p->cpu;
        if (slot < first_slot) continue;
        const double position = done + (p->options->offload.shares ? 0 : p->load[slot] / 2);
        while (gpu + 1 < p->cpu && position * all_shares >= boundary * total)
            boundary += p->shares[++gpu];
        p->part_of_slot[slot] = gpu;
        done += p->load[slot];
    }
}

/* A step reads a few rows of a table, so a large one is on a GPU only if that holds it anyway. */
static bool table_follows(const placer *p, const cria_tensor *table, int part)
{
    for (int i = 0; i < p->plan->n_ops; i++) {
        const cria_op *op = &p->plan->ops[i];
        if (p->facts[i].tensors[0] == table && p->part_of[i] == part &&
            (op->kind != CRIA_OP_EMBED || op->draft))
            return true;
    }
    return table->size <= SMALL_TABLE;
}

/* Draft heads stay together: with the output head, unless they have experts and the CPU has any. */
static void assign(placer *p, int first_slot, int cpu_experts)
{
    const cria_op *ops = p->plan->ops;
    bool cpu_has_experts = false, drafts_have_experts = false;
    for (int i = 0; i < p->plan->n_ops; i++) {
        const bool on_cpu = has_experts(&ops[i]) && ops[i].layer < cpu_experts;
        p->part_of[i] = p->facts[i].rule != NO_RULE ? p->facts[i].rule : on_cpu ? p->cpu : NO_RULE;
        cpu_has_experts |= has_experts(&ops[i]) && p->part_of[i] == p->cpu;
        drafts_have_experts |= has_experts(&ops[i]) && ops[i].draft;
    }
    distribute_slots(p, first_slot);
    for (int i = 0; i < p->plan->n_ops; i++) {
        if (p->part_of[i] == NO_RULE || ops[i].draft)
            p->part_of[i] = p->part_of_slot[p->facts[i].slot];
        if (ops[i].draft && cpu_has_experts && drafts_have_experts) p->part_of[i] = p->cpu;
    }
    move_refused(p);
    for (int i = 0; i < p->plan->n_ops; i++)
        if (ops[i].kind == CRIA_OP_EMBED && !ops[i].draft && p->facts[i].rule == NO_RULE &&
            !table_follows(p, ops[i].embed.table, p->part_of[i]))
            p->part_of[i] = p->cpu;
}

/* The cache has one budget for all the parts. What this one allows must hold the whole context. */
static bool has_room(const placer *p, cria_device_needs needs, uint64_t free)
{
    if (needs.weights + needs.scratch + needs.state > free) return false;
    uint64_t limit = 0;
    cria_group_limit(&limit, &p->whole.geometry, &needs.geometry,
                     free - needs.weights - needs.scratch);
    return !limit || limit >= p->whole.state;
}

static cria_status check_fit(const placer *p, bool *fits, cria_error *err)
{
    cria_partition partition;
    cria_status status =
        cria_partition_make(&partition, p->plan, p->part_of, p->cpu + 1, 1, 1, err);
    *fits = true;
    for (int i = 0; i < p->cpu && status == CRIA_OK && *fits; i++) {
        const cria_device *gpu = &p->gpus->list[i];
        cria_device_needs needs = {0};
        if (partition.parts[i].n_ops)
            status =
                gpu->driver->measure(&needs, gpu, &partition.parts[i], &p->options->backend, err);
        *fits = has_room(p, needs, gpu->free);
    }
    cria_partition_free(&partition);
    return status;
}

static void assign_at_step(placer *p, int steps)
{
    const int cpu_experts = steps >= p->layers ? INT32_MAX : p->first_layer + steps;
    assign(p, CRIA_MAX(steps - p->layers, 0),
           CRIA_MAX(steps ? cpu_experts : 0, p->options->offload.cpu_experts));
}

static cria_status fit(placer *p, cria_error *err)
{
    const cria_device *first = &p->gpus->list[0];
    bool fits;
    CRIA_TRY(first->driver->measure(&p->whole, first, p->plan, &p->options->backend, err));
    assign_at_step(p, 0);
    CRIA_TRY(check_fit(p, &fits, err));
    if (fits) return CRIA_OK;

    /* Where the GPU's memory is the machine's, experts that exceed it need it to stream. */
    const bool shares_memory =
        first->kind != CRIA_DEVICE_DISCRETE && first->free == p->options->backend.memory;
    int low = shares_memory ? p->layers : 1, high = p->layers + p->slots;
    while (low < high) {
        const int middle = (low + high) / 2;
        assign_at_step(p, middle);
        CRIA_TRY(check_fit(p, &fits, err));
        if (fits) high = middle;
        else low = middle + 1;
    }
    assign_at_step(p, high);
    if (high == p->layers + p->slots)
        cria_error_add(&p->notice,
                       "the CPU runs every layer, since %s has only %.0f MiB to spare; lower -c or "
                       "-ub, or close other programs that use it",
                       first->name, (double)first->free / (1 << 20));
    return CRIA_OK;
}

static cria_status place(placer *p, cria_arena *arena, cria_error *err)
{
    const cria_offload *how = &p->options->offload;
    p->facts = cria_arena_alloc(arena, (size_t)p->plan->n_ops, sizeof *p->facts);
    if (!p->facts) return cria_fail_memory(err);
    find_facts(p);
    find_slots(p);
    p->part_of_slot = cria_arena_alloc(arena, (size_t)p->slots, sizeof *p->part_of_slot);
    p->load = cria_arena_alloc(arena, (size_t)p->slots, sizeof *p->load);
    if (!p->part_of_slot || !p->load) return cria_fail_memory(err);
    CRIA_TRY(read_rules(p, how->overrides, err));
    CRIA_TRY(read_shares(p, how->shares, err));
    if (!how->has_layers) return fit(p, err);
    assign(p, p->slots - CRIA_MIN(how->layers, p->slots), how->cpu_experts);
    return CRIA_OK;
}

cria_status cria_offload_ops(int *part_of, cria_error *notice, const cria_plan *plan,
                             const cria_gpus *gpus, const cria_place_options *options,
                             cria_error *err)
{
    cria_arena arena = {0};
    placer p = {plan, gpus, options, gpus->count, .part_of = part_of};
    const cria_status status = place(&p, &arena, err);
    if (status == CRIA_OK && *p.notice.message) cria_error_add(notice, "%s", p.notice.message);
    cria_arena_free(&arena);
    return status;
}
