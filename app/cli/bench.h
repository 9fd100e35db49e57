/* What the parts of `cria bench` share. */
#pragma once

#include "cli/options.h"
#include "model/model.h"

/* A flag's values, from all of its uses: commas separate them, and ranges are written out. */
typedef struct bench_list {
    char **items;
    size_t count, capacity;
} bench_list;

/* `fallback` stands in for a missing flag; if it is NULL, so is the one item. With `ranges`, an
 * item may be a-b, a-b+step or a-b*factor. */
bench_list bench_read_list(const cli_args *args, const char *flag, const char *fallback,
                           bool ranges);
void bench_list_free(bench_list *list);

/* One test: a prompt, or generation, after `depth` tokens. */
typedef struct bench_result {
    const cria_context *context;
    int prompt, generated, depth;
    int repeats;
    double *seconds; /* [repeats] */
} bench_result;

typedef struct bench_report {
    bool json;
    bool show_batch, show_key_type, show_value_type, show_isa; /* Columns of the table. */
    int rows;                                                  /* Printed so far. */
} bench_report;

/* Results are printed as they come; the end closes whatever was begun. */
cria_status bench_report_add(bench_report *report, const bench_result *result, cria_error *err);
void bench_report_end(const bench_report *report);

enum { BENCH_NAME_SIZE = 48 };
void bench_name_test(char name[BENCH_NAME_SIZE], const bench_result *result);

/* Prints the back end's totals to stderr, by kind of op and weight type. */
cria_status bench_print_profile(const bench_result *result, cria_error *err);
