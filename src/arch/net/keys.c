/* A network's keys. Each one under the architecture's prefix is read, or known to be harmless, or
 * refuses the file. */
#include "arch/net/net.h"

#include <fnmatch.h>
#include <math.h>
#include <string.h>

const cria_gguf_key *cria_key(cria_net *net, const char *name)
{
    const cria_gguf_key *first = NULL;
    for (;;) {
        const int length = (int)strcspn(name, "|");
        const cria_name whole = cria_name_of("%s.%.*s", net->architecture, length, name);
        const cria_gguf_key *key = cria_gguf_find_key(net->gguf, whole.text);
        if (key && net->read) net->read[key - net->gguf->keys] = true;
        if (!first) first = key;
        if (!name[length]) return first;
        name += length + 1;
    }
}

/* Gives the key, with *number set to its item for this layer; or NULL. */
static const cria_gguf_key *read_number(cria_net *net, const char *name, bool required,
                                        double *number)
{
    cria_builder *b = net->builder;
    const cria_gguf_key *key = cria_key(net, name);
    if (!key) {
        cria_require(b, !required, "the key %s.%.*s is missing" CRIA_REMEDY, net->architecture,
                     (int)strcspn(name, "|"), name);
        return NULL;
    }
    const size_t index = key->is_array && b->layer > 0 ? (size_t)b->layer : 0;
    cria_require(b, key->kind != CRIA_GGUF_STRING && key->kind != CRIA_GGUF_ARRAY,
                 "the key %s should hold numbers" CRIA_REMEDY, key->name);
    if (!cria_require(b, index < key->count,
                      "the key %s has %zu items, too few for %d layers" CRIA_REMEDY, key->name,
                      key->count, net->layers))
        return NULL;
    *number = cria_gguf_float_at(key, index);
    return key;
}

int cria_key_int(cria_net *net, const char *name, int low, int high, int fallback)
{
    double number = 0;
    const cria_gguf_key *key = read_number(net, name, fallback == CRIA_REQUIRED, &number);
    if (key)
        cria_require(net->builder, number >= low && number <= high && number == floor(number),
                     "the key %s is %.12g, and must be a whole number from %d to %d" CRIA_REMEDY,
                     key->name, number, low, high);
    if (net->builder->status != CRIA_OK) return CRIA_MAX(low, 1);
    return key ? (int)number : fallback;
}

int cria_key_size(cria_net *net, const char *name, int high)
{
    return cria_key_int(net, name, 1, high, CRIA_REQUIRED);
}

double cria_key_float(cria_net *net, const char *name, double fallback)
{
    double number = fallback;
    const cria_gguf_key *key = read_number(net, name, fallback == CRIA_REQUIRED, &number);
    if (key)
        cria_require(net->builder, !isnan(number), "the key %s is not a number" CRIA_REMEDY,
                     key->name);
    return net->builder->status == CRIA_OK ? number : 1;
}

double cria_key_positive(cria_net *net, const char *name, double fallback)
{
    double number = fallback;
    const cria_gguf_key *key = read_number(net, name, fallback == CRIA_REQUIRED, &number);
    if (key)
        cria_require(net->builder, number > 0 && isfinite(number),
                     "the key %s is %g, and must be positive and finite" CRIA_REMEDY, key->name,
                     number);
    return net->builder->status == CRIA_OK ? number : 1;
}

bool cria_key_flag(cria_net *net, const char *name, int fallback)
{
    return cria_key_int(net, name, 0, 1, fallback);
}

const char *cria_key_string(cria_net *net, const char *name, const char *fallback)
{
    const cria_gguf_key *key = cria_key(net, name);
    if (!key) return fallback;
    const char *text = cria_gguf_string(net->gguf, key->name, NULL);
    cria_require(net->builder, text, "the key %s should hold text" CRIA_REMEDY, key->name);
    return text ? text : fallback;
}

