/* Byte-pair encoding of one word, in O(n log n): the best pair of neighbours merges, the leftmost
 * among equals, until none can. Best means the lowest merge rank, or the highest score. */
#include "token/internal.h"

typedef struct cria_pair {
    uint64_t order; /* The rank, above the position of the left symbol. */
    uint32_t size;  /* Of both symbols. If theirs no longer add up to it, the pair is stale. */
    int32_t id;
} cria_pair;

static void push(cria_merger *merger, cria_pair pair)
{
    cria_pair *heap = merger->heap;
    size_t at = merger->n_pairs++;
    for (; at > 0 && heap[(at - 1) / 2].order > pair.order; at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = pair;
}

static cria_pair pop(cria_merger *merger)
{
    cria_pair *heap = merger->heap;
    const size_t count = --merger->n_pairs;
    const cria_pair best = heap[0], last = heap[count];
    size_t at = 0;
    for (size_t child = 1; child < count; at = child, child = 2 * at + 1) {
        child += child + 1 < count && heap[child + 1].order < heap[child].order;
        if (last.order <= heap[child].order) break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return best;
}

/* Queues the symbol at `left` and the next one, if there is one and they can merge. */
static void queue_pair(cria_merger *merger, const cria_tokenizer *tokenizer, cria_text word,
                       uint32_t left)
{
    const uint32_t left_size = merger->symbols[left].size;
    if (left + left_size == word.size) return;
    const uint32_t size = left_size + merger->symbols[left + left_size].size;
    const int32_t id =
        cria_pieces_find(tokenizer, (cria_text){word.data + left, size}, CRIA_TOKEN_TEXT);
    if (id < 0) return;

    uint32_t rank = tokenizer->tokens[id].rank;
    if (tokenizer->merges) {
        while (rank != CRIA_NO_MERGE && tokenizer->merges[rank].left_size != left_size)
            rank = tokenizer->merges[rank].next;
        if (rank == CRIA_NO_MERGE) return;
    }
    push(merger, (cria_pair){(uint64_t)rank << 32 | left, size, id});
}

static cria_symbol first_symbol(const cria_tokenizer *tokenizer, const char *text, size_t size)
{
    size = tokenizer->splitter ? 0 : cria_character_size(text, size);
    if (size == 0) return (cria_symbol){.size = 1, .id = tokenizer->byte_ids[(uint8_t)*text]};
    const int32_t id = cria_pieces_find(tokenizer, (cria_text){text, size}, CRIA_TOKEN_TEXT);
    return (cria_symbol){.size = (uint32_t)size, .id = id};
}

bool cria_merger_run(cria_merger *merger, const cria_tokenizer *tokenizer, cria_text word)
{
    /* n - 1 pairs start in the heap, and each of at most n - 1 merges takes one and adds two. */
    if (!cria_grow(&merger->symbols, &merger->symbols_capacity, word.size, sizeof(cria_symbol)) ||
        !cria_grow(&merger->heap, &merger->heap_capacity, 2 * word.size, sizeof(cria_pair)))
        return false;

    cria_symbol *symbols = merger->symbols;
    for (uint32_t at = 0, previous = 0; at < word.size; previous = at, at += symbols[at].size) {
        symbols[at] = first_symbol(tokenizer, word.data + at, word.size - at);
        symbols[at].previous = previous;
        if (at > 0) queue_pair(merger, tokenizer, word, previous);
    }

    while (merger->n_pairs) {
        const cria_pair pair = pop(merger);
        const uint32_t left = (uint32_t)pair.order, right = left + symbols[left].size;
        const uint32_t end = left + pair.size;
        if (right == left || right >= end || right + symbols[right].size != end) continue;

        symbols[left].size = pair.size;
        symbols[left].id = pair.id;
        symbols[right].size = 0;
        if (end < word.size) symbols[end].previous = left;
        if (left > 0) queue_pair(merger, tokenizer, word, symbols[left].previous);
        queue_pair(merger, tokenizer, word, left);
    }
    return true;
}

void cria_merger_free(cria_merger *merger)
{
    cria_free(merger->symbols);
    cria_free(merger->heap);
}
