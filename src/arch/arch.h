/* Model families. Each is one file that defines a row, and one line in registry.c. */
#pragma once

#include "plan/plan.h"

struct cria_import;
struct cria_net;

typedef struct cria_architecture {
    const char *name;                    /* GGUF's general.architecture. */
    void (*build)(struct cria_net *net); /* See arch/net/net.h and arch/net/layers.h. */
    const struct cria_import *import;    /* How to convert its checkpoints; may be NULL. */
    void (*build_draft)(
        struct cria_net *net); /* One draft head; see arch/net/draft.h. May be NULL. */
} cria_architecture;

const cria_architecture *cria_arch_at(size_t index);       /* NULL past the last. */
const cria_architecture *cria_arch_find(const char *name); /* NULL if unknown. */

/* Refuses a general.architecture that is unknown. */
cria_status cria_arch_check(const char *name, cria_error *err);

/* Makes the plan of a file, which must outlive it. On failure there is nothing to free. */
cria_status cria_arch_build(cria_plan *out, const cria_gguf *gguf, cria_error *err);

/* The same, with the draft heads (MTP) that `heads` holds, if any. It may be `gguf` itself. */
cria_status cria_arch_build_drafting(cria_plan *out, const cria_gguf *gguf, const cria_gguf *heads,
                                     cria_error *err);

/* What a file's tensors suggest that it holds. A file of draft heads lacks a model's first layer.
 */
bool cria_arch_has_trunk(const cria_gguf *gguf);
bool cria_arch_has_heads(const cria_gguf *gguf);
