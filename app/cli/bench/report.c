/* Benchmark results as llama-bench prints them: a Markdown table, or records with its fields. */
#include "cli/bench/bench.h"

#include <math.h>
#include <string.h>

#include "backend/driver.h"
#include "base/os/clock.h"
#include "base/os/file.h"
#include "base/utf8.h"

enum { LONGEST_FILE_NAME = 128 }; /* In a label. */

/* ---- Reading records ---- */

static double number_field(const json_t *record, const char *name)
{
    return json_number_value(json_object_get(record, name));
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

const char *bench_test_name(int prompt, int generated, int depth)
{
    cria_buffer name = {0};
    if (prompt) cria_buffer_printf(&name, "pp%d", prompt);
    if (generated) cria_buffer_printf(&name, "%stg%d", prompt ? "+" : "", generated);
    if (depth) cria_buffer_printf(&name, " @ d%d", depth);
    return cli_keep(&name).data;
}

const char *bench_record_name(const json_t *record)
{
    return bench_test_name(bench_field(record, "n_prompt"), bench_field(record, "n_gen"),
                           bench_field(record, "n_depth"));
}

const char *bench_label(const bench_report *report, const json_t *record)
{
    cria_text name = cria_text_of(cria_path_name(text_field(record, "model_filename")));
    name.size = CRIA_MIN(name.size, LONGEST_FILE_NAME);
    name.size -= cria_utf8_incomplete_tail(name.data, name.size);
    cria_buffer text = {0};
    cria_buffer_printf(&text, "%.*s -t %d", (int)name.size, name.data,
                       bench_field(record, "n_threads"));
    if (report->show_batch) cria_buffer_printf(&text, " -ub %d", bench_field(record, "n_ubatch"));
    if (report->show_key_type) cria_buffer_printf(&text, " -ctk %s", text_field(record, "type_k"));
    if (report->show_value_type)
        cria_buffer_printf(&text, " -ctv %s", text_field(record, "type_v"));
    if (report->show_isa) cria_buffer_printf(&text, " --isa %s", text_field(record, "isa"));
    char *label = cli_copy(cli_keep(&text));
    cria_utf8_sanitize(label, "");
    for (char *at = label; (at = strchr(at, '|'));) *at = '?'; /* It would break a table. */
    return label;
}

/* ---- The table ---- */

typedef struct column {
    const char *title;
    int width; /* Negative for text, which is aligned left. 0 hides the column. */
    const char *cell;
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

static void print_row(bench_report *report, const json_t *record)
{
    const double bytes = number_field(record, "model_size");
    const double weights = number_field(record, "model_n_params");
    const bool gibibytes = bytes >= 0x1p30, billions = weights >= 1e9;
    column columns[] = {
        {"model", -30, text_field(record, "model_type")},
        {"size", 10,
         cli_format("%.2f %s", bytes / (gibibytes ? 0x1p30 : 0x1p20), gibibytes ? "GiB" : "MiB")},
        {"params", 10,
         cli_format("%.2f %s", weights / (billions ? 1e9 : 1e6), billions ? "B" : "M")},
        {"backend", -10, text_field(record, "backends")},
        {"threads", 7, cli_format("%d", bench_field(record, "n_threads"))},
        {"n_ubatch", report->show_batch ? 8 : 0, cli_format("%d", bench_field(record, "n_ubatch"))},
        {"type_k", report->show_key_type ? 6 : 0, text_field(record, "type_k")},
        {"type_v", report->show_value_type ? 6 : 0, text_field(record, "type_v")},
        {"isa", report->show_isa ? 10 : 0, text_field(record, "isa")},
        {"test", 15, bench_record_name(record)},
        {"t/s", 20,
         cli_format("%.2f ± %.2f", number_field(record, "avg_ts"),
                    number_field(record, "stddev_ts"))},
    };
    const size_t count = CRIA_COUNT(columns);
    if (report->rows++ == 0) print_heading(columns, count);
    columns[count - 1].width++; /* The sign takes two bytes. */
    for (const column *c = columns; c < columns + count; c++)
        if (c->width) printf("| %*s ", c->width, c->cell);
    puts("|");
}

/* ---- Making records ---- */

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
static const char *valid_path(const char *path)
{
    if (cria_utf8_valid(path, strlen(path))) return path;
    char *ascii = cli_copy(cria_text_of(path));
    for (char *at = ascii; *at; at++)
        if (*at & 0x80) *at = '?';
    return ascii;
}

/* A model's type is its architecture, and the type that holds most of its bytes. These three return
 * non-zero if memory ran out, as jansson's functions do. */
static int describe_setting(json_t *object, const cria_context *context)
{
    const cria_gguf *gguf = context->model->gguf;
    const cria_type_info *commonest = gguf->tensors[0].type;
    uint64_t bytes[CRIA_TYPE_LIMIT] = {0}, weights = 0;
    for (const cria_tensor *t = gguf->tensors; t < gguf->tensors + gguf->n_tensors; t++) {
        weights += (uint64_t)cria_tensor_values(t);
        bytes[t->type->type] += t->size;
        if (bytes[t->type->type] > bytes[commonest->type]) commonest = t->type;
    }
    const char *type = cli_format("%s %s", context->model->architecture, commonest->name);
    const cria_backend_options *options = &context->options;
    return json_object_update_new(
        object, json_pack("{ss ss ss ss sI sI si si si ss ss sb}", "cpu_info",
                          context->backend->device, "isa", context->backend->isa, "model_filename",
                          valid_path(gguf->path), "model_type", type, "model_size",
                          (json_int_t)gguf->tensor_bytes, "model_n_params", (json_int_t)weights,
                          "n_batch", options->max_tokens, "n_ubatch", options->max_tokens,
                          "n_threads", context->backend->threads, "type_k", options->key_type->name,
                          "type_v", options->value_type->name, "repack", !options->in_place));
}

/* As in llama-bench, -1 layers is whatever fits. */
static int describe_gpus(json_t *object, const cria_context *context, const cria_offload *how)
{
    /* A list of devices starts with the GPUs. */
    const cria_driver *driver = cria_gpu_driver_of(context->backend->device);
    if (!driver) return 0;
    return json_object_update_new(
        object,
        json_pack("{ss ss si si ss si ss ss ss}", "backends", driver->name, "gpu_info",
                  context->backend->device, "n_gpu_layers", how->has_layers ? how->layers : -1,
                  "n_cpu_moe", how->cpu_experts, "split_mode",
                  how->main_only    ? "none"
                  : how->by_tensors ? "tensor"
                                    : "layer",
                  "main_gpu", how->main_gpu, "devices", how->devices ? how->devices : "auto",
                  "tensor_split", how->shares ? how->shares : "0.00", "tensor_buft_overrides",
                  how->overrides ? how->overrides : "none"));
}

static int describe_test(json_t *object, const bench_result *result)
{
    const cria_timestamp when = cria_format_utc(cria_unix_time());
    int failed = 0;
    json_t *times = json_array(), *speeds = json_array();
    cria_tally duration = {0}, speed = {0};
    for (int i = 0; i < result->repeats; i++) {
        const double nanoseconds = round(result->seconds[i] * 1e9);
        const double tokens_per_second = (result->prompt + result->generated) / result->seconds[i];
        cria_tally_add(&duration, nanoseconds);
        cria_tally_add(&speed, tokens_per_second);
        failed |= json_array_append_new(times, json_integer((json_int_t)nanoseconds));
        failed |= json_array_append_new(speeds, json_real(tokens_per_second));
    }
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
    if (!failed && report->format == BENCH_MD) print_row(report, record);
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
