/* Turns a Hugging Face folder into a GGUF file, in memory that does not grow with the model. */
#pragma once

#include "arch/import/importer.h"

typedef struct cria_conversion {
    const char *folder;         /* Holds config.json, the safetensors files and the tokenizer. */
    const char *output;         /* Appears whole or not at all. */
    const cria_type_info *type; /* NULL keeps each tensor's own precision. */
    void (*progress)(void *user, uint64_t done, uint64_t total); /* Optional; in bytes. */
    void *user;
} cria_conversion;

/* f32, f16, bf16 or q8_0, in either case. NULL for any other name. */
const cria_type_info *cria_convert_type_named(const char *name);
cria_status cria_convert(const cria_conversion *conversion, cria_error *err);

/* The steps that quantizing a folder shares with converting it: */

/* Runs the importer, and declares every key that does not depend on the tensors' types. */
cria_status cria_convert_keys(cria_importer *importer, cria_checkpoint *checkpoint,
                              cria_gguf_writer *writer, cria_error *err);

/* What a tensor becomes when `wanted` is asked for. NULL keeps its own precision. */
const cria_type_info *cria_convert_type(const cria_import_target *target,
                                        const cria_type_info *wanted);
