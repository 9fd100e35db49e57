#include "cache/disk_cache.h"

#include <openssl/sha.h>
#include <string.h>

#include "base/os/clock.h"
#include "cache/internal.h"

enum {
    WORTH_READING = 32,   /* Fewer tokens are about as quickly computed. */
    WORTH_WRITING = 1024, /* New tokens that are saved even over the quota. */
    QUOTA_SHARE = 4,      /* The quota is at most a quarter of the limit, */
    QUOTA_SECONDS = 3600, /* and takes this long to refill. */
    BUFFER_SHARE = 3,     /* The buffer may take a third of the memory for state. */
};
enum { PAGE_LINK = -1, SALT_LINK = -2 }; /* Hashed where a block's key has its kind. */

struct cria_disk_cache {
    cria_cache *cache;
    cria_block_files *files;
    cria_block_files_options options;
    double quota, quota_at; /* Bytes that may be written, as of that time. */
    bool overflowed;
    cria_key identity;
    /* For the history in hand: chain[i] hashes the identity, its salt and its first i pages. */
    const int32_t *tokens;
    cria_key chain[];
};

cria_status cria_disk_cache_open(cria_disk_cache **out, cria_cache *cache, const cria_key *identity,
                                 const char *folder, const cria_block_files_options *options,
                                 cria_error *err)
{
    *out = NULL;
    if (cache->largest_block > cache->budget / BUFFER_SHARE)
        return cria_fail(err, CRIA_NO_MEMORY, "there is no memory for its buffer; raise --memory");
    const size_t links = (size_t)cache->max_context / CRIA_PAGE_TOKENS + 1;
    cria_disk_cache *disk = cria_alloc(1, sizeof *disk + links * sizeof(cria_key));
    if (!disk) return cria_fail_memory(err);
    const cria_status status =
        cria_block_files_open(&disk->files, folder, options, cache->largest_block, err);
    if (status != CRIA_OK) {
        cria_disk_cache_close(disk);
        return status;
    }
    disk->cache = cache;
    disk->options = *options;
    disk->identity = *identity;
    cria_disk_cache_reset_quota(disk);
    cache->budget -= cache->largest_block;
    *out = disk;
    return CRIA_OK;
}

void cria_disk_cache_close(cria_disk_cache *disk)
{
    if (disk) cria_block_files_close(disk->files);
    cria_free(disk);
}

/* The hash of `before`, `kind`, and at most a page of ids. */
static cria_key hash_link(cria_key before, int32_t kind, const void *ids, size_t size)
{
    struct {
        cria_key before;
        int32_t kind, ids[CRIA_PAGE_TOKENS];
    } input = {.before = before, .kind = kind};
    memcpy(input.ids, ids, size);
    cria_key key;
    SHA256((const uint8_t *)&input, sizeof input - sizeof input.ids + size, key.bytes);
    return key;
}

/* One of the blocks that make up the state after some number of tokens. */
typedef struct part {
    int kind, page;
    int end; /* How many tokens it depends on. */
} part;

static cria_key key_of(const cria_disk_cache *disk, part p)
{
    const int start = p.page * CRIA_PAGE_TOKENS;
    return hash_link(disk->chain[p.page], p.kind, disk->tokens + start,
                     (size_t)(p.end - start) * sizeof *disk->tokens);
}

static void take_history(cria_disk_cache *disk, cria_history history)
{
    disk->tokens = history.tokens;
    disk->chain[0] = disk->identity;
    if (!cria_same_salt(history.salt, (cria_salt){0}))
        disk->chain[0] = hash_link(disk->identity, SALT_LINK, &history.salt, sizeof history.salt);
    for (int page = 0; page < history.count / CRIA_PAGE_TOKENS; page++)
        disk->chain[page + 1] =
            key_of(disk, (part){PAGE_LINK, page, (page + 1) * CRIA_PAGE_TOKENS});
}

/* Finds the first part of the state after `length` tokens whose number is at least *next, and moves
 * *next past it. Later pages come first: the first pages, which more prompts share, are then the
 * last to be used and the last to be evicted. */
