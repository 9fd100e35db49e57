/* The model cache: downloads from a Hugging Face hub, and conversions of checkpoint folders.
 * Processes may share it, and may be killed at any moment. docs/users/downloads.md shows its
 * layout. */
#pragma once

#include "base/buffer.h"
#include "quant/quant.h"

/* The token, the proxies and the CA paths may be NULL. */
typedef struct cria_hub {
    const char *cache;
    const char *endpoint; /* Such as "https://huggingface.co". */
    const char *token;    /* Sent only to the endpoint's own scheme, host and port. */
    bool token_is_login;  /* `hf auth login` saved it, so the user may not have it in mind. */
    const char *const *other_caches; /* In huggingface_hub's layout. Ends with NULL. */
    const char *https_proxy, *http_proxy, *no_proxy;
    const char *ca_file, *ca_folder;
    bool offline;

    /* `action` is a word such as "downloading". Unless it fails, it ends with done == total. */
    void (*progress)(void *user, const char *action, const char *name, uint64_t done,
                     uint64_t total);
    void (*notice)(void *user, const char *text);
    void *user;
} cria_hub;

typedef enum cria_hub_mode {
    CRIA_HUB_REUSE,  /* A cached copy is used without asking the hub. */
    CRIA_HUB_UPDATE, /* Whatever changed on the hub is fetched, if the hub can be reached. */
    CRIA_HUB_VERIFY, /* The same, and cached files whose checksum is wrong are fetched again. */
} cria_hub_mode;

/* `name` is OWNER/REPOSITORY[:QUANT]. Appends the path of a GGUF file or, for a safetensors
 * repository named without a quant, of its folder. */
cria_status cria_hub_pull(const cria_hub *hub, const char *name, cria_hub_mode mode,
                          cria_buffer *path, cria_error *err);

/* Appends the path of the folder's GGUF, converting it first if it is new or has changed. `type` is
 * one that cria_convert takes. */
cria_status cria_hub_convert(const cria_hub *hub, const char *folder, const cria_type_info *type,
                             cria_buffer *path, cria_error *err);
