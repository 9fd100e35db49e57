#include "cache/block_files.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "base/folder.h"
#include "base/os/thread.h"
#include "base/writer.h"

static const char MAGIC[8] = "criablk", SUFFIX[] = ".state", DIGITS[] = "0123456789abcdef";
enum {
    VERSION = 1,
    NAME_DIGITS = 2 * sizeof(cria_key),
    LEFT_FREE = 256 << 20, /* A cache should not be what fills a disk. */
    SLACK_SHARE = 16,      /* The folder is measured again after writing 1/16 of its limit. */
};

typedef struct header {
    char magic[sizeof MAGIC];
    uint32_t version, reserved;
    uint64_t size, checksum;
    cria_key key;
} header;

struct cria_block_files {
    cria_block_files_options options;
    cria_path outer, folder; /* The one that was named, and ours inside it. */
    header *file;            /* Followed by the buffer. */
    size_t capacity;
    cria_thread thread;
    bool has_thread;

    /* The writing thread's own. */
    uint64_t allowance; /* Bytes that may be written before the folder is measured again. */
    bool failing;

    cria_mutex lock;
    cria_condition changed;
    bool busy, closing;
};

static cria_path path_of(const cria_block_files *files, const cria_key *key)
{
    cria_path out = files->folder;
    char *at = out.text + strlen(out.text);
    for (size_t i = 0; i < sizeof key->bytes; i++) {
        *at++ = DIGITS[key->bytes[i] >> 4];
        *at++ = DIGITS[key->bytes[i] & 15];
    }
    memcpy(at, SUFFIX, sizeof SUFFIX);
    return out;
}

/* A file is ours if its name begins as ours do, which covers what a killed writer may have left. */
static bool is_ours(const char *name)
{
    return strspn(name, DIGITS) == NAME_DIGITS &&
           strncmp(name + NAME_DIGITS, SUFFIX, strlen(SUFFIX)) == 0;
}

static cria_status make_room(cria_block_files *files, uint64_t size, cria_error *err)
{
    const uint64_t limit = files->options.limit;
    if (size > limit)
        return cria_fail(err, CRIA_IO, "one block of state is over its size limit; raise that");
    if (size > files->allowance) {
        const uint64_t allowance = CRIA_MAX(size, limit / SLACK_SHARE);
        uint64_t kept = limit - allowance;
        CRIA_TRY(cria_trim_folder(files->folder.text, is_ours, &kept, err));
        files->allowance = allowance;
    }
    if (cria_free_space(files->folder.text) < size + LEFT_FREE)
        return cria_fail(err, CRIA_IO, "the disk that holds %s is nearly full; free some space",
                         files->folder.text);
    files->allowance -= size;
    return CRIA_OK;
}

/* A folder that the user made keeps its permissions. The one inside it is always private. */
static cria_status make_folders(const cria_block_files *files, cria_error *err)
{
    if (!cria_path_inspect(files->outer.text).exists)
        CRIA_TRY(cria_make_private_folder(files->outer.text, err));
    return cria_make_private_folder(files->folder.text, err);
}

static cria_status write_file(cria_block_files *files, cria_error *err)
{
    header *file = files->file;
    const size_t size = sizeof *file + file->size;
    file->checksum = XXH3_64bits(file + 1, file->size);
    /* Deleting the folder is how a user clears the cache, even while it is in use. */
    CRIA_TRY(make_folders(files, err));
    CRIA_TRY(make_room(files, size, err));
    const cria_path path = path_of(files, &file->key);
    return cria_write_to(&(cria_destination){path.text, .private = true}, file, size, err);
}

/* Waits until `busy` is as wanted. Returns false if closing comes first. */
static bool await(cria_block_files *files, bool busy)
{
    cria_mutex_lock(&files->lock);
    while (files->busy != busy && !files->closing)
        cria_condition_wait(&files->changed, &files->lock);
    const bool reached = files->busy == busy;
    cria_mutex_unlock(&files->lock);
    return reached;
}

static void set_flag(cria_block_files *files, bool *flag, bool value)
{
    cria_mutex_lock(&files->lock);
    *flag = value;
    cria_condition_broadcast(&files->changed);
    cria_mutex_unlock(&files->lock);
}

