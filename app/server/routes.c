#include <string.h>

#include "base/macros.h"
#include "server/generation.h"

/* Each also answers under /v1. */
static const route routes[] = {
    {"POST", "/chat/completions", handle_generation, &chat_dialect},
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
    if (strncmp(path, "/v1/", 4) == 0) path += 3;
    const route *found = NULL;
    for (const route *r = routes; r < routes + CRIA_COUNT(routes); r++) {
        if (!matches(r->path, path)) continue;
        if (strcmp(r->method, method) == 0) return r;
        if (!found) found = r;
    }
    return found;
}
