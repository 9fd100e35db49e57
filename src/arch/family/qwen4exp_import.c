/* From a Qwen3.8-Flash-Next checkpoint to the keys and tensors of qwen4exp. */
#include "arch/family/qwen35.h"

#include <string.h>

enum { MOST_CONSTANTS = 256 };

/* The layer that takes n-grams, or -1. The configuration counts from 1. */
static int ngram_layer(cria_importer *importer)
{
    const json_t *layers = cria_config_find(importer, "ple_layer_ids");
    if (json_array_size(layers) == 0) return -1;
    const json_int_t number = json_integer_value(json_array_get(layers, 0));
    if (json_array_size(layers) == 1 && number >= 1 && number <= importer->trunk)
        return (int)number - 1;
    cria_import_fail(importer, "GGUF can hold n-gram embeddings for one layer only; use a "
                               "checkpoint whose ple_layer_ids names one of its layers");
    return -1;
}

static double compress_ratio(cria_importer *importer, int layer)
{
    if (!cria_qwen35_layer_attends(importer, layer)) return 0;
    return cria_config_int(importer, "indexer_compress_ratio");
}

static void configure_ngrams(cria_importer *importer, int32_t layer)
{
    cria_import_array(importer, "ple.layers", CRIA_GGUF_I32, &layer, 1);
    cria_copy_size(importer, "ple.ngram_size", "ngram_size");
    cria_copy_size(importer, "ple.heads_per_ngram", "heads_per_ngram");
    cria_copy_size(importer, "ple.conv_kernel", "ple_conv_kernel_size");
    const double boundary = cria_config_float_at(importer, "eos_token_id", 0, -1);
    cria_import_u32(importer, "ple.eos_token_id",
                    boundary >= 0 && boundary < CRIA_MAX_VOCABULARY ? (int64_t)boundary : -1);
    const int image = cria_config_int_or(importer, "image_token_id", -1);
    if (image >= 0) cria_import_u32(importer, "ple.image_token_id", image);
}

static void configure(cria_importer *importer)
{
    cria_qwen35_configure(importer, 1);
    cria_config_expect(importer, "layer_types",
                       "linear_attention|full_attention|indexed_attention|qwen_sparse_attention");
    cria_config_expect(importer, "output_gate_type", "sigmoid|silu|swish");
    cria_copy_size(importer, "hyper_connection.count", "hc_count");
    cria_copy_size(importer, "hyper_connection.low_rank", "hc_lowrank");
    cria_copy_size(importer, "attention.indexer.head_count", "indexer_n_heads");
    cria_copy_size(importer, "attention.indexer.key_length", "indexer_head_dim");
    cria_copy_size(importer, "attention.indexer.top_k", "indexer_budget");
    cria_import_per_layer(importer, "attention.compress_ratios", CRIA_GGUF_I32, compress_ratio);

    /* The architecture implies a sigmoid and normalised weights; transformers allows others. */
    if (strcmp(cria_config_string_or(importer, "output_gate_type", "silu"), "sigmoid") != 0)
        cria_import_bool(importer, "ssm.silu_gate", true);
    if (!cria_config_bool_or(importer, "norm_topk_prob", true))
        cria_import_bool(importer, "expert_weights_norm", false);

    const int layer = ngram_layer(importer);
    if (layer >= 0) configure_ngrams(importer, layer);
}

/* The hash's constants have more bits than a float, so they become keys. */
static void import_constants(cria_importer *importer, const char *module, const char *tensor,
                             const char *key)
{
    const char *name = cria_import_name(importer, "%s.%s", module, tensor);
    int64_t items[MOST_CONSTANTS];
    const size_t count = cria_import_take_integers(importer, name, items, MOST_CONSTANTS);
    cria_import_array(importer, key, CRIA_GGUF_U64, items, count);
}

/* The table, which is whole or in numbered shards. */
static cria_view *take_table(cria_importer *importer, const char *module)
{
    size_t count = 0;
    while (cria_import_has(importer, "%s.ngram_embedding.shard_%zu.weight", module, count)) count++;
    if (count == 0) return cria_import_take(importer, "%s.ngram_embedding.weight", module);
    cria_view **shards = cria_import_alloc(importer, count, sizeof(cria_view *));
    if (!shards) return NULL;
    for (size_t i = 0; i < count; i++)
        shards[i] = cria_import_take(importer, "%s.ngram_embedding.shard_%zu.weight", module, i);
    return cria_view_join(shards, count, 0);
}

