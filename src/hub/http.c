/* GET requests through libcurl. We follow redirects ourselves, to decide who sees the token. */
#include <curl/curl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/clock.h"
#include "base/limits.h"
#include "hub/internal.h"

enum { ATTEMPTS = 4, CONNECT_SECONDS = 30, STALL_SECONDS = 300, IMPATIENT_SECONDS = 10 };
static const double first_pause = 0.25; /* Seconds; it doubles after each fruitless attempt. */

struct cria_http {
    CURL *curl;
    const cria_hub *hub;
    size_t origin_size; /* Of the endpoint's scheme://host:port. */
    char reason[CURL_ERROR_SIZE];
};

typedef struct exchange {
    cria_http *http;
    const cria_http_request *request;
    cria_buffer url;
    uint64_t offset;      /* Of the next byte of the body. */
    uint64_t range_start; /* As Content-Range gave it. */
    bool body_began;
    bool may_pass; /* The failure is worth another attempt. */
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

static bool is_endpoint(const cria_http *http, const char *url)
{
    return strncasecmp(url, http->hub->endpoint, http->origin_size) == 0 &&
           url[http->origin_size] == '/';
}

static long response_code(const cria_http *http)
{
    long code = 0;
    curl_easy_getinfo(http->curl, CURLINFO_RESPONSE_CODE, &code);
    return code;
}

/* Link: <address>; rel="next", among other links. */
static void read_next_page(cria_buffer *out, const char *line)
{
    const char *relation = strstr(line, "rel=\"next\"");
    const char *start = relation ? memrchr(line, '<', (size_t)(relation - line)) : NULL;
    if (start) cria_buffer_add(out, start + 1, strcspn(start + 1, ">"));
}

static size_t on_header(char *bytes, size_t unit, size_t count, void *user)
{
    static const char range[] = "content-range: bytes ";
    exchange *x = user;
    char *line = cria_strndup(bytes, unit * count);
    if (!line) return 0;
    if (begins_with(line, range)) x->range_start = strtoull(line + strlen(range), NULL, 10);
    if (begins_with(line, "link:") && x->request->next_page)
        read_next_page(x->request->next_page, line);
    cria_free(line);
    return unit * count;
}

static size_t on_body(char *bytes, size_t unit, size_t count, void *user)
{
    exchange *x = user;
    const size_t size = unit * count;
    const long code = response_code(x->http);
    if (code != 200 && code != 206) return size;
    if (!x->body_began) x->offset = code == 206 ? x->range_start : 0;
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
    case CURLE_COULDNT_RESOLVE_PROXY: remedy = "check HTTPS_PROXY"; break;
    case CURLE_URL_MALFORMAT: remedy = "check HF_ENDPOINT"; break;
    default: x->may_pass = true;
    }
    if (x->body_began && x->request->resumable) remedy = "run the same command again to resume";
    return cria_fail(x->err, CRIA_IO, "cannot fetch %s: %s; %s", x->request->subject,
                     x->http->reason[0] ? x->http->reason : curl_easy_strerror(code), remedy);
}

static cria_status explain_answer(exchange *x, long code)
{
    const bool has_token = x->http->hub->token;
    const char *advice = "check HF_ENDPOINT and any proxy";
    x->may_pass = code == 408 || code == 429 || code >= 500;
    if (code == 401 && has_token) advice = "HF_TOKEN was refused, so check it and the name";
    else if (code == 401 || code == 404)
        advice = "check the name, or set HF_TOKEN if the repository is private or gated";
    else if (code == 403)
        advice = "access is denied, so accept the model's terms on its page and set HF_TOKEN";
    else if (code == 429) advice = "there were too many requests, so wait a while or set HF_TOKEN";
    else if (x->may_pass) advice = "it is in trouble, so try again later";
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

    char range[32];
    snprintf(range, sizeof range, "%" PRIu64 "-", x->offset);
    const char *proxy = is_secure(url) ? hub->https_proxy : hub->http_proxy;
    const char *token = is_endpoint(x->http, url) ? hub->token : NULL;
    const bool impatient = x->request->impatient;
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_RANGE, x->offset ? range : NULL);
    curl_easy_setopt(curl, CURLOPT_PROXY, proxy ? proxy : "");
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, token);
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, token ? CURLAUTH_BEARER : CURLAUTH_BASIC);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT,
                     (long)(impatient ? IMPATIENT_SECONDS : CONNECT_SECONDS));
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME,
                     (long)(impatient ? IMPATIENT_SECONDS : STALL_SECONDS));
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, x);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, x);
    if (x->request->next_page) cria_buffer_truncate(x->request->next_page, 0);

    const CURLcode code = curl_easy_perform(curl);
    CRIA_TRY(x->status);
    return code == CURLE_OK ? CRIA_OK : explain_transport(x, code);
}

static cria_status follow_redirects(exchange *x)
{
    const char *url = x->request->url;
    for (int hops = 0; hops <= CRIA_MAX_REDIRECTS; hops++) {
        cria_buffer_truncate(&x->url, 0);
        cria_buffer_add_string(&x->url, url);
        if (x->url.failed) return cria_fail_memory(x->err);
        CRIA_TRY(perform(x));
        const long code = response_code(x->http);
        if (code == 200 || code == 206) return CRIA_OK;
        url = NULL;
        curl_easy_getinfo(x->http->curl, CURLINFO_REDIRECT_URL, &url);
        if (!url) return explain_answer(x, code);
    }
    return cria_fail(x->err, CRIA_IO,
                     "cannot fetch %s: more than %d redirects; check HF_ENDPOINT and any proxy",
                     x->request->subject, CRIA_MAX_REDIRECTS);
}

cria_status cria_http_get(cria_http *http, const cria_http_request *request, cria_error *err)
{
    uint64_t from = request->from, furthest = from;
    for (int failures = 0;;) {
        exchange x = {.http = http, .request = request, .offset = from, .err = err};
        const cria_status status = follow_redirects(&x);
        cria_buffer_free(&x.url);
        if (request->resumable) from = x.offset;
        if (from > furthest) failures = 0;
        furthest = CRIA_MAX(furthest, from);
        if (status == CRIA_OK || !x.may_pass || request->impatient || ++failures == ATTEMPTS)
            return status;
        cria_sleep(first_pause * (1 << (failures - 1)));
    }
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
                             "HF_TOKEN holds a space or an unprintable character; copy it again");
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
    const size_t scheme_size = strcspn(hub->endpoint, ":") + strlen("://");
    http->origin_size = scheme_size + strcspn(hub->endpoint + scheme_size, "/");
    http->curl = curl;
    http->hub = hub;

    curl_easy_setopt(curl, CURLOPT_USERAGENT, "cria/" CRIA_VERSION_STRING);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, http->reason);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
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
