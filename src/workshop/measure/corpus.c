#include "workshop/measure/corpus.h"

#include <string.h>

#include "base/utf8.h"

static cria_status tokenize_file(cria_tokens *out, const cria_model *model, const char *path,
                                 bool parse_special, cria_error *err)
{
    cria_buffer text = {0};
    cria_status status = cria_read_text(&text, path, err);
    if (status == CRIA_OK && text.size) {
        const cria_text body = {text.data, text.size - (text.data[text.size - 1] == '\n')};
        const cria_encoding how = {.add_special = true, .parse_special = parse_special};
        /* `head -c` may have cut the last character. */
        const size_t whole = body.size - cria_utf8_incomplete_tail(body.data, body.size);
        status = cria_utf8_check((cria_text){body.data, whole}, path, err);
        if (status == CRIA_OK)
            status = cria_tokenizer_encode(model->tokenizer, body, &how, out, err);
    }
    cria_buffer_free(&text);
    return status;
}

cria_status cria_corpus_read(cria_corpus *out, const cria_model *model, const char *path,
                             const cria_chunking *how, cria_error *err)
{
    cria_tokens tokens = {0};
    const cria_status status = tokenize_file(&tokens, model, path, how->parse_special, err);
    *out = (cria_corpus){.tokens = tokens.ids, .chunk_size = how->chunk_size};
    if (status != CRIA_OK) return status;

    const size_t size = (size_t)how->chunk_size, first = size * (size_t)how->skipped;
    if (!tokens.ids || tokens.count < first + size)
        return cria_fail(err, CRIA_BAD_INPUT,
                         "%s has %zu tokens, and needs %zu to fill a chunk%s; use a longer text, "
                         "or lower -c",
                         path, tokens.count, first + size, first ? " after those skipped" : "");
    out->n_chunks = (int)CRIA_MIN((tokens.count - first) / size, (size_t)how->most);
    memmove(tokens.ids, tokens.ids + first, (size_t)out->n_chunks * size * sizeof *tokens.ids);
    return CRIA_OK;
}

/* The first position of a chunk that wants logits. */
static int first_output(const cria_walk *walk)
{
    const int size = walk->corpus->chunk_size;
    return walk->wanted == CRIA_LOGITS_ALL ? 0 : walk->wanted == CRIA_LOGITS_NONE ? size : size / 2;
}

static cria_status allocate(cria_walk *walk, cria_error *err)
{
    const int most = walk->context->options.max_tokens;
    const int rows = CRIA_MIN(most, walk->corpus->chunk_size - first_output(walk));
    walk->batch = cria_alloc((size_t)most, sizeof *walk->batch);
    walk->all_logits =
        cria_alloc((size_t)rows * (size_t)walk->context->model->vocabulary, sizeof(float));
    return walk->batch && walk->all_logits ? CRIA_OK : cria_fail_memory(err);
}

cria_status cria_walk_step(cria_walk *walk, cria_error *err)
{
    const cria_context *context = walk->context;
    const cria_tokenizer *tokenizer = context->model->tokenizer;
    if (!walk->batch) CRIA_TRY(allocate(walk, err));
    if (!walk->sequence) CRIA_TRY(cria_sequence_new(&walk->sequence, context->cache, err));

    const int size = walk->corpus->chunk_size, begin = cria_sequence_length(walk->sequence);
    const int end = CRIA_MIN(begin + context->options.max_tokens, size);
    const int32_t *chunk = walk->corpus->tokens + (size_t)walk->chunks_done * (size_t)size;
    memcpy(walk->batch, chunk + begin, (size_t)(end - begin) * sizeof *chunk);
    if (begin == 0 && cria_tokenizer_roles(tokenizer)->add_bos)
        walk->batch[0] = cria_tokenizer_roles(tokenizer)->bos;

    const int first = CRIA_MAX(begin, first_output(walk));
    const cria_feed feed = {.sequence = walk->sequence,
                            .tokens = walk->batch,
                            .count = end - begin,
                            .outputs = CRIA_MAX(end - first, 0)};
    const cria_batch outputs = {.logits = walk->all_logits, .observer = walk->observer};
    CRIA_TRY(cria_cache_run(context->cache, &feed, 1, &outputs, err));

    const int scored = CRIA_MAX(first, size / 2);
    walk->rows = CRIA_MAX(CRIA_MIN(end, size - 1) - scored, 0);
    if (walk->rows) {
        walk->logits =
            walk->all_logits + (size_t)(scored - first) * (size_t)context->model->vocabulary;
        walk->truth = chunk + scored + 1;
    }
    if (end == size) {
        cria_sequence_free(walk->sequence);
        walk->sequence = NULL;
        walk->chunks_done++;
    }
    return CRIA_OK;
}

void cria_walk_end(cria_walk *walk)
{
    cria_sequence_free(walk->sequence);
    cria_free(walk->batch);
    cria_free(walk->all_logits);
    *walk = (cria_walk){0};
}
