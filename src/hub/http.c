/* GET requests through libcurl. We follow redirects ourselves, to decide who sees the token. */
#include <curl/curl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/limits.h"
#include "base/os/clock.h"
#include "hub/internal.h"

/* Seconds. The hub counts requests in windows of five minutes. */
enum { CONNECT_TIME = 30, STALL_TIME = 300, FALLBACK_TIME = 10 };
enum { BRIEF_RETRY_TIME = 15, LONG_RETRY_TIME = 300, LONGEST_PAUSE = 15, LONGEST_WAIT = 900 };
static const double first_pause = 0.25;
enum { FEWEST_ATTEMPTS = 4 };

/* The hub's storage refuses to send a very large file in one answer. */
static const uint64_t longest_range = 1 << 30;

struct cria_http {
    CURL *curl;
    const cria_hub *hub;
    const char *token;
    bool was_answered; /* So the settings are right, and silence is a break in the network. */
    char reason[CURL_ERROR_SIZE];
};

typedef struct exchange {
    cria_http *http;
    const cria_http_request *request;
    cria_buffer url;
    uint64_t offset; /* Of the next byte of the body. */
    bool body_began;
    long retry_time; /* Seconds for which the failure is worth further attempts. */
    long wait;       /* Seconds that the server asks us to stay away. */
    cria_status status;
    cria_error *err;
} exchange;

static bool begins_with(const char *text, const char *prefix)
{
    return strncasecmp(text, prefix, strlen(prefix)) == 0;
}

static bool is_secure(const char *url)
{
    return begins_with(url, "https://");
}

static bool is_web_address(const char *url)
{
    return is_secure(url) || begins_with(url, "http://");
}

/* Release it with curl_free. */
static char *url_part(const char *url, CURLUPart which)
{
    char *part = NULL;
    CURLU *parsed = curl_url();
    if (curl_url_set(parsed, CURLUPART_URL, url, 0) == CURLUE_OK)
        curl_url_get(parsed, which, &part, CURLU_DEFAULT_PORT);
    curl_url_cleanup(parsed);
    return part;
}

static bool same_origin(const char *a, const char *b)
{
    static const CURLUPart origin[] = {CURLUPART_SCHEME, CURLUPART_HOST, CURLUPART_PORT};
    bool same = true;
    for (size_t i = 0; i < CRIA_COUNT(origin) && same; i++) {
        char *of_a = url_part(a, origin[i]), *of_b = url_part(b, origin[i]);
        same = of_a && of_b && strcasecmp(of_a, of_b) == 0;
        curl_free(of_a);
        curl_free(of_b);
    }
    return same;
}

void cria_url_add_path(cria_buffer *url, const char *path)
{
    char *escaped = NULL;
    CURLU *parts = curl_url();
    if (curl_url_set(parts, CURLUPART_PATH, path, CURLU_URLENCODE) == CURLUE_OK)
        curl_url_get(parts, CURLUPART_PATH, &escaped, 0);
    if (escaped) cria_buffer_printf(url, "/%s", escaped + (*escaped == '/'));
    else url->failed = true;
    curl_free(escaped);
    curl_url_cleanup(parts);
}

static long response_code(const cria_http *http)
{
    long code = 0;
    curl_easy_getinfo(http->curl, CURLINFO_RESPONSE_CODE, &code);
    return code;
}

/* The value of the first of the answer's headers of this name that holds `text`, or "". */
static const char *header_with(const cria_http *http, const char *name, const char *text)
{
    struct curl_header *header;
    for (size_t i = 0; !curl_easy_header(http->curl, name, i, CURLH_HEADER, -1, &header); i++)
        if (strstr(header->value, text)) return header->value;
    return "";
}

static uint64_t number_after(const char *value, const char *text)
{
    const char *at = strstr(value, text);
    return at ? strtoull(at + strlen(text), NULL, 10) : 0;
}

/* Link: <address>; rel="next", among other links. */
static void read_next_page(const cria_http *http, cria_buffer *out)
{
    static const char next[] = "rel=\"next\"";
    const char *links = header_with(http, "Link", next), *start = strstr(links, next);
    while (start && start > links && *start != '<') start--;
    if (start) cria_buffer_add(out, start + 1, strcspn(start + 1, ">"));
}

/* RateLimit: "api";r=REMAINING;t=SECONDS, for each of the quotas. Any answer may carry it. */
static long requested_wait(const cria_http *http, long code)
{
    curl_off_t retry_after = 0;
    curl_easy_getinfo(http->curl, CURLINFO_RETRY_AFTER, &retry_after);
    const char *spent = strstr(header_with(http, "RateLimit", "r=0"), "r=0");
    if (!spent) spent = code == 429 ? header_with(http, "RateLimit", "") : "";
    const uint64_t reset = number_after(spent, "t=");
    return CRIA_MAX((long)retry_after, (long)CRIA_MIN(reset, INT32_MAX));
}

