/* What can be done to a sequence between batches. */
#include "cache/internal.h"

#include <assert.h>
#include <string.h>

cria_status cria_sequence_new(cria_sequence **out, cria_cache *cache, cria_error *err)
{
    *out = cria_alloc(1, sizeof **out);
    if (!*out) return cria_fail_memory(err);
    (*out)->cache = cache;
    return CRIA_OK;
}

void cria_sequence_free(cria_sequence *sequence)
{
    if (!sequence) return;
    cria_sequence_truncate(sequence, 0);
    for (int t = 0; t < CRIA_PAGE_TABLES; t++) cria_free(sequence->tables[t].pages);
    cria_free(sequence->tokens);
    cria_free(sequence);
}

int cria_sequence_length(const cria_sequence *sequence)
{
    return sequence->length;
}

int cria_sequence_fed(const cria_sequence *sequence)
{
    return sequence->length + sequence->under_way;
}

cria_history cria_sequence_history(const cria_sequence *sequence)
{
    return (cria_history){sequence->salt, sequence->tokens, sequence->length};
}

cria_status cria_sequence_reserve(cria_sequence *sequence, int length, cria_error *err)
{
    bool ok = cria_grow(&sequence->tokens, &sequence->token_capacity, (size_t)length,
                        sizeof *sequence->tokens);
    for (int t = 0; ok && t < sequence->cache->backend->geometry.n_tables; t++) {
        cria_page_table *table = &sequence->tables[t];
        ok = cria_grow(&table->pages, &table->capacity, (size_t)cria_pages_for(length),
                       sizeof *table->pages);
    }
    return ok ? CRIA_OK : cria_fail_memory(err);
}

/* A window keeps what its last token read, one row more than the next token needs, so that the last
 * token can be run again for its logits. */
static int first_page_kept(const cria_sequence *sequence, int table, int length)
{
    if (length == 0) return 0;
    const int read = cria_first_page_read(sequence->cache, table, length - 1);
    return CRIA_MAX(read, sequence->tables[table].first);
}

void cria_sequence_set_length(cria_sequence *sequence, int length)
{
    cria_cache *cache = sequence->cache;
    const int fed = length + sequence->under_way;
    for (int t = 0; t < cache->backend->geometry.n_tables; t++) {
        cria_page_table *table = &sequence->tables[t];
        const int first = first_page_kept(sequence, t, length), end = cria_pages_for(fed);
        for (int i = table->first; i < first; i++) cria_block_release(cache, &table->pages[i]);
        for (int i = end; i < table->end; i++) cria_block_release(cache, &table->pages[i]);
        table->first = first;
        table->end = end;
    }
    if (fed == 0) {
        cria_block_release(cache, &sequence->fixed);
        cria_block_release(cache, &sequence->log);
    }
    sequence->length = length;
    sequence->tentative = 0;
}

void cria_sequence_commit(cria_sequence *sequence, int count)
{
    assert(count >= 0 && count <= sequence->tentative);
    cria_backend *backend = sequence->cache->backend;
    if (count > 0 && sequence->fixed)
        backend->calls->replay(backend, sequence->fixed, sequence->log, count);
    cria_sequence_set_length(sequence, sequence->length + count);
}

bool cria_sequence_drop_log(cria_sequence *sequence)
{
    const bool held = sequence->log != 0;
    cria_block_release(sequence->cache, &sequence->log);
    sequence->tentative = 0;
    return held;
}

bool cria_sequence_reaches(const cria_sequence *sequence, int length)
{
    if (length == 0 || (length == sequence->length && !sequence->under_way)) return true;
    if (length < 0 || length > sequence->length || sequence->fixed) return false;
    for (int t = 0; t < sequence->cache->backend->geometry.n_tables; t++)
        if (cria_first_page_read(sequence->cache, t, length) < sequence->tables[t].first)
            return false;
    return true;
}

void cria_sequence_truncate(cria_sequence *sequence, int length)
{
    assert(cria_sequence_reaches(sequence, length));
    sequence->under_way = 0;
    cria_sequence_set_length(sequence, length);
}

void cria_sequence_share_rows(cria_sequence *to, const cria_sequence *from, int length)
{
    if (length == 0) return;
    memcpy(to->tokens, from->tokens, (size_t)length * sizeof *to->tokens);
    to->length = length;
    for (int t = 0; t < to->cache->backend->geometry.n_tables; t++) {
        cria_page_table *table = &to->tables[t];
        table->first = first_page_kept(from, t, length);
        table->end = cria_pages_for(length);
        for (int i = table->first; i < table->end; i++)
            table->pages[i] = cria_block_share(to->cache, from->tables[t].pages[i]);
    }
}

cria_status cria_sequence_fork(cria_sequence **out, const cria_sequence *from, int length,
                               cria_error *err)
{
    assert(cria_sequence_reaches(from, length));
    CRIA_TRY(cria_sequence_new(out, from->cache, err));
    cria_sequence *fork = *out;
    fork->salt = from->salt;
    if (length == 0) return CRIA_OK;
    fork->fixed = cria_block_share(from->cache, from->fixed);
    cria_status status = cria_sequence_reserve(fork, length, err);
    /* A commit overwrites the fixed state and cannot fail, so it must find that state unshared. */
    if (status == CRIA_OK && from->tentative)
        status = cria_block_own(from->cache, CRIA_BLOCK_FIXED, &fork->fixed, err);
    if (status == CRIA_OK) {
        cria_sequence_share_rows(fork, from, length);
    } else {
        cria_sequence_free(fork);
        *out = NULL;
    }
    return status;
}
