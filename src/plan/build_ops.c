/* The ops that keep no state. What is checked here, a back end need not check again. */
#include "plan/builder.h"

static bool divides(int part, int whole)
{
    return part > 0 && whole % part == 0;
}

/* Emits an op whose one output is f32. */
static cria_value emit(cria_builder *b, cria_op op, bool fits, int64_t width)
{
    if (!cria_fits(b, op.kind, fits && cria_is_float(b, op.in[0]))) return 0;
    op.out[0] = cria_new_value(b, width, false);
    return cria_emit(b, op);
}

cria_value cria_embed(cria_builder *b, cria_value ids, const cria_tensor *table, float scale)
{
    if (!cria_fits(b, CRIA_OP_EMBED, table && cria_is_int(b, ids)) || !table) return 0;
    const cria_value y =
        cria_new_value(b, table->shape[0] * cria_width(b, ids), table->type->type == CRIA_I32);
    return cria_emit(
        b, (cria_op){.kind = CRIA_OP_EMBED, .in = {ids}, .out = {y}, .embed = {table, scale}});
}

cria_value cria_norm(cria_builder *b, cria_value x, cria_norm_op norm)
{
    const int width = cria_width(b, x);
    if (!norm.group) norm.group = width;
    if (!norm.weight_size) norm.weight_size = norm.group;
    return emit(b, (cria_op){.kind = CRIA_OP_NORM, .in = {x}, .norm = norm},
                divides(norm.group, norm.weight_size) && divides(norm.weight_size, width), width);
}

cria_value cria_linear(cria_builder *b, cria_value x, cria_matrix matrix)
{
    return cria_linear_grouped(b, x, matrix, 1);
}

cria_value cria_linear_grouped(cria_builder *b, cria_value x, cria_matrix matrix, int groups)
{
    const bool fits = matrix.tensor && (int64_t)matrix.columns * groups == cria_width(b, x) &&
                      (matrix.count == 1 || matrix.count == groups);
    return emit(b, (cria_op){.kind = CRIA_OP_LINEAR, .in = {x}, .linear = {{matrix}, groups}}, fits,
                (int64_t)matrix.rows * groups);
}

void cria_linear_many(cria_builder *b, cria_value x, const cria_matrix *matrices, int count,
                      cria_value *out)
{
    cria_op op = {.kind = CRIA_OP_LINEAR, .in = {x}, .linear.groups = 1};
    int used = 0;
    for (int i = 0; i < count; i++) {
        const cria_matrix *matrix = &matrices[i];
        out[i] = 0;
        if (!matrix->tensor) continue;
        const bool fits =
            used < CRIA_OP_OUTPUTS && matrix->columns == cria_width(b, x) && matrix->count == 1;
        if (!cria_fits(b, op.kind, fits)) continue;
        op.linear.matrix[used] = *matrix;
        op.out[used++] = out[i] = cria_new_value(b, matrix->rows, false);
    }
    if (cria_fits(b, op.kind, used && cria_is_float(b, x))) cria_emit(b, op);
}

cria_choice cria_route(cria_builder *b, cria_value logits, int used, cria_value ids,
                       cria_route_op route)
{
    const int experts = cria_width(b, logits);
    if (route.scale == 0) route.scale = 1;
    if (route.groups <= 1) route.groups = route.groups_used = 1;
    const int group = experts / route.groups;
    const bool groups_fit = divides(route.groups, experts) && route.groups_used <= route.groups &&
                            (route.groups == 1 || group >= 2);
    const bool ids_fit = !ids || (cria_is_int(b, ids) && cria_width(b, ids) == used);
    if (!cria_fits(b, CRIA_OP_ROUTE,
                   cria_is_float(b, logits) && groups_fit && ids_fit &&
                       used <= route.groups_used * group))
        return (cria_choice){0};
    cria_op op = {.kind = CRIA_OP_ROUTE, .in = {logits, ids}, .route = route};
    op.out[0] = cria_new_value(b, used, true);
    op.out[1] = cria_new_value(b, used, false);
    cria_emit(b, op);
    return (cria_choice){op.out[0], op.out[1]};
}

static bool ffn_fits(const cria_ffn_op *ffn, int width)
{
    const cria_matrix *gate = &ffn->gate, *up = &ffn->up, *down = &ffn->down;
    return gate->tensor && up->tensor && down->tensor && gate->columns == width &&
           up->columns == width && gate->rows == down->columns && up->rows == down->columns &&
           gate->count == down->count && up->count == down->count;
}

cria_value cria_ffn(cria_builder *b, cria_value x, cria_ffn_op ffn)
{
    return emit(b, (cria_op){.kind = CRIA_OP_FFN, .in = {x}, .ffn = ffn},
                ffn_fits(&ffn, cria_width(b, x)) && ffn.down.count == 1, ffn.down.rows);
}

cria_value cria_experts(cria_builder *b, cria_value x, cria_ffn_op ffn, cria_choice choice)
{
    const bool fits = ffn_fits(&ffn, cria_width(b, x)) && cria_is_int(b, choice.ids) &&
                      cria_is_float(b, choice.weights) &&
                      cria_width(b, choice.ids) == cria_width(b, choice.weights);
    return emit(b,
                (cria_op){.kind = CRIA_OP_FFN, .in = {x, choice.ids, choice.weights}, .ffn = ffn},
                fits, ffn.down.rows);
}

