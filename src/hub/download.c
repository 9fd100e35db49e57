/* One file: resume it, then check it against the hub's checksum. */
#include <inttypes.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <string.h>

#include "hub/internal.h"

enum { BLOCK = 1 << 20 };

static cria_status digest_file(EVP_MD_CTX *digest, const cria_hub *hub, const char *name,
                               const cria_file *file, cria_error *err)
{
    char *block = cria_alloc(BLOCK, 1);
    cria_status status = block ? CRIA_OK : cria_fail_memory(err);
    for (uint64_t done = 0; done < file->size && status == CRIA_OK;) {
        const size_t size = CRIA_MIN(file->size - done, BLOCK);
        status = cria_file_read(file, done, block, size, err);
        EVP_DigestUpdate(digest, block, size);
        done += size;
        if (file->size > BLOCK) hub->progress(hub->user, "checking", name, done, file->size);
    }
    cria_free(block);
    return status;
}

static cria_status compare_digest(bool *matches, EVP_MD_CTX *digest, const cria_hub *hub,
                                  const cria_hub_file *wanted, const cria_file *file,
                                  cria_error *err)
{
    const bool is_git_blob = strlen(wanted->checksum) != CRIA_SHA256_DIGITS;
    if (!digest || !EVP_DigestInit_ex(digest, is_git_blob ? EVP_sha1() : EVP_sha256(), NULL))
        return cria_fail(err, CRIA_IO, "OpenSSL cannot compute checksums; check its configuration");
    char text[2 * EVP_MAX_MD_SIZE + 1];
    snprintf(text, sizeof text, "blob %" PRIu64, file->size);
    if (is_git_blob) EVP_DigestUpdate(digest, text, strlen(text) + 1);
    CRIA_TRY(digest_file(digest, hub, wanted->path, file, err));

    unsigned char bytes[EVP_MAX_MD_SIZE];
    unsigned size = 0;
    EVP_DigestFinal_ex(digest, bytes, &size);
    for (unsigned i = 0; i < size; i++) snprintf(text + 2 * i, 3, "%02x", bytes[i]);
    *matches = strcmp(text, wanted->checksum) == 0;
    return CRIA_OK;
}

cria_status cria_checksum_matches(bool *matches, const cria_hub *hub, const cria_hub_file *file,
                                  const char *path, cria_error *err)
{
    cria_file opened;
    CRIA_TRY(cria_file_open(&opened, path, err));
    EVP_MD_CTX *digest = EVP_MD_CTX_new();
    const cria_status status = compare_digest(matches, digest, hub, file, &opened, err);
    EVP_MD_CTX_free(digest);
    cria_file_close(&opened);
    return status;
}

typedef struct download {
    const cria_hub *hub;
    const cria_hub_file *file;
    const cria_pending_model *model;
    const char *partial;
    uint64_t size;        /* Received so far, */
    cria_buffer pending;  /* of which these are not yet written. */
    uint64_t precheck_at; /* The size at which to look at its header again. */
} download;

static void start_over(download *d)
{
    cria_file_remove(d->partial);
    cria_buffer_truncate(&d->pending, 0);
    d->size = d->precheck_at = 0;
}

static cria_status precheck(download *d, cria_error *err)
{
    bool needs_more;
    const cria_status status =
        cria_precheck_header(&needs_more, d->model, d->file->path, d->partial, err);
    d->precheck_at = needs_more ? CRIA_MIN(2 * d->size, d->file->size) : UINT64_MAX;
    if (status == CRIA_BAD_MODEL) start_over(d);
    return status;
}

static cria_status write_pending(download *d, cria_error *err)
{
    if (d->pending.failed) return cria_fail_memory(err);
    const size_t size = d->pending.size;
    const cria_status status = cria_file_append(d->partial, size ? d->pending.data : "", size, err);
    cria_buffer_truncate(&d->pending, 0);
    return status == CRIA_OK && size && d->size >= d->precheck_at ? precheck(d, err) : status;
}

static cria_status receive(void *user, uint64_t offset, const char *bytes, size_t size,
                           cria_error *err)
{
    download *d = user;
    if (offset == 0) start_over(d);
    if (offset != d->size || size > d->file->size - d->size) {
        start_over(d);
        return cria_fail(err, CRIA_IO,
                         "the server sent bytes that do not fit %s, which it lists at %" PRIu64
                         " bytes; the file may just have changed, so try again",
                         d->file->path, d->file->size);
    }
    cria_buffer_add(&d->pending, bytes, size);
    d->size += size;
    d->hub->progress(d->hub->user, "downloading", d->file->path, d->size, d->file->size);
    return d->pending.size >= BLOCK ? write_pending(d, err) : CRIA_OK;
}

static cria_status fetch_rest(download *d, cria_http *http, const char *url, cria_error *err)
{
    const cria_http_request request = {.url = url,
                                       .subject = d->file->path,
                                       .from = d->size,
                                       .size = d->file->size,
                                       .receive = receive,
                                       .user = d};
    const cria_status status =
        d->size < d->file->size ? cria_http_get(http, &request, err) : CRIA_OK;
    if (status != CRIA_OK && !d->pending.size) return status;
    CRIA_TRY(write_pending(d, err));
    if (status != CRIA_OK || d->size == d->file->size) return status;
    return cria_fail(err, CRIA_IO,
                     "%s ended after %" PRIu64 " of %" PRIu64
                     " bytes; run the same command again to resume",
                     d->file->path, d->size, d->file->size);
}

static cria_status fetch_and_check(download *d, cria_http *http, const char *url, cria_error *err)
{
    if (d->size > d->file->size) start_over(d);
    for (;;) {
        const bool resumed = d->size > 0;
        bool matches;
        CRIA_TRY(fetch_rest(d, http, url, err));
        CRIA_TRY(cria_checksum_matches(&matches, d->hub, d->file, d->partial, err));
        if (matches) return CRIA_OK;
        start_over(d);
        if (!resumed)
            return cria_fail(err, CRIA_IO,
                             "%s arrived with the wrong checksum and was discarded; try again, and "
                             "if it recurs, check any proxy or mirror",
                             d->file->path);
        d->hub->notice(d->hub->user,
                       "the resumed download has the wrong checksum; starting it afresh");
    }
}

cria_status cria_download(cria_http *http, const cria_hub *hub, const cria_pending_model *model,
                          const cria_hub_file *file, const char *partial, cria_error *err)
{
    cria_buffer url = {0};
    cria_buffer_printf(&url, "%s/%s/resolve/main", hub->endpoint, model->repository);
    cria_url_add_path(&url, file->path);
    download d = {hub, file, model, partial, .size = cria_path_inspect(partial).size};
    const cria_status status =
        url.failed ? cria_fail_memory(err) : fetch_and_check(&d, http, url.data, err);
    cria_buffer_free(&d.pending);
    cria_buffer_free(&url);
    return status;
}
