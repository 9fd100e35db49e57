/* A plug-in chooses its kernels by a tensor's shape, and some then add in another order. So a run
 * is tried on noise in each of its shapes, and keeps those that agree. */
#include <string.h>
#include <xxhash.h>

#include "backend/openvino/openvino.h"

enum {
    PAGES = 4,    /* Before the tile that is tried, if the context is that long. */
    STANDARD = 4, /* Rows. Replies need a shape this small, and prompts lose little in it. */
};

typedef struct trial {
    cria_openvino *ov;
    ov_run *run;
    cria_span span;
    cria_block pages[CRIA_PAGE_TABLES][PAGES + 1];
    cria_block blocks[2 * CRIA_PAGE_TABLES + 1];
    int n_blocks;
    uint64_t seed;
} trial;

/* For each token, a hash of all that the graph gives. */
typedef struct results {
    uint64_t of[OV_WIDE_TILE];
} results;

static float noise(trial *t)
{
    t->seed = t->seed * 6364136223846793005u + 1442695040888963407u;
    return (float)(t->seed >> 40) * 0x1p-23f - 1;
}

static void fill_values(trial *t)
{
    const cria_plan *plan = t->ov->plan;
    for (const cria_op *op = plan->ops + t->run->first; op < plan->ops + t->run->end; op++)
        for (int j = 0; j < CRIA_OP_INPUTS; j++) {
            const cria_value value = cria_whole(plan, op->in[j]);
            float *rows = t->ov->rows[value];
            for (int i = 0; rows && i < t->ov->tile * plan->values[value].width; i++)
                rows[i] = noise(t);
        }
}

static cria_status new_block(trial *t, int kind, cria_block *out, cria_error *err)
{
    cria_openvino *ov = t->ov;
    CRIA_TRY(cria_ov_block_new(&ov->backend, kind, out, err));
    t->blocks[t->n_blocks++] = *out;
    ov_block *block = &ov->blocks[*out];
    for (const ov_place *place = ov->places; place < ov->places + ov->plan->n_states; place++)
        for (size_t at = 0; place->type && place->kind == kind && at < place->size;
             at += (size_t)place->type->bytes)
            place->type->encode(&(float){noise(t)}, block->data + place->offset + at, 1);
    for (int i = 0; i < OV_PAGE_TILES; i++) block->stamps[i] = ++ov->stamp;
    return CRIA_OK;
}

static cria_status make_sequence(trial *t, cria_error *err)
{
    const cria_geometry *geometry = &t->ov->backend.geometry;
    const int last_tile = (t->ov->target.options.max_context - 1) / t->ov->tile * t->ov->tile;
    const int position = CRIA_MIN(PAGES * CRIA_PAGE_TOKENS, last_tile);
    const int last = position / CRIA_PAGE_TOKENS;
    t->span = (cria_span){.position = position, .count = t->ov->tile};
    if (geometry->block_size[CRIA_BLOCK_FIXED])
        CRIA_TRY(new_block(t, CRIA_BLOCK_FIXED, &t->span.fixed, err));
    for (int table = 0; table < geometry->n_tables; table++) {
        cria_block *pages = t->pages[table];
        CRIA_TRY(new_block(t, table, pages, err));
        for (int i = 1; i < last; i++) pages[i] = pages[0];
        CRIA_TRY(new_block(t, table, pages + last, err));
        t->span.pages[table] = pages;
    }
    return CRIA_OK;
}

/* Tokens `first` up to `end` of the span. */
static ov_step step_of(trial *t, int first, int end, int rows)
{
    return (ov_step){t->ov, &t->span, t->span.position + first, end - first, rows, first};
}

static cria_status compute(trial *t, ov_step step, results *out, cria_error *err)
{
    *out = (results){0};
    CRIA_TRY(cria_ov_step_compute(&step, t->run, err));
    for (const ov_port *port = t->run->ports; port < t->run->ports + t->run->n_ports; port++) {
        if (!port->is_output || port->shape.at[0] != OV_ROWS) continue;
        const size_t size = cria_ir_size(port->type, port->sizes) / (size_t)step.rows;
        for (int i = 0; i < step.count; i++) {
            uint64_t *hash = &out->of[step.row + i];
            *hash = XXH3_64bits_withSeed((char *)port->data + i * size, size, *hash);
        }
    }
    return CRIA_OK;
}

