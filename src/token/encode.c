/* Text to ids. Special tokens cut the text into runs; a run is normalized and cut into words; a
 * word is merged into tokens. */
#include "token/internal.h"

#include "base/limits.h"

#include <string.h>

typedef struct encoder {
    const cria_tokenizer *tokenizer;
    const cria_encoding *how;
    cria_text text;
    cria_tokens *out;
    cria_error *err;
    size_t literal; /* The first literal range that does not lie behind us. */
    /* Marks before `mark` are counts by now. Those from there to `marks_end` are offsets into the
     * run or special token in hand, and the rest are still offsets into the text. */
    size_t mark, marks_end;
    size_t surplus; /* Bytes of the tokens beyond the useful ones. */
    cria_buffer run, known_bytes;
    cria_merger merger;
} encoder;

/* Takes up the marks that lie in [begin, end) of the text. */
static void take_marks(encoder *e, size_t begin, size_t end)
{
    for (; e->marks_end < e->how->n_marks && e->how->marks[e->marks_end] < end; e->marks_end++)
        e->how->marks[e->marks_end] -= begin;
}

static void resolve_marks(encoder *e, size_t before)
{
    for (; e->mark < e->marks_end && e->how->marks[e->mark] < before; e->mark++)
        e->how->marks[e->mark] = e->out->count;
}

/* Appends a token that ends at offset `end` of the run. CRIA_CONTEXT_FULL means: stop here. */
static cria_status emit(encoder *e, int32_t id, size_t end)
{
    cria_tokens *out = e->out;
    if (e->how->useful && out->count > e->how->useful) e->surplus += e->tokenizer->tokens[id].size;
    if (e->surplus > CRIA_MAX_SURPLUS) return CRIA_CONTEXT_FULL;
    resolve_marks(e, end);
    return cria_tokens_push(out, id) ? CRIA_OK : cria_fail_memory(e->err);
}

/* A character without a token becomes byte tokens. Failing that, a stretch of such characters
 * becomes one unknown token. */
static cria_status emit_fallback(encoder *e, size_t begin, size_t end)
{
    const int32_t *byte_ids = e->tokenizer->byte_ids, unknown = e->tokenizer->roles.unknown;
    const uint8_t *run = (const uint8_t *)e->run.data;
    for (size_t at = begin; at < end; at++) {
        if (byte_ids[run[at]] >= 0) continue;
        const bool repeated = begin > 0 && e->out->count > 0 && //
                              e->out->ids[e->out->count - 1] == unknown;
        return unknown < 0 || repeated ? CRIA_OK : emit(e, unknown, end);
    }
    for (size_t at = begin; at < end; at++) CRIA_TRY(emit(e, byte_ids[run[at]], at + 1));
    return CRIA_OK;
}

/* The longest piece that is made of the word's bytes, or a character's size if that is more. */
static size_t longest_possible(const cria_tokenizer *tokenizer, cria_text word)
{
    bool present[256] = {0};
    for (size_t i = 0; i < word.size; i++) present[(uint8_t)word.data[i]] = true;
    size_t longest = 4;
    for (int32_t id = 0; id < tokenizer->size; id++) {
        const cria_text piece = cria_tokenizer_piece(tokenizer, id);
        size_t i = 0;
        while (i < piece.size && present[(uint8_t)piece.data[i]]) i++;
        if (i == piece.size) longest = CRIA_MAX(longest, piece.size);
    }
    return longest;
}

/* Merging takes some fifty bytes for each of the word's, so a long word that is sure to make more
 * tokens than are useful only gets stand-ins for the fewest that it could make. */
static cria_status merge_word(encoder *e, cria_text word)
{
    const cria_tokenizer *tokenizer = e->tokenizer;
    const bool keeps_all = tokenizer->splitter || !tokenizer->lacks_bytes;
    if (e->how->useful && word.size > CRIA_MAX_SURPLUS && keeps_all) {
        const size_t least = e->out->count + word.size / longest_possible(tokenizer, word);
        while (least > e->how->useful && e->out->count < least) CRIA_TRY(emit(e, 0, 0));
        if (least > e->how->useful) return CRIA_CONTEXT_FULL;
    }
    if (!word.size || cria_merger_run(&e->merger, tokenizer, word)) return CRIA_OK;
    return cria_fail_memory(e->err);
}

