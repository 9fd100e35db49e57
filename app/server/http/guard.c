/* Who may call, and what keeps callers apart.
 *
 * Any web page can make a browser send requests to this machine, either plainly or under a name of
 * its own that it points at 127.0.0.1. Origin gives away the first, and Host the second. */
#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/os/socket.h"
#include "server/http/exchange.h"

/* The host and port of an origin. */
static const char *authority(const char *origin)
{
    const char *scheme_end = strstr(origin, "://");
    return scheme_end ? scheme_end + 3 : "";
}

/* A listed origin may have been pasted with a slash at its end. */
static bool is_same_site(const char *listed, const char *given)
{
    const size_t size = strlen(given);
    return strncasecmp(listed, given, size) == 0 &&
           (!listed[size] || strcmp(listed + size, "/") == 0);
}

bool guard_lists_origin(const server *s, const char *origin)
{
    for (const char **listed = s->options.origins; origin && *listed; listed++)
        if (strcmp(*listed, "*") == 0 || is_same_site(*listed, origin)) return true;
    return false;
}

static bool is_own_host(const server *s, const char *host)
{
    for (const char **listed = s->options.origins; *listed; listed++)
        if (is_same_site(authority(*listed), host)) return true;

    char name[256];
    const bool bracketed = host[0] == '[';
    snprintf(name, sizeof name, "%s", host + bracketed);
    name[strcspn(name, bracketed ? "]" : ":")] = '\0';
    return cria_is_loopback(name) || strcasecmp(name, "localhost") == 0 ||
           strcasecmp(name, s->options.host) == 0;
}

bool guard_site(exchange *x, const credentials *given)
{
    const char *host = given->host, *origin = given->origin;
    if (x->server->loopback && host && !is_own_host(x->server, host)) {
        exchange_refuse(x, 403,
                        "the Host \"%.100s\" is not this machine; use localhost, or start the "
                        "server with --allow-origin http://%.100s",
                        host, host);
        return false;
    }
    if (!origin || guard_lists_origin(x->server, origin)) return true;
    if (host && *host && strcasecmp(authority(origin), host) == 0) return true;
    exchange_refuse(x, 403, "pages from %.100s may not call this server; see --allow-origin",
                    origin);
    return false;
}

/* The key's index, or -1. Digests are compared, so that the time taken tells neither a key's bytes
 * nor its length. */
static int find_key(const server *s, const char *text)
{
    unsigned char given[SHA256_DIGEST_LENGTH], wanted[SHA256_DIGEST_LENGTH];
    if (!text || !SHA256((const unsigned char *)text, strlen(text), given)) return -1;
    int found = -1;
    for (const char **key = s->options.keys; *key; key++)
        if (SHA256((const unsigned char *)*key, strlen(*key), wanted) &&
            CRYPTO_memcmp(given, wanted, sizeof given) == 0)
            found = (int)(key - s->options.keys);
    return found;
}

bool guard_key(exchange *x, const credentials *given)
{
    static const char scheme[] = "Bearer ";
    if (!x->server->options.keys[0]) return true;
    const char *header = given->authorization;
    x->client = find_key(x->server, given->api_key);
    if (x->client < 0 && header && strncasecmp(header, scheme, strlen(scheme)) == 0)
        x->client = find_key(x->server, header + strlen(scheme));
    if (x->client >= 0) return true;
    exchange_refuse(x, 401, "the API key is missing or wrong; send it as a Bearer or in x-api-key");
    return false;
}

/* The key itself goes in, for its index may be another key's after a restart; and in hexadecimal,
 * so that no salt can pass for the rest of a longer key. The library keeps only a hash. */
cria_status guard_salt(const exchange *x, json_t *body, cria_error *err)
{
    const char *key = x->server->options.keys[x->client];
    if (!key) return CRIA_OK;
    cria_text own = {0};
    CRIA_TRY(cria_field_text(body, "cache_salt", &own, err));
    cria_buffer salt = {0};
    for (; *key; key++) cria_buffer_printf(&salt, "%02x", (uint8_t)*key);
    cria_buffer_add_byte(&salt, ':');
    cria_buffer_add(&salt, own.data, own.size);
    json_t *value = take_string(&salt);
    return json_object_set_new(body, "cache_salt", value) == 0 ? CRIA_OK : cria_fail_memory(err);
}

/* A group is never used twice, and its remainder is its client. */
json_int_t guard_new_group(const exchange *x)
{
    return ++x->server->groups * x->server->n_clients + x->client;
}

bool guard_owns_group(const exchange *x, json_int_t group)
{
    return group % x->server->n_clients == x->client;
}
