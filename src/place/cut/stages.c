#include "place/cut/stages.h"

#include <math.h>

/* The place just before an op. */
typedef struct gap {
    int64_t crossing; /* Values per token that are written before it and read after it. */
    double before;    /* Bytes of weights. */
    bool usable;
} gap;

static double matrix_size(const cria_matrix *matrix)
{
    return (double)cria_type_size(matrix->tensor->type, (size_t)matrix->columns) * matrix->rows *
           matrix->count;
}

/* Embedding tables stay in the file. */
static double weight_of(const cria_op *op)
{
    const cria_matrix *matrices[CRIA_OP_OUTPUTS];
    double size = 0;
    for (int m = cria_op_matrices(op, matrices); m-- > 0;) size += matrix_size(matrices[m]);
    return size;
}

static void measure(gap *gaps, const cria_plan *plan, int *last_reader)
{
    for (int i = 0; i < plan->n_ops; i++)
        for (int j = 0; j < CRIA_OP_INPUTS; j++)
            last_reader[cria_whole(plan, plan->ops[i].in[j])] = i;
    for (int i = 0; i < plan->n_ops; i++) {
        const cria_op *op = &plan->ops[i];
        gaps[i + 1].before = gaps[i].before + weight_of(op);
        for (int o = 0; o < CRIA_OP_OUTPUTS && op->out[o]; o++)
            for (int at = i + 1; at <= last_reader[op->out[o]]; at++)
                gaps[at].crossing += plan->values[op->out[o]].width;
    }
}

/* Marks the gaps before `head` that may be cut, each with some weights between it and the last. */
static int mark_cuts(gap *gaps, const cria_plan *plan, int head)
{
    int count = 0;
    int64_t between_layers = 0;
    double weight = 0;
    for (int i = 1; i < head; i++) {
        const int layer = plan->ops[i].layer;
        if (layer != plan->ops[i - 1].layer) between_layers = gaps[i].crossing;
        if (layer < 0 || gaps[i].crossing > between_layers || gaps[i].before == gaps[head].before ||
            (count && gaps[i].before == weight))
            continue;
        gaps[i].usable = true;
        weight = gaps[i].before;
        count++;
    }
    return count;
}

static void cut(int *stage_of, const gap *gaps, int head, int left, const double *shares, int count,
                double total)
{
    double all = 0, given = 0;
    for (int s = 0; s < count; s++) all += shares[s];
    const double head_size = total - gaps[head].before;
    for (int stage = 0, first = 0; stage < count; stage++) {
        given += shares[stage];
        const double goal = total * given / all - head_size;
        const int cuts_after = count - 2 - stage;
        int best = head, passed = 0;
        for (int i = first + 1, seen = 0; cuts_after >= 0 && left - seen > cuts_after; i++) {
            if (!gaps[i].usable) continue;
            seen++;
            if (passed && fabs(gaps[i].before - goal) >= fabs(gaps[best].before - goal)) break;
            best = i;
            passed = seen;
        }
        left -= passed;
        while (first < best) stage_of[first++] = stage;
    }
}

cria_status cria_stages_cut(int *stage_of, const cria_plan *plan, const double *shares, int count,
                            cria_error *err)
{
    int head = plan->n_ops - 1;
    while (head > 0 && (plan->ops[head].draft || plan->ops[head].kind != CRIA_OP_LINEAR)) head--;
    for (int i = head; i < plan->n_ops; i++) stage_of[i] = count;

    gap *gaps = cria_alloc((size_t)plan->n_ops + 1, sizeof *gaps);
    int *last_reader = cria_alloc((size_t)plan->n_values, sizeof *last_reader);
    cria_status status = gaps && last_reader ? CRIA_OK : cria_fail_memory(err);
    if (status == CRIA_OK) {
        measure(gaps, plan, last_reader);
        const int usable = mark_cuts(gaps, plan, head);
        if (usable + 1 >= count)
            cut(stage_of, gaps, head, usable, shares, count, gaps[plan->n_ops].before);
        else
            status = cria_fail(err, CRIA_BAD_INPUT,
                               "the model has layers for at most %d ranks, not %d; start fewer, or "
                               "use -sm tensor",
                               usable + 1, count);
    }
    cria_free(gaps);
    cria_free(last_reader);
    return status;
}