static cria_status encode_characters(encoder *e, size_t begin, size_t end)
{
    CRIA_TRY(merge_word(e, (cria_text){e->run.data + begin, end - begin}));
    for (size_t at = begin; at < end;) {
        const cria_symbol symbol = e->merger.symbols[at - begin];
        if (symbol.id >= 0) CRIA_TRY(emit(e, symbol.id, at + symbol.size));
        else CRIA_TRY(emit_fallback(e, at, at + symbol.size));
        at += symbol.size;
    }
    return CRIA_OK;
}

/* No merge crosses two bytes that no piece holds side by side, so cutting there changes nothing
 * and keeps the merger's work small. */
static cria_status encode_character_run(encoder *e)
{
    const uint8_t *run = (const uint8_t *)e->run.data;
    size_t begin = 0;
    for (size_t at = 1; at < e->run.size; at++) {
        const bool continues = (run[at] & 0xc0) == 0x80;
        if (continues || e->tokenizer->neighbours[run[at - 1]][run[at] / 8] >> run[at] % 8 & 1)
            continue;
        CRIA_TRY(encode_characters(e, begin, at));
        begin = at;
    }
    return encode_characters(e, begin, e->run.size);
}

/* Some byte-level vocabularies lack rare bytes, which their makers drop before merging. */
static cria_text without_unknown_bytes(encoder *e, cria_text word)
{
    cria_buffer_truncate(&e->known_bytes, 0);
    for (size_t i = 0; i < word.size; i++)
        if (e->tokenizer->byte_ids[(uint8_t)word.data[i]] >= 0)
            cria_buffer_add_byte(&e->known_bytes, word.data[i]);
    return (cria_text){e->known_bytes.data, e->known_bytes.size};
}

static cria_status encode_bytes(void *context, cria_text word)
{
    encoder *e = context;
    const cria_tokenizer *tokenizer = e->tokenizer;
    size_t end = (size_t)(word.data - e->run.data);
    if (tokenizer->whole_words) {
        const int32_t id = cria_pieces_find(tokenizer, word, CRIA_TOKEN_PLAIN);
        if (id >= 0) return emit(e, id, end + word.size);
    }

    if (tokenizer->lacks_bytes) word = without_unknown_bytes(e, word);
    if (e->known_bytes.failed) return cria_fail_memory(e->err);
    CRIA_TRY(merge_word(e, word));
    for (size_t at = 0; at < word.size;) {
        const cria_symbol symbol = e->merger.symbols[at];
        for (const size_t next = at + symbol.size; at < next; end++)
            at += tokenizer->byte_ids[(uint8_t)e->run.data[end]] >= 0;
        CRIA_TRY(emit(e, symbol.id, end));
    }
    return CRIA_OK;
}

/* Patterns see only valid UTF-8. A stretch of malformed bytes is a word of its own. */
static cria_status encode_byte_run(encoder *e)
{
    const char *at = e->run.data, *end = at + e->run.size;
    while (at < end) {
        const char *begin = at;
        for (size_t size = 1; size && at < end; at += size)
            size = cria_character_size(at, (size_t)(end - at));
        CRIA_TRY(cria_splitter_run(e->tokenizer->splitter, (cria_text){begin, (size_t)(at - begin)},
                                   encode_bytes, e, e->err));
        begin = at;
        while (at < end && !cria_character_size(at, (size_t)(end - at))) at++;
        CRIA_TRY(encode_bytes(e, (cria_text){begin, (size_t)(at - begin)}));
    }
    return CRIA_OK;
}

static bool wants_space(cria_space_prefix rule, cria_text run, bool first)
{
    if (rule == CRIA_SPACE_NEVER || rule == CRIA_SPACE_ALWAYS) return rule == CRIA_SPACE_ALWAYS;
    if (run.data[0] == ' ' || (run.size >= 3 && memcmp(run.data, CRIA_METASPACE, 3) == 0))
        return false;
    return first || rule == CRIA_SPACE_IF_MISSING;
}