static cria_status advance(trial *t, ov_step step, results *out, cria_error *err)
{
    CRIA_TRY(compute(t, step, out, err));
    cria_ov_step_commit(&step, t->run);
    return CRIA_OK;
}

static bool agree(const results *a, const results *b, int first, int end)
{
    return memcmp(a->of + first, b->of + first, (size_t)(end - first) * sizeof *a->of) == 0;
}

/* A narrow shape shows few tokens, and early in a tile their sums have too few terms to differ. So
 * it is tried near the end of one, after which fixed state stands at a tile's start again. */
static cria_status drop_narrow_shapes(trial *t, cria_error *err)
{
    const int late = t->ov->tile - STANDARD;
    results found[STANDARD], standard;
    if (t->run->shapes == t->run->most) return CRIA_OK;
    CRIA_TRY(advance(t, step_of(t, 0, late, t->ov->tile), &standard, err));
    for (int rows = 1; rows < STANDARD; rows *= 2)
        CRIA_TRY(compute(t, step_of(t, late, late + rows, rows), &found[rows], err));
    CRIA_TRY(advance(t, step_of(t, late, t->ov->tile, STANDARD), &standard, err));
    for (int rows = 1; rows < STANDARD; rows *= 2)
        if (!agree(&found[rows], &standard, late, late + rows)) t->run->shapes &= ~rows;
    return CRIA_OK;
}

/* Leaves the results of the widest that it keeps. */
static cria_status drop_wide_shapes(trial *t, results *widest, cria_error *err)
{
    ov_run *run = t->run;
    const int standard = run->shapes & STANDARD ? STANDARD : run->most;
    CRIA_TRY(compute(t, step_of(t, 0, standard, standard), widest, err));
    run->most = standard;
    for (int rows = 2 * standard; rows <= run->shapes; rows *= 2) {
        results found;
        CRIA_TRY(compute(t, step_of(t, 0, rows, rows), &found, err));
        if (!agree(&found, widest, 0, run->most)) run->shapes &= ~rows;
        else *widest = found, run->most = rows;
    }
    return CRIA_OK;
}

/* Once the first token is stored, each of the others moves up a row, and meets it as state. If that
 * shows, tokens must go alone, and always in the first row. */
static cria_status try_moving(trial *t, const results *together, cria_error *err)
{
    ov_run *run = t->run;
    const ov_step first = step_of(t, 0, 1, ov_narrowest(run));
    results alone, moved;
    CRIA_TRY(advance(t, first, &alone, err));
    const ov_step others = step_of(t, 1, run->most, run->most);
    CRIA_TRY(compute(t, others, &moved, err));
    if (agree(&alone, together, 0, 1) && agree(&moved, together, 1, run->most)) return CRIA_OK;
    CRIA_TRY(compute(t, others, &alone, err));
    if (!agree(&alone, &moved, 1, run->most))
        return cria_fail(err, CRIA_IO,
                         "%s gives other results each time; update its driver, or use -dev none",
                         t->ov->target.device.name);
    run->shapes = first.rows;
    run->most = 1;
    return CRIA_OK;
}

cria_status cria_ov_try_shapes(cria_openvino *ov, ov_run *run, cria_error *err)
{
    trial t = {ov, run};
    results together = {0};
    ov->batch = &(cria_batch){&t.span, 1};
    fill_values(&t);
    cria_status status = make_sequence(&t, err);
    if (status == CRIA_OK && t.span.fixed) /* It gets its noise from a whole tile. */
        status = advance(&t, step_of(&t, 0, run->most, run->most), &together, err);
    if (status == CRIA_OK) status = drop_narrow_shapes(&t, err);
    if (status == CRIA_OK) status = drop_wide_shapes(&t, &together, err);
    if (status == CRIA_OK) status = try_moving(&t, &together, err);
    /* The results tell of all that no name does, such as a limit set on the instructions used. */
    ov->backend.layout = XXH3_64bits_withSeed(&together, sizeof together, ov->backend.layout);
    while (t.n_blocks) cria_ov_block_free(&ov->backend, t.blocks[--t.n_blocks]);
    ov->batch = NULL;
    return status;
}
