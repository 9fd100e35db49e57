/* The pieces that families share. Each cria_read_ function fills a description from the usual keys
 * of the current layer; a family changes what is special about it, then passes it on. */
#pragma once

#include "arch/net/net.h"

/* Small pieces. */

cria_value cria_embed_tokens(cria_net *net, float scale);

/* RMS norms with the named weight, or none if NULL: of the row, and of each `size` values. */
cria_value cria_rms(cria_net *net, cria_value x, const char *name);
cria_value cria_rms_heads(cria_net *net, cria_value x, int size, const char *name);

/* The product with the named matrix, which has `rows` rows. */
cria_value cria_project(cria_net *net, cria_value x, int rows, const char *name);

/* The products with cria_load_parts' matrices, as one op, so that a back end prepares x once. */
void cria_project_parts(cria_net *net, cria_value x, const cria_part *parts, int count,
                        const char *fused, cria_value *out);

/* The named matrix's row for each token. The file may have more. */
cria_matrix cria_load_output(cria_net *net, const char *name);

/* Ends the plan: logits = output · hidden, tied to the embeddings if there is no `output`, and then
 * cap · tanh(logits / cap) unless `cap` is 0. The caller has applied the last norm. */
void cria_output_head(cria_net *net, cria_value hidden, float cap);

/* A layer of Llama's shape: x += attend(attn_norm(x)), then x += feed_forward(`ffn_norm`(x)). */
typedef cria_value cria_branch(cria_net *net, cria_value x);
cria_value cria_plain_block(cria_net *net, cria_value x, cria_branch *attend, const char *ffn_norm,
                            cria_branch *feed_forward);

/* A whole model of such layers. Returns what the last one gave. */
cria_value cria_plain_decoder(cria_net *net, cria_branch *attend, const char *ffn_norm,
                              cria_branch *feed_forward);

/* Rotary embeddings. */

typedef enum cria_rotary_scaling {
    CRIA_SCALING_NONE,
    CRIA_SCALING_LINEAR,
    CRIA_SCALING_YARN,
} cria_rotary_scaling;

typedef struct cria_rotary {
    int head_size, offset, dims;
    bool adjacent;
    double base;
    const float *divisors; /* rope_freqs, which has `n_divisors` values. */
    int n_divisors;
    cria_rotary_scaling scaling;
    double factor; /* Ignored without scaling. */
    double magnitude;
    bool stated; /* The file gives the magnitude, which otherwise follows from the scaling. */
    /* YaRN only: */
    double original_context, beta_fast, beta_slow;
    bool exact_edges; /* Do not round the ends of the ramp outwards. */
} cria_rotary;

/* Half-split pairs, from offset 0. */
cria_rotary cria_read_rotary(cria_net *net, int head_size);

/* Equal tables of frequencies get one pointer, by which a back end can cache angles. */
cria_rope_op cria_make_rope(cria_net *net, cria_rotary rotary);

/* Grouped-query attention. */

typedef enum cria_qk_norm {
    CRIA_QK_PLAIN,
    CRIA_QK_NORM_HEADS, /* attn_q_norm and attn_k_norm apply to each head, */
    CRIA_QK_NORM_WHOLE, /* or across all of them. */
} cria_qk_norm;

typedef enum cria_attention_gate {
    CRIA_GATE_NONE,
    CRIA_GATE_HEADS,    /* Each head's result is scaled by the sigmoid of its row of attn_gate. */
    CRIA_GATE_IN_QUERY, /* In attn_q, each head's query is followed by a gate for each value. */
} cria_attention_gate;

typedef struct cria_attention_layer {
    int heads, kv_heads, key_size, value_size;
    int window;  /* 0: all positions. */
    float scale; /* 0: 1 / sqrt(key_size). */
    cria_rope_op rope;
    cria_qk_norm qk_norm;
    cria_attention_gate gate;
    bool sinks;
    bool keys_as_values;   /* There is no attn_v: values are the keys before norm and rope. */
    bool normalise_values; /* Per head, with no weight. */
    cria_value selection;  /* Optional: the rows to attend to. */
    /* If set, the rows of an earlier layer, which are read instead of making any. Otherwise
     * cria_self_attention leaves this layer's here. */
    cria_source cache;
} cria_attention_layer;

/* Whether the current layer slides. Unless the file says otherwise, the last of every `period`
 * layers is full; that may be CRIA_REQUIRED. */
bool cria_layer_slides(cria_net *net, int period);

/* The four sizes; all else is 0. */
cria_attention_layer cria_read_attention(cria_net *net);

/* From the normed input to the result of attn_output. Takes biases and a fused attn_qkv. */
cria_value cria_self_attention(cria_net *net, cria_value x, cria_attention_layer *layer);

/* Recurrent layers. */

/* SiLU of the causal convolution whose weights are the named tensor, [taps, channels]. */
cria_value cria_short_convolution(cria_net *net, cria_value x, int taps, int dilation,
                                  const char *name);

/* Qwen's gated delta net, from the normed input to the result of ssm_out. */
cria_value cria_gated_delta_net(cria_net *net, cria_value x, cria_function gate);

/* Latent attention, always in its absorbed form: every head reads one shared row per token. */

typedef struct cria_latent_layer {
    int heads, rank;          /* A row is `rank` latent values, then the rotary ones. */
    int key_size, value_size; /* Of a head; a key ends with the rotary values. */
    float scale;
    cria_rope_op rope; /* For the rotary values alone. */
    /* If set, the layer has an indexer, which turns the start of its heads, and leaves its choice
     * in `selection`. Otherwise `selection` is an earlier layer's, or 0 for all rows. */
    bool indexes, index_adjacent;
    cria_value selection;
} cria_latent_layer;

cria_latent_layer cria_read_latent(cria_net *net);

/* From the normed input to the heads' results, ready for attn_output. */
cria_value cria_latent_attention(cria_net *net, cria_value x, cria_latent_layer *layer);

/* Feed-forward networks. */

#define CRIA_SWIGLU ((cria_gating){.function = CRIA_FN_SILU})

cria_value cria_dense_ffn(cria_net *net, cria_value x, cria_gating gating);

typedef struct cria_expert_layer {
    int count, used;
    cria_route_op route;
    cria_gating gating, shared_gating;
    cria_value ids; /* Optional: dictates the choice. */
} cria_expert_layer;

/* Takes exp_probs_b.bias, if the layer has one. The two arguments stand in for missing keys; both
 * gatings are SwiGLU. */
cria_expert_layer cria_read_experts(cria_net *net, cria_router function, bool normalise);

/* The chosen experts on x, routed by ffn_gate_inp · `router_input`. Takes ffn_gate_up_exps. */
cria_value cria_routed_experts(cria_net *net, cria_value x, cria_value router_input,
                               cria_expert_layer layer);

/* The routed experts plus the shared one, if the layer has one, which ffn_gate_inp_shexp may gate.
 */
cria_value cria_mixture(cria_net *net, cria_value x, cria_expert_layer layer);

/* A dense layer, or a sigmoid-routed mixture. Its SwiGLU has the layer's swiglu_clamp limits, which
 * apply to the gate after SiLU. */
cria_value cria_clamped_ffn(cria_net *net, cria_value x);
