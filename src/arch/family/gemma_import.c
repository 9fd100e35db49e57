/* The keys that Gemma 3, 3n and 4 share. Sizes are measured on the tensors, because config.json
 * leaves out those that equal transformers' defaults, and has several ways to say the rest. */
#include "arch/family/gemma.h"

#include <string.h>

typedef struct heads {
    int size, queries, keys;
} heads;

static int rows_of(cria_importer *importer, int layer, const char *module)
{
    const cria_view *view = cria_import_take(importer, "layers.%d.%s.weight", layer, module);
    return (int)CRIA_MAX(CRIA_MIN(cria_view_size(view, 0), INT_MAX), 1);
}

/* Of the first layer of a kind, which always owns its keys; or of layer 0 if there is none. */
static heads measure_heads(cria_importer *importer, const bool *slides, bool sliding)
{
    int layer = 0;
    while (layer < importer->trunk && slides[layer] != sliding) layer++;
    layer %= importer->trunk;
    int size = rows_of(importer, layer, "self_attn.q_norm");
    if (size > CRIA_MAX_HEAD_SIZE) {
        cria_import_fail(importer, "a head is %d wide, and the limit is %d", size,
                         CRIA_MAX_HEAD_SIZE);
        size = 1;
    }
    return (heads){size, rows_of(importer, layer, "self_attn.q_proj") / size,
                   rows_of(importer, layer, "self_attn.k_proj") / size};
}

/* One number if all layers agree, which is what other programs expect of most Gemmas. */
static void import_sizes(cria_importer *importer, const char *key, const int32_t *sizes)
{
    const size_t layers = (size_t)importer->trunk;
    if (memcmp(sizes, sizes + 1, (layers - 1) * sizeof *sizes) == 0)
        cria_import_u32(importer, key, sizes[0]);
    else cria_import_array(importer, key, CRIA_GGUF_I32, sizes, layers);
}

static int import_layers(cria_importer *importer, const bool *slides)
{
    const heads full = measure_heads(importer, slides, false);
    const heads sliding = measure_heads(importer, slides, true);
    int32_t kv_heads[CRIA_MAX_LAYERS] = {0}, hidden[CRIA_MAX_LAYERS] = {0};
    for (int layer = 0; layer < importer->trunk; layer++) {
        kv_heads[layer] = slides[layer] ? sliding.keys : full.keys;
        hidden[layer] = rows_of(importer, layer, "mlp.up_proj");
    }
    cria_import_u32(importer, "embedding_length", rows_of(importer, 0, "input_layernorm"));
    import_sizes(importer, "feed_forward_length", hidden);
    cria_import_u32(importer, "attention.head_count", full.queries);
    import_sizes(importer, "attention.head_count_kv", kv_heads);
    cria_import_u32(importer, "attention.key_length", full.size);
    cria_import_u32(importer, "attention.value_length", full.size);
    cria_import_u32(importer, "attention.key_length_swa", sliding.size);
    cria_import_u32(importer, "attention.value_length_swa", sliding.size);
    cria_import_u32(importer, "rope.dimension_count_swa", sliding.size);
    return full.size;
}

static void refuse_variants(cria_importer *importer)
{
    cria_config_expect(importer, "hidden_activation", "gelu_pytorch_tanh");
    cria_config_expect(importer, "rope_parameters.sliding_attention.rope_type", "default");
    cria_config_expect(importer, "layer_types", "sliding_attention|full_attention");
}

int cria_gemma_configure(cria_importer *importer, cria_gemma_defaults defaults)
{
    refuse_variants(importer);
    const int layers = importer->trunk;
    const int period = cria_config_find(importer, "sliding_window_pattern")
                           ? cria_config_int(importer, "sliding_window_pattern")
                           : defaults.period;
    bool slides[CRIA_MAX_LAYERS] = {0};
    for (int layer = 0; layer < layers - defaults.ends_full; layer++)
        slides[layer] = cria_config_find(importer, "layer_types")
                            ? cria_config_is_at(importer, "layer_types", layer, "sliding_attention")
                            : layer % period != period - 1;
    cria_import_array(importer, "attention.sliding_window_pattern", CRIA_GGUF_BOOL, slides,
                      (size_t)layers);
    cria_import_u32(importer, "attention.sliding_window",
                    cria_config_positive_or(importer, "sliding_window", defaults.window));
    const char *base = "rope_parameters.sliding_attention.rope_theta|rope_local_base_freq";
    cria_copy_float(importer, "rope.freq_base_swa", base, 10000);

    cria_copy_int(importer, "context_length", "max_position_embeddings", defaults.context);
    cria_import_epsilon(importer, 1e-6);
    const char *cap = "final_logit_softcapping";
    cria_import_f32(
        importer, cap,
        cria_config_is_null(importer, cap) ? 0 : cria_config_float_or(importer, cap, defaults.cap));
    return import_layers(importer, slides);
}

void cria_gemma_configure_sharing(cria_importer *importer, int shared_layers)
{
    const bool has_inputs = cria_import_has(importer, "embed_tokens_per_layer.weight");
    cria_import_u32(importer, "embedding_length_per_layer_input",
                    has_inputs ? rows_of(importer, 0, "per_layer_input_gate") : 0);
    cria_copy_int(importer, "attention.shared_kv_layers", "num_kv_shared_layers", shared_layers);
}

cria_view *cria_gemma_extend_table(cria_importer *importer, cria_view *source)
{
    const int64_t tokens = cria_view_size(cria_import_take(importer, "embed_tokens.weight"), 0);
    const int64_t missing = CRIA_MIN(tokens, CRIA_MAX_VOCABULARY) - cria_view_size(source, 0);
    if (missing <= 0) return source;
    cria_view **parts = cria_import_alloc(importer, (size_t)missing + 1, sizeof(cria_view *));
    if (!parts) return NULL;
    cria_view *first_row = cria_view_slice(source, 0, 0, 1, 1);
    for (int64_t i = 0; i <= missing; i++) parts[i] = i ? first_row : source;
    return cria_view_join(parts, (size_t)missing + 1, 0);
}
