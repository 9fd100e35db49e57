/* Choosing each tensor's type so as to lose least within a size. */
#pragma once

#include "workshop/quantize/recipe.h"
#include "workshop/quantize/recode.h"

/* Sets the target of every tensor that is not pinned, so that the file that `writer` will hold once
 * the tensors are declared to it takes at most `size` bytes. */
cria_status cria_budget_choose(cria_model_source *source, const cria_model_traits *model,
                               const cria_gguf_writer *writer, uint64_t size,
                               const cria_workers *workers, cria_error *err);
