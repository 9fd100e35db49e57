/* llama_heads MODEL HEADS OUT DEPTH STRIDE ID...: writes what tests/drivers/heads.c does, as
 * llama.cpp computes it, for every STRIDE-th token. Each guess starts from an empty cache. */
#include <llama.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_IDS = 512 };

static void must(bool done)
{
    if (!done) exit(1);
}

static struct llama_context *open_context(const char *path, bool heads)
{
    struct llama_model_params how = llama_model_default_params();
    how.n_gpu_layers = 0;
    how.load_mtp = heads;
    struct llama_model *model = llama_model_load_from_file(path, how);
    must(model);
    struct llama_context_params options = llama_context_default_params();
    options.n_ctx = options.n_batch = options.n_ubatch = MOST_IDS;
    options.n_threads = options.n_threads_batch = 1;
    options.type_k = options.type_v = GGML_TYPE_F32;
    options.flash_attn_type = LLAMA_FLASH_ATTN_TYPE_DISABLED;
    if (heads) options.ctx_type = LLAMA_CONTEXT_TYPE_MTP;
    struct llama_context *context = llama_init_from_model(model, options);
    must(context);
    llama_set_embeddings_nextn(context, true, heads);
    return context;
}

/* The heads take a row of `previous` with each token. */
static void run(struct llama_context *context, char **ids, int count, const float *previous,
                size_t width)
{
    llama_memory_clear(llama_get_memory(context), true);
    struct llama_batch_ext *batch = llama_batch_ext_init(context);
    for (llama_pos i = 0; i < count; i++) {
        must(llama_batch_ext_add_token(batch, 0, (llama_token)strtol(ids[i], NULL, 10)) == i);
        must(llama_batch_ext_set_pos(batch, i, (llama_pos[]){i, i, i, i}));
        must(llama_batch_ext_set_output_logits(batch, i, true));
        if (previous)
            must(llama_batch_ext_set_embd_state(
                batch, i, (struct llama_embd){previous + i * width, 1, width}));
    }
    must(llama_process(context, LLAMA_PROCESS_TYPE_DECODE, batch) == 0);
    llama_batch_ext_free(batch);
}

int main(int argc, char **argv)
{
    if (argc < 7 || argc - 6 > MOST_IDS) return 2;
    const int depth = (int)strtol(argv[4], NULL, 10), stride = (int)strtol(argv[5], NULL, 10),
              count = argc - 6;
    llama_backend_init();
    struct llama_context *trunk = open_context(argv[1], false),
                         *heads = open_context(argv[2], true);
    const struct llama_model *model = llama_get_model(heads);
    const size_t width = (size_t)llama_model_n_embd_out(model), row = width * sizeof(float);
    const size_t vocabulary = (size_t)llama_vocab_n_tokens(llama_model_get_vocab(model));
    float *previous = calloc((size_t)count + 1, row);
    FILE *out = fopen(argv[3], "wb");
    must(previous && out);

    run(trunk, argv + 6, count, NULL, 0);
    for (int read = 0; read + depth < count; read += stride) {
        memcpy(previous + width, llama_get_embeddings_nextn(trunk), (read + 1) * row);
        for (int pass = 0; pass < depth; pass++) {
            const int last = read + 1 + pass;
            llama_set_nextn_layer_offset(heads, llama_model_n_layer_nextn(model) > 1 ? pass : 0);
            run(heads, argv + 6, last + 1, previous, width);
            must(fwrite(llama_get_logits_ith(heads, last), sizeof(float), vocabulary, out) ==
                 vocabulary);
            memcpy(previous + (last + 1) * width, llama_get_embeddings_nextn_ith(heads, last), row);
        }
    }
    free(previous);
    return fclose(out) != 0;
}
