/* Benchmark results as llama-bench prints them: a Markdown table, or JSON with the same fields. */
#include "cli/bench.h"

#include <jansson.h>
#include <math.h>
#include <string.h>
#include <time.h>

typedef struct model_summary {
    char name[64]; /* The architecture, and the type that holds most of the bytes. */
    uint64_t bytes, weights;
} model_summary;

typedef struct spread {
    double mean, deviation;
} spread;

static model_summary summarise(const cria_model *model)
{
    model_summary summary = {0};
    uint64_t bytes[CRIA_TYPE_LIMIT] = {0};
    const cria_type_info *commonest = model->gguf->tensors[0].type;
    for (size_t i = 0; i < model->gguf->n_tensors; i++) {
        const cria_tensor *t = &model->gguf->tensors[i];
        summary.bytes += t->size;
        summary.weights += (uint64_t)(t->shape[0] * t->shape[1] * t->shape[2] * t->shape[3]);
        bytes[t->type->type] += t->size;
        if (bytes[t->type->type] > bytes[commonest->type]) commonest = t->type;
    }
    snprintf(summary.name, sizeof summary.name, "%s %s", model->architecture, commonest->name);
    return summary;
}

static double nanoseconds(const bench_result *result, int repeat)
{
    return round(result->seconds[repeat] * 1e9);
}

static double tokens_per_second(const bench_result *result, int repeat)
{
    return (result->prompt + result->generated) / result->seconds[repeat];
}

static spread measure(const bench_result *result, double (*sample)(const bench_result *, int))
{
    double sum = 0, squares = 0;
    for (int i = 0; i < result->repeats; i++) sum += sample(result, i);
    const double mean = sum / result->repeats;
    for (int i = 0; i < result->repeats; i++)
        squares += (sample(result, i) - mean) * (sample(result, i) - mean);
    return (spread){mean, sqrt(squares / CRIA_MAX(result->repeats - 1, 1))};
}

void bench_name_test(char name[BENCH_NAME_SIZE], const bench_result *result)
{
    const int size = snprintf(name, BENCH_NAME_SIZE, "%s%d", result->prompt ? "pp" : "tg",
                              result->prompt + result->generated);
    if (result->depth)
        snprintf(name + size, (size_t)(BENCH_NAME_SIZE - size), " @ d%d", result->depth);
}

/* ---- The table ---- */

typedef struct column {
    const char *title;
    int width; /* Negative for text, which is aligned left. 0 hides the column. */
    char cell[64];
} column;

static void print_heading(const column *columns, size_t count)
{
    static const char dashes[] = "------------------------------";
    for (const column *c = columns; c < columns + count; c++)
        if (c->width) printf("| %*s ", c->width, c->title);
    puts("|");
    for (const column *c = columns; c < columns + count; c++) {
        if (c->width < 0) printf("| %.*s ", -c->width, dashes);
        if (c->width > 0) printf("| %.*s: ", c->width - 1, dashes);
    }
    puts("|");
}

static void print_row(const bench_report *report, const bench_result *result)
{
    enum { MODEL, SIZE, PARAMS, BACKEND, THREADS, BATCH, KEYS, VALUES, ISA, TEST, SPEED, COLUMNS };
    column columns[COLUMNS] = {
        {"model", -30, ""},
        {"size", 10, ""},
        {"params", 10, ""},
        {"backend", -10, "CPU"},
        {"threads", 7, ""},
        {"n_ubatch", report->show_batch ? 8 : 0, ""},
        {"type_k", report->show_key_type ? 6 : 0, ""},
        {"type_v", report->show_value_type ? 6 : 0, ""},
        {"isa", report->show_isa ? 10 : 0, ""},
        {"test", 15, ""},
        {"t/s", 20, ""},
    };
    const cria_context *context = result->context;
    const model_summary model = summarise(context->model);
    const bool gibibytes = model.bytes >= 1 << 30, billions = model.weights >= 1000000000;
    const spread speed = measure(result, tokens_per_second);
#define CELL(at, ...) snprintf(columns[at].cell, sizeof columns[at].cell, __VA_ARGS__)
    CELL(MODEL, "%s", model.name);
    CELL(SIZE, "%.2f %s", (double)model.bytes / (gibibytes ? 0x1p30 : 0x1p20),
         gibibytes ? "GiB" : "MiB");
    CELL(PARAMS, "%.2f %s", (double)model.weights / (billions ? 1e9 : 1e6), billions ? "B" : "M");
    CELL(THREADS, "%d", context->backend->threads);
    CELL(BATCH, "%d", context->options.max_tokens);
    CELL(KEYS, "%s", context->options.key_type->name);
    CELL(VALUES, "%s", context->options.value_type->name);
    CELL(ISA, "%s", context->backend->isa);
    CELL(SPEED, "%.2f ± %.2f", speed.mean, speed.deviation);
#undef CELL
    bench_name_test(columns[TEST].cell, result);

    if (report->rows == 0) print_heading(columns, COLUMNS);
    columns[SPEED].width++; /* The sign takes two bytes. */
    for (const column *c = columns; c < columns + COLUMNS; c++)
        if (c->width) printf("| %*s ", c->width, c->cell);
    puts("|");
}

