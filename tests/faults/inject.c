#include "inject.h"

#include <dirent.h>
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <jansson.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>
#include <xxhash.h>

enum { MEMORY, FILES, FRAMES = 11, DESCRIPTORS = 32, MOST_OPERATIONS = 1 << 16 };

static fault planned;
static atomic_bool active, fired, kept_a_file;
static atomic_long operations, blocks, pages;
static _Thread_local bool parsing;
static void *stack[FRAMES];
static int stack_depth;
static uint64_t places[MOST_OPERATIONS]; /* A hash of each operation's stack, with no fault. */

static uint64_t place(void)
{
    void *frames[FRAMES];
    return XXH3_64bits(frames, sizeof *frames * (size_t)backtrace(frames, FRAMES));
}

static bool fails(int kind, int reason)
{
    if (!active || parsing || planned.files != (kind == FILES)) return false;
    const long number = ++operations;
    if (!planned.number) {
        if (number < MOST_OPERATIONS) places[number] = place();
        return false;
    }
    if (number < planned.number || (number > planned.number && !planned.persistent)) return false;
    if (number == planned.number) stack_depth = backtrace(stack, FRAMES);
    fired = true;
    errno = reason;
    return true;
}

static void *counted(void *block)
{
    blocks += block != NULL;
    return block;
}

static long pages_in(size_t size)
{
    const long page = sysconf(_SC_PAGESIZE);
    return ((long)size + page - 1) / page;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,bugprone-macro-parentheses,cert-dcl*) */
#define WRAP(type, name, parameters)                                                               \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters

#define FAIL(type, name, parameters, arguments, kind, reason, failure)                             \
    WRAP(type, name, parameters)                                                                   \
    {                                                                                              \
        return fails(kind, reason) ? failure : __real_##name arguments;                            \
    }

// clang-format off
FAIL(FILE *, fdopen, (int fd, const char *mode), (fd, mode), MEMORY, ENOMEM, NULL)
FAIL(int, pthread_create, (pthread_t *t, const pthread_attr_t *how, void *run(void *), void *data),
     (t, how, run, data), MEMORY, EAGAIN, EAGAIN)
FAIL(int, open, (const char *path, int flags, mode_t mode), (path, flags, mode), FILES, EMFILE, -1)
FAIL(FILE *, fopen, (const char *path, const char *mode), (path, mode), FILES, EMFILE, NULL)
FAIL(ssize_t, read, (int fd, void *out, size_t size), (fd, out, size), FILES, EIO, -1)
FAIL(ssize_t, pread, (int fd, void *out, size_t size, off_t at), (fd, out, size, at), FILES, EIO, -1)
FAIL(int, fflush, (FILE *file), (file), FILES, ENOSPC, EOF)
FAIL(int, stat, (const char *path, struct stat *out), (path, out), FILES, EIO, -1)
FAIL(int, fstat, (int fd, struct stat *out), (fd, out), FILES, EIO, -1)
FAIL(int, statvfs, (const char *path, struct statvfs *out), (path, out), FILES, EIO, -1)
FAIL(int, linkat, (int a, const char *from, int b, const char *to, int flags),
     (a, from, b, to, flags), FILES, ENOSPC, -1)
FAIL(int, rename, (const char *from, const char *to), (from, to), FILES, ENOSPC, -1)
FAIL(int, mkdir, (const char *path, mode_t mode), (path, mode), FILES, ENOSPC, -1)
FAIL(int, chmod, (const char *path, mode_t mode), (path, mode), FILES, EIO, -1)
FAIL(int, flock, (int fd, int how), (fd, how), FILES, EIO, -1)
FAIL(int, utimensat, (int fd, const char *path, const struct timespec *times, int flags),
     (fd, path, times, flags), FILES, EIO, -1)
// clang-format on

WRAP(void *, calloc, (size_t count, size_t size))
{
    return fails(MEMORY, ENOMEM) ? NULL : counted(__real_calloc(count, size));
}

