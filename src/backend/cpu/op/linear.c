/* Several matrices times one input, in one pass of the pool. A task is a tile for a row group. */
#include "backend/cpu/product.h"

typedef struct linear {
    const cria_cpu *cpu;
    const cria_step *step;
    int groups, tiles;              /* Tiles of all the matrices. */
    int row_groups, row_group_size; /* In each group. */
    size_t tile_size;
    /* These are indexed by group, then by token. */
    const float **x;
    float **y[CRIA_OP_OUTPUTS];
    cria_input inputs[CRIA_OP_OUTPUTS];
} linear;

/* The first matrix whose input matrix m can use. */
static int input_owner(const cria_step *step, int m)
{
    int owner = 0;
    while (!step->weights[owner].matrix ||
           !cria_same_input(&step->weights[owner], &step->weights[m]))
        owner++;
    return owner;
}

static linear cut(const cria_cpu *cpu, const cria_step *step, cria_scratch *scratch, int tokens)
{
    linear job = {.cpu = cpu, .step = step, .groups = CRIA_MAX(step->op->linear.groups, 1)};
    const size_t rows = (size_t)tokens * job.groups;
    job.x = cria_cut(scratch, rows, sizeof *job.x);
    for (int m = 0; m < CRIA_OP_OUTPUTS; m++) {
        const cria_weights *weights = &step->weights[m];
        if (!weights->matrix) continue;
        job.y[m] = cria_cut(scratch, rows, sizeof *job.y[m]);
        if (input_owner(step, m) == m) job.inputs[m] = cria_input_cut(scratch, weights, rows);
        job.tiles += weights->tiles;
        job.tile_size = CRIA_MAX(job.tile_size, weights->tile_size);
    }
    return job;
}

static void prepare(cria_cpu *cpu, cria_step *step)
{
    for (int m = 0; m < CRIA_OP_OUTPUTS; m++)
        if (step->op->out[m]) step->weights[m] = cria_weights_of(cpu, &step->op->linear.matrix[m]);
    cria_scratch shared = {0}, local = {0};
    cria_tile_scratch_cut(&local, cut(cpu, step, &shared, cpu->options.max_tokens).tile_size);
    cria_reserve(cpu, shared.used, local.used);
}

static cria_row_group row_group_of(const linear *job, const cria_weights *weights, int number)
{
    const int tokens = job->cpu->n_rows, group = number / job->row_groups,
              first = number % job->row_groups * job->row_group_size;
    return (cria_row_group){weights->matrix->count > 1 ? group : 0, group * tokens + first,
                            CRIA_MIN(job->row_group_size, tokens - first)};
}

static void tile_task(void *context, int task, int thread)
{
    const linear *job = context;
    const cria_weights *weights = job->step->weights;
    int tile = task % job->tiles, m = 0;
    while (tile >= weights[m].tiles) tile -= weights[m++].tiles;
    cria_scratch local = cria_local_scratch(job->cpu, thread);
    const cria_tile_scratch work = cria_tile_scratch_cut(&local, job->tile_size);
    const cria_row_group row_group = row_group_of(job, &weights[m], task / job->tiles);
    cria_multiply_tile(job->cpu, &work, &weights[m], tile, &job->inputs[m], row_group,
                       job->y[m] + row_group.first, (size_t)tile * job->cpu->k.tile);
}

/* Points at each token's piece of a value, for each group in turn. */
static void point_at(const linear *job, cria_value value, float **pieces)
{
    const cria_cpu *cpu = job->cpu;
    const size_t size = (size_t)(cria_width_of(cpu, value) / job->groups);
    for (int g = 0; g < job->groups; g++)
        for (int t = 0; t < cpu->n_rows; t++)
            *pieces++ = cria_floats_of(cpu, &cpu->rows[t], value) + g * size;
}

static void observe(const linear *job, const cria_matrix *matrix, const cria_observer *observer)
{
    const int tokens = job->cpu->n_rows;
    for (int t = 0; t < tokens; t++)
        for (int g = 0; g < job->groups; g++)
            observer->see(observer->user, matrix, matrix->count > 1 ? g : 0,
                          job->x[g * tokens + t]);
}

static cria_status run(cria_cpu *cpu, const cria_step *step)
{
    cria_scratch shared = cria_shared_scratch(cpu);
    linear job = cut(cpu, step, &shared, cpu->n_rows);
    job.row_group_size = cria_row_group_size(cpu, cpu->n_rows, job.tiles * job.groups);
    job.row_groups = CRIA_CEIL_DIV(cpu->n_rows, job.row_group_size);
    point_at(&job, step->op->in[0], (float **)job.x);
    for (int m = 0; m < CRIA_OP_OUTPUTS; m++) {
        const cria_weights *weights = &step->weights[m];
        if (!weights->matrix) continue;
        point_at(&job, step->op->out[m], job.y[m]);
        if (cpu->batch->observer) observe(&job, weights->matrix, cpu->batch->observer);
        const int owner = input_owner(step, m);
        if (owner == m)
            cria_input_make(cpu, &job.inputs[m], weights, job.x, job.groups * cpu->n_rows);
        job.inputs[m] = job.inputs[owner];
        for (int i = 0; i < job.groups * job.row_groups; i++)
            cria_count_work(cpu, weights, row_group_of(&job, weights, i));
    }
    cria_pool_run(cpu->pool, job.groups * job.row_groups * job.tiles, tile_task, &job);
    return CRIA_OK;
}

const cria_cpu_op cria_cpu_linear = {.prepare = prepare, .run = run};