static size_t on_body(char *bytes, size_t unit, size_t count, void *user)
{
    exchange *x = user;
    const size_t size = unit * count;
    const long code = response_code(x->http);
    if (code != 200 && code != 206) return size;
    if (!x->body_began)
        x->offset =
            code == 206 ? number_after(header_with(x->http, "Content-Range", ""), "bytes ") : 0;
    x->body_began = true;
    x->status = x->request->receive(x->request->user, x->offset, bytes, size, x->err);
    x->offset += size;
    return x->status == CRIA_OK ? size : 0;
}

static cria_status explain_transport(exchange *x, CURLcode code)
{
    const char *remedy = "check the connection, HF_ENDPOINT and any proxy, then try again";
    switch (code) {
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
        remedy = "install ca-certificates, or name your network's CA in SSL_CERT_FILE";
        break;
    case CURLE_URL_MALFORMAT: remedy = "check HF_ENDPOINT"; break;
    case CURLE_COULDNT_RESOLVE_PROXY: remedy = "check HTTPS_PROXY"; /* Falls through. */
    default: x->retry_time = x->http->was_answered ? LONG_RETRY_TIME : BRIEF_RETRY_TIME;
    }
    if (x->retry_time && x->offset && x->request->size)
        remedy = "run the same command again to resume";
    return cria_fail(x->err, CRIA_IO, "cannot fetch %s: %s; %s", x->request->subject,
                     x->http->reason[0] ? x->http->reason : curl_easy_strerror(code), remedy);
}

static cria_status explain_answer(exchange *x, long code)
{
    const cria_hub *hub = x->http->hub;
    const char *advice = "check HF_ENDPOINT and any proxy";
    if (code == 429 || code == 503) x->retry_time = LONG_RETRY_TIME;
    else if (code == 408 || code >= 500) x->retry_time = BRIEF_RETRY_TIME;
    if (x->retry_time) x->wait = requested_wait(x->http, code);
    if (x->wait > LONGEST_WAIT)
        return cria_fail(x->err, CRIA_IO,
                         "cannot fetch %s: the server answered %ld; try again in %ld minutes",
                         x->request->subject, code, CRIA_CEIL_DIV(x->wait, 60));

    if (code == 401 && hub->token)
        advice = hub->token_is_login
                     ? "the saved login was refused, so check the name, or run `hf auth login`"
                     : "HF_TOKEN was refused, so check it and the name";
    else if (code == 401 || code == 404)
        advice = "check the name, or set HF_TOKEN if the repository is private or gated";
    else if (code == 403)
        advice = "access is denied, so accept the model's terms on its page and set HF_TOKEN";
    else if (code == 429) advice = "there were too many requests, so wait a while or set HF_TOKEN";
    else if (x->retry_time) advice = "it is in trouble, so try again later";
    return cria_fail(x->err, CRIA_IO, "cannot fetch %s: the server answered %ld; %s",
                     x->request->subject, code, advice);
}

/* One request to x->url, whose answer may be a redirect. */
static cria_status perform(exchange *x)
{
    const cria_hub *hub = x->http->hub;
    CURL *curl = x->http->curl;
    const char *url = x->url.data;
    if (!is_web_address(url) || (is_secure(hub->endpoint) && !is_secure(url)))
        return cria_fail(x->err, CRIA_IO,
                         "cannot fetch %s: the server sent us to %.100s, which is not https; check "
                         "HF_ENDPOINT and any proxy",
                         x->request->subject, url);

    char range[48];
    snprintf(range, sizeof range, "%" PRIu64 "-%" PRIu64, x->offset,
             CRIA_MIN(x->offset + longest_range, x->request->size) - 1);
    const char *proxy = is_secure(url) ? hub->https_proxy : hub->http_proxy;
    const char *token = same_origin(url, hub->endpoint) ? x->http->token : NULL;
    const bool has_fallback = x->request->has_fallback;
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_RANGE, x->request->size ? range : NULL);
    curl_easy_setopt(curl, CURLOPT_PROXY, proxy ? proxy : "");
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, token);
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, token ? CURLAUTH_BEARER : CURLAUTH_BASIC);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT,
                     (long)(has_fallback ? FALLBACK_TIME : CONNECT_TIME));
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME,
                     (long)(has_fallback ? FALLBACK_TIME : STALL_TIME));
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, x);

    const CURLcode code = curl_easy_perform(curl);
    x->http->was_answered |= response_code(x->http) != 0;
    CRIA_TRY(x->status);
    return code == CURLE_OK ? CRIA_OK : explain_transport(x, code);
}

