/* Loads a vocabulary's tokens and merges, and looks pieces up. */
#include "token/internal.h"

#include "base/half.h"
#include "base/limits.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#define DAMAGED "; download or convert the model again"

/* The byte that GPT-2's printable alphabet writes as this code point, or -1. The 68 bytes that do
 * not print follow U+00FF, in order. */
static int byte_of(unsigned code)
{
    if (code < 0x100) return (int)code;
    if (code <= 0x120) return (int)code - 0x100;
    if (code <= 0x142) return (int)code - 0x121 + 0x7f;
    return code == 0x143 ? 0xad : -1;
}

static size_t decode_byte_alphabet(cria_text name, char *out)
{
    const uint8_t *in = (const uint8_t *)name.data;
    size_t size = 0;
    for (size_t i = 0; i < name.size; i++) {
        const bool two_bytes = (in[i] & 0xe0) == 0xc0 && i + 1 < name.size;
        const int byte = two_bytes ? byte_of((in[i] & 0x1fu) << 6 | (in[i + 1] & 0x3fu)) : -1;
        out[size++] = (char)(byte < 0 ? in[i] : byte);
        i += byte >= 0;
    }
    return size;
}

static size_t decode_metaspaces(cria_text name, char *out)
{
    size_t size = 0;
    for (size_t i = 0; i < name.size; i++) {
        const bool space = name.size - i >= 3 && memcmp(name.data + i, CRIA_METASPACE, 3) == 0;
        out[size++] = (char)(space ? ' ' : name.data[i]);
        i += space ? 2 : 0;
    }
    return size;
}

/* Writes the piece of a plain token, which is never longer than its name. */
static size_t decode_name(const cria_tokenizer *tokenizer, cria_text name, char *out)
{
    return tokenizer->splitter ? decode_byte_alphabet(name, out) : decode_metaspaces(name, out);
}

static bool is_byte_name(cria_text name)
{
    return name.size == 6 && memcmp(name.data, "<0x", 3) == 0 && name.data[5] == '>' &&
           isxdigit((uint8_t)name.data[3]) && isxdigit((uint8_t)name.data[4]);
}

static bool is_metaspaces(cria_text name)
{
    for (size_t i = 0; i < name.size; i++)
        if (name.data[i] != CRIA_METASPACE[i % 3]) return false;
    return true;
}

/* Command R has normal tokens that are not, and whose bytes another token spells properly. */
static bool is_in_byte_alphabet(cria_text name)
{
    for (size_t i = 0; i < name.size; i++)
        if ((uint8_t)name.data[i] <= ' ' || (uint8_t)name.data[i] > 0xc5) return false;
    return true;
}

static unsigned flags_of(const cria_tokenizer *tokenizer, int64_t type, cria_text name)
{
    if (!tokenizer->splitter && is_byte_name(name)) return CRIA_TOKEN_BYTE;
    switch (type) {
    case CRIA_TOKEN_TYPE_UNKNOWN:
    case CRIA_TOKEN_TYPE_CONTROL: return CRIA_TOKEN_CONTROL;
    case CRIA_TOKEN_TYPE_USER_DEFINED: return CRIA_TOKEN_ADDED;
    case CRIA_TOKEN_TYPE_UNUSED: return CRIA_TOKEN_UNUSED;
    default: break;
    }
    if (name.size == 0) return CRIA_TOKEN_UNUSED;
    return tokenizer->splitter && !is_in_byte_alphabet(name) ? CRIA_TOKEN_STRAY : CRIA_TOKEN_PLAIN;
}

static size_t write_piece(const cria_tokenizer *tokenizer, unsigned flags, cria_text name,
                          char *out)
{
    if (flags == CRIA_TOKEN_PLAIN) return decode_name(tokenizer, name, out);
    if (flags == CRIA_TOKEN_ADDED && is_metaspaces(name)) return decode_name(tokenizer, name, out);
    if (flags == CRIA_TOKEN_BYTE) {
        *out = (char)strtol(name.data + 3, NULL, 16); /* Stops at the closing bracket. */
        return 1;
    }
    memcpy(out, name.data, name.size);
    return name.size;
}

/* Orders scores from the highest down. */
static uint32_t rank_of_score(double score)
{
    const uint32_t bits = cria_float_bits((float)score + 0.0f); /* The sum is never -0. */
    return bits >> 31 ? bits : 0x7fffffff - bits;
}

