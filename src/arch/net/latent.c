/* DeepSeek's multi-head latent attention, and the indexer that makes it sparse. */
#include "arch/net/layers.h"

#include <math.h>

#include "base/maths.h"

enum { QUERY, ROW, INDEX_KEY, INDEX_WEIGHTS, PROJECTIONS };

cria_latent_layer cria_read_latent(cria_net *net)
{
    cria_latent_layer layer = {0};
    layer.heads = cria_key_size(net, "attention.head_count", CRIA_MAX_HEADS);
    layer.rank = cria_key_size(net, "attention.kv_lora_rank", CRIA_MAX_HEAD_SIZE);
    /* Where the _mla keys exist, the plain ones describe the row rather than a head. */
    layer.key_size =
        cria_key_size(net, "attention.key_length_mla|attention.key_length", CRIA_MAX_HEAD_SIZE);
    layer.value_size =
        cria_key_size(net, "attention.value_length_mla|attention.value_length", CRIA_MAX_HEAD_SIZE);

    cria_rotary rotary = cria_read_rotary(net, layer.key_size);
    rotary.head_size = rotary.dims =
        cria_key_int(net, "rope.dimension_count", 2, layer.key_size - 1, CRIA_REQUIRED);
    rotary.adjacent = true;

    /* DeepSeek's YaRN sharpens the whole logit instead of lengthening the rotary part. */
    const double multiplier = cria_key_float(net, "rope.scaling.yarn_log_multiplier", 0);
    double mscale = 1;
    if (rotary.scaling == CRIA_SCALING_YARN && rotary.factor > 1 && multiplier != 0) {
        mscale += multiplier * cria_log(rotary.factor);
        if (!rotary.stated) rotary.magnitude = 1;
    }
    layer.scale = (float)(mscale * mscale / sqrt(layer.key_size));
    layer.rope = cria_make_rope(net, rotary);
    return layer;
}

/* A stack's transposes, as a new tensor in the plan's memory. Quantized weights become f16. */
static cria_matrix transpose(cria_builder *b, cria_matrix source)
{
    if (b->status != CRIA_OK) return (cria_matrix){0};
    const cria_tensor *from = source.tensor;
    const bool exact = from->type->type == CRIA_F32 || from->type->type == CRIA_BF16;
    const cria_type_info *type = exact ? from->type : cria_type_find(CRIA_F16);
    const size_t rows = (size_t)source.rows, columns = (size_t)source.columns;
    const size_t size = cria_type_size(type, rows * columns * (size_t)source.count);

    float *row = cria_builder_alloc(b, columns, sizeof *row);
    const size_t row_size = cria_type_size(from->type, columns);
    uint8_t *stored = cria_builder_alloc(b, rows, row_size);
    uint8_t *data = cria_builder_alloc(b, size, 1);
    if (!row || !stored || !data) return (cria_matrix){0};

    for (size_t i = 0; i < (size_t)source.count; i++) {
        const size_t first = (size_t)source.first_row + i * (size_t)source.step;
        b->status = cria_tensor_read(from, first * columns, rows * columns, stored, b->err);
        if (b->status != CRIA_OK) return (cria_matrix){0};
        for (size_t r = 0; r < rows; r++) {
            cria_decode(from->type, stored + r * row_size, row, columns);
            for (size_t c = 0; c < columns; c++)
                type->encode(&row[c], data + cria_type_size(type, (i * columns + c) * rows + r), 1);
        }
    }
    cria_matrix result =
        cria_make_stack(b, from->name, type, source.rows, source.columns, source.count, data);
    result.scale = source.scale;
    return result;
}

/* Per head: `key` takes a query's plain part to the latent space, and `value` brings a result back.
 * Older files have only attn_kv_b, whose key part goes the other way. */
static void load_absorbed(cria_net *net, const cria_latent_layer *layer, cria_matrix *key,
                          cria_matrix *value)
{
    const int plain = layer->key_size - layer->rope.dims;
    if (cria_has_tensor(net, "attn_k_b") || !cria_has_tensor(net, "attn_kv_b")) {
        *key = cria_load_stack(net, plain, layer->rank, layer->heads, "attn_k_b");
        *value = cria_load_stack(net, layer->rank, layer->value_size, layer->heads, "attn_v_b");
        cria_skip(net, "attn_kv_b");
        return;
    }
    const cria_matrix both =
        cria_load_stack(net, layer->rank, plain + layer->value_size, layer->heads, "attn_kv_b");
    *key = transpose(net->builder, cria_matrix_rows(net->builder, both, 0, plain));
    *value = cria_matrix_rows(net->builder, both, plain, layer->value_size);
}

