#include "cache/prefix.h"

#include <limits.h>

#include "cache/internal.h"

/* Entries can share all of their blocks, so the budget alone would not bound their number. */
enum { MOST_ENTRIES = 1024 };

typedef struct entry {
    cria_sequence *sequence; /* NULL in a free slot, and in the root. */
    struct entry *parent, *child, *sibling;
    uint64_t used;
    int progress;
} entry;

struct cria_prefixes {
    cria_cache *cache;
    entry root, entries[MOST_ENTRIES];
    int count;
    uint64_t clock;
};

cria_status cria_prefixes_open(cria_prefixes **out, cria_cache *cache, cria_error *err)
{
    *out = cria_alloc(1, sizeof **out);
    if (!*out) return cria_fail_memory(err);
    (*out)->cache = cache;
    return CRIA_OK;
}

void cria_prefixes_close(cria_prefixes *tree)
{
    if (!tree) return;
    for (int i = 0; i < MOST_ENTRIES; i++) cria_sequence_free(tree->entries[i].sequence);
    cria_free(tree);
}

int cria_prefixes_count(const cria_prefixes *tree)
{
    return tree->count;
}

static int length_of(const entry *node)
{
    return node->sequence ? cria_sequence_length(node->sequence) : 0;
}

/* How far a node agrees with a history that its parent is known to begin. */
static int agreement(const entry *node, cria_history history)
{
    return cria_history_common(cria_sequence_history(node->sequence), history,
                               length_of(node->parent));
}

/* The longest entry that begins the history, or the root. */
static entry *descend(cria_prefixes *tree, cria_history history)
{
    entry *found = &tree->root;
    for (entry *node = found->child; node;) {
        if (agreement(node, history) < length_of(node)) {
            node = node->sibling;
        } else {
            found = node;
            node = node->child;
        }
    }
    return found;
}

static void attach(entry *node, entry *parent)
{
    node->parent = parent;
    node->sibling = parent->child;
    parent->child = node;
}

static void detach(entry *node)
{
    entry **link = &node->parent->child;
    while (*link != node) link = &(*link)->sibling;
    *link = node->sibling;
}

static void drop(cria_prefixes *tree, entry *node)
{
    detach(node);
    for (entry *child = node->child, *next; child; child = next) {
        next = child->sibling;
        attach(child, node->parent);
    }
    cria_sequence_free(node->sequence);
    *node = (entry){0};
    tree->count--;
}

static void renew(cria_prefixes *tree, entry *node)
{
    node->used = ++tree->clock;
    node->progress = 0;
}

/* Also renews the ancestors that other chats are likely to start from: the first, which is usually
 * the system prompt, and those where chats have branched. The rest of a long chat may age out. */
static void touch(cria_prefixes *tree, entry *node)
{
    for (entry *above = node->parent; above && above->parent; above = above->parent)
        if (above->parent == &tree->root || above->child->sibling) renew(tree, above);
    renew(tree, node);
}

cria_prefix_hit cria_prefixes_find(cria_prefixes *tree, cria_history history)
{
    entry *const base = descend(tree, history), *best = base;
    cria_prefix_hit hit = {.length = length_of(base), .matched = length_of(base)};
    /* A child may agree with the history for a while, and be able to rewind to there. */
    for (entry *node = base->child; node; node = node->sibling) {
        const int same = agreement(node, history);
        if (same >= hit.matched) {
            hit.matched = same;
            hit.diverged = same < history.count;
        }
        if (same > hit.length && cria_sequence_reaches(node->sequence, same)) {
            hit.length = same;
            best = node;
        }
    }
    touch(tree, best);
    hit.sequence = best->sequence;
    return hit;
}

cria_status cria_prefixes_resume(cria_sequence **out, cria_prefix_hit *found, cria_prefixes *tree,
                                 cria_history history, cria_error *err)
{
    const cria_prefix_hit hit = cria_prefixes_find(tree, history);
    if (found) *found = hit;
    if (hit.sequence) return cria_sequence_fork(out, hit.sequence, hit.length, err);
    CRIA_TRY(cria_sequence_new(out, tree->cache, err));
    (*out)->salt = history.salt;
    return CRIA_OK;
}

void cria_prefixes_keep(cria_prefixes *tree, cria_sequence *sequence)
{
    if (!sequence) return;
    const cria_history history = cria_sequence_history(sequence);
    const int length = history.count;
    if (length == 0 || cria_prefixes_find(tree, history).length == length) {
        cria_sequence_free(sequence);
        return;
    }
    if (tree->count == MOST_ENTRIES) cria_prefixes_evict(tree);
    entry *node = tree->entries, *parent = descend(tree, history);
    while (node->sequence) node++;
    node->sequence = sequence;
    tree->count++;

    for (entry *child = parent->child, *next; child; child = next) {
        next = child->sibling;
        if (agreement(child, history) < length) continue;
        detach(child);
        attach(child, node);
    }
    attach(node, parent);
    if (parent->sequence && cria_cache_rewinds(tree->cache)) drop(tree, parent);
    touch(tree, node);
}

static entry *pick(cria_prefixes *tree, int least, bool newest)
{
    entry *best = NULL;
    for (entry *node = tree->entries; node < tree->entries + MOST_ENTRIES; node++)
        if (node->sequence && node->progress >= least &&
            (!best || (node->used > best->used) == newest))
            best = node;
    return best;
}

bool cria_prefixes_evict(cria_prefixes *tree)
{
    entry *oldest = pick(tree, INT_MIN, false);
    if (oldest) drop(tree, oldest);
    return oldest != NULL;
}

const cria_sequence *cria_prefixes_pick(cria_prefixes *tree, int least, bool newest, int **progress)
{
    entry *found = pick(tree, least, newest);
    if (!found) return NULL;
    *progress = &found->progress;
    return found->sequence;
}

void cria_prefixes_discard(cria_prefixes *tree, cria_history history)
{
    for (entry *node; (node = descend(tree, history))->sequence;) drop(tree, node);
}
