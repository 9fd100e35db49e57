/* A safetensors file, and the first and last values of each tensor. */
#include "format/safetensors.h"
#include "support.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_file("model.safetensors", data, size, 0);
    cria_error err = {""};
    cria_safetensors set = {0};
    const bool opened = fuzz_succeeded(cria_safetensors_open(&set, fuzz_folder(), &err), &err);
    for (size_t i = 0; opened && i < set.n_tensors; i++) {
        const cria_safetensor *tensor = &set.tensors[i];
        float value;
        if (tensor->dtype == CRIA_DTYPE_UNKNOWN || tensor->count == 0) continue;
        fuzz_require(cria_safetensor_read(tensor, 0, 1, &value, NULL, &err) == CRIA_OK &&
                         cria_safetensor_read(tensor, tensor->count - 1, 1, &value, NULL, &err) ==
                             CRIA_OK,
                     "a tensor lies inside its file");
    }
    cria_safetensors_close(&set);
    return 0;
}