/* The paper's positive factor on the scores is left out, since it changes no ranking. */
static cria_value select_rows(cria_net *net, const cria_latent_layer *layer, cria_value query,
                              const cria_value projected[PROJECTIONS])
{
    cria_builder *b = net->builder;
    const int size = cria_width(b, projected[INDEX_KEY]);
    cria_rope_op rope = layer->rope;
    rope.head_size = size;
    rope.adjacent = layer->index_adjacent;

    cria_norm_op norm = {.kind = CRIA_NORM_LAYER, .epsilon = 1e-6f};
    norm.weight = cria_load_vector(net, size, "indexer.k_norm");
    norm.bias = cria_load_vector(net, size, "indexer.k_norm.bias");
    const cria_value key = cria_rope(b, cria_norm(b, projected[INDEX_KEY], norm), rope);

    cria_select_op select = {.heads = cria_width(b, projected[INDEX_WEIGHTS])};
    select.keys = cria_remember(b, key, (cria_state_info){.format = CRIA_ROWS_INDEX});
    select.count = cria_key_size(net, "attention.indexer.top_k", CRIA_MAX_WIDTH);
    const cria_value queries = cria_project(net, query, select.heads * size, "indexer.attn_q_b");
    return cria_select(b, cria_rope(b, queries, rope), projected[INDEX_WEIGHTS], select);
}

/* The width of the query's low-rank step, or 0 for a model with a direct attn_q. */
static int query_rank(cria_net *net)
{
    if (!cria_has_tensor(net, "attn_q_a")) return 0;
    const int stated = cria_key_int(net, "attention.q_lora_rank", 0, CRIA_MAX_WIDTH, 0);
    return stated ? stated : cria_tensor_axis(net, 1, "attn_q_a");
}

static void project(cria_net *net, cria_value x, const cria_latent_layer *layer,
                    cria_value out[PROJECTIONS])
{
    const int rank = query_rank(net);
    cria_part parts[PROJECTIONS] = {[ROW] = {"attn_kv_a_mqa", layer->rank + layer->rope.dims}};
    parts[QUERY] = rank ? (cria_part){"attn_q_a", rank}
                        : (cria_part){"attn_q", layer->heads * layer->key_size};
    if (layer->indexes) {
        const int size = cria_key_size(net, "attention.indexer.key_length", CRIA_MAX_HEAD_SIZE);
        const int heads = cria_key_size(net, "attention.indexer.head_count", CRIA_MAX_HEADS);
        parts[INDEX_KEY] = (cria_part){"indexer.attn_k", size};
        parts[INDEX_WEIGHTS] = (cria_part){"indexer.proj", heads};
    }
    cria_project_parts(net, x, parts, layer->indexes ? PROJECTIONS : INDEX_KEY, NULL, out);
}

static cria_state remember_row(cria_net *net, cria_value row, const cria_latent_layer *layer)
{
    cria_builder *b = net->builder;
    cria_value parts[2];
    parts[0] = cria_rms(net, cria_slice(b, row, 0, layer->rank), "attn_kv_a_norm");
    parts[1] = cria_rope(b, cria_slice(b, row, layer->rank, layer->rope.dims), layer->rope);
    return cria_remember(b, cria_join(b, parts, 2, 1), (cria_state_info){.format = CRIA_ROWS_KEY});
}

cria_value cria_latent_attention(cria_net *net, cria_value x, cria_latent_layer *layer)
{
    cria_builder *b = net->builder;
    cria_value projected[PROJECTIONS];
    project(net, x, layer, projected);
    const cria_state rows = remember_row(net, projected[ROW], layer);

    const bool low_rank = query_rank(net) != 0;
    cria_value q = projected[QUERY];
    if (low_rank) q = cria_rms(net, q, "attn_q_a_norm");
    if (layer->indexes) layer->selection = select_rows(net, layer, q, projected);
    if (low_rank) q = cria_project(net, q, layer->heads * layer->key_size, "attn_q_b");

    cria_matrix to_latent, from_latent;
    load_absorbed(net, layer, &to_latent, &from_latent);
    cria_value parts[2];
    cria_split(b, q, layer->heads, layer->key_size - layer->rope.dims, parts);
    parts[0] = cria_linear_grouped(b, parts[0], to_latent, layer->heads);
    parts[1] = cria_rope(b, parts[1], layer->rope);
    q = cria_join(b, parts, 2, layer->heads);

    const cria_attention_op attention = {.source = {{.keys = rows, .values = rows}},
                                         .heads = layer->heads,
                                         .value_size = layer->rank,
                                         .scale = layer->scale};
    const cria_value latent = cria_attention(b, q, attention, layer->selection, 0);
    return cria_linear_grouped(b, latent, from_latent, layer->heads);
}
