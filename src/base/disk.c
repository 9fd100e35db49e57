#include "base/disk.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

static int compare_names(const struct dirent **a, const struct dirent **b)
{
    return strcmp((*a)->d_name, (*b)->d_name);
}

cria_status cria_list_folder(const char *folder, cria_arena *arena, const char ***names,
                             size_t *count, cria_error *err)
{
    struct dirent **entries;
    const int found = scandir(folder, &entries, is_visible, compare_names);
    if (found < 0) return cria_fail_errno(err, "cannot list the folder %s", folder);
    const char **list = cria_arena_alloc(arena, (size_t)found, sizeof *list);
    for (int i = 0; i < found; i++) {
        const char *name = entries[i]->d_name;
        if (list) list[i] = cria_arena_strndup(arena, name, strlen(name));
        if (list && !list[i]) list = NULL;
        free(entries[i]);
    }
    free(entries);
    *names = list;
    *count = (size_t)found;
    return list ? CRIA_OK : cria_fail_memory(err);
}

uint64_t cria_free_space(const char *folder)
{
    struct statvfs info;
    if (statvfs(folder, &info) != 0 || !info.f_blocks) return UINT64_MAX;
    return (uint64_t)info.f_bavail * info.f_frsize;
}

bool cria_path_is_absent(const char *path)
{
    struct stat info;
    return stat(path, &info) != 0 && (errno == ENOENT || errno == ENOTDIR);
}

cria_status cria_path_resolve(cria_buffer *out, const char *path, cria_error *err)
{
    char *real = realpath(path, NULL);
    if (!real) return cria_fail_errno(err, "cannot find %s", path);
    cria_buffer_add_string(out, real);
    free(real);
    return out->failed ? cria_fail_memory(err) : CRIA_OK;
}

static cria_status make_parent(const char *path, cria_error *err)
{
    const char *slash = strrchr(path, '/');
    char *parent = cria_strndup(path, slash ? (size_t)(slash - path) : 0);
    const cria_status status = parent ? cria_make_folders(parent, err) : cria_fail_memory(err);
    cria_free(parent);
    return status;
}

cria_status cria_file_move(const char *from, const char *to, cria_error *err)
{
    CRIA_TRY(make_parent(to, err));
    const int descriptor = open(from, O_WRONLY | O_CLOEXEC);
    if (descriptor < 0) return cria_fail_errno(err, "cannot open %s", from);
    const bool moved = fsync(descriptor) == 0 && rename(from, to) == 0;
    const cria_status status = moved ? CRIA_OK : cria_fail_errno(err, "cannot write %s", to);
    close(descriptor);
    return status;
}

cria_status cria_file_link(const char *target, const char *path, cria_error *err)
{
    CRIA_TRY(make_parent(path, err));
    cria_file_remove(path);
    return symlink(target, path) == 0 ? CRIA_OK : cria_fail_errno(err, "cannot write %s", path);
}

cria_status cria_make_private_folder(const char *path, cria_error *err)
{
    struct stat info;
    if (stat(path, &info) != 0) CRIA_TRY(cria_make_folders(path, err));
    if (stat(path, &info) != 0) return cria_fail_errno(err, "cannot inspect %s", path);
    if (info.st_uid != geteuid())
        return cria_fail(err, CRIA_IO, "%s belongs to another user; choose another folder", path);
    if ((info.st_mode & 077) && chmod(path, 0700) != 0)
        return cria_fail_errno(err, "cannot make %s private", path);
    return CRIA_OK;
}

bool cria_file_touch(const char *path)
{
    return utimensat(AT_FDCWD, path, NULL, 0) == 0 || cria_path_inspect(path).exists;
}

void cria_file_remove(const char *path)
{
    unlink(path);
}

cria_status cria_file_append(const char *path, const void *bytes, size_t size, cria_error *err)
{
    FILE *file = fopen(path, "ae");
    const bool written = file && fwrite(bytes, 1, size, file) == size;
    if (file && fclose(file) == 0 && written) return CRIA_OK;
    if (errno == ENOSPC || errno == EDQUOT)
        return cria_fail(err, CRIA_IO, "cannot write %s: the disk is full; free some space", path);
    return cria_fail_errno(err, "cannot write %s", path);
}

static cria_status lock_file(cria_lock *lock, const char *path, bool wait, cria_error *err)
{
    const int descriptor = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (descriptor < 0) return cria_fail_errno(err, "cannot write %s", path);
    while (flock(descriptor, LOCK_EX | (wait ? 0 : LOCK_NB)) != 0) {
        if (errno == EINTR) continue;
        if (errno == ENOLCK || errno == ENOSYS) break; /* Some network file systems have none. */
        const cria_status status =
            errno == EWOULDBLOCK ? CRIA_OK : cria_fail_errno(err, "cannot lock %s", path);
        close(descriptor);
        return status;
    }
    *lock = (cria_lock){.held = true, .descriptor = descriptor};
    return CRIA_OK;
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
    if (lock->held) close(lock->descriptor);
    *lock = (cria_lock){0};
}
