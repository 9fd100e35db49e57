/* Asks the hub which files a repository has, and trusts nothing about the answer. */
#include <string.h>

#include "base/limits.h"
#include "hub/internal.h"

/* A relative path that stays inside its folder, hides nothing and prints as it is. Refusing a
 * leading dot rules out "..", and keeps our own bookkeeping out of the server's reach. */
static bool is_safe_path(const char *path)
{
    for (const unsigned char *at = (const unsigned char *)path, *name = at;; at++) {
        if (at == name && (*at == '.' || *at == '/' || !*at)) return false;
        if (!*at) return true;
        if (*at < ' ' || *at == 0x7f || *at == '\\' || (*at == 0xc2 && at[1] < 0xa0)) return false;
        if (*at == '/') name = at + 1;
    }
}

static bool is_checksum(const char *text)
{
    const size_t digits = strspn(text, "0123456789abcdef");
    return !text[digits] && (digits == CRIA_SHA1_DIGITS || digits == CRIA_SHA256_DIGITS);
}

bool cria_listing_find(const json_t *listing, const char *path, cria_hub_file *out)
{
    void *entry = json_object_iter_at((json_t *)listing, path);
    json_int_t size;
    if (!entry || json_unpack(json_object_iter_value(entry), "{s:I,s:s}", "size", &size, "checksum",
                              &out->checksum) != 0)
        return false;
    out->path = json_object_iter_key(entry);
    out->size = (uint64_t)size;
    return size >= 0 && is_safe_path(path) && (!*out->checksum || is_checksum(out->checksum));
}

cria_status cria_listing_add(json_t *listing, cria_hub_file file, cria_error *err)
{
    if (!is_safe_path(file.path)) return CRIA_OK;
    json_t *value =
        json_pack("{s:I,s:s}", "size", (json_int_t)file.size, "checksum", file.checksum);
    return json_object_set_new_nocheck(listing, file.path, value) == 0 ? CRIA_OK
                                                                       : cria_fail_memory(err);
}

static cria_status add_entry(json_t *listing, json_t *entry, cria_error *err)
{
    const char *type, *path;
    json_int_t size;
    if (json_unpack(entry, "{s:s,s:s,s:I}", "type", &type, "path", &path, "size", &size) != 0 ||
        strcmp(type, "file") != 0)
        return CRIA_OK;

    /* A large file's own "oid" is that of its Git LFS pointer. */
    const json_t *large = json_object_get(entry, "lfs");
    const char *checksum =
        json_string_value(json_object_get(json_is_object(large) ? large : entry, "oid"));
    if (!checksum || !is_checksum(checksum)) checksum = "";
    return cria_listing_add(listing, (cria_hub_file){path, checksum, (uint64_t)size}, err);
}

static cria_status add_page(json_t *listing, const cria_buffer *body, const char *repository,
                            cria_error *err)
{
    json_t *page;
    cria_status status = cria_json_parse(&page, (cria_text){body->data, body->size}, "", NULL);
    if (status != CRIA_OK || !json_is_array(page))
        status =
            cria_fail(err, CRIA_IO,
                      "the server's answer about %s is not a list of files; check HF_ENDPOINT, "
                      "and whether this network wants you to log in",
                      repository);
    for (size_t i = 0; i < json_array_size(page) && status == CRIA_OK; i++)
        status = add_entry(listing, json_array_get(page, i), err);
    json_decref(page);
    return status;
}

static cria_status receive_page(void *user, uint64_t offset, const char *bytes, size_t size,
                                cria_error *err)
{
    cria_buffer *body = user;
    cria_buffer_truncate(body, offset);
    if (body->size + size > CRIA_MAX_LISTING_BYTES)
        return cria_fail(err, CRIA_IO,
                         "the list of files exceeds the limit of %d bytes; check HF_ENDPOINT",
                         CRIA_MAX_LISTING_BYTES);
    cria_buffer_add(body, bytes, size);
    return body->failed ? cria_fail_memory(err) : CRIA_OK;
}

/* Replaces `url` with that of the next page, or empties it. */
static cria_status fetch_page(json_t *listing, cria_http *http, cria_buffer *url,
                              const char *repository, bool has_fallback, cria_error *err)
{
    if (url->failed) return cria_fail_memory(err);
    cria_buffer body = {0}, next = {0};
    const cria_http_request request = {.url = url->data,
                                       .subject = repository,
                                       .receive = receive_page,
                                       .user = &body,
                                       .has_fallback = has_fallback,
                                       .next_page = &next};
    cria_status status = cria_http_get(http, &request, err);
    if (status == CRIA_OK) status = add_page(listing, &body, repository, err);
    cria_buffer_free(&body);
    cria_buffer_free(url);
    *url = next;
    return status;
}

cria_status cria_listing_fetch(json_t **out, cria_http *http, const cria_hub *hub,
                               const char *repository, bool has_fallback, cria_error *err)
{
    json_t *listing = json_object();
    cria_buffer url = {0};
    cria_buffer_printf(&url, "%s/api/models/%s/tree/main?recursive=true", hub->endpoint,
                       repository);
    cria_status status = listing ? CRIA_OK : cria_fail_memory(err);
    for (int page = 0; status == CRIA_OK && (url.size || url.failed); page++)
        status =
            page < CRIA_MAX_LISTING_PAGES
                ? fetch_page(listing, http, &url, repository, has_fallback, err)
                : cria_fail(err, CRIA_IO,
                            "the list of files exceeds the limit of %d pages; check HF_ENDPOINT",
                            CRIA_MAX_LISTING_PAGES);
    cria_buffer_free(&url);
    if (status != CRIA_OK) json_decref(listing);
    *out = status == CRIA_OK ? listing : NULL;
    return status;
}
