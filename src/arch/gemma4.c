/* Gemma 4: full layers with wider heads, and a scale on each layer's whole output. The small models
 * add per-layer embeddings and shared keys and values; 26B-A4B runs experts beside a dense network.
 */
#include "arch/gemma.h"

#include <math.h>

/* Despite their names, the two .scale tensors weigh the router's input and its choices. */
static cria_value experts(cria_net *net, cria_value x)
{
    cria_builder *b = net->builder;
    float *weight = cria_load_vector(net, net->width, "ffn_gate_inp.scale");
    for (int i = 0; weight && i < net->width; i++) weight[i] /= sqrtf((float)net->width);
    const cria_value routed =
        cria_norm(b, x, (cria_norm_op){.epsilon = net->epsilon, .weight = weight});

    cria_expert_layer layer = cria_read_experts(net, CRIA_ROUTER_SOFTMAX, true);
    layer.gating = CRIA_GEGLU;
    layer.route.expert_scale = cria_load_optional(net, layer.count, "ffn_down_exps.scale");
    return cria_routed_experts(net, cria_rms(net, x, "pre_ffw_norm_2"), routed, &layer);
}

static cria_value feed_forward(cria_net *net, cria_value x)
{
    cria_value y = cria_dense_ffn(net, cria_rms(net, x, "ffn_norm"), CRIA_GEGLU);
    if (cria_has_tensor(net, "ffn_gate_inp")) {
        y = cria_rms(net, y, "post_ffw_norm_1");
        y = cria_add(net->builder, y, cria_rms(net, experts(net, x), "post_ffw_norm_2"));
    }
    return cria_rms(net, y, "post_ffw_norm");
}

static void build(cria_net *net)
{
    cria_builder *b = net->builder;
    cria_value x = cria_gemma_embed(net);
    const cria_value inputs = cria_gemma_layer_inputs(net, x);
    cria_gemma_rows rows = {0};
    for (int layer = 0; cria_enter_layer(net, layer); layer++) {
        const bool sliding = cria_gemma_slides(net, CRIA_REQUIRED);
        const cria_value normed = cria_rms(net, x, "attn_norm");
        x = cria_add(b, x, cria_gemma_shared_attention(net, normed, sliding, &rows));
        x = cria_add(b, x, feed_forward(net, x));
        if (inputs) x = cria_add(b, x, cria_gemma_layer_input(net, x, inputs));
        const float *scale = cria_load_optional(net, 1, "layer_output_scale");
        if (scale) x = cria_scale(b, x, *scale);
    }
    cria_output_head(net, cria_rms(net, x, "output_norm"),
                     (float)cria_key_float(net, "final_logit_softcapping", 30));
}

const cria_architecture cria_arch_gemma4 = {"gemma4", build, NULL};
