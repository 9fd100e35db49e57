/* What an output may replace. */
#include "base/writer.h"

#include <errno.h>
#include <string.h>

#include "base/macros.h"

static cria_status refuse(const char *path, const char *what, const char *kind, cria_error *err)
{
    return cria_fail(err, CRIA_BAD_INPUT,
                     "%s %s%s, so it is left as it is; give the output another name, or delete it",
                     path, what, kind);
}

static cria_status check_kind(const char *path, const cria_file_kind *kind, cria_error *err)
{
    cria_file file;
    CRIA_TRY(cria_file_open(&file, path, err));
    const size_t size = CRIA_MIN(file.size, strlen(kind->magic));
    bool same = !size || memcmp(file.data, kind->magic, size) == 0;
    cria_file_close(&file);
    if (size && same && kind->recognize) CRIA_TRY(kind->recognize(path, &same, err));
    return same ? CRIA_OK : refuse(path, "is not ", kind->name, err);
}

cria_status cria_destination_check(const cria_destination *to, cria_error *err)
{
    const char *path = to->path;
    if (!to->kind) return CRIA_OK;
    const cria_path_info info = cria_path_inspect(path);
    if (!info.exists) {
        if (errno != ENOENT) return cria_fail_errno(err, "cannot write %s", path);
        return cria_os_is_link(path) ? refuse(path, "is a link to nothing", "", err) : CRIA_OK;
    }
    if (info.is_folder)
        return cria_fail(err, CRIA_IO, "cannot write %s: it is a folder; name a file", path);
    if (to->must_be_new) return refuse(path, "exists already", "", err);
    if (info.is_stream) return CRIA_OK;
    for (const char *const *input = to->inputs; input && *input; input++)
        if (cria_same_file(cria_path_inspect(*input), info))
            return cria_fail(err, CRIA_BAD_INPUT,
                             "%s is one of the inputs; give the output another name", path);
    if (!info.is_regular) return refuse(path, "is not ", to->kind->name, err);
    CRIA_TRY(check_kind(path, to->kind, err));
    /* A rename asks only the folder's permission. */
    return cria_os_is_writable(path, info) ? CRIA_OK : refuse(path, "is read-only", "", err);
}
