/* The gated FFN, dense or of experts. Each (token, choice) pair is a slot. Slots are sorted by
 * expert, so that an expert's weights are read once; a dense FFN is one expert that every token
 * chose. Either half can run alone, with the hidden rows in a value rather than in scratch. Without
 * weights to sum them by, the choices' results lie side by side in the output. */
#include <assert.h>

#include "backend/cpu/product.h"

enum { GATE, UP, DOWN };

typedef struct ffn {
    const cria_cpu *cpu;
    const cria_step *step;
    bool routed, sums;
    cria_round round;
    int first, last; /* The matrices that the op has. */
    int choices, n_groups, n_slots;
    size_t tile_size;
    int32_t *ids, *slot_of; /* Per token and choice. */
    cria_row_group *groups;
    const cria_row_group *wave; /* The first of those being worked on. */
    const float **x;
    cria_input by_token[2], by_slot[2], down; /* The pairs are for gate and up. */
    float *hidden, *results;
    float **hidden_rows, **result_rows; /* Per slot. */
} ffn;

/* Floats from one slot's row to the next, clear of a power of two. */
static size_t stride_of(const cria_weights *weights)
{
    return CRIA_ROUND_UP((size_t)weights->matrix->rows, 16) | 16;
}

static void cut_inputs(ffn *job, cria_scratch *scratch, size_t tokens)
{
    const cria_weights *weights = job->step->weights;
    job->x = cria_cut(scratch, tokens, sizeof *job->x);
    for (int m = GATE; m <= UP; m++) {
        const bool shares = m == UP && cria_same_input(&weights[GATE], &weights[UP]);
        job->by_token[m] =
            shares ? job->by_token[GATE] : cria_input_cut(scratch, &weights[m], tokens);
        job->by_slot[m] = (cria_input){
            .x = cria_cut(scratch, tokens * job->choices, sizeof(void *)), .step = tokens};
    }
}

static ffn cut(const cria_cpu *cpu, const cria_step *step, cria_scratch *scratch, size_t tokens)
{
    const cria_weights *weights = step->weights;
    ffn job = {.cpu = cpu, .step = step, .routed = step->op->in[1], .sums = step->op->in[2]};
    job.first = step->op->kind == CRIA_OP_FFN_DOWN ? DOWN : GATE;
    job.last = step->op->kind == CRIA_OP_FFN_UP ? UP : DOWN;
    job.choices = job.routed ? cria_width_of(cpu, step->op->in[1]) : 1;
    for (int m = job.first; m <= job.last; m++)
        job.tile_size = CRIA_MAX(job.tile_size, weights[m].tile_size);
    const size_t slots = tokens * job.choices;
    const size_t experts = (size_t)weights[job.first].matrix->count;
    job.round.choices.uses = cria_cut(scratch, experts, sizeof(int));
    job.round.choices.starts = cria_cut(scratch, experts, sizeof(int));
    job.round.choices.sorted = cria_cut(scratch, slots, sizeof(int32_t));
    job.ids = cria_cut(scratch, slots, sizeof *job.ids);
    job.slot_of = cria_cut(scratch, slots, sizeof *job.slot_of);
    job.groups = cria_cut(scratch, slots, sizeof *job.groups);
    job.hidden_rows = cria_cut(scratch, slots, sizeof(float *));
    job.result_rows = cria_cut(scratch, slots, sizeof(float *));
    if (job.first == GATE) cut_inputs(&job, scratch, tokens);
    if (job.last != DOWN) return job;

    job.down = cria_input_cut(scratch, &weights[DOWN], slots);
    /* Once quantized, the hidden rows are done with, and the results can take their place. */
    cria_scratch reused = *scratch;
    if (job.first == GATE)
        job.hidden = cria_cut(scratch, slots * stride_of(&weights[GATE]), sizeof(float));
    job.results = cria_cut(weights[DOWN].product->quantize ? &reused : scratch,
                           job.sums ? slots * stride_of(&weights[DOWN]) : 0, sizeof(float));
    scratch->used = CRIA_MAX(scratch->used, reused.used);
    return job;
}

/* A thread's buffers: one tile of gate and of up results for each token of a row group. */
typedef struct buffers {
    cria_tile_scratch work;
    float *pairs;
    float **rows;
} buffers;

static buffers cut_buffers(cria_scratch *scratch, size_t tile_size)
{
    buffers b = {.pairs =
                     cria_cut(scratch, CRIA_PRODUCT_TOKENS, sizeof(float) * 2 * CRIA_MAX_TILE)};
    b.rows = cria_cut(scratch, CRIA_PRODUCT_TOKENS, sizeof(float *));
    b.work = cria_tile_scratch_cut(scratch, tile_size);
    return b;
}

static void prepare(cria_cpu *cpu, cria_step *step)
{
    const cria_ffn_op *op = &step->op->ffn;
    const cria_matrix *const matrices[] = {&op->gate, &op->up, &op->down};
    for (int m = GATE; m <= DOWN; m++)
        if (matrices[m]->tensor) step->weights[m] = cria_weights_of(cpu, matrices[m]);
    cria_scratch shared = {0}, local = {0};
    cut_buffers(&local, cut(cpu, step, &shared, (size_t)cpu->options.max_tokens).tile_size);
    cria_reserve(cpu, shared.used, local.used);
}