/* An optional array that has a number for each token. */
static cria_status find_numbers(const cria_gguf_key **out, const cria_gguf *gguf, const char *name,
                                size_t count, cria_error *err)
{
    *out = cria_gguf_find_key(gguf, name);
    if (*out && ((*out)->kind == CRIA_GGUF_STRING || (*out)->count < count))
        return cria_fail(err, CRIA_BAD_MODEL, "%s lacks a number for each of %zu tokens" DAMAGED,
                         name, count);
    return CRIA_OK;
}

static cria_status find_strings(const cria_gguf_key **out, const cria_gguf *gguf, const char *name,
                                size_t limit, cria_error *err)
{
    *out = cria_gguf_find_key(gguf, name);
    if (!*out || ((*out)->count && (*out)->kind != CRIA_GGUF_STRING))
        return cria_fail(err, CRIA_BAD_MODEL, "%s is missing or is not text" DAMAGED, name);
    if ((*out)->count > limit)
        return cria_fail(err, CRIA_BAD_MODEL, "%s has %zu entries, and the limit is %zu" DAMAGED,
                         name, (*out)->count, limit);
    return CRIA_OK;
}

static cria_status load_tokens(cria_tokenizer *tokenizer, const cria_gguf *gguf, bool by_merges,
                               cria_error *err)
{
    const cria_gguf_key *names, *types, *scores = NULL;
    CRIA_TRY(find_strings(&names, gguf, "tokenizer.ggml.tokens", CRIA_MAX_VOCABULARY, err));
    if (!names->count) return cria_fail(err, CRIA_BAD_MODEL, "the vocabulary is empty" DAMAGED);
    CRIA_TRY(find_numbers(&types, gguf, "tokenizer.ggml.token_type", names->count, err));
    if (!by_merges)
        CRIA_TRY(find_numbers(&scores, gguf, "tokenizer.ggml.scores", names->count, err));

    size_t total = 0; /* CRIA_MAX_METADATA_BYTES keeps it within 32 bits. */
    for (size_t id = 0; id < names->count; id++) total += names->strings[id].size + 1;
    tokenizer->tokens = cria_alloc(names->count, sizeof *tokenizer->tokens);
    tokenizer->pieces = cria_alloc(total, 1);
    if (!tokenizer->tokens || !tokenizer->pieces) return cria_fail_memory(err);
    tokenizer->size = (int32_t)names->count;

    uint32_t offset = 0;
    for (size_t id = 0; id < names->count; id++) {
        const cria_text name = names->strings[id];
        const int64_t type = types ? cria_gguf_int_at(types, id) : CRIA_TOKEN_TYPE_NORMAL;
        cria_token *token = &tokenizer->tokens[id];
        token->flags = flags_of(tokenizer, type, name);
        token->offset = offset;
        token->size =
            (uint32_t)write_piece(tokenizer, token->flags, name, tokenizer->pieces + offset);
        token->rank =
            by_merges ? CRIA_NO_MERGE : rank_of_score(scores ? cria_gguf_float_at(scores, id) : 0);
        offset += token->size + 1;
    }
    return CRIA_OK;
}

static uint32_t hash_of(cria_text piece)
{
    return (uint32_t)XXH3_64bits(piece.data, piece.size);
}

/* The slot of a token with this piece and one of these flags, or else a free one. */
static cria_slot *probe(const cria_tokenizer *tokenizer, cria_text piece, uint32_t hash,
                        unsigned flags)
{
    for (size_t at = hash;; at++) {
        cria_slot *slot = &tokenizer->slots[at & tokenizer->slot_mask];
        if (!slot->id_plus_one) return slot;
        if (slot->hash != hash) continue;
        const cria_token *token = &tokenizer->tokens[slot->id_plus_one - 1];
        if ((token->flags & flags) && token->size == piece.size &&
            memcmp(tokenizer->pieces + token->offset, piece.data, piece.size) == 0)
            return slot;
    }
}

int32_t cria_pieces_find(const cria_tokenizer *tokenizer, cria_text piece, unsigned flags)
{
    if (piece.size == 0) return -1;
    return (int32_t)probe(tokenizer, piece, hash_of(piece), flags)->id_plus_one - 1;
}

