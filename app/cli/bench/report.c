/* Benchmark results as llama-bench prints them: a Markdown table, or records with its fields. */
#include "cli/bench/bench.h"

#include <math.h>
#include <string.h>

#include "backend/driver.h"
#include "base/os/clock.h"
#include "base/os/file.h"
#include "base/utf8.h"

typedef struct model_summary {
    char name[64]; /* The architecture, and the type that holds most of the bytes. */
    uint64_t bytes, weights;
} model_summary;

static model_summary summarise(const cria_model *model)
{
    model_summary summary = {0};
    uint64_t bytes[CRIA_TYPE_LIMIT] = {0};
    const cria_type_info *commonest = model->gguf->tensors[0].type;
    for (size_t i = 0; i < model->gguf->n_tensors; i++) {
        const cria_tensor *t = &model->gguf->tensors[i];
        summary.bytes += t->size;
        summary.weights += (uint64_t)cria_tensor_values(t);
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

static cria_tally measure(const bench_result *result, double (*sample)(const bench_result *, int))
{
    cria_tally tally = {0};
    for (int i = 0; i < result->repeats; i++) cria_tally_add(&tally, sample(result, i));
    return tally;
}

void bench_name_test(char name[BENCH_NAME_SIZE], int prompt, int generated, int depth)
{
    int size = prompt ? snprintf(name, BENCH_NAME_SIZE, "pp%d", prompt) : 0;
    if (generated)
        size += snprintf(name + size, (size_t)(BENCH_NAME_SIZE - size), "%stg%d", prompt ? "+" : "",
                         generated);
    if (depth) snprintf(name + size, (size_t)(BENCH_NAME_SIZE - size), " @ d%d", depth);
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

/* NULL on the CPU alone. A list of devices starts with the GPUs. */
static const cria_driver *gpu_driver(const cria_context *context)
{
    return cria_gpu_driver_of(context->backend->device);
}

static void print_row(bench_report *report, const bench_result *result)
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
    const cria_tally speed = measure(result, tokens_per_second);
#define CELL(at, ...) snprintf(columns[at].cell, sizeof columns[at].cell, __VA_ARGS__)
    CELL(MODEL, "%s", model.name);
    CELL(SIZE, "%.2f %s", (double)model.bytes / (gibibytes ? 0x1p30 : 0x1p20),
         gibibytes ? "GiB" : "MiB");
    CELL(PARAMS, "%.2f %s", (double)model.weights / (billions ? 1e9 : 1e6), billions ? "B" : "M");
    if (gpu_driver(context)) CELL(BACKEND, "%s", gpu_driver(context)->name);
    CELL(THREADS, "%d", context->backend->threads);
    CELL(BATCH, "%d", context->options.max_tokens);
    CELL(KEYS, "%s", context->options.key_type->name);
    CELL(VALUES, "%s", context->options.value_type->name);
    CELL(ISA, "%s", context->backend->isa);
    CELL(SPEED, "%.2f ± %.2f", speed.mean, cria_tally_deviation(speed));
#undef CELL
    bench_name_test(columns[TEST].cell, result->prompt, result->generated, result->depth);

    if (report->rows++ == 0) print_heading(columns, COLUMNS);
    columns[SPEED].width++; /* The sign takes two bytes. */
    for (const column *c = columns; c < columns + COLUMNS; c++)
        if (c->width) printf("| %*s ", c->width, c->cell);
    puts("|");
}

/* ---- Records ---- */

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

/* As in llama-bench, -1 layers is whatever fits. */
static int describe_gpus(json_t *object, const cria_context *context, const cria_offload *how)
{
    if (!gpu_driver(context)) return 0;
    return json_object_update_new(
        object,
        json_pack("{ss ss si si ss si ss ss ss}", "backends", gpu_driver(context)->name, "gpu_info",
                  context->backend->device, "n_gpu_layers", how->has_layers ? how->layers : -1,
                  "n_cpu_moe", how->cpu_experts, "split_mode", how->main_only ? "none" : "layer",
                  "main_gpu", how->main_gpu, "devices", how->devices ? how->devices : "auto",
                  "tensor_split", how->shares ? how->shares : "0.00", "tensor_buft_overrides",
                  how->overrides ? how->overrides : "none"));
}

static int describe_test(json_t *object, const bench_result *result)
{
    const cria_timestamp when = cria_format_utc(cria_unix_time());
    int failed = 0;
    json_t *times = json_array(), *speeds = json_array();
    for (int i = 0; i < result->repeats; i++) {
        failed |= json_array_append_new(times, json_integer((json_int_t)nanoseconds(result, i)));
        failed |= json_array_append_new(speeds, json_real(tokens_per_second(result, i)));
    }
    const cria_tally duration = measure(result, nanoseconds);
    const cria_tally speed = measure(result, tokens_per_second);
    json_t *fields = json_pack(
        "{si si si ss sI sI sf sf so so}", "n_prompt", result->prompt, "n_gen", result->generated,
        "n_depth", result->depth, "test_time", when.text, "avg_ns", (json_int_t)duration.mean,
        "stddev_ns", (json_int_t)cria_tally_deviation(duration), "avg_ts", speed.mean, "stddev_ts",
        cria_tally_deviation(speed), "samples_ns", times, "samples_ts", speeds);
    failed |= json_object_update_new(object, fields);
    return failed | (result->profile ? json_object_set(object, "profile_ms", result->profile) : 0);
}

cria_status bench_report_add(bench_report *report, const bench_result *result, cria_error *err)
{
    json_t *record = json_loads(fixed_fields, 0, NULL);
    const bool failed = describe_setting(record, result->context) ||
                        describe_gpus(record, result->context, &report->offload) ||
                        describe_test(record, result) ||
                        (report->records && json_array_append(report->records, record));
    if (!failed && report->format == BENCH_MD) print_row(report, result);
    else if (!failed) bench_print_record(report, record);
    json_decref(record);
    fflush(stdout);
    return failed ? cria_fail_memory(err) : CRIA_OK;
}

void bench_report_end(const bench_report *report)
{
    if (report->rows && report->format == BENCH_JSON) puts("\n]");
    if (report->rows && report->format == BENCH_MD) puts("\nbuild: cria " CRIA_VERSION_STRING);
}

int bench_field(const json_t *record, const char *name)
{
    return (int)json_integer_value(json_object_get(record, name));
}

static const char *text_field(const json_t *record, const char *name)
{
    const char *text = json_string_value(json_object_get(record, name));
    return text ? text : "";
}

void bench_label(char label[BENCH_LABEL_SIZE], const bench_report *report, const json_t *record)
{
    cria_text name = cria_text_of(cria_path_name(text_field(record, "model_filename")));
    name.size = CRIA_MIN(name.size, BENCH_LABEL_SIZE / 2);
    name.size -= cria_utf8_incomplete_tail(name.data, name.size);
    cria_buffer text = {0};
    cria_buffer_printf(&text, "%.*s -t %d", (int)name.size, name.data,
                       bench_field(record, "n_threads"));
    if (report->show_batch) cria_buffer_printf(&text, " -ub %d", bench_field(record, "n_ubatch"));
    if (report->show_key_type) cria_buffer_printf(&text, " -ctk %s", text_field(record, "type_k"));
    if (report->show_value_type)
        cria_buffer_printf(&text, " -ctv %s", text_field(record, "type_v"));
    if (report->show_isa) cria_buffer_printf(&text, " --isa %s", text_field(record, "isa"));
    snprintf(label, BENCH_LABEL_SIZE, "%s", text.failed ? "" : text.data);
    cria_buffer_free(&text);
    cria_utf8_sanitize(label, "");
    for (char *at = label; (at = strchr(at, '|'));) *at = '?'; /* It would break a table. */
}
