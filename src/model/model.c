#include "model/model.h"

#include "arch/arch.h"

static cria_status open_tokenizer(cria_model *model, cria_error *err)
{
    CRIA_TRY(cria_tokenizer_open(&model->tokenizer, model->gguf, err));
    const int pieces = cria_tokenizer_size(model->tokenizer);
    if (pieces != model->vocabulary)
        return cria_fail(err, CRIA_BAD_MODEL,
                         "the tokenizer has %d tokens but the weights have %d; convert or "
                         "download the model again",
                         pieces, model->vocabulary);
    return CRIA_OK;
}

cria_status cria_model_open(cria_model **out, const char *path, cria_error *err)
{
    *out = NULL;
    cria_model *model = cria_alloc(1, sizeof *model);
    if (!model) return cria_fail_memory(err);
    cria_status status = cria_gguf_open(&model->gguf, path, err);
    if (status == CRIA_OK) status = cria_arch_build(&model->plan, model->gguf, NULL, err);
    if (status == CRIA_OK) {
        model->architecture = cria_gguf_string(model->gguf, "general.architecture", "");
        model->vocabulary = model->plan.values[model->plan.logits].width;
        model->hidden_width = model->plan.values[model->plan.hidden].width;
        status = open_tokenizer(model, err);
        if (status != CRIA_OK) cria_error_prefix(err, "%s: ", path);
    }
    if (status == CRIA_OK) *out = model;
    else cria_model_close(model);
    return status;
}

void cria_model_close(cria_model *model)
{
    if (!model) return;
    cria_plan_free(&model->plan);
    cria_tokenizer_close(model->tokenizer);
    cria_gguf_close(model->gguf);
    cria_free(model);
}
