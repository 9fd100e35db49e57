#include "workshop/quantize/quantize.h"

#include <inttypes.h>

#include "base/cpu.h"
#include "base/regex.h"
#include "workshop/quantize/budget.h"

/* Only the last part of a path, since the file may be published. */
static void put_file_name(cria_gguf_writer *writer, const char *key, cria_text path)
{
    size_t begin = path.size;
    while (begin > 0 && path.data[begin - 1] != '/' && path.data[begin - 1] != '\\') begin--;
    cria_gguf_put_repaired(writer, key, (cria_text){path.data + begin, path.size - begin});
}

static void declare_importance(const cria_quantize_job *job)
{
    const cria_gguf *gguf = job->importance.gguf;
    const cria_gguf_key *texts = cria_gguf_find_key(gguf, "imatrix.datasets");
    const int64_t chunks = cria_gguf_int(gguf, "imatrix.chunk_count", 0);
    put_file_name(job->writer, "quantize.imatrix.file", cria_text_of(gguf->path));
    if (texts && texts->kind == CRIA_GGUF_STRING && texts->count)
        put_file_name(job->writer, "quantize.imatrix.dataset", texts->strings[0]);
    cria_gguf_put_u32(job->writer, "quantize.imatrix.entries_count",
                      (uint32_t)job->importance.n_entries);
    if (chunks > 0)
        cria_gguf_put_u32(job->writer, "quantize.imatrix.chunks_count", (uint32_t)chunks);
}

static cria_status attach_importance(cria_quantize_job *job, const char *path, cria_error *err)
{
    CRIA_TRY(cria_importance_open(&job->importance, path, err));
    bool matched = false;
    for (size_t i = 0; i < job->source.n_tensors; i++) {
        cria_source_tensor *tensor = &job->source.tensors[i];
        cria_importance_entry entry =
            cria_importance_find(&job->importance, cria_text_of(tensor->name));
        if (!entry.sums) continue;
        /* llama.cpp gives a dense stack, as in latent attention, one long row and one count. */
        if (entry.matrices == 1 && entry.columns == tensor->shape[0] * tensor->shape[2]) {
            entry.columns = tensor->shape[0];
            entry.matrices = tensor->shape[2];
        }
        if (entry.columns != tensor->shape[0] ||
            (entry.matrices != 1 && entry.matrices != tensor->shape[2]))
            return cria_fail(err, CRIA_BAD_INPUT,
                             "%s is for another model: it has %" PRId64 " x %" PRId64
                             " columns for %s, which has %" PRId64 " x %" PRId64
                             "; make one with `cria imatrix`",
                             path, entry.matrices, entry.columns, tensor->name, tensor->shape[2],
                             tensor->shape[0]);
        tensor->importance = entry;
        matched = true;
    }
    if (!matched)
        return cria_fail(err, CRIA_BAD_INPUT,
                         "%s is for another model: it names none of this one's tensors; make one "
                         "with `cria imatrix`",
                         path);
    declare_importance(job);
    return CRIA_OK;
}

static void set_target(cria_source_tensor *tensor, const cria_type_info *type)
{
    tensor->target = cria_recipe_fall_back(type, tensor->shape[0]);
    tensor->fell_back = tensor->target != type;
    /* Narrowing bf16 to f16 would save nothing. */
    if (tensor->fell_back && tensor->target->bytes == tensor->type->bytes &&
        tensor->type->block == 1)
        tensor->target = tensor->type;
}

/* The first type that is asked for stands. */
static void pin(cria_source_tensor *tensor, const cria_type_info *type)
{
    if (!type || tensor->pinned) return;
    set_target(tensor, type);
    tensor->pinned = true;
}

static cria_status apply_override(cria_model_source *source, const cria_model_traits *model,
                                  const cria_type_override *override, cria_error *err)
{
    pcre2_code *code;
    CRIA_TRY(cria_regex_compile(&code, cria_text_of(override->pattern), PCRE2_CASELESS,
                                "write one such as attn_v|ffn_down", err));
    pcre2_match_data *match = pcre2_match_data_create(1, NULL);
    cria_status status = cria_fail(err, CRIA_BAD_INPUT,
                                   "\"%.200s\" matches no tensor that can be quantized; --dry-run "
                                   "lists their names",
                                   override->pattern);
    for (size_t i = 0; match && i < source->n_tensors; i++) {
        cria_source_tensor *tensor = &source->tensors[i];
        if (cria_recipe_role(model, tensor) == CRIA_ROLE_PRECISE ||
            pcre2_match(code, (PCRE2_SPTR)tensor->name, PCRE2_ZERO_TERMINATED, 0, 0, match, NULL) <
                0)
            continue;
        pin(tensor, override->type);
        status = CRIA_OK;
    }
    if (!match) status = cria_fail_memory(err);
    pcre2_match_data_free(match);
    pcre2_code_free(code);
    return status;
}

