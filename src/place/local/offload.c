/* Ops move in slots: a layer, or the output head. The last slots go to the GPUs, in runs. Unless
 * the user says how many, cria retreats from everything on the GPUs until the rest fits: first the
 * experts, layer by layer, and then whole slots. */
#include "place/local/offload.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "place/cut/partition.h"
#include "place/local/member.h"

enum { NO_RULE = -1, SMALL_TABLE = 64 << 20 };

typedef struct placer {
    const cria_plan *plan;
    const cria_gpus *gpus;
    const cria_place_options *options;
    int cpu;                 /* Its part's number. */
    int first_layer, layers; /* Of the plan, which may be one machine's share of a model. */
    int slots;
    int *slot_of, *rule_of; /* Per op. A rule is the part that -ot gives it. */
    int *part_of_slot, *part_of;
    double *load; /* Per slot. */
    double shares[CRIA_MAX_DEVICES];
    cria_device_needs whole;
} placer;

/* An op's matrices, and its table as one more. Unused ones have no tensor. */
static void list_tensors(const cria_op *op, const cria_tensor *tensors[CRIA_OP_OUTPUTS])
{
    const cria_matrix *matrices[CRIA_OP_OUTPUTS];
    memset(tensors, 0, CRIA_OP_OUTPUTS * sizeof *tensors);
    if (op->kind == CRIA_OP_EMBED) tensors[0] = op->embed.table;
    for (int m = cria_op_matrices(op, matrices); m-- > 0;) tensors[m] = matrices[m]->tensor;
}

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
        p->slot_of[i] = slot;
    }
}

static cria_status apply_rule(placer *p, cria_text pattern, int part, cria_error *err)
{
    int code;
    PCRE2_SIZE offset;
    pcre2_code *regex =
        pcre2_compile((PCRE2_SPTR)pattern.data, pattern.size, 0, &code, &offset, NULL);
    if (!regex) {
        PCRE2_UCHAR reason[128];
        pcre2_get_error_message(code, reason, sizeof reason);
        return cria_fail(err, CRIA_BAD_INPUT,
                         "-ot: \"%.*s\" is not a regular expression (%s); correct it",
                         (int)pattern.size, pattern.data, (const char *)reason);
    }
    pcre2_match_data *match = pcre2_match_data_create(1, NULL);
    const cria_status status = match ? CRIA_OK : cria_fail_memory(err);
    for (int i = 0; match && i < p->plan->n_ops; i++) {
        const cria_tensor *tensors[CRIA_OP_OUTPUTS];
        list_tensors(&p->plan->ops[i], tensors);
        for (int m = 0; m < CRIA_OP_OUTPUTS && p->rule_of[i] == NO_RULE; m++)
            if (tensors[m] && pcre2_match(regex, (PCRE2_SPTR)tensors[m]->name,
                                          PCRE2_ZERO_TERMINATED, 0, 0, match, NULL) >= 0)
                p->rule_of[i] = part;
    }
    pcre2_match_data_free(match);
    pcre2_code_free(regex);
    return status;
}

