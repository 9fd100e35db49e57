/* Finds room for the values that are outside the graphs at some time. */
#include "backend/openvino/openvino.h"

static void find_readers(cria_openvino *ov)
{
    const cria_plan *plan = ov->plan;
    for (cria_value value = 0; value < plan->n_values; value++) ov->last_readers[value] = -1;
    for (int i = 0; i < plan->n_ops; i++)
        for (int j = 0; j < CRIA_OP_INPUTS && cria_op_need(&plan->ops[i], ov->needs); j++)
            ov->last_readers[cria_whole(plan, plan->ops[i].in[j])] = i;
    ov->last_readers[plan->logits] = ov->last_readers[cria_whole(plan, plan->hidden)] = plan->n_ops;
}

bool cria_ov_leaves_run(const cria_openvino *ov, const ov_run *run, cria_value value)
{
    const cria_plan *plan = ov->plan;
    for (const cria_op *op = plan->ops + run->due; op < plan->ops + run->end; op++)
        if (op->kind == CRIA_OP_SEND && cria_whole(plan, op->in[0]) == value) return true;
    return ov->last_readers[value] >= run->end;
}

/* The rows of values that are past, which a later value may take if it is as wide. */
typedef struct room {
    float *rows;
    int width, until;
} room;

/* The run that an op is among, or NULL. */
static const ov_run *run_of(const cria_openvino *ov, int op)
{
    for (const ov_run *run = ov->runs; run < ov->runs + ov->n_runs; run++)
        if (op >= run->first && op < run->end) return run;
    return NULL;
}

static bool find_room(cria_openvino *ov, room *rooms, cria_value value, int writer)
{
    const int width = ov_width(ov, value), reader = ov->last_readers[value];
    const ov_run *last = run_of(ov, CRIA_MAX(reader, writer));
    while (rooms->rows && (rooms->width != width || rooms->until >= writer)) rooms++;
    const size_t count = (size_t)CRIA_MAX(ov->target.options.max_tokens, ov->tile) * (size_t)width;
    if (!rooms->rows) ov->backend.memory.scratch += count * sizeof(float);
    if (!rooms->rows) /* A plan that is only measured needs no more than a mark. */
        rooms->rows = cria_arena_alloc(&ov->arena, ov->target.api ? count : 1, sizeof(float));
    rooms->width = width;
    rooms->until = last ? last->end : CRIA_MAX(reader, writer);
    return (ov->rows[value] = rooms->rows);
}

static bool find_rooms(cria_openvino *ov)
{
    const cria_plan *plan = ov->plan;
    room *rooms = cria_alloc((size_t)plan->n_values, sizeof *rooms);
    bool found = rooms && find_room(ov, rooms, CRIA_VALUE_TOKEN, 0);
    for (int i = 0; found && i < plan->n_ops; i++) {
        const cria_op *op = &plan->ops[i];
        for (const cria_value *out = op->out; found && out < op->out + CRIA_OP_OUTPUTS; out++) {
            if (!*out || *out == plan->logits) continue;
            if (cria_ov_is_for_host(op) ||
                (cria_ov_is_in_graph(ov, op) && cria_ov_leaves_run(ov, run_of(ov, i), *out)))
                found = find_room(ov, rooms, *out, i);
        }
    }
    cria_free(rooms);
    return found;
}

cria_status cria_ov_place_values(cria_openvino *ov, cria_error *err)
{
    const size_t count = (size_t)ov->plan->n_values;
    ov->rows = cria_arena_alloc(&ov->arena, count, sizeof *ov->rows);
    ov->last_readers = cria_arena_alloc(&ov->arena, count, sizeof *ov->last_readers);
    if (!ov->rows || !ov->last_readers) return cria_fail_memory(err);
    find_readers(ov);
    return find_rooms(ov) ? CRIA_OK : cria_fail_memory(err);
}
