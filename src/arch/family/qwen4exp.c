/* Qwen3.8-Flash-Next: Qwen3.5's layers inside hyper-connections, with sparse attention over blocks
 * of tokens (QSA) and, in one layer, embeddings of hashed n-grams (PLE). */
#include "arch/family/qwen35.h"

#include <math.h>

enum { MOST_STREAMS = 16 };

static int count_streams(const cria_net *net, cria_value streams)
{
    return CRIA_MAX(cria_width(net->builder, streams) / net->width, 1);
}

/* Each stream is normed alone, and has weights of its own. */
static cria_value norm_streams(cria_net *net, cria_value streams, const char *name)
{
    const int width = cria_width(net->builder, streams);
    const float *weight = cria_load_vector(net, width, name);
    return cria_norm(
        net->builder, streams,
        (cria_norm_op){
            .group = net->width, .weight_size = width, .epsilon = net->epsilon, .weight = weight});
}

/* One stream for each of the gains, which scale it. */
static cria_value spread(cria_builder *b, cria_value x, cria_value gains)
{
    return cria_mix(b, x, gains, (cria_mix_op){.inputs = 1, .outputs = cria_width(b, gains)});
}

/* ---- Hyper-connections ---- */

/* A block's input: a gated mean of the streams. If `gains` is set, it receives how strongly the
 * block's result will enter each stream. */
static cria_value gather_normed(cria_net *net, cria_value normed, const char *prefix,
                                cria_value *gains)
{
    enum { DOWN, INJECT };
    const cria_name down = cria_name_of("%s_down", prefix), up = cria_name_of("%s_up", prefix),
                    inject = cria_name_of("%s_inject", prefix),
                    fused = cria_name_of("%s_down_inject", prefix);
    cria_builder *b = net->builder;
    const int count = count_streams(net, normed), width = cria_width(b, normed);
    const int rank = cria_key_size(net, "hyper_connection.low_rank", CRIA_MAX_WIDTH);
    const float share = 1.0f / (float)count;
    const cria_part parts[] = {{down.text, rank}, {inject.text, count}};
    cria_value low[2];
    cria_project_parts(net, normed, parts, gains ? 2 : 1, gains ? fused.text : NULL, low);
    if (gains) *gains = cria_map(b, low[INJECT], (cria_map_op){CRIA_FN_SIGMOID, share, 2, 0});
    const cria_value hidden = cria_map(b, low[DOWN], (cria_map_op){CRIA_FN_SILU, share, 1, 0});
    const cria_value gate =
        cria_apply(b, CRIA_FN_SIGMOID, cria_project(net, hidden, width, up.text));
    const cria_value gated = cria_multiply(b, normed, gate);
    return cria_mix(b, gated, cria_filled(b, share, count),
                    (cria_mix_op){.inputs = count, .outputs = 1});
}

static cria_value gather(cria_net *net, cria_value streams, const char *prefix, cria_value *gains)
{
    const cria_value normed = norm_streams(net, streams, cria_name_of("%s_norm", prefix).text);
    return gather_normed(net, normed, prefix, gains);
}

static cria_value wrap_block(cria_net *net, cria_value streams, const char *prefix,
                             cria_branch *block)
{
    cria_value gains;
    const cria_value y = block(net, gather(net, streams, prefix, &gains));
    return cria_add(net->builder, streams, spread(net->builder, y, gains));
}

/* ---- QSA ---- */

