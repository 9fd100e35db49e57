#include "workshop/quantize/source.h"

#include <float.h>
#include <math.h>

#include "base/half.h"
#include "quant/quantizer.h"
#include "workshop/convert/convert.h"

static cria_status open_folder(cria_model_source *source, const char *folder,
                               cria_gguf_writer *writer, cria_error *err)
{
    CRIA_TRY(cria_checkpoint_open(&source->checkpoint, folder, err));
    CRIA_TRY(cria_convert_keys(&source->importer, &source->checkpoint, writer, err));
    source->tensors =
        cria_arena_alloc(&source->arena, source->importer.n_targets, sizeof *source->tensors);
    if (!source->tensors) return cria_fail_memory(err);
    for (size_t i = 0; i < source->importer.n_targets; i++) {
        const cria_import_target *target = &source->importer.targets[i];
        const cria_view *view = target->view;
        cria_source_tensor *tensor = &source->tensors[source->n_tensors++];
        *tensor = (cria_source_tensor){.name = target->name,
                                       .rank = view->rank,
                                       .count = cria_view_count(view),
                                       .type = cria_convert_type(target, NULL),
                                       .read = view->type,
                                       .view = view};
        for (int axis = 0; axis < 4; axis++)
            tensor->shape[axis] = axis < view->rank ? cria_view_size(view, -1 - axis) : 1;
    }
    return CRIA_OK;
}

/* Keys that describe the input's files or its quantizing, and would be untrue of the output. */
static bool is_stale(const char *key)
{
    return strncmp(key, "split.", strlen("split.")) == 0 ||
           strncmp(key, "quantize.", strlen("quantize.")) == 0;
}

static cria_status open_file(cria_model_source *source, const char *path, cria_gguf_writer *writer,
                             cria_error *err)
{
    CRIA_TRY(cria_gguf_open(&source->gguf, path, err));
    const cria_gguf *gguf = source->gguf;
    if (!cria_gguf_find_key(gguf, "general.architecture") || !gguf->n_tensors)
        return cria_fail(err, CRIA_BAD_MODEL, "%s holds no model; name a model's GGUF file", path);
    for (size_t i = 0; i < gguf->n_keys; i++)
        if (!is_stale(gguf->keys[i].name)) cria_gguf_put(writer, &gguf->keys[i]);

    source->tensors = cria_arena_alloc(&source->arena, gguf->n_tensors, sizeof *source->tensors);
    if (!source->tensors) return cria_fail_memory(err);
    for (size_t i = 0; i < gguf->n_tensors; i++) {
        const cria_tensor *stored = &gguf->tensors[i];
        cria_source_tensor *tensor = &source->tensors[source->n_tensors++];
        *tensor = (cria_source_tensor){.name = stored->name,
                                       .rank = stored->rank,
                                       .count = cria_tensor_values(stored),
                                       .type = stored->type,
                                       .read = stored->type,
                                       .stored = stored};
        memcpy(tensor->shape, stored->shape, sizeof tensor->shape);
    }
    return CRIA_OK;
}

cria_status cria_source_open(cria_model_source *out, const char *path, cria_gguf_writer *writer,
                             cria_error *err)
{
    *out = (cria_model_source){0};
    return cria_path_inspect(path).is_folder ? open_folder(out, path, writer, err)
                                             : open_file(out, path, writer, err);
}

void cria_source_close(cria_model_source *source)
{
    cria_arena_free(&source->arena);
    cria_gguf_close(source->gguf);
    cria_importer_free(&source->importer);
    cria_checkpoint_close(&source->checkpoint);
}

cria_status cria_source_read(const cria_source_tensor *tensor, int64_t first, int64_t count,
                             void *out, cria_view_pass *pass)
{
    if (tensor->view) return tensor->view->read(tensor->view, first, count, out, pass);
    return cria_tensor_read(tensor->stored, (size_t)first, (size_t)count, out, pass->err);
}

cria_status cria_source_importance(const cria_source_tensor *tensor, int64_t matrix, float *out,
                                   bool *known, cria_error *err)
{
    /* A few tokens say little, so the sums are mixed with this many tokens of a typical column. */
    const double prior_tokens = 8;
    const cria_importance_entry *entry = &tensor->importance;
    float tokens = 0;
    *known = false;
    if (!entry->sums) return CRIA_OK;
    CRIA_TRY(cria_importance_read(entry, matrix % entry->matrices, out, &tokens, err));

    /* Not the plain mean, which one column of huge activations can own. */
    double roots = 0;
    for (int64_t i = 0; i < entry->columns; i++) roots += sqrtf(sqrtf(out[i]));
    const double root = roots / (double)entry->columns, typical = root * root * root * root;
    *known = tokens > 0 && typical > 0;
    const double prior_share = fmax(prior_tokens / (tokens + prior_tokens), 0x1p-10);
    for (int64_t i = 0; *known && i < entry->columns; i++)
        out[i] = (float)CRIA_MIN(prior_share + (1 - prior_share) * out[i] / typical, 0x1p20);
    return CRIA_OK;
}

cria_status cria_source_check(const cria_source_tensor *tensor, const cria_type_info *type,
                              const float *values, size_t count, cria_error *err)
{
    enum { STEP = 32 }; /* A constant, so that the loop is vectorized. */
    const bool wide = type->type == CRIA_F32 || type->type == CRIA_BF16;
    const float largest = wide ? FLT_MAX : CRIA_LARGEST_WEIGHT;
    size_t at = 0;
    for (int beyond = 0; at + STEP <= count; at += STEP) {
        for (int i = 0; i < STEP; i++) beyond |= -!(fabsf(values[at + i]) <= largest);
        if (beyond) break;
    }
    for (; at < count; at++) {
        if (!isfinite(values[at]))
            return cria_fail(err, CRIA_BAD_MODEL,
                             "tensor %s holds %g, so the model is damaged; convert or download it "
                             "again",
                             tensor->name, values[at]);
        if (fabsf(values[at]) > largest)
            return cria_fail(err, CRIA_BAD_MODEL,
                             "tensor %s holds %g, which %s cannot; keep it with --tensor-type "
                             "%s=bf16",
                             tensor->name, values[at], type->name, tensor->name);
    }
    return CRIA_OK;
}
