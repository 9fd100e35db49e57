#include "place/cut/columns.h"

/* A matrix with under an eighth as many rows as columns takes less time than the message that would
 * gather its results. */
enum { NARROW = 8 };

/* Of a union-find. Values come first, then states. */
typedef struct node {
    int parent;
    int units;  /* At a root: divides the pieces of each op of the class. 0 if there is none. */
    int rows;   /* If a matrix gives this value and is worth splitting in any case, its rows. */
    int blocks; /* At a root: the heads of the class's cache, if ranks must share them. */
    bool has_heads;
} node;

static int width_of(const cria_plan *plan, cria_value value)
{
    return plan->values[value].width;
}

static bool splits_rows(const cria_op *op)
{
    return op->kind == CRIA_OP_FFN_UP || op->kind == CRIA_OP_FFN_DOWN ||
           (op->kind == CRIA_OP_LINEAR && op->linear.groups <= 1);
}

bool cria_worth_splitting(const cria_op *op)
{
    return splits_rows(op) || op->kind == CRIA_OP_LINEAR || op->kind == CRIA_OP_ATTENTION ||
           op->kind == CRIA_OP_STORE || op->kind == CRIA_OP_CONVOLUTION ||
           op->kind == CRIA_OP_DELTA;
}

int cria_op_runs(const cria_plan *plan, const cria_op *op)
{
    return op->kind == CRIA_OP_FFN_UP && op->in[1] ? width_of(plan, op->in[1]) : 1;
}

/* How many times in[1] of a sum or product goes into x. */
static int repeats(const cria_plan *plan, const cria_op *op)
{
    return width_of(plan, op->in[0]) / op->binary.repeat / width_of(plan, op->in[1]);
}

bool cria_reads_own_units(const cria_plan *plan, const cria_op *op, int input)
{
    if (!op->in[input] || splits_rows(op)) return false;
    if (op->kind == CRIA_OP_ADD || op->kind == CRIA_OP_MULTIPLY)
        return input == 0 || (repeats(plan, op) == 1 && width_of(plan, op->in[1]) > 1);
    return input == 0 || op->kind == CRIA_OP_JOIN || op->kind == CRIA_OP_DOT ||
           op->kind == CRIA_OP_DELTA;
}

/* Into how many equal pieces its work falls. Where the cache has fewer heads than there are ranks,
 * several keep each, and divide its query heads. */
static int pieces_of(const cria_plan *plan, const cria_op *op, int ranks)
{
    const int width = width_of(plan, op->in[0]);
    switch (op->kind) {
    case CRIA_OP_NORM: return width / op->norm.weight_size;
    case CRIA_OP_LINEAR: return op->linear.groups;
    case CRIA_OP_ROPE: return width / op->rope.head_size;
    case CRIA_OP_STORE: return plan->states[op->state].parts;
    case CRIA_OP_ATTENTION: {
        const int parts = plan->states[op->attention.source[0].keys].parts;
        return parts >= ranks ? parts : op->attention.heads;
    }
    case CRIA_OP_MAP: return width;
    case CRIA_OP_ADD:
    case CRIA_OP_MULTIPLY:
        if (width_of(plan, op->in[1]) == 1) return width;
        return repeats(plan, op) > 1 ? repeats(plan, op) : width_of(plan, op->in[1]);
    case CRIA_OP_JOIN:
    case CRIA_OP_SPLIT: return op->pieces;
    case CRIA_OP_DOT: return width_of(plan, op->out[0]);
    default: return 1;
    }
}

