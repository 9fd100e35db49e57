/* The cases. Sizes are chosen to leave every tile, unit, run, query tile and segment part full. */
#include "workshop/selftest/cases.h"

static void functions(cria_trial *t)
{
    const cria_value x = cria_trial_input(t, 71, 6),
                     positive = cria_apply(t->b, CRIA_FN_EXP, INPUT(71));
    for (cria_function f = CRIA_FN_IDENTITY; f <= CRIA_FN_SWISH; f++) {
        const bool wants_positive = f == CRIA_FN_SQRT || f == CRIA_FN_RECIPROCAL;
        CHECK(cria_map(t->b, wants_positive ? positive : x, (cria_map_op){f, 1.25f, 0.75f, 0.01f}));
    }
}

static void streams(cria_trial *t)
{
    cria_builder *b = t->b;
    const cria_value x = INPUT(3 * 35), small = INPUT(9);
    cria_value halves[2];
    CHECK(cria_add(b, x, cria_slice(b, INPUT(40), 3, 35)));
    CHECK(cria_multiply(b, x, cria_constant(b, cria_trial_floats(t, 5, -1, 1), 5)));
    CHECK(cria_multiply_pieces(b, x, INPUT(7)));
    CHECK(cria_mix(b, x, INPUT(6), (cria_mix_op){3, 2}));
    CHECK(cria_mix(b, x, INPUT(6), (cria_mix_op){3, 2, true}));
    CHECK(cria_join(b, (cria_value[]){x, small, x}, 3, 3));
    cria_split(b, x, 5, 8, halves);
    CHECK(halves[0]);
    CHECK(halves[1]);
    CHECK(cria_dot(b, INPUT(3 * 70), INPUT(3 * 70), 3));
    CHECK(cria_sinkhorn(b, cria_scale(b, small, 3), (cria_sinkhorn_op){3, 5, 1e-2f}));
}

static void norms(cria_trial *t)
{
    const float *weight = cria_trial_floats(t, 600, 0.5f, 2),
                *bias = cria_trial_floats(t, 600, -1, 1);
    const cria_value x =
        cria_map(t->b, INPUT(600), (cria_map_op){.before = 1, .after = 1, .offset = 0.3f});
    CHECK(cria_norm(t->b, x, (cria_norm_op){CRIA_NORM_RMS, 600, 600, 1e-2f, weight}));
    CHECK(cria_norm(t->b, x, (cria_norm_op){CRIA_NORM_L2, 25, 25, 1e-2f}));
    CHECK(cria_norm(t->b, x, (cria_norm_op){CRIA_NORM_LAYER, 75, 150, 1e-2f, weight, bias}));
}

static void rope(cria_trial *t)
{
    /* The first turns as far in one position as an ordinary pair does in a million. */
    static const double frequency[] = {1e6 + 0.1, 1, 0.31, 0.1, 0.031, 1e-3, 1e-5};
    const cria_value x = INPUT(3 * 23);
    CHECK(cria_rope(t->b, x, (cria_rope_op){23, 0, 14, 1, false, false, 1.1f, frequency}));
    CHECK(cria_rope(t->b, x, (cria_rope_op){23, 9, 14, 4, true, true, 1, frequency}));
}

static void check_choice(cria_trial *t, cria_choice choice, int experts)
{
    CHECK(cria_embed(t->b, choice.ids, cria_trial_tensor(t, CRIA_F32, 2, experts), 1));
    CHECK(choice.weights);
}

static void routers(cria_trial *t)
{
    enum { EXPERTS = 300 };
    cria_builder *b = t->b;
    const cria_value x = cria_trial_input(t, EXPERTS, 3),
                     tied = cria_apply(b, CRIA_FN_RELU, cria_slice(b, x, 1, 6));
    const float *bias = cria_trial_floats(t, EXPERTS, -0.2f, 0.2f),
                *scales = cria_trial_floats(t, EXPERTS, 0.5f, 2);
    const cria_value ids = cria_embed(b, CRIA_VALUE_TOKEN,
                                      cria_trial_tensor(t, CRIA_I32, 3, CRIA_TRIAL_VOCABULARY), 1);
    const cria_route_op ways[] = {
        {CRIA_ROUTER_SOFTMAX, .expert_scale = scales},
        {CRIA_ROUTER_SIGMOID, bias, 6, 2, false, true, 2.5f},
        {CRIA_ROUTER_SOFTMAX, NULL, 4, 1, true},
        {CRIA_ROUTER_SOFTMAX_AFTER},
    };
    for (size_t i = 0; i < CRIA_COUNT(ways); i++)
        check_choice(t, cria_route(b, x, 7, 0, ways[i]), EXPERTS);
    check_choice(t, cria_route(b, tied, 4, 0, ways[3]), EXPERTS);
    check_choice(
        t, cria_route(b, x, 3, ids, (cria_route_op){CRIA_ROUTER_SQRT_SOFTPLUS, .normalise = true}),
        EXPERTS);
}

