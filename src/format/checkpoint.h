/* A Hugging Face checkpoint: its configuration, and its weights with their scales applied. */
#pragma once

#include "format/safetensors.h"

#include <jansson.h>

typedef struct cria_weight {
    const char *name;
    cria_view *view; /* Has a problem if we cannot read this kind of tensor. */
    const cria_safetensor *stored;
} cria_weight;

typedef struct cria_checkpoint {
    const char *folder; /* Borrowed. */
    json_t *config;
    json_t *generation_config; /* NULL if the folder has none. */
    cria_weight *weights;
    size_t n_weights;
    cria_safetensors files;
} cria_checkpoint;

/* Refuses a config.json whose weights are quantized in a way that we cannot read. */
cria_status cria_checkpoint_check(const json_t *config, cria_error *err);

/* `out` must not move afterwards. Close it whether or not this succeeds. */
cria_status cria_checkpoint_open(cria_checkpoint *out, const char *folder, cria_error *err);
void cria_checkpoint_close(cria_checkpoint *checkpoint);
