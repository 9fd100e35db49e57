/* Building a grammar's graph, and finding out what each node can match. */
#include "sample/grammar/grammar.h"

#include "base/limits.h"
#include "base/memory.h"

int32_t cria_grammar_add(cria_grammar *grammar, cria_grammar_node node)
{
    const size_t index = CRIA_MAX(grammar->count, 1);
    if (index >= CRIA_MAX_GRAMMAR_NODES) grammar->status = CRIA_BAD_INPUT;
    else if (!cria_grow(&grammar->nodes, &grammar->capacity, index + 1, sizeof node))
        grammar->status = CRIA_NO_MEMORY;
    if (grammar->status != CRIA_OK) return 0;
    grammar->nodes[index] = node;
    grammar->count = index + 1;
    if (node.kind == CRIA_NODE_SPEND) grammar->max_cost = CRIA_MAX(grammar->max_cost, node.least);
    return (int32_t)index;
}

int32_t cria_grammar_join(cria_grammar *grammar, cria_node_kind kind, int32_t first, int32_t second)
{
    if (first == CRIA_NO_NODE) return second;
    if (second == CRIA_NO_NODE) return first;
    return cria_grammar_add(grammar,
                            (cria_grammar_node){.kind = kind, .first = first, .second = second});
}

static int32_t add_byte(cria_grammar *grammar, uint32_t least, uint32_t most)
{
    const cria_grammar_node node = {
        .kind = CRIA_NODE_BYTE, .least = (int32_t)least, .most = (int32_t)most};
    return cria_grammar_add(grammar, node);
}

/* Characters whose UTF-8 has `tail` bytes after the first. The range is cut until each of its bytes
 * varies independently of the others. */
static int32_t add_range(cria_grammar *grammar, uint32_t first, uint32_t last, int tail)
{
    for (int i = 1; i <= tail; i++) {
        const uint32_t low = (1u << 6 * i) - 1;
        if ((first | low) == (last | low) || (!(first & low) && (last & low) == low)) continue;
        const uint32_t cut = first & low ? first | low : (last & ~low) - 1;
        const int32_t below = add_range(grammar, first, cut, tail);
        return cria_grammar_join(grammar, CRIA_NODE_CHOICE, below,
                                 add_range(grammar, cut + 1, last, tail));
    }
    static const uint32_t leads[] = {0, 0xc0, 0xe0, 0xf0};
    int32_t node = CRIA_NO_NODE;
    for (int i = 0; i <= tail; i++, first >>= 6, last >>= 6) {
        const uint32_t lead = i < tail ? 0x80 : leads[tail], bits = i < tail ? 0x3f : 0x7f;
        const int32_t byte = add_byte(grammar, lead | (first & bits), lead | (last & bits));
        node = cria_grammar_join(grammar, CRIA_NODE_SEQUENCE, byte, node);
    }
    return node;
}

int32_t cria_grammar_characters(cria_grammar *grammar, const cria_charset *set)
{
    static const struct {
        uint32_t first, last;
        int tail;
    } bands[] = {{0, 0x7f, 0},
                 {0x80, 0x7ff, 1},
                 {0x800, 0xd7ff, 2},
                 {0xe000, 0xffff, 2},
                 {0x10000, CRIA_LAST_CHARACTER, 3}};
    if (set->failed) grammar->status = CRIA_NO_MEMORY;
    int32_t node = CRIA_NO_NODE;
    for (size_t i = 0; i < set->count; i++) {
        for (size_t band = 0; band < CRIA_COUNT(bands); band++) {
            const uint32_t first = CRIA_MAX(set->ranges[i].first, bands[band].first);
            const uint32_t last = CRIA_MIN(set->ranges[i].last, bands[band].last);
            if (first > last) continue;
            const int32_t range = add_range(grammar, first, last, bands[band].tail);
            node = cria_grammar_join(grammar, CRIA_NODE_CHOICE, node, range);
        }
    }
    return node == CRIA_NO_NODE ? add_byte(grammar, 1, 0) : node;
}

/* A node has a property once enough of its children have it. GROUNDED means that matching it
 * reaches a byte before it reaches the same node again. */
typedef enum property { OPTIONAL, POSSIBLE, GROUNDED } property;

typedef struct analysis {
    cria_grammar_node *nodes;
    int32_t count;
    /* Edge 2n leads from node n to its first child, and 2n + 1 to its second. These chain the edges
     * into each node, and end at 0. */
    int32_t *first_edge, *next_edge;
    int32_t *missing; /* Children still needed; at most 0 once the node has the property. */
    int32_t *found;
} analysis;

