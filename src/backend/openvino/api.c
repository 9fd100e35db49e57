#include "backend/openvino/api.h"

#include "base/os/library.h"

cria_status cria_ov_fail(const cria_ov_api *api, const char *what, cria_error *err)
{
    return cria_fail(err, CRIA_IO, "%s: %s", what, api->explain());
}

cria_status cria_ov_api_open(const cria_ov_api **out, cria_error *err)
{
    static cria_ov_api api;
    cria_library library;
    *out = &api;
    if (api.core) return CRIA_OK;
    const char *why = cria_library_open(&library, "openvino_c", 2651, false);
    if (why) return cria_fail(err, CRIA_BAD_INPUT, "OpenVINO is not installed: %s", why);
#define FIND(result, name, symbol, ...)                                                            \
    *(void **)&api.name = cria_library_find(&library, "ov_" #symbol);
    OV_CALLS(FIND)
    return api.create_core(&api.core) ? cria_ov_fail(&api, "cannot start OpenVINO", err) : CRIA_OK;
}
