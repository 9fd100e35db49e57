/* What the files of hub/ share. */
#pragma once

#include "base/folder.h"
#include "base/json.h"
#include "hub/hub.h"

/* http.c */

typedef struct cria_http cria_http;

typedef struct cria_http_request {
    const char *url;
    const char *subject; /* What errors call the thing asked for. */
    /* For a file, the first byte wanted and its listed size. It is asked for in ranges, for as long
     * as they bring new bytes. Both are 0 for any other request. */
    uint64_t from, size;
    /* Gets the body. `offset` is its place in the whole: a server may ignore `from`, and a request
     * that is tried again may start over. Returning a failure ends the request. */
    cria_status (*receive)(void *user, uint64_t offset, const char *bytes, size_t size,
                           cria_error *err);
    void *user;
    bool has_fallback;      /* So try once, and briefly. */
    cria_buffer *next_page; /* Optional. Gets the address of the next page, or is left empty. */
} cria_http_request;

cria_status cria_http_open(cria_http **out, const cria_hub *hub, cria_error *err);
void cria_http_close(cria_http *http); /* Accepts NULL. */

/* Follows redirects, and tries again after failures that may pass. */
cria_status cria_http_get(cria_http *http, const cria_http_request *request, cria_error *err);

/* Appends a slash and the path, escaped. */
void cria_url_add_path(cria_buffer *url, const char *path);

/* listing.c. A listing is a JSON object: {path: {"size": bytes, "checksum": hex}}. A checksum is
 * the file's SHA-256, or the shorter SHA-1 that Git gives a blob. */

enum { CRIA_SHA1_DIGITS = 40, CRIA_SHA256_DIGITS = 64 };

typedef struct cria_hub_file {
    const char *path, *checksum; /* The checksum is "" if the hub withheld it. */
    uint64_t size;
} cria_hub_file;

/* Entries with unsafe paths are left out. */
cria_status cria_listing_fetch(json_t **out, cria_http *http, const cria_hub *hub,
                               const char *repository, bool has_fallback, cria_error *err);

/* Passes over an unsafe path. */
cria_status cria_listing_add(json_t *listing, cria_hub_file file, cria_error *err);

/* False if the listing has no such entry, or an invalid one. */
bool cria_listing_find(const json_t *listing, const char *path, cria_hub_file *out);

/* choose.c */

typedef struct cria_file_choice {
    cria_hub_file *files; /* These point into the listing. */
    size_t count;
    size_t n_optional;  /* So many at the end can be done without, if the hub is out of reach. */
    bool is_checkpoint; /* Otherwise the files are the parts of a GGUF, in order. */
    const cria_type_info *type; /* What the quant converts a checkpoint to, or NULL. */
} cria_file_choice;

typedef struct cria_model_name {
    const char *repository, *quant; /* The quant may be NULL. */
} cria_model_name;

/* Picks the files that make up one model. A listing that is not `whole` holds only what happens to
 * have been downloaded. */
cria_status cria_choose_files(cria_file_choice *out, const json_t *listing, bool whole,
                              cria_model_name name, cria_arena *arena, cria_error *err);

bool cria_is_checkpoint_weights(const char *path);

/* snapshots.c. The caches of huggingface_hub and llama.cpp, which we only read. */

/* Sets `folder` to a snapshot of the main branch that holds the whole model, or to NULL. Of the
 * files, `out` then names only the first. */
cria_status cria_snapshot_choose(const char **folder, cria_file_choice *out, const cria_hub *hub,
                                 cria_model_name name, cria_arena *arena, cria_error *err);

/* Sets `path` to the absolute path of a copy whose checksum is right, or to NULL. */
cria_status cria_snapshot_find(const char **path, const cria_hub *hub, const char *repository,
                               const cria_hub_file *file, cria_arena *arena, cria_error *err);

/* precheck.c. Both fail with CRIA_BAD_MODEL if the model is of a kind that we do not run. */

typedef struct cria_pending_model {
    const char *repository;
    const char *config, *index; /* Paths of a checkpoint's config.json and index, if any. */
} cria_pending_model;

cria_status cria_precheck_config(const cria_pending_model *model, cria_error *err);

/* `partial` holds the start of the file `name`. Sets `needs_more` if its header goes on. */
cria_status cria_precheck_header(bool *needs_more, const cria_pending_model *model,
                                 const char *name, const char *partial, cria_error *err);

/* download.c */

/* Completes whatever `partial` already holds of the file, and checks the result. Its header is
 * prechecked as it arrives. */
cria_status cria_download(cria_http *http, const cria_hub *hub, const cria_pending_model *model,
                          const cria_hub_file *file, const char *partial, cria_error *err);

cria_status cria_checksum_matches(bool *matches, const cria_hub *hub, const cria_hub_file *file,
                                  const char *path, cria_error *err);

/* lock.c: takes a folder's lock, with a notice if that means waiting. */
cria_status cria_hub_lock(const cria_hub *hub, cria_lock *lock, const char *folder,
                          cria_error *err);
