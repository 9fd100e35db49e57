#include "workshop/measure/baseline.h"

#include <inttypes.h>
#include <string.h>

#include "base/limits.h"

#define MAGIC "_logits_"
#define REMEDY "; make it again with `cria perplexity -f TEXT --kl-divergence-base FILE`"

const cria_file_kind CRIA_BASELINE_FILE = {"a file of saved predictions", MAGIC};

typedef struct header {
    char magic[8];
    int32_t chunk_size, vocabulary, n_chunks;
} header;

static cria_status read_header(header *out, const cria_file *file, int vocabulary, cria_error *err)
{
    if (file->size >= sizeof *out) CRIA_TRY(cria_file_read(file, 0, out, sizeof *out, err));
    if (memcmp(out->magic, MAGIC, sizeof out->magic) != 0)
        return cria_fail(err, CRIA_BAD_INPUT,
                         "%s holds no saved predictions; to compare with a model, use --vs",
                         file->path);
    if (out->chunk_size < CRIA_SMALLEST_CHUNK || out->chunk_size > CRIA_MAX_CONTEXT ||
        out->n_chunks < 1)
        return cria_fail(err, CRIA_BAD_INPUT,
                         "%s is damaged: it claims %d chunks of %d tokens" REMEDY, file->path,
                         out->n_chunks, out->chunk_size);
    if (out->vocabulary != vocabulary)
        return cria_fail(err, CRIA_BAD_INPUT,
                         "%s comes from a vocabulary of %d tokens, and the model has %d; compare "
                         "versions of one model",
                         file->path, out->vocabulary, vocabulary);

    const uint64_t chunk_bytes =
        (uint64_t)out->chunk_size * sizeof(int32_t) +
        (uint64_t)cria_scored_per_chunk(out->chunk_size) * cria_baseline_row_size(vocabulary);
    if ((file->size - sizeof *out) / chunk_bytes < (uint64_t)out->n_chunks)
        return cria_fail(err, CRIA_BAD_INPUT,
                         "%s is cut short: %" PRIu64 " bytes cannot hold its %d chunks" REMEDY,
                         file->path, file->size, out->n_chunks);
    return CRIA_OK;
}

cria_status cria_baseline_open(cria_baseline *out, const char *path, int vocabulary,
                               cria_error *err)
{
    *out = (cria_baseline){.vocabulary = vocabulary};
    header head = {0};
    CRIA_TRY(cria_file_open(&out->file, path, err));
    CRIA_TRY(read_header(&head, &out->file, vocabulary, err));

    const size_t count = (size_t)head.n_chunks * (size_t)head.chunk_size;
    int32_t *tokens = cria_alloc(count, sizeof *tokens);
    if (!tokens) return cria_fail_memory(err);
    out->corpus = (cria_corpus){tokens, head.chunk_size, head.n_chunks};
    out->first_row = sizeof head + count * sizeof *tokens;
    CRIA_TRY(cria_file_read(&out->file, sizeof head, tokens, count * sizeof *tokens, err));
    for (size_t i = 0; i < count; i++)
        if (tokens[i] < 0 || tokens[i] >= vocabulary)
            return cria_fail(err, CRIA_BAD_INPUT, "%s is damaged: it holds the token id %d" REMEDY,
                             path, tokens[i]);
    return CRIA_OK;
}

void cria_baseline_close(cria_baseline *baseline)
{
    cria_file_close(&baseline->file);
    cria_free(baseline->corpus.tokens);
    *baseline = (cria_baseline){0};
}

cria_status cria_baseline_read(const cria_baseline *baseline, size_t first, int rows, void *out,
                               cria_error *err)
{
    const size_t size = cria_baseline_row_size(baseline->vocabulary);
    return cria_file_read(&baseline->file, baseline->first_row + first * size, out,
                          (size_t)rows * size, err);
}

cria_status cria_baseline_begin(cria_writer *writer, const cria_corpus *corpus, int vocabulary,
                                cria_error *err)
{
    header head = {
        .chunk_size = corpus->chunk_size, .vocabulary = vocabulary, .n_chunks = corpus->n_chunks};
    memcpy(head.magic, MAGIC, sizeof head.magic);
    const size_t count = (size_t)corpus->n_chunks * (size_t)corpus->chunk_size;
    CRIA_TRY(cria_writer_add(writer, &head, sizeof head, err));
    return cria_writer_add(writer, corpus->tokens, count * sizeof *corpus->tokens, err);
}
