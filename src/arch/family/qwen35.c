/* Qwen3.5, 3.6 and their mixtures: gated delta nets, with gated attention in every fourth layer. */
#include "arch/family/qwen35.h"

bool cria_qwen35_is_recurrent(cria_net *net)
{
    if (net->builder->draft) return false;
    const int interval = cria_key_int(net, "full_attention_interval", 1, INT_MAX, 4);
    const bool by_interval = (net->builder->layer + 1) % interval != 0;
    return cria_key_flag(net, "attention.recurrent_layers", by_interval);
}

/* The three axes of rope.dimension_sections coincide for text, which leaves ordinary RoPE. */
cria_attention_layer cria_qwen35_attention(cria_net *net)
{
    cria_attention_layer layer = cria_read_attention(net);
    layer.qk_norm = CRIA_QK_NORM_HEADS;
    layer.gate = CRIA_GATE_IN_QUERY;
    layer.rope = cria_make_rope(net, cria_read_rotary(net, layer.key_size));
    return layer;
}

cria_value cria_qwen35_feed_forward(cria_net *net, cria_value x)
{
    if (!cria_has_tensor(net, "ffn_gate_inp")) return cria_dense_ffn(net, x, CRIA_SWIGLU);
    return cria_mixture(net, x, cria_read_experts(net, CRIA_ROUTER_SOFTMAX, true));
}

static cria_value mix_tokens(cria_net *net, cria_value x)
{
    if (cria_qwen35_is_recurrent(net)) return cria_gated_delta_net(net, x, CRIA_FN_SILU);
    cria_attention_layer layer = cria_qwen35_attention(net);
    return cria_self_attention(net, x, &layer);
}

static void build(cria_net *net)
{
    cria_plain_decoder(net, mix_tokens, "post_attention_norm", cria_qwen35_feed_forward);
    net->carried = net->builder->plan->hidden;
}

static void build_draft(cria_net *net)
{
    const cria_value x = cria_plain_block(net, cria_draft_input(net), mix_tokens,
                                          "post_attention_norm", cria_qwen35_feed_forward);
    const cria_value normed = cria_draft_norm(net, x);
    cria_draft_output(net, normed, normed);
}

/* ---- Import ---- */

/* An axis of value heads, from [key head][its values] to [its values][key head]. */
static cria_view *interleave(cria_importer *importer, cria_view *source, int axis)
{
    const int key_heads = cria_config_int(importer, "linear_num_key_heads");
    const int heads = cria_config_int(importer, "linear_num_value_heads");
    return cria_view_regroup(source, axis, 1, key_heads, heads / key_heads, -1);
}

cria_view *cria_qwen35_interleave_rows(cria_importer *importer, cria_view *source)
{
    return interleave(importer, source, 0);
}

cria_view *cria_qwen35_interleave_columns(cria_importer *importer, cria_view *source)
{
    return interleave(importer, source, -1);
}

cria_view *cria_qwen35_interleave_qkv(cria_importer *importer, cria_view *source)
{
    const int64_t kept = 2 * (int64_t)cria_config_int(importer, "linear_num_key_heads") *
                         cria_config_int(importer, "linear_key_head_dim");
    /* This also drops a convolution's unit axis. */
    cria_view *matrix = cria_view_reshape(source, cria_view_size(source, 0), -1);
    cria_view *parts[] = {cria_view_slice(matrix, 0, 0, kept, 1),
                          interleave(importer, cria_view_slice(matrix, 0, kept, -1, 1), 0)};
    return cria_view_join(parts, 2, 0);
}

cria_view *cria_qwen35_flatten(cria_importer *importer, cria_view *source)
{
    (void)importer;
    return cria_view_reshape(source, -1);
}

bool cria_qwen35_layer_attends(cria_importer *importer, int layer)
{
    if (layer >= importer->trunk) return true;
    if (cria_config_find(importer, "layer_types"))
        return !cria_config_is_at(importer, "layer_types", layer, "linear_attention");
    return (layer + 1) % cria_config_positive_or(importer, "full_attention_interval", 4) == 0;
}

static double recurs(cria_importer *importer, int layer)
{
    return !cria_qwen35_layer_attends(importer, layer);
}

/* The interval is written too, for readers that know no other key. */
static void import_layer_kinds(cria_importer *importer)
{
    int interval = 1;
    while (!cria_qwen35_layer_attends(importer, interval - 1)) interval++;
    cria_import_u32(importer, "full_attention_interval", interval);
    cria_import_per_layer(importer, "attention.recurrent_layers", CRIA_GGUF_BOOL, recurs);
}

static void import_rotary(cria_importer *importer, int head_size, double partial)
{
    cria_rope_config rope = cria_config_rope(importer, NULL);
    if (!rope.has_partial) rope.partial = partial;
    cria_import_rope(importer, &rope, (int)(head_size * rope.partial));
    int32_t sections[4] = {11, 11, 10, 0};
    const json_t *given = json_object_get(rope.json, "mrope_section");
    for (size_t i = 0; given && i < CRIA_COUNT(sections); i++)
        sections[i] = (int32_t)json_integer_value(json_array_get(given, i));
    cria_import_array(importer, "rope.dimension_sections", CRIA_GGUF_I32, sections,
                      CRIA_COUNT(sections));
}

void cria_qwen35_configure(cria_importer *importer, double partial)
{
    import_rotary(importer, cria_import_common(importer), partial);
    import_layer_kinds(importer);
    const int64_t heads = cria_config_int(importer, "linear_num_value_heads");
    cria_import_u32(importer, "ssm.time_step_rank", heads);
    cria_import_u32(importer, "ssm.inner_size",
                    heads * cria_config_int(importer, "linear_value_head_dim"));
    cria_copy_size(importer, "ssm.group_count", "linear_num_key_heads");
    cria_copy_size(importer, "ssm.state_size", "linear_key_head_dim");
    cria_copy_size(importer, "ssm.conv_kernel", "linear_conv_kernel_dim");
    const int shared = cria_config_int_or(importer, "shared_expert_intermediate_size", 0);
    if (shared) cria_import_u32(importer, "expert_shared_feed_forward_length", shared);
}

static void configure(cria_importer *importer)
{
    cria_qwen35_configure(importer, 0.25);
    cria_config_expect(importer, "layer_types", "linear_attention|full_attention");
}

static const cria_rule globals[] = {
    {"mtp.fc", "nextn.eh_proj"},
    {"mtp.pre_fc_norm_embedding", "nextn.enorm"},
    {"mtp.pre_fc_norm_hidden", "nextn.hnorm"},
    {"mtp.norm", "nextn.shared_head_norm"},
    {0},
};

static const cria_rule layers[] = {
    CRIA_QWEN35_RULES,
    {"post_attention_layernorm", "post_attention_norm"},
    {0},
};

static const cria_import import = {
    .configure = configure,
    .globals = globals,
    .layers = layers,
    .shift_norms = true,
};

const cria_architecture cria_arch_qwen35 = {"qwen35", "qwen3_5|qwen3_5_text", build, &import,
                                            build_draft};
const cria_architecture cria_arch_qwen35moe = {"qwen35moe", "qwen3_5_moe|qwen3_5_moe_text", build,
                                               &import, build_draft};
