/* Finds which of a set of strings begin a text. */
#pragma once

#include "base/buffer.h"

typedef struct cria_trie_node {
    uint32_t child, sibling; /* 0 for none. */
    int32_t value;           /* Of the string that ends here, or -1. */
    char byte;
} cria_trie_node;

/* Starts as {0}. Node 0 is not used. */
typedef struct cria_trie {
    uint32_t roots[256];
    cria_trie_node *nodes;
    size_t last, capacity;
} cria_trie;

/* Ignores an empty string, and keeps a repeated one's first value. False when memory runs out. */
bool cria_trie_add(cria_trie *trie, cria_text string, int32_t value);
void cria_trie_free(cria_trie *trie);

/* The node that `byte` leads to from `node`, or 0. A walk starts at 0. */
static inline uint32_t cria_trie_step(const cria_trie *trie, uint32_t node, char byte)
{
    if (!node) return trie->roots[(uint8_t)byte];
    node = trie->nodes[node].child;
    while (node && trie->nodes[node].byte != byte) node = trie->nodes[node].sibling;
    return node;
}
