/* A layer of experts that live in the machine's memory. The host waits for the inputs and choices,
 * deals the experts out, and makes the row groups of the GPU's. It then takes turns: it gives the
 * GPU the waves that will arrive during the CPU's next round, computes that round, and has its
 * results collected. The GPU sums them all, in the order of selection.
 *
 * The host writes the results and lists only after it has seen the layer's choices, and so after
 * all the commands that read them for the layer before. */
#include <string.h>

#include "backend/gpu/experts/experts.h"
#include "backend/gpu/op/ffn.h"
#include "base/os/clock.h"

/* Where the lists have their row groups and members, and where they end, in words. */
typedef struct lists {
    u32 row_groups, members, end;
} lists;

/* So that the commands of a step that recurs are always the same, the kept experts then have all
 * the row groups that they could need, and the waves have as many more. */
static lists place_lists(u32 experts, u32 row_groups, u32 members, bool recurs)
{
    const u32 times = recurs ? 2 : 1, first = CRIA_ROUND_UP(experts, 2);
    return (lists){first, first + times * 2 * row_groups,
                   first + times * (2 * row_groups + members)};
}

void cria_gpu_ram_ffn_prepare(cria_gpu_backend *g, cria_gpu_step *step, uint64_t *used)
{
    const cria_gpu_product *p = step->products;
    const u32 experts = cria_gpu_experts(step->op);
    const u32 items = (u32)g->options.max_tokens * cria_gpu_choices(g, step->op);
    const uint64_t size =
        place_lists(experts, items, items + experts * GPU_WIDEST, true).end * sizeof(u32);
    const gpu_matrix matrices[] = {p[GATE].job.matrices[0],
                                   p[GATE].job.paired ? p[GATE].job.matrices[1]
                                                      : p[UP].job.matrices[0],
                                   p[DOWN].job.matrices[0]};
    step->kernels[COLLECT] = CRIA_KERNEL(g, experts_collect, 0);
    step->products[DOWN].stage_some = CRIA_KERNEL(g, experts_stage, 0);
    step->data[LISTS] = cria_gpu_cut(g, used, size);
    step->data[INPUTS] =
        cria_gpu_cut(g, used, g->options.max_tokens * step->ram->width * sizeof(float));
    cria_gpu_add_layer(g, step, matrices + (step->op->kind == CRIA_OP_FFN_DOWN ? DOWN : GATE));
    if (g->experts) g->experts->lists_size = CRIA_MAX(g->experts->lists_size, size);
}

/* All the row groups. Choices that would not be sorted are each one. */
static gpu_items items_of(const cria_gpu_backend *g, const cria_gpu_step *step, lists *at)
{
    gpu_items items = cria_gpu_ffn_items(g, step);
    if (!items.width) {
        items.width = 1;
        items.n_row_groups = (u32)g->n_rows * items.per_token;
    }
    *at = place_lists(cria_gpu_experts(step->op), items.n_row_groups,
                      items.n_row_groups * items.width, g->gpu.order.recurs);
    items.row_groups = step->data[LISTS] + at->row_groups * sizeof(u32);
    items.members = step->data[LISTS] + at->members * sizeof(u32);
    return items;
}

static gpu_value shared_rows(const cria_gpu_backend *g, size_t first, size_t stride)
{
    return (gpu_value){g->experts->shared.address + first * sizeof(float), (u32)stride};
}

static void copy(cria_gpu_backend *g, gpu_value to, gpu_value from, int rows)
{
    to.width = from.width;
    const gpu_copy_arguments a = {from, to, 1, from.width};
    CRIA_DISPATCH(g, g->copy, a, (cria_grid){CRIA_CEIL_DIV(from.width, 64), (uint64_t)rows, 1});
}

