#include "backend/gpu/op/product.h"

#include "backend/gpu/records/experts.h"

enum {
    LARGE = 256,    /* The rows and columns from which half floats go to the matrix units. */
    OWN_TOKENS = 2, /* Up to here, staging in every group of a few job is quicker than a row job. */
};

static const cria_product_calls *calls_of(const cria_gpu_backend *g)
{
    return g->gpu.info.driver->gpu->products;
}

static u32 form_of(const cria_gpu_backend *g, const cria_matrix *m, bool exact)
{
    const cria_type_info *type = m->tensor->type;
    if (type->form != CRIA_FORM_FLOAT)
        return (type->form == CRIA_FORM_SUPER ? GPU_FORM_SUPER : GPU_FORM_PLAIN) |
               (type->group < (int)GPU_UNIT ? GPU_FORM_SPLIT : 0) |
               (type->has_offset ? GPU_FORM_OFFSET : 0);
    if (exact || g->options.portable || cria_product_is_plain(&g->gpu.info, type->type) ||
        cria_whole_rows(m) < LARGE || m->columns < LARGE ||
        !calls_of(g)->multiplies_halves(&g->gpu.info, type->type))
        return GPU_FORM_FLOATS;
    return type->type == CRIA_F16 ? GPU_FORM_F16 : GPU_FORM_BF16;
}

/* `size` is a piece's columns. */
static gpu_pieces place_pieces(cria_type type, u32 units, u32 size)
{
    const cria_gpu_format f = cria_gpu_formats[type];
    const u32 rest_bytes = f.bytes - 16 * f.quads;
    const u32 each = size / GPU_UNIT, padding = -units % each;
    const u32 body = GPU_TILE / f.units * 16 * f.quads,
              rest = GPU_TILE / f.units * rest_bytes; /* A unit's. */
    return (gpu_pieces){each * body,
                        each * rest,
                        padding * body,
                        (int)(units * body) - (int)(padding * rest),
                        CRIA_MIN(rest_bytes, 2),
                        padding * 4 / each};
}

void cria_gpu_product_prepare(cria_gpu_backend *g, cria_gpu_product *p, const cria_matrix *matrix,
                              const cria_matrix *up, bool exact)
{
    const cria_type type = matrix->tensor->type->type;
    const u32 form = form_of(g, matrix, exact), columns = (u32)matrix->columns;
    const u32 piece = form == GPU_FORM_F16 || form == GPU_FORM_BF16 ? 64 : 128;
    const gpu_matrix record = cria_gpu_matrix(g, matrix);
    *p = (cria_gpu_product){.job = {.matrices = {record},
                                    .pieces = place_pieces(type, record.units, piece),
                                    .inputs = {.form = form,
                                               .columns = columns,
                                               .pieces = CRIA_CEIL_DIV(columns, piece)},
                                    .type = type,
                                    .paired = up != NULL},
                            .stage = CRIA_KERNEL(g, stage, 0),
                            .wide.items = GPU_FEW_ITEMS,
                            .narrow.items = GPU_FEW_ITEMS};
    if (up) p->job.matrices[1] = cria_gpu_matrix(g, up);
    calls_of(g)->prepare_few(g, p);
    if (g->options.max_tokens > GPU_FEW_ITEMS && !cria_product_is_plain(&g->gpu.info, type))
        calls_of(g)->prepare_many(g, p);
}

/* The first of the products whose inputs are staged as those of `p`. */
static const cria_gpu_product *stager_of(const cria_gpu_product *products,
                                         const cria_gpu_product *p)
{
    while ((products->job.inputs.form ^ p->job.inputs.form) & GPU_STAGING) products++;
    return products;
}

void cria_gpu_products_cut(cria_gpu_backend *g, cria_gpu_product *products, int count,
                           u32 per_token, uint64_t *used)
{
    for (cria_gpu_product *p = products; p < products + count; p++) {
        gpu_inputs *in = &p->job.inputs;
        const uint64_t size =
            (uint64_t)g->options.max_tokens * per_token * in->pieces * GPU_CHUNK_BYTES;
        in->per_token = per_token;
        if (stager_of(products, p) != p) in->staged = stager_of(products, p)->job.inputs.staged;
        else if (in->form != GPU_FORM_FLOATS) in->staged = cria_gpu_cut(g, used, size);
    }
}

