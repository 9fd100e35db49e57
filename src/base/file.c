#include "base/file.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <xxhash.h>

#include "base/memory.h"
#include "base/varargs.h"

cria_path cria_path_printf(const char *format, ...)
{
    cria_path path;
    CRIA_FORMAT(path.text, format);
    return path;
}

cria_path cria_path_folder(const char *path)
{
    const int size = (int)(cria_path_name(path) - path);
    return size ? cria_path_printf("%.*s", size, path) : (cria_path){"./"};
}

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

static cria_status map(cria_file *file, cria_error *err)
{
    const cria_path_info info = cria_os_inspect(file->handle);
    if (!info.exists) return cria_fail_errno(err, "cannot inspect %s", file->path);
    if (info.is_folder) return fail_as_folder(file->path, err);
    if (!info.is_regular)
        return cria_fail(err, CRIA_IO, "%s is a pipe or device; save it to a file first",
                         file->path);
    file->written = info.written;
    file->changed = info.changed;
    file->size = info.size;
    if (!info.size || (file->data = cria_os_map(file->handle, info.size))) return CRIA_OK;
    return cria_fail_errno(err, "cannot map %s", file->path);
}

cria_status cria_file_open(cria_file *out, const char *path, cria_error *err)
{
    *out = (cria_file){0};
    const cria_handle handle = cria_os_open(path, CRIA_OPEN_READ_NO_WAIT);
    if (handle < 0) return fail_to_open(path, err);
    out->path = cria_strndup(path, strlen(path));
    if (!out->path) {
        cria_os_close(handle);
        return cria_fail_memory(err);
    }
    out->handle = handle;
    const cria_status status = map(out, err);
    if (status != CRIA_OK) cria_file_close(out);
    return status;
}

void cria_file_close(cria_file *file)
{
    if (file->data) cria_os_unmap(file->data, file->size);
    if (file->path) cria_os_close(file->handle);
    cria_free(file->path);
    *file = (cria_file){0};
}

/* Stops early at the end of the file. */
static cria_status read_some(const cria_file *file, uint64_t offset, void *out, size_t size,
                             size_t *done, cria_error *err)
{
    *done = 0;
    for (int64_t count = 1; count != 0 && *done < size; *done += (size_t)count) {
        count = cria_os_read_at(file->handle, offset + *done, (char *)out + *done, size - *done);
        if (count < 0) return cria_fail_errno(err, "cannot read %s", file->path);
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
    if (!file->watched) return CRIA_OK;
    const cria_path_info info = cria_os_inspect(file->handle);
    if (!info.exists) return cria_fail_errno(err, "cannot inspect %s", file->path);
    bool same = info.size == file->size && info.written == file->written;
    if (same && info.changed != file->changed) {
        uint64_t samples;
        CRIA_TRY(hash_samples(&samples, file, err));
        same = samples == file->samples;
        if (same) ((cria_file *)file)->changed = info.changed;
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
    if (size && file->path) cria_os_prefetch(file->handle, offset, size);
}

cria_status cria_read_bytes(cria_buffer *out, const char *path, cria_error *err)
{
    const cria_handle handle = cria_os_open(path, CRIA_OPEN_READ);
    if (handle < 0) return fail_to_open(path, err);
    cria_status status = CRIA_OK;
    for (int64_t count = 1; count != 0 && status == CRIA_OK;) {
        char block[16 << 10];
        count = cria_os_read(handle, block, sizeof block);
        if (count >= 0) cria_buffer_add(out, block, (size_t)count);
        else if (errno == EISDIR) status = fail_as_folder(path, err);
        else status = cria_fail_errno(err, "cannot read %s", path);
        if (out->failed) status = cria_fail_memory(err);
    }
    cria_os_close(handle);
    return status;
}

cria_path_info cria_file_inspect(const cria_file *file)
{
    return file->path ? cria_os_inspect(file->handle) : (cria_path_info){0};
}
