#include "backend/gpu/op/product.h"

enum {
    HEIGHT = 128, /* Rows in a workgroup of the kernel for many. */
    WIDEST_GRID = 1 << 15,
};

static uint64_t staged_size(const cria_vk_product *p)
{
    return (uint64_t)p->matrix.units * (p->span ? 48 : 128);
}

cria_variant cria_vk_product_variant(const cria_gpu *gpu, const cria_type_info *type,
                                     uint32_t matrices, uint32_t lot)
{
    static const cria_shader *const shaders[2][2] = {
        {&cria_shader_product_few, &cria_shader_product_few_dot},
        {&cria_shader_product_many, &cria_shader_product_many_dot},
    };
    const cria_device *device = &gpu->info;
    const bool codes = type->form != CRIA_FORM_FLOAT, halves = type->group < (int)VK_UNIT;
    cria_variant variant = {shaders[lot > CRIA_FEW][device->integer_dot && codes],
                            {type->type, halves, type->has_offset, matrices, lot, HEIGHT,
                             device->patch.m, device->patch.n, device->patch.k,
                             (u32)device->subgroup_size}};
#ifdef CRIA_COOPERATIVE_MATRICES
    variant.full_subgroups = device->patch.m && lot > CRIA_FEW && codes && !halves;
    if (variant.full_subgroups) variant.shader = &cria_shader_product_matrices;
#endif
    return variant;
}

static cria_kernel compile(cria_runner *r, const cria_type_info *type, u32 matrices, u32 lot)
{
    return cria_gpu_kernel(&r->gpu, cria_vk_product_variant(&r->gpu, type, matrices, lot));
}

void cria_vk_product_prepare(cria_runner *r, cria_vk_product *p, const cria_matrix *matrix,
                             const cria_matrix *up, bool experts)
{
    const cria_type_info *type = matrix->tensor->type;
    vk_matrix records[2] = {cria_vk_matrix(r, matrix)};
    if (up) records[1] = cria_vk_matrix(r, up);
    *p = (cria_vk_product){
        .matrix = records[0],
        .records = cria_gpu_constant(&r->gpu, records, sizeof records),
        .columns = (u32)matrix->columns,
        .matrices = up ? 2 : 1,
        .span = type->form == CRIA_FORM_FLOAT   ? 0
                : type->form == CRIA_FORM_SUPER ? CRIA_SUPER_BLOCK / VK_UNIT
                                                : 1,
        .many = cria_vk_large_lot(type, experts),
    };
    p->stage = CRIA_KERNEL(r, stage, p->span);
    p->for_one = compile(r, type, p->matrices, 1);
    if (r->options.max_tokens > 1) p->for_few = compile(r, type, p->matrices, CRIA_FEW);
    if (r->options.max_tokens > CRIA_FEW_UNTIL)
        p->for_many = compile(r, type, p->matrices, p->many);
}

void cria_vk_products_cut(cria_runner *r, cria_vk_product *products, int count, uint32_t pieces,
                          uint64_t *used)
{
    for (cria_vk_product *p = products; p < products + count; p++) {
        const cria_vk_product *owner = products;
        while (owner->span != p->span) owner++;
        p->stages = owner == p;
        p->staged =
            p->stages
                ? cria_vk_cut(r, used, (uint64_t)r->options.max_tokens * pieces * staged_size(p))
                : owner->staged;
    }
}

void cria_vk_products_stage(cria_runner *r, const cria_vk_product *products, int count, vk_value x,
                            uint32_t pieces)
{
    for (const cria_vk_product *p = products; p < products + count; p++) {
        const vk_stage_arguments a = {x,      p->staged,  (u32)r->n_rows * pieces,
                                      pieces, p->columns, p->matrix.units};
        const uint64_t groups = CRIA_CEIL_DIV((uint64_t)a.items * a.units, 64);
        const cria_grid grid = {CRIA_MIN(groups, WIDEST_GRID), CRIA_CEIL_DIV(groups, WIDEST_GRID),
                                1};
        if (p->stages) CRIA_DISPATCH(r, p->stage, a, grid);
    }
    cria_gpu_barrier(&r->gpu);
}

void cria_vk_multiply(cria_runner *r, const cria_vk_product *p, const cria_vk_items *items,
                      vk_product_arguments a)
{
    const u32 tokens = (u32)r->n_rows;
    a.ids = items->ids;
    a.matrices = p->records;
    a.staged = p->staged;
    a.lots = items->lots;
    a.members = items->members;
    a.items = tokens * items->per_token;
    a.per_token = items->per_token;

    u32 lot = tokens == 1 || a.ids.address ? 1 : tokens <= CRIA_FEW_UNTIL ? CRIA_FEW : p->many;
    cria_grid grid = {0, CRIA_CEIL_DIV(tokens, lot), a.per_token};
    if (items->lots) {
        lot = items->lot_size;
        grid = (cria_grid){0, items->n_lots, 1};
    }
    grid.x = CRIA_CEIL_DIV(p->matrix.rows, lot > CRIA_FEW ? HEIGHT / p->matrices : VK_TILE);
    CRIA_DISPATCH(r, lot == 1 ? p->for_one : lot == CRIA_FEW ? p->for_few : p->for_many, a, grid);

    const uint64_t rows = (uint64_t)p->matrices * p->matrix.rows;
    cria_vk_count(r, CRIA_MIN(a.items, p->matrix.count) * rows * p->matrix.tile_size / VK_TILE,
                  a.items * rows * p->columns);
}
