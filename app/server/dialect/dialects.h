/* The APIs that the server speaks. */
#pragma once

#include "server/generation/generation.h"

extern const dialect chat_dialect, completions_dialect, embeddings_dialect, responses_dialect,
    messages_dialect, native_dialect, infill_dialect;

json_t *messages_error(const exchange *x, int status, const char *message);
json_t *responses_error(const exchange *x, int status, const char *message);
