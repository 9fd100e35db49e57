#include "base/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"

struct cria_writer {
    FILE *stream;
    cria_destination to;
    char *path; /* The storage of `to.path`. */
    cria_buffer temporary;
    bool direct; /* A pipe or device, which a rename would replace rather than feed. */
    bool named;  /* Something exists at `temporary`. */
};

static cria_status fail_to_write(const cria_writer *writer, cria_error *err)
{
    if (errno == ENOSPC || errno == EDQUOT)
        return cria_fail(err, CRIA_IO, "cannot write %s: the disk is full; free some space",
                         writer->path);
    if (errno == ENOENT)
        return cria_fail(err, CRIA_IO, "cannot write %s: its folder does not exist; create it",
                         writer->path);
    return cria_fail_errno(err, "cannot write %s", writer->path);
}

/* Where the system allows, the file has no name until it is whole, so that even a killed process
 * leaves nothing behind. `temporary` holds the folder on entry, and a fresh name on return. */
static int open_temporary(cria_writer *writer)
{
    static atomic_uint serial;
    const mode_t mode = writer->to.private ? 0600 : 0666;
    int descriptor = -1;
#ifdef O_TMPFILE
    if (access("/proc/self/fd", X_OK) == 0)
        descriptor = open(writer->temporary.data, O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
#endif
    /* A cache must be able to recognize what a killed process did leave. */
    if (writer->to.private) {
        cria_buffer_truncate(&writer->temporary, 0);
        cria_buffer_add_string(&writer->temporary, writer->path);
    }
    const size_t stem_size = writer->temporary.size;
    do {
        cria_buffer_truncate(&writer->temporary, stem_size);
        cria_buffer_printf(&writer->temporary, ".cria-%d-%u.tmp", (int)getpid(), serial++);
    } while (!writer->temporary.failed && cria_path_inspect(writer->temporary.data).exists);
    if (descriptor >= 0) return descriptor;

    descriptor = open(writer->temporary.data, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode);
    writer->named = descriptor >= 0;
    return descriptor;
}

static cria_status start(cria_writer *writer, const char *path, cria_error *err)
{
    struct stat info;
    const bool exists = stat(path, &info) == 0;
    writer->direct = exists && !S_ISREG(info.st_mode);

    /* Replace what a symbolic link leads to, not the link. */
    char *real = exists && !writer->direct ? realpath(path, NULL) : NULL;
    writer->path = cria_strndup(real ? real : path, strlen(real ? real : path));
    free(real);
    if (!writer->path) return cria_fail_memory(err);
    writer->to.path = writer->path;

    const char *slash = strrchr(writer->path, '/');
    if (slash)
        cria_buffer_add(&writer->temporary, writer->path, (size_t)(slash - writer->path) + 1);
    else cria_buffer_add_string(&writer->temporary, "./");
    if (writer->temporary.failed) return cria_fail_memory(err);

    const int descriptor =
        writer->direct ? open(path, O_WRONLY | O_CLOEXEC) : open_temporary(writer);
    if (descriptor < 0) return fail_to_write(writer, err);
    if (exists && !writer->direct && !writer->to.private) fchmod(descriptor, info.st_mode & 0777);
    writer->stream = fdopen(descriptor, "w");
    if (!writer->stream) close(descriptor);
    return writer->stream && !writer->temporary.failed ? CRIA_OK : cria_fail_memory(err);
}

cria_status cria_writer_create(cria_writer **out, const cria_destination *to, cria_error *err)
{
    *out = NULL;
    CRIA_TRY(cria_destination_check(to, err));
    cria_writer *writer = cria_alloc(1, sizeof *writer);
    if (!writer) return cria_fail_memory(err);
    writer->to = *to;
    writer->to.inputs = NULL; /* They need not outlive this call. */
    const cria_status status = start(writer, to->path, err);
    if (status == CRIA_OK) *out = writer;
    else cria_writer_close(writer);
    return status;
}

cria_status cria_writer_add(cria_writer *writer, const void *bytes, size_t size, cria_error *err)
{
    if (size && fwrite(bytes, 1, size, writer->stream) != size) return fail_to_write(writer, err);
    return CRIA_OK;
}

cria_status cria_writer_sync(cria_writer *writer, cria_error *err)
{
    if (fflush(writer->stream) != 0 || ferror(writer->stream)) return fail_to_write(writer, err);
    if (writer->direct || writer->to.private) return CRIA_OK;
    if (fsync(fileno(writer->stream)) != 0) return fail_to_write(writer, err);
    return CRIA_OK;
}

cria_status cria_writer_commit(cria_writer *writer, cria_error *err)
{
    CRIA_TRY(cria_writer_sync(writer, err));
    if (writer->direct) return CRIA_OK;
    CRIA_TRY(cria_destination_check(&writer->to, err)); /* A file may have come meanwhile. */
    if (!writer->named) {
        char handle[32];
        snprintf(handle, sizeof handle, "/proc/self/fd/%d", fileno(writer->stream));
        if (linkat(AT_FDCWD, handle, AT_FDCWD, writer->temporary.data, AT_SYMLINK_FOLLOW) != 0)
            return fail_to_write(writer, err);
        writer->named = true;
    }
    if (rename(writer->temporary.data, writer->path) != 0) return fail_to_write(writer, err);
    writer->named = false;
    return CRIA_OK;
}

void cria_writer_close(cria_writer *writer)
{
    if (!writer) return;
    if (writer->stream) fclose(writer->stream);
    if (writer->named) unlink(writer->temporary.data);
    cria_buffer_free(&writer->temporary);
    cria_free(writer->path);
    cria_free(writer);
}

cria_status cria_write_to(const cria_destination *to, const void *bytes, size_t size,
                          cria_error *err)
{
    cria_writer *writer;
    CRIA_TRY(cria_writer_create(&writer, to, err));
    cria_status status = cria_writer_add(writer, bytes, size, err);
    if (status == CRIA_OK) status = cria_writer_commit(writer, err);
    cria_writer_close(writer);
    return status;
}

cria_status cria_write_file(const char *path, const void *bytes, size_t size, cria_error *err)
{
    return cria_write_to(&(cria_destination){path}, bytes, size, err);
}

cria_status cria_write_private(const char *path, const void *bytes, size_t size, cria_error *err)
{
    return cria_write_to(&(cria_destination){path, .private = true}, bytes, size, err);
}
