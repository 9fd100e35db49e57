/* A gated feed-forward layer, or a layer of experts. Gate, up and the gating are one dispatch,
 * unless the two matrices differ in type. The host does not learn which experts were chosen,
 * unless they live in its memory. */
#include "backend/gpu/op/ffn.h"

static void prepare_up(cria_gpu_backend *g, cria_gpu_step *step, uint64_t *used)
{
    const cria_ffn_op *ffn = &step->op->ffn;
    const cria_gating *how = &ffn->gating;
    const bool paired = ffn->gate.tensor->type == ffn->up.tensor->type, experts = step->op->in[1];
    cria_gpu_product *p = step->products;
    cria_gpu_product_prepare(g, &p[GATE], &ffn->gate, paired ? &ffn->up : NULL, experts);
    if (!paired) cria_gpu_product_prepare(g, &p[UP], &ffn->up, NULL, experts);
    p[GATE].job.follows_up = !paired;
    p[GATE].job.gating = (gpu_gating){how->function, how->limit_before, how->limit_after,
                                      how->limit_up, how->up_offset};
    step->n_products = paired ? 1 : 2;
    cria_gpu_products_cut(g, p, step->n_products, 1, used);
}

static void prepare_experts(cria_gpu_backend *g, cria_gpu_step *step, uint64_t items,
                            uint64_t *used)
{
    const uint64_t members = items + (uint64_t)cria_gpu_experts(step->op) * GPU_WIDEST;
    step->kernels[SUM] = CRIA_KERNEL(g, mix, 0);
    if (step->ram) {
        cria_gpu_ram_ffn_prepare(g, step, used);
        return;
    }
    step->data[RESULTS] =
        cria_gpu_cut(g, used, items * (uint64_t)step->op->ffn.down.rows * sizeof(float));
    step->kernels[SORT] = CRIA_KERNEL(g, sort, 0);
    step->data[ROW_GROUPS] = cria_gpu_cut(g, used, items * 2 * sizeof(u32));
    step->data[MEMBERS] = cria_gpu_cut(g, used, members * sizeof(u32));
}

static void prepare(cria_gpu_backend *g, cria_gpu_step *step)
{
    const cria_op *op = step->op;
    const u32 choices = cria_gpu_choices(g, op);
    const uint64_t items = (uint64_t)g->options.max_tokens * choices;
    uint64_t used = 0;
    cria_gpu_product *p = step->products = cria_arena_alloc(&g->arena, PRODUCTS, sizeof *p);
    if (!cria_gpu_allocated(&g->gpu, p)) return;
    if (op->kind != CRIA_OP_FFN_DOWN) prepare_up(g, step, &used);
    if (op->kind != CRIA_OP_FFN_UP) {
        cria_gpu_product_prepare(g, &p[DOWN], &op->ffn.down, NULL, op->in[1]);
        cria_gpu_products_cut(g, &p[DOWN], 1, choices, &used);
    }
    if (op->kind == CRIA_OP_FFN)
        step->data[HIDDEN] =
            cria_gpu_cut(g, &used, items * (uint64_t)op->ffn.gate.rows * sizeof(float));
    if (op->in[1]) prepare_experts(g, step, items, &used);
}

/* While few experts would be met twice, each choice is a row group by itself. Otherwise each expert
 * may leave one part full. */
gpu_items cria_gpu_ffn_items(const cria_gpu_backend *g, const cria_gpu_step *step)
{
    gpu_items items = {cria_gpu_choices(g, step->op), cria_gpu_value(g, step->op->in[1])};
    const u32 count = (u32)g->n_rows * items.per_token, experts = cria_gpu_experts(step->op);
    if (!step->op->in[1] || count <= experts || g->n_rows <= GPU_FEW_ITEMS) return items;
    items.row_groups = step->data[ROW_GROUPS];
    items.members = step->data[MEMBERS];
    items.width = GPU_WIDEST;
    for (const cria_gpu_product *p = step->products; p < step->products + PRODUCTS; p++) {
        const u32 width =
            2 * count <= 3 * p->narrow.items * experts ? p->narrow.items : p->wide.items;
        if (width) items.width = CRIA_MIN(items.width, width);
    }
    items.n_row_groups = CRIA_MIN(count, count / items.width + experts);
    return items;
}

