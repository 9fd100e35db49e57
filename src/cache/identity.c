#include "cache/identity.h"

#include <openssl/sha.h>

#include "cache/internal.h"

/* Part of the format, and no release's number: to change it would drop all stored state. */
static const char LABEL[] = "0.1.0";
enum { SAMPLED_TENSORS = 64, SAMPLE_BYTES = 256 };

cria_computation cria_cache_computation(const cria_cache *cache)
{
    return (cria_computation){CRIA_ARITHMETIC_VERSION, cache->backend->device, cache->layout};
}

static void add_file(cria_buffer *facts, cria_path_info info)
{
    const uint64_t numbers[] = {info.size, info.inode, (uint64_t)info.changed};
    cria_buffer_add(facts, numbers, sizeof numbers);
}

/* Hashing all weights would take minutes. No change to a file leaves its change time as it was, and
 * the samples tell apart files whose times and inodes an image has made equal. Frees `facts`. */
static cria_status hash_weights(cria_key *out, cria_buffer *facts, const cria_gguf *weights,
                                bool with_files, cria_error *err)
{
    const size_t spacing = weights->n_tensors / SAMPLED_TENSORS + 1;
    cria_status status = CRIA_OK;
    for (size_t i = 0; status == CRIA_OK && i < weights->n_tensors; i++) {
        const cria_tensor *tensor = &weights->tensors[i];
        if (with_files && (i == 0 || tensor->file != tensor[-1].file))
            add_file(facts, cria_file_inspect(tensor->file));
        if (i % spacing != 0) continue;
        uint8_t sample[SAMPLE_BYTES];
        const size_t size = CRIA_MIN(tensor->size, sizeof sample);
        status = cria_file_read(tensor->file, tensor->offset, sample, size, err);
        if (status == CRIA_OK) cria_buffer_add(facts, sample, size);
    }
    if (status == CRIA_OK &&
        (facts->failed || !SHA256((const uint8_t *)facts->data, facts->size, out->bytes)))
        status = cria_fail_memory(err);
    cria_buffer_free(facts);
    return status;
}

cria_status cria_identity(cria_key *out, cria_computation how, const cria_gguf *weights,
                          cria_error *err)
{
    cria_buffer facts = {0};
    cria_buffer_printf(&facts, "%s %d %s ", LABEL, how.arithmetic, how.device);
    cria_buffer_add(&facts, &how.layout, sizeof how.layout);
    add_file(&facts, cria_path_inspect(weights->path));
    return hash_weights(out, &facts, weights, true, err);
}

cria_status cria_fingerprint(cria_key *out, const cria_gguf *weights, cria_error *err)
{
    return hash_weights(out, &(cria_buffer){0}, weights, false, err);
}
