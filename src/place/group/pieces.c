#include "place/group/pieces.h"

#include <math.h>

#include "backend/driver.h"
#include "place/group/message.h"

/* A dense matrix breaks even at a token for each thread, as they share the memory's rate, and a
 * piece costs two more whatever it reads (Zen 4). A GPU's is from the stated rates of a 4090. */
enum { ON_MANY_THREADS = 16, ON_A_GPU = 96, FOR_ANY_PIECE = 2 };
enum { LEAST_PIECE = 32, TILE = 16 }; /* Tokens. */

/* A piece reads nearly all the experts, and a token computes only those that it chose. */
double cria_pieces_break_even(const cria_plan *plan, const cria_backend *backend)
{
    double read = 1, computed = 1;
    for (const cria_op *op = plan->ops; op < plan->ops + plan->n_ops; op++) {
        const cria_matrix *matrices[CRIA_OP_OUTPUTS];
        const bool routed = cria_has_experts(op);
        for (int m = op->layer < 0 || op->draft ? 0 : cria_op_matrices(op, matrices); m-- > 0;) {
            const double size = (double)matrices[m]->rows * matrices[m]->columns;
            read += size * matrices[m]->count;
            computed += size * (routed ? plan->values[op->in[1]].width : matrices[m]->count);
        }
    }
    const int dense = cria_gpu_driver_of(backend->device)
                          ? ON_A_GPU
                          : CRIA_MIN(backend->threads, ON_MANY_THREADS);
    return FOR_ANY_PIECE + dense * read / computed;
}

/* With pieces of x tokens, the run takes (streak / x + stages - 1) * (break_even + x). */
int cria_pieces_size(const cria_batch *batch, int stages, size_t streak, double break_even,
                     int least)
{
    const int tokens = (int)cria_rows_needed(batch, CRIA_NEED_ALL);
    const size_t outputs = cria_count_outputs(batch);
    /* Shortlists are made for a whole batch, and save more than pieces would. */
    if (stages < 2 || (outputs > 1 && batch->shortlists && batch->shortlists->size)) return tokens;
    /* A prompt that does not end here goes on for another batch, at a guess. */
    const double run = (double)streak + (outputs ? 0 : tokens);
    const double best = sqrt(run * break_even / (stages - 1));
    /* Stages keep step, so a short piece takes as long as its neighbours. Halving leaves none.
     * It leans to the smaller size, since the pipeline also stalls when the size goes up. */
    int count = 1;
    while (tokens >= 1.25 * best * count && tokens / (2 * count) >= CRIA_MAX(least, LEAST_PIECE))
        count *= 2;
    return count < 2 ? tokens : CRIA_ROUND_UP(CRIA_CEIL_DIV(tokens, count), TILE);
}

static cria_span part_of_span(cria_span span, int offset, int count)
{
    const int after = span.count - offset - count;
    span.tokens += offset;
    span.position += offset;
    span.count = count;
    span.outputs = CRIA_MIN(CRIA_MAX(span.outputs - after, 0), count);
    span.snapshot_at -= offset;
    if (span.snapshot_at < 1 || span.snapshot_at > count) span.snapshot = span.snapshot_at = 0;
    return span;
}

/* A span that keeps a log is never cut. */
bool cria_pieces_next(cria_pieces *pieces, cria_batch *piece, cria_span *spans)
{
    cria_batch *rest = &pieces->rest;
    *piece = *rest;
    piece->spans = spans;
    piece->n_spans = 0;
    for (int room = pieces->size; room > 0 && pieces->span < rest->n_spans;) {
        const cria_span *span = &rest->spans[pieces->span];
        if (span->log && span->count > room && piece->n_spans > 0) break;
        const int count = span->log ? span->count : CRIA_MIN(span->count - pieces->offset, room);
        spans[piece->n_spans++] = part_of_span(*span, pieces->offset, count);
        room -= count;
        pieces->offset = (pieces->offset + count) % span->count;
        pieces->span += pieces->offset == 0;
    }

    const cria_plan *plan = pieces->plan;
    const size_t rows = cria_count_outputs(piece);
    if (!rows) piece->shortlists = NULL;
    if (rest->logits) rest->logits += rows * plan->values[plan->logits].width;
    if (rest->hidden) rest->hidden += rows * plan->values[plan->hidden].width;
    if (rest->carried) rest->carried += rows * plan->values[plan->carried].width;
    return piece->n_spans > 0;
}
