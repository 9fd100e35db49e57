/* OpenVINO's C library, opened at run time as one table of calls. */
#pragma once

#include <stdint.h>

#include "base/error.h"

typedef struct ov_shape {
    int64_t rank, *dims;
} ov_shape;

typedef struct ov_names {
    char **list;
    size_t count;
} ov_names;

typedef struct ov_version {
    const char *build, *description;
} ov_version;

typedef struct ov_core ov_core;
typedef struct ov_model ov_model;
typedef struct ov_compiled ov_compiled;
typedef struct ov_request ov_request;
typedef struct ov_tensor ov_tensor;

enum { OV_BYTES = 16 }; /* The element type U8. */

/* Each call's result, its name here and after "ov_", and its parameters. An int is 0 or an error.
 */
#define OV_CALLS(X)                                                                                \
    X(const char *, explain, get_last_err_msg, void)                                               \
    X(void, free_text, free, const char *text)                                                     \
    X(int, get_version, get_openvino_version, ov_version *out)                                     \
    X(void, free_version, version_free, ov_version *version)                                       \
    X(int, create_core, core_create, ov_core **out)                                                \
    X(int, list, core_get_available_devices, const ov_core *core, ov_names *out)                   \
    X(void, free_list, available_devices_free, ov_names *names)                                    \
    X(int, get_property, core_get_property, const ov_core *core, const char *device,               \
      const char *key, char **out)                                                                 \
    X(int, set_property, core_set_property, const ov_core *core, const char *device, ...)          \
    X(int, read, core_read_model_from_memory_buffer, const ov_core *core, const char *xml,         \
      size_t size, const ov_tensor *constants, ov_model **out)                                     \
    X(void, free_model, model_free, ov_model *model)                                               \
    X(int, compile, core_compile_model, const ov_core *core, const ov_model *model,                \
      const char *device, size_t n_arguments, ov_compiled **out, ...)                              \
    X(int, export_to, compiled_model_export_model, const ov_compiled *compiled, const char *path)  \
    X(int, import, core_import_model, const ov_core *core, const void *bytes, size_t size,         \
      const char *device, ov_compiled **out)                                                       \
    X(void, free_compiled, compiled_model_free, ov_compiled *compiled)                             \
    X(int, create_request, compiled_model_create_infer_request, const ov_compiled *compiled,       \
      ov_request **out)                                                                            \
    X(void, free_request, infer_request_free, ov_request *request)                                 \
    X(int, get_input, infer_request_get_input_tensor_by_index, const ov_request *request,          \
      size_t index, ov_tensor **out)                                                               \
    X(int, get_output, infer_request_get_output_tensor_by_index, const ov_request *request,        \
      size_t index, ov_tensor **out)                                                               \
    X(int, infer, infer_request_infer, ov_request *request)                                        \
    X(int, wrap, tensor_create_from_host_ptr, int type, ov_shape shape, void *data,                \
      ov_tensor **out)                                                                             \
    X(int, resize, tensor_set_shape, ov_tensor *tensor, ov_shape shape)                            \
    X(int, get_data, tensor_data, const ov_tensor *tensor, void **out)                             \
    X(void, free_tensor, tensor_free, ov_tensor *tensor)

typedef struct cria_ov_api {
#define FIELD(result, name, symbol, ...) result (*name)(__VA_ARGS__);
    OV_CALLS(FIELD)
#undef FIELD
    ov_core *core;
    char release[32], build[96]; /* "OpenVINO 2026.5.1", and the number that has its commit. */
    bool import_may_copy;        /* 2026.0 reads the bytes as a stream, and 2026.5.1 in place. */
} cria_ov_api;

/* The process has one, which stays open. Without a `folder` it is the one that is open, or else the
 * loader's. CRIA_BAD_INPUT means that the loader has none. */
cria_status cria_ov_api_open(const cria_ov_api **out, const char *folder, cria_error *err);

/* Back ends take turns to load: they share the core's properties, the line that shows progress and
 * the handler of crashes. Both are for a runtime that is open. */
void cria_ov_api_hold(void);
void cria_ov_api_let_go(void);

/* After a call has failed: adds OpenVINO's reason to `what`. */
cria_status cria_ov_fail(const cria_ov_api *api, const char *what, cria_error *err);
