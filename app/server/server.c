/* Over libmicrohttpd: admits a request, reads its body and sends its answer. */
#include <microhttpd.h>
#include <stdlib.h>
#include <string.h>

#include "base/limits.h"
#include "base/macros.h"
#include "base/os/clock.h"
#include "base/os/file.h"
#include "base/os/memory.h"
#include "server/routes.h"
#include "server/server.h"
#include "server/web.h"

typedef struct MHD_Connection connection;
typedef struct MHD_Response response;

enum { STREAM_BLOCK = 16 << 10, THREAD_STACK = 8 << 20 };
static const double SHUTDOWN_SECONDS = 2; /* For streams to send their last event. */

/* What all exchanges may hold together. A cancelled request may outlive the server. */
static cria_heap_budget budget;

static const char *header(connection *c, const char *name)
{
    return MHD_lookup_connection_value(c, MHD_HEADER_KIND, name);
}

static void set_timeout(connection *c, unsigned seconds)
{
    MHD_set_connection_option(c, MHD_CONNECTION_OPTION_TIMEOUT, seconds);
}

static ssize_t read_stream(void *context, uint64_t position, char *to, size_t room)
{
    (void)position;
    exchange *x = context;
    if (x->sent == x->out.size) {
        cria_buffer_truncate(&x->out, 0);
        x->sent = 0;
    }
    cria_thread_meter = x->meter;
    while (!x->out.size && !x->generation->finished) generation_advance(x->generation);
    cria_thread_meter = NULL;
    if (x->out.failed) return MHD_CONTENT_READER_END_WITH_ERROR;
    if (!x->out.size) return MHD_CONTENT_READER_END_OF_STREAM;
    const size_t size = CRIA_MIN(room, x->out.size - x->sent);
    memcpy(to, x->out.data + x->sent, size);
    x->sent += size;
    return (ssize_t)size;
}

static void allow_origin(const exchange *x, connection *c, response *r)
{
    const char *origin = header(c, "Origin");
    const char *wanted = header(c, "Access-Control-Request-Headers");
    if (!guard_lists_origin(x->server, origin)) return;
    MHD_add_response_header(r, "Access-Control-Allow-Origin", origin);
    MHD_add_response_header(r, "Vary", "Origin");
    if (wanted) MHD_add_response_header(r, "Access-Control-Allow-Headers", wanted);
}

static enum MHD_Result respond(exchange *x, connection *c)
{
    response *r = x->generation ? MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, STREAM_BLOCK,
                                                                    read_stream, x, NULL)
                                : MHD_create_response_from_buffer(x->out.size, x->out.data,
                                                                  MHD_RESPMEM_PERSISTENT);
    if (!r) return MHD_NO;
    if (x->type) MHD_add_response_header(r, "Content-Type", x->type);
    MHD_add_response_header(r, "Cache-Control", "no-store");
    MHD_add_response_header(r, "Content-Security-Policy", WEB_POLICY);
    MHD_add_response_header(r, "X-Content-Type-Options", "nosniff");
    MHD_add_response_header(r, "Referrer-Policy", "same-origin");
    if (x->generation) MHD_add_response_header(r, "X-Accel-Buffering", "no");
    /* A client that has stopped sending ends its connection anyway, and may be a mere pipe. */
    if (x->generation && !x->generation->streams)
        MHD_set_response_options(r, MHD_RF_HTTP_VERSION_1_0_ONLY, MHD_RO_END);
    if (x->status == 401) MHD_add_response_header(r, "WWW-Authenticate", "Bearer");
    if (x->status == 405) MHD_add_response_header(r, "Allow", x->route->method);
    if (x->status == 503) MHD_add_response_header(r, "Retry-After", "1");
    allow_origin(x, c, r);
    const enum MHD_Result result = MHD_queue_response(c, (unsigned)x->status, r);
    MHD_destroy_response(r);
    return result;
}

static void refuse_size(exchange *x, unsigned long long size)
{
    exchange_refuse(x, 413, "the body has %llu bytes or more; the limit is %d", size,
                    CRIA_MAX_BODY_BYTES);
}

static void refuse_if_out_of_memory(exchange *x)
{
    cria_error why;
    const int status = exchange_memory_status(x, &why);
    if (status) exchange_refuse(x, status, "%s", why.message);
}

/* Decides the answer, if the headers are enough for that. */
static void admit(exchange *x, connection *c, const char *method, const char *path)
{
    const credentials given = {header(c, "Host"), header(c, "Origin"), header(c, "Authorization"),
                               header(c, "x-api-key")};
    if (strcmp(method, "HEAD") == 0) method = "GET";
    const bool may_be_page = strcmp(method, "GET") == 0 && !x->server->options.no_page;
    const web_asset *asset = may_be_page ? web_find(path) : NULL;
    x->route = route_find(method, path);
    if (!guard_site(x, &given)) return;
    if (strcmp(method, "OPTIONS") == 0) {
        x->status = 204;
    } else if (asset) {
        x->status = 200;
        x->type = asset->type;
        cria_buffer_add(&x->out, asset->bytes, asset->size);
    } else if (!x->route) {
        exchange_refuse(x, 404, "there is no route %.200s; docs/users/server.md lists them", path);
    } else if (strcmp(method, x->route->method) != 0) {
        exchange_refuse(x, 405, "%.200s takes %s", path, x->route->method);
    } else if ((x->route->is_public || guard_key(x, &given)) && !x->server->ready) {
        exchange_refuse(x, 503, "the model is loading; try again shortly");
    }
}