/* Rows that take a group of threads several turns, or many groups. */
static void wide_rows(cria_trial *t)
{
    enum { WIDTH = 16640 };
    cria_builder *b = t->b;
    const float *weight = cria_trial_floats(t, WIDTH, 0.5f, 2);
    double *frequency = cria_builder_alloc(b, 520, sizeof *frequency);
    const cria_value x = INPUT(WIDTH), y = cria_add(b, x, cria_apply(b, CRIA_FN_SILU, x));
    for (int i = 0; frequency && i < 520; i++) frequency[i] = 1.0 / (i + 1);
    CHECK(
        cria_norm(b, y, (cria_norm_op){CRIA_NORM_LAYER, WIDTH / 2, WIDTH, 1e-2f, weight, weight}));
    CHECK(cria_norm(b, y, (cria_norm_op){CRIA_NORM_RMS, 128, 128, 1e-2f, weight}));
    CHECK(cria_norm(b, y, (cria_norm_op){CRIA_NORM_RMS, 256, 256, 1e-2f}));
    CHECK(cria_norm(b, y, (cria_norm_op){CRIA_NORM_L2, 320, 320, 1e-2f}));
    CHECK(cria_dot(b, x, y, 2));
    CHECK(cria_mix(b, x, INPUT(5), (cria_mix_op){5, 1}));
    CHECK(cria_rope(b, x, (cria_rope_op){128, 0, 128, 1, false, false, 1, frequency}));
    CHECK(cria_rope(b, x, (cria_rope_op){1280, 2, 1040, 1, true, false, 1, frequency}));
    CHECK(cria_sinkhorn(b, INPUT(13 * 13), (cria_sinkhorn_op){13, 3, 1e-2f}));
    for (int taps = 2; taps <= 6; taps += 4)
        CHECK(cria_convolve(b, cria_slice(b, x, taps, 1100),
                            (cria_convolution_op){taps, 1, CRIA_FN_SILU, weight}));
    check_choice(t, cria_route(b, INPUT(1100), 40, 0, (cria_route_op){CRIA_ROUTER_SOFTMAX_AFTER}),
                 1100);
    check_choice(t, cria_route(b, INPUT(2048), 32, 0, (cria_route_op){CRIA_ROUTER_SIGMOID}), 2048);
}

/* Routers that meet NaN or nothing but ties, the sizes of Sinkhorn's that fit a subgroup or just do
 * not, and angles that are zero, negative or too small for a float. */
static void extreme_rows(cria_trial *t)
{
    static const double frequency[] = {0, -0.7, 1e-30, 3e-42, 0x1.921fb54442d18p0};
    if (t->gentle) return;
    cria_builder *b = t->b;
    const cria_value x = INPUT(300);
    const cria_value spoiled = cria_apply(
        b, CRIA_FN_SQRT, cria_map(b, x, (cria_map_op){.before = 1, .after = 1, .offset = 0.9f}));
    const cria_route_op plain = {CRIA_ROUTER_SIGMOID}, grouped = {CRIA_ROUTER_SIGMOID, NULL, 30, 9};
    check_choice(t, cria_route(b, spoiled, 8, 0, plain), 300);
    check_choice(t, cria_route(b, spoiled, 8, 0, grouped), 300);
    check_choice(t, cria_route(b, cria_scale(b, x, 1e-20f), 5, 0, plain), 300);
    CHECK(cria_sinkhorn(b, cria_trial_input(t, 4 * 4, 9), (cria_sinkhorn_op){4, 20, 1e-6f}));
    CHECK(cria_sinkhorn(b, cria_slice(b, spoiled, 0, 5 * 5), (cria_sinkhorn_op){5, 1, 1e-6f}));
    CHECK(cria_rope(b, x, (cria_rope_op){10, 0, 10, 1, false, false, 0.9f, frequency}));
}

