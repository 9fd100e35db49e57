/* The scores of a SentencePiece-style vocabulary: tokenizer.model's, or else made from merges. */
#include "workshop/convert/vocabulary/source.h"

#include <string.h>

#define NO_SCORE (-1e10f) /* Below every real one; Llama 2 goes down to -1e9. */

/* A protocol buffer, read from the front. */
typedef struct message {
    const uint8_t *at, *end;
} message;

static bool read_varint(message *m, uint64_t *out)
{
    *out = 0;
    for (int shift = 0; shift < 64 && m->at < m->end; shift += 7) {
        *out |= (uint64_t)(*m->at & 0x7f) << shift;
        if (*m->at++ < 0x80) return true;
    }
    return false;
}

/* The next field's number and bytes; an integer's bytes are left out. False if it is malformed. */
static bool read_field(message *m, uint64_t *number, message *value)
{
    enum { VARINT = 0, FIXED64 = 1, BYTES = 2, FIXED32 = 5 };
    uint64_t tag, size;
    if (!read_varint(m, &tag)) return false;
    const uint64_t wire = tag & 7;
    if (wire == FIXED64 || wire == FIXED32) size = wire == FIXED64 ? 8 : 4;
    else if ((wire != VARINT && wire != BYTES) || !read_varint(m, &size)) return false;
    if (wire == VARINT) size = 0;
    if (size > (uint64_t)(m->end - m->at)) return false;

    *number = tag >> 3;
    *value = (message){m->at, m->at + size};
    m->at += size;
    return true;
}

/* A piece is its text (field 1) and its score (field 2). */
static bool read_piece(const cria_vocabulary_source *source, message piece, float *scores)
{
    int32_t id = -1;
    float score = 0;
    while (piece.at < piece.end) {
        uint64_t number;
        message value;
        if (!read_field(&piece, &number, &value)) return false;
        const cria_text bytes = {(const char *)value.at, (size_t)(value.end - value.at)};
        if (number == 1) id = cria_vocabulary_id(source, bytes);
        if (number == 2 && bytes.size == sizeof score) memcpy(&score, bytes.data, sizeof score);
    }
    if (id >= 0) scores[id] = score;
    return true;
}

/* False if the file is no SentencePiece model, whose field 1 repeats for each piece. */
static bool read_model(const cria_vocabulary_source *source, const cria_file *file, float *scores)
{
    if (!file->data) return false;
    for (message model = {file->data, file->data + file->size}; model.at < model.end;) {
        uint64_t number;
        message value;
        if (!read_field(&model, &number, &value)) return false;
        if (number == 1 && !read_piece(source, value, scores)) return false;
    }
    return true;
}

/* Scores each token that a merge makes and that has no score yet by the first such merge. Returns
 * whether there was one. */
static bool score_by_merges(const cria_vocabulary_source *source, float *scores,
                            cria_buffer *scratch)
{
    bool any = false;
    for (size_t rank = 0; rank < source->n_merges && !scratch->failed; rank++) {
        const cria_text rule = source->merges[rank];
        cria_buffer_truncate(scratch, 0);
        for (size_t i = 0; i < rule.size; i++)
            if (rule.data[i] != ' ') cria_buffer_add_byte(scratch, rule.data[i]);
        const int32_t id = cria_vocabulary_id(source, (cria_text){scratch->data, scratch->size});
        if (id < 0 || scores[id] != NO_SCORE) continue;
        scores[id] = -(float)rank;
        any = true;
    }
    return any;
}

static void clear(const cria_vocabulary_source *source, float *scores)
{
    for (size_t id = 0; id < source->size; id++) scores[id] = NO_SCORE;
}

cria_status cria_vocabulary_put_scores(cria_vocabulary_source *source, cria_gguf_writer *writer,
                                       cria_error *err)
{
    float *scores = cria_arena_alloc(&source->arena, source->size, sizeof *scores);
    if (!scores) return cria_fail_memory(err);
    cria_file file = {0};
    if (!cria_folder_lacks(source->folder, "tokenizer.model"))
        CRIA_TRY(cria_folder_open(&file, source->folder, "tokenizer.model", err));

    /* A model that leaves a merged token unscored is cut short, or belongs to other tokens. */
    cria_buffer scratch = {0};
    clear(source, scores);
    if (!read_model(source, &file, scores) || score_by_merges(source, scores, &scratch)) {
        clear(source, scores);
        score_by_merges(source, scores, &scratch);
        /* Scores also let two halves join that no merge names, so cria prefers the merges. */
        cria_vocabulary_put_merges(source, writer);
        cria_gguf_put_bool(writer, "tokenizer.ggml.use_merges", true);
    }
    const bool failed = scratch.failed;
    cria_buffer_free(&scratch);
    cria_file_close(&file);
    cria_gguf_put_array(writer, "tokenizer.ggml.scores", CRIA_GGUF_F32, scores, source->size);
    return failed ? cria_fail_memory(err) : CRIA_OK;
}
