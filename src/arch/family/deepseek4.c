/* DeepSeek-V4: several residual streams, mixed by hyper-connections; attention over a short window
 * and over compressed rows, of which an indexer may choose some; experts that are routed by token
 * id in the first layers. Early files lack some keys, so shapes stand in for them. */
#include "arch/family/family.h"

#include <math.h>
#include <string.h>

/* Layers that compress this lightly overlap their groups, and have an indexer. */
enum { INDEXED_RATIO = 4, MAX_STREAMS = 64, MAX_ITERATIONS = 1000 };

/* The name of a module's tensor. A module may have an older spelling after a bar. */
static cria_name spell(const char *module, const char *part)
{
    const char *older = strchr(module, '|');
    return older ? cria_name_of("%.*s_%s%s_%s", (int)(older - module), module, part, older, part)
                 : cria_name_of("%s_%s", module, part);
}

/* Hyper-connections. */

enum { PRE, POST, COMB, MIXERS };
static const char output_mixer[] = "output_hc|hc_head";

static float mixer_epsilon(cria_net *net)
{
    return (float)cria_key_positive(net, "hyper_connection.epsilon", 1e-6);
}

/* The logits of the first `count` of PRE, POST and COMB: scale * (matrix · rms(x)) + base. */
static void mixer_logits(cria_net *net, cria_value x, const char *mixer, int count,
                         cria_value out[MIXERS])
{
    cria_builder *b = net->builder;
    const int width = cria_width(b, x), streams = width / net->width;
    const int first[MIXERS + 1] = {0, streams, 2 * streams, (2 + streams) * streams};
    const cria_name matrix = spell(mixer, "fn");
    const cria_matrix whole = cria_load_matrix(net, width, first[count], matrix.text);
    const float *base = cria_load_vector(net, first[count], spell(mixer, "base").text);
    float *scale = cria_load_vector(net, count, spell(mixer, "scale").text);
    cria_require(b, !whole.bias, "%s should have no bias" CRIA_REMEDY, matrix.text);

    cria_matrix parts[MIXERS] = {0};
    for (int i = 0; base && scale && i < count; i++) {
        if (whole.scale) scale[i] *= *whole.scale;
        parts[i] = cria_matrix_rows(b, whole, first[i], first[i + 1] - first[i]);
        parts[i].scale = &scale[i];
        parts[i].bias = base + first[i];
    }
    cria_linear_many(b, cria_rms(net, x, NULL), parts, MIXERS, out);
}

/* The streams' sum, each weighted by the sigmoid of its logit. */
static cria_value sum_streams(cria_net *net, cria_value x, cria_value logits)
{
    cria_builder *b = net->builder;
    const cria_map_op sigmoid = {CRIA_FN_SIGMOID, .before = 1, .after = 1, mixer_epsilon(net)};
    return cria_mix(b, x, cria_map(b, logits, sigmoid),
                    (cria_mix_op){.inputs = cria_width(b, logits), .outputs = 1});
}

/* X'_j = post_j * block(norm(sum of pre_s * X_s)) + the sum of comb[i][j] * X_i */
static cria_value hyper_connect(cria_net *net, cria_value x, const char *mixer, const char *norm,
                                cria_branch *block)
{
    cria_builder *b = net->builder;
    cria_value logits[MIXERS];
    mixer_logits(net, x, mixer, MIXERS, logits);
    const cria_value y = block(net, cria_rms(net, sum_streams(net, x, logits[PRE]), norm));

    const int streams = cria_width(b, logits[PRE]);
    const int rounds =
        cria_key_int(net, "hyper_connection.sinkhorn_iterations", 1, MAX_ITERATIONS, 20);
    const cria_value post =
        cria_map(b, logits[POST], (cria_map_op){CRIA_FN_SIGMOID, .before = 1, .after = 2});
    const cria_value comb =
        cria_sinkhorn(b, logits[COMB], (cria_sinkhorn_op){streams, rounds, mixer_epsilon(net)});
    const cria_value spread = cria_mix(b, y, post, (cria_mix_op){.inputs = 1, .outputs = streams});
    return cria_add(b, spread,
                    cria_mix(b, x, comb, (cria_mix_op){streams, streams, .transposed = true}));
}