/* As the kernel "sort" would, for some of the deal's experts. Returns the next row group. */
static u32 list_row_groups(const gpu_experts *s, lists at, u32 width, u32 next, int first, int end)
{
    const cria_choices *choices = &s->deal.choices;
    u32 *const words = s->lists.data, (*row_groups)[2] = (u32(*)[2])(words + at.row_groups);
    for (const int *expert = s->deal.order + first; expert < s->deal.order + end; expert++) {
        const u32 uses = (u32)choices->uses[*expert];
        memcpy(&words[at.members + next * width], choices->sorted + choices->starts[*expert],
               uses * sizeof(u32));
        for (u32 done = 0; done < uses; done += width, next++) {
            row_groups[next][0] = (u32)*expert;
            row_groups[next][1] = CRIA_MIN(uses - done, width);
        }
    }
    return next;
}

/* Returns how many row groups the kept experts have. */
static u32 send_lists(cria_gpu_backend *g, const cria_gpu_step *step, const gpu_items *items,
                      lists at)
{
    const gpu_experts *s = g->experts;
    memset((u32 *)s->lists.data + at.row_groups, 0, (at.members - at.row_groups) * sizeof(u32));
    u32 kept = list_row_groups(s, at, items->width, 0, 0, s->deal.n_kept);
    if (g->gpu.order.recurs) kept = items->n_row_groups;
    list_row_groups(s, at, items->width, kept, s->deal.n_kept, s->deal.n_ordered);
    copy(g, (gpu_value){step->data[LISTS], at.end}, (gpu_value){s->lists.address, at.end, at.end},
         1);
    return kept;
}

/* The next of all the `items`' row groups are those of these experts, and at least `least`. */
static gpu_work multiply(cria_gpu_backend *g, const cria_gpu_step *step, gpu_items items,
                         const int *experts, int count, u32 least)
{
    gpu_deal *deal = &g->experts->deal;
    items.row_groups += (uint64_t)deal->groups_done * 2 * sizeof(u32);
    items.members += (uint64_t)deal->groups_done * items.width * sizeof(u32);
    items.n_row_groups = 0;
    for (int i = 0; i < count; i++) {
        const u32 uses = (u32)deal->choices.uses[experts[i]];
        items.n_row_groups += CRIA_CEIL_DIV(uses, items.width);
        items.n_listed += uses;
        items.n_matrices += uses > 0;
    }
    deal->groups_done += items.n_row_groups = CRIA_MAX(items.n_row_groups, least);
    if (items.n_listed) cria_gpu_ffn_multiply(g, step, &items);
    return cria_gpu_work_of(deal->layer, (int)items.n_matrices, (int)items.n_listed);
}

/* The link and the CPU were dealt to end together, so each round has its share of the waves. Their
 * commands differ from step to step, and so are kept out of replays. */
static void run_waves(cria_gpu_backend *g, const cria_gpu_step *step, int round)
{
    gpu_experts *s = g->experts;
    gpu_deal *deal = &s->deal;
    const gpu_items items = items_of(g, step, &(lists){0});
    const u32 recurs = g->gpu.order.recurs;
    const double later = round < deal->n_rounds ? 1 - deal->ends[round] : 0;
    const int left = (int)((deal->n_waves - deal->n_arrived) * later);
    g->gpu.order.recurs = false;
    for (; deal->waves_done < deal->n_waves - left; deal->waves_done++) {
        const bool timed = s->wave.work.bytes == 0;
        const gpu_bay wave = cria_gpu_unload(s, deal->choices.uses, timed ? s->wave.start : NULL);
        const gpu_work work = multiply(g, step, items, wave.experts, wave.count, 0);
        cria_gpu_submit(&g->gpu);
        if (!timed) continue;
        cria_gpu_mark(&g->gpu, CRIA_QUEUE_WORK, s->wave.end);
        s->wave.work = work;
    }
    g->gpu.order.recurs = recurs;
}

/* A prompt's inputs take the link some time. So they are only packed here, and are read while the
 * GPU goes on, if the CPU needs them at all. */
