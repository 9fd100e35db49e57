#include "place/check/probe.h"

#include <math.h>
#include <xxhash.h>

#include "backend/pages.h"

enum {
    WIDTH = 256,   /* Of whatever is the same all along its row. */
    REPEATS = 2,   /* Of heads, groups and pieces. */
    GROUP = 32,    /* Query heads that share their keys. */
    HORIZON = 256, /* A compressor's longest, and less than the past. */
    SELECTED = 140,
};

static void note(cria_probe *p, const int *numbers, size_t size)
{
    p->shape = XXH3_64bits_withSeed(numbers, size, p->shape);
}

#define NOTE(...) note(p, (const int[]){__VA_ARGS__}, sizeof((const int[]){__VA_ARGS__}))
#define CAP(number, most) ((number) = CRIA_MIN(number, most))

/* A part block at the end takes a path of its own, so it stays. */
static int cut(int size, int most)
{
    return CRIA_MIN(size, most + size % CRIA_SUPER_BLOCK);
}

static void cut_matrix(cria_probe *p, cria_matrix *m, int columns, int rows, int count)
{
    m->columns = cut(m->columns, columns);
    CAP(m->rows, rows);
    CAP(m->count, count);
    NOTE((int)m->tensor->type->type, m->columns, m->rows, m->count, !m->scale, !m->bias);
}

static void cut_linear(cria_probe *p, cria_linear_op *op, const cria_probe_limits *limits)
{
    NOTE(CAP(op->groups, REPEATS));
    for (int m = 0; m < CRIA_OP_OUTPUTS; m++) {
        if (!p->out[m]) continue;
        cut_matrix(p, &op->matrix[m], limits->columns, limits->rows, op->groups);
        p->in[0] = op->groups * op->matrix[m].columns;
        p->out[m] = op->groups * op->matrix[m].rows;
    }
}

static void cut_ffn(cria_probe *p, cria_ffn_op *op, const cria_probe_limits *limits)
{
    const bool has_up = p->op.kind != CRIA_OP_FFN_DOWN, has_down = p->op.kind != CRIA_OP_FFN_UP;
    const int choices = CRIA_MAX(CAP(p->in[1], limits->choices), 1);
    CAP(p->in[2], choices);
    if (has_up) {
        const int hidden = cut(op->gate.rows, limits->hidden);
        cut_matrix(p, &op->gate, limits->columns, hidden, limits->experts);
        cut_matrix(p, &op->up, limits->columns, hidden, limits->experts);
        NOTE((int)op->gating.function);
    }
    if (has_down) cut_matrix(p, &op->down, limits->hidden, limits->rows, limits->experts);
    p->ids_below[1] = has_up ? op->gate.count : op->down.count;
    p->in[0] = has_up ? op->gate.columns : choices * op->down.columns;
    p->out[0] = has_down ? op->down.rows : choices * op->gate.rows;
}

static void cut_attention(cria_probe *p, cria_attention_op *op)
{
    const cria_state_info *keys = &p->model->states[op->source[0].keys];
    const int group = CRIA_MIN(op->heads / keys->parts, GROUP);
    p->parts = CRIA_MIN(keys->parts, 2 * group > GROUP ? 1 : REPEATS);
    op->heads = p->parts * group;
    op->scale = 6 / sqrtf((float)keys->width); /* Scores then spread by about 2. */
    p->in[0] = op->heads * keys->width;
    p->out[0] = op->heads * op->value_size;
    for (int s = 0; s < 2 && op->source[s].keys; s++) {
        cria_source *source = &op->source[s];
        const int stride = p->model->states[source->keys].stride;
        p->ids_below[1 + s] = CRIA_PROBE_PAST / stride;
        CAP(p->in[1 + s], SELECTED);
        NOTE(CAP(source->window, HORIZON / stride), source->keys == source->values, !op->sinks);
    }
}

static void cut_select(cria_probe *p, cria_select_op *op)
{
    const cria_state_info *keys = &p->model->states[op->keys];
    const int stride = op->expand ? keys->stride : 1;
    NOTE(CAP(op->heads, 2 * GROUP), CAP(op->count, CRIA_PROBE_PAST / keys->stride / 2), op->expand);
    p->in[0] = op->heads * keys->width;
    CAP(p->in[1], op->heads);
    p->out[0] = op->count * stride + stride - 1;
}