/* Attention. */

/* A key that early files lack; `shown` is what the tensors say. */
static int size_key(cria_net *net, const char *name, int limit, int shown)
{
    return cria_key_int(net, name, 1, limit, CRIA_MIN(CRIA_MAX(shown, 1), limit));
}

static int compress_ratio(cria_net *net)
{
    const char *bias = "attn_compressor_ape|attn_compress_ape";
    const int shown = cria_has_tensor(net, bias) ? cria_tensor_axis(net, 1, bias) : 0;
    return cria_key_int(net, "attention.compress_ratios", 0, CRIA_MAX_STRIDE, shown);
}

/* Turns the end of each head. Only layers that compress use YaRN, and never its magnitude. */
static cria_rope_op make_rope(cria_net *net, int head_size, bool compresses)
{
    cria_rotary rotary = cria_read_rotary(net, head_size);
    rotary.offset = head_size - rotary.dims;
    rotary.adjacent = true;
    cria_require(net->builder, !rotary.stated || fabs(rotary.magnitude - 1) < 1e-6,
                 "the key deepseek4.rope.scaling.attn_factor or yarn_attn_factor gives rope the "
                 "magnitude %g, and this family has only 1" CRIA_REMEDY,
                 rotary.magnitude);
    rotary.magnitude = 1;
    if (!compresses) rotary.scaling = CRIA_SCALING_NONE;
    cria_require(
        net->builder, rotary.scaling != CRIA_SCALING_LINEAR || !cria_key(net, "rope.scaling.type"),
        "the key deepseek4.rope.scaling.type is linear, and this family has only yarn" CRIA_REMEDY);
    if (rotary.scaling != CRIA_SCALING_NONE) rotary.scaling = CRIA_SCALING_YARN;
    if (compresses)
        rotary.base = cria_key_positive(net, "attention.compress_rope_freq_base", 160000);
    return cria_make_rope(net, rotary);
}

/* One row per `ratio` tokens, turned to the position of the first of them. */
static cria_state compress(cria_net *net, cria_value x, const char *module, int ratio, int size,
                           cria_row_format format)
{
    cria_builder *b = net->builder;
    cria_compress_op pool = {.ratio = ratio, .overlap = ratio == INDEXED_RATIO};
    const int width = pool.overlap ? 2 * size : size;
    const cria_name kv = spell(module, "kv"), gate = spell(module, "gate");
    cria_value projected[2];
    cria_project_parts(net, x, (cria_part[]){{kv.text, width}, {gate.text, width}}, 2, NULL,
                       projected);

    pool.bias = cria_load_vector(net, (int64_t)ratio * width, spell(module, "ape").text);
    const cria_value pooled = cria_compress(b, projected[0], projected[1], pool);
    const cria_norm_op norm = {.epsilon = net->epsilon,
                               .weight = cria_load_vector(net, size, spell(module, "norm").text)};
    cria_rope_op rope = make_rope(net, size, true);
    rope.stride = ratio;
    return cria_remember(b, cria_rope(b, cria_norm(b, pooled, norm), rope),
                         (cria_state_info){.format = format, .stride = ratio});
}

/* The paper's positive factor on the scores is left out, since it changes no ranking. */
static cria_value select_rows(cria_net *net, cria_value x, cria_value query)
{
    cria_builder *b = net->builder;
    const int heads = size_key(net, "attention.indexer.head_count", CRIA_MAX_HEADS,
                               cria_tensor_axis(net, 1, "indexer.proj"));
    const int size = size_key(net, "attention.indexer.key_length", CRIA_MAX_HEAD_SIZE,
                              cria_tensor_axis(net, 1, "indexer.attn_q_b") / heads);
    const char *module = "indexer_compressor|indexer.compress";
    cria_select_op select = {.heads = heads};
    select.keys = compress(net, x, module, INDEXED_RATIO, size, CRIA_ROWS_INDEX);
    select.count = cria_key_size(net, "attention.indexer.top_k", CRIA_MAX_WIDTH);

    cria_value queries = cria_project(net, query, heads * size, "indexer.attn_q_b");
    queries = cria_rope(b, queries, make_rope(net, size, true));
    return cria_select(b, queries, cria_project(net, x, heads, "indexer.proj"), select);
}

