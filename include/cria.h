/* cria: an exact and fast inference engine for GGUF language models. */
#ifndef CRIA_H
#define CRIA_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define CRIA_API __attribute__((visibility("default")))

typedef enum cria_status {
    CRIA_OK,
    CRIA_IO,        /* A file or the network failed. */
    CRIA_BAD_MODEL, /* The model is damaged, or of a kind that cria does not run. */
    CRIA_BAD_INPUT, /* An argument, option, request or template is wrong. */
    CRIA_NO_MEMORY,
    CRIA_CONTEXT_FULL,
    CRIA_CANCELLED,
} cria_status;

/* Written only on failure: what went wrong, and what to try. May be NULL. */
typedef struct cria_error {
    char message[512];
} cria_error;

typedef struct cria_model cria_model; /* Immutable; threads may share it. */

/* Opens a GGUF file, or any part of a split one. On failure *out is NULL. */
CRIA_API cria_status cria_model_open(cria_model **out, const char *path, cria_error *err);

/* Close whatever runs the model first. Accepts NULL. */
CRIA_API void cria_model_close(cria_model *model);

#ifdef __cplusplus
}
#endif
#endif
