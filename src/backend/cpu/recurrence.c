/* Drives every op that has fixed state. A tentative span runs on a copy of one part at a time,
 * which never leaves the cache, and logs its inputs so that a commit can replay them. */
#include <string.h>

#include "backend/cpu/state.h"

typedef struct recurrence_job {
    const cria_cpu *cpu;
    const cria_step *step;
    cria_block fixed, log;
    int count;
} recurrence_job;

static size_t logged_width(const cria_cpu *cpu, cria_value value)
{
    return value ? (size_t)cria_width_of(cpu, value) : 0;
}

void cria_recurrence_prepare(cria_cpu *cpu, cria_step *step)
{
    size_t *log_size = &cpu->backend.geometry.block_size[CRIA_BLOCK_LOG];
    step->log_offset = *log_size / sizeof(float);
    for (int i = 0; i < CRIA_OP_INPUTS; i++)
        *log_size += logged_width(cpu, step->op->in[i]) * CRIA_TENTATIVE_TOKENS * sizeof(float);
    cria_reserve(cpu, 0, cpu->places[step->op->state].part_size);
}

static float *logged_input(const cria_cpu *cpu, const cria_step *step, cria_block log, int input)
{
    float *at = (float *)cpu->blocks[log].data + step->log_offset;
    for (int i = 0; i < input; i++)
        at += logged_width(cpu, step->op->in[i]) * CRIA_TENTATIVE_TOKENS;
    return at;
}

static void advance(cria_recurrence r, const cria_row *rows, int count)
{
    const cria_cpu *cpu = r.cpu;
    if (count == 0) return;
    for (int i = 0; i < CRIA_OP_INPUTS; i++) {
        if (!r.op->in[i]) continue;
        r.in[i] = cria_floats_of(cpu, rows, r.op->in[i]);
        r.in_stride[i] = cpu->locations[r.op->in[i]].constant ? 0 : cpu->frame_size;
    }
    r.out = cria_floats_of(cpu, rows, r.op->out[0]);
    r.out_stride = cpu->frame_size;
    r.count = count;
    cria_cpu_ops[r.op->kind]->advance(&r);
}

static void span_task(void *context, int task, int thread)
{
    const recurrence_job *job = context;
    const cria_cpu *cpu = job->cpu;
    const cria_op *op = job->step->op;
    const int parts = cpu->plan->states[op->state].parts, part = task % parts;
    const size_t size = cpu->places[op->state].part_size;
    const cria_span *span = cpu->batch->spans;
    const cria_row *rows = cpu->all;
    for (int i = 0; i < task / parts; i++) rows += span++->count;

    cria_recurrence r = {.cpu = cpu, .op = op, .part = part};
    r.state = cria_state_part(cpu, op->state, span->fixed, part);
    if (span->log) r.state = memcpy(cria_local_scratch(cpu, thread).base, r.state, size);
    const int pause = span->snapshot ? span->snapshot_at : 0;
    advance(r, rows, pause);
    if (span->snapshot)
        memcpy(cria_state_part(cpu, op->state, span->snapshot, part), r.state, size);
    advance(r, rows + pause, span->count - pause);
}

static void log_inputs(const cria_cpu *cpu, const cria_step *step, const cria_row *row)
{
    for (int i = 0; i < CRIA_OP_INPUTS; i++) {
        const cria_value value = step->op->in[i];
        const size_t width = logged_width(cpu, value);
        if (!value) continue;
        float *to = logged_input(cpu, step, row->span->log, i) +
                    (row->position - row->span->position) * width;
        memcpy(to, cria_floats_of(cpu, row, value), width * sizeof(float));
    }
}

void cria_recurrence_run(cria_cpu *cpu, const cria_step *step)
{
    const cria_state_info *state = &cpu->plan->states[step->op->state];
    const size_t values = (size_t)state->parts * (size_t)state->width;
    for (const cria_row *row = cpu->all; row < cpu->all + cpu->n_all; row++)
        if (row->span->log) log_inputs(cpu, step, row);
    recurrence_job job = {.cpu = cpu, .step = step};
    cria_cpu_share(cpu, cpu->batch->n_spans * state->parts, values * cpu->n_all, span_task, &job);
    cpu->work.bytes += values * sizeof(float) * cpu->batch->n_spans;
}

static void replay_task(void *context, int part, int thread)
{
    const recurrence_job *job = context;
    const cria_cpu *cpu = job->cpu;
    const cria_op *op = job->step->op;
    cria_recurrence r = {.cpu = cpu, .op = op, .part = part, .count = job->count};
    (void)thread;
    r.state = cria_state_part(cpu, op->state, job->fixed, part);
    for (int i = 0; i < CRIA_OP_INPUTS; i++) {
        if (!op->in[i]) continue;
        r.in[i] = logged_input(cpu, job->step, job->log, i);
        r.in_stride[i] = logged_width(cpu, op->in[i]);
    }
    r.out = cpu->frames;
    r.out_stride = cpu->frame_size;
    cria_cpu_ops[op->kind]->advance(&r);
}

void cria_recurrence_replay(cria_backend *backend, cria_block fixed, cria_block log, int count)
{
    cria_cpu *cpu = (cria_cpu *)backend;
    for (const cria_step *step = cpu->steps; count > 0 && step < cpu->steps + cpu->plan->n_ops;
         step++) {
        if (!cria_cpu_ops[step->op->kind]->advance) continue;
        recurrence_job job = {.cpu = cpu, .step = step, .fixed = fixed, .log = log, .count = count};
        cria_pool_run(cpu->pool, cpu->plan->states[step->op->state].parts, replay_task, &job);
    }
}