static cria_status follow_redirects(exchange *x)
{
    cria_http *http = x->http;
    const char *url = x->request->url;
    for (int hops = 0; hops <= CRIA_MAX_REDIRECTS; hops++) {
        cria_buffer_truncate(&x->url, 0);
        cria_buffer_add_string(&x->url, url);
        if (x->url.failed) return cria_fail_memory(x->err);
        CRIA_TRY(perform(x));
        /* A login that has expired must not bar the way to public repositories. */
        if (response_code(http) == 401 && http->token && http->hub->token_is_login) {
            http->token = NULL;
            CRIA_TRY(perform(x));
        }
        const long code = response_code(http);
        if (code == 200 || code == 206) return CRIA_OK;
        url = NULL;
        curl_easy_getinfo(http->curl, CURLINFO_REDIRECT_URL, &url);
        if (!url) return explain_answer(x, code);
    }
    return cria_fail(x->err, CRIA_IO,
                     "cannot fetch %s: more than %d redirects; check HF_ENDPOINT and any proxy",
                     x->request->subject, CRIA_MAX_REDIRECTS);
}

/* The failures since the last new byte. */
typedef struct backoff {
    int count;
    double start, pause;
} backoff;

/* Pauses before another attempt, if one is worth making. */
static bool wait_to_retry(const exchange *x, backoff *b)
{
    if (!b->count++) b->start = cria_clock();
    if (!x->retry_time || x->request->has_fallback || x->wait > LONGEST_WAIT ||
        (b->count >= FEWEST_ATTEMPTS && cria_clock() - b->start >= (double)x->retry_time))
        return false;
    b->pause = b->pause ? CRIA_MIN(2 * b->pause, LONGEST_PAUSE) : first_pause;
    const double pause = CRIA_MAX(b->pause, (double)x->wait);
    cria_error notice;
    cria_error_set(&notice, "%.*s; trying again in %.0f s", (int)strcspn(x->err->message, ";"),
                   x->err->message, pause);
    if (pause >= 1) x->http->hub->notice(x->http->hub->user, notice.message);
    cria_sleep(pause);
    return true;
}

cria_status cria_http_get(cria_http *http, const cria_http_request *request, cria_error *err)
{
    uint64_t from = request->from, furthest = from;
    for (backoff failures = {0};;) {
        cria_error problem;
        exchange x = {.http = http, .request = request, .offset = from, .err = &problem};
        const cria_status status = follow_redirects(&x);
        cria_buffer_free(&x.url);
        if (request->size) from = x.offset;
        if (from > furthest) {
            if (from == request->size && x.status == CRIA_OK) break;
            furthest = from;
            failures = (backoff){0};
        } else if (status == CRIA_OK) {
            break;
        }
        if (status != CRIA_OK && !wait_to_retry(&x, &failures))
            return cria_fail(err, status, "%s", problem.message);
    }
    if (request->next_page) read_next_page(http, request->next_page);
    return CRIA_OK;
}

static cria_status check_settings(const cria_hub *hub, cria_error *err)
{
    if (!is_web_address(hub->endpoint))
        return cria_fail(err, CRIA_BAD_INPUT,
                         "HF_ENDPOINT is \"%s\"; it must begin with https:// or http://",
                         hub->endpoint);
    for (const char *at = hub->token; at && *at; at++)
        if (*at <= ' ' || *at > '~')
            return cria_fail(err, CRIA_BAD_INPUT,
                             "%s holds a space or an unprintable character; %s",
                             hub->token_is_login ? "the saved login" : "HF_TOKEN",
                             hub->token_is_login ? "run `hf auth login`" : "copy it again");
    return CRIA_OK;
}

cria_status cria_http_open(cria_http **out, const cria_hub *hub, cria_error *err)
{
    *out = NULL;
    CRIA_TRY(check_settings(hub, err));
    cria_http *http = cria_alloc(1, sizeof *http);
    CURL *curl = http ? curl_easy_init() : NULL;
    if (!curl) {
        cria_free(http);
        return cria_fail_memory(err);
    }
    *http = (cria_http){.curl = curl, .hub = hub, .token = hub->token};

    curl_easy_setopt(curl, CURLOPT_USERAGENT, "cria/" CRIA_VERSION_STRING);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, http->reason);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_NOPROXY, hub->no_proxy ? hub->no_proxy : "");
    if (hub->ca_file) curl_easy_setopt(curl, CURLOPT_CAINFO, hub->ca_file);
    if (hub->ca_folder) curl_easy_setopt(curl, CURLOPT_CAPATH, hub->ca_folder);
    *out = http;
    return CRIA_OK;
}

void cria_http_close(cria_http *http)
{
    if (http) curl_easy_cleanup(http->curl);
    cria_free(http);
}
