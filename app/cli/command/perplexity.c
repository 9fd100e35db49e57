/* cria perplexity: how well a model predicts a text, alone or against a base. The figures carry
 * llama-perplexity's labels, which people's scripts look for. */
#include <string.h>

#include "cli/command/evaluation.h"
#include "cli/flags/locate.h"
#include "cli/flags/machine.h"
#include "cli/terminal/show.h"

typedef struct job {
    const char *text, *predictions, *base_path;
    bool from_file; /* The predictions are read, not written. */
    cria_chunking chunking;
    cria_engine_options options;

    cria_model *model, *base_model;
    cria_context context, base;
    cria_corpus corpus;
    cria_baseline baseline;
    cria_writer *saved;
    cria_quality quality;
} job;

/* ---- The report ---- */

static double percentile(const float *sorted, size_t count, double percent)
{
    const double place = percent / 100 * (double)(count - 1);
    const size_t below = (size_t)place, above = CRIA_MIN(below + 1, count - 1);
    return sorted[below] + (place - (double)below) * (sorted[above] - sorted[below]);
}

static void print_percentiles(const float *sorted, size_t count, bool shifts)
{
    static const struct {
        const char *label;
        double percent;
    } rows[] = {{"Maximum", 100}, {"99.9%", 99.9}, {"99.0%", 99}, {"95.0%", 95}, {"90.0%", 90},
                {"75.0%", 75},    {"Median", 50},  {"25.0%", 25}, {"10.0%", 10}, {" 5.0%", 5},
                {" 1.0%", 1},     {" 0.1%", 0.1},  {"Minimum", 0}};
    for (size_t i = 0; i < CRIA_COUNT(rows); i++) {
        const double value = percentile(sorted, count, rows[i].percent);
        if (shifts) printf("%-7s Δp: %6.3f%%\n", rows[i].label, 100 * value);
        else printf("%-7s KLD: %10.6f\n", rows[i].label, value);
    }
}

static void print_figure(const char *label, double value, double error)
{
    printf("%-30s: %10.6f ± %10.6f\n", label, value, error);
}

/* Errors are carried through exp to first order. */
static void print_perplexities(const cria_quality *q)
{
    const double own = exp(q->loss.mean), own_error = cria_tally_error(q->loss);
    const double base = exp(q->base_loss.mean), base_error = cria_tally_error(q->base_loss);
    const double ratio = exp(q->extra_loss.mean), extra_error = cria_tally_error(q->extra_loss);
    const double covariance = (pow(own_error, 2) + pow(base_error, 2) - pow(extra_error, 2)) / 2;
    const double difference_variance =
        pow(own * own_error, 2) + pow(base * base_error, 2) - 2 * own * base * covariance;
    print_figure("Mean PPL(Q)", own, own * own_error);
    print_figure("Mean PPL(base)", base, base * base_error);
    if (own_error > 0 && base_error > 0)
        printf("Cor(ln(PPL(Q)), ln(PPL(base))): %6.2f%%\n",
               100 * covariance / own_error / base_error);
    print_figure("Mean ln(PPL(Q)/PPL(base))", q->extra_loss.mean, extra_error);
    print_figure("Mean PPL(Q)/PPL(base)", ratio, ratio * extra_error);
    print_figure("Mean PPL(Q)-PPL(base)", own - base, sqrt(fmax(difference_variance, 0)));
}

static void print_share(const char *label, double value, double error)
{
    printf("%s: %6.3f ± %5.3f %%\n", label, 100 * value, 100 * error);
}

static void print_comparison(const cria_quality *q)
{
    const size_t count = (size_t)q->loss.count;
    print_perplexities(q);
    printf("\nMean    KLD: %10.6f ± %10.6f\n", q->divergence.mean, cria_tally_error(q->divergence));
    print_percentiles(q->divergences, count, false);
    putchar('\n');
    print_share("Mean    Δp", q->shift.mean, cria_tally_error(q->shift));
    print_percentiles(q->shifts, count, true);
    const double rms = sqrt(q->squared_shift.mean);
    print_share("RMS Δp    ", rms, rms > 0 ? cria_tally_error(q->squared_shift) / (2 * rms) : 0);
    print_share("Same top p", q->same_top.mean, cria_tally_error(q->same_top));
}

/* ---- The work ---- */

static job read_flags(const cli_args *args)
{
    const job j = {.text = cli_sole_input(args, "-f"),
                   .predictions = cli_text(args, "--kl-divergence-base"),
                   .base_path = cli_text(args, "--vs"),
                   .from_file = cli_has(args, "--kl-divergence") && !cli_has(args, "--vs"),
                   .chunking = cli_chunking(args),
                   .options = cli_read_options(args)};
    if (j.base_path && j.predictions)
        cli_usage_error("--vs and --kl-divergence-base each name a base; give only one of them");
    if (j.from_file && !j.predictions)
        cli_usage_error("--kl-divergence needs --kl-divergence-base FILE, or --vs MODEL");
    if (!j.from_file && !j.text)
        cli_usage_error("name the text with -f%s",
                        j.predictions ? ", or add --kl-divergence to compare with that file" : "");
    return j;
}

