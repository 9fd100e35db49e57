/* The small ops that turn one token's values into another: each is one dispatch. */
#include <math.h>

#include "backend/gpu/runner.h"

#define IN(i) cria_vk_value(r, step->op->in[i])
#define OUT(i) cria_vk_value(r, step->op->out[i])

enum { LARGEST_SINKHORN = 16 };

static void prepare_map(cria_runner *r, cria_vk_step *step)
{
    step->kernels[0] = CRIA_KERNEL(r, map, 0);
}

static void map(cria_runner *r, const cria_vk_step *step)
{
    const cria_map_op *op = &step->op->map;
    const vk_map_arguments a = {IN(0), OUT(0), op->function, op->before, op->after, op->offset};
    CRIA_DISPATCH(r, step->kernels[0], a, cria_vk_across(r, a.y.width));
}

static void prepare_binary(cria_runner *r, cria_vk_step *step)
{
    step->kernels[0] = CRIA_KERNEL(r, binary, 0);
}

static void binary(cria_runner *r, const cria_vk_step *step)
{
    const vk_binary_arguments a = {IN(0), IN(1), OUT(0), step->op->kind == CRIA_OP_MULTIPLY,
                                   (u32)CRIA_MAX(step->op->binary.repeat, 1)};
    CRIA_DISPATCH(r, step->kernels[0], a, cria_vk_across(r, a.y.width));
}

static void prepare_mix(cria_runner *r, cria_vk_step *step)
{
    step->kernels[0] = CRIA_KERNEL(r, mix, 0);
}

static void mix(cria_runner *r, const cria_vk_step *step)
{
    const cria_mix_op *op = &step->op->mix;
    const vk_mix_arguments a = {IN(0),         IN(1), OUT(0), (u32)op->inputs, (u32)op->outputs,
                                op->transposed};
    CRIA_DISPATCH(r, step->kernels[0], a, cria_vk_across(r, a.y.width));
}

/* A join or a split copies each of its parts to or from the whole. */
static void pieces(cria_runner *r, const cria_vk_step *step)
{
    const cria_op *op = step->op;
    const bool joins = op->kind == CRIA_OP_JOIN;
    const cria_value *parts = joins ? op->in : op->out;
    vk_value whole = joins ? OUT(0) : IN(0);
    const u32 count = (u32)op->pieces, step_size = whole.width / count;
    for (int i = 0; i < (joins ? CRIA_OP_INPUTS : CRIA_OP_OUTPUTS) && parts[i]; i++) {
        const vk_value part = cria_vk_value(r, parts[i]);
        const u32 size = part.width / count;
        const vk_copy_arguments a =
            joins ? (vk_copy_arguments){part, whole, count, size, size, step_size}
                  : (vk_copy_arguments){whole, part, count, size, step_size, size};
        CRIA_DISPATCH(r, r->copy, a, cria_vk_across(r, part.width));
        whole.address += size * sizeof(float);
    }
}

static void transfer(cria_runner *r, const cria_vk_step *step)
{
    const bool all = step->need == CRIA_NEED_ALL;
    if (step->op->kind == CRIA_OP_SEND) cria_vk_get_rows(r, step->op->transfer.rows, IN(0), all);
    else cria_vk_put_rows(r, OUT(0), step->op->transfer.rows, all);
}

static void prepare_dot(cria_runner *r, cria_vk_step *step)
{
    step->kernels[0] = CRIA_KERNEL(r, dot, 0);
}

static void dot(cria_runner *r, const cria_vk_step *step)
{
    const vk_dot_arguments a = {IN(0), IN(1), OUT(0)};
    CRIA_DISPATCH(r, step->kernels[0], a, (cria_grid){a.y.width, (uint64_t)r->n_rows, 1});
}

static void prepare_norm(cria_runner *r, cria_vk_step *step)
{
    const cria_norm_op *op = &step->op->norm;
    step->kernels[0] = CRIA_KERNEL(r, norm, op->group > 256 ? 256 : 64);
    step->data[0] = cria_vk_floats(r, op->weight, (size_t)op->weight_size);
    step->data[1] = cria_vk_floats(r, op->bias, (size_t)op->weight_size);
}

static void norm(cria_runner *r, const cria_vk_step *step)
{
    const cria_norm_op *op = &step->op->norm;
    const vk_norm_arguments a = {IN(0),
                                 OUT(0),
                                 .weight = step->data[0],
                                 .bias = step->data[1],
                                 .kind = op->kind,
                                 .group = (u32)op->group,
                                 .weight_size = (u32)op->weight_size,
                                 .epsilon = op->epsilon};
    CRIA_DISPATCH(r, step->kernels[0], a, (cria_grid){a.y.width / a.group, (uint64_t)r->n_rows, 1});
}