/* Pins the tensors that the request names, and those that must stay as they are. */
static cria_status pin_tensors(cria_model_source *source, const cria_model_traits *model,
                               const cria_quantize_request *request, cria_error *err)
{
    for (size_t i = 0; i < source->n_tensors; i++) {
        cria_source_tensor *tensor = &source->tensors[i];
        const cria_role role = cria_recipe_role(model, tensor);
        const bool is_output = role == CRIA_ROLE_OUTPUT;
        if (role == CRIA_ROLE_PRECISE || (is_output && !model->tied && request->leave_output))
            pin(tensor, tensor->type);
        if (role == CRIA_ROLE_EMBEDDING || (is_output && model->tied))
            pin(tensor, request->embedding_type);
        if (is_output) pin(tensor, request->output_type);
    }
    for (size_t i = 0; i < request->n_overrides; i++)
        CRIA_TRY(apply_override(source, model, &request->overrides[i], err));
    return CRIA_OK;
}

static cria_status choose_types(cria_quantize_job *job, const cria_quantize_request *request,
                                cria_error *err)
{
    cria_model_source *source = &job->source;
    const cria_recipe *recipe = request->recipe;
    const cria_model_traits model = cria_recipe_traits(source, request->importance != NULL);
    CRIA_TRY(pin_tensors(source, &model, request, err));
    for (size_t i = 0; i < source->n_tensors; i++) {
        cria_source_tensor *tensor = &source->tensors[i];
        const bool frozen = tensor->type->block > 1 && !request->requantize;
        if (!recipe) pin(tensor, frozen ? tensor->type : NULL);
        else if (request->pure) pin(tensor, cria_type_find(recipe->type));
        else pin(tensor, cria_recipe_type(recipe, &model, tensor));
        if (frozen && tensor->target != tensor->type && tensor->target->block > 1)
            return cria_fail(err, CRIA_BAD_INPUT,
                             "tensor %s is already %s, and making it %s would lose quality twice; "
                             "start from a 16-bit model, or add --allow-requantize",
                             tensor->name, tensor->type->name, tensor->target->name);
    }
    if (recipe) return CRIA_OK;
    return cria_budget_choose(source, &model, job->writer, request->size, &job->workers, err);
}

/* Without a recipe, the file is labelled after the type that most of its weights have. */
static void declare_tensors(const cria_quantize_job *job, const cria_recipe *recipe)
{
    int64_t weights[CRIA_TYPE_LIMIT] = {0}, most = 0;
    int label = recipe ? recipe->label : 0;
    for (size_t i = 0; i < job->source.n_tensors; i++) {
        const cria_source_tensor *tensor = &job->source.tensors[i];
        cria_gguf_put_tensor(job->writer, tensor->name, tensor->target, tensor->rank,
                             tensor->shape);
        const int64_t count = weights[tensor->target->type] += tensor->count;
        const cria_recipe *nearest = cria_recipe_nearest(tensor->target);
        if (recipe || !nearest || count <= most) continue;
        most = count;
        label = nearest->label;
    }
    cria_gguf_put_u32(job->writer, "general.file_type", (uint32_t)label);
}

cria_status cria_quantize_plan(cria_quantize_job *out, const cria_quantize_request *request,
                               cria_error *err)
{
    *out = (cria_quantize_job){
        .output = request->output ? request->output : CRIA_NULL_DEVICE,
        .workers = {.threads = request->threads ? request->threads : cria_cpu_cores(),
                    .cpu = cria_cpu_features(),
                    .progress = request->progress,
                    .user = request->user},
    };
    const cria_destination to = {out->output, &CRIA_MODEL_FILE, request->output_is_default,
                                 (const char *[]){request->input, NULL}};
    CRIA_TRY(cria_gguf_writer_create(&out->writer, &to, err));
    CRIA_TRY(cria_source_open(&out->source, request->input, out->writer, err));
    if (request->importance) CRIA_TRY(attach_importance(out, request->importance, err));
    /* Declared now, so that a budget counts them. */
    cria_gguf_put_u32(out->writer, "general.file_type", 0);
    cria_gguf_put_u32(out->writer, "general.quantization_version", 2);
    CRIA_TRY(cria_pool_open(&out->workers.pool, out->workers.threads, err));
    CRIA_TRY(choose_types(out, request, err));
    declare_tensors(out, request->recipe);
    out->size = cria_gguf_writer_size(out->writer, 0);
    return CRIA_OK;
}

static uint64_t room_for(const char *path)
{
    /* A pipe or a device has no size, and its folder's room says nothing about it. */
    const cria_path_info info = cria_path_inspect(path);
    if (info.exists) return info.size ? cria_free_space(path) : UINT64_MAX;
    return cria_free_space(cria_path_folder(path).text);
}

cria_status cria_quantize_write(cria_quantize_job *job, cria_error *err)
{
    const uint64_t room = room_for(job->output);
    if (room < job->size)
        return cria_fail(err, CRIA_IO,
                         "%s needs %.1f MiB, and its disk has %.1f MiB free; free some space",
                         job->output, (double)job->size / (1 << 20), (double)room / (1 << 20));
    CRIA_TRY(cria_recode(&job->source, job->writer, &job->workers, err));
    return cria_gguf_writer_commit(job->writer, err);
}

void cria_quantize_close(cria_quantize_job *job)
{
    cria_pool_close(job->workers.pool);
    cria_gguf_writer_close(job->writer);
    cria_importance_close(&job->importance);
    cria_source_close(&job->source);
}
