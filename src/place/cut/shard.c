/* A whole value keeps its number, and a rank's own columns of it become a new one. Within a layer,
 * every op that can go without a gather goes first, so that one message serves several values. */
#include "place/cut/shard.h"

#include <string.h>

#include "backend/port.h"
#include "place/cut/columns.h"
#include "plan/builder.h"

typedef struct presence {
    bool written, whole; /* Whether its op has been placed, and whether this rank has all of it. */
    cria_value own;      /* This rank's columns, if it computed only those. */
    int runs;
} presence;

typedef struct sharder {
    cria_shard *out;
    cria_builder *b;
    cria_plan unfused; /* The whole plan, with each FFN as two ops. */
    int n_draft_ops;   /* These follow `unfused`'s, and are never split. */
    cria_arena scratch;
    const double *shares;
    int ranks, rank;
    cria_columns columns;
    cria_need *needs;
    presence *values;
    cria_value *wanted; /* For the next gather. */
    int n_wanted;
} sharder;

/* The first of rank `rank`'s units. Each rank gets at least one. */
static int bound(const sharder *s, int units, int rank)
{
    double total = 0, before = 0;
    for (int r = 0; r < s->ranks; r++) total += s->shares[r];
    int first = 0;
    for (int r = 1; r <= rank; r++) {
        before += s->shares[r - 1];
        const int fair = (int)(before / total * units + 0.5);
        first = CRIA_MIN(CRIA_MAX(fair, first + 1), units - (s->ranks - r));
    }
    return rank == s->ranks ? units : first;
}

typedef struct range {
    int first, count;
} range;

/* This rank's part of `size` things that make up `units` units. */
static range own_range(const sharder *s, int units, int size)
{
    const int first = bound(s, units, s->rank), end = bound(s, units, s->rank + 1);
    return (range){first * (size / units), (end - first) * (size / units)};
}

static int width_of(const sharder *s, cria_value value)
{
    return s->unfused.values[value].width;
}

static presence *presence_of(const sharder *s, cria_value value)
{
    return &s->values[cria_whole(&s->unfused, value)];
}

/* A slice is always cut from the whole. */
static bool has_own(const sharder *s, cria_value value, int units)
{
    return s->values[value].own && s->columns.value_units[value] == units;
}

/* The units that an op is split by, or 0. Small ops on whole values stay whole. */
static int units_of(const sharder *s, const cria_op *op)
{
    const int units = op->kind == CRIA_OP_STORE ? s->columns.state_units[op->state]
                                                : s->columns.value_units[op->out[0]];
    if (cria_worth_splitting(op)) return units;
    for (int j = 0; j < CRIA_OP_INPUTS; j++)
        if (cria_reads_own_units(&s->unfused, op, j) && !presence_of(s, op->in[j])->whole &&
            has_own(s, op->in[j], units))
            return units;
    return 0;
}

static bool lacks(const sharder *s, const cria_op *op, int input)
{
    const cria_value value = op->in[input];
    return !presence_of(s, value)->whole &&
           !(cria_reads_own_units(&s->unfused, op, input) && has_own(s, value, units_of(s, op)));
}

static void take_rows(const sharder *s, cria_matrix *matrix, int units)
{
    if (!units) return;
    const range rows = own_range(s, units, matrix->rows);
    *matrix = cria_matrix_rows(s->b, *matrix, rows.first, rows.count);
}

static void take_groups(const sharder *s, cria_linear_op *linear, int units)
{
    const range groups = own_range(s, units, linear->groups);
    cria_matrix *matrix = linear->matrix;
    linear->groups = groups.count;
    if (matrix->count == 1) return;
    matrix->first_row += groups.first * matrix->step;
    matrix->count = groups.count;
    if (matrix->scale) matrix->scale += groups.first;
    if (matrix->bias) matrix->bias += (size_t)groups.first * matrix->rows;
}