/* The positions of the best blocks of `ratio` tokens, and of the block that is still open. */
static cria_value select_blocks(cria_net *net, cria_value x, int ratio)
{
    cria_builder *b = net->builder;
    const int heads = cria_key_size(net, "attention.indexer.head_count", CRIA_MAX_HEADS);
    const int size = cria_key_size(net, "attention.indexer.key_length", CRIA_MAX_HEAD_SIZE);
    const int tokens =
        cria_key_int(net, "attention.indexer.top_k", ratio, CRIA_MAX_WIDTH, CRIA_REQUIRED);
    const cria_part parts[] = {{"indexer.q_proj", heads * size}, {"indexer.k_proj", size}};
    cria_value raw[2];
    cria_project_parts(net, x, parts, 2, NULL, raw);

    cria_rope_op rope = cria_make_rope(net, cria_read_rotary(net, size));
    const cria_value queries =
        cria_rope(b, cria_rms_heads(net, raw[0], size, "indexer.q_norm"), rope);
    const cria_value pooled = cria_compress(b, raw[1], 0, (cria_compress_op){.ratio = ratio});
    rope.stride = ratio;
    const cria_value key = cria_rope(b, cria_rms(net, pooled, "indexer.k_norm"), rope);
    const cria_state keys =
        cria_remember(b, key, (cria_state_info){.format = CRIA_ROWS_INDEX, .stride = ratio});
    return cria_select(
        b, queries, 0,
        (cria_select_op){.keys = keys, .heads = heads, .count = tokens / ratio, .expand = true});
}

static cria_value mix_tokens(cria_net *net, cria_value x)
{
    if (cria_qwen35_is_recurrent(net)) {
        const bool silu = cria_key_flag(net, "ssm.silu_gate", false);
        return cria_gated_delta_net(net, x, silu ? CRIA_FN_SILU : CRIA_FN_SIGMOID);
    }
    cria_attention_layer layer = cria_qwen35_attention(net);
    const int ratio = cria_key_int(net, "attention.compress_ratios", 0, CRIA_MAX_STRIDE, 0);
    if (ratio) layer.selection = select_blocks(net, x, ratio);
    else cria_skip(net, "indexer");
    return cria_self_attention(net, x, &layer);
}

/* ---- PLE ---- */

static const uint64_t *read_integers(cria_net *net, const char *name, int count)
{
    const cria_gguf_key *key = cria_key(net, name);
    cria_require(net->builder, key && key->numbers && key->count >= (size_t)count,
                 "the key %s.%s should list %d numbers" CRIA_REMEDY, net->architecture, name,
                 count);
    uint64_t *items = cria_builder_alloc(net->builder, (size_t)count, sizeof *items);
    for (int i = 0; items && i < count; i++) items[i] = (uint64_t)cria_gguf_int_at(key, (size_t)i);
    return items;
}

static cria_ngram_op read_ngram(cria_net *net)
{
    cria_ngram_op ngram = {0};
    ngram.order = cria_key_int(net, "ple.ngram_size", 2, CRIA_MAX_NGRAM, CRIA_REQUIRED);
    ngram.heads = cria_key_size(net, "ple.heads_per_ngram", CRIA_MAX_HEADS);
    ngram.boundary = cria_key_int(net, "ple.eos_token_id", 0, CRIA_MAX_VOCABULARY, CRIA_REQUIRED);
    ngram.multiplier = read_integers(net, "ple.layer_multipliers", ngram.order);
    ngram.size = read_integers(net, "ple.head_vocab_sizes", (ngram.order - 1) * ngram.heads);
    ngram.offset = read_integers(net, "ple.head_offsets", (ngram.order - 1) * ngram.heads);
    return ngram;
}

/* The table's rows for the n-grams that end at each token. */
static cria_value embed_ngrams(cria_net *net, const cria_ngram_op *ngram)
{
    cria_builder *b = net->builder;
    const int layer = b->layer;
    const cria_value rows = cria_ngram(b, CRIA_VALUE_TOKEN, *ngram);
    if (!rows || !ngram->size || !ngram->offset) return 0;
    uint64_t reach = 0;
    for (int h = 0; h < cria_width(b, rows); h++)
        reach = CRIA_MAX(reach, ngram->offset[h] + ngram->size[h]);

    cria_enter_layer(net, -1);
    const int width = cria_key_size(net, "embedding_length_per_layer_input", CRIA_MAX_WIDTH);
    const cria_tensor *table = cria_load_table(net, width, (int64_t)reach, "per_layer_token_embd");
    const float *scale = cria_load_optional(net, 1, "per_layer_token_embd.scale");
    cria_enter_layer(net, layer);
    return cria_embed(b, rows, table, scale ? *scale : 1);
}