static bool next_part(const cria_cache *cache, int length, int *next, part *out)
{
    enum { KINDS = CRIA_BLOCK_FIXED + 1 };
    const int last = cria_pages_for(length) - 1;
    while (*next / KINDS <= last) {
        const int kind = *next % KINDS, page = last - *next / KINDS;
        ++*next;
        if (!cache->backend->geometry.block_size[kind]) continue;
        if (page < (kind == CRIA_BLOCK_FIXED ? last : cria_first_page_read(cache, kind, length)))
            continue;
        *out = (part){kind, page, CRIA_MIN(length, (page + 1) * CRIA_PAGE_TOKENS)};
        return true;
    }
    return false;
}

static cria_block *block_of(const cria_sequence *sequence, part p)
{
    if (p.kind == CRIA_BLOCK_FIXED) return (cria_block *)&sequence->fixed;
    return &sequence->tables[p.kind].pages[p.page];
}

/* A recurrent model's state is large, and every turn of a chat leaves several copies. Were all of
 * them written, a busy agent could wear out an SSD within a year. */
static bool has_quota(cria_disk_cache *disk)
{
    const double now = cria_clock(), most = (double)disk->options.limit / QUOTA_SHARE;
    disk->quota += (now - disk->quota_at) * most / QUOTA_SECONDS;
    disk->quota = CRIA_MAX(CRIA_MIN(disk->quota, most), -most);
    disk->quota_at = now;
    return disk->quota > 0;
}

void cria_disk_cache_reset_quota(cria_disk_cache *disk)
{
    disk->quota = (double)disk->options.limit / QUOTA_SHARE;
    disk->quota_at = cria_clock();
}

static bool adds_little(cria_disk_cache *disk, cria_history history)
{
    const int length = history.count;
    const int found = cria_disk_cache_find(disk, history, CRIA_MAX(length - WORTH_WRITING, 0));
    return found < length && length - found < WORTH_WRITING;
}

/* Of a sequence that is over the limit, the first pages are still of use if it can rewind. */
static int length_that_fits(cria_disk_cache *disk, int length)
{
    const cria_cache *cache = disk->cache;
    if (cria_cache_footprint(cache, length) <= disk->options.limit) return length;
    if (!disk->overflowed) {
        cria_error line;
        cria_error_set(&line,
                       "the state of %d tokens is more than the disk cache may hold; raise "
                       "--cache-dir-size",
                       length);
        disk->options.notice(disk->options.context, line.message);
    }
    disk->overflowed = true;
    if (!cria_cache_rewinds(cache)) return 0;
    return (int)(disk->options.limit / cria_cache_footprint(cache, 1) * 3 / 4) * CRIA_PAGE_TOKENS;
}

bool cria_disk_cache_busy(cria_disk_cache *disk)
{
    return cria_block_files_busy(disk->files);
}

void cria_disk_cache_save(cria_disk_cache *disk, const cria_sequence *sequence, int *progress)
{
    void *buffer = cria_block_files_buffer(disk->files);
    cria_backend *backend = disk->cache->backend;
    const int length = length_that_fits(disk, sequence->length);
    const cria_history history = cria_history_first(cria_sequence_history(sequence), length);
    if (*progress == 0 && !has_quota(disk) && adds_little(disk, history)) {
        *progress = CRIA_SAVE_DEFERRED;
        return;
    }
    take_history(disk, history);
    for (part p; length >= WORTH_READING && next_part(disk->cache, length, progress, &p);) {
        const cria_key key = key_of(disk, p);
        if (cria_block_files_touch(disk->files, &key)) continue;
        backend->calls->block_export(backend, *block_of(sequence, p), buffer);
        if (backend->lost) break;
        cria_block_files_write(disk->files, &key, backend->geometry.block_size[p.kind]);
        disk->quota -= (double)backend->geometry.block_size[p.kind];
        return;
    }
    *progress = CRIA_SAVE_DONE;
}

