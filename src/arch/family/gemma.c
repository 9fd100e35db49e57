/* The layers that Gemma 3, 3n and 4 share. */
#include "arch/family/gemma.h"

#include <math.h>

cria_value cria_gemma_embed(cria_net *net)
{
    return cria_embed_tokens(net, sqrtf((float)net->width));
}

cria_attention_layer cria_gemma_attention(cria_net *net, bool sliding)
{
    cria_attention_layer layer = cria_read_attention(net);
    layer.qk_norm = CRIA_QK_NORM_HEADS;
    if (!sliding) {
        /* These are harmless even if no layer slides. */
        cria_key(
            net,
            "attention.sliding_window|attention.sliding_window_pattern|attention.key_length_swa|"
            "attention.value_length_swa|rope.dimension_count_swa|rope.freq_base_swa");
        layer.rope = cria_make_rope(net, cria_read_rotary(net, layer.key_size));
        return layer;
    }
    const int most = CRIA_MAX_HEAD_SIZE;
    layer.window = cria_key_size(net, "attention.sliding_window", INT_MAX);
    layer.window = CRIA_MIN(layer.window, CRIA_MAX_CONTEXT);
    layer.key_size = cria_key_int(net, "attention.key_length_swa", 1, most, layer.key_size);
    layer.value_size = cria_key_int(net, "attention.value_length_swa", 1, most, layer.value_size);
    const cria_rotary rotary = {
        .head_size = layer.key_size,
        .dims = cria_key_int(net, "rope.dimension_count_swa", 0, most, layer.key_size),
        .base = cria_key_positive(net, "rope.freq_base_swa", 10000),
        .magnitude = 1,
    };
    layer.rope = cria_make_rope(net, rotary);
    return layer;
}

cria_value cria_gemma_shared_attention(cria_net *net, cria_value x, bool sliding,
                                       cria_source rows[2])
{
    cria_builder *b = net->builder;
    cria_attention_layer layer = cria_gemma_attention(net, sliding);
    layer.scale = 1;
    layer.normalise_values = true;
    const int shared = cria_key_int(net, "attention.shared_kv_layers", 0, net->layers, 0);
    if (b->layer >= net->layers - shared) {
        layer.cache = rows[sliding];
        cria_require(
            b, layer.cache.keys,
            "layer %d shares the keys of an earlier %s layer, but there is none" CRIA_REMEDY,
            b->layer, sliding ? "sliding" : "full");
    }
    if (cria_has_tensor(net, "attn_qkv"))
        layer.keys_as_values =
            cria_tensor_axis(net, 1, "attn_qkv") == (layer.heads + layer.kv_heads) * layer.key_size;
    else layer.keys_as_values = !sliding && !cria_has_tensor(net, "attn_v");

    const cria_value y = cria_self_attention(net, x, &layer);
    rows[sliding] = layer.cache;
    return cria_rms(net, y, "post_attention_norm");
}

cria_value cria_gemma_layer_inputs(cria_net *net, cria_value embedding)
{
    cria_builder *b = net->builder;
    const int size =
        cria_key_int(net, "embedding_length_per_layer_input", 0, CRIA_MAX_ROW / net->layers, 0);
    if (!size) return 0;
    const int all = size * net->layers;
    const cria_tensor *table = cria_load_table(net, all, net->vocabulary, "per_layer_token_embd");
    const cria_value own = cria_embed(b, CRIA_VALUE_TOKEN, table, sqrtf((float)size));

    cria_value projected = cria_project(net, embedding, all, "per_layer_model_proj");
    projected = cria_scale(b, projected, 1 / sqrtf((float)net->width));
    projected = cria_rms_heads(net, projected, size, "per_layer_proj_norm");
    return cria_scale(b, cria_add(b, projected, own), (float)M_SQRT1_2);
}

cria_value cria_gemma_layer_input(cria_net *net, cria_value x, cria_value inputs)
{
    cria_builder *b = net->builder;
    const int size = cria_width(b, inputs) / net->layers;
    const cria_value gate = cria_apply(b, CRIA_FN_GELU, cria_project(net, x, size, "inp_gate"));
    const cria_value gated = cria_multiply(b, gate, cria_slice(b, inputs, b->layer * size, size));
    return cria_rms(net, cria_project(net, gated, net->width, "proj"), "post_norm");
}
