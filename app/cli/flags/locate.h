/* From what the user named to a GGUF file on this machine. */
#pragma once

#include "base/buffer.h"

/* `model` is -m's value and `repo` is -hf's; either may be NULL, and both NULL mean the default
 * model. Downloads and converts as needed, with progress on stderr. Appends the file to `path`. */
cria_status cli_locate_model(const char *model, const char *repo, cria_buffer *path,
                             cria_error *err);

/* The same, and opens it. */
cria_status cli_open_model(cria_model **out, const char *path, const char *repo, cria_error *err);
