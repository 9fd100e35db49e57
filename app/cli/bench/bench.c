/* cria bench: times prompts and generation by llama-bench's method, so that the two compare.
 *
 * Tokens are random, and nothing is tokenized or sampled. A prompt wants logits for its last token
 * only. Each test is warmed up first. A depth is filled once, and forked for each repeat. */
#include "cli/bench/bench.h"

#include <string.h>

#include "base/limits.h"
#include "base/os/clock.h"
#include "cli/flags/locate.h"
#include "cli/flags/machine.h"

/* Each combination of these needs a context of its own. The last varies fastest. */
enum { BATCH, BATCH_BOUND, KEY_TYPE, VALUE_TYPE, ISA, THREADS, SETTINGS };
static const char *const setting_flags[SETTINGS] = {"-ub", "-b", "-ctk", "-ctv", "--isa", "-t"};

enum { MOST_REPEATS = 100000, LONGEST_TEST = CRIA_MAX_CONTEXT / 2 };

typedef struct bench {
    bench_list settings[SETTINGS], prompts, generations, depths;
    bench_list pairs; /* -pg: a prompt's length, then the tokens generated after it, and so on. */
    size_t combinations;
    cria_engine_options base;
    int repeats;
    double *seconds; /* [repeats] */
    bool warm_up, profile;
    bench_list models;
    bench_report report;
    bench_trace trace;
    cria_writer *plot;

    /* Of the context being timed: */
    cria_context context;
    int32_t *tokens; /* [max_tokens] */
    float *logits;   /* One row. */
    cria_shortlists shortlists;
    uint64_t random;
    bool tracing;
} bench;

static int length_at(const bench_list *list, size_t index, const char *flag)
{
    return (int)cli_parse_integer(flag, list->items[index], 0, LONGEST_TEST);
}

static int longest(const bench_list *list, const char *flag)
{
    int most = 0;
    for (size_t i = 0; i < list->count; i++) most = CRIA_MAX(most, length_at(list, i, flag));
    return most;
}

static cria_engine_options options_at(const bench *b, size_t combination)
{
    cria_engine_options options = b->base;
    size_t period = b->combinations;
    for (int s = 0; s < SETTINGS; s++) {
        period /= b->settings[s].count;
        const char *text = b->settings[s].items[combination / period % b->settings[s].count];
        cli_set_option(&options, setting_flags[s], text);
    }
    return options;
}

static void read_settings(bench *b, const cli_args *args)
{
    b->combinations = 1;
    for (int s = 0; s < SETTINGS; s++) {
        const bool numeric = s == BATCH || s == BATCH_BOUND || s == THREADS;
        b->settings[s] = bench_read_list(args, setting_flags[s], NULL, numeric);
        b->combinations *= b->settings[s].count;
        if (b->combinations > MOST_REPEATS) cli_usage_error("too many combinations; give fewer");
    }
    for (size_t i = 0; i < b->combinations; i++) options_at(b, i); /* Refuses bad values now. */
    b->base = cli_read_options(args);
    b->profile = cli_has(args, "--profile");
    b->base.place.backend.peaks = b->profile;
    b->base.place.backend.profile = b->profile || cli_has(args, "--trace");
}

/* Returns the most tokens in one of them. */
static int read_pairs(bench *b, const cli_args *args)
{
    int most = 0;
    const char *text;
    for (int use = 0; (text = cli_text_at(args, "-pg", use)); use++) {
        const size_t size = strcspn(text, ","), at = b->pairs.count;
        if (!text[size]) cli_usage_error("-pg takes two numbers, as 512,128, not \"%s\"", text);
        bench_list_add(&b->pairs, "-pg", cli_copy((cria_text){text, size}));
        bench_list_add(&b->pairs, "-pg", text + size + 1);
        const int tokens = length_at(&b->pairs, at, "-pg") + length_at(&b->pairs, at + 1, "-pg");
        most = CRIA_MAX(most, tokens);
    }
    return most;
}