static cria_source remember(cria_trial *t, int parts, int key_size, int value_size,
                            cria_state_info info)
{
    info.parts = parts;
    cria_source source = {cria_remember(t->b, cria_trial_rows(t, parts * key_size), info),
                          .window = info.horizon};
    info.format = CRIA_ROWS_VALUE;
    source.values = value_size ? cria_remember(t->b, cria_trial_rows(t, parts * value_size), info)
                               : source.keys;
    return source;
}

static void cache(cria_trial *t)
{
    const cria_attention_op op = {{remember(t, 2, 64, 32, (cria_state_info){0})}, 6, 32, 0.5f};
    CHECK(cria_attention(t->b, INPUT(6 * 64), op, 0, 0));
}

/* Attention may do the multiplication after it, unless something else reads its result. */
static void gated_attention(cria_trial *t)
{
    const cria_attention_op op = {{remember(t, 2, 16, 40, (cria_state_info){0})}, 4, 40, 1};
    static const int widths[] = {4 * 40, 4, 4, 8};
    for (size_t i = 0; i < CRIA_COUNT(widths); i++) {
        const cria_value gate = INPUT(widths[i]);
        const cria_value y = cria_attention(t->b, INPUT(4 * 16), op, 0, 0);
        CHECK(cria_multiply_pieces(t->b, y, gate));
        if (i == 2) CHECK(y);
    }
}

static void attention(cria_trial *t)
{
    const cria_attention_op whole = {{remember(t, 1, 21, 19, (cria_state_info){0})}, 3, 19, 1};
    cria_attention_op windowed = {
        {remember(t, 2, 10, 7, (cria_state_info){.horizon = 37})}, 2, 7, 1};
    windowed.sinks = cria_trial_floats(t, 2, -1, 3);
    CHECK(cria_attention(t->b, INPUT(3 * 21), whole, 0, 0));
    CHECK(cria_attention(t->b, INPUT(2 * 10), windowed, 0, 0));
}

static void latent_attention(cria_trial *t)
{
    const cria_attention_op op = {{remember(t, 1, 150, 0, (cria_state_info){0})}, 19, 133, 0.3f};
    CHECK(cria_attention(t->b, INPUT(19 * 150), op, 0, 0));
}

static void check_heads(cria_trial *t, int heads, int parts, int key_size, int value_size,
                        int window)
{
    const bool latent = key_size > 512;
    cria_attention_op op = {{remember(t, parts, key_size, latent ? 0 : value_size,
                                      (cria_state_info){.horizon = window})},
                            heads,
                            value_size,
                            0.4f};
    if (window) op.sinks = cria_trial_floats(t, heads, -1, 3);
    CHECK(cria_attention(t->b, INPUT(heads * key_size), op, 0, 0));
}

/* The sizes of real models, for which a device may have kernels of their own. */
static void head_sizes(cria_trial *t)
{
    check_heads(t, 6, 2, 64, 64, 130);
    check_heads(t, 7, 1, 128, 128, 0);
    check_heads(t, 1, 1, 96, 80, 0);
    check_heads(t, 3, 1, 256, 256, 0);
    check_heads(t, 3, 1, 576, 512, 0);
}

/* Over 32 segments, with more heads than any tile of queries has. */
static void long_context(cria_trial *t)
{
    check_heads(t, 2, 1, 8, 40, 0);
    check_heads(t, 7, 1, 8, 8, 0);
    check_heads(t, 67, 1, 8, 8, 300);
}

/* Rows of NaN that only some tokens of a tile see, and queries that f16 cannot hold. */
static void extreme_attention(cria_trial *t)
{
    if (t->gentle) return;
    const cria_value x = INPUT(2 * 40),
                     sometimes_nan =
                         cria_map(t->b,
                                  cria_map(t->b, INPUT(1),
                                           (cria_map_op){.before = 1, .after = 1, .offset = 0.8f}),
                                  (cria_map_op){CRIA_FN_SQRT, 1, 1});
    const cria_state spoiled = cria_remember(t->b, cria_multiply_pieces(t->b, x, sometimes_nan),
                                             (cria_state_info){.parts = 2, .horizon = 5});
    const cria_state tiny =
        cria_remember(t->b, cria_scale(t->b, x, 1e-5f), (cria_state_info){.parts = 2});
    const cria_state plain = cria_remember(t->b, x, (cria_state_info){.parts = 2});
    CHECK(cria_attention(t->b, x, (cria_attention_op){{{spoiled, spoiled, 5}}, 2, 40, 0.3f}, 0, 0));
    CHECK(cria_attention(t->b, cria_trial_input(t, 2 * 40, 2e5f),
                         (cria_attention_op){{{tiny, plain}}, 2, 40, -0.5f}, 0, 0));
}

