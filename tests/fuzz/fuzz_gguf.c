/* A model's header, through to its plan. One of an even size gets zeros for its weights. */
#include "model/model.h"
#include "support.h"

enum { WEIGHTS = 64 << 20 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *path = fuzz_file("model.gguf", data, size, size % 2 ? 0 : WEIGHTS);
    cria_error err = {""};
    cria_model *model;
    if (!fuzz_succeeded(cria_model_open(&model, path, &err), &err)) return 0;
    for (size_t i = 0; i < model->gguf->n_tensors; i++) {
        const cria_tensor *tensor = &model->gguf->tensors[i];
        fuzz_require(tensor->offset <= tensor->file->size &&
                         tensor->size <= tensor->file->size - tensor->offset,
                     "a tensor lies inside its file");
    }
    cria_model_close(model);
    return 0;
}
