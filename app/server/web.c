#include "server/web.h"

#include <string.h>

extern const web_asset web_assets[]; /* From cmake/embed.cmake. A NULL path ends it. */

const web_asset *web_find(const char *path)
{
    if (strcmp(path, "/") == 0) path = "/index.html";
    for (const web_asset *asset = web_assets; asset->path; asset++)
        if (strcmp(asset->path, path) == 0) return asset;
    return NULL;
}