static void send_down(cria_gpu_backend *g, const cria_gpu_step *step)
{
    const gpu_value x = cria_gpu_value(g, step->op->in[0]),
                    ids = cria_gpu_value(g, step->op->in[1]);
    const gpu_value packed = {step->data[INPUTS], x.width};
    copy(g, shared_rows(g, step->ram->ids, ids.width), ids, g->n_rows);
    copy(g, g->gpu.order.recurs ? shared_rows(g, step->ram->inputs, x.width) : packed, x,
         g->n_rows);
    cria_gpu_mark(&g->gpu, CRIA_QUEUE_WORK, g->experts->routed);
}

static void read_inputs(cria_gpu_backend *g, const cria_gpu_step *step)
{
    cria_gpu *gpu = &g->gpu;
    float *inputs = (float *)g->experts->shared.data + step->ram->inputs;
    const size_t size = (size_t)g->n_rows * step->ram->width * sizeof *inputs;
    if (!gpu->order.recurs && cria_gpu_submit(gpu))
        cria_gpu_check(gpu, gpu->api->queues->read(gpu->device, inputs, step->data[INPUTS], size),
                       "run");
}

void cria_gpu_ram_ffn_record(cria_gpu_backend *g, const cria_gpu_step *step)
{
    gpu_experts *s = g->experts;
    gpu_layer *layer = cria_gpu_layer_of(g, step);
    lists at;
    const gpu_items items = items_of(g, step, &at);
    send_down(g, step);
    cria_gpu_promote(s, layer);
    cria_gpu_fill_until(s, s->routed);
    if (!cria_gpu_works(&g->gpu)) return;

    cria_gpu_deal(s, layer);
    const u32 kept = send_lists(g, step, &items, at);
    cria_gpu_ffn_stage(g, step, &items);
    multiply(g, step, items, s->deal.order, s->deal.n_kept, kept);
    run_waves(g, step, 0);
}

/* Without that kernel, the CPU has computed every choice, and a plain copy will do. */
static void collect(cria_gpu_backend *g, const cria_gpu_step *step, int round)
{
    const gpu_value to = cria_gpu_ffn_results(g, step), ids = cria_gpu_value(g, step->op->in[1]);
    const gpu_collect_arguments a = {.from = shared_rows(g, 0, step->ram->frame_size),
                                     .to = to,
                                     .ids = ids,
                                     .rounds = step->data[LISTS],
                                     .round = (u32)round,
                                     .experts = cria_gpu_experts(step->op),
                                     .pitch = (u32)step->ram->pitch,
                                     .size = to.width / ids.width};
    const gpu_copy_arguments all = {a.from, to, ids.width, a.size, a.pitch, a.size};
    if (!g->experts->trusted) CRIA_DISPATCH(g, g->copy, all, cria_gpu_across(g, to.width));
    else
        CRIA_DISPATCH(g, step->kernels[COLLECT], a, (cria_grid){ids.width, (uint64_t)g->n_rows, 1});
}

cria_status cria_gpu_ram_ffn_finish(cria_gpu_backend *g, const cria_gpu_step *step, cria_error *err)
{
    gpu_experts *s = g->experts;
    const gpu_deal *deal = &s->deal;
    if (deal->n_rounds) read_inputs(g, step);
    for (int round = 0; round < deal->n_rounds && cria_gpu_submit(&g->gpu); round++) {
        const double started = cria_clock();
        const cria_status status = cria_ram_experts_run(
            &g->ram, step->ram, s->shared.data, g->n_rows,
            (cria_round){deal->choices, deal->rounds, round}, cria_gpu_profile_of(g, step), err);
        if (status != CRIA_OK) {
            cria_gpu_drop_waves(s);
            return status;
        }
        cria_gpu_learn(&s->cpu, deal->work[round], cria_clock() - started);
        collect(g, step, round);
        run_waves(g, step, round + 1);
        cria_gpu_fill_bays(s);
    }
    cria_gpu_ffn_sum(g, step);
    return CRIA_OK;
}
