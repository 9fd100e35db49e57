#include "base/folder.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

typedef struct listing {
    cria_arena *arena;
    const char **names;
    size_t count, capacity;
    bool failed;
} listing;

static void add_name(void *context, const char *name)
{
    listing *l = context;
    if (name[0] == '.' || l->failed) return;
    l->failed = !cria_grow(&l->names, &l->capacity, l->count + 1, sizeof *l->names) ||
                !(l->names[l->count++] = cria_arena_strndup(l->arena, name, strlen(name)));
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

cria_status cria_list_folder(const char *folder, cria_arena *arena, const char ***names,
                             size_t *count, cria_error *err)
{
    listing l = {arena};
    if (!cria_os_list(folder, add_name, &l))
        return cria_fail_errno(err, "cannot list the folder %s", folder);
    *names = l.failed ? NULL : cria_arena_alloc(arena, l.count, sizeof **names);
    for (size_t i = 0; *names && i < l.count; i++) (*names)[i] = l.names[i];
    cria_free(l.names);
    if (!*names) return cria_fail_memory(err);
    qsort(*names, *count = l.count, sizeof **names, compare_names);
    return CRIA_OK;
}

typedef struct listed {
    const char *name;
    uint64_t size;
    int64_t used;
} listed;

static int newest_first(const void *left, const void *right)
{
    const listed *a = left, *b = right;
    return (a->used < b->used) - (a->used > b->used);
}

static cria_status trim(const char *folder, bool (*is_ours)(const char *name), uint64_t *bytes,
                        cria_arena *arena, cria_error *err)
{
    const char **names;
    size_t n_names, count = 0;
    CRIA_TRY(cria_list_folder(folder, arena, &names, &n_names, err));
    listed *list = cria_arena_alloc(arena, n_names, sizeof *list);
    if (!list) return cria_fail_memory(err);
    for (size_t i = 0; i < n_names; i++) {
        if (!is_ours(names[i])) continue;
        const cria_path_info info =
            cria_path_inspect(cria_path_printf("%s/%s", folder, names[i]).text);
        list[count++] = (listed){names[i], info.size, info.changed};
    }
    qsort(list, count, sizeof *list, newest_first);
    uint64_t total = 0, kept = 0;
    for (size_t i = 0; i < count; i++)
        if ((total += list[i].size) <= *bytes) kept = total;
        else cria_file_remove(cria_path_printf("%s/%s", folder, list[i].name).text);
    *bytes = kept;
    return CRIA_OK;
}

cria_status cria_trim_folder(const char *folder, bool (*is_ours)(const char *name), uint64_t *bytes,
                             cria_error *err)
{
    cria_arena arena = {0};
    const cria_status status = trim(folder, is_ours, bytes, &arena, err);
    cria_arena_free(&arena);
    return status;
}

bool cria_path_is_absent(const char *path)
{
    return !cria_path_inspect(path).exists && (errno == ENOENT || errno == ENOTDIR);
}

cria_status cria_make_folders(const char *path, cria_error *err)
{
    for (int end = 1; path[end - 1]; end++) {
        if (path[end] && path[end] != '/') continue;
        const cria_path prefix = cria_path_printf("%.*s", end, path);
        if (cria_os_make_folder(prefix.text)) continue;
        const int reason = errno;
        if (!cria_path_inspect(prefix.text).is_folder)
            return cria_fail(err, CRIA_IO, "cannot create the folder %s: %s", prefix.text,
                             strerror(reason));
    }
    return CRIA_OK;
}

cria_status cria_file_move(const char *from, const char *to, cria_error *err)
{
    CRIA_TRY(cria_make_folders(cria_path_folder(to).text, err));
    const cria_handle handle = cria_os_open(from, CRIA_OPEN_WRITE);
    if (handle < 0) return cria_fail_errno(err, "cannot open %s", from);
    const bool moved = cria_os_sync(handle) && cria_os_rename(from, to);
    const cria_status status = moved ? CRIA_OK : cria_fail_errno(err, "cannot write %s", to);
    cria_os_close(handle);
    return status;
}

cria_status cria_file_link(const char *target, const char *path, cria_error *err)
{
    CRIA_TRY(cria_make_folders(cria_path_folder(path).text, err));
    cria_file_remove(path);
    return cria_os_link(target, path) ? CRIA_OK : cria_fail_errno(err, "cannot write %s", path);
}

cria_status cria_make_private_folder(const char *path, cria_error *err)
{
    if (!cria_path_inspect(path).exists) CRIA_TRY(cria_make_folders(path, err));
    const cria_path_info info = cria_path_inspect(path);
    if (!info.exists) return cria_fail_errno(err, "cannot inspect %s", path);
    if (!cria_os_is_ours(info))
        return cria_fail(err, CRIA_IO, "%s belongs to another user; choose another folder", path);
    if (cria_os_make_private(path, info)) return CRIA_OK;
    return cria_fail_errno(err, "cannot make %s private", path);
}

cria_status cria_lock_take(cria_lock *lock, const char *folder, bool wait, cria_error *err)
{
    CRIA_TRY(cria_make_folders(folder, err));
    const cria_path path = cria_path_printf("%s/.lock", folder);
    const cria_handle handle = cria_os_open(path.text, CRIA_OPEN_LOCK);
    if (handle < 0) return cria_fail_errno(err, "cannot write %s", path.text);
    *lock = (cria_lock){.held = cria_os_lock(handle, wait), .handle = handle};
    if (lock->held) return CRIA_OK;
    const cria_status status =
        errno == EWOULDBLOCK ? CRIA_OK : cria_fail_errno(err, "cannot lock %s", path.text);
    cria_os_close(handle);
    return status;
}

void cria_lock_release(cria_lock *lock)
{
    if (lock->held) cria_os_close(lock->handle);
    *lock = (cria_lock){0};
}
