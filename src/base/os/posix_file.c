#include "base/os/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/os/posix.h"

static cria_path_info describe(const struct stat *status)
{
    cria_path_info info = {
        .exists = true,
        .is_folder = S_ISDIR(status->st_mode),
        .is_regular = S_ISREG(status->st_mode),
        .is_stream = S_ISFIFO(status->st_mode) || S_ISCHR(status->st_mode),
        .permissions = status->st_mode & 0777,
        .owner = status->st_uid,
        .size = (uint64_t)status->st_size,
        .device = status->st_dev,
        .inode = status->st_ino,
    };
    cria_posix_file_times(status, &info.written, &info.changed);
    return info;
}

cria_path_info cria_path_inspect(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 ? describe(&status) : (cria_path_info){0};
}

bool cria_path_resolve(cria_path *out, const char *path)
{
    _Static_assert(sizeof out->text > PATH_MAX, "cria_path is too short");
    return realpath(path, out->text);
}

const char *cria_path_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

uint64_t cria_free_space(const char *folder)
{
    struct statvfs info;
    if (statvfs(folder, &info) != 0 || !info.f_blocks) return UINT64_MAX;
    return (uint64_t)info.f_bavail * info.f_frsize;
}

void cria_file_remove(const char *path)
{
    unlink(path);
}

bool cria_file_touch(const char *path)
{
    return utimensat(AT_FDCWD, path, NULL, 0) == 0 || cria_path_inspect(path).exists;
}

bool cria_os_is_link(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0 && S_ISLNK(status.st_mode);
}

bool cria_os_is_ours(cria_path_info info)
{
    return info.owner == geteuid();
}

/* Root has every permission. */
bool cria_os_is_writable(const char *path, cria_path_info info)
{
    return (info.permissions & 0222) && faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) == 0;
}

bool cria_os_rename(const char *from, const char *to)
{
    return rename(from, to) == 0;
}

bool cria_os_link(const char *target, const char *path)
{
    return symlink(target, path) == 0;
}

bool cria_os_make_folder(const char *path)
{
    return mkdir(path, 0777) == 0;
}

bool cria_os_make_private(const char *folder, cria_path_info info)
{
    return !(info.permissions & 077) || chmod(folder, 0700) == 0;
}

bool cria_os_list(const char *folder, void (*visit)(void *context, const char *name), void *context)
{
    struct dirent **entries;
    const int count = scandir(folder, &entries, NULL, NULL);
    if (count < 0) return false;
    for (int i = 0; i < count; i++) {
        visit(context, entries[i]->d_name);
        free(entries[i]);
    }
    free(entries);
    return true;
}

cria_handle cria_os_open(const char *path, cria_open_mode mode)
{
    static const int flags[] = {
        [CRIA_OPEN_READ] = O_RDONLY,         [CRIA_OPEN_READ_NO_WAIT] = O_RDONLY | O_NONBLOCK,
        [CRIA_OPEN_WRITE] = O_WRONLY,        [CRIA_OPEN_APPEND] = O_WRONLY | O_CREAT | O_APPEND,
        [CRIA_OPEN_LOCK] = O_RDWR | O_CREAT,
    };
    /* Standard input may be a socket, or another user's pipe, which cannot be opened again. */
    if (mode == CRIA_OPEN_READ && strcmp(path, CRIA_STANDARD_INPUT) == 0)
        return fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
    return open(path, flags[mode] | O_CLOEXEC, 0666);
}

cria_handle cria_os_create(const char *path, bool private)
{
    return open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, private ? 0600 : 0666);
}

void cria_os_close(cria_handle file)
{
    close((int)file);
}

cria_path_info cria_os_inspect(cria_handle file)
{
    struct stat status;
    return fstat((int)file, &status) == 0 ? describe(&status) : (cria_path_info){0};
}

void cria_os_copy_permissions(cria_handle file, cria_path_info from)
{
    fchmod((int)file, (mode_t)from.permissions);
}

int64_t cria_os_read(cria_handle file, void *out, size_t size)
{
    ssize_t count;
    while ((count = read((int)file, out, size)) < 0 && errno == EINTR) continue;
    return count;
}

int64_t cria_os_read_at(cria_handle file, uint64_t offset, void *out, size_t size)
{
    ssize_t count;
    while ((count = pread((int)file, out, size, (off_t)offset)) < 0 && errno == EINTR) continue;
    return count;
}

const void *cria_os_map(cria_handle file, uint64_t size)
{
    const void *data = mmap(NULL, size, PROT_READ, MAP_PRIVATE, (int)file, 0);
    return data == MAP_FAILED ? NULL : data;
}

void cria_os_unmap(const void *data, uint64_t size)
{
    munmap((void *)data, size);
}

FILE *cria_os_stream(cria_handle file)
{
    FILE *stream = fdopen((int)file, "w");
    if (!stream) close((int)file);
    return stream;
}

bool cria_os_sync(cria_handle file)
{
    return fsync((int)file) == 0;
}

bool cria_os_disk_was_full(void)
{
    return errno == ENOSPC || errno == EDQUOT;
}

bool cria_os_lock(cria_handle file, bool wait)
{
    int result;
    while ((result = flock((int)file, LOCK_EX | (wait ? 0 : LOCK_NB))) && errno == EINTR) continue;
    return !result || errno == ENOLCK || errno == ENOSYS; /* Some network file systems have none. */
}
