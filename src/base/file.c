#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/memory.h"
#include "base/utf8.h"

static cria_status fail_to_open(const char *path, cria_error *err)
{
    if (errno == ENOENT)
        return cria_fail(err, CRIA_IO, "cannot open %s: no such file; check the path", path);
    return cria_fail_errno(err, "cannot open %s", path);
}

static cria_status fail_as_folder(const char *path, cria_error *err)
{
    return cria_fail(err, CRIA_IO, "%s is a folder; name a file", path);
}

static int64_t nanoseconds(struct timespec time)
{
    return (int64_t)((uint64_t)time.tv_sec * 1000000000 + time.tv_nsec);
}

static cria_status map(cria_file *file, cria_error *err)
{
    struct stat info;
    if (fstat(file->descriptor, &info) != 0)
        return cria_fail_errno(err, "cannot inspect %s", file->path);
    if (S_ISDIR(info.st_mode)) return fail_as_folder(file->path, err);
    if (!S_ISREG(info.st_mode))
        return cria_fail(err, CRIA_IO, "%s is a pipe or device; save it to a file first",
                         file->path);
    file->written = nanoseconds(info.st_mtim);
    file->changed = nanoseconds(info.st_ctim);
    if (!info.st_size) return CRIA_OK;

    void *data = mmap(NULL, (size_t)info.st_size, PROT_READ, MAP_PRIVATE, file->descriptor, 0);
    if (data == MAP_FAILED) return cria_fail_errno(err, "cannot map %s", file->path);
    file->data = data;
    file->size = (uint64_t)info.st_size;
    return CRIA_OK;
}

cria_status cria_file_open(cria_file *out, const char *path, cria_error *err)
{
    *out = (cria_file){0};
    /* Without O_NONBLOCK, opening a named pipe would wait for a writer. */
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0) return fail_to_open(path, err);
    out->path = cria_strndup(path, strlen(path));
    if (!out->path) {
        close(descriptor);
        return cria_fail_memory(err);
    }
    out->descriptor = descriptor;
    const cria_status status = map(out, err);
    if (status != CRIA_OK) cria_file_close(out);
    return status;
}

void cria_file_close(cria_file *file)
{
    if (file->data) munmap((void *)file->data, file->size);
    if (file->path) close(file->descriptor);
    cria_free(file->path);
    *file = (cria_file){0};
}

/* Stops early at the end of the file. */
static cria_status read_some(const cria_file *file, uint64_t offset, void *out, size_t size,
                             size_t *done, cria_error *err)
{
    *done = 0;
    for (ssize_t count = 1; count != 0 && *done < size;) {
        count = pread(file->descriptor, (char *)out + *done, size - *done, (off_t)(offset + *done));
        if (count >= 0) *done += (size_t)count;
        else if (errno != EINTR) return cria_fail_errno(err, "cannot read %s", file->path);
    }
    return CRIA_OK;
}

static cria_status hash_samples(uint64_t *hash, const cria_file *file, cria_error *err)
{
    enum { SAMPLES = 16 };
    *hash = 0;
    for (uint64_t i = 0; i < SAMPLES; i++) {
        uint8_t sample[1024];
        size_t size;
        CRIA_TRY(read_some(file, file->size / SAMPLES * i, sample, sizeof sample, &size, err));
        *hash = XXH3_64bits_withSeed(sample, size, *hash);
    }
    return CRIA_OK;
}

cria_status cria_file_watch(cria_file *file, cria_error *err)
{
    file->watched = true;
    return hash_samples(&file->samples, file, err);
}

/* A copy may restore the time of writing. The time of change gives that away, but also moves with a
 * rename or a chmod, so samples decide. */
cria_status cria_file_check(const cria_file *file, cria_error *err)
{
    struct stat info;
    if (!file->watched) return CRIA_OK;
    if (fstat(file->descriptor, &info) != 0)
        return cria_fail_errno(err, "cannot inspect %s", file->path);
    bool same = (uint64_t)info.st_size == file->size && nanoseconds(info.st_mtim) == file->written;
    if (same && nanoseconds(info.st_ctim) != file->changed) {
        uint64_t samples;
        CRIA_TRY(hash_samples(&samples, file, err));
        same = samples == file->samples;
        if (same) ((cria_file *)file)->changed = nanoseconds(info.st_ctim);
    }
    if (same) return CRIA_OK;
    return cria_fail(err, CRIA_IO,
                     "%s was changed while in use; once it is whole, start cria again", file->path);
}

/* A write sets the file's time before it changes any byte, so the check comes last. */
cria_status cria_file_read(const cria_file *file, uint64_t offset, void *out, size_t size,
                           cria_error *err)
{
    if (!file->path) {
        memcpy(out, file->data + offset, size);
        return CRIA_OK;
    }
    size_t done;
    CRIA_TRY(read_some(file, offset, out, size, &done, err));
    CRIA_TRY(cria_file_check(file, err));
    if (done == size) return CRIA_OK;
    return cria_fail(err, CRIA_IO, "%s ends before byte %" PRIu64 "; download or copy it again",
                     file->path, offset + size);
}

void cria_file_prefetch(const cria_file *file, uint64_t offset, size_t size)
{
    if (size && file->path)
        posix_fadvise(file->descriptor, (off_t)offset, (off_t)size, POSIX_FADV_WILLNEED);
}

static cria_status read_all(cria_buffer *out, const char *path, cria_error *err)
{
    /* Standard input may be a socket, or another user's pipe, which cannot be opened again. */
    const int descriptor = strcmp(path, "/dev/stdin") == 0 ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                                           : open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) return fail_to_open(path, err);
    cria_status status = CRIA_OK;
    for (ssize_t count = 1; count != 0 && status == CRIA_OK;) {
        char block[16 << 10];
        count = read(descriptor, block, sizeof block);
        if (count >= 0) cria_buffer_add(out, block, (size_t)count);
        else if (errno == EISDIR) status = fail_as_folder(path, err);
        else if (errno != EINTR) status = cria_fail_errno(err, "cannot read %s", path);
        if (out->failed) status = cria_fail_memory(err);
    }
    close(descriptor);
    return status;
}

cria_status cria_read_text(cria_buffer *out, const char *path, cria_error *err)
{
    cria_buffer raw = {0};
    cria_status status = read_all(&raw, path, err);
    if (status == CRIA_OK) {
        cria_utf8_add_decoded(out, (cria_text){raw.data, raw.size});
        if (out->failed) status = cria_fail_memory(err);
    }
    cria_buffer_free(&raw);
    return status;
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
        if (mkdir(prefix, 0777) != 0) {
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

static cria_path_info describe(const struct stat *info)
{
    return (cria_path_info){
        .exists = true,
        .is_folder = S_ISDIR(info->st_mode),
        .size = (uint64_t)info->st_size,
        .device = info->st_dev,
        .inode = info->st_ino,
        .changed = nanoseconds(info->st_ctim),
    };
}

cria_path_info cria_path_inspect(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 ? describe(&info) : (cria_path_info){0};
}

cria_path_info cria_file_inspect(const cria_file *file)
{
    struct stat info;
    return file->path && fstat(file->descriptor, &info) == 0 ? describe(&info)
                                                             : (cria_path_info){0};
}