static void cut_delta(cria_probe *p, cria_delta_op *op)
{
    const int decays = p->in[CRIA_DELTA_DECAY] / op->heads;
    op->key_heads = op->key_heads == op->heads ? CRIA_MIN(op->heads, REPEATS) : 1;
    CAP(op->heads, REPEATS);
    p->in[CRIA_DELTA_QUERY] = p->in[CRIA_DELTA_KEY] = op->key_heads * op->key_size;
    p->in[CRIA_DELTA_VALUE] = p->in[CRIA_DELTA_GATE] = p->out[0] = op->heads * op->value_size;
    p->in[CRIA_DELTA_STRENGTH] = op->heads;
    p->in[CRIA_DELTA_DECAY] = op->heads * decays;
    NOTE((int)op->decay_function, (int)op->gate_function);
}

static void cut_binary(cria_probe *p, cria_binary_op *op)
{
    const int times = CRIA_MIN(p->in[0] / (op->repeat * p->in[1]), REPEATS);
    NOTE(CAP(op->repeat, WIDTH));
    CAP(p->in[1], CRIA_MAX(WIDTH / op->repeat, REPEATS));
    p->in[0] = p->out[0] = CRIA_MAX(times, 1) * op->repeat * p->in[1];
}

static void cut_pieces(cria_probe *p, int *pieces)
{
    const bool joins = p->op.kind == CRIA_OP_JOIN;
    int *several = joins ? p->in : p->out, *one = joins ? p->out : p->in;
    *one = 0;
    for (int i = 0; i < (joins ? CRIA_OP_INPUTS : CRIA_OP_OUTPUTS); i++)
        *one += several[i] = CRIA_MIN(several[i] / *pieces, WIDTH) * CRIA_MIN(*pieces, REPEATS);
    NOTE(CAP(*pieces, REPEATS));
}

/* A vector of the model's is read from its start, so it serves a narrower op as well. */
static void cut_op(cria_probe *p, cria_op *op, const cria_probe_limits *limits)
{
    int *in = p->in, *out = p->out;
    switch (op->kind) {
    case CRIA_OP_LINEAR: cut_linear(p, &op->linear, limits); break;
    case CRIA_OP_FFN:
    case CRIA_OP_FFN_UP:
    case CRIA_OP_FFN_DOWN: cut_ffn(p, &op->ffn, limits); break;
    case CRIA_OP_ATTENTION: cut_attention(p, &op->attention); break;
    case CRIA_OP_SELECT: cut_select(p, &op->select); break;
    case CRIA_OP_DELTA: cut_delta(p, &op->delta); break;
    case CRIA_OP_ADD:
    case CRIA_OP_MULTIPLY: cut_binary(p, &op->binary); break;
    case CRIA_OP_JOIN:
    case CRIA_OP_SPLIT: cut_pieces(p, &op->pieces); break;
    case CRIA_OP_EMBED:
        out[0] = CAP(in[0], REPEATS) * cut((int)op->embed.table->shape[0], WIDTH);
        NOTE((int)op->embed.table->type->type);
        break;
    case CRIA_OP_NORM:
        in[0] = CAP(out[0], REPEATS * op->norm.group);
        NOTE((int)op->norm.kind, op->norm.group, CAP(op->norm.weight_size, in[0]), !op->norm.weight,
             !op->norm.bias);
        break;
    case CRIA_OP_ROUTE:
        p->ids_below[1] = in[0];
        NOTE((int)op->route.function, op->route.groups, op->route.groups_used,
             op->route.groups_by_best, op->route.normalise, !op->route.bias,
             !op->route.expert_scale);
        break;
    case CRIA_OP_ROPE:
        in[0] = CAP(out[0], REPEATS * op->rope.head_size);
        NOTE(op->rope.offset, op->rope.dims, op->rope.stride, op->rope.adjacent, op->rope.inverse);
        break;
    case CRIA_OP_CONVOLUTION:
        in[0] = CAP(out[0], WIDTH);
        NOTE(op->convolution.taps, op->convolution.dilation, (int)op->convolution.function);
        break;
    case CRIA_OP_MAP:
        in[0] = CAP(out[0], WIDTH);
        NOTE((int)op->map.function);
        break;
    case CRIA_OP_MIX:
        CAP(in[0], op->mix.inputs * WIDTH);
        CAP(out[0], op->mix.outputs * WIDTH);
        NOTE(op->mix.inputs, op->mix.transposed);
        break;
    case CRIA_OP_DOT:
        in[0] = in[1] = in[0] / out[0] * CRIA_MIN(out[0], REPEATS);
        op->pieces = CAP(out[0], REPEATS);
        break;
    case CRIA_OP_COMPRESS: NOTE(op->compress.ratio, op->compress.overlap); break;
    case CRIA_OP_NGRAM: NOTE(op->ngram.order); break;
    default: break;
    }
}

