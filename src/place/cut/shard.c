/* A whole value keeps its number, and a rank's own columns of it become a new one. Within a layer,
 * every op that can go without a gather goes first, so that one message serves several values. */
#include "place/cut/shard.h"

#include <string.h>

#include "place/cut/share.h"

typedef struct presence {
    bool written, whole; /* Whether its op has been placed, and whether this rank has all of it. */
    cria_value own;      /* This rank's columns, if it computed only those. */
} presence;

typedef struct sharder {
    cria_shard *out;
    cria_builder *b;
    cria_team *team;
    cria_share share;
    cria_plan unfused; /* The whole plan, with each FFN as two ops. */
    int n_draft_ops;   /* These follow `unfused`'s, and are never split. */
    cria_arena scratch;
    cria_columns cuts;
    cria_need *needs;
    presence *values;
    cria_value *wanted; /* For the next gather. */
    int n_wanted;
} sharder;

static int width_of(const sharder *s, cria_value value)
{
    return s->unfused.values[value].width;
}

static presence *presence_of(const sharder *s, cria_value value)
{
    return &s->values[cria_whole(&s->unfused, value)];
}

static cria_cut cut_of(const sharder *s, const cria_op *op)
{
    return op->state ? s->cuts.states[op->state] : s->cuts.values[op->out[0]];
}

/* Whether the rank has just the columns of an input that its share of the op reads. A recurrence is
 * cut only along with its inputs, and for other ops a slice is cut from the whole. */
static bool has_own(const sharder *s, const cria_op *op, int input)
{
    const cria_value value = op->in[input];
    const cria_cut has = s->cuts.values[value], wants = cut_of(s, op);
    if (!wants.units || !cria_reads_own_units(&s->unfused, op, input)) return false;
    return op->kind == CRIA_OP_DELTA ||
           (s->values[value].own && memcmp(&has, &wants, sizeof has) == 0);
}

/* Small ops on whole values stay whole. */
static bool is_split(const sharder *s, const cria_op *op)
{
    bool split = cria_worth_splitting(op) && cut_of(s, op).units;
    for (int j = 0; j < CRIA_OP_INPUTS; j++)
        split |= !presence_of(s, op->in[j])->whole && has_own(s, op, j);
    return split;
}

static cria_value own_input(const sharder *s, const cria_op *op, int input)
{
    const cria_value value = op->in[input], whole = cria_whole(&s->unfused, value);
    const cria_value_info info = s->unfused.values[value];
    if (!has_own(s, op, input)) {
        const cria_range columns = cria_share_range(&s->share, cut_of(s, op), info.width);
        return cria_slice(s->b, value, columns.first, columns.count);
    }
    const cria_value own = s->values[whole].own;
    const int64_t kept = cria_width(s->b, own), all = width_of(s, whole);
    return cria_slice(s->b, own, (int)(info.offset * kept / all), (int)(info.width * kept / all));
}

static void place(const sharder *s, const cria_op *whole)
{
    cria_op op = *whole;
    const bool split = is_split(s, whole);
    /* The matrices of one such op are each split in their own way, or not at all. */
    const bool by_matrix = op.kind == CRIA_OP_LINEAR && op.linear.groups <= 1;
    if (split && !by_matrix) cria_share_op(&s->share, cut_of(s, whole), &s->unfused, &op);
    for (int j = 0; split && j < CRIA_OP_INPUTS; j++)
        if (cria_reads_own_units(&s->unfused, whole, j)) op.in[j] = own_input(s, whole, j);

    for (int o = 0; o < CRIA_OP_OUTPUTS && op.out[o]; o++) {
        const cria_cut cut = s->cuts.values[op.out[o]];
        presence *value = &s->values[op.out[o]];
        *value = (presence){.written = true, .whole = by_matrix ? !cut.units : !split};
        if (value->whole) continue;
        if (by_matrix) op.linear.matrix[o] = cria_share_rows(&s->share, cut, op.linear.matrix[o]);
        value->own = op.out[o] =
            cria_new_value(s->b, cria_share_width(&s->share, cut, width_of(s, op.out[o])), false);
    }
    cria_emit(s->b, op);
}

