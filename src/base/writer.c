#include "base/writer.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>

#include "base/memory.h"
#include "base/os/system.h"

struct cria_writer {
    FILE *stream;
    cria_handle handle; /* The stream's. */
    cria_destination to;
    cria_path path; /* The storage of `to.path`. */
    cria_path temporary;
    bool in_place; /* A pipe or device, which a rename would replace rather than feed. */
    bool named;    /* Something exists at `temporary`. */
};

static cria_status fail_to_write(const char *path, cria_error *err)
{
    if (cria_os_disk_was_full())
        return cria_fail(err, CRIA_IO, "cannot write %s: the disk is full; free some space", path);
    if (errno == ENOENT)
        return cria_fail(err, CRIA_IO, "cannot write %s: its folder does not exist; create it",
                         path);
    return cria_fail_errno(err, "cannot write %s", path);
}

/* Where the system allows, the file has no name until it is whole, so that even a killed process
 * leaves nothing behind. */
static cria_handle open_temporary(cria_writer *writer)
{
    static atomic_uint serial;
    const cria_path folder = cria_path_folder(writer->to.path);
    /* A cache must be able to recognize what a killed process did leave. */
    const char *stem = writer->to.private ? writer->to.path : folder.text;
    do writer->temporary = cria_path_printf("%s.cria-%d-%u.tmp", stem, cria_process_id(), serial++);
    while (cria_path_inspect(writer->temporary.text).exists);

    cria_handle handle = cria_os_create_unnamed(folder.text, writer->to.private);
    if (handle >= 0) return handle;
    handle = cria_os_create(writer->temporary.text, writer->to.private);
    writer->named = handle >= 0;
    return handle;
}

static cria_status start(cria_writer *writer, const char *path, cria_error *err)
{
    const cria_path_info old = cria_path_inspect(path);
    writer->in_place = old.exists && !old.is_regular;

    /* Replace what a symbolic link leads to, not the link. */
    if (!old.is_regular || !cria_path_resolve(&writer->path, path))
        writer->path = cria_path_printf("%s", path);
    writer->to.path = writer->path.text;

    writer->handle =
        writer->in_place ? cria_os_open(path, CRIA_OPEN_WRITE) : open_temporary(writer);
    if (writer->handle < 0) return fail_to_write(writer->to.path, err);
    if (old.is_regular && !writer->to.private) cria_os_copy_permissions(writer->handle, old);
    writer->stream = cria_os_stream(writer->handle);
    return writer->stream ? CRIA_OK : cria_fail_memory(err);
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
    if (size && fwrite(bytes, 1, size, writer->stream) != size)
        return fail_to_write(writer->to.path, err);
    return CRIA_OK;
}

cria_path cria_writer_path(const cria_writer *writer)
{
    return writer->named ? writer->temporary : cria_os_path_to(writer->handle);
}

cria_status cria_writer_sync(cria_writer *writer, cria_error *err)
{
    if (fflush(writer->stream) != 0 || ferror(writer->stream))
        return fail_to_write(writer->to.path, err);
    if (writer->in_place || writer->to.private) return CRIA_OK;
    return cria_os_sync(writer->handle) ? CRIA_OK : fail_to_write(writer->to.path, err);
}

cria_status cria_writer_commit(cria_writer *writer, cria_error *err)
{
    CRIA_TRY(cria_writer_sync(writer, err));
    if (writer->in_place) return CRIA_OK;
    CRIA_TRY(cria_destination_check(&writer->to, err)); /* A file may have come meanwhile. */
    if (!writer->named) writer->named = cria_os_give_name(writer->handle, writer->temporary.text);
    if (!writer->named || !cria_os_rename(writer->temporary.text, writer->to.path))
        return fail_to_write(writer->to.path, err);
    writer->named = false;
    return CRIA_OK;
}

void cria_writer_close(cria_writer *writer)
{
    if (!writer) return;
    if (writer->stream) fclose(writer->stream);
    if (writer->named) cria_file_remove(writer->temporary.text);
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

cria_status cria_file_append(const char *path, const void *bytes, size_t size, cria_error *err)
{
    const cria_handle handle = cria_os_open(path, CRIA_OPEN_APPEND);
    FILE *file = handle < 0 ? NULL : cria_os_stream(handle);
    const bool written = file && fwrite(bytes, 1, size, file) == size;
    return file && fclose(file) == 0 && written ? CRIA_OK : fail_to_write(path, err);
}
