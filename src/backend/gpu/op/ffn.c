/* A gated feed-forward layer, or a layer of experts. Gate, up and the gating are one dispatch,
 * unless the two matrices differ in type. The host never learns which experts were chosen. */
#include "backend/gpu/op/product.h"

enum { GATE, UP, DOWN, PRODUCTS };
enum { HIDDEN, RESULTS, LOTS, MEMBERS };
enum { SORT, SUM };

static u32 count_choices(const cria_runner *r, const cria_op *op)
{
    return op->in[1] ? cria_vk_width(r, op->in[1]) : 1;
}

static u32 count_experts(const cria_op *op)
{
    return (u32)(op->kind == CRIA_OP_FFN_DOWN ? op->ffn.down.count : op->ffn.gate.count);
}

static bool is_fused(const cria_ffn_op *ffn)
{
    return ffn->gate.tensor->type == ffn->up.tensor->type;
}

/* Each expert may leave one lot part full. */
static u32 most_lots(u32 items, u32 experts, u32 size)
{
    return CRIA_MIN(items, items / size + experts);
}

static void prepare_experts(cria_runner *r, cria_vk_step *step, uint64_t items, uint64_t *used)
{
    const u32 experts = count_experts(step->op);
    if (experts > VK_EXPERTS)
        cria_gpu_fail(&r->gpu, CRIA_BAD_MODEL,
                      "the model has %u experts, and Vulkan takes %u; use --cpu-moe", experts,
                      VK_EXPERTS);
    step->kernels[SORT] = CRIA_KERNEL(r, lots, 0);
    step->kernels[SUM] = CRIA_KERNEL(r, mix, 0);
    step->data[RESULTS] =
        cria_vk_cut(r, used, items * (uint64_t)step->op->ffn.down.rows * sizeof(float));
    step->data[LOTS] = cria_vk_cut(r, used, items * 2 * sizeof(u32));
    step->data[MEMBERS] =
        cria_vk_cut(r, used, (items + (uint64_t)experts * CRIA_MANY_CHOICES) * sizeof(u32));
}

static void prepare(cria_runner *r, cria_vk_step *step)
{
    const cria_op *op = step->op;
    const cria_ffn_op *ffn = &op->ffn;
    const u32 choices = count_choices(r, op);
    const uint64_t items = (uint64_t)r->options.max_tokens * choices;
    const bool experts = op->in[1];
    uint64_t used = 0;
    cria_vk_product *p = step->products = cria_arena_alloc(&r->arena, PRODUCTS, sizeof *p);
    if (!cria_gpu_got(&r->gpu, p)) return;
    if (op->kind != CRIA_OP_FFN_DOWN) {
        cria_vk_product_prepare(r, &p[GATE], &ffn->gate, is_fused(ffn) ? &ffn->up : NULL, experts);
        if (!is_fused(ffn)) cria_vk_product_prepare(r, &p[UP], &ffn->up, NULL, experts);
        cria_vk_products_cut(r, p, is_fused(ffn) ? 1 : 2, 1, &used);
    }
    if (op->kind != CRIA_OP_FFN_UP) {
        cria_vk_product_prepare(r, &p[DOWN], &ffn->down, NULL, experts);
        cria_vk_products_cut(r, &p[DOWN], 1, choices, &used);
    }
    if (op->kind == CRIA_OP_FFN)
        step->data[HIDDEN] =
            cria_vk_cut(r, &used, items * (uint64_t)ffn->gate.rows * sizeof(float));
    if (experts) prepare_experts(r, step, items, &used);
}

/* While few experts would be met twice, each choice is a lot by itself. */
static cria_vk_items sort_choices(cria_runner *r, const cria_vk_step *step)
{
    cria_vk_items items = {count_choices(r, step->op), cria_vk_value(r, step->op->in[1])};
    const u32 count = (u32)r->n_rows * items.per_token, experts = count_experts(step->op);
    if (!step->op->in[1] || count <= experts) return items;
    items.lots = step->data[LOTS];
    items.members = step->data[MEMBERS];
    items.lot_size =
        r->n_rows > CRIA_FEW_UNTIL && count > CRIA_FEW * experts ? CRIA_MANY_CHOICES : CRIA_FEW;
    items.n_lots = most_lots(count, experts, items.lot_size);
    const vk_lots_arguments a = {items.ids, items.lots,     items.members, count,
                                 experts,   items.lot_size, items.n_lots};
    CRIA_DISPATCH(r, step->kernels[SORT], a, (cria_grid){1, 1, 1});
    return items;
}

static void record_up(cria_runner *r, const cria_vk_step *step, const cria_vk_items *items,
                      vk_value hidden)
{
    const cria_gating *how = &step->op->ffn.gating;
    const bool fused = is_fused(&step->op->ffn);
    vk_product_arguments a = {hidden, .per_input = items->per_token,
                              .gating = {how->function, how->limit_before, how->limit_after,
                                         how->limit_up, how->up_offset}};
    cria_vk_products_stage(r, step->products, fused ? 1 : 2, cria_vk_value(r, step->op->in[0]), 1);
    if (!fused) {
        cria_vk_multiply(r, &step->products[UP], items, a);
        cria_gpu_barrier(&r->gpu);
    }
    a.follows_up = !fused;
    cria_vk_multiply(r, &step->products[GATE], items, a);
    cria_gpu_barrier(&r->gpu);
}

static void record_down(cria_runner *r, const cria_vk_step *step, const cria_vk_items *items,
                        vk_value hidden)
{
    const cria_op *op = step->op;
    const vk_value y = cria_vk_value(r, op->out[0]);
    const u32 width = items->per_token * y.width;
    const vk_value results = op->in[1] ? (vk_value){step->data[RESULTS], width, width} : y;
    cria_vk_products_stage(r, &step->products[DOWN], 1, hidden, items->per_token);
    cria_vk_multiply(r, &step->products[DOWN], items,
                     (vk_product_arguments){results, .per_input = 1});
    if (!op->in[1]) return;
    const vk_mix_arguments sum = {results, cria_vk_value(r, op->in[2]), y, items->per_token, 1};
    cria_gpu_barrier(&r->gpu);
    CRIA_DISPATCH(r, step->kernels[SUM], sum, cria_vk_across(r, y.width));
}

static void record(cria_runner *r, const cria_vk_step *step)
{
    const cria_op *op = step->op;
    const cria_vk_items items = sort_choices(r, step);
    const u32 width = items.per_token * (u32)op->ffn.gate.rows;
    vk_value hidden = {step->data[HIDDEN], width, width};
    if (op->kind != CRIA_OP_FFN)
        hidden = cria_vk_value(r, op->kind == CRIA_OP_FFN_UP ? op->out[0] : op->in[0]);
    if (op->kind != CRIA_OP_FFN_DOWN) record_up(r, step, &items, hidden);
    if (op->kind != CRIA_OP_FFN_UP) record_down(r, step, &items, hidden);
}

const cria_vk_op cria_vk_ffn = {prepare, record};
