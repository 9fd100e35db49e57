/* The files of a Hugging Face folder, by name. */
#pragma once

#include "base/file.h"
#include "base/json.h"

bool cria_folder_lacks(const char *folder, const char *name); /* As cria_path_is_absent. */
cria_status cria_folder_open(cria_file *out, const char *folder, const char *name, cria_error *err);
cria_status cria_folder_json(json_t **out, const char *folder, const char *name, cria_error *err);

/* The same, but a file that is absent leaves *out NULL. */
cria_status cria_folder_optional(json_t **out, const char *folder, const char *name,
                                 cria_error *err);

/* A string member, or "" if there is none. `object` may be NULL. */
const char *cria_json_string_at(const json_t *object, const char *key);

/* Whether a setting asks for nothing: it is absent, null or empty, or has the value `off`. False
 * and true count as 0 and 1. */
bool cria_json_is_off(const json_t *value, double off);