/* Scores that are all 0 tie, and so do those of a token that comes again. */
static cria_value pick_rows(cria_trial *t, int stride, int count, bool expand)
{
    const cria_state keys = cria_remember(
        t->b, INPUT(12), (cria_state_info){.format = CRIA_ROWS_INDEX, .stride = stride});
    const cria_value queries = INPUT(3 * 12);
    return cria_select(t->b, queries, expand ? 0 : INPUT(3),
                       (cria_select_op){keys, 3, count, expand});
}

static void sparse_attention(cria_trial *t)
{
    cria_attention_op op = {{remember(t, 1, 20, 0, (cria_state_info){0})}, 3, 20, 1};
    const cria_value queries = INPUT(3 * 20);
    CHECK(cria_attention(t->b, queries, op, pick_rows(t, 1, 131, false), 0));
    CHECK(cria_attention(t->b, queries, op, pick_rows(t, 4, 5, true), 0));
    op.source[0] = remember(t, 1, 20, 0, (cria_state_info){.horizon = 9});
    op.source[1] = remember(t, 1, 20, 0, (cria_state_info){.stride = 4});
    CHECK(cria_attention(t->b, queries, op, 0, pick_rows(t, 4, 6, false)));
    op.source[1] = remember(t, 1, 20, 0, (cria_state_info){.stride = 64});
    CHECK(cria_attention(t->b, queries, op, 0, 0));
}

/* As above in sizes that matrix units take, with a token that sees no row at all, and an indexer
 * with more heads than a device may take at once. */
static void wide_sparse_attention(cria_trial *t)
{
    const cria_state keys =
        cria_remember(t->b, INPUT(136), (cria_state_info){.format = CRIA_ROWS_INDEX, .stride = 4});
    const cria_value queries = INPUT(3 * 32),
                     picked = cria_select(t->b, INPUT(35 * 136), INPUT(35),
                                          (cria_select_op){keys, 35, 33, true});
    cria_attention_op op = {{remember(t, 1, 32, 0, (cria_state_info){0})}, 3, 32, 1};
    CHECK(cria_attention(t->b, queries, op, picked, 0));
    op.source[0] = remember(t, 1, 32, 0, (cria_state_info){.stride = 128});
    CHECK(cria_attention(t->b, queries, op, 0, 0));
    op.source[1] = remember(t, 1, 32, 0, (cria_state_info){.horizon = 9});
    CHECK(cria_attention(t->b, queries, op, 0, 0));
}

static void compress(cria_trial *t)
{
    const float *bias = cria_trial_floats(t, 4 * 70, -1, 1);
    const cria_value x = INPUT(70), scores = cria_trial_input(t, 70, 4);
    CHECK(cria_compress(t->b, x, scores,
                        (cria_compress_op){.ratio = 4, .overlap = true, .bias = bias}));
    CHECK(cria_compress(t->b, x, scores, (cria_compress_op){.ratio = 2, .bias = bias}));
    CHECK(cria_compress(t->b, x, 0, (cria_compress_op){.ratio = 8}));
}

static void convolution(cria_trial *t)
{
    const float *weight = cria_trial_floats(t, 4 * 70, -1, 1);
    CHECK(cria_convolve(t->b, INPUT(70), (cria_convolution_op){4, 1, CRIA_FN_SILU, weight}));
    CHECK(cria_convolve(t->b, INPUT(70), (cria_convolution_op){4, 7, CRIA_FN_IDENTITY, weight}));
}

static void check_delta(cria_trial *t, cria_delta_op op, int decays)
{
    const int keys = op.key_heads * op.key_size, values = op.heads * op.value_size;
    const int widths[CRIA_DELTA_INPUTS] = {keys, keys, values, op.heads, decays, values};
    cria_value in[CRIA_DELTA_INPUTS];
    for (int i = 0; i < CRIA_DELTA_INPUTS; i++) in[i] = INPUT(widths[i]);
    op.decay_bias = cria_trial_floats(t, decays, -3, 0);
    op.decay_rate = cria_trial_floats(t, decays, 0.5f, 2);
    op.decay_scale = cria_trial_floats(t, decays, -2, -0.2f);
    op.norm = cria_trial_floats(t, op.value_size, 0.5f, 1.5f);
    op.epsilon = 1e-3f;
    CHECK(cria_delta(t->b, in, op));
}

