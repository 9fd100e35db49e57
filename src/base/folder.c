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

bool cria_path_is_absent(const char *path)
{
    return !cria_path_inspect(path).exists && (errno == ENOENT || errno == ENOTDIR);
}

cria_status cria_path_resolve(cria_buffer *out, const char *path, cria_error *err)
{
    char *real = cria_os_resolve(path);
    if (!real) return cria_fail_errno(err, "cannot find %s", path);
    cria_buffer_add_string(out, real);
    free(real);
    return out->failed ? cria_fail_memory(err) : CRIA_OK;
}

cria_status cria_make_folders(const char *path, cria_error *err)
{
    const size_t size = strlen(path);
    char *prefix = cria_strndup(path, size);
    if (!prefix) return cria_fail_memory(err);
    cria_status status = CRIA_OK;
    for (size_t end = 1; end <= size && status == CRIA_OK; end++) {
        if (path[end] != '/' && end < size) continue;
        prefix[end] = 0;
        if (!cria_os_make_folder(prefix)) {
            const int reason = errno;
            if (!cria_path_inspect(prefix).is_folder)
                status = cria_fail(err, CRIA_IO, "cannot create the folder %s: %s", prefix,
                                   strerror(reason));
        }
        prefix[end] = path[end];
    }
    cria_free(prefix);
    return status;
}

static cria_status make_parent(const char *path, cria_error *err)
{
    char *parent = cria_strndup(path, cria_path_folder(path).size);
    const cria_status status = parent ? cria_make_folders(parent, err) : cria_fail_memory(err);
    cria_free(parent);
    return status;
}

cria_status cria_file_move(const char *from, const char *to, cria_error *err)
{
    CRIA_TRY(make_parent(to, err));
    const cria_handle handle = cria_os_open(from, CRIA_OPEN_WRITE);
    if (handle < 0) return cria_fail_errno(err, "cannot open %s", from);
    const bool moved = cria_os_sync(handle) && cria_os_rename(from, to);
    const cria_status status = moved ? CRIA_OK : cria_fail_errno(err, "cannot write %s", to);
    cria_os_close(handle);
    return status;
}

cria_status cria_file_link(const char *target, const char *path, cria_error *err)
{
    CRIA_TRY(make_parent(path, err));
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

static cria_status lock_file(cria_lock *lock, const char *path, bool wait, cria_error *err)
{
    const cria_handle handle = cria_os_open(path, CRIA_OPEN_LOCK);
    if (handle < 0) return cria_fail_errno(err, "cannot write %s", path);
    *lock = (cria_lock){.held = cria_os_lock(handle, wait), .handle = handle};
    if (lock->held) return CRIA_OK;
    const cria_status status =
        errno == EWOULDBLOCK ? CRIA_OK : cria_fail_errno(err, "cannot lock %s", path);
    cria_os_close(handle);
    return status;
}

cria_status cria_lock_take(cria_lock *lock, const char *folder, bool wait, cria_error *err)
{
    CRIA_TRY(cria_make_folders(folder, err));
    cria_buffer path = {0};
    cria_buffer_printf(&path, "%s/.lock", folder);
    const cria_status status =
        path.failed ? cria_fail_memory(err) : lock_file(lock, path.data, wait, err);
    cria_buffer_free(&path);
    return status;
}

void cria_lock_release(cria_lock *lock)
{
    if (lock->held) cria_os_close(lock->handle);
    *lock = (cria_lock){0};
}