static int gcd(int a, int b)
{
    while (b) {
        const int rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

static int root_of(node *nodes, int i)
{
    while (nodes[i].parent) i = nodes[i].parent;
    return i;
}

/* Adds node `i` to the class whose root is *root, which 0 starts. */
static void unite(node *nodes, int *root, int i, int pieces)
{
    const int other = root_of(nodes, i);
    if (!*root) *root = other;
    if (other != *root) nodes[other].parent = *root;
    nodes[*root].units = gcd(gcd(nodes[*root].units, nodes[other].units), pieces);
    nodes[*root].blocks = CRIA_MAX(nodes[*root].blocks, nodes[other].blocks);
}

static void note_rows(node *nodes, const cria_plan *plan, const cria_op *op, int ranks)
{
    for (int o = 0; o < CRIA_OP_OUTPUTS && op->out[o]; o++) {
        const int rows = width_of(plan, op->out[o]) / cria_op_runs(plan, op);
        if (rows < ranks) continue;
        nodes[op->out[o]].units = rows;
        if (op->kind != CRIA_OP_LINEAR || rows >= width_of(plan, op->in[0]) / NARROW)
            nodes[op->out[o]].rows = rows;
    }
}

static void unite_operands(node *nodes, const cria_plan *plan, cria_op op, int ranks)
{
    const int pieces = pieces_of(plan, &op, ranks);
    int root = 0;
    if (pieces < ranks) return;
    for (int j = 0; j < CRIA_OP_INPUTS; j++) {
        if (!cria_reads_own_units(plan, &op, j) || !nodes[root_of(nodes, op.in[j])].units) continue;
        unite(nodes, &root, op.in[j], pieces);
    }
    if (!root && !cria_worth_splitting(&op)) return;
    for (int o = 0; o < CRIA_OP_OUTPUTS && op.out[o]; o++) unite(nodes, &root, op.out[o], pieces);
    if (op.state) unite(nodes, &root, plan->n_values + op.state, pieces);
    cria_state *sources[CRIA_OP_SOURCES];
    for (int s = cria_op_sources(&op, sources); s-- > 0;) {
        const int parts = plan->states[*sources[s]].parts;
        if (parts > 1) unite(nodes, &root, plan->n_values + *sources[s], pieces);
        if (parts > 1 && parts < ranks) nodes[root].blocks = parts;
    }
}

/* A class whose units cannot be shared out leaves each matrix to be split in its own way. */
static cria_cut cut_of(node *nodes, int i, bool is_state, int ranks)
{
    const node *class = &nodes[root_of(nodes, i)];
    const int blocks = CRIA_MAX(class->blocks, 1);
    if (class->units % blocks || class->units / blocks < CRIA_CEIL_DIV(ranks, blocks))
        return (cria_cut){nodes[i].rows, 1};
    return is_state && class->blocks ? (cria_cut){blocks, 1}
                                     : (cria_cut){class->units, 1, class->blocks};
}

/* An exchange costs about as much as a launch, so a matrix is repeated where that saves one: if it
 * is narrow, and no heads take its rows as they are, or if it is a router. */
static void repeat_small_matrices(const cria_columns *c, node *nodes, const cria_plan *plan)
{
    const cria_op *const end = plan->ops + plan->n_ops;
    for (const cria_op *op = plan->ops; op < end; op++)
        if (op->kind == CRIA_OP_ATTENTION && c->values[op->out[0]].units)
            nodes[root_of(nodes, op->out[0])].has_heads = true;
    for (const cria_op *op = plan->ops; op < end; op++) {
        if (op->kind == CRIA_OP_ROUTE) c->values[op->in[0]].units = 0;
        if (op->kind == CRIA_OP_FFN_UP) c->values[op->out[0]].runs = cria_op_runs(plan, op);
        for (int o = 0; splits_rows(op) && o < CRIA_OP_OUTPUTS; o++)
            if (!nodes[op->out[o]].rows && !nodes[root_of(nodes, op->out[o])].has_heads)
                c->values[op->out[o]].units = 0;
    }
}

/* The width of a run of a delta net's input, in which each key head has one unit. */
static int run_of(const cria_plan *plan, const cria_op *op, int input)
{
    const int runs = input <= CRIA_DELTA_KEY ? 1 : op->delta.heads / op->delta.key_heads;
    return width_of(plan, op->in[input]) / runs;
}

/* Whether the input is whole runs of a matrix's rows, perhaps convolved. */
static bool comes_in_runs(const cria_plan *plan, const cria_op *op, int input)
{
    const cria_value value = op->in[input], whole = cria_whole(plan, value);
    const int run = run_of(plan, op, input);
    bool fits = plan->values[value].offset % run == 0 && width_of(plan, whole) % run == 0;
    for (int i = 0; i < input; i++)
        fits &= cria_whole(plan, op->in[i]) != whole || run_of(plan, op, i) == run;
    const cria_op *writer = cria_op_writing(plan, whole);
    if (writer && writer->kind == CRIA_OP_CONVOLUTION && !plan->values[writer->in[0]].whole)
        writer = cria_op_writing(plan, writer->in[0]);
    return fits && writer && writer->kind == CRIA_OP_LINEAR && splits_rows(writer);
}

/* A rank takes some key heads, and all the heads that read them: the same units of each run. */
static void cut_delta(const cria_columns *c, const cria_plan *plan, const cria_op *op)
{
    const int units = op->delta.key_heads;
    for (int i = 0; i < CRIA_DELTA_INPUTS; i++)
        if (!comes_in_runs(plan, op, i)) return;
    c->values[op->out[0]] = c->states[op->state] = (cria_cut){units, op->delta.heads / units};
    for (int i = 0; i < CRIA_DELTA_INPUTS; i++) {
        const cria_value whole = cria_whole(plan, op->in[i]);
        const cria_op *writer = cria_op_writing(plan, whole);
        c->values[whole] = (cria_cut){units, width_of(plan, whole) / run_of(plan, op, i)};
        if (writer->kind == CRIA_OP_CONVOLUTION)
            c->values[writer->in[0]] = c->states[writer->state] = c->values[whole];
    }
}

bool cria_columns_find(cria_columns *out, const cria_plan *plan, int ranks, cria_arena *arena)
{
    const int count = plan->n_values + plan->n_states;
    node *nodes = cria_arena_alloc(arena, (size_t)count, sizeof *nodes);
    cria_cut *cuts = cria_arena_alloc(arena, (size_t)count, sizeof *cuts);
    if (!nodes || !cuts) return false;
    *out = (cria_columns){cuts, cuts + plan->n_values};
    const cria_op *const end = plan->ops + plan->n_ops;
    for (const cria_op *op = plan->ops; op < end; op++) {
        if (splits_rows(op)) note_rows(nodes, plan, op, ranks);
        else unite_operands(nodes, plan, *op, ranks);
    }
    for (int i = 1; i < count; i++) cuts[i] = cut_of(nodes, i, i >= plan->n_values, ranks);
    repeat_small_matrices(out, nodes, plan);
    for (const cria_op *op = plan->ops; op < end; op++)
        if (op->kind == CRIA_OP_DELTA && op->delta.key_heads >= ranks) cut_delta(out, plan, op);
    return true;
}
