#include "cli/flags/hub.h"

#include <string.h>
#include <strings.h>

#include "base/file.h"
#include "base/macros.h"
#include "cli/flags/environment.h"
#include "cli/terminal/progress.h"
#include "cli/terminal/show.h"

static bool is_on(const char *value)
{
    return value && (strcmp(value, "1") == 0 || strcasecmp(value, "true") == 0 ||
                     strcasecmp(value, "yes") == 0 || strcasecmp(value, "on") == 0);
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
static const char *path_in(const char *variable, const char *rest)
{
    const char *value = cli_variable(variable), *home = cli_variable("HOME");
    if (!value) return NULL;
    const bool at_home = home && strncmp(value, "~/", 2) == 0;
    return cli_format("%s%s%s", at_home ? home : "", value + at_home, rest);
}

static const char **find_other_caches(void)
{
    static const char *const places[][2] = {
        {"LLAMA_CACHE", ""},
        {"HF_HUB_CACHE", ""},
        {"HUGGINGFACE_HUB_CACHE", ""},
        {"HF_HOME", "/hub"},
        {"XDG_CACHE_HOME", "/huggingface/hub"},
        {"HOME", "/.cache/huggingface/hub"},
    };
    const char **caches = cli_alloc(CRIA_COUNT(places) + 1, sizeof *caches);
    for (size_t i = 0, count = 0; i < CRIA_COUNT(places); i++)
        if ((caches[count] = path_in(places[i][0], places[i][1]))) count++;
    return caches;
}

/* Only the first place that is set counts: another may hold the login of another account. */
static const char *read_login(void)
{
    const char *path = path_in("HF_TOKEN_PATH", "");
    if (!path) path = path_in("HF_HOME", "/token");
    if (!path) path = path_in("XDG_CACHE_HOME", "/huggingface/token");
    if (!path) path = path_in("HOME", "/.cache/huggingface/token");
    if (!path || is_on(cli_variable("HF_HUB_DISABLE_IMPLICIT_TOKEN"))) return "";
    cria_error err;
    cria_buffer token = {0};
    const cria_status status = cria_read_text(&token, path, &err);
    if (status == CRIA_BAD_INPUT) cli_say("going on without your login: %s", err.message);
    token.failed |= status == CRIA_NO_MEMORY;
    return cli_keep(&token).data;
}

static cria_status read_settings(cria_hub *out, cria_error *err)
{
    const char *cache = cli_cache_folder(""), *endpoint = cli_variable("HF_ENDPOINT");
    if (!cache)
        return cria_fail(err, CRIA_BAD_INPUT,
                         "there is nowhere to keep models; set XDG_CACHE_HOME");
    const char *given = cli_variable("HF_TOKEN HUGGING_FACE_HUB_TOKEN");
    const char *token = cli_trim(given ? given : read_login(), " \t\r\n");
    *out = (cria_hub){
        .cache = cache,
        .endpoint = cli_trim(endpoint ? endpoint : "https://huggingface.co", "/ \r\n"),
        .token = *token ? token : NULL,
        .token_is_login = !given,
        .other_caches = find_other_caches(),
        .https_proxy = cli_variable("https_proxy HTTPS_PROXY all_proxy ALL_PROXY"),
        .http_proxy = cli_variable("http_proxy HTTP_PROXY all_proxy ALL_PROXY"),
        .no_proxy = cli_variable("no_proxy NO_PROXY"),
        .ca_file = cli_variable("SSL_CERT_FILE CURL_CA_BUNDLE REQUESTS_CA_BUNDLE"),
        .ca_folder = cli_variable("SSL_CERT_DIR"),
        .offline = is_on(cli_variable("HF_HUB_OFFLINE")),
        .progress = show_progress,
        .notice = show_notice,
        .user = cli_alloc(1, sizeof(cli_progress)),
    };
    return CRIA_OK;
}

cria_status cli_hub_pull(const char **path, const char *name, cria_hub_mode mode, cria_error *err)
{
    cria_hub hub;
    CRIA_TRY(read_settings(&hub, err));
    cria_buffer found = {0};
    const cria_status status = cria_hub_pull(&hub, name, mode, &found, err);
    cli_progress_end(hub.user);
    *path = cli_keep(&found).data;
    return status;
}

cria_status cli_hub_convert(const char **path, const char *folder, cria_error *err)
{
    cria_hub hub;
    CRIA_TRY(read_settings(&hub, err));
    cria_buffer found = {0};
    const cria_status status = cria_hub_convert(&hub, folder, NULL, &found, err);
    cli_progress_end(hub.user);
    *path = cli_keep(&found).data;
    return status;
}