static cria_split_value split_value(const sharder *s, cria_value value)
{
    return cria_share_bounds(&s->share, s->cuts.values[value], width_of(s, value));
}

static void add_to_gather(sharder *s, cria_value value)
{
    value = cria_whole(&s->unfused, value);
    for (int i = 0; i < s->n_wanted; i++)
        if (s->wanted[i] == value) return;
    if (!s->values[value].whole) s->wanted[s->n_wanted++] = value;
}

/* One op takes the values that are needed for the same tokens. */
static void gather(sharder *s)
{
    while (s->n_wanted) {
        cria_op op = {CRIA_OP_GATHER,
                      .gather = {s->team, s->needs[*s->wanted], s->share.rank, s->share.ranks}};
        int taken = 0, left = 0;
        for (int i = 0; i < s->n_wanted; i++) {
            const cria_value value = s->wanted[i];
            if (taken == CRIA_OP_OUTPUTS || s->needs[value] != op.gather.need) {
                s->wanted[left++] = value;
                continue;
            }
            s->values[value].whole = true;
            op.in[taken] = s->values[value].own;
            op.out[taken] = value;
            op.gather.values[taken++] = split_value(s, value);
        }
        s->n_wanted = left;
        s->out->n_gathers++;
        cria_emit(s->b, op);
    }
}

static bool inputs_written(const sharder *s, const cria_op *op)
{
    for (int j = 0; j < CRIA_OP_INPUTS; j++)
        if (!presence_of(s, op->in[j])->written) return false;
    return true;
}

/* Places what it can of a layer's ops, and lists the values that hold up the rest. Ops that touch
 * state keep their order. Returns whether any are left. */
static bool place_ready(sharder *s, const cria_op *ops, bool *placed, int count)
{
    bool left = false, state_waits = false;
    for (int i = 0; i < count; i++) {
        if (placed[i]) continue;
        cria_op op = ops[i];
        cria_state *sources[CRIA_OP_SOURCES];
        const bool has_state = op.state || cria_op_sources(&op, sources);
        bool ready = inputs_written(s, &op);
        for (int j = 0, known = ready; known && j < CRIA_OP_INPUTS; j++) {
            if (presence_of(s, op.in[j])->whole || has_own(s, &op, j)) continue;
            add_to_gather(s, op.in[j]);
            ready = false;
        }
        placed[i] = ready && !(has_state && state_waits);
        if (placed[i]) place(s, &op);
        left |= !placed[i];
        state_waits |= has_state && !placed[i];
    }
    return left;
}

static void place_drafts(const sharder *s)
{
    const cria_plan *from = &s->unfused;
    cria_plan *to = &s->out->plan;
    to->carried = from->carried;
    to->previous = from->previous;
    to->n_drafts = from->n_drafts;
    memcpy(to->drafts, from->drafts, sizeof to->drafts);
    for (int i = from->n_ops; i < from->n_ops + s->n_draft_ops; i++) {
        s->b->layer = from->ops[i].layer;
        s->b->draft = from->ops[i].draft;
        cria_emit(s->b, from->ops[i]);
    }
}

static void place_outputs(sharder *s)
{
    const presence *logits = &s->values[s->unfused.logits];
    add_to_gather(s, s->unfused.hidden);
    gather(s);
    if (s->share.rank == 0) s->out->plan.hidden = s->unfused.hidden;
    if (s->share.rank == 0) place_drafts(s);
    if (logits->whole) {
        if (s->share.rank == 0) s->out->plan.logits = s->unfused.logits;
        return;
    }
    s->out->plan.logits = logits->own;
    s->out->logits = split_value(s, s->unfused.logits);
}

