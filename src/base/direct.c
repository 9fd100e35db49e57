#include "base/direct.h"

#include "base/macros.h"

enum { SECTOR = CRIA_DIRECT_SLACK / 2 };

void cria_direct_close(cria_direct *reader)
{
    if (reader->file && reader->handle >= 0) cria_os_close(reader->handle);
    reader->file = NULL;
}

/* Through the handle, since the path may name another file by now. */
static void reopen(cria_direct *reader, const cria_file *file)
{
    cria_direct_close(reader);
    reader->file = file;
    reader->handle = file->path ? cria_os_reopen_direct(file->handle) : -1;
}

cria_status cria_direct_read(cria_direct *reader, const cria_file *file, uint64_t offset,
                             size_t size, const uint8_t **out, cria_error *err)
{
    if (reader->file != file) reopen(reader, file);
    const size_t lead = offset % SECTOR;
    *out = reader->room + lead;
    if (reader->handle >= 0 &&
        cria_os_read_at(reader->handle, offset - lead, reader->room,
                        CRIA_ROUND_UP(lead + size, SECTOR)) >= (int64_t)(lead + size))
        return cria_file_check(file, err);
    /* An ordinary read either works or explains the failure. */
    return cria_file_read(file, offset, reader->room + lead, size, err);
}