static void take_parameters(const sharder *s, cria_op *op, int units)
{
    if (op->kind == CRIA_OP_FFN_UP) {
        take_rows(s, &op->ffn.gate, units);
        take_rows(s, &op->ffn.up, units);
    } else if (op->kind == CRIA_OP_FFN_DOWN) {
        take_rows(s, &op->ffn.down, units);
    } else if (op->kind == CRIA_OP_LINEAR) {
        take_groups(s, &op->linear, units);
    } else if (op->kind == CRIA_OP_ATTENTION) {
        const range heads = own_range(s, units, op->attention.heads);
        op->attention.heads = heads.count;
        if (op->attention.sinks) op->attention.sinks += heads.first;
    } else if (op->kind == CRIA_OP_JOIN || op->kind == CRIA_OP_SPLIT) {
        op->pieces = own_range(s, units, op->pieces).count;
    }
}

static cria_value own_input(const sharder *s, cria_value value, int units)
{
    if (has_own(s, value, units)) return s->values[value].own;
    const range columns = own_range(s, units, width_of(s, value));
    return cria_slice(s->b, value, columns.first, columns.count);
}

static void place(const sharder *s, const cria_op *whole)
{
    cria_op op = *whole;
    const int units = units_of(s, whole);
    /* The matrices of one such op are each split in their own way, or not at all. */
    const bool by_matrix = op.kind == CRIA_OP_LINEAR && op.linear.groups <= 1;
    for (int j = 0; units && j < CRIA_OP_INPUTS; j++)
        if (cria_reads_own_units(&s->unfused, whole, j)) op.in[j] = own_input(s, op.in[j], units);
    if (units && !by_matrix) take_parameters(s, &op, units);
    if (op.kind == CRIA_OP_EMBED) op.embed.from_file = true;

    for (int o = 0; o < CRIA_OP_OUTPUTS && op.out[o]; o++) {
        const int cuts = by_matrix ? s->columns.value_units[op.out[o]] : units;
        presence *value = &s->values[op.out[o]];
        *value =
            (presence){.written = true, .whole = !cuts, .runs = cria_op_runs(&s->unfused, whole)};
        if (!cuts) continue;
        if (by_matrix) take_rows(s, &op.linear.matrix[o], cuts);
        value->own = op.out[o] =
            cria_new_value(s->b, own_range(s, cuts, width_of(s, op.out[o])).count, false);
    }
    cria_emit(s->b, op);
}

static cria_split_value split_value(const sharder *s, cria_value value)
{
    const int units = s->columns.value_units[value], runs = s->values[value].runs;
    int *bounds = cria_builder_alloc(s->b, (size_t)s->ranks + 1, sizeof *bounds);
    for (int r = 0; bounds && r <= s->ranks; r++)
        bounds[r] = bound(s, units, r) * (width_of(s, value) / runs / units);
    return (cria_split_value){.runs = runs, .bounds = bounds, .need = s->needs[value]};
}

static void add_to_gather(sharder *s, cria_value value)
{
    value = cria_whole(&s->unfused, value);
    for (int i = 0; i < s->n_wanted; i++)
        if (s->wanted[i] == value) return;
    if (!s->values[value].whole) s->wanted[s->n_wanted++] = value;
}