static cria_value add_ngrams(cria_net *net, cria_value streams)
{
    cria_builder *b = net->builder;
    const cria_ngram_op ngram = read_ngram(net);
    const cria_value embedding = embed_ngrams(net, &ngram);
    const cria_part parts[] = {{"ple_key", cria_width(b, streams)}, {"ple_value", net->width}};
    cria_value projected[2];
    cria_project_parts(net, embedding, parts, 2, NULL, projected);

    const cria_value key = norm_streams(net, projected[0], "ple_norm_key");
    const cria_value query = norm_streams(net, streams, "ple_norm_query");
    const cria_value match = cria_dot(b, key, query, count_streams(net, streams));
    const cria_map_op root = {CRIA_FN_SIGNED_SQRT, (float)(1 / sqrt(net->width)), 1, 0};
    const cria_value gains = cria_apply(b, CRIA_FN_SIGMOID, cria_map(b, match, root));
    const cria_value update = spread(b, projected[1], gains);

    const int taps = cria_key_int(net, "ple.conv_kernel", 2, CRIA_MAX_TAPS, CRIA_REQUIRED);
    const cria_value convolved = cria_short_convolution(
        net, norm_streams(net, update, "ple_norm_conv"), taps, ngram.order, "ple_conv1d");
    return cria_add(b, streams, cria_add(b, update, convolved));
}

/* The layer that takes n-grams, or -1. A file has hash constants for one only. */
static int find_ngram_layer(cria_net *net)
{
    const cria_gguf_key *key = cria_key(net, "ple.layers");
    if (!key || key->count == 0) return -1;
    cria_require(net->builder, key->count == 1, "the key %s lists %zu layers, not one" CRIA_REMEDY,
                 key->name, key->count);
    return cria_key_int(net, "ple.layers", 0, net->layers - 1, CRIA_REQUIRED);
}

static cria_value block(cria_net *net, cria_value streams)
{
    streams = wrap_block(net, streams, "hc_attn", mix_tokens);
    return wrap_block(net, streams, "hc_ffn", cria_qwen35_feed_forward);
}

static void build(cria_net *net)
{
    cria_builder *b = net->builder;
    const int count = cria_key_int(net, "hyper_connection.count", 2, MOST_STREAMS, CRIA_REQUIRED);
    const int ngram_layer = find_ngram_layer(net);
    const cria_value embedding = cria_embed_tokens(net, 1);
    cria_value streams = spread(b, embedding, cria_filled(b, 1, count));
    for (int layer = 0; cria_enter_layer(net, layer); layer++) {
        if (layer == ngram_layer) streams = add_ngrams(net, streams);
        streams = block(net, streams);
    }
    net->carried = streams;
    cria_output_head(net, gather(net, streams, "output_hc", NULL), 0);
}

/* Early files of a head alone give its last mixer the trunk's names, but for the norm. */
static void build_draft(cria_net *net)
{
    const cria_value streams = block(net, cria_draft_input(net));
    const int layer = net->builder->layer;
    const bool early = !cria_has_tensor(net, "nextn.hc_head_down");
    const cria_value normed =
        norm_streams(net, streams, "nextn.hc_head_norm|nextn.shared_head_norm");
    if (early) cria_enter_layer(net, -1);
    const cria_value mean = gather_normed(net, normed, early ? "output_hc" : "nextn.hc_head", NULL);
    cria_enter_layer(net, layer);
    cria_draft_output(net, streams, mean);
}

extern const cria_import cria_import_qwen4exp; /* qwen4exp_import.c */
const cria_architecture cria_arch_qwen4exp = {"qwen4exp", "qwen4_exp|qwen4_exp_text", build,
                                              &cria_import_qwen4exp, build_draft};