static void delta_net(cria_trial *t)
{
    check_delta(t, (cria_delta_op){4, 2, 18, 70, CRIA_FN_SOFTPLUS, CRIA_FN_SILU}, 4);
    check_delta(t, (cria_delta_op){2, 2, 18, 5, CRIA_FN_SIGMOID, CRIA_FN_SIGMOID}, 2 * 18);
}

static void wide_delta_net(cria_trial *t)
{
    check_delta(t, (cria_delta_op){1, 1, 128, 128, CRIA_FN_SOFTPLUS, CRIA_FN_SILU}, 1);
    check_delta(t, (cria_delta_op){2, 1, 128, 32, CRIA_FN_SIGMOID, CRIA_FN_SIGMOID}, 2 * 128);
    check_delta(t, (cria_delta_op){1, 1, 512, 131, CRIA_FN_SOFTPLUS, CRIA_FN_SILU}, 512);
    check_delta(t, (cria_delta_op){1, 1, 5, 291, CRIA_FN_SOFTPLUS, CRIA_FN_SILU}, 1);
}

static void ngram(cria_trial *t)
{
    static const uint64_t multiplier[] = {0x9e3779b97f4a7c15, 0x2545f4914f6cdd1d, 0x1234567890abd};
    static const uint64_t size[] = {53, 59, 61, 67}, offset[] = {0, 53, 112, 173};
    const cria_value few = cria_embed(t->b, CRIA_VALUE_TOKEN,
                                      cria_trial_tensor(t, CRIA_I32, 1, CRIA_TRIAL_VOCABULARY), 1);
    const cria_value rows =
        cria_ngram(t->b, few, (cria_ngram_op){3, 2, 4, multiplier, size, offset});
    CHECK(cria_embed(t->b, rows, cria_trial_tensor(t, CRIA_F32, 3, 240), 1));
}

#define FLOATS CRIA_FLOAT_TOLERANCE
#define CODES CRIA_CODE_TOLERANCE

const cria_case cria_cases[] = {
    {"functions", functions, 9, FLOATS},
    {"streams", streams, 70, FLOATS},
    {"norms", norms, 5, FLOATS},
    {"rope", rope, 70, FLOATS},
    {"routers", routers, 9, FLOATS},
    {"wide-rows", wide_rows, 7, FLOATS},
    {"extreme-rows", extreme_rows, 20, FLOATS},
    {"products", cria_case_products, 70, CODES},
    {"products-without-dot", cria_case_plain_products, 20, CODES, .plain_kernels = true},
    {"feed-forward", cria_case_feed_forward, 70, CODES},
    {"experts", cria_case_experts, 101, CODES},
    {"busy-experts", cria_case_busy_experts, 150, CODES},
    {"idle-experts", cria_case_idle_experts, 12, CODES},
    {"ram-experts", cria_case_ram_experts, 26, CODES},
    {"long-rows", cria_case_long_rows, 9, CODES},
    {"half-floats", cria_case_half_floats, 70, CODES},
    {"attention", attention, 270, FLOATS},
    {"gated-attention", gated_attention, 40, FLOATS, .past = 110},
    {"latent-attention", latent_attention, 40, FLOATS},
    {"sparse-attention", sparse_attention, 270, FLOATS},
    {"wide-sparse-attention", wide_sparse_attention, 70, FLOATS, .past = 100},
    {"head-sizes", head_sizes, 70, FLOATS, .past = 200},
    {"long-context", long_context, 18, FLOATS, .past = 4300},
    {"extreme-attention", extreme_attention, 70, FLOATS},
    {"compress", compress, 140, FLOATS},
    {"convolution", convolution, 70, FLOATS},
    {"delta-net", delta_net, 70, FLOATS},
    {"wide-delta-net", wide_delta_net, 20, FLOATS},
    {"ngram", ngram, 70, FLOATS},
    {"weights", cria_case_weights, 70, CODES, CRIA_CASE_WEIGHTS},
    {"cache", cache, 40, CODES, CRIA_CASE_CACHE},
    {0},
};
