/* What Gemma 3, 3n and 4 have in common. */
#pragma once

#include "arch/family/family.h"

#define CRIA_GEGLU ((cria_gating){.function = CRIA_FN_GELU})

/* The embeddings, times the root of the width. */
cria_value cria_gemma_embed(cria_net *net);

/* The current layer's sizes, window, QK norm and rope. Only full layers have rope scaling. */
cria_attention_layer cria_gemma_attention(cria_net *net, bool sliding);

/* Attention as 3n and 4 have it: scores are unscaled, values normalised, and the last layers read
 * the rows of earlier ones. `rows` keeps those of the latest full layer, and of the latest sliding
 * one, that made any. From the normed input to the result of post_attention_norm. */
cria_value cria_gemma_shared_attention(cria_net *net, cria_value x, bool sliding,
                                       cria_source rows[2]);

/* Per-layer embeddings: those of all layers side by side, or no value if the model has none; and
 * what the current layer's share of them adds to x. */
cria_value cria_gemma_layer_inputs(cria_net *net, cria_value embedding);
cria_value cria_gemma_layer_input(cria_net *net, cria_value x, cria_value inputs);

/* ---- gemma_import.c ---- */

/* What transformers assumes where config.json is silent, as Gemma 3's mostly is. */
typedef struct cria_gemma_defaults {
    int context, window, period;
    double cap;
    bool ends_full; /* The last layer is full, whatever the configuration says. */
} cria_gemma_defaults;

/* Writes the sizes, the window and its pattern, the cap and the sliding layers' rope. Returns the
 * head size of the full layers, whose rope is the family's to write. */
int cria_gemma_configure(cria_importer *importer, cria_gemma_defaults defaults);

/* Writes the keys of per-layer embeddings and of shared rows. */
void cria_gemma_configure_sharing(cria_importer *importer, int shared_layers);

/* Tokens past the end of the per-layer table read its first row, which this appends for each. */
cria_view *cria_gemma_extend_table(cria_importer *importer, cria_view *source);

/* clang-format off */
#define CRIA_GEMMA_NORM_RULES \
    {"post_attention_layernorm", "post_attention_norm"}, \
    {"pre_feedforward_layernorm", "ffn_norm"}, \
    {"post_feedforward_layernorm", "post_ffw_norm"}

#define CRIA_GEMMA_INPUT_GLOBALS \
    {"embed_tokens_per_layer", "per_layer_token_embd", 0, cria_gemma_extend_table}, \
    {"per_layer_model_projection", "per_layer_model_proj"}, \
    {"per_layer_projection_norm", "per_layer_proj_norm"}

#define CRIA_GEMMA_INPUT_RULES \
    {"per_layer_input_gate", "inp_gate"}, \
    {"per_layer_projection", "proj"}, \
    {"post_per_layer_input_norm", "post_norm"}
/* clang-format on */
