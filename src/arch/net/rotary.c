/* Tables of rotary frequencies. */
#include "arch/net/layers.h"

#include <math.h>
#include <string.h>

#include "base/maths.h"

typedef struct cria_rotary_table {
    struct cria_rotary_table *next;
    int pairs;
    double frequency[];
} rotary_table;

static cria_rotary_scaling read_scaling(cria_net *net)
{
    const char *type = cria_key_string(net, "rope.scaling.type", "linear");
    if (strcmp(type, "linear") == 0) return CRIA_SCALING_LINEAR;
    if (strcmp(type, "yarn") == 0) return CRIA_SCALING_YARN;
    cria_require(net->builder, strcmp(type, "none") == 0,
                 "the key %s.rope.scaling.type is \"%.32s\"; use a model with none, linear or yarn",
                 net->architecture, type);
    return CRIA_SCALING_NONE;
}

/* rope_freqs is global. A few conversions repeat it in the first layer. */
static void read_divisors(cria_net *net, cria_rotary *rotary)
{
    const char *name = "rope_freqs|blk.0.rope_freqs";
    const int layer = net->builder->layer;
    cria_enter_layer(net, -1);
    if (cria_has_tensor(net, name)) {
        rotary->n_divisors = cria_tensor_axis(net, 0, name);
        cria_require(net->builder, rotary->n_divisors <= CRIA_MAX_HEAD_SIZE,
                     "the tensor rope_freqs has %d values, and the limit is %d" CRIA_REMEDY,
                     rotary->n_divisors, CRIA_MAX_HEAD_SIZE);
        rotary->divisors = cria_load_vector(net, rotary->n_divisors, name);
    }
    cria_enter_layer(net, layer);
}

/* attn_factor multiplies the usual magnitude. yarn_attn_factor replaces it, as transformers'
 * attention_factor does; but llama.cpp's converter also puts a multiplier there, which in
 * DeepSeek-R1-0528-Qwen3 is the one that cancels the usual magnitude. */
static void read_magnitude(cria_net *net, cria_rotary *rotary)
{
    const bool lengthens = rotary->scaling == CRIA_SCALING_YARN && rotary->factor > 1;
    const double usual = lengthens ? 1 + 0.1 * cria_log(rotary->factor) : 1;
    double whole = cria_key_positive(net, "rope.scaling.yarn_attn_factor", usual);
    if (fabs(whole * usual - 1) < 1e-6) whole = 1;
    rotary->magnitude = whole * cria_key_positive(net, "rope.scaling.attn_factor", 1);
    rotary->stated = cria_key(net, "rope.scaling.attn_factor|rope.scaling.yarn_attn_factor");
    if (rotary->stated) net->builder->plan->revision = 1;
}

cria_rotary cria_read_rotary(cria_net *net, int head_size)
{
    cria_rotary rotary = {.head_size = head_size};
    rotary.dims = cria_key_int(net, "rope.dimension_count", 0, CRIA_MAX_HEAD_SIZE, head_size);
    rotary.base = cria_key_positive(net, "rope.freq_base", 10000);
    read_divisors(net, &rotary);

    const char *factor = "rope.scaling.factor|rope.scale_linear";
    rotary.scaling = read_scaling(net);
    rotary.factor = cria_key_float(net, factor, 0) == 0 ? 1 : cria_key_positive(net, factor, 1);
    if (rotary.factor == 1) rotary.scaling = CRIA_SCALING_NONE;
    read_magnitude(net, &rotary);
    if (rotary.scaling == CRIA_SCALING_NONE) return rotary;

    rotary.original_context = cria_key_positive(net, "rope.scaling.original_context_length",
                                                net->builder->plan->trained_context);
    rotary.beta_fast = cria_key_positive(net, "rope.scaling.yarn_beta_fast", 32);
    rotary.beta_slow = cria_key_positive(net, "rope.scaling.yarn_beta_slow", 1);
    rotary.exact_edges = !cria_key_flag(net, "rope.scaling.yarn_truncate", true);
    return rotary;
}

/* The pair that turns `turns` times over the original context. */
static double yarn_edge(const cria_rotary *rotary, double turns)
{
    return rotary->dims * cria_log(rotary->original_context / (2 * M_PI * turns)) /
           (2 * cria_log(rotary->base));
}

/* 0 for the fast pairs, which keep their frequency, and 1 for the slow ones, which are stretched.
 */
static double yarn_ramp(const cria_rotary *rotary, int pair)
{
    double low = yarn_edge(rotary, rotary->beta_fast), high = yarn_edge(rotary, rotary->beta_slow);
    if (!rotary->exact_edges) {
        low = floor(low);
        high = ceil(high);
    }
    low = CRIA_MAX(low, 0);
    high = CRIA_MIN(high, rotary->dims - 1);
    const double ramp = (pair - low) / CRIA_MAX(high - low, 0.001);
    return CRIA_MIN(CRIA_MAX(ramp, 0), 1);
}

static double frequency_of(const cria_rotary *rotary, int pair)
{
    double frequency = cria_pow(rotary->base, -2.0 * pair / rotary->dims);
    if (rotary->divisors) frequency /= rotary->divisors[pair];
    if (rotary->scaling == CRIA_SCALING_NONE) return frequency;
    const double stretched = rotary->scaling == CRIA_SCALING_YARN ? yarn_ramp(rotary, pair) : 1;
    return frequency * (1 - stretched + stretched / rotary->factor);
}

static bool table_is(const rotary_table *table, const cria_rotary *rotary)
{
    if (table->pairs != rotary->dims / 2) return false;
    for (int pair = 0; pair < table->pairs; pair++)
        if (table->frequency[pair] != frequency_of(rotary, pair)) return false;
    return true;
}

static const double *find_table(cria_net *net, const cria_rotary *rotary)
{
    for (const rotary_table *table = net->rotary_tables; table; table = table->next)
        if (table_is(table, rotary)) return table->frequency;

    const int pairs = rotary->dims / 2;
    rotary_table *table =
        cria_builder_alloc(net->builder, 1, sizeof *table + (size_t)pairs * sizeof(double));
    if (!table) return NULL;
    table->next = net->rotary_tables;
    table->pairs = pairs;
    net->rotary_tables = table;
    for (int pair = 0; pair < pairs; pair++) {
        /* The bound keeps every angle of the longest context inside cria_sincos's domain. */
        const double frequency = table->frequency[pair] = frequency_of(rotary, pair);
        cria_require(net->builder, fabs(frequency) <= 8,
                     "the rope keys give pair %d the frequency %g, and the limit is 8" CRIA_REMEDY,
                     pair, frequency);
    }
    return table->frequency;
}

cria_rope_op cria_make_rope(cria_net *net, cria_rotary rotary)
{
    cria_builder *b = net->builder;
    cria_require(b, rotary.dims >= 0 && rotary.dims % 2 == 0 && rotary.dims <= rotary.head_size,
                 "rope cannot turn %d of a head's %d dimensions" CRIA_REMEDY, rotary.dims,
                 rotary.head_size);
    if (!cria_require(b, !rotary.divisors || rotary.n_divisors >= rotary.dims / 2,
                      "the tensor rope_freqs has %d values, and %d are needed" CRIA_REMEDY,
                      rotary.n_divisors, rotary.dims / 2))
        return (cria_rope_op){0};
    return (cria_rope_op){
        .head_size = rotary.head_size,
        .offset = rotary.offset,
        .dims = rotary.dims,
        .stride = 1,
        .adjacent = rotary.adjacent,
        .magnitude = (float)rotary.magnitude,
        .frequency = find_table(net, &rotary),
    };
}
