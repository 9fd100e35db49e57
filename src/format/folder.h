/* The files of a Hugging Face folder, by name. */
#pragma once

#include "base/file.h"
#include "base/json.h"

cria_path_info cria_folder_inspect(const char *folder, const char *name);
bool cria_folder_lacks(const char *folder, const char *name); /* As cria_path_is_absent. */
cria_status cria_folder_open(cria_file *out, const char *folder, const char *name, cria_error *err);
cria_status cria_folder_json(json_t **out, const char *folder, const char *name, cria_error *err);
