/* The ops other than attention that write and read rows of state. */
#include "backend/gpu/runner.h"

enum { SCORED_TOGETHER = 128, WAVE_SCORES = 1 << 22 };

static void prepare_store(cria_runner *r, cria_vk_step *step)
{
    step->kernels[0] = CRIA_KERNEL(r, store, r->places[step->op->state].type->type);
}

static void store(cria_runner *r, const cria_vk_step *step)
{
    const vk_store_arguments a = {cria_vk_value(r, step->op->in[0]), cria_vk_rows(r),
                                  r->places[step->op->state].rows,
                                  (u32)r->plan->states[step->op->state].parts};
    CRIA_DISPATCH(r, step->kernels[0], a,
                  cria_vk_across(r, (uint64_t)a.parts * CRIA_CEIL_DIV(a.state.width, VK_UNIT)));
}

static void prepare_compress(cria_runner *r, cria_vk_step *step)
{
    const cria_compress_op *op = &step->op->compress;
    step->kernels[0] = CRIA_KERNEL(r, compress, 0);
    if (op->scores)
        step->data[0] =
            cria_vk_floats(r, op->bias, (size_t)op->ratio * r->places[op->scores].rows.width);
}

static void compress(cria_runner *r, const cria_vk_step *step)
{
    const cria_compress_op *op = &step->op->compress;
    const vk_compress_arguments a = {cria_vk_value(r, step->op->out[0]),
                                     cria_vk_rows(r),
                                     step->data[0],
                                     r->places[op->values].rows,
                                     r->places[op->scores].rows,
                                     (u32)op->ratio,
                                     op->overlap};
    CRIA_DISPATCH(r, step->kernels[0], a, cria_vk_across(r, a.y.width));
}

/* How many scores fit in the scratch. Tokens go through in waves that have at most so many. */
static uint64_t score_capacity(const cria_runner *r, const cria_select_op *op)
{
    const uint64_t longest = (uint64_t)r->options.max_context / r->places[op->keys].rows.stride + 1;
    return CRIA_MAX(longest, CRIA_MIN(longest * (uint64_t)r->options.max_tokens, WAVE_SCORES));
}

static void prepare_select(cria_runner *r, cria_vk_step *step)
{
    const cria_select_op *op = &step->op->select;
    step->kernels[0] = CRIA_KERNEL(r, select_score, r->places[op->keys].type->type,
                                   CRIA_MIN(CRIA_ROUND_UP((u32)op->heads, 4), 16));
    step->kernels[1] = CRIA_KERNEL(r, select_best, 0);
    step->data[0] = cria_vk_cut(r, &(uint64_t){0}, score_capacity(r, op) * sizeof(u32));
}

static void select_rows(cria_runner *r, const cria_vk_step *step)
{
    const cria_select_op *op = &step->op->select;
    const cria_vk_place *keys = &r->places[op->keys];
    const u32 line = CRIA_MAX((u32)(r->last_position + 1) / keys->rows.stride, 1);
    const int tokens = r->n_rows,
              wave = (int)CRIA_MIN(score_capacity(r, op) / line, (uint64_t)tokens);
    const uint64_t values = line > (u32)op->count ? (uint64_t)line * keys->rows.width : 0;
    for (; r->first_row < tokens; r->first_row += wave) {
        const uint64_t count = (uint64_t)CRIA_MIN(wave, tokens - r->first_row);
        const vk_select_arguments a = {cria_vk_value(r, step->op->in[0]),
                                       cria_vk_value(r, step->op->in[1]),
                                       cria_vk_value(r, step->op->out[0]),
                                       cria_vk_rows(r),
                                       step->data[0],
                                       keys->rows,
                                       (u32)op->heads,
                                       (u32)op->count,
                                       op->expand,
                                       line};
        if (values)
            CRIA_DISPATCH(r, step->kernels[0], a,
                          (cria_grid){count, CRIA_CEIL_DIV(line, SCORED_TOGETHER), 1});
        cria_gpu_barrier(&r->gpu);
        CRIA_DISPATCH(r, step->kernels[1], a, (cria_grid){count, 1, 1});
        cria_gpu_barrier(&r->gpu);
        cria_vk_count(r, cria_type_size(keys->type, values), count * values * a.heads);
    }
}

const cria_vk_op cria_vk_store = {prepare_store, store, true};
const cria_vk_op cria_vk_compress = {prepare_compress, compress};
const cria_vk_op cria_vk_select = {prepare_select, select_rows};
