/* Where a test's time went: totals for each kind of op and weight type, the slowest first. */
#include "cli/bench/bench.h"

#include <stdlib.h>
#include <string.h>

typedef struct group {
    char name[BENCH_NAME_SIZE];
    int ops;
    cria_op_profile total;
} group;

void bench_name_op(char name[BENCH_NAME_SIZE], const cria_op *op)
{
    const char *kind = cria_has_experts(op) ? "experts" : cria_op_name(op->kind);
    const cria_tensor *tensors[CRIA_OP_OUTPUTS] = {0};
    if (op->kind == CRIA_OP_EMBED) tensors[0] = op->embed.table;
    const cria_matrix *matrices[CRIA_OP_OUTPUTS];
    for (int i = cria_op_matrices(op, matrices); i-- > 0;) tensors[i] = matrices[i]->tensor;
    snprintf(name, BENCH_NAME_SIZE, "%s", kind);
    bool named[CRIA_TYPE_LIMIT] = {0};
    for (int i = 0; i < CRIA_OP_OUTPUTS; i++) {
        if (!tensors[i] || named[tensors[i]->type->type]) continue;
        named[tensors[i]->type->type] = true;
        const size_t size = strlen(name);
        snprintf(name + size, BENCH_NAME_SIZE - size, " %s", tensors[i]->type->name);
    }
}

static int gather(group *groups, const cria_plan *plan, const cria_op_profile *profile)
{
    int count = 0;
    for (int i = 0; i < plan->n_ops; i++) {
        bench_name_op(groups[count].name, &plan->ops[i]);
        group *g = groups;
        while (strcmp(g->name, groups[count].name) != 0) g++;
        if (g == &groups[count]) count++;
        g->ops++;
        cria_profile_add(&g->total, profile[i]);
    }
    return count;
}

cria_status bench_take_profile(const bench_result *result, cria_error *err)
{
    const cria_plan *plan = &result->context->model->plan;
    cria_op_profile *profile = result->context->backend->profile;
    group *groups = cria_alloc((size_t)plan->n_ops, sizeof *groups);
    if (!groups) return cria_fail_memory(err);
    const int count = gather(groups, plan, profile);
    int failed = 0;
    for (const group *g = groups; g < groups + count; g++) {
        if (!json_object_get(result->profile, g->name))
            json_object_set_new(result->profile, g->name, json_array());
        failed |= json_array_append_new(json_object_get(result->profile, g->name),
                                        json_real(1e3 * g->total.seconds));
    }
    cria_free(groups);
    for (int i = 0; i < plan->n_ops; i++) {
        cria_profile_add(&result->totals[i], profile[i]);
        profile[i] = (cria_op_profile){0};
    }
    return failed ? cria_fail_memory(err) : CRIA_OK;
}

static int slowest_first(const void *a, const void *b)
{
    const double x = ((const group *)a)->total.seconds, y = ((const group *)b)->total.seconds;
    return (x < y) - (x > y);
}

static void print_counts(const bench_result *result)
{
    const cria_context *context = result->context;
    const cria_plan *plan = &context->model->plan;
    cria_op_profile all = {0};
    int layers = 1;
    for (int i = 0; i < plan->n_ops; i++) {
        if (plan->ops[i].layer >= 0) cria_profile_add(&all, result->totals[i]);
        layers = CRIA_MAX(layers, plan->ops[i].layer + 1);
    }
    const int passes =
        CRIA_CEIL_DIV(result->prompt, context->options.max_tokens) + result->generated;
    const double runs = (double)layers * passes * result->repeats;
    if (all.dispatches) fprintf(stderr, "%.1f dispatches and ", (double)all.dispatches / runs);
    fprintf(stderr, "%.1f barriers per layer\n\n", (double)all.barriers / runs);
}

/* Of the peak that the op comes nearer to. */
static void print_share(cria_op_profile op)
{
    const double least = CRIA_MAX(op.least_reading, op.least_multiplying);
    if (least > 0)
        fprintf(stderr, " %4.0f%% of %s", 100 * least / op.seconds,
                least == op.least_reading ? "bandwidth" : "arithmetic");
    fputc('\n', stderr);
}

cria_status bench_print_profile(const bench_result *result, cria_error *err)
{
    const cria_plan *plan = &result->context->model->plan;
    group *groups = cria_alloc((size_t)plan->n_ops, sizeof *groups);
    if (!groups) return cria_fail_memory(err);
    const int count = gather(groups, plan, result->totals);
    qsort(groups, (size_t)count, sizeof *groups, slowest_first);
    double seconds = 0;
    for (int i = 0; i < result->repeats; i++) seconds += result->seconds[i];

    const char *test = bench_test_name(result->prompt, result->generated, result->depth);
    fprintf(stderr, "\n%-32s %5s %7s %10s %8s %8s\n", test, "ops", "time", "ms", "GB/s", "GMAC/s");
    for (const group *g = groups; g < groups + count && g->total.seconds > 0; g++) {
        fprintf(stderr, "%-32s %5d %6.1f%% %10.2f %8.1f %8.1f", g->name, g->ops,
                100 * g->total.seconds / seconds, 1e3 * g->total.seconds / result->repeats,
                (double)g->total.bytes / g->total.seconds / 1e9,
                (double)g->total.multiplies / g->total.seconds / 1e9);
        print_share(g->total);
    }
    print_counts(result);
    cria_free(groups);
    return CRIA_OK;
}