static void import_ngrams(cria_importer *importer, int layer)
{
    const char *module = cria_import_name(importer, "layers.%d.ple.ple_embedding", layer);
    import_constants(importer, module, "layer_multipliers", "ple.layer_multipliers");
    import_constants(importer, module, "ngram_heads_vocab_sizes", "ple.head_vocab_sizes");
    import_constants(importer, module, "ngram_heads_offsets", "ple.head_offsets");

    cria_view *table = take_table(importer, module);
    cria_import_u32(importer, "embedding_length_per_layer_input", cria_view_size(table, -1));
    cria_import_add(importer, table, 0, "per_layer_token_embd.weight");
}

/* The MTP head adds two projections, which is one projection of both inputs side by side. */
static void import_draft_projection(cria_importer *importer)
{
    cria_view *halves[2];
    halves[0] = cria_import_take(importer, "mtp.fc_embedding.weight");
    halves[1] = cria_import_take(importer, "mtp.fc_hidden.weight");
    cria_import_add(importer, cria_view_join(halves, 2, -1), 0, "blk.%d.nextn.eh_proj.weight",
                    importer->trunk);
}

static void finish(cria_importer *importer)
{
    const int layer = ngram_layer(importer);
    if (layer >= 0) import_ngrams(importer, layer);
    if (cria_import_has(importer, "mtp.fc_embedding.weight")) import_draft_projection(importer);
}

static int64_t index_query_rows(cria_importer *importer)
{
    return (int64_t)cria_config_int(importer, "indexer_n_heads") *
           cria_config_int(importer, "indexer_head_dim");
}

static cria_view *index_queries(cria_importer *importer, cria_view *source)
{
    return cria_view_slice(source, 0, 0, index_query_rows(importer), 1);
}

static cria_view *index_key(cria_importer *importer, cria_view *source)
{
    return cria_view_slice(source, 0, index_query_rows(importer), -1, 1);
}

static cria_view *drop_unit_axis(cria_importer *importer, cria_view *source)
{
    (void)importer;
    return cria_view_reshape(source, cria_view_size(source, 0), -1);
}

static const cria_rule globals[] = {
    {"hyper_connection_mixer.hc_norm", "output_hc_norm"},
    {"hyper_connection_mixer.input_mix_weight_down", "output_hc_down"},
    {"hyper_connection_mixer.input_mix_weight_up", "output_hc_up"},
    {"mtp.pre_fc_norm_embedding", "nextn.enorm"},
    {"mtp.pre_fc_norm_hidden", "nextn.hnorm"},
    {"mtp.hyper_connection_mixer.hc_norm", "nextn.hc_head_norm"},
    {"mtp.hyper_connection_mixer.input_mix_weight_down", "nextn.hc_head_down"},
    {"mtp.hyper_connection_mixer.input_mix_weight_up", "nextn.hc_head_up"},
    {0},
};

static const cria_rule layers[] = {
    CRIA_QWEN35_RULES,
    {"attn_hyper_connection.hc_norm", "hc_attn_norm"},
    {"attn_hyper_connection.input_mix_weight_down", "hc_attn_down"},
    {"attn_hyper_connection.input_mix_weight_up", "hc_attn_up"},
    {"attn_hyper_connection.block_inject_weight", "hc_attn_inject"},
    {"mlp_hyper_connection.hc_norm", "hc_ffn_norm"},
    {"mlp_hyper_connection.input_mix_weight_down", "hc_ffn_down"},
    {"mlp_hyper_connection.input_mix_weight_up", "hc_ffn_up"},
    {"mlp_hyper_connection.block_inject_weight", "hc_ffn_inject"},
    {"self_attn.indexer.index_qk_proj", "indexer.q_proj", 0, index_queries},
    {"self_attn.indexer.index_qk_proj", "indexer.k_proj", 0, index_key},
    {"self_attn.indexer.q_layernorm", "indexer.q_norm"},
    {"self_attn.indexer.k_layernorm", "indexer.k_norm"},
    {"ple.key_proj", "ple_key"},
    {"ple.value_proj", "ple_value"},
    {"ple.norm_key", "ple_norm_key"},
    {"ple.norm_query", "ple_norm_query"},
    {"ple.norm_conv", "ple_norm_conv"},
    {"ple.conv1d", "ple_conv1d", CRIA_RULE_F32, drop_unit_axis},
    {0},
};

const cria_import cria_import_qwen4exp = {
    .configure = configure,
    .globals = globals,
    .layers = layers,
    .shift_norms = true,
    .finish = finish,
};