/* ---- JSON ---- */

/* The fields for llama.cpp's own switches, set to what describes a run of cria. */
static const char fixed_fields[] =
    "{\"build_commit\": \"cria " CRIA_VERSION_STRING "\", \"build_number\": 0, \"gpu_info\": \"\","
    "\"backends\": \"CPU\", \"cpu_mask\": \"0x0\", \"cpu_strict\": false, \"poll\": 0,"
    "\"n_gpu_layers\": 0, \"n_cpu_moe\": 0, \"split_mode\": \"none\", \"main_gpu\": 0,"
    "\"no_kv_offload\": false, \"flash_attn\": true, \"devices\": \"none\","
    "\"tensor_split\": \"0.00\", \"tensor_buft_overrides\": \"none\", \"use_mmap\": true,"
    "\"use_direct_io\": false, \"embeddings\": false, \"no_op_offload\": 0, \"no_host\": false,"
    "\"fit_target\": 0, \"fit_min_ctx\": 0}";

/* A path may be any bytes, but JSON only UTF-8: other paths keep their ASCII. */
static json_t *path_string(const char *path)
{
    json_t *string = json_string(path);
    char *ascii = string ? NULL : cria_strndup(path, strlen(path));
    if (!ascii) return string;
    for (char *at = ascii; *at; at++)
        if (*at & 0x80) *at = '?';
    string = json_string(ascii);
    cria_free(ascii);
    return string;
}

/* Returns non-zero if memory ran out, as jansson's functions do. */
static int describe_setting(json_t *object, const cria_context *context)
{
    const model_summary model = summarise(context->model);
    const cria_backend_options *options = &context->options;
    return json_object_update_new(
        object,
        json_pack("{ss ss so ss sI sI si si si ss ss sb}", "cpu_info", context->backend->device,
                  "isa", context->backend->isa, "model_filename",
                  path_string(context->model->gguf->path), "model_type", model.name, "model_size",
                  (json_int_t)model.bytes, "model_n_params", (json_int_t)model.weights, "n_batch",
                  options->max_tokens, "n_ubatch", options->max_tokens, "n_threads",
                  context->backend->threads, "type_k", options->key_type->name, "type_v",
                  options->value_type->name, "repack", !options->in_place));
}

static int describe_test(json_t *object, const bench_result *result)
{
    char when[32];
    const time_t now = time(NULL);
    strftime(when, sizeof when, "%Y-%m-%dT%H:%M:%SZ", gmtime(&now));
    int failed = 0;
    json_t *times = json_array(), *speeds = json_array();
    for (int i = 0; i < result->repeats; i++) {
        failed |= json_array_append_new(times, json_integer((json_int_t)nanoseconds(result, i)));
        failed |= json_array_append_new(speeds, json_real(tokens_per_second(result, i)));
    }
    const spread duration = measure(result, nanoseconds);
    const spread speed = measure(result, tokens_per_second);
    json_t *fields = json_pack("{si si si ss sI sI sf sf so so}", "n_prompt", result->prompt,
                               "n_gen", result->generated, "n_depth", result->depth, "test_time",
                               when, "avg_ns", (json_int_t)duration.mean, "stddev_ns",
                               (json_int_t)duration.deviation, "avg_ts", speed.mean, "stddev_ts",
                               speed.deviation, "samples_ns", times, "samples_ts", speeds);
    return failed | json_object_update_new(object, fields);
}

static cria_status print_object(const bench_report *report, const bench_result *result,
                                cria_error *err)
{
    json_t *object = json_loads(fixed_fields, 0, NULL);
    const bool failed = describe_setting(object, result->context) || describe_test(object, result);
    if (!failed) {
        fputs(report->rows ? ",\n" : "[\n", stdout);
        json_dumpf(object, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(9));
    }
    json_decref(object);
    return failed ? cria_fail_memory(err) : CRIA_OK;
}

cria_status bench_report_add(bench_report *report, const bench_result *result, cria_error *err)
{
    if (report->json) CRIA_TRY(print_object(report, result, err));
    else print_row(report, result);
    report->rows++;
    fflush(stdout);
    return CRIA_OK;
}

void bench_report_end(const bench_report *report)
{
    if (report->rows) puts(report->json ? "\n]" : "\nbuild: cria " CRIA_VERSION_STRING);
}
