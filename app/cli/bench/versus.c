/* Compares this build with another program. Each runs twice, in a process of its own and in the
 * order A B B A, so that a machine that warms up or slows down favours neither. */
#include "cli/bench/bench.h"

#include <string.h>

#include "base/cpu.h"
#include "base/os/file.h"
#include "base/os/process.h"

enum { THIS, OTHER, SIDES, PASSES = 2 };
static const char *const side_names[SIDES] = {"this", "other"};

static const double least_op_change = 0.01; /* Of a test's time. */

typedef struct comparison {
    const char *command;
    bool other_is_cria;
    bench_report *report;
    json_t *runs[SIDES][PASSES]; /* Arrays of records. */
    uint64_t peaks[SIDES];
} comparison;

/* One side's samples of one quantity. */
typedef struct samples {
    cria_tally all, pass[PASSES];
} samples;

/* ---- Running the programs ---- */

static void add_word(bench_list *words, const char *word)
{
    bench_list_add(words, "--vs", word);
}

static void add_flags(bench_list *words, const comparison *c, int side, const cli_args *args,
                      const bench_list *models)
{
    static const char ours[] = "-m -hf -o --vs --plot --profile";
    static const char shared[] = "-p -n -pg -d -r -t -b -ub -ctk -ctv -ngl -ncmoe --no-warmup";
    for (const cli_flag *flag = args->flags; flag < args->flags + args->n_flags; flag++) {
        const char *name = cli_items(flag->option->spellings, " ")[0];
        if (cli_list_has(ours, name)) continue;
        if (side == OTHER && !c->other_is_cria && !cli_list_has(shared, name)) continue;
        add_word(words, name);
        if (*flag->value) add_word(words, flag->value);
    }
    for (size_t i = 0; i < models->count; i++) {
        add_word(words, "-m");
        add_word(words, models->items[i]);
    }
    if (!cli_has(args, "-t")) { /* The programs' defaults differ. */
        add_word(words, "-t");
        add_word(words, cli_format("%d", cria_cpu_cores()));
    }
    if (c->other_is_cria) add_word(words, "--profile");
    add_word(words, "-o");
    add_word(words, "json");
}

/* Some programs print a banner first. */
static json_t *read_records(FILE *out)
{
    rewind(out);
    for (int byte; (byte = getc(out)) != EOF;) {
        if (byte != '[') continue;
        const long start = ftell(out);
        ungetc(byte, out);
        json_t *records = json_loadf(out, JSON_DISABLE_EOF_CHECK, NULL);
        if (json_is_object(json_array_get(records, 0))) return records;
        json_decref(records);
        fseek(out, start, SEEK_SET);
    }
    return NULL;
}

static cria_status run_side(comparison *c, int side, json_t **records, const bench_list *words,
                            cria_error *err)
{
    const char *command = side == THIS ? NULL : c->command,
               *name = command ? command : "cria bench";
    FILE *out = tmpfile(), *log = tmpfile();
    cria_program_end end = {0};
    cria_status status = CRIA_OK;
    if (!out || !log) status = cria_fail_errno(err, "cannot make a temporary file");
    else if (!cria_run_program(command, (char *const *)words->items, words->count, out, log, &end))
        status = cria_fail_errno(err, "cannot run `%s`", name);
    c->peaks[side] = CRIA_MAX(c->peaks[side], end.peak);
    if (status == CRIA_OK && end.succeeded) *records = read_records(out);
    if (status == CRIA_OK && !*records) {
        rewind(log);
        for (int byte; (byte = getc(log)) != EOF;) fputc(byte, stderr);
        status =
            cria_fail(err, CRIA_BAD_INPUT, "`%s` %s", name,
                      end.succeeded ? "printed no results; give --vs a build of cria or llama-bench"
                                    : "failed; its messages are above");
    }
    if (out) fclose(out);
    if (log) fclose(log);
    return status;
}

