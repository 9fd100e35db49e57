#include "place/cut/share.h"

#include <string.h>

/* Rows go in whole tiles: the largest that keep the shares fair, or else the smallest that a kernel
 * has. Units that are too few even for that are heads, or a tiny matrix's rows. */
enum { LARGEST_TILE = 128, FAIR_TILES = 32, SMALLEST_TILE = 16, FEWEST_TILES = 8 };

/* The first of rank `rank`'s units, when `ranks` divide them. Each gets at least one. */
static int divide(const double *weights, int ranks, int rank, int units)
{
    int tile = LARGEST_TILE, first = 0;
    while (tile > SMALLEST_TILE && units < tile * FAIR_TILES * ranks) tile /= 2;
    if (units < tile * FEWEST_TILES * ranks) tile = 1;
    double total = 0, before = 0;
    for (int r = 0; r < ranks; r++) total += weights[r];
    for (int r = 1; r <= rank; r++) {
        before += weights[r - 1];
        const int fair = (int)(before / total * units / tile + 0.5);
        first = CRIA_MIN(CRIA_MAX(fair, first + 1), units / tile - (ranks - r));
    }
    return rank == ranks ? units : first * tile;
}

/* Blocks go to runs of ranks that are as even as can be. */
static int block_of(const cria_share *s, int blocks, int rank)
{
    return rank * blocks / s->ranks;
}

static int bound(const cria_share *s, cria_cut cut, int rank)
{
    if (rank == s->ranks) return cut.units;
    const int blocks = CRIA_MAX(cut.blocks, 1), block = block_of(s, blocks, rank);
    const int first = CRIA_CEIL_DIV(block * s->ranks, blocks),
              end = CRIA_CEIL_DIV((block + 1) * s->ranks, blocks), each = cut.units / blocks;
    return block * each + divide(s->weights + first, end - first, rank - first, each);
}

cria_range cria_share_range(const cria_share *s, cria_cut cut, int width)
{
    const int unit = width / cut.runs / cut.units;
    if (cut.units < s->ranks) return (cria_range){block_of(s, cut.units, s->rank) * unit, unit};
    const int first = bound(s, cut, s->rank);
    return (cria_range){first * unit, (bound(s, cut, s->rank + 1) - first) * unit};
}

int cria_share_width(const cria_share *s, cria_cut cut, int width)
{
    return cut.runs * cria_share_range(s, cut, width).count;
}

cria_split_value cria_share_bounds(const cria_share *s, cria_cut cut, int width)
{
    int *bounds = cria_builder_alloc(s->b, (size_t)s->ranks + 1, sizeof *bounds);
    for (int r = 0; bounds && r <= s->ranks; r++)
        bounds[r] = bound(s, cut, r) * (width / cut.runs / cut.units);
    return (cria_split_value){cut.runs, bounds};
}

/* A convolution's parts are any runs of its channels, so they can be made to fit the units. */
cria_state_info cria_share_state(const cria_share *s, cria_cut cut, cria_state_info state)
{
    if (!cut.units) return state;
    if (state.kind == CRIA_STATE_FIXED) {
        state.width = state.parts * state.width / (cut.runs * cut.units);
        state.parts = cut.runs * cut.units;
    }
    state.parts = cria_share_width(s, cut, state.parts);
    return state;
}

/* Of `rows` rows of `width` floats, if there are any. */
static const float *take_columns(const cria_share *s, cria_cut cut, const float *from, int rows,
                                 int width)
{
    const cria_range own = cria_share_range(s, cut, width);
    const size_t runs = (size_t)rows * (size_t)cut.runs, count = (size_t)own.count;
    float *to = from ? cria_builder_alloc(s->b, runs * count, sizeof *to) : NULL;
    for (size_t i = 0; to && i < runs; i++)
        memcpy(to + i * count, from + i * (size_t)(width / cut.runs) + own.first,
               count * sizeof *to);
    return to;
}

cria_matrix cria_share_rows(const cria_share *s, cria_cut cut, cria_matrix matrix)
{
    const cria_range own = cria_share_range(s, cut, matrix.rows);
    matrix.bias = take_columns(s, cut, matrix.bias, matrix.count, matrix.rows);
    matrix.first_row += own.first;
    matrix.run = own.count;
    matrix.pitch = matrix.rows / cut.runs;
    matrix.rows = cut.runs * own.count;
    return matrix;
}

static void take_groups(const cria_share *s, cria_cut cut, cria_linear_op *linear)
{
    const cria_range groups = cria_share_range(s, cut, linear->groups);
    cria_matrix *matrix = linear->matrix;
    linear->groups = groups.count;
    if (matrix->count == 1) return;
    matrix->first_row += groups.first * matrix->step;
    matrix->count = groups.count;
    if (matrix->scale) matrix->scale += groups.first;
    if (matrix->bias) matrix->bias += (size_t)groups.first * matrix->rows;
}

static void take_delta_heads(const cria_share *s, cria_cut cut, cria_delta_op *delta, int decays)
{
    delta->decay_bias = take_columns(s, cut, delta->decay_bias, 1, decays);
    delta->decay_rate = take_columns(s, cut, delta->decay_rate, 1, decays);
    delta->decay_scale = take_columns(s, cut, delta->decay_scale, 1, decays);
    delta->heads = cria_share_width(s, cut, delta->heads);
    delta->key_heads = delta->heads / cut.runs;
}

void cria_share_op(const cria_share *s, cria_cut cut, const cria_plan *plan, cria_op *op)
{
    const cria_cut each_expert = {cut.units, 1, cut.blocks};
    switch (op->kind) {
    case CRIA_OP_FFN_UP:
        op->ffn.gate = cria_share_rows(s, each_expert, op->ffn.gate);
        op->ffn.up = cria_share_rows(s, each_expert, op->ffn.up);
        break;
    case CRIA_OP_FFN_DOWN: op->ffn.down = cria_share_rows(s, cut, op->ffn.down); break;
    case CRIA_OP_LINEAR: take_groups(s, cut, &op->linear); break;
    case CRIA_OP_ATTENTION:
        op->attention.sinks = take_columns(s, cut, op->attention.sinks, 1, op->attention.heads);
        op->attention.heads = cria_share_width(s, cut, op->attention.heads);
        break;
    case CRIA_OP_CONVOLUTION:
        op->convolution.weight = take_columns(s, cut, op->convolution.weight, op->convolution.taps,
                                              plan->values[op->out[0]].width);
        break;
    case CRIA_OP_DELTA:
        take_delta_heads(s, cut, &op->delta, plan->values[op->in[CRIA_DELTA_DECAY]].width);
        break;
    case CRIA_OP_JOIN:
    case CRIA_OP_SPLIT:
    case CRIA_OP_DOT: op->pieces = cria_share_width(s, cut, op->pieces); break;
    default: break;
    }
}
