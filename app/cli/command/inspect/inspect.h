/* The parts of `cria inspect`. Each fact is gathered once, as JSON, which is printed as it is or
 * laid out as text. Functions that return JSON return NULL if memory ran out. */
#pragma once

#include "base/json.h"
#include "cli/flags/options.h"
#include "place/context.h"

enum { INSPECT_DIGITS = 15 }; /* Of a number: any decimal this short survives being a double. */

/* ---- facts.c ---- */

json_t *inspect_file(const cria_gguf *gguf);
json_t *inspect_network(const cria_model *model);
json_t *inspect_metadata(const cria_gguf *gguf);
json_t *inspect_tensors(const cria_gguf *gguf);
json_t *inspect_plan(const cria_plan *plan);

/* What the model takes on the CPU with these options, and whether `available` bytes hold that. */
cria_status inspect_memory(json_t **out, const cria_model *model, cria_place_options options,
                           uint64_t available, cria_error *err);

/* ---- placement.c ---- */

/* Adds "placement", and perhaps "draft_placement" and "cannot_fit", and gives each op a device. */
cria_status inspect_placement(json_t *report, const cria_model *model, const cli_args *args,
                              cria_error *err);

/* ---- text.c ---- */

void inspect_print(const json_t *report);
