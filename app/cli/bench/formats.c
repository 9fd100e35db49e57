/* Benchmark records for other programs to read: CSV, JSON, JSON lines and SQL. */
#include "cli/bench/bench.h"

#include <string.h>

#include "cli/terminal/show.h"

enum { NUMBERS = JSON_ENCODE_ANY | JSON_REAL_PRECISION(9) };

/* llama-bench's, in its order, and then ours. */
// clang-format off
static const char *const columns[] = {
    "build_commit", "build_number", "cpu_info", "gpu_info", "backends", "model_filename",
    "model_type", "model_size", "model_n_params", "n_batch", "n_ubatch", "n_threads", "cpu_mask",
    "cpu_strict", "poll", "type_k", "type_v", "n_gpu_layers", "n_cpu_moe", "split_mode", "main_gpu",
    "no_kv_offload", "flash_attn", "devices", "tensor_split", "tensor_buft_overrides", "use_mmap",
    "use_direct_io", "embeddings", "no_op_offload", "no_host", "repack", "fit_target",
    "fit_min_ctx", "n_prompt", "n_gen", "n_depth", "test_time", "avg_ns", "stddev_ns", "avg_ts",
    "stddev_ts", "isa",
};
// clang-format on

bench_format bench_format_named(const char *name)
{
    static const char *const names[] = {"md", "csv", "json", "jsonl", "sql"};
    for (size_t i = 0; i < CRIA_COUNT(names); i++)
        if (strcmp(name, names[i]) == 0) return (bench_format)i;
    cli_usage_error("-o takes md, csv, json, jsonl or sql, not \"%s\"", name);
}

/* Both formats quote every value, and double a quote that is inside one. */
static void print_values(const json_t *record, char quote, const char *separator)
{
    for (size_t i = 0; i < CRIA_COUNT(columns); i++) {
        const json_t *value = json_object_get(record, columns[i]);
        const char *text = json_string_value(value);
        printf("%s%c", i ? separator : "", quote);
        if (json_is_boolean(value)) putchar(json_is_true(value) ? '1' : '0');
        if (json_is_number(value)) json_dumpf(value, stdout, NUMBERS);
        /* A spreadsheet would run such a cell as a formula. */
        if (quote == '"' && text && *text && strchr("=+-@\t\r", *text)) putchar('\'');
        while (text && *text) {
            const size_t size = strcspn(text, (const char[]){quote, '\0'});
            cli_show_text(stdout, (cria_text){text, size});
            text += size;
            if (*text) printf("%c%c", quote, *text++);
        }
        putchar(quote);
    }
}

static void print_names(const char *separator)
{
    for (size_t i = 0; i < CRIA_COUNT(columns); i++) printf("%s%s", i ? separator : "", columns[i]);
}

static void print_schema(const json_t *record)
{
    puts("CREATE TABLE IF NOT EXISTS llama_bench (");
    for (size_t i = 0; i < CRIA_COUNT(columns); i++) {
        const json_t *value = json_object_get(record, columns[i]);
        const char *type = json_is_string(value) ? "TEXT"
                           : json_is_real(value) ? "REAL"
                                                 : "INTEGER";
        printf("  %s %s%s\n", columns[i], type, i + 1 < CRIA_COUNT(columns) ? "," : "");
    }
    puts(");\n");
}

void bench_print_record(bench_report *report, const json_t *record)
{
    const bool first = report->rows++ == 0;
    if (report->format == BENCH_JSON) {
        fputs(first ? "[\n" : ",\n", stdout);
        cli_show_json(record, JSON_INDENT(2) | NUMBERS);
        return;
    }
    if (report->format == BENCH_JSONL) {
        cli_show_json(record, NUMBERS);
    } else if (report->format == BENCH_CSV) {
        if (first) print_names(",");
        if (first) putchar('\n');
        print_values(record, '"', ",");
    } else {
        if (first) print_schema(record);
        fputs("INSERT INTO llama_bench (", stdout);
        print_names(", ");
        fputs(") VALUES (", stdout);
        print_values(record, '\'', ", ");
        fputs(");", stdout);
    }
    putchar('\n');
}
