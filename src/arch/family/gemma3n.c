/* Gemma 3n. AltUp keeps several residual streams: a layer predicts them all, works on the first,
 * and corrects the rest by what it learned. Attention has a low-rank branch beside it (LAuReL), and
 * the early layers silence most of their feed-forward gates. */
#include "arch/family/gemma.h"

#include <math.h>

#include "base/maths.h"

enum { PERIOD = 5, SPARSE_LAYERS = 10 };

/* Scales each stream in x to the length of `model`. */
static cria_value match_length(cria_net *net, cria_value x, cria_value model)
{
    cria_builder *b = net->builder;
    const float least = 1e-5f * (float)net->width; /* A floor under each stream's sum of squares. */
    cria_value squares = cria_dot(b, x, x, cria_width(b, x) / net->width);
    squares = cria_map(b, squares, (cria_map_op){CRIA_FN_IDENTITY, 1, 1, -least});
    squares = cria_map(b, squares, (cria_map_op){CRIA_FN_RELU, 1, 1, least});
    const cria_value ratios =
        cria_multiply(b, cria_apply(b, CRIA_FN_RECIPROCAL, squares), cria_dot(b, model, model, 1));
    return cria_multiply_pieces(b, x, cria_apply(b, CRIA_FN_SQRT, ratios));
}

/* `first`, then each of the `others` through a matrix of its own and scaled to the same length. */
static cria_value project_streams(cria_net *net, cria_value first, cria_value others,
                                  const char *name)
{
    cria_builder *b = net->builder;
    const int count = cria_width(b, others) / net->width;
    const cria_matrix stack = cria_load_stack(net, net->width, net->width, count, name);
    others = match_length(net, cria_linear_grouped(b, others, stack, count), first);
    return cria_join(b, (cria_value[]){first, others}, 2, 1);
}

static cria_value first_stream(cria_net *net, cria_value x)
{
    return cria_slice(net->builder, x, 0, net->width);
}

static cria_value other_streams(cria_net *net, cria_value x)
{
    return cria_slice(net->builder, x, net->width, cria_width(net->builder, x) - net->width);
}

/* `count` coefficients for mixing the streams, from what the router makes of x. */
static cria_value coefficients(cria_net *net, cria_value x, int streams, int count,
                               const char *name)
{
    const cria_value logits =
        cria_project(net, cria_rms(net, x, "altup_router_norm"), streams, "altup_router");
    const cria_map_op squash = {CRIA_FN_TANH, 1 / (float)net->width, 1, 0};
    return cria_project(net, cria_map(net->builder, logits, squash), count, name);
}

/* max(0, x - mean - deviations * standard deviation) */
static cria_value keep_outliers(cria_builder *b, cria_value x, float deviations)
{
    const int width = cria_width(b, x);
    const float share = 1 / (float)width;
    x = cria_add(b, x, cria_dot(b, x, cria_filled(b, -share, width), 1));
    const cria_map_op cutoff = {CRIA_FN_SQRT, share, -deviations, 0};
    return cria_apply(b, CRIA_FN_RELU, cria_add(b, x, cria_map(b, cria_dot(b, x, x, 1), cutoff)));
}

static cria_value feed_forward(cria_net *net, cria_value x)
{
    cria_builder *b = net->builder;
    const double usual = b->layer < SPARSE_LAYERS ? 1.6448534 : -INFINITY;
    const double deviations = cria_key_float(net, "activation_sparsity_scale", usual);
    if (deviations == -INFINITY) return cria_dense_ffn(net, x, CRIA_GEGLU);

    const int hidden = cria_tensor_axis(net, 0, "ffn_down");
    const cria_part parts[] = {{"ffn_gate", hidden}, {"ffn_up", hidden}};
    cria_value projected[2];
    cria_project_parts(net, x, parts, 2, "ffn_gate_up", projected);
    const cria_value gate =
        cria_apply(b, CRIA_FN_GELU, keep_outliers(b, projected[0], (float)deviations));
    return cria_project(net, cria_multiply(b, gate, projected[1]), net->width, "ffn_down");
}

static cria_value laurel(cria_net *net, cria_value x)
{
    const cria_value low = cria_project(net, x, cria_tensor_axis(net, 1, "laurel_l"), "laurel_l");
    const cria_value y = cria_project(net, low, net->width, "laurel_r");
    return cria_add(net->builder, x, cria_rms(net, y, "laurel_post_norm"));
}

/* The layer proper, on one stream. */
static cria_value transform(cria_net *net, cria_value x, cria_source rows[2])
{
    cria_builder *b = net->builder;
    const bool sliding = cria_layer_slides(net, PERIOD);
    const cria_value normed = cria_rms(net, x, "attn_norm");
    x = cria_add(b, x, cria_gemma_shared_attention(net, normed, sliding, rows));
    x = cria_scale(b, cria_add(b, x, laurel(net, normed)), (float)M_SQRT1_2);
    const cria_value y = feed_forward(net, cria_rms(net, x, "ffn_norm"));
    return cria_add(b, x, cria_rms(net, y, "post_ffw_norm"));
}

static cria_value predict_and_correct(cria_net *net, cria_value x, int streams, cria_source rows[2])
{
    cria_builder *b = net->builder;
    const cria_value mixing =
        coefficients(net, first_stream(net, x), streams, streams * streams, "altup_predict_coef");
    x = cria_add(b, x, cria_mix(b, x, mixing, (cria_mix_op){streams, streams, false}));

    const cria_value predicted = first_stream(net, x), actual = transform(net, predicted, rows);
    const cria_value innovation = cria_add(b, actual, cria_scale(b, predicted, -1));
    cria_value gains = coefficients(net, actual, streams, streams, "altup_correct_coef");
    gains = cria_map(b, gains, (cria_map_op){CRIA_FN_IDENTITY, 1, 1, 1});
    return cria_add(b, x, cria_mix(b, innovation, gains, (cria_mix_op){1, streams, false}));
}