bool cria_probe_make(cria_probe *p, const cria_plan *model, cria_op op,
                     const cria_probe_limits *limits, const cria_backend_options *options)
{
    if (op.kind == CRIA_OP_STORE || op.kind == CRIA_OP_SEND || op.kind == CRIA_OP_RECEIVE ||
        op.kind == CRIA_OP_GATHER)
        return false;
    *p = (cria_probe){op.kind, model, op, .parts = 1, .ids_below = {CRIA_TRIAL_VOCABULARY}};
    for (int i = 0; i < CRIA_OP_INPUTS; i++) p->in[i] = model->values[op.in[i]].width;
    for (int o = 0; o < CRIA_OP_OUTPUTS; o++) p->out[o] = model->values[op.out[o]].width;
    cut_op(p, &p->op, limits);
    NOTE(p->faint = limits->faint);
    note(p, p->in, sizeof p->in);
    note(p, p->out, sizeof p->out);
    cria_state *sources[CRIA_OP_SOURCES];
    for (int s = cria_op_sources(&op, sources); s-- > 0;) {
        const cria_state_info *rows = &model->states[*sources[s]];
        NOTE(p->parts, rows->width, rows->stride, (int)cria_rows_type(options, rows)->type);
    }
    return true;
}

/* For each token, ascending numbers below `limit`, and then -1 if those run out. */
static cria_value draw_ids(cria_trial *t, int width, int limit)
{
    const cria_tensor *table = cria_trial_tensor(t, CRIA_I32, width, CRIA_TRIAL_VOCABULARY);
    int32_t *ids = table ? (int32_t *)table->file->data : NULL;
    for (int token = 0; ids && token < CRIA_TRIAL_VOCABULARY; token++)
        for (int id = 0, left = width; left > 0; id++) {
            if (id < limit && (int)cria_trial_below(t, (uint32_t)(limit - id)) >= left) continue;
            *ids++ = id < limit ? id : -1;
            left--;
        }
    return cria_embed(t->b, CRIA_VALUE_TOKEN, table, 1);
}

static void draw_weights(cria_trial *t, const cria_probe *p, cria_op *op)
{
    cria_matrix *matrices[CRIA_OP_OUTPUTS];
    for (int m = cria_probe_matrices(op, matrices); m-- > 0;) {
        const cria_matrix like = *matrices[m];
        *matrices[m] =
            cria_trial_matrix(t, like.tensor->type->type, like.columns, like.rows, like.count);
        if (!like.scale) matrices[m]->scale = NULL;
        if (!like.bias) matrices[m]->bias = NULL;
    }
    if (op->kind == CRIA_OP_EMBED)
        op->embed.table = cria_trial_tensor(t, op->embed.table->type->type, p->out[0] / p->in[0],
                                            CRIA_TRIAL_VOCABULARY);
}

/* Keys that also serve as values stay one state. */
static void draw_rows(cria_trial *t, const cria_probe *p, cria_op *op)
{
    cria_state *sources[CRIA_OP_SOURCES], model_state = 0, state = 0;
    for (int s = 0, count = cria_op_sources(op, sources); s < count; s++) {
        cria_state_info rows = p->model->states[*sources[s]];
        rows.parts = p->parts;
        CAP(rows.horizon, HORIZON);
        if (*sources[s] != model_state)
            state = cria_remember(t->b, cria_trial_rows(t, rows.parts * rows.width), rows);
        model_state = *sources[s];
        *sources[s] = state;
    }
}

static cria_state declare_fixed(cria_trial *t, const cria_probe *p)
{
    const cria_op *op = &p->op;
    cria_state_info fixed = p->model->states[op->state];
    fixed.parts = op->kind == CRIA_OP_DELTA ? op->delta.heads : 1;
    if (op->kind == CRIA_OP_CONVOLUTION)
        fixed.width = p->in[0] * (op->convolution.taps - 1) * op->convolution.dilation;
    return cria_declare(t->b, fixed);
}

/* Outputs of i32 pass for floats, which are only copied and compared. Used as ids, wrong ones could
 * reach outside a table. */
void cria_probe_build(cria_trial *t, const cria_probe *p)
{
    cria_op op = p->op;
    t->b->layer = op.layer;
    for (int i = 0; i < CRIA_OP_INPUTS; i++)
        if (p->model->values[op.in[i]].is_int) op.in[i] = draw_ids(t, p->in[i], p->ids_below[i]);
        else if (op.in[i]) op.in[i] = cria_trial_input(t, p->in[i], 1);
    t->faint = p->faint;
    draw_weights(t, p, &op);
    t->faint = false;
    draw_rows(t, p, &op);
    if (op.state) op.state = declare_fixed(t, p);
    for (int o = 0; o < CRIA_OP_OUTPUTS; o++)
        if (op.out[o]) cria_trial_check(t, op.out[o] = cria_new_value(t->b, p->out[o], false));
    cria_emit(t->b, op);
}