cria_value cria_rope(cria_builder *b, cria_value x, cria_rope_op rope)
{
    if (!rope.dims) return x;
    if (!rope.stride) rope.stride = 1;
    if (rope.magnitude == 0) rope.magnitude = 1;
    const bool fits = rope.frequency && divides(rope.head_size, cria_width(b, x)) &&
                      rope.dims > 0 && rope.dims % 2 == 0 && rope.offset >= 0 &&
                      rope.dims <= rope.head_size - rope.offset;
    return emit(b, (cria_op){.kind = CRIA_OP_ROPE, .in = {x}, .rope = rope}, fits,
                cria_width(b, x));
}

cria_value cria_sinkhorn(cria_builder *b, cria_value x, cria_sinkhorn_op sinkhorn)
{
    const bool fits = sinkhorn.size > 0 && sinkhorn.iterations > 0 &&
                      cria_width(b, x) == (int64_t)sinkhorn.size * sinkhorn.size;
    return emit(b, (cria_op){.kind = CRIA_OP_SINKHORN, .in = {x}, .sinkhorn = sinkhorn}, fits,
                cria_width(b, x));
}

cria_value cria_map(cria_builder *b, cria_value x, cria_map_op map)
{
    return emit(b, (cria_op){.kind = CRIA_OP_MAP, .in = {x}, .map = map}, true, cria_width(b, x));
}

cria_value cria_apply(cria_builder *b, cria_function function, cria_value x)
{
    return cria_map(b, x, (cria_map_op){.function = function, .before = 1, .after = 1});
}

cria_value cria_scale(cria_builder *b, cria_value x, float factor)
{
    return cria_map(b, x, (cria_map_op){.before = 1, .after = factor});
}

static cria_value binary(cria_builder *b, cria_op_kind kind, cria_value x, cria_value y, int repeat)
{
    return emit(b, (cria_op){.kind = kind, .in = {x, y}, .binary = {repeat}},
                cria_is_float(b, y) && divides(cria_width(b, y), cria_width(b, x)),
                cria_width(b, x));
}

static bool is_normed(const cria_plan *plan, cria_value x)
{
    const cria_op *writer = cria_op_writing(plan, x);
    return writer && writer->kind == CRIA_OP_NORM;
}

cria_value cria_add(cria_builder *b, cria_value x, cria_value y)
{
    const cria_value sum = binary(b, CRIA_OP_ADD, x, y, 1);
    cria_value_info *values = b->plan->values;
    if (sum && (is_normed(b->plan, x) || is_normed(b->plan, y)))
        values[sum].may_be_huge = values[x].may_be_huge = values[y].may_be_huge = true;
    return sum;
}

cria_value cria_multiply(cria_builder *b, cria_value x, cria_value y)
{
    return binary(b, CRIA_OP_MULTIPLY, x, y, 1);
}

cria_value cria_multiply_pieces(cria_builder *b, cria_value x, cria_value y)
{
    return binary(b, CRIA_OP_MULTIPLY, x, y, cria_width(b, x) / cria_width(b, y));
}

cria_value cria_mix(cria_builder *b, cria_value x, cria_value coefficients, cria_mix_op mix)
{
    const bool fits = divides(mix.inputs, cria_width(b, x)) && cria_is_float(b, coefficients) &&
                      cria_width(b, coefficients) == (int64_t)mix.inputs * mix.outputs;
    return emit(b, (cria_op){.kind = CRIA_OP_MIX, .in = {x, coefficients}, .mix = mix}, fits,
                fits ? (int64_t)(cria_width(b, x) / mix.inputs) * mix.outputs : 0);
}

cria_value cria_join(cria_builder *b, const cria_value *values, int count, int pieces)
{
    cria_op op = {.kind = CRIA_OP_JOIN, .pieces = pieces};
    bool fits = count <= CRIA_OP_INPUTS;
    int64_t width = 0;
    for (int i = 0; fits && i < count; i++) {
        fits = cria_is_float(b, values[i]) && divides(pieces, cria_width(b, values[i]));
        op.in[i] = values[i];
        width += cria_width(b, values[i]);
    }
    return emit(b, op, fits, width);
}

void cria_split(cria_builder *b, cria_value x, int pieces, int width, cria_value out[2])
{
    const int whole = cria_width(b, x);
    out[0] = out[1] = 0;
    if (!cria_fits(b, CRIA_OP_SPLIT,
                   cria_is_float(b, x) && divides(pieces, whole) && width < whole / pieces))
        return;
    out[0] = cria_new_value(b, (int64_t)pieces * width, false);
    out[1] = cria_new_value(b, whole - (int64_t)pieces * width, false);
    cria_emit(
        b, (cria_op){.kind = CRIA_OP_SPLIT, .in = {x}, .out = {out[0], out[1]}, .pieces = pieces});
}

cria_value cria_dot(cria_builder *b, cria_value x, cria_value y, int pieces)
{
    const bool fits = cria_is_float(b, y) && cria_width(b, x) == cria_width(b, y) &&
                      divides(pieces, cria_width(b, x));
    return emit(b, (cria_op){.kind = CRIA_OP_DOT, .in = {x, y}, .pieces = pieces}, fits, pieces);
}
