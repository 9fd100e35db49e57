/* How an exchange fails. Its client is told why. The log gets only the kind of failure, for a
 * message may quote the request. */

#include "base/varargs.h"
#include "server/http/exchange.h"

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

static const char *kind_of(const exchange *x, int status)
{
    if (x->overflow) return "the prompt exceeds the context; see -c";
    if (x->meter->refusal) return "more than requests may hold; see --memory";
    switch (status) {
    case 401: return "the API key is missing or wrong";
    case 403: return "from another site; see --allow-origin";
    case 404: return "no such route";
    case 413: return "too large";
    case 500: return "the model or its device failed";
    case 503: return x->server->stopping ? "shutting down" : "the queue is full, or memory ran out";
    default: return "a bad request; its answer says why";
    }
}

void log_refusal(const exchange *x, int status)
{
    if (x->server->ready)
        server_log("%s: %d, %s", x->route ? x->route->path : "refused", status, kind_of(x, status));
}

json_t *exchange_error(const exchange *x, int status, const char *message)
{
    if (x->route && x->route->error) return x->route->error(x, status, message);
    json_t *error =
        json_pack("{si so ss}", "code", status, "message", cria_json_string(cria_text_of(message)),
                  "type", x->overflow ? "exceed_context_size_error" : error_type(status));
    if (x->overflow) {
        json_object_set_new(error, "n_prompt_tokens", json_integer((json_int_t)x->overflow));
        json_object_set_new(error, "n_ctx", json_integer(x->server->context));
    }
    return json_pack("{so}", "error", error);
}

void exchange_refuse(exchange *x, int status, const char *format, ...)
{
    cria_error err;
    CRIA_FORMAT(err.message, format);
    x->status = status;
    x->type = JSON_TYPE;
    cria_buffer_free(&x->upload);
    cria_buffer_free(&x->out);
    cria_thread_meter = NULL;
    cria_meter_clear(x->meter); /* The rest of the body may be long in coming. */
    exchange_write(x, exchange_error(x, status, err.message));
    log_refusal(x, status);
}

int exchange_memory_status(exchange *x, cria_error *why)
{
    const cria_refusal refusal = x->meter->refusal;
    if (!refusal && !x->out.failed) return 0;
    cria_thread_meter = NULL;
    if (refusal != CRIA_REFUSED_FOR_GOOD) {
        cria_error_set(why, "other work holds the memory that this needs; try again shortly");
        return 503;
    }
    cria_error_set(why,
                   "the request needs more than the %lld MiB that one may hold; send less, ask for "
                   "fewer choices or logprobs, or raise --memory",
                   (long long)(cria_heap_budget_per_job(x->meter->budget) >> 20));
    return 413;
}
