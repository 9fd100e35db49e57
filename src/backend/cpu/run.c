/* Runs the prepared plan on one batch. */
#include <string.h>

#include "backend/cpu/cpu.h"
#include "base/os/clock.h"

/* Waking the other cores and moving data to them costs about as much as this many values (Zen 4).
 */
enum { VALUES_WORTH_SHARING = 24 * 1024 };

void cria_cpu_share(cria_cpu *cpu, int count, size_t values, cria_task *task, void *context)
{
    if (values >= VALUES_WORTH_SHARING) cria_pool_run(cpu->pool, count, task, context);
    else
        for (int i = 0; i < count; i++) task(context, i, 0);
}

static void lay_out_rows(cria_cpu *cpu, const cria_batch *batch)
{
    const cria_value logits =
        batch->draft ? cpu->plan->drafts[batch->draft - 1].logits : cpu->plan->logits;
    const size_t vocabulary = (size_t)cria_width_of(cpu, logits);
    const size_t carried = (size_t)cria_width_of(cpu, cpu->plan->carried);
    cpu->batch = batch;
    cpu->n_all = cpu->n_wanted = 0;
    for (const cria_span *span = batch->spans; span < batch->spans + batch->n_spans; span++)
        for (int t = 0; t < span->count; t++) {
            cria_row *row = &cpu->all[cpu->n_all];
            *row = (cria_row){span, span->position + t,
                              cpu->frames + cpu->n_all++ * cpu->frame_size, NULL};
            if (!batch->first_op) *cria_ints_of(cpu, row, CRIA_VALUE_TOKEN) = span->tokens[t];
            if (batch->draft)
                memcpy(cria_floats_of(cpu, row, cpu->plan->previous),
                       batch->previous + (row - cpu->all) * carried, carried * sizeof(float));
            if (t < span->count - span->outputs) continue;
            if (batch->logits) row->logits = batch->logits + cpu->n_wanted * vocabulary;
            cpu->wanted[cpu->n_wanted++] = *row;
        }
}

static void choose_rows(cria_cpu *cpu, const cria_step *step)
{
    const cria_need need = cria_need_in(cpu->batch, step->op, step->need);
    cpu->rows = need == CRIA_NEED_ALL ? cpu->all : cpu->wanted;
    cpu->n_rows = need == CRIA_NEED_ALL ? cpu->n_all : need ? cpu->n_wanted : 0;
}

/* Neighbouring row ops. A token goes through all of them while its frame is in the cache. */
typedef struct chain {
    const cria_cpu *cpu;
    const cria_step *first, *end;
} chain;

static void chain_task(void *context, int row, int thread)
{
    const chain *c = context;
    for (const cria_step *step = c->first; step < c->end; step++)
        cria_cpu_ops[step->op->kind]->row(c->cpu, step, &c->cpu->rows[row], thread);
}

static const cria_step *run_chain(cria_cpu *cpu, const cria_step *first, const cria_step *last)
{
    chain c = {cpu, first, first};
    size_t values = 0;
    for (; c.end < last && cria_cpu_ops[c.end->op->kind]->row && c.end->need == first->need &&
           c.end->op->draft == first->op->draft;
         c.end++)
        values += (size_t)cria_width_of(cpu, c.end->op->in[0]);
    cria_cpu_share(cpu, cpu->n_rows, values * (size_t)cpu->n_rows, chain_task, &c);
    return c.end;
}

/* A chain's time is split evenly among its ops. */
static void record(cria_cpu *cpu, const cria_step *first, const cria_step *end, double started,
                   uint64_t barriers)
{
    cria_op_profile *profile = cpu->backend.profile + (first - cpu->steps);
    const double seconds = (cria_clock() - started) / (double)(end - first);
    for (int i = 0; i < end - first; i++) profile[i].seconds += seconds;
    cpu->work.barriers = cria_pool_barriers(cpu->pool) - barriers;
    cria_profile_add(profile, cpu->work);
}

static void copy_out(const cria_cpu *cpu, cria_value value, float *rows)
{
    const size_t width = (size_t)cria_width_of(cpu, value);
    for (int i = 0; value && rows && i < cpu->n_wanted; i++)
        memcpy(rows + i * width, cria_floats_of(cpu, &cpu->wanted[i], value), width * sizeof *rows);
}

cria_status cria_cpu_run(cria_backend *backend, const cria_batch *batch, cria_error *err)
{
    cria_cpu *cpu = (cria_cpu *)backend;
    const int end = batch->end_op ? batch->end_op : cpu->plan->n_ops;
    const cria_step *last = cpu->steps + end;
    const bool can_stop = !cria_overwrites_fixed_state(batch);
    cpu->err = err;
    *cpu->read_failed = false;
    lay_out_rows(cpu, batch);

    for (const cria_step *step = cpu->steps + batch->first_op, *next; step < last; step = next) {
        if (batch->cancel && (can_stop || step == cpu->steps) && atomic_load(batch->cancel))
            return cria_fail(err, CRIA_CANCELLED, "cancelled");
        next = step + 1;
        choose_rows(cpu, step);
        if (cpu->n_rows == 0) continue;

        const double started = backend->profile ? cria_clock() : 0;
        const uint64_t barriers = cria_pool_barriers(cpu->pool);
        const cria_cpu_op *kind = cria_cpu_ops[step->op->kind];
        cpu->work = (cria_op_profile){0};
        if (kind->row) next = run_chain(cpu, step, last);
        else if (kind->advance) cria_recurrence_run(cpu, step);
        else CRIA_TRY(kind->run(cpu, step));
        if (*cpu->read_failed) return CRIA_IO;
        if (backend->profile) record(cpu, step, next, started, barriers);
    }

    if (end < cpu->plan->n_ops) return CRIA_OK;
    const cria_plan *plan = cpu->plan;
    copy_out(cpu, plan->hidden, batch->hidden);
    copy_out(cpu, batch->draft ? plan->drafts[batch->draft - 1].carried : plan->carried,
             batch->carried);
    return CRIA_OK;
}