static void read_flags(bench *b, const cli_args *args)
{
    read_settings(b, args);
    b->prompts = bench_read_list(args, "-p", "512", true);
    b->generations = bench_read_list(args, "-n", "128", true);
    b->depths = bench_read_list(args, "-d", "0", true);
    const int prompt = longest(&b->prompts, "-p"), generated = longest(&b->generations, "-n");
    const int both = read_pairs(b, args), tokens = CRIA_MAX(CRIA_MAX(prompt, generated), both);
    if (!tokens) cli_usage_error("nothing to time; give -p or -n more than 0 tokens");
    b->base.place.backend.max_context = longest(&b->depths, "-d") + tokens;
    if (cli_has(args, "--plot") && b->depths.count < 2)
        cli_usage_error("--plot needs two depths or more, as in -d 0-4096+1024");
    if (cli_has(args, "--trace") && cli_has(args, "--plot") &&
        strcmp(cli_text(args, "--trace"), cli_text(args, "--plot")) == 0)
        cli_usage_error("--trace and --plot each write a file; give them different names");
    if (cli_has(args, "--trace") && cli_has(args, "--vs"))
        cli_usage_error("--trace cannot go with --vs; trace each build in a run of its own");
    b->repeats = (int)cli_integer(args, "-r", 5, 1, MOST_REPEATS);
    b->seconds = cli_alloc((size_t)b->repeats, sizeof *b->seconds);
    b->warm_up = !cli_has(args, "--no-warmup");

    b->report = (bench_report){
        .offload = b->base.place.offload,
        .format = cli_has(args, "-o") ? bench_format_named(cli_text(args, "-o")) : BENCH_MD,
        .show_batch = b->settings[BATCH].items[0] || b->settings[BATCH_BOUND].items[0],
        .show_key_type = b->settings[KEY_TYPE].items[0],
        .show_value_type = b->settings[VALUE_TYPE].items[0],
        .show_isa = b->settings[ISA].items[0],
    };
}

enum { USUAL_TOP_K = 40 }; /* A GPU may give only these logits, as it does for a usual reply. */

/* Feeds random tokens, as many at once as a batch holds, and takes the last one's logits. Batches
 * before that one have no outputs to wait for, so they fill a pipeline, and it comes after them
 * all.
 */
static cria_status feed(bench *b, cria_sequence *sequence, int count, cria_error *err)
{
    for (int left = count; left > 0;) {
        int size = CRIA_MIN(left, b->context.options.max_tokens);
        if (b->context.backend->best_tokens) size = CRIA_CEIL_DIV(left, CRIA_CEIL_DIV(left, size));
        for (int i = 0; i < size; i++) {
            b->random = b->random * 6364136223846793005U + 1442695040888963407U;
            b->tokens[i] = (int32_t)((b->random >> 33) % (uint64_t)b->context.model->vocabulary);
        }
        left -= size;
        const cria_feed span = {
            .sequence = sequence, .tokens = b->tokens, .count = size, .outputs = left == 0};
        const cria_batch batch = {.logits = b->logits,
                                  .shortlists = cria_shortlists_ask(&b->shortlists, USUAL_TOP_K)};
        const double start = cria_clock();
        CRIA_TRY(cria_cache_run(b->context.cache, &span, 1, &batch, err));
        if (b->tracing)
            CRIA_TRY(bench_trace_batch(&b->trace, &b->context, size, cria_clock() - start, err));
    }
    return CRIA_OK;
}

static cria_status time_once(bench *b, const cria_sequence *filled, int prompt, int generated,
                             double *seconds, cria_error *err)
{
    cria_sequence *sequence;
    CRIA_TRY(cria_sequence_fork(&sequence, filled, cria_sequence_length(filled), err));
    const double start = cria_clock();
    cria_status status = feed(b, sequence, prompt, err);
    for (int i = 0; status == CRIA_OK && i < generated; i++) status = feed(b, sequence, 1, err);
    *seconds = cria_clock() - start;
    cria_sequence_free(sequence);
    return status;
}

static cria_status time_test(bench *b, const cria_sequence *filled, const bench_result *test,
                             cria_error *err)
{
    const int prompt = test->prompt, generated = test->generated;
    double untimed;
    if (b->warm_up) CRIA_TRY(time_once(b, filled, prompt, CRIA_MIN(generated, 1), &untimed, err));
    cria_op_profile *profile = b->context.backend->profile;
    if (profile) memset(profile, 0, (size_t)b->context.model->plan.n_ops * sizeof *profile);
    if (profile && b->trace.file) {
        CRIA_TRY(bench_trace_test(&b->trace, test, err));
        b->tracing = true;
        CRIA_TRY(time_once(b, filled, prompt, generated, &untimed, err));
        b->tracing = false;
    }
    for (int i = 0; i < test->repeats; i++) {
        CRIA_TRY(time_once(b, filled, prompt, generated, &test->seconds[i], err));
        if (test->profile) CRIA_TRY(bench_take_profile(test, err));
    }
    CRIA_TRY(bench_report_add(&b->report, test, err));
    return test->profile ? bench_print_profile(test, err) : CRIA_OK;
}

