/* What the files of the cache share. */
#pragma once

#include "cache/sequence.h"

typedef struct cria_block_use {
    int references, kind;
} cria_block_use;

struct cria_cache {
    cria_backend *backend;
    int max_tokens, max_context;
    int64_t vocabulary; /* Ids below this have a row in every table that tokens index. */
    uint64_t layout;    /* A hash of what the bytes of a block mean. */
    uint64_t budget, used;
    size_t largest_block;   /* Of the kinds that are saved. */
    cria_block_use *blocks; /* Indexed by handle. */
    size_t block_capacity;
    uint64_t batch;    /* Counts batches, so that a sequence fed twice in one is noticed. */
    cria_span spans[]; /* [max_tokens], for the batch being run. */
};

/* Holds pages [first, end); every other entry is 0. */
typedef struct cria_page_table {
    cria_block *pages;
    size_t capacity;
    int first, end;
} cria_page_table;

struct cria_sequence {
    cria_cache *cache;
    cria_salt salt;
    int32_t *tokens;
    size_t token_capacity;
    int length;
    int under_way; /* Tokens past `length` that await a wait. The blocks are as after them. */
    int tentative; /* Tokens past `length` that await a commit. */
    cria_page_table tables[CRIA_PAGE_TABLES];
    cria_block fixed; /* An empty sequence holds none. */
    cria_block log;   /* Kept between tentative feeds. */
    uint64_t batch;   /* The last one that fed this sequence. */
};

/* Makes *block one that only the caller holds: a new one for 0, a copy if it is shared. Leaves it 0
 * for a kind that the plan does not need. */
cria_status cria_block_own(cria_cache *cache, int kind, cria_block *block, cria_error *err);
cria_block cria_block_share(cria_cache *cache, cria_block block); /* Both accept 0. */
void cria_block_release(cria_cache *cache, cria_block *block);

cria_status cria_cache_check_tokens(const cria_cache *cache, const int32_t *tokens, int count,
                                    cria_error *err);

/* The first page of a table that the token at `position` reads. */
int cria_first_page_read(const cria_cache *cache, int table, int position);

static inline int cria_pages_for(int length)
{
    return CRIA_CEIL_DIV(length, CRIA_PAGE_TOKENS);
}

/* Makes room in the token list and the page tables; takes no blocks. */
cria_status cria_sequence_reserve(cria_sequence *sequence, int length, cria_error *err);

/* Gives an empty sequence with enough room the first `length` tokens of `from`, and their pages. */
void cria_sequence_share_rows(cria_sequence *to, const cria_sequence *from, int length);

/* Sets the length, forgets tentative tokens, and releases the pages that are no longer of use. */
void cria_sequence_set_length(cria_sequence *sequence, int length);