/* The transfers get their memory once the widest gather is known. */
static void gather(sharder *s)
{
    const int count = s->n_wanted;
    if (!count) return;
    s->n_wanted = 0;
    cria_split_value *values = cria_builder_alloc(s->b, (size_t)count, sizeof *values);
    size_t width = 0;
    for (int i = 0; values && i < count; i++) {
        const cria_value value = s->wanted[i];
        values[i] = split_value(s, value);
        width += (size_t)width_of(s, value);
        cria_emit(s->b, (cria_op){.kind = CRIA_OP_SEND,
                                  .in = {s->values[value].own},
                                  .transfer.need = s->needs[value]});
    }
    s->out->gathers[s->out->n_gathers++] = (cria_gather){s->out->plan.n_ops, count, values};
    s->out->widest = CRIA_MAX(s->out->widest, width);
    for (int i = 0; i < count; i++) {
        const cria_value value = s->wanted[i];
        s->values[value].whole = true;
        cria_emit(
            s->b,
            (cria_op){.kind = CRIA_OP_RECEIVE, .out = {value}, .transfer.need = s->needs[value]});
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
            if (!lacks(s, &op, j)) continue;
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
    if (s->rank == 0) s->out->plan.hidden = s->unfused.hidden;
    if (s->rank == 0) place_drafts(s);
    if (logits->whole) {
        if (s->rank == 0) s->out->plan.logits = s->unfused.logits;
        return;
    }
    s->out->plan.logits = logits->own;
    s->out->logits = split_value(s, s->unfused.logits);
}

static void allocate_transfers(const sharder *s, int max_tokens)
{
    cria_shard *out = s->out;
    const size_t size = out->widest * (size_t)max_tokens;
    float *memory = cria_builder_alloc(s->b, 2 * size, sizeof *memory);
    for (const cria_gather *g = out->gathers; memory && g < out->gathers + out->n_gathers; g++) {
        float *at = memory;
        for (int i = 0; i < g->n_values; i++) {
            cria_split_value *value = &g->values[i];
            cria_op *receive = &out->plan.ops[g->op + i], *send = receive - g->n_values;
            cria_port *ports = cria_builder_alloc(s->b, 2, sizeof *ports);
            if (!ports) return;
            send->transfer.port = &ports[0];
            receive->transfer.port = &ports[1];
            value->own = ports[0].rows = at;
            ports[1].parcel.host = value->whole = at + size;
            at += (size_t)max_tokens * width_of(s, receive->out[0]);
        }
    }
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
    cria_state last = s->rank == 0 ? plan->n_states - 1 : 0;
    for (int i = 0; i < plan->n_ops; i++) last = CRIA_MAX(last, plan->ops[i].state);
    for (cria_state state = 1; state <= last; state++) {
        cria_state_info info = plan->states[state];
        const int units = s->columns.state_units[state];
        if (units) info.parts = own_range(s, units, info.parts).count;
        cria_declare(s->b, info);
    }
}

static bool start(sharder *s, const cria_plan *plan)
{
    if (!unfuse_ffns(s, plan)) return false;
    const size_t values = (size_t)s->unfused.n_values;
    cria_plan *to = &s->out->plan;
    s->needs = cria_arena_alloc(&s->scratch, values, sizeof *s->needs);
    s->values = cria_arena_alloc(&s->scratch, values, sizeof *s->values);
    s->wanted = cria_arena_alloc(&s->scratch, values, sizeof *s->wanted);
    s->out->gathers = cria_builder_alloc(s->b, values, sizeof *s->out->gathers);
    if (!s->needs || !s->values || !s->wanted || !s->out->gathers ||
        !cria_grow(&to->values, &s->b->value_capacity, values, sizeof *to->values))
        return false;
    memcpy(to->values, s->unfused.values, values * sizeof *to->values);
    to->n_values = s->unfused.n_values;
    to->trained_context = plan->trained_context;
    cria_plan_needs(&s->unfused, s->needs);
    s->unfused.n_ops -= s->n_draft_ops;
    if (!cria_columns_find(&s->columns, &s->unfused, s->ranks, &s->scratch)) return false;
    declare_states(s);
    for (size_t v = 0; v < values; v++) s->values[v] = (presence){.written = true, .whole = true};
    for (const cria_op *op = s->unfused.ops; op < s->unfused.ops + s->unfused.n_ops; op++)
        for (int o = 0; o < CRIA_OP_OUTPUTS && op->out[o]; o++)
            s->values[op->out[o]] = (presence){0};
    return true;
}

cria_status cria_shard_make(cria_shard *out, const cria_plan *plan, const double *shares, int ranks,
                            int rank, int max_tokens, cria_error *err)
{
    cria_builder b;
    sharder s = {.out = out, .b = &b, .shares = shares, .ranks = ranks, .rank = rank};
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
    allocate_transfers(&s, max_tokens);
    cria_arena_free(&s.scratch);
    return b.status;
}