static int32_t children_needed(const analysis *a, const cria_grammar_node *node, property wanted)
{
    switch (node->kind) {
    case CRIA_NODE_EMPTY: return 0;
    case CRIA_NODE_BYTE:
        return wanted == OPTIONAL || (wanted == POSSIBLE && node->least > node->most);
    case CRIA_NODE_CUT:
    case CRIA_NODE_TOKEN:
    case CRIA_NODE_NOT_TOKEN: return wanted == OPTIONAL;
    case CRIA_NODE_SEQUENCE: return wanted == GROUNDED && !a->nodes[node->first].optional ? 1 : 2;
    case CRIA_NODE_CHOICE: return wanted == GROUNDED ? 2 : 1;
    case CRIA_NODE_REPEAT: return wanted == GROUNDED || node->least > 0;
    default: return 1;
    }
}

static void propagate(analysis *a, property wanted)
{
    int32_t n_found = 0;
    for (int32_t i = 0; i < a->count; i++)
        if ((a->missing[i] = children_needed(a, &a->nodes[i], wanted)) == 0)
            a->found[n_found++] = i;
    while (n_found > 0) {
        for (int32_t edge = a->first_edge[a->found[--n_found]]; edge; edge = a->next_edge[edge]) {
            const cria_grammar_node *parent = &a->nodes[edge / 2];
            if (wanted == GROUNDED && edge % 2 && children_needed(a, parent, wanted) == 1) continue;
            if (--a->missing[edge / 2] == 0) a->found[n_found++] = edge / 2;
        }
    }
}

static void link_edge(analysis *a, int32_t edge, int32_t child)
{
    a->next_edge[edge] = a->first_edge[child];
    a->first_edge[child] = edge;
}

/* Returns a left-recursive rule, or NULL. */
static const cria_grammar_node *analyse(analysis *a)
{
    for (int32_t i = 0; i < a->count; i++) {
        const cria_grammar_node *node = &a->nodes[i];
        if (node->kind >= CRIA_NODE_SEQUENCE) link_edge(a, 2 * i, node->first);
        if (node->kind == CRIA_NODE_SEQUENCE || node->kind == CRIA_NODE_CHOICE)
            link_edge(a, 2 * i + 1, node->second);
    }
    propagate(a, OPTIONAL);
    for (int32_t i = 0; i < a->count; i++) a->nodes[i].optional = a->missing[i] <= 0;
    propagate(a, POSSIBLE);
    for (int32_t i = 0; i < a->count; i++) a->nodes[i].possible = a->missing[i] <= 0;
    propagate(a, GROUNDED);

    int32_t at = 0;
    while (at < a->count && a->missing[at] <= 0) at++;
    if (at == a->count) return NULL;
    /* A walk as long as the graph is on the cycle itself. */
    for (int32_t steps = 0; steps < a->count || a->nodes[at].kind != CRIA_NODE_RULE; steps++)
        at = a->missing[a->nodes[at].first] > 0 ? a->nodes[at].first : a->nodes[at].second;
    return &a->nodes[at];
}

cria_status cria_grammar_finish(cria_grammar *grammar, int32_t root, cria_error *err)
{
    if (grammar->status == CRIA_BAD_INPUT)
        return cria_fail(err, CRIA_BAD_INPUT, "the grammar has over %d elements; shorten it",
                         CRIA_MAX_GRAMMAR_NODES);
    if (grammar->status != CRIA_OK || grammar->names.failed) return cria_fail_memory(err);
    const size_t count = grammar->count;
    int32_t *space = cria_alloc(5 * count, sizeof *space);
    if (!space) return cria_fail_memory(err);
    analysis a = {grammar->nodes, (int32_t)count,    space,
                  space + count,  space + 3 * count, space + 4 * count};
    const cria_grammar_node *rule = analyse(&a);
    cria_free(space);
    grammar->root = root;
    if (rule)
        return cria_fail(err, CRIA_BAD_INPUT,
                         "line %d: the rule `%.80s` is left-recursive; write it as a repetition",
                         rule->most, grammar->names.data + rule->least);
    if (!grammar->nodes[root].possible)
        return cria_fail(err, CRIA_BAD_INPUT,
                         "no text can satisfy it; look for a contradiction or endless recursion");
    return CRIA_OK;
}

void cria_grammar_free(cria_grammar *grammar)
{
    cria_free(grammar->nodes);
    cria_buffer_free(&grammar->names);
    *grammar = (cria_grammar){0};
}
