/* The plan is walked twice: to count each part's ops and find the crossings, then to write the
 * parts.
 */
#include "place/cut/partition.h"

#include <string.h>

typedef struct cutter {
    const cria_plan *plan;
    const int *part_of;
    cria_partition *out;
    int max_tokens, slots;
    int stage;
    cria_need *needs;
    int *writer;       /* Per value: 1 + the part that writes it, or 0 if every part has it. */
    int *crossing_of;  /* Per value: 1 + its crossing, or 0. */
    bool *reads;       /* [part][state] */
    bool *has_value;   /* [part][value] */
    bool *has_store;   /* [part][op] */
    cria_state *names; /* [part][state]: its number in that part, or 0. */
} cutter;

static void rename_state(const cutter *c, int part, cria_state *state)
{
    cria_plan *to = &c->out->parts[part];
    cria_state *name = &c->names[part * c->plan->n_states + *state];
    if (!*name) {
        *name = to->n_states++;
        to->states[*name] = c->plan->states[*state];
    }
    *state = *name;
}

static void append(const cutter *c, int part, cria_op op)
{
    cria_plan *to = &c->out->parts[part];
    cria_state *sources[CRIA_OP_SOURCES];
    if (op.state) rename_state(c, part, &op.state);
    for (int i = cria_op_sources(&op, sources); i-- > 0;) rename_state(c, part, sources[i]);
    if (to->ops) to->ops[to->n_ops] = op;
    to->n_ops++;
}

static void receive(const cutter *c, int part, cria_value value, int layer)
{
    value = cria_whole(c->plan, value);
    bool *has = &c->has_value[part * c->plan->n_values + value];
    if (!c->writer[value] || c->writer[value] == 1 + part || *has) return;
    *has = true;
    if (!c->crossing_of[value]) {
        c->out->crossings[c->out->n_crossings++] = (cria_crossing){
            .transfer.need = c->needs[value], .width = c->plan->values[value].width};
        c->crossing_of[value] = c->out->n_crossings;
    }
    cria_crossing *crossing = &c->out->crossings[c->crossing_of[value] - 1];
    crossing->last_stage = c->stage;
    append(c, part,
           (cria_op){CRIA_OP_RECEIVE, layer, .out = {value}, .transfer = crossing->transfer});
}

static void place(const cutter *c, int part, const cria_op *op)
{
    for (int j = 0; j < CRIA_OP_INPUTS; j++) receive(c, part, op->in[j], op->layer);
    append(c, part, *op);
}

/* Places the stores to `state` up to op `last` that the part has not had. */
static void place_stores(const cutter *c, int part, cria_state state, int last)
{
    bool *has = c->has_store + (size_t)part * c->plan->n_ops;
    for (int i = 0; i <= last; i++) {
        const cria_op *op = &c->plan->ops[i];
        if (op->kind != CRIA_OP_STORE || op->state != state || has[i]) continue;
        has[i] = true;
        place(c, part, op);
    }
}

static void place_draft_heads(const cutter *c, int part)
{
    cria_plan *to = &c->out->parts[part];
    memcpy(to->drafts, c->plan->drafts, sizeof to->drafts);
    to->n_drafts = c->plan->n_drafts;
    receive(c, part, to->carried = c->plan->carried, -1);
    receive(c, part, to->previous = c->plan->previous, -1);
}

static void place_with_transfers(const cutter *c, int i)
{
    const int part = c->part_of[i];
    cria_op op = c->plan->ops[i];
    if (op.draft && !c->plan->ops[i - 1].draft) place_draft_heads(c, part);
    cria_state *sources[CRIA_OP_SOURCES];
    for (int s = cria_op_sources(&op, sources); s-- > 0;) place_stores(c, part, *sources[s], i);
    if (op.kind != CRIA_OP_STORE) place(c, part, &op);
    else if (c->reads[part * c->plan->n_states + op.state]) place_stores(c, part, op.state, i);

    for (int o = 0; o < CRIA_OP_OUTPUTS; o++) {
        if (!c->crossing_of[op.out[o]]) continue;
        const cria_crossing *crossing = &c->out->crossings[c->crossing_of[op.out[o]] - 1];
        append(c, part,
               (cria_op){CRIA_OP_SEND, op.layer, {op.out[o]}, .transfer = crossing->transfer});
    }
    if (op.draft || (i < c->plan->n_ops - 1 && !c->plan->ops[i + 1].draft)) return;
    receive(c, part, c->out->parts[part].hidden = c->plan->hidden, -1);
    receive(c, part, c->out->parts[part].logits = c->plan->logits, -1);
}

static void walk(cutter *c)
{
    const cria_plan *plan = c->plan;
    const size_t parts = (size_t)c->out->n_parts;
    memset(c->has_value, 0, parts * plan->n_values * sizeof *c->has_value);
    memset(c->has_store, 0, parts * plan->n_ops * sizeof *c->has_store);
    for (size_t p = 0; p < parts; p++) c->out->parts[p].n_ops = 0;
    c->stage = 0;
    for (int i = 0; i < plan->n_ops; i++) {
        const cria_plan *part = &c->out->parts[c->part_of[i]];
        const int first = part->n_ops;
        c->stage += i > 0 && c->part_of[i] != c->part_of[i - 1];
        place_with_transfers(c, i);
        c->out->sites[i] = (cria_op_site){c->part_of[i], first, part->n_ops};
    }
}

