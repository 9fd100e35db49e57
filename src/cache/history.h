/* All that a sequence's state depends on, or may be told apart by, besides the model. State is
 * shared only as far as two histories agree. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Keeps one client's state from all others. Zeros for those who give none. */
typedef struct cria_salt {
    uint8_t bytes[16];
} cria_salt;

typedef struct cria_history {
    cria_salt salt;
    const int32_t *tokens; /* Borrowed. */
    int count;
} cria_history;

bool cria_same_salt(cria_salt a, cria_salt b);

/* For how many tokens they agree, given that they do for the first `known`. */
int cria_history_common(cria_history a, cria_history b, int known);

static inline cria_history cria_history_first(cria_history history, int count)
{
    history.count = count;
    return history;
}