/* The first stream gates the layer's embedding, and the others receive it. */
static cria_value add_layer_input(cria_net *net, cria_value x, cria_value inputs)
{
    cria_builder *b = net->builder;
    const cria_value first = first_stream(net, x);
    const float *scale = cria_load_vector(net, net->width, "altup_correct_scale");
    const cria_value gate = cria_multiply(b, first, cria_constant(b, scale, net->width));
    const cria_value others =
        cria_add(b, other_streams(net, x), cria_gemma_layer_input(net, gate, inputs));
    return cria_join(b, (cria_value[]){first, others}, 2, 1);
}

static void build(cria_net *net)
{
    cria_builder *b = net->builder;
    const int streams = cria_key_int(net, "altup.num_inputs", 2, CRIA_OP_INPUTS, 4);
    cria_key_int(net, "altup.active_idx", 0, 0, 0);
    cria_key_size(net, "embedding_length_per_layer_input", INT_MAX);
    cria_value x = cria_gemma_embed(net);
    const cria_value inputs = cria_gemma_layer_inputs(net, x);
    cria_value copies[CRIA_OP_INPUTS];
    for (int i = 0; i < CRIA_OP_INPUTS; i++) copies[i] = x;
    x = project_streams(net, x, cria_join(b, copies, streams - 1, 1), "altup_proj");

    cria_source rows[2] = {0};
    for (int layer = 0; cria_enter_layer(net, layer); layer++)
        x = add_layer_input(net, predict_and_correct(net, x, streams, rows), inputs);

    x = project_streams(net, first_stream(net, x), other_streams(net, x), "altup_unembd_proj");
    const cria_value shares = cria_filled(b, 1 / (float)streams, streams);
    x = cria_mix(b, x, shares, (cria_mix_op){streams, 1, false});
    cria_output_head(net, cria_rms(net, x, "output_norm"),
                     (float)cria_key_float(net, "final_logit_softcapping", 30));
}

/* By its series, since the C library's erf differs between machines. For |x| <= 8. */
static double normal_probability_below(double x)
{
    double sum = 0, term = x;
    for (int odd = 3; odd < 400; odd += 2) {
        sum += term;
        term *= x * x / odd;
    }
    return 0.5 + sum * cria_exp(-x * x / 2) / sqrt(2 * M_PI);
}

/* config.json gives the share of gates to silence; GGUF, the normal quantile of that. */
static double sparsity_deviations(cria_importer *importer, int layer)
{
    const bool usually = layer < SPARSE_LAYERS && importer->trunk > SPARSE_LAYERS;
    const double share =
        cria_config_float_at(importer, "activation_sparsity_pattern", layer, usually ? 0.95 : 0);
    if (share <= 0) return -INFINITY;
    double low = -8, high = 8;
    for (int i = 0; i < 50; i++) {
        const double middle = (low + high) / 2;
        if (normal_probability_below(middle) < share) low = middle;
        else high = middle;
    }
    return high;
}

static void configure(cria_importer *importer)
{
    const cria_gemma_defaults defaults = {
        .context = 32768, .window = 512, .period = PERIOD, .cap = 30};
    const int head_size = cria_gemma_configure(importer, defaults);
    cria_import_whole_rope(importer, cria_config_rope(importer, "full_attention"), head_size, 1e6);
    cria_gemma_configure_sharing(importer, 15);
    cria_import_per_layer(importer, "activation_sparsity_scale", CRIA_GGUF_F32,
                          sparsity_deviations);
    cria_copy_int(importer, "altup.num_inputs", "altup_num_inputs", 4);
    cria_import_u32(importer, "altup.active_idx", 0);
    if (cria_config_int_or(importer, "altup_active_idx", 0) != 0 ||
        !cria_config_bool_or(importer, "altup_correct_scale", true))
        cria_import_fail(importer, "config.json changes altup_active_idx or altup_correct_scale; "
                                   "restore the model's own file");
}

static const cria_rule global_rules[] = {
    CRIA_GEMMA_INPUT_GLOBALS,
    {"altup_projections.*", "altup_proj"},
    {"altup_unembed_projections.*", "altup_unembd_proj"},
    {0},
};

static const cria_rule layer_rules[] = {
    CRIA_GEMMA_NORM_RULES,
    CRIA_GEMMA_INPUT_RULES,
    {"altup.correct_output_scale", "altup_correct_scale.weight"},
    {"altup.correction_coefs", "altup_correct_coef", CRIA_RULE_F32},
    {"altup.prediction_coefs", "altup_predict_coef", CRIA_RULE_F32},
    {"altup.modality_router", "altup_router", CRIA_RULE_F32},
    {"altup.router_norm", "altup_router_norm"},
    {"laurel.linear_left", "laurel_l"},
    {"laurel.linear_right", "laurel_r"},
    {"laurel.post_laurel_norm", "laurel_post_norm"},
    {0},
};

static const cria_import import = {
    .configure = configure,
    .globals = global_rules,
    .layers = layer_rules,
};

const cria_architecture cria_arch_gemma3n = {"gemma3n", "gemma3n|gemma3n_text", build, &import};
