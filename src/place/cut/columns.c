#include "place/cut/columns.h"

/* A matrix with under an eighth as many rows as columns, such as a router, takes less time than the
 * message that would gather its results. */
enum { NARROW = 8 };

/* Of a union-find. Values come first, then states. */
typedef struct node {
    int parent;
    int units; /* At a root: divides the pieces of each op of the class. 0 if there is none. */
    int rows;  /* If a matrix gives this value and is worth splitting in any case, its rows. */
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
           op->kind == CRIA_OP_STORE;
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
    return input == 0 || op->kind == CRIA_OP_JOIN || op->kind == CRIA_OP_DOT;
}

/* Into how many equal pieces its work falls. One cache head serves all query heads, on any rank. */
static int pieces_of(const cria_plan *plan, const cria_op *op)
{
    const int width = width_of(plan, op->in[0]);
    switch (op->kind) {
    case CRIA_OP_NORM: return width / op->norm.weight_size;
    case CRIA_OP_LINEAR: return op->linear.groups;
    case CRIA_OP_ROPE: return width / op->rope.head_size;
    case CRIA_OP_STORE: return plan->states[op->state].parts;
    case CRIA_OP_ATTENTION: {
        const int parts = plan->states[op->attention.source[0].keys].parts;
        return parts > 1 ? parts : op->attention.heads;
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
    const int pieces = pieces_of(plan, &op);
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
    for (int s = cria_op_sources(&op, sources); s-- > 0;)
        if (plan->states[*sources[s]].parts > 1)
            unite(nodes, &root, plan->n_values + *sources[s], pieces);
}

bool cria_columns_find(cria_columns *out, const cria_plan *plan, int ranks, cria_arena *arena)
{
    const size_t count = (size_t)plan->n_values + (size_t)plan->n_states;
    node *nodes = cria_arena_alloc(arena, count, sizeof *nodes);
    bool *has_heads = cria_arena_alloc(arena, count, sizeof *has_heads);
    int *units = cria_arena_alloc(arena, count, sizeof *units);
    if (!nodes || !has_heads || !units) return false;
    const cria_op *const end = plan->ops + plan->n_ops;
    for (const cria_op *op = plan->ops; op < end; op++) {
        if (splits_rows(op)) note_rows(nodes, plan, op, ranks);
        else unite_operands(nodes, plan, *op, ranks);
    }
    for (int i = 1; i < (int)count; i++) {
        const int shared = nodes[root_of(nodes, i)].units;
        units[i] = shared >= ranks ? shared : nodes[i].rows;
    }

    /* A narrow matrix is split only if its class has heads, which take its rows with no gather. */
    for (const cria_op *op = plan->ops; op < end; op++)
        if (op->kind == CRIA_OP_ATTENTION && units[op->out[0]])
            has_heads[root_of(nodes, op->out[0])] = true;
    for (const cria_op *op = plan->ops; op < end; op++)
        for (int o = 0; splits_rows(op) && o < CRIA_OP_OUTPUTS; o++)
            if (!nodes[op->out[o]].rows && !has_heads[root_of(nodes, op->out[o])])
                units[op->out[o]] = 0;
    *out = (cria_columns){units, units + plan->n_values};
    return true;
}
