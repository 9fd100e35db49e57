#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/limits.h"
#include "base/utf8.h"
#include "server/generation.h"

static int collect(const char *bytes, size_t size, void *buffer)
{
    cria_buffer_add(buffer, bytes, size);
    return 0;
}

/* Nine digits give back every f32. */
static void write_json(exchange *x, json_t *value, size_t flags)
{
    flags |= JSON_COMPACT | JSON_REAL_PRECISION(9);
    if (!value || json_dump_callback(value, collect, &x->out, flags) != 0) x->out.failed = true;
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

int http_status_of(cria_status status)
{
    switch (status) {
    case CRIA_BAD_INPUT:
    case CRIA_CONTEXT_FULL: return 400;
    case CRIA_NO_MEMORY:
    case CRIA_CANCELLED: return 503;
    default: return 500;
    }
}

const char *error_type(int status)
{
    switch (status) {
    case 401: return "authentication_error";
    case 403: return "permission_error";
    case 404: return "not_found_error";
    case 500: return "server_error";
    case 503: return "unavailable_error";
    default: return "invalid_request_error";
    }
}

json_t *exchange_error(const exchange *x, int status, const char *message)
{
    const dialect *d = x->route ? x->route->dialect : NULL;
    if (d && d->error) return d->error(x, status, message);
    json_t *error =
        json_pack("{si so ss}", "code", status, "message", string_from(message, strlen(message)),
                  "type", x->overflow ? "exceed_context_size_error" : error_type(status));
    if (x->overflow) {
        json_object_set_new(error, "n_prompt_tokens", json_integer((json_int_t)x->overflow));
        json_object_set_new(error, "n_ctx", json_integer(x->server->context));
    }
    return json_pack("{so}", "error", error);
}

void server_log(const char *format, ...)
{
    char line[640];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    cria_utf8_defuse(line, "");
    fprintf(stderr, "cria: %s\n", line);
}

void exchange_refuse(exchange *x, int status, const char *format, ...)
{
    cria_error err;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(err.message, sizeof err.message, format, arguments);
    va_end(arguments);
    if (x->server->ready)
        server_log("%s: %d, %s", x->route ? x->route->path : "refused", status, err.message);
    x->status = status;
    x->type = "application/json";
    cria_buffer_free(&x->out);
    exchange_write(x, exchange_error(x, status, err.message));
}

cria_status exchange_charge(exchange *x, size_t size, cria_error *err)
{
    x->charged += size;
    if (atomic_fetch_add(&x->server->body_bytes, size) + size <= CRIA_MAX_HELD_BODY_BYTES)
        return CRIA_OK;
    return cria_fail(err, CRIA_NO_MEMORY,
                     "requests under way hold over %d bytes; try again shortly",
                     CRIA_MAX_HELD_BODY_BYTES);
}

void exchange_drop_body(exchange *x)
{
    json_decref(x->body);
    x->body = NULL;
    cria_buffer_free(&x->upload);
    x->server->body_bytes -= x->charged;
    x->charged = 0;
}

/* Counted before parsing, which would take 20 GB for the largest body of empty objects. */
static cria_status charge_values(exchange *x, const cria_buffer *text, cria_error *err)
{
    /* About what a parsed value takes, and the most that lets any one body in. */
    enum { VALUE_BYTES = (CRIA_MAX_HELD_BODY_BYTES - CRIA_MAX_BODY_BYTES) / CRIA_MAX_BODY_VALUES };
    size_t count = 0;
    bool quoted = false;
    for (size_t i = 0; i < text->size; i++) {
        const char byte = text->data[i];
        quoted ^= byte == '"';
        if (quoted) i += byte == '\\';
        else count += byte == ',' || byte == '[' || byte == '{';
    }
    if (count <= CRIA_MAX_BODY_VALUES) return exchange_charge(x, count * VALUE_BYTES, err);
    return cria_fail(err, CRIA_BAD_INPUT, "the body has about %zu JSON values; the limit is %d",
                     count, CRIA_MAX_BODY_VALUES);
}

static cria_status parse_body(exchange *x, cria_error *err)
{
    cria_buffer text = {.failed = x->upload.failed};
    cria_utf8_add_decoded(&text, (cria_text){x->upload.data, x->upload.size});
    cria_buffer_free(&x->upload);
    cria_status status = text.failed ? cria_fail_memory(err) : charge_values(x, &text, err);
    if (status == CRIA_OK)
        status = cria_json_parse(&x->body, (cria_text){text.data, text.size}, "the body", err);
    cria_buffer_free(&text);
    CRIA_TRY(status);
    if (json_is_object(x->body)) return CRIA_OK;
    return cria_fail(err, CRIA_BAD_INPUT, "the body must be a JSON object");
}

void exchange_run(exchange *x)
{
    cria_error err;
    x->status = 200;
    x->type = "application/json";
    cria_status status = strcmp(x->route->method, "POST") == 0 ? parse_body(x, &err) : CRIA_OK;
    if (status == CRIA_OK) status = x->route->handle(x, &err);
    if (status == CRIA_OK && x->out.failed) status = cria_fail_memory(&err);
    if (status != CRIA_OK) exchange_refuse(x, http_status_of(status), "%s", err.message);
    if (status != CRIA_OK || (x->generation && !x->generation->streams)) generation_close(x);
}