/* Each group of heads has a low-rank step of its own. */
static cria_value project_output(cria_net *net, cria_value y)
{
    cria_builder *b = net->builder;
    const int groups = size_key(net, "attention.output_group_count", CRIA_MAX_HEADS,
                                cria_width(b, y) / cria_tensor_axis(net, 0, "attn_output_a"));
    const int rank = size_key(net, "attention.output_lora_rank", CRIA_MAX_WIDTH,
                              cria_tensor_axis(net, 0, "attn_output_b") / groups);
    const cria_matrix stack =
        cria_load_stack(net, cria_width(b, y) / groups, rank, groups, "attn_output_a");
    return cria_project(net, cria_linear_grouped(b, y, stack, groups), net->width, "attn_output_b");
}

static cria_value attend(cria_net *net, cria_value x)
{
    cria_builder *b = net->builder;
    const cria_attention_layer sizes = cria_read_attention(net);
    const int size = sizes.key_size, ratio = compress_ratio(net);
    const int window = cria_key_size(net, "attention.sliding_window", CRIA_MAX_CONTEXT);
    const int rank = size_key(net, "attention.q_lora_rank", CRIA_MAX_WIDTH,
                              cria_tensor_axis(net, 1, "attn_q_a"));
    cria_rope_op rope = make_rope(net, size, ratio != 0);

    const cria_part parts[] = {{"attn_q_a", rank}, {"attn_kv|attn_kv_latent", size}};
    cria_value projected[2];
    cria_project_parts(net, x, parts, 2, NULL, projected);

    /* One row is both key and value. */
    cria_attention_op attention = {.heads = sizes.heads, .value_size = size};
    const cria_value row = cria_rope(b, cria_rms(net, projected[1], "attn_kv_a_norm"), rope);
    const cria_state recent =
        cria_remember(b, row, (cria_state_info){.format = CRIA_ROWS_KEY, .horizon = window});
    attention.source[0] = (cria_source){recent, recent, window};
    if (ratio) {
        const char *module = "attn_compressor|attn_compress";
        const cria_state compressed = compress(net, x, module, ratio, size, CRIA_ROWS_KEY);
        attention.source[1] = (cria_source){compressed, compressed, 0};
    }

    const cria_value query = cria_rms(net, projected[0], "attn_q_a_norm");
    const cria_value selection = ratio == INDEXED_RATIO ? select_rows(net, x, query) : 0;
    cria_value q = cria_project(net, query, sizes.heads * size, "attn_q_b");
    q = cria_rope(b, cria_rms_heads(net, q, size, NULL), rope);
    attention.scale = (float)(1 / sqrt(size));
    attention.sinks = cria_load_vector(net, sizes.heads, "attn_sinks");
    const cria_value y = cria_attention(b, q, attention, 0, selection);

    /* The values were turned as keys; turning back leaves them relative to this position. */
    rope.inverse = true;
    return project_output(net, cria_rope(b, y, rope));
}

/* Experts. */

static cria_value hashed_experts(cria_net *net, const cria_expert_layer *experts)
{
    cria_builder *b = net->builder;
    const cria_tensor *table =
        cria_load_table(net, experts->used, net->vocabulary, "ffn_gate_tid2eid");
    if (!table) return 0;
    bool sound = table->type->type == CRIA_I32;
    int32_t ids[1024];
    for (uint64_t at = 0; sound && at < table->size; at += sizeof ids) {
        const size_t size = CRIA_MIN(table->size - at, sizeof ids);
        b->status = cria_file_read(table->file, table->offset + at, ids, size, b->err);
        if (b->status != CRIA_OK) return 0;
        for (size_t i = 0; i < size / sizeof *ids; i++)
            sound &= ids[i] >= 0 && ids[i] < experts->count;
    }
    cria_require(b, sound, "the tensor %s should hold expert numbers from 0 to %d" CRIA_REMEDY,
                 table->name, experts->count - 1);
    return cria_embed(b, CRIA_VALUE_TOKEN, table, 1);
}

static cria_gating clamped(cria_net *net, const char *key)
{
    const float limit = (float)fmax(cria_key_float(net, key, 0), 0);
    return (cria_gating){.function = CRIA_FN_SILU, .limit_before = limit, .limit_up = limit};
}

