/* cria imatrix: which inputs of each weight matter on a text, for quantizing. */
#include <string.h>

#include "cli/command/evaluation.h"
#include "cli/flags/locate.h"
#include "cli/flags/machine.h"
#include "cli/terminal/show.h"
#include "place/decide/gpus.h"
#include "workshop/measure/calibration.h"

enum { EXPERTS_NAMED = 16 }; /* In one line of the report. */

typedef struct job {
    const char *text, *output;
    cria_model *model;
    cria_context context;
    cria_corpus corpus;
    cria_quality quality;
    cria_calibration calibration;
    cria_gguf_writer *writer;
} job;

static int64_t count_unreached(const cria_calibration_entry *entry)
{
    int64_t count = 0;
    for (int64_t m = 0; m < entry->matrices; m++) count += entry->counts[m] == 0;
    return count;
}

/* The size of "blk.N", or of the whole name. */
static size_t layer_size(const char *name)
{
    return strncmp(name, "blk.", 4) == 0 ? 4 + strcspn(name + 4, ".") : strlen(name);
}

/* A layer's gate, up and down matrices are reached together, and reported once. */
static bool same_layer_and_counts(const cria_calibration_entry *a, const cria_calibration_entry *b)
{
    return a->matrices == b->matrices && strncmp(a->name, b->name, layer_size(a->name) + 1) == 0 &&
           memcmp(a->counts, b->counts, (size_t)a->matrices * sizeof *a->counts) == 0;
}

static void report_experts(const cria_calibration *c)
{
    const cria_calibration_entry *last = NULL;
    for (const cria_calibration_entry *e = c->entries; e < c->entries + c->n_entries; e++) {
        const int64_t unreached = count_unreached(e);
        if (e->matrices == 1 || !unreached || (last && same_layer_and_counts(last, e))) continue;
        last = e;
        cli_show_name((cria_text){e->name, layer_size(e->name)}, 0);
        printf(": %lld of %lld experts never reached:", (long long)unreached,
               (long long)e->matrices);
        for (int64_t m = 0, named = 0; m < e->matrices && named < EXPERTS_NAMED; m++)
            if (e->counts[m] == 0) printf("%s %lld", named++ ? "," : "", (long long)m);
        puts(unreached > EXPERTS_NAMED ? ", ..." : "");
    }
    if (last)
        puts("Those will be quantized as if all inputs mattered alike. To reach them, add a more "
             "varied text with -f and --in-file.");
}

static cria_status watch_model(job *j, const cli_args *args, cria_observer *observer,
                               cria_error *err)
{
    const cria_chunking chunking = cli_chunking(args);
    CRIA_TRY(cli_open_model(&j->model, args, err));
    CRIA_TRY(cria_corpus_read(&j->corpus, j->model, j->text, &chunking, err));
    j->calibration.chunk_size = j->corpus.chunk_size;
    j->calibration.n_chunks = j->corpus.n_chunks;
    return cria_calibration_watch(&j->calibration, j->model->gguf, &j->model->plan,
                                  cli_has(args, "--process-output"), observer, err);
}

static cria_status gather(job *j, const cli_args *args, const cria_observer *observer,
                          cria_error *err)
{
    cria_engine_options options = cli_read_options(args);
    if (!options.place.offload.devices)
        options.place.offload.devices = "none"; /* Only the CPU shows its inputs. */
    options.place.backend.max_context = j->corpus.chunk_size;
    const cria_evaluation evaluation = {
        .context = &j->context,
        .corpus = &j->corpus,
        .observer = observer,
        .wanted = cli_has(args, "--process-output") ? CRIA_LOGITS_ALL
                  : cli_has(args, "--no-ppl")       ? CRIA_LOGITS_NONE
                                                    : CRIA_LOGITS_SCORED,
    };
    CRIA_TRY(
        cria_calibration_add_dataset(&j->calibration, cria_text_of(cli_text(args, "-f")), err));
    const bool foreign = cria_offload_names_foreign(&options.place.offload); /* Slow to open. */
    if (!foreign)
        CRIA_TRY(cria_context_open(&j->context, j->model, &options.place, options.memory, err));
    if (foreign || strcmp(j->context.backend->device, "CPU") != 0)
        return cria_fail(err, CRIA_BAD_INPUT, "only the CPU can measure inputs; add -dev none");
    return cli_evaluate(&j->quality, evaluation, err);
}

static cria_status open_output(job *j, const cli_args *args, cria_error *err)
{
    const char **inputs = cli_alloc((size_t)args->n_flags + 3, sizeof *inputs);
    int count = 0;
    while ((inputs[count] = cli_text_at(args, "--in-file", count))) count++;
    inputs[count] = j->text;
    inputs[count + 1] = cli_text(args, "-m");
    const cria_destination to = {j->output, &CRIA_IMPORTANCE_FILE, !cli_has(args, "-o"), inputs};
    return cria_gguf_writer_create(&j->writer, &to, err);
}

/* Whatever can be refused is refused before the long computation. */
static cria_status run(job *j, const cli_args *args, cria_error *err)
{
    cria_observer observer = {0};
    CRIA_TRY(open_output(j, args, err));
    if (j->text) CRIA_TRY(watch_model(j, args, &observer, err));
    const char *earlier;
    for (int i = 0; (earlier = cli_text_at(args, "--in-file", i)); i++)
        CRIA_TRY(cria_calibration_merge(&j->calibration, earlier, err));
    if (j->text) CRIA_TRY(gather(j, args, &observer, err));
    CRIA_TRY(cria_calibration_write(&j->calibration, j->writer, err));

    if (j->quality.loss.count && !cli_has(args, "--no-ppl")) cli_print_perplexity(&j->quality);
    report_experts(&j->calibration);
    fprintf(stderr, "wrote %s (%zu weights, %lld chunks)\n", j->output, j->calibration.n_entries,
            (long long)j->calibration.n_chunks);
    return CRIA_OK;
}

cria_status cli_imatrix(const cli_args *args, cria_error *err)
{
    job j = {.text = cli_sole_input(args, "-f"),
             .output = cli_has(args, "-o") ? cli_text(args, "-o") : "imatrix.gguf"};
    if (!j.text && !cli_has(args, "--in-file"))
        cli_usage_error("name the text with -f, or files to combine with --in-file");
    const cria_status status = run(&j, args, err);
    cria_gguf_writer_close(j.writer);
    cria_calibration_free(&j.calibration);
    cria_quality_free(&j.quality);
    cria_free(j.corpus.tokens);
    cria_context_close(&j.context);
    cria_model_close(j.model);
    return status;
}
