/* A loaded model. */
#pragma once

#include "plan/plan.h"
#include "token/tokenizer.h"

struct cria_model {
    cria_gguf *gguf;
    cria_tokenizer *tokenizer;
    cria_plan plan;
    const cria_gguf *heads; /* Where the plan's draft heads come from, if it has any. Borrowed. */
    const char *architecture;
    const char *pooling; /* "mean" or "last" if the file says how to embed a text; or NULL. */
    int vocabulary;      /* The width of the logits. */
};
