/* The hub's settings as the environment gives them, and its progress on stderr. */
#pragma once

#include "hub/hub.h"

#define CLI_DEFAULT_MODEL "HuggingFaceTB/SmolLM2-360M-Instruct:q8_0"

/* cria_hub_pull and cria_hub_convert, for the user's cache. */
cria_status cli_hub_pull(const char **path, const char *name, cria_hub_mode mode, cria_error *err);
cria_status cli_hub_convert(const char **path, const char *folder, cria_error *err);