static int round_of(const ffn *job, int expert)
{
    return job->round.of_experts ? job->round.of_experts[expert] : 0;
}

/* A choice's part of a token's value. */
static float *part_of(const ffn *job, cria_value value, int token, int choice)
{
    const size_t size = (size_t)(cria_width_of(job->cpu, value) / job->choices);
    return cria_floats_of(job->cpu, &job->cpu->rows[token], value) + choice * size;
}

static void point_slot(const ffn *job, int slot, int token, int choice)
{
    const cria_op *op = job->step->op;
    const cria_weights *weights = job->step->weights;
    job->slot_of[token * job->choices + choice] = slot;
    for (int m = job->first; m <= UP; m++) job->by_slot[m].x[slot] = job->by_token[m].x[token];
    job->hidden_rows[slot] =
        job->hidden ? job->hidden + slot * stride_of(&weights[GATE])
                    : part_of(job, job->first == GATE ? op->out[0] : op->in[0], token, choice);
    job->result_rows[slot] = job->sums ? job->results + slot * stride_of(&weights[DOWN])
                                       : part_of(job, op->out[0], token, choice);
}

static void sort_choices(const ffn *job)
{
    const cria_cpu *cpu = job->cpu;
    for (int t = 0, i = 0; t < cpu->n_rows; t++) {
        const int32_t *ids = cria_ints_of(cpu, &cpu->rows[t], job->step->op->in[1]);
        for (int c = 0; c < job->choices; c++) job->ids[i++] = job->routed ? ids[c] : 0;
    }
    cria_choices_sort(&job->round.choices, job->ids, cpu->n_rows * job->choices,
                      job->step->weights[job->last].matrix->count);
}

/* Gives the choices of the round's experts their slots, and cuts each expert's into row groups. */
static void fill_slots(ffn *job)
{
    const cria_weights *weights = &job->step->weights[job->last];
    const cria_choices *choices = &job->round.choices;
    for (int expert = 0; expert < weights->matrix->count; expert++) {
        const int count = choices->uses[expert];
        if (!count || round_of(job, expert) != job->round.number) continue;
        const int size = cria_row_group_size(job->cpu, count, weights->tiles * job->choices);
        const int32_t *own = choices->sorted + choices->starts[expert];
        for (int at = 0; at < count; at += size)
            job->groups[job->n_groups++] =
                (cria_row_group){expert, job->n_slots + at, CRIA_MIN(size, count - at)};
        for (int i = 0; i < count; i++)
            point_slot(job, job->n_slots++, own[i] / job->choices, own[i] % job->choices);
    }
}

static void hidden_task(void *context, int task, int thread)
{
    const ffn *job = context;
    const cria_cpu *cpu = job->cpu;
    const cria_weights *weights = job->step->weights;
    const cria_row_group group = job->wave[task / weights[GATE].tiles];
    const int tile = task % weights[GATE].tiles, at = tile * cpu->k.tile;
    const int size = CRIA_MIN(cpu->k.tile, weights[GATE].matrix->rows - at);
    cria_scratch local = cria_local_scratch(cpu, thread);
    assert(local.base);
    const buffers b = cut_buffers(&local, job->tile_size);
    for (int t = 0; t < group.count; t++) b.rows[t] = b.pairs + (size_t)t * 2 * cpu->k.tile;
    for (int m = GATE; m <= UP; m++)
        cria_multiply_tile(cpu, &b.work, &weights[m], tile, &job->by_slot[m], group, b.rows,
                           (size_t)m * cpu->k.tile);
    for (int t = 0; t < group.count; t++)
        cpu->k.gate(job->hidden_rows[group.first + t] + at, b.rows[t], b.rows[t] + cpu->k.tile,
                    size, &job->step->op->ffn.gating);
}

static void down_task(void *context, int task, int thread)
{
    const ffn *job = context;
    const cria_weights *down = &job->step->weights[DOWN];
    const cria_row_group group = job->wave[task / down->tiles];
    const int tile = task % down->tiles;
    cria_scratch local = cria_local_scratch(job->cpu, thread);
    const buffers b = cut_buffers(&local, job->tile_size);
    cria_multiply_tile(job->cpu, &b.work, down, tile, &job->down, group,
                       job->result_rows + group.first, (size_t)tile * job->cpu->k.tile);
}

static void sum_task(void *context, int token, int thread)
{
    const ffn *job = context;
    const cria_cpu *cpu = job->cpu;
    const cria_op *op = job->step->op;
    const int *slots = job->slot_of + (size_t)token * job->choices, width = op->ffn.down.rows;
    const float *weights = cria_floats_of(cpu, &cpu->rows[token], op->in[2]);
    float *y = cria_floats_of(cpu, &cpu->rows[token], op->out[0]);
    (void)thread;
    cpu->k.scale(y, job->result_rows[slots[0]], weights[0], width);
    for (int c = 1; c < job->choices; c++)
        cpu->k.add_scaled(y, job->result_rows[slots[c]], weights[c], width);
}

