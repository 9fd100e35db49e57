#include "cli/command/evaluation.h"

#include "base/limits.h"
#include "base/os/clock.h"
#include "cli/terminal/show.h"

enum { DEFAULT_CHUNK = 512 };

typedef struct timer {
    int n_chunks;
    double began;
} timer;

cria_chunking cli_chunking(const cli_args *args)
{
    const int most = (int)cli_integer(args, "--chunks", -1, -1, INT32_MAX);
    if (most == 0) cli_usage_error("--chunks takes a number from 1 up, or -1 for all");
    return (cria_chunking){
        .chunk_size =
            (int)cli_integer(args, "-c", DEFAULT_CHUNK, CRIA_SMALLEST_CHUNK, CRIA_MAX_CONTEXT),
        .skipped = (int)cli_integer(args, "--from-chunk", 0, 0, INT32_MAX),
        .most = most < 0 ? INT32_MAX : most,
        .parse_special = cli_has(args, "--parse-special"),
    };
}

static void show_chunk(void *user, int done, const cria_quality *so_far)
{
    const timer *t = user;
    const long left = lround((cria_clock() - t->began) / done * (t->n_chunks - done));
    fprintf(stderr, "[%d/%d] ", done, t->n_chunks);
    if (so_far->loss.count) fprintf(stderr, "PPL %.4f, ", exp(so_far->loss.mean));
    if (so_far->divergence.count) fprintf(stderr, "KLD %.6f, ", so_far->divergence.mean);
    fprintf(stderr, "%ld:%02ld left\n", left / 60, left % 60);
}

cria_status cli_evaluate(cria_quality *out, cria_evaluation evaluation, cria_error *err)
{
    const cria_corpus *corpus = evaluation.corpus;
    const int trained = evaluation.context->model->plan.trained_context;
    if (corpus->chunk_size > trained)
        cli_say("the model was trained on %d tokens, fewer than a chunk's %d", trained,
                corpus->chunk_size);
    fprintf(stderr, "computing %d chunk%s of %d tokens\n", corpus->n_chunks,
            corpus->n_chunks == 1 ? "" : "s", corpus->chunk_size);
    timer t = {corpus->n_chunks, cria_clock()};
    evaluation.progress = show_chunk;
    evaluation.user = &t;
    return cria_evaluate(out, &evaluation, err);
}

void cli_print_perplexity(const cria_quality *quality)
{
    const double perplexity = exp(quality->loss.mean);
    printf("Final estimate: PPL = %.4f +/- %.5f\n", perplexity,
           perplexity * cria_tally_error(quality->loss));
}
