#include <string.h>

#include "base/macros.h"
#include "server/dialect/dialects.h"
#include "server/routes.h"

/* Each that lacks /v1 also answers under it. The first match wins. */
static const route routes[] = {
    {"POST", "/chat/completions", handle_generation, &chat_dialect},
    {"POST", "/responses", handle_generation, &responses_dialect, responses_error},
    {"POST", "/v1/completions", handle_generation, &completions_dialect},
    {"POST", "/v1/embeddings", handle_generation, &embeddings_dialect},
    {"POST", "/v1/messages", handle_generation, &messages_dialect, messages_error},
    {"POST", "/v1/messages/count_tokens", handle_count_tokens, &messages_dialect, messages_error},
    {"POST", "/completion", handle_generation, &native_dialect},
    {"POST", "/completions", handle_generation, &native_dialect},
    {"POST", "/infill", handle_generation, &infill_dialect},
    {"POST", "/tokenize", handle_tokenize},
    {"POST", "/detokenize", handle_detokenize},
    {"POST", "/apply-template", handle_apply_template, &chat_dialect},
    {"GET", "/models", handle_models},
    {"GET", "/models/*", handle_model},
    {"GET", "/health", handle_health, .is_public = true},
    {"GET", "/props", handle_props},
    {"GET", "/slots", handle_slots},
    {"GET", "/metrics", handle_metrics},
};

static bool matches(const char *pattern, const char *path)
{
    const size_t size = strcspn(pattern, "*");
    if (strncmp(pattern, path, size) != 0) return false;
    return pattern[size] == '*' || !path[size] || strcmp(path + size, "/") == 0;
}

const route *route_find(const char *method, const char *path)
{
    const char *plain = strncmp(path, "/v1/", 4) == 0 ? path + 3 : path;
    const route *found = NULL;
    for (const route *r = routes; r < routes + CRIA_COUNT(routes); r++) {
        if (!matches(r->path, path) && !matches(r->path, plain)) continue;
        if (strcmp(r->method, method) == 0) return r;
        if (!found) found = r;
    }
    return found;
}

void route_run(exchange *x)
{
    cria_error err;
    x->status = 200;
    x->type = JSON_TYPE;
    cria_status status =
        strcmp(x->route->method, "POST") == 0 ? exchange_parse_body(x, &err) : CRIA_OK;
    if (status == CRIA_OK) status = x->route->handle(x, &err);
    if (status == CRIA_OK && x->generation && x->generation->incremental) return;

    generation_close(x);
    if (x->status != 200) return;
    const int memory_status = exchange_memory_status(x, &err);
    if (memory_status || status != CRIA_OK)
        exchange_refuse(x, memory_status ? memory_status : http_status_of(status), "%s",
                        err.message);
}