/* Adds a hidden value for each FFN, which the shard's plan then starts from too. */
static bool unfuse_ffns(sharder *s, const cria_plan *plan)
{
    cria_plan *to = &s->unfused;
    const size_t ops = (size_t)plan->n_ops;
    *to = *plan;
    to->n_ops = 0;
    to->ops = cria_arena_alloc(&s->scratch, 2 * ops, sizeof *to->ops);
    to->values = cria_arena_alloc(&s->scratch, (size_t)plan->n_values + ops, sizeof *to->values);
    if (!to->ops || !to->values) return false;
    memcpy(to->values, plan->values, (size_t)plan->n_values * sizeof *to->values);
    for (const cria_op *op = plan->ops; op < plan->ops + ops; op++) {
        s->n_draft_ops += op->draft != 0;
        cria_op *first = &to->ops[to->n_ops++];
        *first = *op;
        if (op->kind != CRIA_OP_FFN || op->draft) continue;
        cria_op *second = &to->ops[to->n_ops++];
        *second = *op;
        first->kind = CRIA_OP_FFN_UP;
        second->kind = CRIA_OP_FFN_DOWN;
        first->ffn.down = second->ffn.gate = second->ffn.up = (cria_matrix){0};
        first->in[2] = 0;
        first->out[0] = second->in[0] = to->n_values;
        to->values[to->n_values++] =
            (cria_value_info){.width = op->ffn.up.rows * cria_op_runs(to, first)};
    }
    return true;
}

/* Those of draft heads come last, and only rank 0 has them. */
static void declare_states(const sharder *s)
{
    const cria_plan *plan = &s->unfused;
    cria_state last = s->share.rank == 0 ? plan->n_states - 1 : 0;
    for (int i = 0; i < plan->n_ops; i++) last = CRIA_MAX(last, plan->ops[i].state);
    for (cria_state state = 1; state <= last; state++)
        cria_declare(s->b, cria_share_state(&s->share, s->cuts.states[state], plan->states[state]));
}

static bool start(sharder *s, const cria_plan *plan)
{
    if (!unfuse_ffns(s, plan)) return false;
    const size_t values = (size_t)s->unfused.n_values;
    cria_plan *to = &s->out->plan;
    s->needs = cria_arena_alloc(&s->scratch, values, sizeof *s->needs);
    s->values = cria_arena_alloc(&s->scratch, values, sizeof *s->values);
    s->wanted = cria_arena_alloc(&s->scratch, values, sizeof *s->wanted);
    if (!s->needs || !s->values || !s->wanted ||
        !cria_grow(&to->values, &s->b->value_capacity, values, sizeof *to->values))
        return false;
    memcpy(to->values, s->unfused.values, values * sizeof *to->values);
    to->n_values = s->unfused.n_values;
    to->trained_context = plan->trained_context;
    cria_plan_needs(&s->unfused, s->needs);
    s->unfused.n_ops -= s->n_draft_ops;
    if (!cria_columns_find(&s->cuts, &s->unfused, s->share.ranks, &s->scratch)) return false;
    declare_states(s);
    for (size_t v = 0; v < values; v++) s->values[v] = (presence){.written = true, .whole = true};
    for (const cria_op *op = s->unfused.ops; op < s->unfused.ops + s->unfused.n_ops; op++)
        for (int o = 0; o < CRIA_OP_OUTPUTS && op->out[o]; o++)
            s->values[op->out[o]] = (presence){0};
    return true;
}

cria_status cria_shard_make(cria_shard *out, const cria_plan *plan, const double *shares, int ranks,
                            int rank, cria_team *team, cria_error *err)
{
    cria_builder b;
    sharder s = {.out = out, .b = &b, .team = team, .share = {shares, ranks, rank, &b}};
    *out = (cria_shard){0};
    cria_builder_start(&b, &out->plan, err);
    bool *placed = cria_arena_alloc(&s.scratch, 2 * (size_t)plan->n_ops, sizeof *placed);
    if (!placed || !start(&s, plan)) {
        cria_arena_free(&s.scratch);
        return cria_fail_memory(err);
    }
    const cria_op *ops = s.unfused.ops;
    for (int first = 0, end = 0; b.status == CRIA_OK && first < s.unfused.n_ops; first = end) {
        b.layer = ops[first].layer;
        while (end < s.unfused.n_ops && ops[end].layer == b.layer) end++;
        while (b.status == CRIA_OK && place_ready(&s, ops + first, placed + first, end - first))
            gather(&s);
    }
    if (b.status == CRIA_OK) place_outputs(&s);
    if (team) team->n_gathers = out->n_gathers;
    cria_arena_free(&s.scratch);
    return b.status;
}