/* Where the row groups of the expert that has row group `first` end. */
static int expert_end(const ffn *job, int first)
{
    int end = first + 1;
    while (end < job->n_groups && job->groups[end].index == job->groups[first].index) end++;
    return end;
}

static void ask_for_round(const ffn *job, int round, int first, int last)
{
    const cria_weights *weights = job->step->weights;
    const int *uses = job->round.choices.uses;
    for (int expert = 0; expert < weights[job->first].matrix->count; expert++)
        for (int m = first; m <= last && uses[expert] && round_of(job, expert) == round; m++)
            cria_expert_cache_ask(job->cpu->expert_cache, &weights[m], expert, uses[expert]);
}

/* Lists what a streamed step needs, in the order of its two passes; then what must only stay. */
static void ask_for_experts(const ffn *job)
{
    ask_for_round(job, job->round.number, job->first, UP);
    ask_for_round(job, job->round.number, DOWN, job->last);
    ask_for_round(job, CRIA_ROUND_OF_UPLOADS, job->first, job->last);
    cria_expert_cache_start(job->cpu->expert_cache, job->cpu->n_rows);
}

/* Runs `task` on every tile of every row group: at once, or in waves as streamed experts arrive.
 * Each expert takes `matrices` of the cache's list, in which *done is our place. */
static void run_pass(ffn *job, cria_task *task, const cria_weights *weights, int matrices,
                     int *done)
{
    const cria_cpu *cpu = job->cpu;
    for (int first = 0, end = job->n_groups; first < job->n_groups; first = end) {
        if (weights->resident) {
            const int arrived = cria_expert_cache_await(cpu->expert_cache, *done, *done + matrices);
            for (end = first; end < job->n_groups && *done + matrices <= arrived; *done += matrices)
                end = expert_end(job, end);
        }
        job->wave = job->groups + first;
        cria_pool_run(cpu->pool, (end - first) * weights->tiles, task, job);
    }
}

static void observe(const ffn *job, const cria_observer *observer)
{
    for (int i = 0; i < job->cpu->n_rows * job->choices; i++) {
        const int token = i / job->choices, expert = job->ids[i];
        for (int m = GATE; m <= DOWN; m++)
            observer->see(observer->user, job->step->weights[m].matrix, expert,
                          m == DOWN ? job->hidden_rows[job->slot_of[i]] : job->x[token]);
    }
}

static void make_inputs(cria_cpu *cpu, ffn *job)
{
    const cria_weights *weights = job->step->weights;
    for (int t = 0; t < cpu->n_rows; t++)
        job->x[t] = cria_floats_of(cpu, &cpu->rows[t], job->step->op->in[0]);
    cria_input_make(cpu, &job->by_token[GATE], &weights[GATE], job->x, cpu->n_rows);
    if (job->by_token[UP].x != job->by_token[GATE].x)
        cria_input_make(cpu, &job->by_token[UP], &weights[UP], job->x, cpu->n_rows);
}

static void run_down(cria_cpu *cpu, ffn *job, int *done)
{
    const cria_weights *down = &job->step->weights[DOWN];
    cria_input_make(cpu, &job->down, down, (const float *const *)job->hidden_rows, job->n_slots);
    run_pass(job, down_task, down, 1, done);
    if (job->sums)
        cria_cpu_share(cpu, cpu->n_rows, (size_t)job->n_slots * down->matrix->rows, sum_task, job);
}

/* Later rounds find the inputs in the scratch, where the first has made them. */
cria_status cria_ffn_run_round(cria_cpu *cpu, const cria_step *step, const cria_round *round)
{
    const cria_weights *weights = step->weights;
    cria_scratch shared = cria_shared_scratch(cpu);
    assert(shared.base);
    ffn job = cut(cpu, step, &shared, (size_t)cpu->n_rows);
    if (round) job.round = *round;
    else sort_choices(&job);
    if (job.first == GATE && job.round.number == 0) make_inputs(cpu, &job);
    fill_slots(&job);

    int done = 0;
    const bool streams = weights[job.first].resident != NULL;
    if (streams) ask_for_experts(&job);
    if (job.first == GATE) run_pass(&job, hidden_task, &weights[GATE], 2, &done);
    if (!round && cpu->batch->observer && job.hidden) observe(&job, cpu->batch->observer);
    if (job.last == DOWN) run_down(cpu, &job, &done);

    for (int i = 0; i < job.n_groups; i++)
        for (int m = job.first; m <= job.last; m++)
            cria_count_work(cpu, &weights[m], job.groups[i]);
    return streams ? cria_expert_cache_finish(cpu->expert_cache, cpu->err) : CRIA_OK;
}

static cria_status run(cria_cpu *cpu, const cria_step *step)
{
    return cria_ffn_run_round(cpu, step, NULL);
}

const cria_cpu_op cria_cpu_ffn = {.prepare = prepare, .run = run};
