/* llama_logits MODEL OUT ID...: writes llama.cpp's f32 logits for every position, as raw floats.
 * The cache is f32 and attention is unfused, so that only the weights' type limits the precision.
 */
#include <llama.h>
#include <stdio.h>
#include <stdlib.h>

static int write_logits(struct llama_model *model, const char *path, char **ids, int count)
{
    struct llama_context_params options = llama_context_default_params();
    options.n_ctx = options.n_batch = options.n_ubatch = (uint32_t)(count + 255) / 256 * 256;
    options.n_threads = options.n_threads_batch = 1;
    options.type_k = options.type_v = GGML_TYPE_F32;
    options.flash_attn_type = LLAMA_FLASH_ATTN_TYPE_DISABLED;
    struct llama_context *context = llama_init_from_model(model, options);
    if (!context) return 1;

    struct llama_batch batch = llama_batch_init(count, 0, 1);
    batch.n_tokens = count;
    for (int i = 0; i < count; i++) {
        batch.token[i] = (llama_token)strtol(ids[i], NULL, 10);
        batch.pos[i] = i;
        batch.n_seq_id[i] = 1;
        batch.seq_id[i][0] = 0;
        batch.logits[i] = 1;
    }
    const size_t width = (size_t)llama_vocab_n_tokens(llama_model_get_vocab(model));
    FILE *out = llama_decode(context, batch) == 0 ? fopen(path, "wb") : NULL;
    int failed = !out;
    for (int i = 0; i < count && !failed; i++)
        failed = fwrite(llama_get_logits_ith(context, i), sizeof(float), width, out) != width;
    if (out && fclose(out) != 0) failed = 1;
    llama_batch_free(batch);
    llama_free(context);
    return failed;
}

int main(int argc, char **argv)
{
    if (argc < 4) return 2;
    llama_backend_init();
    struct llama_model_params options = llama_model_default_params();
    options.n_gpu_layers = 0;
    struct llama_model *model = llama_model_load_from_file(argv[1], options);
    const int status = model ? write_logits(model, argv[2], argv + 3, argc - 3) : 1;
    llama_model_free(model);
    return status;
}
