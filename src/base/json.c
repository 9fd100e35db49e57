#include "base/json.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/meter.h"
#include "base/utf8.h"

enum { FLAGS = JSON_DECODE_ANY | JSON_ALLOW_NUL, ESCAPE_SIZE = 6 };

/* Whether `at` is a \u escape of a surrogate whose second digit is one of `digits`. */
static bool is_surrogate(const char *at, const char *digits)
{
    return at[0] == '\\' && at[1] == 'u' && (at[2] == 'd' || at[2] == 'D') && at[3] &&
           strchr(digits, at[3]) && at[4] && at[5];
}

/* These two add what starts at `at`, in a form that jansson takes, and return its size there. */

static size_t mend_escape(cria_buffer *out, const char *at)
{
    static const char high[] = "89abAB", low[] = "cdefCDEF";
    const bool opens = is_surrogate(at, high), pair = opens && is_surrogate(at + ESCAPE_SIZE, low);
    if (!pair && (opens || is_surrogate(at, low))) {
        cria_buffer_add_string(out, "\\ufffd");
        return ESCAPE_SIZE;
    }
    const size_t size = pair ? 2 * ESCAPE_SIZE : at[1] ? 2 : 1;
    cria_buffer_add(out, at, size);
    return size;
}

static size_t mend_number(cria_buffer *out, const char *at)
{
    const size_t size = strspn(at, "+-.0123456789eE");
    char *end;
    errno = 0;
    (void)strtoll(at, &end, 10);
    const bool overflows = errno == ERANGE && end == at + size;
    cria_buffer_add(out, at, size);
    if (overflows) cria_buffer_add_string(out, ".0");
    return size;
}

/* jansson's lexer does not survive a failed allocation, so a meter stops it through its input. */
static _Thread_local bool decoding;

static void *allocate(size_t size)
{
    void *block = cria_meter_allows(cria_thread_meter, size) || decoding ? malloc(size) : NULL;
    cria_meter_count(cria_thread_meter, block, 1);
    return block;
}

void cria_json_use_meters(void)
{
    json_set_alloc_funcs(allocate, cria_free);
}

static size_t feed(void *to, size_t room, void *context)
{
    cria_text *rest = context;
    const size_t size = CRIA_MIN(room, rest->size);
    if (!size || !cria_meter_allows(cria_thread_meter, 0)) return 0;
    memcpy(to, rest->data, size);
    *rest = (cria_text){rest->data + size, rest->size - size};
    return size;
}

cria_status cria_json_decode(json_t **out, cria_text text, size_t flags, json_error_t *problem)
{
    errno = 0;
    decoding = true;
    *out = json_load_callback(feed, &text, flags, problem);
    decoding = false;
    if (*out) return CRIA_OK;
    const bool out_of_memory = errno == ENOMEM || !cria_meter_allows(cria_thread_meter, 0);
    return out_of_memory ? CRIA_NO_MEMORY : CRIA_BAD_INPUT;
}

static cria_status parse_mended(json_t **value, cria_text text, json_error_t *problem)
{
    cria_buffer terminated = {0}, out = {0};
    cria_buffer_add(&terminated, text.data, text.size);
    bool quoted = false;
    for (size_t i = 0; !terminated.failed && i < text.size;) {
        const char *at = terminated.data + i;
        quoted ^= *at == '"';
        if (quoted && *at == '\\') i += mend_escape(&out, at);
        else if (!quoted && (*at == '-' || (*at >= '0' && *at <= '9'))) i += mend_number(&out, at);
        else cria_buffer_add_byte(&out, terminated.data[i++]);
    }
    const cria_status status =
        terminated.failed || out.failed
            ? CRIA_NO_MEMORY
            : cria_json_decode(value, (cria_text){out.data, out.size}, FLAGS, problem);
    cria_buffer_free(&terminated);
    cria_buffer_free(&out);
    return status;
}

cria_status cria_json_parse(json_t **out, cria_text text, const char *name, cria_error *err)
{
    *out = NULL;
    if (!text.size) return cria_fail(err, CRIA_BAD_INPUT, "%s is empty; it must hold JSON", name);

    json_error_t problem;
    cria_status status = cria_json_decode(out, text, FLAGS, &problem);
    if (status == CRIA_BAD_INPUT) status = parse_mended(out, text, &problem);
    if (status == CRIA_OK) return CRIA_OK;
    if (status == CRIA_NO_MEMORY) return cria_fail_memory(err);
    if (cria_text_has_nul(text))
        return cria_fail(err, CRIA_BAD_INPUT,
                         "%s holds a NUL byte, as UTF-16 and UTF-32 do; encode it as UTF-8", name);
    CRIA_TRY(cria_utf8_check(text, name, err));
    return cria_fail(err, CRIA_BAD_INPUT, "%s is not valid JSON: %s; fix line %d, column %d", name,
                     problem.text, problem.line, problem.column);
}

json_t *cria_json_copy(const json_t *value)
{
    json_t *copy = json_copy((json_t *)value);
    if (json_object_size(copy) == json_object_size(value) &&
        json_array_size(copy) == json_array_size(value))
        return copy;
    json_decref(copy);
    return NULL;
}

cria_status cria_json_load(json_t **out, const char *path, cria_error *err)
{
    *out = NULL;
    cria_buffer text = {0};
    cria_status status = cria_read_text(&text, path, err);
    if (status == CRIA_OK)
        status = cria_json_parse(out, (cria_text){text.data, text.size}, path, err);
    cria_buffer_free(&text);
    return status;
}

json_t *cria_json_string(cria_text text)
{
    cria_buffer valid = {0};
    cria_utf8_add_repaired(&valid, text.data, text.size);
    json_t *string = valid.failed ? NULL : json_stringn(valid.size ? valid.data : "", valid.size);
    cria_buffer_free(&valid);
    return string;
}