/* PATTERN=DEVICE,... The first rule that matches wins. */
static cria_status read_rules(placer *p, const char *at, cria_error *err)
{
    for (int i = 0; i < p->plan->n_ops; i++) p->rule_of[i] = NO_RULE;
    for (; at && *at; at += *at == ',') {
        const cria_text pattern = {at, strcspn(at, "=")};
        at += pattern.size + (at[pattern.size] == '=');
        const size_t size = strcspn(at, ",");
        int part = NO_RULE;
        for (int i = 0; i <= p->cpu; i++) {
            const char *name = i == p->cpu ? "CPU" : p->gpus->list[i].name;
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

/* With -ts, shares count slots, as in llama.cpp. Otherwise they count bytes. */
static void deal_slots(placer *p, int first_slot)
{
    double total = 0, all_shares = 0, done = 0;
    for (int slot = 0; slot < p->slots; slot++) p->load[slot] = 1;
    for (int i = 0; !p->options->offload.shares && i < p->plan->n_ops; i++) {
        const cria_tensor *tensors[CRIA_OP_OUTPUTS];
        list_tensors(&p->plan->ops[i], tensors);
        for (int m = 0; m < CRIA_OP_OUTPUTS && p->part_of[i] == NO_RULE &&
                        p->plan->ops[i].kind != CRIA_OP_EMBED;
             m++)
            if (tensors[m] && (m == 0 || tensors[m] != tensors[m - 1]))
                p->load[p->slot_of[i]] += (double)tensors[m]->size;
    }
    for (int slot = first_slot; slot < p->slots; slot++) total += p->load[slot];
    for (int i = 0; i < p->cpu; i++) all_shares += p->shares[i];

    double reach = p->shares[0];
    for (int slot = 0, gpu = 0; slot < p->slots; slot++) {
        p->part_of_slot[slot] = p->cpu;
        if (slot < first_slot) continue;
        const double mark = done + (p->options->offload.shares ? 0 : p->load[slot] / 2);
        while (gpu + 1 < p->cpu && mark * all_shares >= reach * total) reach += p->shares[++gpu];
        p->part_of_slot[slot] = gpu;
        done += p->load[slot];
    }
}

/* A step reads a few rows of a table, so a large one is on a GPU only if that holds it anyway. */
static bool table_follows(const placer *p, const cria_tensor *table, int part)
{
    for (int i = 0; i < p->plan->n_ops; i++) {
        const cria_op *op = &p->plan->ops[i];
        const cria_tensor *tensors[CRIA_OP_OUTPUTS];
        list_tensors(op, tensors);
        if (tensors[0] == table && p->part_of[i] == part &&
            (op->kind != CRIA_OP_EMBED || op->draft))
            return true;
    }
    return table->size <= SMALL_TABLE;
}

/* Draft heads stay together: with the output head, unless they have experts and others left. */
static void assign(placer *p, int first_slot, int cpu_experts)
{
    const cria_op *ops = p->plan->ops;
    bool experts_left = false, drafts_have_experts = false;
    for (int i = 0; i < p->plan->n_ops; i++) {
        const bool leaves = has_experts(&ops[i]) && ops[i].layer < cpu_experts;
        p->part_of[i] = p->rule_of[i] != NO_RULE ? p->rule_of[i] : leaves ? p->cpu : NO_RULE;
        experts_left |= has_experts(&ops[i]) && p->part_of[i] == p->cpu;
        drafts_have_experts |= has_experts(&ops[i]) && ops[i].draft;
    }
    deal_slots(p, first_slot);
    for (int i = 0; i < p->plan->n_ops; i++) {
        if (p->part_of[i] == NO_RULE || ops[i].draft)
            p->part_of[i] = p->part_of_slot[p->slot_of[i]];
        if (ops[i].draft && experts_left && drafts_have_experts) p->part_of[i] = p->cpu;
    }
    for (int i = 0; i < p->plan->n_ops; i++)
        if (ops[i].kind == CRIA_OP_EMBED && !ops[i].draft && p->rule_of[i] == NO_RULE &&
            !table_follows(p, ops[i].embed.table, p->part_of[i]))
            p->part_of[i] = p->cpu;
}

/* The cache has one budget for all the parts. What this one allows must hold the whole context. */
static bool has_room(const placer *p, cria_device_needs needs, uint64_t free)
{
    if (needs.weights + needs.scratch + needs.state > free) return false;
    cria_backend group = p->whole.blocks;
    cria_member member;
    cria_member_start(&member, &needs.blocks, &group);
    cria_group_limit(&group, member.block_size, free - needs.weights - needs.scratch);
    return !group.memory.state_limit || group.memory.state_limit >= p->whole.state;
}

static cria_status check_fit(const placer *p, bool *fits, cria_error *err)
{
    cria_partition partition;
    cria_status status = cria_partition_make(&partition, p->plan, p->part_of, p->cpu + 1, 1, err);
    *fits = true;
    for (int i = 0; i < p->cpu && status == CRIA_OK && *fits; i++) {
        cria_device_needs needs = {0};
        if (partition.parts[i].n_ops)
            status = cria_vulkan_measure(&needs, &partition.parts[i], &p->options->backend, err);
        *fits = has_room(p, needs, p->gpus->list[i].free);
    }
    cria_partition_free(&partition);
    return status;
}

static void retreat(placer *p, int steps)
{
    const int cpu_experts = steps >= p->layers ? INT32_MAX : p->first_layer + steps;
    assign(p, CRIA_MAX(steps - p->layers, 0),
           CRIA_MAX(steps ? cpu_experts : 0, p->options->offload.cpu_experts));
}

static cria_status fit(placer *p, cria_error *err)
{
    bool fits;
    CRIA_TRY(cria_vulkan_measure(&p->whole, p->plan, &p->options->backend, err));
    retreat(p, 0);
    CRIA_TRY(check_fit(p, &fits, err));
    if (fits) return CRIA_OK;

    /* Where the GPU's memory is the machine's, experts that exceed it need that memory to stream.
     */
    const cria_device *first = &p->gpus->list[0];
    const bool shares_memory =
        first->kind != CRIA_DEVICE_DISCRETE && first->free == p->options->backend.memory;
    int low = shares_memory ? p->layers : 1, high = p->layers + p->slots;
    while (low < high) {
        const int middle = (low + high) / 2;
        retreat(p, middle);
        CRIA_TRY(check_fit(p, &fits, err));
        if (fits) high = middle;
        else low = middle + 1;
    }
    retreat(p, high);
    return CRIA_OK;
}

static cria_status place(placer *p, cria_arena *arena, cria_error *err)
{
    const cria_offload *how = &p->options->offload;
    p->slot_of = cria_arena_alloc(arena, (size_t)p->plan->n_ops, sizeof *p->slot_of);
    p->rule_of = cria_arena_alloc(arena, (size_t)p->plan->n_ops, sizeof *p->rule_of);
    if (!p->slot_of || !p->rule_of) return cria_fail_memory(err);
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

cria_status cria_offload_ops(int *part_of, const cria_plan *plan, const cria_gpus *gpus,
                             const cria_place_options *options, cria_error *err)
{
    cria_arena arena = {0};
    placer p = {plan, gpus, options, gpus->count, .part_of = part_of};
    const cria_status status = place(&p, &arena, err);
    cria_arena_free(&arena);
    return status;
}
