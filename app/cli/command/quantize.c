/* cria quantize IN [OUT] RECIPE [THREADS], or IN OUT --target-size SIZE */
#include "workshop/quantize/quantize.h"

#include <inttypes.h>
#include <string.h>

#include "base/file.h"
#include "base/limits.h"
#include "base/os/signals.h"
#include "cli/flags/options.h"
#include "cli/terminal/progress.h"
#include "cli/terminal/show.h"
#include "quant/quantizer.h"

/* The work stops at its first report after a signal, so the writer removes its temporary file. */
static bool show_progress(void *user, const char *stage, uint64_t done, uint64_t total)
{
    cli_progress_show(user, stage, "the weights", done, total);
    return !cria_stop_asked();
}

static _Noreturn void refuse_recipe(const char *name)
{
    cria_buffer names = {0};
    for (size_t i = 0; cria_recipe_at(i); i++)
        cria_buffer_printf(&names, " %s", cria_recipe_at(i)->name);
    cli_usage_error("%s%s%s; give --target-size, or one of%s", name ? "\"" : "",
                    name ? name : "the recipe is missing", name ? "\" is no recipe" : "",
                    cli_keep(&names).data);
}

static const cria_type_info *parse_type(const char *flag, const char *name)
{
    const cria_type_info *type = name ? cria_type_named(name) : NULL;
    if (!name || (type && cria_can_quantize(type))) return type;
    cria_buffer names = {0};
    for (uint32_t id = 0; id < CRIA_TYPE_LIMIT; id++)
        if ((type = cria_type_find(id)) && cria_can_quantize(type))
            cria_buffer_printf(&names, " %s", type->name);
    cli_usage_error("%s cannot write \"%s\"; use one of%s", flag, name, cli_keep(&names).data);
}

static void parse_overrides(const cli_args *args, cria_quantize_request *request)
{
    cria_type_override *list = cli_alloc((size_t)args->n_flags, sizeof *list);
    request->overrides = list;
    for (const char *text;
         (text = cli_text_at(args, "--tensor-type", (int)request->n_overrides));) {
        const char *equals = strrchr(text, '=');
        if (!equals || equals == text)
            cli_usage_error("--tensor-type takes PATTERN=TYPE, such as attn_v=q8_0, not \"%s\"",
                            text);
        cria_type_override *override = &list[request->n_overrides++];
        override->type = parse_type("--tensor-type", equals + 1);
        override->pattern = cli_copy((cria_text){text, (size_t)(equals - text)});
    }
}

/* As in llama-quantize, a recipe without an output is written beside the input. */
static void parse_operands(const cli_args *args, cria_quantize_request *request)
{
    const char *const *next = args->operands + 1; /* The list ends in a NULL. */
    if (*next && !cria_recipe_find(*next)) request->output = *next++;
    if (request->size && *next)
        cli_usage_error("--target-size chooses the types itself; leave out \"%s\"", *next);
    if (request->size && !request->output && !cli_has(args, "--dry-run"))
        cli_usage_error("name the file to write: cria quantize IN OUT --target-size SIZE");
    if (request->size) return;

    if (!*next)
        refuse_recipe(request->output && !strchr(request->output, '.') ? request->output : NULL);
    if (!(request->recipe = cria_recipe_find(*next))) refuse_recipe(*next);
    if (*++next) request->threads = (int)cli_parse_integer("THREADS", *next++, 0, CRIA_MAX_THREADS);
    if (*next) cli_usage_error("unexpected \"%s\"; see `cria quantize --help`", *next);
    if (request->output || cli_has(args, "--dry-run")) return;
    request->output_is_default = true;
    const int folder_size = (int)(cria_path_name(request->input) - request->input);
    request->output =
        cli_format("%.*sggml-model-%s.gguf", folder_size, request->input, request->recipe->name);
}

static double mebibytes(uint64_t bytes)
{
    return (double)bytes / (1 << 20);
}

static uint64_t target_size(const cria_source_tensor *tensor)
{
    return cria_type_size(tensor->target, (size_t)tensor->count);
}

