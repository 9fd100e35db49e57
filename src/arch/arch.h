/* Model families. Each is one line in registry.c, and a file family/NAME.c that holds its plan,
 * then its import, then its row. A long import lies beside it, in NAME_import.c. */
#pragma once

#include "plan/plan.h"

struct cria_import;
struct cria_net;

typedef struct cria_architecture {
    const char *name;                          /* GGUF's general.architecture. */
    const char *model_types;                   /* In config.json or its text_config: "a|b". */
    void (*build)(struct cria_net *net);       /* See net/net.h and net/layers.h. */
    const struct cria_import *import;          /* See import/import.h. */
    void (*build_draft)(struct cria_net *net); /* One head; see net/draft.h. May be NULL. */
} cria_architecture;

const cria_architecture *cria_arch_at(size_t index); /* NULL past the last. */

/* Refuses a general.architecture that is unknown. */
cria_status cria_arch_check(const char *name, cria_error *err);

/* Makes the plan of a file, with any draft heads (MTP) in `heads`, which may be NULL or `gguf`. The
 * files must outlive the plan. On failure there is nothing to free. */
cria_status cria_arch_build(cria_plan *out, const cria_gguf *gguf, const cria_gguf *heads,
                            cria_error *err);

/* What a file's tensors suggest that it holds. A file of draft heads lacks a model's first layer.
 */
bool cria_arch_has_trunk(const cria_gguf *gguf);
bool cria_arch_has_heads(const cria_gguf *gguf);
