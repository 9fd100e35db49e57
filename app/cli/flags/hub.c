#include "cli/flags/hub.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/file.h"
#include "base/memory.h"
#include "cli/flags/machine.h"
#include "cli/terminal/progress.h"
#include "cli/terminal/show.h"

typedef struct settings {
    cria_hub hub;
    cria_arena arena;
    cli_progress progress;
    const char *other_caches[7];
    bool failed; /* For want of memory. */
} settings;

/* The first of these variables that is set and not empty. */
#define FIRST_SET(...) first_set((const char *const[]){__VA_ARGS__, NULL})

static const char *first_set(const char *const *names)
{
    for (; *names; names++) {
        const char *value = getenv(*names);
        if (value && *value) return value;
    }
    return NULL;
}

static bool is_on(const char *value)
{
    return value && (strcmp(value, "1") == 0 || strcasecmp(value, "true") == 0 ||
                     strcasecmp(value, "yes") == 0 || strcasecmp(value, "on") == 0);
}

static const char *trimmed(cria_arena *arena, const char *text, const char *unwanted)
{
    text += strspn(text, unwanted);
    size_t size = strlen(text);
    while (size && strchr(unwanted, text[size - 1])) size--;
    return cria_arena_strndup(arena, text, size);
}

static void show_progress(void *user, const char *action, const char *name, uint64_t done,
                          uint64_t total)
{
    cli_progress_show(user, action, name, done, total);
}

static void show_notice(void *user, const char *text)
{
    cli_progress_end(user);
    cli_say("%s", text);
}

/* The path in a variable, with `rest` after it; NULL if it is not set. As in huggingface_hub, ~ is
 * the home folder even where no shell has seen it. */
static const char *path_in(settings *s, const char *variable, const char *rest)
{
    const char *value = FIRST_SET(variable), *home = FIRST_SET("HOME");
    if (!value) return NULL;
    const bool at_home = home && strncmp(value, "~/", 2) == 0;
    const char *path =
        cria_arena_printf(&s->arena, "%s%s%s", at_home ? home : "", value + at_home, rest);
    s->failed |= !path;
    return path;
}

static void find_other_caches(settings *s)
{
    static const char *const places[CRIA_COUNT(s->other_caches) - 1][2] = {
        {"LLAMA_CACHE", ""},
        {"HF_HUB_CACHE", ""},
        {"HUGGINGFACE_HUB_CACHE", ""},
        {"HF_HOME", "/hub"},
        {"XDG_CACHE_HOME", "/huggingface/hub"},
        {"HOME", "/.cache/huggingface/hub"},
    };
    const char **cache = s->other_caches;
    for (size_t i = 0; i < CRIA_COUNT(places); i++)
        if ((*cache = path_in(s, places[i][0], places[i][1]))) cache++;
}

/* Only the first place that is set counts: another may hold the login of another account. */
static void read_login(settings *s, cria_buffer *token)
{
    const char *path = path_in(s, "HF_TOKEN_PATH", "");
    if (!path) path = path_in(s, "HF_HOME", "/token");
    if (!path) path = path_in(s, "XDG_CACHE_HOME", "/huggingface/token");
    if (!path) path = path_in(s, "HOME", "/.cache/huggingface/token");
    if (!path || is_on(FIRST_SET("HF_HUB_DISABLE_IMPLICIT_TOKEN"))) return;
    cria_error err;
    const cria_status status = cria_read_text(token, path, &err);
    s->failed |= status == CRIA_NO_MEMORY;
    if (status == CRIA_BAD_INPUT) cli_say("going on without your login: %s", err.message);
}

static void find_token(settings *s)
{
    cria_buffer login = {0};
    const char *token = FIRST_SET("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN");
    s->hub.token_is_login = !token;
    if (!token) read_login(s, &login);
    if (!token) token = login.size ? login.data : "";
    token = trimmed(&s->arena, token, " \t\r\n");
    s->failed |= !token;
    s->hub.token = token && *token ? token : NULL;
    cria_buffer_free(&login);
}

static cria_status read_settings(settings *s, cria_error *err)
{
    const char *cache, *endpoint = FIRST_SET("HF_ENDPOINT");
    if (!cli_cache_folder(&cache, &s->arena, ""))
        return cria_fail(err, CRIA_BAD_INPUT,
                         "there is nowhere to keep models; set XDG_CACHE_HOME");
    s->hub = (cria_hub){
        .cache = cache,
        .endpoint = trimmed(&s->arena, endpoint ? endpoint : "https://huggingface.co", "/ \r\n"),
        .other_caches = s->other_caches,
        .https_proxy = FIRST_SET("https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"),
        .http_proxy = FIRST_SET("http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"),
        .no_proxy = FIRST_SET("no_proxy", "NO_PROXY"),
        .ca_file = FIRST_SET("SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"),
        .ca_folder = FIRST_SET("SSL_CERT_DIR"),
        .offline = is_on(FIRST_SET("HF_HUB_OFFLINE")),
        .progress = show_progress,
        .notice = show_notice,
        .user = &s->progress,
    };
    find_other_caches(s);
    find_token(s);
    return s->failed || !s->hub.cache || !s->hub.endpoint ? cria_fail_memory(err) : CRIA_OK;
}

static cria_status finish(settings *s, cria_status status)
{
    cli_progress_end(&s->progress);
    cria_arena_free(&s->arena);
    return status;
}

cria_status cli_hub_pull(const char *name, cria_hub_mode mode, cria_buffer *path, cria_error *err)
{
    settings s = {0};
    const cria_status status = read_settings(&s, err);
    return finish(&s, status == CRIA_OK ? cria_hub_pull(&s.hub, name, mode, path, err) : status);
}

cria_status cli_hub_convert(const char *folder, cria_buffer *path, cria_error *err)
{
    settings s = {0};
    const cria_status status = read_settings(&s, err);
    return finish(&s,
                  status == CRIA_OK ? cria_hub_convert(&s.hub, folder, NULL, path, err) : status);
}
