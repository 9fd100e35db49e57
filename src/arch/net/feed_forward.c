/* Dense feed-forward networks, and mixtures of experts. */
#include "arch/net/layers.h"

/* Loads ffn_gate, ffn_up and ffn_down, each followed by `suffix`. */
static cria_ffn_op load_ffn(cria_net *net, int hidden, int count, const char *suffix,
                            cria_gating gating)
{
    cria_ffn_op ffn = {.gating = gating};
    const cria_name both = cria_name_of("ffn_gate_up%s", suffix),
                    gate = cria_name_of("ffn_gate%s", suffix),
                    up = cria_name_of("ffn_up%s", suffix),
                    down = cria_name_of("ffn_down%s", suffix);
    if (cria_has_tensor(net, both.text)) {
        const cria_matrix fused = cria_load_stack(net, net->width, 2 * hidden, count, both.text);
        ffn.gate = cria_matrix_rows(net->builder, fused, 0, hidden);
        ffn.up = cria_matrix_rows(net->builder, fused, hidden, hidden);
    } else {
        ffn.gate = cria_load_stack(net, net->width, hidden, count, gate.text);
        ffn.up = cria_load_stack(net, net->width, hidden, count, up.text);
    }
    ffn.down = cria_load_stack(net, hidden, net->width, count, down.text);
    return ffn;
}

/* The key's value if it has one, and otherwise what the tensor says. */
static int hidden_width(cria_net *net, const char *key, const char *down)
{
    const int width = cria_key_int(net, key, 0, CRIA_MAX_WIDTH, 0);
    return width ? width : cria_tensor_axis(net, 0, down);
}

cria_value cria_dense_ffn(cria_net *net, cria_value x, cria_gating gating)
{
    const int hidden = hidden_width(net, "feed_forward_length", "ffn_down");
    return cria_ffn(net->builder, x, load_ffn(net, hidden, 1, "", gating));
}

cria_expert_layer cria_read_experts(cria_net *net, cria_router function, bool normalise)
{
    cria_expert_layer layer = {.gating = CRIA_SWIGLU, .shared_gating = CRIA_SWIGLU};
    layer.count = cria_key_size(net, "expert_count", CRIA_MAX_EXPERTS);
    layer.used = cria_key_int(net, "expert_used_count", 1, layer.count, CRIA_REQUIRED);

    cria_route_op *route = &layer.route;
    const int stated = cria_key_int(net, "expert_gating_func", 0, CRIA_ROUTER_SQRT_SOFTPLUS, 0);
    route->function = stated ? (cria_router)stated : function;
    route->bias = cria_load_optional(net, layer.count, "exp_probs_b.bias|exp_probs_b");
    route->groups = cria_key_int(net, "expert_group_count", 0, layer.count, 1);
    if (route->groups > 1)
        route->groups_used =
            cria_key_int(net, "expert_group_used_count", 1, route->groups, CRIA_REQUIRED);
    route->normalise = cria_key_flag(net, "expert_weights_norm", normalise);
    route->scale = (float)cria_key_float(net, "expert_weights_scale", 1);
    return layer;
}

cria_value cria_routed_experts(cria_net *net, cria_value x, cria_value router_input,
                               cria_expert_layer layer)
{
    cria_builder *b = net->builder;
    const cria_value logits = cria_project(net, router_input, layer.count, "ffn_gate_inp");
    const cria_choice choice = cria_route(b, logits, layer.used, layer.ids, layer.route);
    const int hidden = hidden_width(net, "expert_feed_forward_length", "ffn_down_exps");
    return cria_experts(b, x, load_ffn(net, hidden, layer.count, "_exps", layer.gating), choice);
}

cria_value cria_mixture(cria_net *net, cria_value x, cria_expert_layer layer)
{
    cria_builder *b = net->builder;
    const cria_value routed = cria_routed_experts(net, x, x, layer);
    if (!cria_has_tensor(net, "ffn_down_shexp")) return routed;

    const int hidden = cria_tensor_axis(net, 0, "ffn_down_shexp");
    cria_value shared = cria_ffn(b, x, load_ffn(net, hidden, 1, "_shexp", layer.shared_gating));
    if (cria_has_tensor(net, "ffn_gate_inp_shexp")) {
        const cria_value gate = cria_project(net, x, 1, "ffn_gate_inp_shexp");
        shared = cria_multiply(b, shared, cria_apply(b, CRIA_FN_SIGMOID, gate));
    }
    return cria_add(b, routed, shared);
}

static cria_gating clamped(cria_net *net, const char *key)
{
    const float limit = (float)cria_key_float(net, key, 0);
    return (cria_gating){.function = CRIA_FN_SILU, .limit_after = limit, .limit_up = limit};
}

/* The second spellings are those of Step's earliest files. */
cria_value cria_clamped_ffn(cria_net *net, cria_value x)
{
    const cria_gating shared = clamped(net, "swiglu_clamp_shexp|swiglu_limits_shared");
    const cria_gating routed = clamped(net, "swiglu_clamp_exp|swiglu_limits");
    if (!cria_has_tensor(net, "ffn_gate_inp")) return cria_dense_ffn(net, x, shared);
    cria_expert_layer experts = cria_read_experts(net, CRIA_ROUTER_SIGMOID, false);
    experts.gating = routed;
    experts.shared_gating = shared;
    return cria_mixture(net, x, experts);
}
