#include "token/trie.h"

#include "base/memory.h"

bool cria_trie_add(cria_trie *trie, cria_text string, int32_t value)
{
    if (!cria_grow(&trie->nodes, &trie->capacity, trie->last + 1 + string.size,
                   sizeof *trie->nodes))
        return false;

    uint32_t node = 0;
    for (size_t i = 0; i < string.size; i++) {
        const char byte = string.data[i];
        uint32_t next = cria_trie_step(trie, node, byte);
        if (!next) {
            uint32_t *first = node ? &trie->nodes[node].child : &trie->roots[(uint8_t)byte];
            next = (uint32_t)++trie->last;
            trie->nodes[next] = (cria_trie_node){.sibling = *first, .value = -1, .byte = byte};
            *first = next;
        }
        node = next;
    }
    if (node && trie->nodes[node].value < 0) trie->nodes[node].value = value;
    return true;
}

void cria_trie_free(cria_trie *trie)
{
    cria_free(trie->nodes);
}