static void print_tensors(const cria_model_source *source)
{
    for (size_t i = 0; i < source->n_tensors; i++) {
        const cria_source_tensor *tensor = &source->tensors[i];
        cli_show_name(cria_text_of(tensor->name), 39);
        putchar(' ');
        int width = 0;
        for (int axis = 0; axis < tensor->rank; axis++)
            width += printf("%s%" PRId64, axis ? "x" : "", tensor->shape[axis]);
        printf("%*s %7s -> %-7s %10.2f MiB%s\n", CRIA_MAX(18 - width, 0), "", tensor->type->name,
               tensor->target->name, mebibytes(target_size(tensor)),
               tensor->fell_back ? "  (fall-back)" : "");
    }
}

static void note_count(const char *what, int count)
{
    if (count) (void)fprintf(stderr, "%s: %d\n", what, count);
}

static void print_notes(const cria_quantize_job *job)
{
    const bool guided = job->importance.gguf != NULL;
    int fell_back = 0, unguided = 0;
    for (size_t i = 0; i < job->source.n_tensors; i++) {
        const cria_source_tensor *tensor = &job->source.tensors[i];
        const bool coarse = tensor->target->bytes * 8 < tensor->target->block * 3.25;
        fell_back += tensor->fell_back;
        unguided += tensor->target != tensor->type && tensor->target->block > 1 &&
                    !tensor->importance.sums && cria_tensor_layer(tensor->name) >= 0 &&
                    (guided || coarse);
    }
    note_count("matrices whose rows fit no block of their type, and get a larger one", fell_back);
    note_count(guided ? "matrices that the importance matrix says nothing about"
                      : "matrices of about 3 bits or fewer, which --imatrix would improve greatly",
               unguided);
}

static void print_total(FILE *to, const cria_quantize_job *job)
{
    uint64_t weights = 0, bytes = 0;
    for (size_t i = 0; i < job->source.n_tensors; i++) {
        weights += (uint64_t)job->source.tensors[i].count;
        bytes += target_size(&job->source.tensors[i]);
    }
    (void)fprintf(to, "%.1f MiB, %" PRIu64 " bytes, %.2f bits a weight", mebibytes(job->size),
                  job->size, 8.0 * (double)bytes / (double)weights);
}

static cria_status run(const cria_quantize_request *request, cria_error *err)
{
    cria_quantize_job job;
    cria_status status = cria_quantize_plan(&job, request, err);
    cli_progress_end(request->user);
    if (status == CRIA_OK) print_notes(&job);
    if (status == CRIA_OK && request->output) status = cria_quantize_write(&job, err);
    cli_progress_end(request->user);
    if (status == CRIA_OK && request->output) {
        (void)fprintf(stderr, "wrote %s (", request->output);
        print_total(stderr, &job);
        (void)fputs(")\n", stderr);
    } else if (status == CRIA_OK) {
        print_tensors(&job.source);
        printf("the file would take ");
        print_total(stdout, &job);
        putchar('\n');
    }
    cria_quantize_close(&job);
    return status;
}

cria_status cli_quantize(const cli_args *args, cria_error *err)
{
    const char *size = cli_text(args, "--target-size");
    cli_progress progress = {0};
    cria_quantize_request request = {
        .input = args->operands[0],
        .importance = cli_text(args, "--imatrix"),
        .size = size ? (uint64_t)cli_parse_size("--target-size", size, 1024) : 0,
        .output_type = parse_type("--output-tensor-type", cli_text(args, "--output-tensor-type")),
        .embedding_type =
            parse_type("--token-embedding-type", cli_text(args, "--token-embedding-type")),
        .pure = cli_has(args, "--pure"),
        .leave_output = cli_has(args, "--leave-output-tensor"),
        .requantize = cli_has(args, "--allow-requantize"),
        .threads = (int)cli_integer(args, "-t", 0, 1, CRIA_MAX_THREADS),
        .progress = show_progress,
        .user = &progress,
    };
    if (request.size && request.pure) cli_usage_error("--pure needs a recipe, not --target-size");
    parse_overrides(args, &request);
    parse_operands(args, &request);
    if (cli_has(args, "--dry-run")) request.output = NULL;
    cria_stop_catch(CRIA_STOP_JOB);
    const cria_status status = run(&request, err);
    if (status == CRIA_CANCELLED) {
        cli_say("%s", err->message);
        cria_stop_pass_on();
    }
    return status;
}