static cria_value feed_forward(cria_net *net, cria_value x)
{
    cria_expert_layer experts = cria_read_experts(net, CRIA_ROUTER_SQRT_SOFTPLUS, true);
    experts.gating = clamped(net, "swiglu_clamp_exp");
    experts.shared_gating = clamped(net, "swiglu_clamp_shexp|swiglu_clamp_exp");
    if (net->builder->layer < cria_key_int(net, "hash_layer_count", 0, CRIA_MAX_LAYERS, 0) ||
        cria_has_tensor(net, "ffn_gate_tid2eid"))
        experts.ids = hashed_experts(net, &experts);
    cria_skip(net, "exp_probs_b_vl"); /* It routes image tokens. */
    return cria_mixture(net, x, experts);
}

static cria_value block(cria_net *net, cria_value x)
{
    x = hyper_connect(net, x, "hc_attn", "attn_norm", attend);
    return hyper_connect(net, x, "hc_ffn", "ffn_norm", feed_forward);
}

static cria_value output_logits(cria_net *net, cria_value x)
{
    cria_value logits[MIXERS];
    mixer_logits(net, x, output_mixer, 1, logits);
    return logits[PRE];
}

static void build(cria_net *net)
{
    cria_builder *b = net->builder;
    const int streams = size_key(net, "hyper_connection.count", MAX_STREAMS,
                                 cria_tensor_axis(net, 0, spell(output_mixer, "base").text));
    cria_value x = cria_embed_tokens(net, 1);
    x = cria_mix(b, x, cria_filled(b, 1, streams), (cria_mix_op){.inputs = 1, .outputs = streams});
    for (int layer = 0; cria_enter_layer(net, layer); layer++) x = block(net, x);
    net->carried = x;
    cria_output_head(net, cria_rms(net, sum_streams(net, x, output_logits(net, x)), "output_norm"),
                     0);
}

/* Draft heads. */

static const cria_gguf_key *draft_key(cria_net *net, const char *part)
{
    return cria_key(net, cria_name_of("nextn.%d.hc_head_%s", net->builder->draft - 1, part).text);
}

static float *draft_floats(cria_net *net, const char *part, size_t count)
{
    const cria_gguf_key *key = draft_key(net, part);
    cria_require(net->builder, key && key->numbers && key->count == count,
                 "the draft head's key hc_head_%s should list %zu numbers" CRIA_REMEDY, part,
                 count);
    float *values = cria_builder_alloc(net->builder, count, sizeof *values);
    for (size_t i = 0; values && i < count; i++) values[i] = (float)cria_gguf_float_at(key, i);
    return values;
}

/* Our converter keeps an embedded head's last mixer in keys. */
static cria_value keyed_logits(cria_net *net, cria_value x)
{
    cria_builder *b = net->builder;
    const int width = cria_width(b, x), streams = width / net->width;
    const float *weights = draft_floats(net, "fn", (size_t)width * (size_t)streams);
    cria_matrix matrix =
        cria_make_stack(b, "hc_head_fn", cria_type_find(CRIA_F32), width, streams, 1, weights);
    matrix.bias = draft_floats(net, "base", (size_t)streams);
    matrix.scale = draft_floats(net, "scale", 1);
    return cria_linear(b, cria_rms(net, x, NULL), matrix);
}

/* Without those keys, the mixer is the global one of the head's file, or else of the trunk's. */
static void build_draft(cria_net *net)
{
    const cria_value x = block(net, cria_draft_input(net));
    const int layer = net->builder->layer;
    const cria_name global = spell(output_mixer, "fn");
    const cria_value logits = draft_key(net, "fn")
                                  ? keyed_logits(net, x)
                                  : output_logits(cria_draft_globals(net, global.text), x);
    cria_enter_layer(net, layer);
    cria_draft_output(net, x, cria_draft_norm(net, sum_streams(net, x, logits)));
}

extern const cria_import cria_import_deepseek4; /* deepseek4_import.c */

const cria_architecture cria_arch_deepseek4 = {"deepseek4", "deepseek_v4", build,
                                               &cria_import_deepseek4, build_draft};
