/* The times of row jobs, and what of their results the host or another kernel's time needs. */
#include <math.h>
#include <string.h>

#include "backend/gpu/records/jobs.h"
#include "clock/kernels.h"

static void access_rows(cost *c, gpu_value value, double rows, bool reads)
{
    if (!value.address) return;
    *(card_of(value.address) == ON_HOST ? &c->link[reads] : &c->bytes) += 4 * rows * value.width;
}

static void route(int card, const gpu_route_arguments *a, u32 rows)
{
    for (u32 row = 0; row < rows; row++)
        choose_experts(card, a->bias, (int)a->x.width, (int)row, (int)rows,
                       (int32_t *)words_of(a->ids, row), (int)a->ids.width);
}

/* Only choices of experts are so narrow, and only the host's row groups come as one row. */
static void copy_narrow_rows(const gpu_copy_arguments *a, u32 rows)
{
    const bool matters = a->size <= 64 || (rows == 1 && card_of(a->x.address) == ON_HOST);
    for (u32 row = 0; row < rows && a->pieces == 1 && matters; row++)
        memmove(words_of(a->y, row), words_of(a->x, row), 4 * a->size);
}

/* Mail is tried on real numbers, which are one run in the same place on each card. */
static void deliver(const gpu_gather_arguments *to, const gpu_gather_arguments *from, u32 rows)
{
    for (u32 row = 0; row < rows; row++) {
        const u32 at = row * from->stride + from->values->own;
        memmove((u32 *)to->frames + at, (u32 *)from->frames + at, 4 * from->values->count);
    }
}

/* All the cards take part. A slice asks for a stretch of letters at a time, and over PCIe waits
 * for half of `signal` each time. */
static void gather(int card, const gpu_gather_arguments *a, u32 rows, u32 slices)
{
    static gpu_gather_arguments latest[MOST_CARDS];
    const gpu_post *post = (const void *)a->post;
    const bool on_host = card_of(post->inbox) == ON_HOST;
    double sent = 0, received = 0, stretches = 0;
    for (const gpu_mailed *v = a->values; v < a->values + a->n_values; v++) {
        sent += 8.0 * rows * v->runs * v->count * post->n_outboxes;
        received += 8.0 * rows * v->runs * (v->pitch - v->count);
        stretches += ceil((double)v->runs * (v->pitch - v->count) / slices / GPU_ROW_STRETCH);
    }
    if (on_host) cross_link(card, false, sent);
    else spend(sent / fmin(machine.card.peer, rows * slices * GROUP_BANDWIDTH));
    latest[card] = *a;
    meet(card, machine.cards);
    for (int other = 0; loading && other < machine.cards; other++) deliver(a, &latest[other], rows);
    spend(machine.card.signal +
          (stretches - 1) * (on_host ? machine.card.signal / 2 : machine.delay.job));
    if (on_host) cross_link(card, true, received);
    else pay(card, (cost){rows * slices, received});
}

static void add_job(cost *c, int card, const gpu_row_job *job, u32 slices)
{
    gpu_value read = job->arguments.map.x, written = job->arguments.map.y, other = {0};
    switch (job->kind) {
    case GPU_ROW_map:
    case GPU_ROW_norm:
    case GPU_ROW_rope: break;
    case GPU_ROW_turns: written = (gpu_value){0}; break;
    case GPU_ROW_stage:
    case GPU_ROW_store: written = read, written.width /= 2; break;
    case GPU_ROW_binary:
    case GPU_ROW_mix: other = written, written = job->arguments.binary.y; break;
    case GPU_ROW_copy:
        copy_narrow_rows(&job->arguments.copy, job->rows);
        read.width = written.width = job->arguments.copy.pieces * job->arguments.copy.size;
        break;
    case GPU_ROW_route:
        route(card, &job->arguments.route, job->rows);
        c->latency += 2 * machine.delay.job;
        break;
    case GPU_ROW_gather:
        pay(card, *c);
        gather(card, &job->arguments.gather, job->rows, slices);
        *c = (cost){c->groups, .latency = machine.delay.job};
        return;
    default: give_up("no time is known for row jobs of kind %u", job->kind);
    }
    access_rows(c, read, job->rows, true);
    access_rows(c, other, job->rows, true);
    access_rows(c, written, job->rows, false);
    c->latency += (job->waits + (job->kind == GPU_ROW_norm)) * machine.delay.job;
}

void time_rows(int card, const command *launch)
{
    const gpu_rows_arguments *a = (const void *)launch->arguments;
    cost c = {count_groups(launch)};
    for (u32 i = 0; i < a->count; i++) add_job(&c, card, &a->jobs[i], a->slices);
    pay(card, c);
}