static gpu_inputs inputs_of(const cria_gpu_backend *g, const cria_gpu_product *p,
                            const gpu_items *items, gpu_value x)
{
    gpu_inputs in = p->job.inputs;
    in.x = x;
    const bool few = items->ids.address ? items->width <= 1 : g->n_rows <= OWN_TOKENS;
    if (few && !p->needs_staging) in.staged = 0;
    return in;
}

void cria_gpu_products_stage(cria_gpu_backend *g, const cria_gpu_product *products, int count,
                             const gpu_items *items, gpu_value x)
{
    for (const cria_gpu_product *p = products; p < products + count; p++) {
        const gpu_inputs in = inputs_of(g, p, items, x);
        const gpu_stage_some_arguments some = {in, items->row_groups, items->members, items->width};
        if (!in.staged || stager_of(products, p) != p) continue;
        if (items->n_listed)
            CRIA_DISPATCH(g, p->stage_some, some,
                          (cria_grid){items->width, items->n_row_groups, 1});
        else CRIA_DISPATCH(g, p->stage, in, (cria_grid){1, (uint64_t)g->n_rows, 1});
    }
    cria_gpu_barrier(&g->gpu);
}

/* Sorted choices keep the width that they have. */
static void set_width(gpu_product *job, u32 width)
{
    if (job->ids.address) return;
    job->width = width;
    job->n_row_groups = CRIA_CEIL_DIV(job->tokens, width) * job->per_token;
}

static const cria_gpu_shape *shape_of(const cria_gpu_product *p, const gpu_product *job)
{
    return job->width > p->narrow.items ? &p->wide : &p->narrow;
}

static uint64_t set_shape(const cria_gpu_product *p, gpu_product *job, u32 width)
{
    set_width(job, width);
    job->tiles = shape_of(p, job)->tiles;
    return cria_gpu_product_groups(job);
}

/* Row groups are narrowed until they fill the GPU. Returns false where a few job would fill it
 * better. */
static bool shape_many(const cria_device *device, const cria_gpu_product *p, gpu_product *job)
{
    const uint64_t processors = (uint64_t)device->multiprocessors;
    uint64_t groups =
        set_shape(p, job, job->tokens > p->narrow.items ? p->wide.items : p->narrow.items);
    if (job->ids.address) return true;
    if (3 * groups < 2 * processors) groups = set_shape(p, job, p->narrow.items);
    while (3 * groups < 2 * processors && job->width > 16)
        groups = set_shape(p, job, job->width / 2);
    return job->inputs.form == GPU_FORM_FLOATS || job->tokens > 2 * GPU_FEW_ITEMS ||
           2 * groups >= processors;
}

void cria_gpu_product_run(cria_gpu_backend *g, const cria_gpu_product *p, const gpu_items *items,
                          gpu_value x, gpu_value y)
{
    const u32 count = items->n_listed ? items->n_listed : (u32)g->n_rows * items->per_token;
    gpu_product job = p->job;
    job.inputs = inputs_of(g, p, items, x);
    job.y = y;
    job.ids = items->ids;
    job.row_groups = items->row_groups;
    job.members = items->members;
    job.tokens = (u32)g->n_rows;
    job.per_token = items->per_token;
    job.n_row_groups = items->row_groups ? items->n_row_groups : count;
    job.width = items->row_groups ? items->width : 1;

    const u32 width = CRIA_MIN(job.ids.address ? job.width : job.tokens, p->wide.items);
    cria_kernel kernel = p->few;
    if (width > GPU_FEW_ITEMS && shape_many(&g->gpu.info, p, &job))
        kernel = shape_of(p, &job)->kernel;
    else {
        set_width(&job, CRIA_MIN(job.tokens, GPU_FEW_ITEMS));
        calls_of(g)->shape_few(&g->gpu.info, &job);
    }
    CRIA_DISPATCH(g, kernel, job, (cria_grid){cria_gpu_product_groups(&job), 1, 1});

    const gpu_matrix *m = job.matrices;
    const uint64_t rows = (uint64_t)m->rows << job.paired;
    const u32 met = items->n_listed ? items->n_matrices : CRIA_MIN(count, m->count);
    cria_gpu_count(&g->gpu, met * rows * m->tile_size / GPU_TILE,
                   count * rows * job.inputs.columns);
}