static void receive(exchange *x, const char *bytes, size_t size)
{
    if (x->upload.size + size > CRIA_MAX_BODY_BYTES) refuse_size(x, x->upload.size + size);
    else cria_buffer_add(&x->upload, bytes, size);
    refuse_if_out_of_memory(x);
}

static enum MHD_Result begin(server *s, connection *c, const char *method, const char *path,
                             void **state)
{
    exchange *x = *state = calloc(1, sizeof *x);
    if (!x) return MHD_NO;
    s->exchanges++;
    x->server = s;
    if (!(x->meter = cria_meter_open(&budget))) return MHD_NO;
    x->socket = MHD_get_connection_info(c, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    set_timeout(c, CRIA_MAX_STALL_SECONDS);
    admit(x, c, method, path);

    const char *length = header(c, "Content-Length");
    const unsigned long long size = length ? strtoull(length, NULL, 10) : 0;
    if (size > CRIA_MAX_BODY_BYTES) {
        if (!x->status) refuse_size(x, size);
        return respond(x, c);
    }
    /* A body is held twice over while it is parsed. */
    if (size && !x->status && !cria_meter_allows(x->meter, 2 * size)) refuse_if_out_of_memory(x);
    return MHD_YES;
}

/* Called with the headers, with each piece of the body, and once more at its end. The body of a
 * request that is already refused is read and dropped, for a client that is cut off while it sends
 * never sees the reason. */
static enum MHD_Result on_request(void *context, connection *c, const char *path,
                                  const char *method, const char *version, const char *bytes,
                                  size_t *size, void **state)
{
    (void)version;
    exchange *x = *state;
    if (!x) return begin(context, c, method, path, state);
    const bool ended = !*size;
    /* What tells of the server's state must work when memory is short. */
    if (!x->status && strcmp(method, "POST") == 0) {
        cria_thread_meter = x->meter;
        if (!ended) receive(x, bytes, *size);
    }
    if (!x->status && ended) {
        set_timeout(c, 0); /* Computing may take any time. */
        route_run(x);
        set_timeout(c, CRIA_MAX_STALL_SECONDS);
    }
    cria_thread_meter = NULL;
    *size = 0;
    return ended ? respond(x, c) : MHD_YES;
}

static void on_completed(void *context, connection *c, void **state,
                         enum MHD_RequestTerminationCode why)
{
    server *s = context;
    exchange *x = *state;
    if (why == MHD_REQUEST_TERMINATED_COMPLETED_OK) set_timeout(c, CRIA_MAX_IDLE_SECONDS);
    if (!x) return;
    generation_close(x);
    json_decref(x->body);
    cria_buffer_free(&x->upload);
    cria_buffer_free(&x->out);
    cria_meter_close(x->meter);
    s->exchanges--;
    free(x);
    *state = NULL;
}

cria_status server_open(server **out, const server_options *options, cria_error *err)
{
    server *s = *out = calloc(1, sizeof *s);
    if (!s) return cria_fail_memory(err);
    s->options = *options;
    int socket;
    CRIA_TRY(listen_open(s, &socket, err));
    for (s->n_clients = 1; options->keys[0] && options->keys[s->n_clients];) s->n_clients++;
    json_object_seed(0); /* Before there are threads. */
    cria_json_use_meters();
    cria_heap_share();
    // clang-format off
    s->daemon = MHD_start_daemon(
        MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_THREAD_PER_CONNECTION | MHD_USE_ITC,
        0, NULL, NULL, on_request, s,
        MHD_OPTION_LISTEN_SOCKET, socket,
        MHD_OPTION_NOTIFY_COMPLETED, on_completed, s,
        MHD_OPTION_CONNECTION_LIMIT, listen_connection_limit(),
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)CRIA_MAX_HEADER_BYTES,
        MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)CRIA_MAX_IDLE_SECONDS,
        MHD_OPTION_THREAD_STACK_SIZE, (size_t)THREAD_STACK,
        MHD_OPTION_END);
    // clang-format on
    if (!s->daemon) return cria_fail_errno(err, "cannot start the HTTP server");
    server_log("listening on %s", s->url);
    if (!s->loopback && !options->keys[0])
        server_log("warning: anyone who reaches this address may use it; set --api-key");
    return CRIA_OK;
}

cria_status server_attach(server *s, const cria_model *model, cria_engine *engine, cria_error *err)
{
    const cria_text properties = cria_text_of(cria_engine_properties(engine));
    CRIA_TRY(cria_json_parse(&s->properties, properties, "the engine's properties", err));
    const char *path = field_text(cria_field(s->properties, "model"), "path");
    const char *id = s->options.alias ? s->options.alias : cria_path_name(path);
    if (!(s->model_id = cria_json_string(cria_text_of(id)))) return cria_fail_memory(err);
    s->model = model;
    s->engine = engine;
    s->context = field_integer(s->properties, "context");
    budget.size = field_integer(cria_field(s->properties, "memory"), "requests");
    s->started = cria_unix_time();
    s->ready = true;
    server_log("ready at %s", s->url);
    return CRIA_OK;
}

void server_close(server *s)
{
    if (!s) return;
    s->stopping = true;
    const double deadline = cria_clock() + SHUTDOWN_SECONDS;
    while (s->exchanges && cria_clock() < deadline) cria_sleep(0.01);
    if (s->daemon) MHD_stop_daemon(s->daemon);
    json_decref(s->properties);
    json_decref(s->model_id);
    free(s);
}
