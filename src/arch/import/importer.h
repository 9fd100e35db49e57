/* Runs a family's import over a checkpoint. Families themselves need only arch/import/import.h. */
#pragma once

#include "arch/import/import.h"
#include "format/checkpoint.h"

/* A tensor of the checkpoint. */
typedef struct cria_import_source {
    const char *name; /* Without the leading "model.". */
    const cria_weight *weight;
    bool used;
} cria_import_source;

/* A tensor of the GGUF file. */
typedef struct cria_import_target {
    const char *name;
    const cria_view *view;
    bool keep_f32;
} cria_import_target;

/* Declares the architecture's keys to `writer`, and lists the tensors to write in out->targets.
 * Free `out` whether or not this succeeds, and before closing the checkpoint. */
cria_status cria_importer_run(cria_importer *out, cria_checkpoint *checkpoint,
                              cria_gguf_writer *writer, cria_error *err);
void cria_importer_free(cria_importer *importer);

/* Refuses a checkpoint before its weights are fetched, as far as its config.json tells, and the
 * names of its tensors, which are the keys of `tensors`. That may be NULL. */
cria_status cria_importer_check(json_t *config, json_t *tensors, cria_error *err);

/* NULL when there is no such name. */
const cria_import_target *cria_importer_target(const cria_importer *importer, const char *name);

/* For the files that make up the importer: */

extern const cria_rule cria_common_globals[], cria_common_layers[];

/* The block that a source's name puts it in, or -1; `rest` gets what follows the block's number. */
int cria_importer_block_of(const cria_importer *importer, const char *name, const char **rest);
void cria_importer_apply_rules(cria_importer *importer);

/* Whether `word`, which may be NULL, is one of `values`, such as "silu|swish". */
bool cria_is_among(const char *word, const char *values);

/* Says that `key` should be what `expected` describes. */
void cria_config_refuse(cria_importer *importer, const char *key, const char *expected);
/* `value`, which is called `key`; or `fallback` if it is absent or null. */
double cria_config_number(cria_importer *importer, const char *key, const json_t *value,
                          double fallback);