void cria_gpu_ffn_stage(cria_gpu_backend *g, const cria_gpu_step *step, const gpu_items *items)
{
    const bool down = step->op->kind == CRIA_OP_FFN_DOWN;
    cria_gpu_products_stage(g, &step->products[down ? DOWN : GATE], down ? 1 : step->n_products,
                            items, cria_gpu_value(g, step->op->in[0]));
}

static void sort(cria_gpu_backend *g, const cria_gpu_step *step, const gpu_items *items)
{
    const gpu_sort_arguments a = {items->ids,
                                  items->row_groups,
                                  items->members,
                                  (u32)g->n_rows * items->per_token,
                                  cria_gpu_experts(step->op),
                                  items->width,
                                  items->n_row_groups};
    CRIA_DISPATCH(g, step->kernels[SORT], a, (cria_grid){1, 1, 1});
    cria_gpu_barrier(&g->gpu);
}

gpu_value cria_gpu_ffn_results(const cria_gpu_backend *g, const cria_gpu_step *step)
{
    const gpu_value y = cria_gpu_value(g, step->op->out[0]);
    const u32 width = cria_gpu_choices(g, step->op) * y.width;
    if (!step->op->in[2]) return y;
    if (!step->ram) return (gpu_value){step->data[RESULTS], width, width};
    return (gpu_value){y.address + CRIA_ROUND_UP(y.width, 4) * sizeof(float), y.stride, width};
}

void cria_gpu_ffn_multiply(cria_gpu_backend *g, const cria_gpu_step *step, const gpu_items *items)
{
    const cria_op *op = step->op;
    const u32 width = items->per_token * (u32)op->ffn.gate.rows;
    const gpu_value x = cria_gpu_value(g, op->in[0]), results = cria_gpu_ffn_results(g, step);
    gpu_value hidden = {step->data[HIDDEN], width, width};
    if (op->kind != CRIA_OP_FFN) hidden = op->kind == CRIA_OP_FFN_UP ? results : x;
    for (int m = step->n_products; m-- > 0;) {
        cria_gpu_product_run(g, &step->products[m], items, x, hidden);
        cria_gpu_barrier(&g->gpu);
    }
    if (op->kind == CRIA_OP_FFN)
        cria_gpu_products_stage(g, &step->products[DOWN], 1, items, hidden);
    if (op->kind != CRIA_OP_FFN_UP)
        cria_gpu_product_run(g, &step->products[DOWN], items, hidden, results);
}

void cria_gpu_ffn_sum(cria_gpu_backend *g, const cria_gpu_step *step)
{
    const cria_op *op = step->op;
    if (!op->in[2]) return;
    const gpu_mix_arguments sum = {cria_gpu_ffn_results(g, step), cria_gpu_value(g, op->in[2]),
                                   cria_gpu_value(g, op->out[0]), cria_gpu_choices(g, op), 1};
    cria_gpu_barrier(&g->gpu);
    CRIA_DISPATCH(g, step->kernels[SUM], sum, cria_gpu_across(g, sum.y.width));
}

/* The inputs are staged before the sort, so that this can join the row jobs before it. */
static void record(cria_gpu_backend *g, const cria_gpu_step *step)
{
    if (step->ram) {
        cria_gpu_ram_ffn_record(g, step);
        return;
    }
    const gpu_items items = cria_gpu_ffn_items(g, step);
    cria_gpu_ffn_stage(g, step, &items);
    if (items.row_groups) sort(g, step, &items);
    cria_gpu_ffn_multiply(g, step, &items);
    cria_gpu_ffn_sum(g, step);
}

const cria_gpu_op cria_gpu_ffn = {prepare, record, .finish = cria_gpu_ram_ffn_finish};