static cria_status encode_run(encoder *e, size_t begin, size_t end)
{
    if (begin == end) return CRIA_OK;
    const cria_text run = {e->text.data + begin, end - begin};
    take_marks(e, begin, end);
    resolve_marks(e, 1); /* An added space comes after a mark at the run's start. */

    cria_buffer_truncate(&e->run, 0);
    if (wants_space(e->tokenizer->space_prefix, run, begin == 0))
        cria_buffer_add_byte(&e->run, ' ');
    const size_t n_marks = e->marks_end - e->mark;
    cria_normalize(e->tokenizer, run, n_marks ? e->how->marks + e->mark : NULL, n_marks, &e->run);
    if (e->run.failed) return cria_fail_memory(e->err);

    CRIA_TRY(e->tokenizer->splitter ? encode_byte_run(e) : encode_character_run(e));
    resolve_marks(e, SIZE_MAX);
    return CRIA_OK;
}

/* The first literal byte at or after `at`. Successive calls must not go back. */
static size_t next_literal(encoder *e, size_t at)
{
    for (; e->literal < e->how->n_literal; e->literal++) {
        const cria_range range = e->how->literal[e->literal];
        if (range.end > at && range.end > range.begin) return CRIA_MAX(range.begin, at);
    }
    return SIZE_MAX;
}

/* The longest special token that starts at `begin` and may be recognised there, or -1. */
static int32_t match_special(encoder *e, size_t begin)
{
    const cria_trie *trie = &e->tokenizer->specials;
    const unsigned markers = CRIA_TOKEN_MARKER | (e->how->parse_special ? CRIA_TOKEN_CONTROL : 0);
    int32_t best = -1;
    uint32_t node = 0;
    for (size_t at = begin; at < e->text.size; at++) {
        node = cria_trie_step(trie, node, e->text.data[at]);
        if (!node) break;
        const int32_t id = trie->nodes[node].value;
        if (id < 0) continue;
        const unsigned allowed = CRIA_TOKEN_ADDED | (at < next_literal(e, begin) ? markers : 0);
        if (e->tokenizer->tokens[id].flags & allowed) best = id;
    }
    return best;
}

static void resolve_all_marks(encoder *e)
{
    for (; e->mark < e->how->n_marks; e->mark++) e->how->marks[e->mark] = e->out->count;
}

static cria_status encode_text(encoder *e)
{
    const cria_tokenizer *tokenizer = e->tokenizer;
    if (e->how->add_special && !e->how->has_begun && tokenizer->roles.add_bos &&
        match_special(e, 0) != tokenizer->roles.bos)
        CRIA_TRY(emit(e, tokenizer->roles.bos, 0));

    size_t done = 0;
    for (size_t at = 0; at < e->text.size;) {
        const int32_t id = match_special(e, at);
        if (id < 0) {
            at++;
            continue;
        }
        const cria_token token = tokenizer->tokens[id];
        size_t end = at + token.size;
        if (token.flags & CRIA_TOKEN_LSTRIP)
            at -= cria_space_trailing((cria_text){e->text.data + done, at - done});
        if (token.flags & CRIA_TOKEN_RSTRIP)
            end += cria_space_leading((cria_text){e->text.data + end, e->text.size - end});
        CRIA_TRY(encode_run(e, done, at));
        take_marks(e, at, end);
        CRIA_TRY(emit(e, id, SIZE_MAX));
        at = done = end;
    }
    CRIA_TRY(encode_run(e, done, e->text.size));

    resolve_all_marks(e);
    const bool closes = e->how->add_special && tokenizer->roles.add_eos && !e->how->goes_on;
    return closes ? emit(e, tokenizer->roles.eos, 0) : CRIA_OK;
}

cria_status cria_tokenizer_encode(const cria_tokenizer *tokenizer, cria_text text,
                                  const cria_encoding *how, cria_tokens *out, cria_error *err)
{
    if (text.size > CRIA_MAX_TEXT_BYTES)
        return cria_fail(err, CRIA_BAD_INPUT,
                         "the text has %zu bytes, and the limit is %d; tokenize it in parts",
                         text.size, CRIA_MAX_TEXT_BYTES);
    const size_t count = out->count;
    encoder e = {.tokenizer = tokenizer, .how = how, .text = text, .out = out, .err = err};
    cria_status status = encode_text(&e);
    if (status == CRIA_CONTEXT_FULL) {
        resolve_all_marks(&e);
        status = CRIA_OK;
    }
    if (status != CRIA_OK) out->count = count;
    cria_buffer_free(&e.run);
    cria_buffer_free(&e.known_bytes);
    cria_merger_free(&e.merger);
    return status;
}