static void prepare_rope(cria_runner *r, cria_vk_step *step)
{
    const cria_rope_op *op = &step->op->rope;
    const size_t pairs = (size_t)op->dims / 2;
    uint64_t *fractions = cria_alloc(pairs, sizeof *fractions);
    for (size_t i = 0; cria_gpu_got(&r->gpu, fractions) && fractions && i < pairs; i++) {
        const double turns = op->frequency[i] / (2 * M_PI), fraction = turns - floor(turns);
        fractions[i] = fraction < 1 ? (uint64_t)(fraction * 0x1p64) : 0;
    }
    step->kernels[0] = CRIA_KERNEL(r, rope, 0);
    step->data[0] = cria_gpu_constant(&r->gpu, fractions, pairs * sizeof *fractions);
    cria_free(fractions);
}

static void rope(cria_runner *r, const cria_vk_step *step)
{
    const cria_rope_op *op = &step->op->rope;
    const vk_rope_arguments a = {
        IN(0),           OUT(0),        cria_vk_rows(r), step->data[0], (u32)op->head_size,
        (u32)op->offset, (u32)op->dims, (u32)op->stride, op->adjacent,  op->inverse,
        op->magnitude};
    CRIA_DISPATCH(r, step->kernels[0], a, cria_vk_across(r, a.y.width));
}

static void prepare_sinkhorn(cria_runner *r, cria_vk_step *step)
{
    if (step->op->sinkhorn.size > LARGEST_SINKHORN)
        cria_gpu_fail(&r->gpu, CRIA_BAD_MODEL,
                      "the model has %d streams, and Vulkan takes %d; use -dev none",
                      step->op->sinkhorn.size, LARGEST_SINKHORN);
    step->kernels[0] = CRIA_KERNEL(r, sinkhorn, (u32)step->op->sinkhorn.size);
}

static void sinkhorn(cria_runner *r, const cria_vk_step *step)
{
    const cria_sinkhorn_op *op = &step->op->sinkhorn;
    const vk_sinkhorn_arguments a = {IN(0), OUT(0), (u32)r->n_rows, (u32)op->iterations,
                                     op->epsilon};
    CRIA_DISPATCH(r, step->kernels[0], a, (cria_grid){CRIA_CEIL_DIV(a.n_rows, 64), 1, 1});
}

static void prepare_route(cria_runner *r, cria_vk_step *step)
{
    const u32 experts = cria_vk_width(r, step->op->in[0]);
    if (experts > VK_EXPERTS)
        cria_gpu_fail(&r->gpu, CRIA_BAD_MODEL,
                      "the model has %u experts, and Vulkan takes %u; use -dev none", experts,
                      VK_EXPERTS);
    step->kernels[0] = CRIA_KERNEL(r, route, 0);
    step->data[0] = cria_vk_floats(r, step->op->route.bias, experts);
    step->data[1] = cria_vk_floats(r, step->op->route.expert_scale, experts);
}

static void route(cria_runner *r, const cria_vk_step *step)
{
    const cria_route_op *op = &step->op->route;
    const vk_route_arguments a = {IN(0),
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
    CRIA_DISPATCH(r, step->kernels[0], a, (cria_grid){(uint64_t)r->n_rows, 1, 1});
}

/* The table is stored as a matrix, so a tied output shares it. */
static void prepare_embed(cria_runner *r, cria_vk_step *step)
{
    const cria_tensor *table = step->op->embed.table;
    const size_t rows = table->size / cria_type_size(table->type, (size_t)table->shape[0]);
    step->kernels[0] = CRIA_KERNEL(r, embed, table->type->type);
    step->table = cria_vk_matrix(r, &(cria_matrix){table, (int)table->shape[0], (int)rows, 1});
}

static void embed(cria_runner *r, const cria_vk_step *step)
{
    const cria_embed_op *op = &step->op->embed;
    const vk_embed_arguments a = {IN(0), OUT(0), step->table, (u32)op->table->shape[0], op->scale};
    CRIA_DISPATCH(r, step->kernels[0], a, cria_vk_across(r, (uint64_t)a.ids.width * a.table.units));
}

const cria_vk_op cria_vk_map = {prepare_map, map, true};
const cria_vk_op cria_vk_binary = {prepare_binary, binary, true};
const cria_vk_op cria_vk_mix = {prepare_mix, mix, true};
const cria_vk_op cria_vk_pieces = {NULL, pieces, true};
const cria_vk_op cria_vk_transfer = {NULL, transfer, true};
const cria_vk_op cria_vk_dot = {prepare_dot, dot, true};
const cria_vk_op cria_vk_norm = {prepare_norm, norm, true};
const cria_vk_op cria_vk_rope = {prepare_rope, rope, true};
const cria_vk_op cria_vk_sinkhorn = {prepare_sinkhorn, sinkhorn, true};
const cria_vk_op cria_vk_route = {prepare_route, route, true};
const cria_vk_op cria_vk_embed = {prepare_embed, embed, true};
