/* The CPU's side of a GPU's experts is a back end whose plan has only their ops. Those have no
 * weights to sum by, and so give each choice's results. */
#include "backend/ram_experts.h"

#include "backend/cpu/cpu.h"

enum { LINE = 16 }; /* Words in a cache line. */

static bool is_named(const cria_op *op, const cria_backend_options *options)
{
    const cria_matrix *matrices[CRIA_OP_OUTPUTS];
    if (!cria_has_experts(op)) return false;
    for (int m = cria_op_matrices(op, matrices); m-- > 0;)
        for (int i = 0; i < options->n_ram_experts; i++)
            if (options->ram_experts[i] == matrices[m]->tensor) return true;
    return false;
}

static cria_value add_value(cria_plan *plan, int width)
{
    plan->values[plan->n_values].width = width;
    return plan->n_values++;
}

/* Rows and frames are an odd number of lines apart, and so fall in different cache sets. */
static void add_layer(cria_ram_experts *ram, const cria_plan *plan, const cria_op *op,
                      size_t tokens)
{
    const cria_matrix *matrices[CRIA_OP_OUTPUTS];
    const int choices = plan->values[op->in[1]].width, width = plan->values[op->in[0]].width;
    cria_ram_layer *layer = &ram->layers[ram->n_layers++];
    *layer = (cria_ram_layer){op, .n_matrices = cria_op_matrices(op, matrices)};
    layer->pitch = CRIA_ROUND_UP((size_t)matrices[layer->n_matrices - 1]->rows, LINE) | LINE;
    layer->frame_size = (size_t)choices * layer->pitch | LINE;
    layer->inputs = tokens * layer->frame_size;
    layer->width = (size_t)width;
    layer->ids = layer->inputs + tokens * layer->width;
    const size_t end = CRIA_ROUND_UP(layer->ids + tokens * (size_t)choices, LINE);
    ram->shared_size = CRIA_MAX(ram->shared_size, end * sizeof(float));

    cria_op *own = &ram->plan.ops[ram->plan.n_ops++];
    *own = (cria_op){op->kind, op->layer, .ffn = op->ffn};
    own->in[0] = add_value(&ram->plan, width);
    own->in[1] = add_value(&ram->plan, choices);
    own->out[0] = add_value(&ram->plan, choices * (int)layer->pitch);
}

static bool make_plan(cria_ram_experts *ram, const cria_plan *plan,
                      const cria_backend_options *options, size_t count)
{
    cria_plan *own = &ram->plan;
    *own = (cria_plan){.n_values = CRIA_VALUE_TOKEN + 1, .n_states = 1};
    own->ops = cria_alloc(count, sizeof *own->ops);
    own->values = cria_alloc((size_t)own->n_values + 3 * count, sizeof *own->values);
    own->states = cria_alloc(1, sizeof *own->states);
    ram->layers = cria_arena_alloc(&own->arena, count, sizeof *ram->layers);
    if (!own->ops || !own->values || !own->states || !ram->layers) return false;
    for (const cria_op *op = plan->ops; op < plan->ops + plan->n_ops; op++)
        if (is_named(op, options)) add_layer(ram, plan, op, (size_t)options->max_tokens);
    return true;
}

/* The weights that a layer's op has, which lie together. */
static const cria_weights *weights_of(const cria_ram_experts *ram, const cria_ram_layer *layer)
{
    const cria_weights *weights = ram->cpu->steps[layer - ram->layers].weights;
    while (!weights->matrix) weights++;
    return weights;
}

static void describe_layer(cria_ram_experts *ram, cria_ram_layer *layer)
{
    cria_cpu *cpu = ram->cpu;
    const cria_op *op = &ram->plan.ops[layer - ram->layers];
    const cria_weights *weights = weights_of(ram, layer);
    cpu->locations[op->in[0]].in_logits = true; /* Which is a row's place outside its frame. */
    cpu->locations[op->out[0]].offset = 0;
    for (int m = 0; m < layer->n_matrices; m++)
        layer->packings[m] = cria_packing_of(&cpu->k, weights[m].matrix->tensor->type,
                                             weights[m].tile_size, weights[m].tiles);
}

cria_status cria_ram_experts_start(cria_ram_experts *ram, const cria_plan *plan,
                                   const cria_backend_options *options, cria_error *err)
{
    size_t count = 0;
    for (int i = 0; i < plan->n_ops; i++) count += is_named(&plan->ops[i], options);
    if (!count) return CRIA_OK;
    if (!make_plan(ram, plan, options, count)) return cria_fail_memory(err);
    CRIA_TRY(cria_cpu_start(&ram->cpu, &ram->plan, options, err));
    for (int i = 0; i < ram->n_layers; i++) describe_layer(ram, &ram->layers[i]);
    ram->threads = ram->cpu->backend.threads;
    ram->cpu->frame_size = 0; /* The frames are the caller's. */
    return cria_cpu_measure(ram->cpu, &ram->needs, err);
}

cria_status cria_ram_experts_load(cria_ram_experts *ram, cria_error *err)
{
    cria_cpu *cpu = ram->cpu;
    uint64_t *budget = &cpu->options.memory;
    if (*budget) *budget -= CRIA_MIN(*budget - 1, ram->shared_size);
    CRIA_TRY(cria_cpu_load(cpu, err));
    ram->memory = cpu->backend.memory;
    ram->memory.scratch += ram->shared_size;
    ram->data = cpu->expert_cache ? cria_expert_cache_memory(cpu->expert_cache) : cpu->packed;
    ram->size = cpu->expert_cache ? ram->memory.expert_cache : cpu->packed_size;
    return CRIA_OK;
}

void cria_ram_experts_close(cria_ram_experts *ram)
{
    if (ram->cpu) ram->cpu->backend.calls->close(&ram->cpu->backend);
    cria_plan_free(&ram->plan);
}

bool cria_ram_experts_find(const cria_ram_experts *ram, const cria_ram_layer *layer, int expert,
                           const void *matrices[CRIA_OP_OUTPUTS])
{
    const cria_weights *weights = weights_of(ram, layer);
    for (int m = 0; m < layer->n_matrices; m++) {
        const cria_weights *w = &weights[m];
        if (w->resident ? !cria_is_resident(w->resident, expert) : !w->packed) return false;
        matrices[m] = cria_weights_matrix(w, expert);
    }
    return true;
}

cria_status cria_ram_experts_run(cria_ram_experts *ram, const cria_ram_layer *layer, float *shared,
                                 int tokens, cria_round round, cria_op_profile *work,
                                 cria_error *err)
{
    cria_cpu *cpu = ram->cpu;
    for (int t = 0; t < tokens; t++)
        cpu->all[t] = (cria_row){.frame = shared + t * layer->frame_size,
                                 .logits = shared + layer->inputs + t * layer->width};
    cpu->rows = cpu->all;
    cpu->n_rows = tokens;
    cpu->work = (cria_op_profile){0};
    cpu->err = err;
    *cpu->read_failed = false;
    CRIA_TRY(cria_ffn_run_round(cpu, &cpu->steps[layer - ram->layers], &round));
    if (work) cria_profile_add(work, cpu->work);
    return *cpu->read_failed ? CRIA_IO : CRIA_OK;
}
