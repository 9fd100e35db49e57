/* What Gemma 3, 3n and 4 have in common. */
#pragma once

#include "arch/import.h"
#include "arch/layers.h"

#define CRIA_GEGLU ((cria_gating){.function = CRIA_FN_GELU})

/* The embeddings, times the root of the width. */
cria_value cria_gemma_embed(cria_net *net);

/* Whether the current layer slides. Unless the file says otherwise, the last of every `period`
 * layers is full; that may be CRIA_REQUIRED. */
bool cria_gemma_slides(cria_net *net, int period);

/* The current layer's sizes, window, QK norm and rope. Only full layers have rope scaling. */
cria_attention_layer cria_gemma_attention(cria_net *net, bool sliding);

/* The rows of the latest full layer, and of the latest sliding one, that made any. */
typedef struct cria_gemma_rows {
    cria_source of_kind[2];
} cria_gemma_rows;

/* Attention as 3n and 4 have it: scores are unscaled, values normalised, and the last layers read
 * the `rows` of earlier ones. From the normed input to the result of post_attention_norm. */
cria_value cria_gemma_shared_attention(cria_net *net, cria_value x, bool sliding,
                                       cria_gemma_rows *rows);

/* Per-layer embeddings: those of all layers side by side, or no value if the model has none; and
 * what the current layer's share of them adds to x. */
cria_value cria_gemma_layer_inputs(cria_net *net, cria_value embedding);
cria_value cria_gemma_layer_input(cria_net *net, cria_value x, cria_value inputs);
