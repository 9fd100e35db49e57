/* What the parts of `cria bench` share. */
#pragma once

#include <jansson.h>

#include "base/writer.h"
#include "cli/flags/options.h"
#include "place/context.h"
#include "workshop/measure/tally.h"

/* A flag's values, from all of its uses: commas separate them, and ranges are written out. */
typedef struct bench_list {
    const char **items;
    size_t count;
} bench_list;

/* `fallback` stands in for a missing flag; if it is NULL, so is the one item. With `ranges`, an
 * item may be a-b, a-b+step or a-b*factor. */
bench_list bench_read_list(const cli_args *args, const char *flag, const char *fallback,
                           bool ranges);
void bench_list_add(bench_list *list, const char *flag, const char *item);

/* One test: a prompt, generation or both, after `depth` tokens. */
typedef struct bench_result {
    const cria_context *context;
    int prompt, generated, depth;
    int repeats;
    double *seconds; /* [repeats] */
    /* With --profile: each op's totals, and by group of ops the milliseconds of each repeat. */
    cria_op_profile *totals;
    json_t *profile;
} bench_result;

const char *bench_test_name(int prompt, int generated, int depth); /* As in "pp512 @ d64". */

/* ---- report.c and formats.c ---- */

typedef enum bench_format { BENCH_MD, BENCH_CSV, BENCH_JSON, BENCH_JSONL, BENCH_SQL } bench_format;

typedef struct bench_report {
    bench_format format;
    cria_offload offload;
    bool show_batch, show_key_type, show_value_type, show_isa; /* Columns of the table. */
    int rows;                                                  /* Printed so far. */
    json_t *records; /* If set, receives each result as an object with llama-bench's fields. */
} bench_report;

bench_format bench_format_named(const char *name);

/* Results are printed as they come; the end closes whatever was begun. */
cria_status bench_report_add(bench_report *report, const bench_result *result, cria_error *err);
void bench_print_record(bench_report *report, const json_t *record); /* In any format but md. */
void bench_report_end(const bench_report *report);

/* Of a record: a whole-number field; its test's name; its model and settings in a few words. */
int bench_field(const json_t *record, const char *name);
const char *bench_record_name(const json_t *record);
const char *bench_label(const bench_report *report, const json_t *record);

/* ---- profile.c ---- */

enum { BENCH_NAME_SIZE = 48 };

/* The op's kind and weight types, as in "linear q8_0". */
void bench_name_op(char name[BENCH_NAME_SIZE], const cria_op *op);

/* Moves the back end's figures for one repeat into the result. */
cria_status bench_take_profile(const bench_result *result, cria_error *err);

/* Prints the totals to stderr, by kind of op and weight type. */
cria_status bench_print_profile(const bench_result *result, cria_error *err);

/* ---- trace.c ---- */

typedef struct bench_trace {
    cria_writer *file;
    int tracks;
    double now; /* Microseconds, on the current track. */
} bench_trace;

cria_status bench_trace_open(bench_trace *trace, const char *path, cria_error *err);
cria_status bench_trace_test(bench_trace *trace, const bench_result *test, cria_error *err);
/* Records a batch that has just run, and clears the back end's profile for the next. */
cria_status bench_trace_batch(bench_trace *trace, const cria_context *context, int tokens,
                              double seconds, cria_error *err);
cria_status bench_trace_commit(bench_trace *trace, cria_error *err);

/* ---- plot.c ---- */

cria_status bench_plot_open(cria_writer **out, const char *path, cria_error *err);

/* Draws records. One that has a "program" belongs to a line of its own. */
cria_status bench_plot(cria_writer *file, const bench_report *report, cria_error *err);

/* ---- versus.c ---- */

/* Runs this program and --vs's on `models`, and prints the comparison. */
cria_status bench_versus(const cli_args *args, const bench_list *models, bench_report *report,
                         cria_error *err);