static void *write_files(void *context)
{
    cria_block_files *files = context;
    while (await(files, true)) {
        cria_error err;
        const bool failed = write_file(files, &err) != CRIA_OK;
        if (failed && !files->failing) {
            cria_error_prefix(&err, "the disk cache is not being saved: ");
            files->options.notice(files->options.context, err.message);
        }
        files->failing = failed;
        set_flag(files, &files->busy, false);
        files->options.written(files->options.context);
    }
    return NULL;
}

cria_status cria_block_files_open(cria_block_files **out, const char *folder,
                                  const cria_block_files_options *options, size_t largest,
                                  cria_error *err)
{
    cria_block_files *files = *out = cria_alloc(1, sizeof *files);
    if (!files) return cria_fail_memory(err);
    files->options = *options;
    files->capacity = sizeof(header) + largest;
    cria_mutex_init(&files->lock);
    cria_condition_init(&files->changed);

    const size_t room = sizeof(cria_path) - NAME_DIGITS - sizeof SUFFIX;
    if ((size_t)snprintf(files->folder.text, room, "%s/blocks/", folder) >= room)
        return cria_fail(err, CRIA_IO, "the folder's name is too long; choose another");
    snprintf(files->outer.text, room, "%s", folder);
    CRIA_TRY(make_folders(files, err));
    files->file = cria_pages_alloc(files->capacity, false);
    if (!files->file) return cria_fail_memory(err);
    files->has_thread = cria_thread_start(&files->thread, write_files, files);
    if (files->has_thread) return CRIA_OK;
    return cria_fail(err, CRIA_NO_MEMORY, "cannot start a thread; raise the limit on processes");
}

void cria_block_files_close(cria_block_files *files)
{
    if (!files) return;
    set_flag(files, &files->closing, true);
    if (files->has_thread) cria_thread_join(&files->thread);
    cria_pages_free(files->file, files->capacity);
    cria_condition_destroy(&files->changed);
    cria_mutex_destroy(&files->lock);
    cria_free(files);
}

bool cria_block_files_has(cria_block_files *files, const cria_key *key)
{
    return cria_path_inspect(path_of(files, key).text).exists;
}

bool cria_block_files_touch(cria_block_files *files, const cria_key *key)
{
    return cria_file_touch(path_of(files, key).text);
}

void cria_block_files_remove(cria_block_files *files, const cria_key *key)
{
    await(files, false);
    cria_file_remove(path_of(files, key).text);
}

bool cria_block_files_busy(cria_block_files *files)
{
    cria_mutex_lock(&files->lock);
    const bool busy = files->busy;
    cria_mutex_unlock(&files->lock);
    return busy;
}

void *cria_block_files_buffer(cria_block_files *files)
{
    await(files, false);
    return files->file + 1;
}

void cria_block_files_write(cria_block_files *files, const cria_key *key, size_t size)
{
    *files->file = (header){.version = VERSION, .size = size, .key = *key};
    memcpy(files->file->magic, MAGIC, sizeof MAGIC);
    set_flag(files, &files->busy, true);
}

/* Why the file is not what was asked for, or NULL once it has been read into `into`. */
static const char *read_file(header *into, const cria_file *file, const cria_key *key, size_t size)
{
    if (file->size != sizeof *into + size) return "has the wrong size";
    if (cria_file_read(file, 0, into, file->size, NULL) != CRIA_OK) return "cannot be read";
    if (memcmp(into->magic, MAGIC, sizeof MAGIC) != 0) return "is not cria's";
    if (into->version != VERSION) return "comes from another version of cria";
    if (memcmp(&into->key, key, sizeof *key) != 0) return "is for another model or prompt";
    if (into->size != size || into->checksum != XXH3_64bits(into + 1, size)) return "is damaged";
    return NULL;
}

const void *cria_block_files_read(cria_block_files *files, const cria_key *key, size_t size)
{
    const void *buffer = cria_block_files_buffer(files);
    const cria_path name = path_of(files, key);
    const char *fault = "cannot be opened";
    cria_file file;
    if (cria_file_open(&file, name.text, NULL) == CRIA_OK)
        fault = read_file(files->file, &file, key, size);
    cria_file_close(&file);
    if (!fault) return buffer;
    if (!cria_path_inspect(name.text).exists) return NULL;

    cria_error notice;
    cria_error_set(&notice, "discarded a disk cache file that %s: %s", fault, name.text);
    files->options.notice(files->options.context, notice.message);
    cria_file_remove(name.text);
    return NULL;
}
