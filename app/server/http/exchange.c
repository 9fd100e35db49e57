/* From an exchange's body to JSON, and from JSON to its answer. */

#include "server/http/exchange.h"
#include "base/limits.h"
#include "base/utf8.h"

/* JSON allows these three in a string, but Python and others end a line of a stream at them. */
static bool ends_line(uint32_t point)
{
    return point == 0x85 || point == 0x2028 || point == 0x2029;
}

void exchange_splice(exchange *x, cria_text json)
{
    size_t done = 0;
    for (size_t at = 0; at < json.size; at++) {
        if ((uint8_t)json.data[at] < 0xc0) continue;
        uint32_t point;
        const size_t size = cria_utf8_decode(json.data + at, json.size - at, &point);
        if (!size || !ends_line(point)) continue;
        cria_buffer_add(&x->out, json.data + done, at - done);
        cria_buffer_printf(&x->out, "\\u%04x", point);
        done = at + size;
    }
    if (done < json.size) cria_buffer_add(&x->out, json.data + done, json.size - done);
}

static int collect(const char *bytes, size_t size, void *x)
{
    exchange_splice(x, (cria_text){bytes, size});
    return 0;
}

/* Nine digits give back every f32. */
static void write_json(exchange *x, json_t *value, size_t flags)
{
    flags |= JSON_COMPACT | JSON_REAL_PRECISION(9);
    if (!value || json_dump_callback(value, collect, x, flags) != 0) x->out.failed = true;
    json_decref(value);
}

void exchange_write(exchange *x, json_t *value)
{
    write_json(x, value, 0);
}

void exchange_write_members(exchange *x, json_t *value)
{
    write_json(x, value, JSON_EMBED);
}

cria_status exchange_answer(exchange *x, json_t *value)
{
    exchange_write(x, value);
    return CRIA_OK;
}

/* Counted before parsing, which would take 20 GB for the largest body of empty objects. */
static cria_status count_values(const cria_buffer *text, cria_error *err)
{
    size_t count = 0;
    bool quoted = false;
    for (size_t i = 0; i < text->size; i++) {
        const char byte = text->data[i];
        quoted ^= byte == '"';
        if (quoted) i += byte == '\\';
        else count += byte == ',' || byte == '[' || byte == '{';
    }
    if (count <= CRIA_MAX_BODY_VALUES) return CRIA_OK;
    return cria_fail(err, CRIA_BAD_INPUT, "the body has about %zu JSON values; the limit is %d",
                     count, CRIA_MAX_BODY_VALUES);
}

cria_status exchange_parse_body(exchange *x, cria_error *err)
{
    const cria_text sent = cria_utf8_unmarked((cria_text){x->upload.data, x->upload.size});
    cria_buffer text = {.failed = x->upload.failed}; /* A copy, without the upload's spare room. */
    cria_buffer_add(&text, sent.data, sent.size);
    cria_buffer_free(&x->upload);
    cria_status status = text.failed ? cria_fail_memory(err) : count_values(&text, err);
    if (status == CRIA_OK)
        status = cria_json_parse(&x->body, (cria_text){text.data, text.size}, "the body", err);
    cria_buffer_free(&text);
    CRIA_TRY(status);
    if (json_is_object(x->body)) return CRIA_OK;
    return cria_fail(err, CRIA_BAD_INPUT, "the body must be a JSON object");
}
