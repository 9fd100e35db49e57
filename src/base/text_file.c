/* From a saved text's bytes to UTF-8. Only a byte-order mark tells another encoding. */
#include "base/file.h"

#include <errno.h>
#include <iconv.h>
#include <string.h>

#include "base/macros.h"
#include "base/utf8.h"

static const char *marked_encoding(cria_text saved)
{
    static const struct {
        cria_text mark;
        const char *name;
    } encodings[] = {{{"\xff\xfe\0\0", 4}, "UTF-32"}, /* It begins with UTF-16's. */
                     {{"\0\0\xfe\xff", 4}, "UTF-32"},
                     {{"\xff\xfe", 2}, "UTF-16"},
                     {{"\xfe\xff", 2}, "UTF-16"}};
    for (size_t i = 0; i < CRIA_COUNT(encodings); i++) {
        const cria_text mark = encodings[i].mark;
        if (saved.size >= mark.size && memcmp(saved.data, mark.data, mark.size) == 0)
            return encodings[i].name;
    }
    return NULL;
}

/* iconv reads the order of bytes from the mark, and drops it. */
static cria_status convert(cria_buffer *out, cria_text saved, const char *encoding,
                           const char *path, cria_error *err)
{
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1)
        return cria_fail(err, CRIA_BAD_INPUT,
                         "%s is %s, which this system cannot convert; save it as UTF-8", path,
                         encoding);
    char *rest = (char *)saved.data;
    size_t left = saved.size;
    for (bool more = true; more;) {
        char block[16 << 10], *end = block;
        size_t room = sizeof block;
        more = iconv(converter, &rest, &left, &end, &room) == (size_t)-1 && errno == E2BIG;
        cria_buffer_add(out, block, sizeof block - room);
    }
    iconv_close(converter);
    if (!left) return CRIA_OK;
    return cria_fail(err, CRIA_BAD_INPUT,
                     "%s is marked as %s, but is damaged or cut short at byte %zu; save it again, "
                     "as UTF-8",
                     path, encoding, saved.size - left);
}

static cria_status decode(cria_buffer *out, cria_text saved, const char *path, cria_error *err)
{
    const char *encoding = marked_encoding(saved);
    const cria_text text = cria_utf8_unmarked(saved);
    if (encoding) CRIA_TRY(convert(out, saved, encoding, path, err));
    else cria_buffer_add(out, text.data, text.size);
    if (!cria_text_has_nul(cria_buffer_text(out))) return CRIA_OK;
    return cria_fail(err, CRIA_BAD_INPUT,
                     "%s holds a NUL byte, as UTF-16 or UTF-32 without a byte-order mark does; "
                     "save it as UTF-8",
                     path);
}

cria_status cria_read_text(cria_buffer *out, const char *path, cria_error *err)
{
    cria_buffer saved = {0};
    cria_status status = cria_read_bytes(&saved, path, err);
    if (status == CRIA_OK) status = decode(out, (cria_text){saved.data, saved.size}, path, err);
    cria_buffer_free(&saved);
    if (status != CRIA_OK) cria_buffer_free(out);
    return out->failed ? cria_fail_memory(err) : status;
}
