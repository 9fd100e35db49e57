/* The small ops that turn one token's values into another: each is one dispatch. */
#include "backend/gpu/backend.h"

#define IN(i) cria_gpu_value(g, step->op->in[i])
#define OUT(i) cria_gpu_value(g, step->op->out[i])

static void map(cria_gpu_backend *g, const cria_gpu_step *step)
{
    const cria_map_op *op = &step->op->map;
    const gpu_map_arguments a = {IN(0), OUT(0), op->function, op->before, op->after, op->offset};
    CRIA_DISPATCH(g, step->kernels[0], a, cria_gpu_across(g, a.y.width));
}

static void binary(cria_gpu_backend *g, const cria_gpu_step *step)
{
    const gpu_binary_arguments a = {IN(0), IN(1), OUT(0), step->op->kind == CRIA_OP_MULTIPLY,
                                    (u32)CRIA_MAX(step->op->binary.repeat, 1)};
    CRIA_DISPATCH(g, step->kernels[0], a, cria_gpu_across(g, a.y.width));
}

static void mix(cria_gpu_backend *g, const cria_gpu_step *step)
{
    const cria_mix_op *op = &step->op->mix;
    const gpu_mix_arguments a = {IN(0),         IN(1), OUT(0), (u32)op->inputs, (u32)op->outputs,
                                 op->transposed};
    CRIA_DISPATCH(g, step->kernels[0], a, cria_gpu_across(g, a.y.width));
}

/* A join or a split copies each of its parts to or from the whole. */
static void pieces(cria_gpu_backend *g, const cria_gpu_step *step)
{
    const cria_op *op = step->op;
    const bool joins = op->kind == CRIA_OP_JOIN;
    const cria_value *parts = joins ? op->in : op->out;
    gpu_value whole = joins ? OUT(0) : IN(0);
    const u32 count = (u32)op->pieces, step_size = whole.width / count;
    for (int i = 0; i < (joins ? CRIA_OP_INPUTS : CRIA_OP_OUTPUTS) && parts[i]; i++) {
        const gpu_value part = cria_gpu_value(g, parts[i]);
        const u32 size = part.width / count;
        const gpu_copy_arguments a =
            joins ? (gpu_copy_arguments){part, whole, count, size, size, step_size}
                  : (gpu_copy_arguments){whole, part, count, size, step_size, size};
        CRIA_DISPATCH(g, g->copy, a, cria_gpu_across(g, part.width));
        whole.address += size * sizeof(float);
    }
}

static void dot(cria_gpu_backend *g, const cria_gpu_step *step)
{
    const gpu_dot_arguments a = {IN(0), IN(1), OUT(0)};
    CRIA_DISPATCH(g, step->kernels[0], a, cria_gpu_across(g, a.x.width));
}

static void prepare_norm(cria_gpu_backend *g, cria_gpu_step *step)
{
    const cria_norm_op *op = &step->op->norm;
    step->data[0] = cria_gpu_floats(g, op->weight, (size_t)op->weight_size);
    step->data[1] = cria_gpu_floats(g, op->bias, (size_t)op->weight_size);
}

static void norm(cria_gpu_backend *g, const cria_gpu_step *step)
{
    const cria_norm_op *op = &step->op->norm;
    const gpu_norm_arguments a = {IN(0),
                                  OUT(0),
                                  .weight = step->data[0],
                                  .bias = step->data[1],
                                  .kind = op->kind,
                                  .group = (u32)op->group,
                                  .weight_size = (u32)op->weight_size,
                                  .epsilon = op->epsilon};
    CRIA_DISPATCH(g, step->kernels[0], a, cria_gpu_across(g, a.y.width));
}

static void prepare_sinkhorn(cria_gpu_backend *g, cria_gpu_step *step)
{
    step->kernels[0] = CRIA_KERNEL(g, sinkhorn, (u32)step->op->sinkhorn.size);
}

static void sinkhorn(cria_gpu_backend *g, const cria_gpu_step *step)
{
    const cria_sinkhorn_op *op = &step->op->sinkhorn;
    const gpu_sinkhorn_arguments a = {IN(0), OUT(0), (u32)op->iterations, op->epsilon};
    CRIA_DISPATCH(g, step->kernels[0], a, cria_gpu_across(g, a.y.width));
}

static void prepare_route(cria_gpu_backend *g, cria_gpu_step *step)
{
    const u32 experts = cria_gpu_width(g, step->op->in[0]);
    step->data[0] = cria_gpu_floats(g, step->op->route.bias, experts);
    step->data[1] = cria_gpu_floats(g, step->op->route.expert_scale, experts);
}

static void route(cria_gpu_backend *g, const cria_gpu_step *step)
{
    const cria_route_op *op = &step->op->route;
    const gpu_route_arguments a = {IN(0),
                                   IN(1),
                                   OUT(0),
                                   OUT(1),
                                   step->data[0],
                                   step->data[1],
                                   op->function,
                                   (u32)op->groups,
                                   (u32)op->groups_used,
                                   op->groups_by_best,
                                   op->normalise,
                                   op->scale};
    CRIA_DISPATCH(g, step->kernels[0], a, cria_gpu_across(g, a.x.width));
}

const cria_gpu_op cria_gpu_map = {NULL, map, "map"};
const cria_gpu_op cria_gpu_add = {NULL, binary, "binary"};
const cria_gpu_op cria_gpu_multiply = {NULL, binary, "binary"};
const cria_gpu_op cria_gpu_mix = {NULL, mix, "mix"};
const cria_gpu_op cria_gpu_join = {NULL, pieces};
const cria_gpu_op cria_gpu_split = {NULL, pieces};
const cria_gpu_op cria_gpu_dot = {NULL, dot, "dot"};
const cria_gpu_op cria_gpu_norm = {prepare_norm, norm, "norm"};
const cria_gpu_op cria_gpu_sinkhorn = {prepare_sinkhorn, sinkhorn};
const cria_gpu_op cria_gpu_route = {prepare_route, route, "route"};