static cria_status run_test(bench *b, const cria_sequence *filled, int prompt, int generated,
                            cria_error *err)
{
    if (!prompt && !generated) return CRIA_OK;
    bench_result test = {.context = &b->context,
                         .prompt = prompt,
                         .generated = generated,
                         .depth = cria_sequence_length(filled),
                         .repeats = b->repeats,
                         .seconds = b->seconds};
    cria_status status = CRIA_OK;
    if (b->profile && b->context.backend->profile) {
        test.totals = cria_alloc((size_t)b->context.model->plan.n_ops, sizeof *test.totals);
        test.profile = json_object();
        if (!test.totals || !test.profile) status = cria_fail_memory(err);
    }
    if (status == CRIA_OK) status = time_test(b, filled, &test, err);
    cria_free(test.totals);
    json_decref(test.profile);
    return status;
}

static cria_status run_depth(bench *b, int depth, cria_error *err)
{
    cria_sequence *filled;
    CRIA_TRY(cria_sequence_new(&filled, b->context.cache, err));
    cria_status status = feed(b, filled, depth, err);
    for (size_t i = 0; status == CRIA_OK && i < b->prompts.count; i++)
        status = run_test(b, filled, length_at(&b->prompts, i, "-p"), 0, err);
    for (size_t i = 0; status == CRIA_OK && i < b->generations.count; i++)
        status = run_test(b, filled, 0, length_at(&b->generations, i, "-n"), err);
    for (size_t i = 0; status == CRIA_OK && i < b->pairs.count; i += 2)
        status = run_test(b, filled, length_at(&b->pairs, i, "-pg"),
                          length_at(&b->pairs, i + 1, "-pg"), err);
    cria_sequence_free(filled);
    return status;
}

static cria_status run_context(bench *b, const cria_model *model, cria_engine_options options,
                               cria_error *err)
{
    CRIA_TRY(cli_context_open(&b->context, model, &options, err));
    b->tokens = cria_alloc((size_t)b->context.options.max_tokens, sizeof *b->tokens);
    b->logits = cria_alloc((size_t)model->vocabulary, sizeof *b->logits);
    cria_status status = b->tokens && b->logits ? CRIA_OK : cria_fail_memory(err);
    for (size_t i = 0; status == CRIA_OK && i < b->depths.count; i++)
        status = run_depth(b, length_at(&b->depths, i, "-d"), err);
    cria_free(b->tokens);
    cria_free(b->logits);
    cli_context_close(&b->context);
    return status;
}

static cria_status run_model(bench *b, const char *path, cria_error *err)
{
    cria_model *model;
    cria_status status = cria_model_open(&model, path, err);
    for (size_t i = 0; status == CRIA_OK && i < b->combinations; i++)
        status = run_context(b, model, options_at(b, i), err);
    cria_model_close(model);
    return status;
}

static cria_status add_model(bench *b, const cli_args *args, const char *name, cria_error *err)
{
    const char *path;
    cria_gguf *gguf;
    CRIA_TRY(cli_locate_model(&path, name, cli_text(args, "-hf"), err));
    CRIA_TRY(cria_gguf_open(&gguf, path, err));
    bench_list_add(&b->models, "-m", cli_copy(cria_text_of(gguf->path)));
    cria_gguf_close(gguf);
    return CRIA_OK;
}

static cria_status find_models(bench *b, const cli_args *args, cria_error *err)
{
    const char *name = cli_text(args, "-m");
    /* A comma separates models, unless it is part of a file's name. */
    if (name && !cli_text_at(args, "-m", 1) && cria_path_inspect(name).exists)
        return add_model(b, args, name, err);
    const bench_list names = bench_read_list(args, "-m", NULL, false);
    for (size_t i = 0; i < names.count; i++) CRIA_TRY(add_model(b, args, names.items[i], err));
    return CRIA_OK;
}

static cria_status run(bench *b, const cli_args *args, cria_error *err)
{
    const char *plot = cli_text(args, "--plot"), *trace = cli_text(args, "--trace");
    CRIA_TRY(find_models(b, args, err));
    if (trace) CRIA_TRY(bench_trace_open(&b->trace, trace, err));
    if (plot) CRIA_TRY(bench_plot_open(&b->plot, plot, err));
    if (plot && !(b->report.records = json_array())) return cria_fail_memory(err);

    if (cli_has(args, "--vs")) CRIA_TRY(bench_versus(args, &b->models, &b->report, err));
    else
        for (size_t i = 0; i < b->models.count; i++)
            CRIA_TRY(run_model(b, b->models.items[i], err));

    if (trace) CRIA_TRY(bench_trace_commit(&b->trace, err));
    return plot ? bench_plot(b->plot, &b->report, err) : CRIA_OK;
}

cria_status cli_bench(const cli_args *args, cria_error *err)
{
    bench b = {0};
    read_flags(&b, args);
    const cria_status status = run(&b, args, err);
    bench_report_end(&b.report);
    json_decref(b.report.records);
    cria_writer_close(b.trace.file);
    cria_writer_close(b.plot);
    return status;
}