static cria_status run_all(comparison *c, const cli_args *args, const bench_list *models,
                           cria_error *err)
{
    for (int turn = 0; turn < SIDES * PASSES; turn++) {
        const int pass = turn / SIDES, side = (turn + pass) % SIDES;
        fprintf(stderr, "[%d/%d] %s\n", turn + 1, SIDES * PASSES,
                side == THIS ? "this build" : c->command);
        bench_list words = {0};
        if (side == THIS || (c->other_is_cria && !strstr(c->command, " bench")))
            add_word(&words, "bench");
        add_flags(&words, c, side, args, models);
        CRIA_TRY(run_side(c, side, &c->runs[side][pass], &words, err));
    }
    return CRIA_OK;
}

/* ---- Comparing ---- */

static int batch_of(const json_t *record)
{
    return CRIA_MIN(bench_field(record, "n_batch"), bench_field(record, "n_ubatch"));
}

/* Settings that the user left alone may differ, and so may those that a record does not have. */
static bool same_test(const bench_report *report, const json_t *ours, const json_t *record)
{
    const char *const fields[] = {
        "model_filename", "n_threads", report->show_key_type ? "type_k" : "",
        report->show_value_type ? "type_v" : "", report->show_isa ? "isa" : ""};
    for (size_t i = 0; i < CRIA_COUNT(fields); i++) {
        const json_t *value = json_object_get(record, fields[i]);
        if (value && !json_equal(value, json_object_get(ours, fields[i]))) return false;
    }
    static const char *const lengths[] = {"n_prompt", "n_gen", "n_depth"};
    for (size_t i = 0; i < CRIA_COUNT(lengths); i++)
        if (bench_field(ours, lengths[i]) != bench_field(record, lengths[i])) return false;
    return !report->show_batch || batch_of(ours) == batch_of(record);
}

/* A test's speeds, or the milliseconds that one group of its ops took. */
static samples gather(const comparison *c, int side, const json_t *test, const char *op)
{
    samples s = {0};
    for (int pass = 0; pass < PASSES; pass++)
        for (size_t r = 0; r < json_array_size(c->runs[side][pass]); r++) {
            const json_t *record = json_array_get(c->runs[side][pass], r);
            if (!same_test(c->report, test, record)) continue;
            const json_t *list = op ? json_object_get(json_object_get(record, "profile_ms"), op)
                                    : json_object_get(record, "samples_ts");
            for (size_t i = 0; i < json_array_size(list); i++) {
                cria_tally_add(&s.all, json_number_value(json_array_get(list, i)));
                cria_tally_add(&s.pass[pass], json_number_value(json_array_get(list, i)));
            }
        }
    return s;
}

/* Welch's test at 95%, with the fewer degrees of freedom. Repeats in one process share its luck, so
 * both of one side's runs must also lie beyond both of the other's. */
static bool exceeds_noise(samples a, samples b)
{
    static const double critical_t[] = {12.71, 4.30, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26};
    const size_t count = (size_t)fmin(a.all.count, b.all.count);
    if (count < 2) return false;
    const double difference = a.all.mean - b.all.mean;
    for (int i = 0; i < PASSES * PASSES; i++)
        if ((a.pass[i / PASSES].mean - b.pass[i % PASSES].mean) * difference <= 0) return false;
    return fabs(difference) > critical_t[CRIA_MIN(count - 2, CRIA_COUNT(critical_t) - 1)] *
                                  hypot(cria_tally_error(a.all), cria_tally_error(b.all));
}

static void print_speed(FILE *to, cria_tally speed)
{
    if (speed.count) fprintf(to, " %9.2f ± %7.2f |", speed.mean, cria_tally_deviation(speed));
    else fprintf(to, " %19s |", "-");
}

static void print_row(FILE *to, const comparison *c, const json_t *test, int width)
{
    const samples ours = gather(c, THIS, test, NULL), theirs = gather(c, OTHER, test, NULL);
    fprintf(to, "| %-*s | %15s |", width, bench_label(c->report, test), bench_record_name(test));
    print_speed(to, ours.all);
    print_speed(to, theirs.all);
    if (theirs.all.mean > 0) fprintf(to, " %6.3f |", ours.all.mean / theirs.all.mean);
    else fprintf(to, " %6s |", "-");
    fprintf(to, " %-12s |\n",
            !theirs.all.count                 ? "not run"
            : !exceeds_noise(ours, theirs)    ? "within noise"
            : ours.all.mean > theirs.all.mean ? "faster"
                                              : "slower");
}