/* Patterns for keys that change nothing when the family has not asked for them. */
static const char *const harmless[] = {
    /* The tensors say the same. */
    "vocab_size", "embedding_length_out", "embedding_length_per_layer_input", "feed_forward_length",
    "expert_feed_forward_length", "expert_shared_feed_forward_length", "expert_shared_count",
    "leading_dense_block_count", "moe_every_n_layers", "tensor_data_layout",
    "attention.head_count_kv", "attention.head_dim", "attention.key_length",
    "attention.value_length", "attention.key_length_mla", "attention.value_length_mla",
    "attention.q_lora_rank", "attention.kv_lora_rank",
    /* Every layer that has such a part reads these. */
    "expert_count", "expert_used_count", "expert_gating_func", "expert_group_count",
    "expert_group_used_count", "expert_weights_norm", "expert_weights_scale",
    "attention.indexer.head_count", "attention.indexer.key_length", "attention.indexer.top_k",
    "attention.compress_rope_freq_base", "attention.temperature_length", "ssm.conv_kernel",
    "ssm.group_count", "ssm.inner_size", "ssm.state_size", "ssm.time_step_rank", "ssm.silu_gate",
    "kda.head_dim", "kda.safe_gate", "kda.gate_lower_bound", "rope.dimension_count",
    "rope.freq_base", "rope.scaling.type", "rope.scaling.factor",
    "rope.scaling.original_context_length", "rope.scaling.yarn_beta_*",
    "rope.scaling.yarn_truncate",
    /* These serve images, draft heads, classifiers that read the logits, or nothing. */
    "rope.dimension_sections", "rope.section_order", "n_deepstack_layers", "ple.image_token_id",
    "nextn.*", "decision.*", "rope.scaling.finetuned",
    "use_parallel_residual", /* Older converters wrote true for Qwen2, which has no such thing. */
};

/* Features that a file may mention, if it turns them off. */
static const struct {
    const char *name;
    double off;
} features[] = {
    {"attention.causal", 1},
    {"attention.clamp_kqv", 0},
    {"attention.max_alibi_bias", 0},
    {"attention.rope_pattern", 1},
    {"attention.scale", 0},
    {"attention.shared_kv_layers", 0},
    {"attention.sliding_window", 0},
    {"attention.temperature_scale", 0},
    {"attn_logit_softcapping", 0},
    {"final_logit_softcapping", 0},
    {"router_logit_softcapping", 0},
    {"embedding_scale", 1},
    {"logit_scale", 1},
    {"residual_scale", 1},
    {"rope.scaling.attn_factor", 1},
    {"rope.scaling.yarn_ext_factor", 1},
    {"rope.scaling.yarn_log_multiplier", 0},
    {"swiglu_clamp_exp", 0},
    {"swiglu_clamp_shexp", 0},
    /* Ollama's names for these, at the values that cria assumes. */
    {"norm_top_k_prob", 1},
    {"rope.local.freq_base", 10000},
};

static bool changes_results(const cria_gguf_key *key, const char *architecture)
{
    static const char *const transforms[] = {"prism.hadamard.*", "xielu.*", "diffusion.*"};
    for (size_t i = 0; i < CRIA_COUNT(transforms); i++)
        if (fnmatch(transforms[i], key->name, 0) == 0) return true;

    const size_t length = strlen(architecture);
    if (strncmp(key->name, architecture, length) != 0 || key->name[length] != '.') return false;
    const char *name = key->name + length + 1;
    for (size_t i = 0; i < CRIA_COUNT(harmless); i++)
        if (fnmatch(harmless[i], name, 0) == 0) return false;
    for (size_t i = 0; i < CRIA_COUNT(features); i++)
        if (strcmp(features[i].name, name) == 0) return !cria_gguf_all_are(key, features[i].off);
    return true;
}

void cria_check_unread_keys(cria_net *net)
{
    for (size_t i = 0; net->read && i < net->gguf->n_keys; i++) {
        const cria_gguf_key *key = &net->gguf->keys[i];
        cria_require(
            net->builder, net->read[i] || !changes_results(key, net->architecture),
            "the key %.100s asks for something that cria's %s model lacks, and ignoring it "
            "could give wrong answers; update cria, or use another model",
            key->name, net->architecture);
    }
}
