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
    int vocabulary, hidden_width; /* The widths of the logits, and of an embedding. */
};
