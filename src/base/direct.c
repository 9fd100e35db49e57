#include "base/direct.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/macros.h"

enum { SECTOR = CRIA_DIRECT_SLACK / 2 };

void cria_direct_close(cria_direct *reader)
{
    if (reader->file && reader->descriptor >= 0) close(reader->descriptor);
    reader->file = NULL;
}

/* Through the descriptor, since the path may name another file by now. */
static void reopen(cria_direct *reader, const cria_file *file)
{
    char link[64];
    cria_direct_close(reader);
    snprintf(link, sizeof link, "/proc/self/fd/%d", file->descriptor);
    reader->file = file;
    reader->descriptor = file->path ? open(link, O_RDONLY | O_DIRECT | O_CLOEXEC) : -1;
}

cria_status cria_direct_read(cria_direct *reader, const cria_file *file, uint64_t offset,
                             size_t size, const uint8_t **out, cria_error *err)
{
    if (reader->file != file) reopen(reader, file);
    const size_t lead = offset % SECTOR;
    *out = reader->room + lead;
    if (reader->descriptor >= 0 &&
        pread(reader->descriptor, reader->room, CRIA_ROUND_UP(lead + size, SECTOR),
              (off_t)(offset - lead)) >= (ssize_t)(lead + size))
        return cria_file_check(file, err);
    /* An ordinary read either works or explains the failure. */
    return cria_file_read(file, offset, reader->room + lead, size, err);
}
