/* Embeddings, norms, projections, the output head, and the usual decoder around them. */
#include "arch/net/layers.h"

cria_value cria_embed_tokens(cria_net *net, float scale)
{
    net->embeddings = cria_load_table(net, net->width, net->vocabulary, "token_embd");
    return cria_embed(net->builder, CRIA_VALUE_TOKEN, net->embeddings, scale);
}

cria_value cria_rms(cria_net *net, cria_value x, const char *name)
{
    return cria_rms_heads(net, x, cria_width(net->builder, x), name);
}

cria_value cria_rms_heads(cria_net *net, cria_value x, int size, const char *name)
{
    const float *weight = name ? cria_load_vector(net, size, name) : NULL;
    return cria_norm(net->builder, x,
                     (cria_norm_op){.group = size, .epsilon = net->epsilon, .weight = weight});
}

cria_value cria_project(cria_net *net, cria_value x, int rows, const char *name)
{
    cria_builder *b = net->builder;
    return cria_linear(b, x, cria_load_matrix(net, cria_width(b, x), rows, name));
}

void cria_project_parts(cria_net *net, cria_value x, const cria_part *parts, int count,
                        const char *fused, cria_value *out)
{
    cria_matrix matrices[CRIA_OP_OUTPUTS];
    cria_load_parts(net, cria_width(net->builder, x), parts, count, fused, matrices);
    cria_linear_many(net->builder, x, matrices, count, out);
}

cria_matrix cria_load_output(cria_net *net, const char *name)
{
    const int padded = CRIA_MAX(net->vocabulary, cria_tensor_axis(net, 1, name));
    const cria_matrix table = cria_load_matrix(net, net->width, padded, name);
    return cria_matrix_rows(net->builder, table, 0, net->vocabulary);
}

void cria_output_head(cria_net *net, cria_value hidden, float cap)
{
    cria_builder *b = net->builder;
    net->output = cria_load_output(net, "output|token_embd");
    cria_value logits = cria_linear(b, hidden, net->output);
    if (cap != 0)
        logits = cria_map(b, logits,
                          (cria_map_op){.function = CRIA_FN_TANH, .before = 1 / cap, .after = cap});
    b->plan->hidden = hidden;
    b->plan->logits = logits;
}

cria_value cria_plain_block(cria_net *net, cria_value x, cria_branch *attend, const char *ffn_norm,
                            cria_branch *feed_forward)
{
    x = cria_add(net->builder, x, attend(net, cria_rms(net, x, "attn_norm")));
    return cria_add(net->builder, x, feed_forward(net, cria_rms(net, x, ffn_norm)));
}

cria_value cria_plain_decoder(cria_net *net, cria_branch *attend, const char *ffn_norm,
                              cria_branch *feed_forward)
{
    cria_value x = cria_embed_tokens(net, 1);
    for (int layer = 0; cria_enter_layer(net, layer); layer++)
        x = cria_plain_block(net, x, attend, ffn_norm, feed_forward);
    cria_output_head(net, cria_rms(net, x, "output_norm"), 0);
    return x;
}