static void index_tokens(cria_tokenizer *tokenizer, unsigned flags)
{
    for (int32_t id = 0; id < tokenizer->size; id++) {
        if (!(tokenizer->tokens[id].flags & flags)) continue;
        const cria_text piece = cria_tokenizer_piece(tokenizer, id);
        const uint32_t hash = hash_of(piece);
        cria_slot *slot = probe(tokenizer, piece, hash, tokenizer->tokens[id].flags);
        if (!slot->id_plus_one) *slot = (cria_slot){hash, (uint32_t)id + 1};
    }
}

static cria_status build_index(cria_tokenizer *tokenizer, cria_error *err)
{
    size_t n_slots = 2;
    while (n_slots < (size_t)tokenizer->size * 3 / 2 + 1) n_slots *= 2;
    tokenizer->slots = cria_alloc(n_slots, sizeof *tokenizer->slots);
    if (!tokenizer->slots) return cria_fail_memory(err);
    tokenizer->slot_mask = n_slots - 1;
    index_tokens(tokenizer, CRIA_TOKEN_PLAIN); /* First, so that a probe meets them first. */
    index_tokens(tokenizer, ~(unsigned)CRIA_TOKEN_PLAIN);

    for (int value = 0; value < 256; value++) {
        const char byte = (char)value;
        int32_t id = cria_pieces_find(tokenizer, (cria_text){&byte, 1}, CRIA_TOKEN_BYTE);
        if (id < 0) id = cria_pieces_find(tokenizer, (cria_text){&byte, 1}, CRIA_TOKEN_TEXT);
        tokenizer->byte_ids[value] = id;
        tokenizer->lacks_bytes |= id < 0;
    }
    return CRIA_OK;
}

static void note_neighbours(cria_tokenizer *tokenizer)
{
    for (int32_t id = 0; id < tokenizer->size; id++) {
        const cria_token *token = &tokenizer->tokens[id];
        const uint8_t *piece = (const uint8_t *)tokenizer->pieces + token->offset;
        for (size_t i = 1; i < token->size; i++)
            tokenizer->neighbours[piece[i - 1]][piece[i] / 8] |= (uint8_t)(1 << piece[i] % 8);
    }
}

/* `rule` is two names with a space between them. One that makes no token can never apply. */
static void add_merge(cria_tokenizer *tokenizer, uint32_t rank, cria_text rule, char *scratch)
{
    const char *space = rule.size ? memchr(rule.data + 1, ' ', rule.size - 1) : NULL;
    if (!space) return;
    const cria_text left = {rule.data, (size_t)(space - rule.data)};
    const cria_text right = {space + 1, rule.size - left.size - 1};
    const size_t left_size = decode_name(tokenizer, left, scratch);
    const size_t size = left_size + decode_name(tokenizer, right, scratch + left_size);

    const int32_t id = cria_pieces_find(tokenizer, (cria_text){scratch, size}, CRIA_TOKEN_TEXT);
    if (id < 0) return;
    tokenizer->merges[rank] = (cria_merge){(uint32_t)left_size, tokenizer->tokens[id].rank};
    tokenizer->tokens[id].rank = rank;
}

static cria_status load_merges(cria_tokenizer *tokenizer, const cria_gguf *gguf, cria_error *err)
{
    const cria_gguf_key *rules;
    CRIA_TRY(find_strings(&rules, gguf, "tokenizer.ggml.merges", CRIA_MAX_MERGES, err));
    size_t longest = 0;
    for (size_t i = 0; i < rules->count; i++) longest = CRIA_MAX(longest, rules->strings[i].size);

    tokenizer->merges = cria_alloc(rules->count, sizeof *tokenizer->merges);
    char *scratch = cria_alloc(longest, 1);
    const bool allocated = tokenizer->merges && scratch;
    for (size_t rank = 0; allocated && rank < rules->count; rank++)
        add_merge(tokenizer, (uint32_t)rank, rules->strings[rank], scratch);
    cria_free(scratch);
    return allocated ? CRIA_OK : cria_fail_memory(err);
}

cria_status cria_pieces_load(cria_tokenizer *tokenizer, const cria_gguf *gguf, bool by_merges,
                             cria_error *err)
{
    CRIA_TRY(load_tokens(tokenizer, gguf, by_merges, err));
    CRIA_TRY(build_index(tokenizer, err));
    if (!tokenizer->splitter) note_neighbours(tokenizer);
    return by_merges ? load_merges(tokenizer, gguf, err) : CRIA_OK;
}