static void print_changed_ops(FILE *to, const comparison *c, const json_t *test)
{
    const double whole = json_number_value(json_object_get(test, "avg_ns")) / 1e6;
    bool headed = false;
    const char *op;
    const json_t *unused;
    json_object_foreach(json_object_get(test, "profile_ms"), op, unused)
    {
        const samples ours = gather(c, THIS, test, op), theirs = gather(c, OTHER, test, op);
        const double change = ours.all.mean - theirs.all.mean;
        if (!exceeds_noise(ours, theirs) || fabs(change) < least_op_change * whole) continue;
        if (!headed)
            fprintf(to, "\nOps that changed in %s, %s:\n", bench_record_name(test),
                    bench_label(c->report, test));
        headed = true;
        fprintf(to, "- %s: %.3f ms here, %.3f ms in the other\n", op, ours.all.mean,
                theirs.all.mean);
    }
}

static void print_table(FILE *to, const comparison *c, const json_t *tests)
{
    int width = (int)strlen("model");
    for (size_t i = 0; i < json_array_size(tests); i++) {
        const char *label = bench_label(c->report, json_array_get(tests, i));
        width = CRIA_MAX(width, (int)strlen(label));
    }
    fprintf(to, "| %-*s | %15s | %19s | %19s | %6s | %-12s |\n| ", width, "model", "test",
            "this t/s", "other t/s", "ratio", "this is");
    for (int i = 0; i < width; i++) fputc('-', to);
    fputs(" | --------------: | ------------------: | ------------------: | -----: | ------------ "
          "|\n",
          to);
    for (size_t i = 0; i < json_array_size(tests); i++)
        print_row(to, c, json_array_get(tests, i), width);
    for (size_t i = 0; i < json_array_size(tests); i++)
        print_changed_ops(to, c, json_array_get(tests, i));
}

/* For the plot: one record for each side, over both of its runs. */
static cria_status keep_means(const comparison *c, json_t *test, cria_error *err)
{
    for (int side = 0; side < SIDES; side++) {
        const cria_tally speed = gather(c, side, test, NULL).all;
        if (!speed.count) continue;
        json_t *record = json_copy(test);
        const int failed = json_object_update_new(
            record, json_pack("{ss sf sf}", "program", side_names[side], "avg_ts", speed.mean,
                              "stddev_ts", cria_tally_deviation(speed)));
        if (json_array_append_new(c->report->records, record) || failed)
            return cria_fail_memory(err);
    }
    return CRIA_OK;
}

static cria_status report_all(const comparison *c, cria_error *err)
{
    bench_report *report = c->report;
    const json_t *tests = c->runs[THIS][0];
    print_table(report->format == BENCH_MD ? stdout : stderr, c, tests);
    fflush(stdout);
    fprintf(stderr, "peak memory: this %.0f MiB, other %.0f MiB\n",
            (double)c->peaks[THIS] / (1 << 20), (double)c->peaks[OTHER] / (1 << 20));
    for (int turn = 0; report->format != BENCH_MD && turn < SIDES * PASSES; turn++) {
        const int pass = turn / SIDES;
        const json_t *run = c->runs[(turn + pass) % SIDES][pass];
        for (size_t i = 0; i < json_array_size(run); i++)
            bench_print_record(report, json_array_get(run, i));
    }
    for (size_t i = 0; report->records && i < json_array_size(tests); i++)
        CRIA_TRY(keep_means(c, json_array_get(tests, i), err));
    return CRIA_OK;
}

/* Whether the command runs a program whose name begins with "cria", or has the word "bench". */
static bool names_cria(const char *command)
{
    const char *name = cria_path_name(command), *word = strstr(command, " bench");
    return (word && strchr(" ", word[strlen(" bench")])) ||
           (strncmp(name, "cria", 4) == 0 && !strchr(name, ' '));
}

cria_status bench_versus(const cli_args *args, const bench_list *models, bench_report *report,
                         cria_error *err)
{
    comparison c = {.command = cli_text(args, "--vs"), .report = report};
    c.other_is_cria = names_cria(c.command);
    cria_status status = run_all(&c, args, models, err);
    if (status == CRIA_OK) status = report_all(&c, err);
    for (int i = 0; i < SIDES * PASSES; i++) json_decref(c.runs[i % SIDES][i / SIDES]);
    return status;
}