static cria_status check_vocabularies(const cria_model *a, const cria_model *b, cria_error *err)
{
    bool same = a->vocabulary == b->vocabulary;
    for (int32_t id = 0; same && id < a->vocabulary; id++) {
        /* Converters name padding and markers as they please. */
        if (cria_tokenizer_is_control(a->tokenizer, id) ||
            cria_tokenizer_is_control(b->tokenizer, id))
            continue;
        const cria_text x = cria_tokenizer_piece(a->tokenizer, id);
        const cria_text y = cria_tokenizer_piece(b->tokenizer, id);
        same = x.size == y.size && memcmp(x.data, y.data, x.size) == 0;
    }
    if (same) return CRIA_OK;
    return cria_fail(err, CRIA_BAD_INPUT,
                     "%s and %s have different vocabularies; compare versions of one model",
                     a->gguf->path, b->gguf->path);
}

/* The two models take turns on each batch, and share the memory by their sizes. The base is
 * computed with the default cache types, so that -ctk and -ctv are part of what is measured. */
static cria_status open_base(job *j, cria_error *err)
{
    CRIA_TRY(cli_locate_model(&j->base_path, j->base_path, NULL, err));
    CRIA_TRY(cria_model_open(&j->base_model, j->base_path, err));
    CRIA_TRY(check_vocabularies(j->model, j->base_model, err));
    const double own = (double)j->model->gguf->tensor_bytes,
                 base = (double)j->base_model->gguf->tensor_bytes;
    const uint64_t all = j->options.memory ? j->options.memory : cria_memory_available();
    j->options.memory = (uint64_t)((double)all * own / (own + base)) + 1;
    cria_place_options options = j->options.place;
    options.backend.key_type = options.backend.value_type = NULL;
    options.backend.requantize = false;
    options.alone = true;
    options.portion = base / (own + base);
    CRIA_TRY(
        cria_context_open(&j->base, j->base_model, &options, all - j->options.memory + 2, err));
    const char *notice = j->base.backend->notice.message;
    if (*notice) cli_say("warning: the base model: %s", notice);
    j->options.place.backend.max_tokens = j->base.options.max_tokens;
    return CRIA_OK;
}

static cria_status begin_saving(job *j, const cli_args *args, cria_error *err)
{
    const char *const inputs[] = {j->text, cli_text(args, "-m"), NULL};
    const cria_destination to = {j->predictions, &CRIA_BASELINE_FILE, .inputs = inputs};
    const cria_status status = cria_writer_create(&j->saved, &to, err);
    if (status == CRIA_BAD_INPUT)
        cria_error_prefix(err,
                          "--kl-divergence-base writes a file, and --vs compares with a model: ");
    return status;
}

/* Saved predictions bring their own text and chunk size, which the flags may only repeat. */
static cria_status check_same_text(job *j, const cli_args *args, cria_error *err)
{
    const cria_corpus *saved = &j->baseline.corpus;
    if (cli_has(args, "-c") && j->chunking.chunk_size != saved->chunk_size)
        return cria_fail(err, CRIA_BAD_INPUT, "%s has chunks of %d tokens; leave out -c",
                         j->predictions, saved->chunk_size);
    if (!j->text) return CRIA_OK;
    const cria_chunking how = {.chunk_size = saved->chunk_size, .most = saved->n_chunks};
    CRIA_TRY(cria_corpus_read(&j->corpus, j->model, j->text, &how, err));
    const size_t size = (size_t)saved->n_chunks * (size_t)saved->chunk_size * sizeof *saved->tokens;
    if (j->corpus.n_chunks == saved->n_chunks && memcmp(j->corpus.tokens, saved->tokens, size) == 0)
        return CRIA_OK;
    return cria_fail(err, CRIA_BAD_INPUT,
                     "%s was made from other tokens than those of %s; leave out -f to use its own",
                     j->predictions, j->text);
}

static cria_status run(job *j, const cli_args *args, cria_error *err)
{
    if (j->predictions && !j->from_file) CRIA_TRY(begin_saving(j, args, err));
    cria_evaluation evaluation = {.context = &j->context, .corpus = &j->corpus, .save = j->saved};
    CRIA_TRY(cli_open_model(&j->model, args, err));
    if (j->from_file) {
        CRIA_TRY(cria_baseline_open(&j->baseline, j->predictions, j->model->vocabulary, err));
        j->baseline.corpus.n_chunks = CRIA_MIN(j->baseline.corpus.n_chunks, j->chunking.most);
        CRIA_TRY(check_same_text(j, args, err));
        evaluation.baseline = &j->baseline;
        evaluation.corpus = &j->baseline.corpus;
    } else {
        CRIA_TRY(cria_corpus_read(&j->corpus, j->model, j->text, &j->chunking, err));
    }
    j->options.place.backend.max_context = evaluation.corpus->chunk_size;
    if (j->base_path) {
        CRIA_TRY(open_base(j, err));
        evaluation.base = &j->base;
    }
    CRIA_TRY(cli_context_open(&j->context, j->model, &j->options, err));
    CRIA_TRY(cli_evaluate(&j->quality, evaluation, err));
    if (j->quality.divergences) print_comparison(&j->quality);
    else cli_print_perplexity(&j->quality);
    return CRIA_OK;
}

cria_status cli_perplexity(const cli_args *args, cria_error *err)
{
    job j = read_flags(args);
    const cria_status status = run(&j, args, err);
    cria_quality_free(&j.quality);
    cria_writer_close(j.saved);
    cria_baseline_close(&j.baseline);
    cria_free(j.corpus.tokens);
    cli_context_close(&j.context);
    cria_context_close(&j.base);
    cria_model_close(j.model);
    cria_model_close(j.base_model);
    return status;
}