static void find_uses(const cutter *c)
{
    cria_plan_needs(c->plan, c->needs);
    for (int i = 0; i < c->plan->n_ops; i++) {
        cria_op op = c->plan->ops[i];
        cria_state *sources[CRIA_OP_SOURCES];
        for (int s = cria_op_sources(&op, sources); s-- > 0;)
            c->reads[c->part_of[i] * c->plan->n_states + *sources[s]] = true;
        for (int o = 0; o < CRIA_OP_OUTPUTS; o++)
            if (op.out[o]) c->writer[op.out[o]] = 1 + c->part_of[i];
    }
}

/* Takes over the port of an earlier crossing whose stages are past, if one is as wide. */
static bool allocate_port(const cutter *c, cria_crossing *crossing)
{
    cria_partition *out = c->out;
    for (const cria_crossing *old = out->crossings; old < out->crossings + out->n_crossings;
         old++) {
        bool vacant = c->slots == 1 && old->transfer.port && old->width >= crossing->width;
        for (const cria_crossing *p = out->crossings;
             vacant && p < out->crossings + out->n_crossings; p++)
            vacant =
                p->transfer.port != old->transfer.port || p->last_stage < crossing->first_stage;
        if (!vacant) continue;
        crossing->transfer.port = old->transfer.port;
        return true;
    }
    const size_t size = (size_t)c->max_tokens * (size_t)crossing->width;
    const size_t count = size * (size_t)c->slots;
    out->ports_size += count * sizeof(float);
    cria_port *port = crossing->transfer.port = cria_arena_alloc(&out->arena, 1, sizeof *port);
    if (port)
        *port = (cria_port){cria_arena_alloc(&out->arena, count, sizeof(float)), size, c->slots};
    return port && port->rows;
}

static bool allocate_ports(const cutter *c)
{
    for (int i = 0, stage = 0; i < c->plan->n_ops; i++) {
        stage += i > 0 && c->part_of[i] != c->part_of[i - 1];
        for (int o = 0; o < CRIA_OP_OUTPUTS; o++) {
            const int number = c->crossing_of[c->plan->ops[i].out[o]];
            if (!number) continue;
            c->out->crossings[number - 1].first_stage = stage;
            if (!allocate_port(c, &c->out->crossings[number - 1])) return false;
        }
    }
    return true;
}

static bool cut(cutter *c)
{
    const cria_plan *plan = c->plan;
    cria_partition *out = c->out;
    for (cria_plan *part = out->parts; part < out->parts + out->n_parts; part++) {
        *part = (cria_plan){.values = plan->values,
                            .n_values = plan->n_values,
                            .n_states = 1,
                            .trained_context = plan->trained_context};
        part->states = cria_arena_alloc(&out->arena, (size_t)plan->n_states, sizeof *part->states);
        if (!part->states) return false;
    }
    find_uses(c);
    walk(c);
    for (cria_plan *part = out->parts; part < out->parts + out->n_parts; part++) {
        /* The first walk could not know of the sends. */
        const size_t room = (size_t)part->n_ops + (size_t)out->n_crossings + 1;
        part->ops = cria_arena_alloc(&out->arena, room, sizeof *part->ops);
        if (!part->ops) return false;
    }
    if (!allocate_ports(c)) return false;
    walk(c);
    return true;
}

cria_status cria_partition_make(cria_partition *out, const cria_plan *plan, const int *part_of,
                                int n_parts, int max_tokens, int slots, cria_error *err)
{
    const size_t parts = (size_t)n_parts, ops = (size_t)plan->n_ops;
    const size_t values = (size_t)plan->n_values, states = (size_t)plan->n_states;
    *out = (cria_partition){.n_parts = n_parts};
    out->parts = cria_arena_alloc(&out->arena, parts, sizeof *out->parts);
    out->sites = cria_arena_alloc(&out->arena, ops, sizeof *out->sites);
    out->crossings = cria_arena_alloc(&out->arena, values, sizeof *out->crossings);

    cria_arena scratch = {0};
    cutter c = {
        .plan = plan, .part_of = part_of, .out = out, .max_tokens = max_tokens, .slots = slots};
    c.needs = cria_arena_alloc(&scratch, values, sizeof *c.needs);
    c.writer = cria_arena_alloc(&scratch, values, sizeof *c.writer);
    c.crossing_of = cria_arena_alloc(&scratch, values, sizeof *c.crossing_of);
    c.reads = cria_arena_alloc(&scratch, parts * states, sizeof *c.reads);
    c.has_value = cria_arena_alloc(&scratch, parts * values, sizeof *c.has_value);
    c.has_store = cria_arena_alloc(&scratch, parts * ops, sizeof *c.has_store);
    c.names = cria_arena_alloc(&scratch, parts * states, sizeof *c.names);
    const bool ok = out->parts && out->sites && out->crossings && c.needs && c.writer &&
                    c.crossing_of && c.reads && c.has_value && c.has_store && c.names && cut(&c);
    cria_arena_free(&scratch);
    return ok ? CRIA_OK : cria_fail_memory(err);
}

void cria_partition_free(cria_partition *partition)
{
    cria_arena_free(&partition->arena);
    *partition = (cria_partition){0};
}