void cria_disk_cache_discard(cria_disk_cache *disk, cria_history history)
{
    history.count = CRIA_MIN(history.count, disk->cache->max_context);
    take_history(disk, history);
    for (int end = 1; end <= history.count; end++)
        for (int kind = 0; kind <= CRIA_BLOCK_FIXED; kind++) {
            if (!disk->cache->backend->geometry.block_size[kind]) continue;
            const cria_key key = key_of(disk, (part){kind, cria_pages_for(end) - 1, end});
            cria_block_files_remove(disk->files, &key);
        }
}

static bool has_part(cria_disk_cache *disk, part p)
{
    const cria_key key = key_of(disk, p);
    return cria_block_files_has(disk->files, &key);
}

/* No state reaches the end of the first page that is missing from a table without a horizon. */
static int furthest_possible(cria_disk_cache *disk, int count)
{
    const cria_geometry *geometry = &disk->cache->backend->geometry;
    for (int t = 0; t < geometry->n_tables; t++) {
        if (geometry->horizon[t] || !geometry->block_size[t]) continue;
        for (int page = 0, end = CRIA_PAGE_TOKENS; end <= count; page++, end += CRIA_PAGE_TOKENS)
            if (!has_part(disk, (part){t, page, end})) count = end - 1;
    }
    return count;
}

/* At worst this asks for one file per token that would otherwise have to be computed. */
int cria_disk_cache_find(cria_disk_cache *disk, cria_history history, int known)
{
    const int least = known + WORTH_READING;
    if (history.count < least) return 0;
    take_history(disk, history);
    for (int length = furthest_possible(disk, history.count); length >= least; length--) {
        bool whole = true;
        part p;
        for (int next = 0; whole && next_part(disk->cache, length, &next, &p);)
            whole = has_part(disk, p);
        if (whole) return length;
    }
    return 0;
}

/* Takes all the memory that the sequence needs, before anything is read. Afterwards, the blocks
 * that it alone holds are the ones to fill. */
static cria_status take_blocks(cria_sequence *sequence, cria_history history,
                               const cria_sequence *like)
{
    cria_cache *cache = sequence->cache;
    const int length = history.count;
    CRIA_TRY(cria_sequence_reserve(sequence, length, NULL));
    memcpy(sequence->tokens, history.tokens, (size_t)length * sizeof *history.tokens);
    sequence->salt = history.salt;
    sequence->length = length;
    for (int t = 0; t < cache->backend->geometry.n_tables; t++) {
        sequence->tables[t].first = cria_first_page_read(cache, t, length);
        sequence->tables[t].end = cria_pages_for(length);
    }
    const int same = like ? cria_history_common(history, cria_sequence_history(like), 0) : 0;
    part p;
    for (int next = 0; next_part(cache, length, &next, &p);) {
        cria_block *block = block_of(sequence, p);
        if (like && p.kind != CRIA_BLOCK_FIXED && p.end <= same)
            *block = cria_block_share(cache, *block_of(like, p));
        if (!*block) CRIA_TRY(cria_block_own(cache, p.kind, block, NULL));
    }
    return CRIA_OK;
}

/* Goes on after a bad file, so that all of them are discarded at once. */
static cria_status fill(cria_disk_cache *disk, cria_sequence *sequence)
{
    cria_backend *backend = disk->cache->backend;
    cria_status status = CRIA_OK;
    take_history(disk, cria_sequence_history(sequence));
    part p;
    for (int next = 0; next_part(disk->cache, sequence->length, &next, &p);) {
        const cria_block block = *block_of(sequence, p);
        if (disk->cache->blocks[block].references > 1) continue;
        const cria_key key = key_of(disk, p);
        const void *bytes =
            cria_block_files_read(disk->files, &key, backend->geometry.block_size[p.kind]);
        if (bytes) backend->calls->block_import(backend, block, bytes);
        else status = CRIA_IO;
    }
    return status;
}

cria_status cria_disk_cache_load(cria_sequence **out, cria_disk_cache *disk, cria_history history,
                                 const cria_sequence *like)
{
    CRIA_TRY(cria_sequence_new(out, disk->cache, NULL));
    cria_status status = take_blocks(*out, history, like);
    if (status == CRIA_OK) status = fill(disk, *out);
    if (status != CRIA_OK) {
        cria_sequence_free(*out);
        *out = NULL;
    }
    return status;
}
