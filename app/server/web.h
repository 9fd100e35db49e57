/* The chat page's files, which the build embeds in the program. */
#pragma once

#include <stddef.h>

/* The Content-Security-Policy that the page is written for: its own files and its own server. */
#define WEB_POLICY                                                                                 \
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "                    \
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"

typedef struct web_asset {
    const char *path;
    const char *type; /* For the Content-Type header. */
    const unsigned char *bytes;
    size_t size;
} web_asset;

/* The file at a URL's path, such as "/" or "/style.css", or NULL. None holds a secret, and a
 * browser must be able to load them without an API key. */
const web_asset *web_find(const char *path);