WRAP(void *, realloc, (void *block, size_t size))
{
    if (fails(MEMORY, ENOMEM)) return NULL;
    return block ? __real_realloc(block, size) : counted(__real_realloc(NULL, size));
}

WRAP(void, free, (void *block))
{
    blocks -= block != NULL;
    __real_free(block);
}

WRAP(void *, mmap, (void *at, size_t size, int access, int flags, int fd, off_t offset))
{
    if (fd < 0 ? fails(MEMORY, ENOMEM) : fails(FILES, ENODEV)) return MAP_FAILED;
    void *mapped = __real_mmap(at, size, access, flags, fd, offset);
    if (mapped != MAP_FAILED && !(flags & MAP_FIXED)) pages += pages_in(size);
    return mapped;
}

WRAP(int, munmap, (void *at, size_t size))
{
    pages -= pages_in(size);
    return __real_munmap(at, size);
}

/* A disk fills in the middle of a write. */
WRAP(size_t, fwrite, (const void *items, size_t size, size_t count, FILE *file))
{
    if (!fails(FILES, ENOSPC)) return __real_fwrite(items, size, count, file);
    const size_t written = __real_fwrite(items, size, count / 2, file);
    errno = ENOSPC;
    return written;
}

/* Nothing here outlives the test, so there is no need to wait for the disk. */
WRAP(int, fsync, (int fd))
{
    (void)fd;
    return fails(FILES, EIO) ? -1 : 0;
}

WRAP(int, unlink, (const char *path))
{
    if (!fails(FILES, EIO)) return __real_unlink(path);
    kept_a_file = true;
    return -1;
}

WRAP(char *, realpath, (const char *path, char *out))
{
    if (fails(FILES, EIO)) return NULL;
    return out ? __real_realpath(path, out) : counted(__real_realpath(path, NULL));
}

WRAP(int, scandir, (const char *path, struct dirent ***out, void *keep, void *compare))
{
    const int count = fails(FILES, EIO) ? -1 : __real_scandir(path, out, keep, compare);
    if (count >= 0) blocks += count + (*out != NULL);
    return count;
}

/* jansson's lexer does not check its own buffer's growth, so a parse fails only as a whole, in the
 * way that it does for any other allocation: with errno set, and no message. */
WRAP(json_t *, json_load_callback,
     (json_load_callback_t feed, void *text, size_t flags, json_error_t *problem))
{
    if (fails(MEMORY, ENOMEM)) {
        if (problem) *problem = (json_error_t){.line = -1, .column = -1};
        return NULL;
    }
    parsing = true;
    json_t *value = __real_json_load_callback(feed, text, flags, problem);
    parsing = false;
    return value;
}

static void *allocate_for_jansson(size_t size)
{
    return __wrap_realloc(NULL, size);
}

__attribute__((constructor)) static void hook_jansson(void)
{
    json_set_alloc_funcs(allocate_for_jansson, __wrap_free);
}
/* NOLINTEND(bugprone-reserved-identifier,bugprone-macro-parentheses,cert-dcl*) */

void fault_plan(fault next)
{
    planned = next;
    operations = stack_depth = 0;
    fired = kept_a_file = false;
}

void fault_begin(void)
{
    active = true;
}

void fault_end(void)
{
    active = false;
}

bool fault_repeats(long number)
{
    for (long earlier = 1; earlier < number && number < MOST_OPERATIONS; earlier++)
        if (places[number] && places[earlier] == places[number]) return true;
    return false;
}

bool fault_fired(void)
{
    return fired;
}

bool fault_kept_a_file(void)
{
    return kept_a_file;
}

void fault_describe(void)
{
    dprintf(STDERR_FILENO, "with %s %ld failing %s, in:\n",
            planned.files ? "file operation" : "allocation", planned.number,
            planned.persistent ? "for good" : "once");
    backtrace_symbols_fd(stack, stack_depth, STDERR_FILENO);
}

holdings fault_holdings(void)
{
    holdings now = {blocks, pages};
    for (int fd = 0; fd < DESCRIPTORS; fd++) now.descriptors += fcntl(fd, F_GETFD) >= 0;
    return now;
}
