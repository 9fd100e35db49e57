/* Recognises the kind of tokenizer from the normalizer and the pre-tokenizer in tokenizer.json. A
 * step that GGUF cannot express is refused, since leaving it out would change the ids. */
#include "base/utf8.h"
#include "token/split.h"
#include "workshop/convert/vocabulary/source.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REMEDY "; update cria, or use a model whose tokenizer docs/users/tokenizers.md lists"

typedef struct style {
    bool nfc, byte_level, metaspace;
    bool prepends;              /* The normalizer puts ▁ before every run of text. */
    const char *prepend_scheme; /* The pre-tokenizer does, where it is missing. */
    const char *patterns[CRIA_MAX_SPLIT_PASSES];
    size_t n_patterns;
} style;

static bool has(const json_t *object, const char *key, const char *value)
{
    return strcmp(cria_json_string_at(object, key), value) == 0;
}

static bool add_pattern(style *s, const char *pattern)
{
    if (s->byte_level || !*pattern || s->n_patterns == CRIA_MAX_SPLIT_PASSES) return false;
    s->patterns[s->n_patterns++] = pattern;
    return true;
}

static bool read_split(style *s, const json_t *step)
{
    const json_t *pattern = json_object_get(step, "pattern");
    if (s->metaspace && has(pattern, "String", " ")) return true; /* Gemma: no space is left. */
    /* Keeping only the matches is the same as isolating them, for patterns that match all text. */
    const bool keeps_matches =
        has(step, "behavior", "Removed") && json_is_true(json_object_get(step, "invert"));
    return (keeps_matches || has(step, "behavior", "Isolated")) &&
           add_pattern(s, cria_json_string_at(pattern, "Regex"));
}

static bool read_byte_level(style *s, const json_t *step)
{
    if (json_is_true(json_object_get(step, "add_prefix_space"))) return false;
    if (!json_is_false(json_object_get(step, "use_regex")) &&
        !add_pattern(s, cria_pretokenizer_find("gpt-2")->patterns[0]))
        return false;
    s->byte_level = true;
    return true;
}

static bool read_metaspace(style *s, const json_t *step)
{
    s->metaspace = true;
    if (!has(step, "prepend_scheme", "never") &&
        !json_is_false(json_object_get(step, "add_prefix_space")))
        s->prepend_scheme = has(step, "prepend_scheme", "first") ? "first" : "always";
    return has(step, "replacement", "▁") && !json_is_true(json_object_get(step, "split"));
}

/* False if the step is not understood. */
static bool read_step(style *s, const json_t *step)
{
    if (has(step, "type", "Split")) return read_split(s, step);
    if (has(step, "type", "ByteLevel")) return read_byte_level(s, step);
    if (has(step, "type", "Metaspace")) return read_metaspace(s, step);
    if (has(step, "type", "Digits"))
        return add_pattern(s, json_is_true(json_object_get(step, "individual_digits")) ? "\\p{N}"
                                                                                       : "\\p{N}+");

    if (has(step, "type", "NFC")) s->nfc = true;
    else if (has(step, "type", "Prepend") && has(step, "prepend", "▁")) s->prepends = true;
    else if (has(step, "type", "Replace") && has(step, "content", "▁") &&
             has(json_object_get(step, "pattern"), "String", " "))
        s->metaspace = true;
    else return false;
    return true;
}

/* `list_key` is where a sequence keeps its steps. */
static cria_status read_steps(style *s, const json_t *step, const char *list_key, cria_error *err)
{
    if (!json_is_object(step)) return CRIA_OK;
    if (has(step, "type", "Sequence")) {
        const json_t *list = json_object_get(step, list_key);
        for (size_t i = 0; i < json_array_size(list); i++)
            CRIA_TRY(read_steps(s, json_array_get(list, i), list_key, err));
        return CRIA_OK;
    }
    if (read_step(s, step)) return CRIA_OK;
    return cria_fail(err, CRIA_BAD_MODEL,
                     "tokenizer.json has a %.64s step that cria cannot reproduce" REMEDY,
                     cria_json_string_at(step, "type"));
}

/* What a pattern may say, and how the table says the same. */
static const char *const synonyms[][2] = {
    {"(?:'[sS]|'[tT]|'[rR][eE]|'[vV][eE]|'[mM]|'[lL][lL]|'[dD])", "(?i:'s|'t|'re|'ve|'m|'ll|'d)"},
    {"[\\p{Han}]", "\\p{sc:Han}"},
    {"[\\p{Lu}\\p{Lt}\\p{Lm}\\p{Lo}\\p{M}&&[^\\p{Han}]]", CRIA_UPPER_WITHOUT_HAN},
    {"[\\p{Ll}\\p{Lm}\\p{Lo}\\p{M}&&[^\\p{Han}]]", CRIA_LOWER_WITHOUT_HAN},
};

static const char *const *find_synonym(const char *at)
{
    for (size_t i = 0; i < CRIA_COUNT(synonyms); i++)
        if (strncmp(at, synonyms[i][0], strlen(synonyms[i][0])) == 0) return synonyms[i];
    return NULL;
}

/* Appends a pattern with one spelling for what makers spell in several ways. */
static void add_canonical(cria_buffer *out, const char *at)
{
    while (*at) {
        const char *const *synonym = find_synonym(at);
        if (synonym) {
            cria_buffer_add_string(out, synonym[1]);
            at += strlen(synonym[0]);
        } else if (strncmp(at, "\\x{", 3) == 0) {
            char *end;
            cria_utf8_add(out, (uint32_t)strtoul(at + 3, &end, 16));
            at = end + (*end == '}');
        } else if (*at == '\\' && at[1]) {
            if (at[1] == 'r' || at[1] == 'n') cria_buffer_add_byte(out, at[1] == 'r' ? '\r' : '\n');
            else cria_buffer_add(out, at, 2);
            at += 2;
        } else {
            cria_buffer_add_byte(out, *at++);
        }
    }
}

static bool same_patterns(const char *const *ours, const char *const *theirs, bool *failed)
{
    cria_buffer a = {0}, b = {0};
    for (size_t i = 0; i < CRIA_MAX_SPLIT_PASSES; i++) {
        add_canonical(&a, ours[i] ? ours[i] : "");
        add_canonical(&b, theirs[i] ? theirs[i] : "");
        cria_buffer_add_byte(&a, '\0');
        cria_buffer_add_byte(&b, '\0');
    }
    *failed |= a.failed || b.failed;
    const bool same = !*failed && a.size == b.size && memcmp(a.data, b.data, a.size) == 0;
    cria_buffer_free(&a);
    cria_buffer_free(&b);
    return same;
}

/* Among rows with these patterns, the one whose defaults fit best: llama.cpp goes by the name. */
static const cria_pretokenizer *find_row(const style *s, bool whole_words, bool add_bos,
                                         bool *failed)
{
    const cria_pretokenizer *best = NULL;
    int best_fit = -1;
    for (const cria_pretokenizer *row = cria_pretokenizers; row->names; row++) {
        const int fit = 4 * (row->whole_words == whole_words) + 2 * (row->nfc == s->nfc) +
                        (row->add_bos == add_bos);
        if (fit <= best_fit || !same_patterns(row->patterns, s->patterns, failed)) continue;
        best = row;
        best_fit = fit;
    }
    return best;
}

static cria_status put_byte_level(const cria_vocabulary_source *source, const style *s,
                                  cria_gguf_writer *writer, cria_error *err)
{
    const bool whole_words = json_is_true(json_object_get(source->model, "ignore_merges"));
    bool failed = false;
    const cria_pretokenizer *row = find_row(s, whole_words, source->add_bos, &failed);
    if (failed) return cria_fail_memory(err);
    if (!row)
        return cria_fail(err, CRIA_BAD_MODEL,
                         "tokenizer.json splits text by a pattern that cria does not know "
                         "(%.200s)" REMEDY,
                         s->n_patterns ? s->patterns[0] : "none");
    char name[64];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(row->names, " "), row->names);
    cria_gguf_put_string(writer, "tokenizer.ggml.model", "gpt2");
    cria_gguf_put_string(writer, "tokenizer.ggml.pre", name);
    if (whole_words != row->whole_words)
        cria_gguf_put_bool(writer, "tokenizer.ggml.ignore_merges", whole_words);
    /* Said aloud when true, because llama.cpp normalizes only where the file asks. */
    if (s->nfc || row->nfc) cria_gguf_put_bool(writer, "tokenizer.ggml.normalizer.nfc", s->nfc);
    cria_vocabulary_put_merges(source, writer);
    return CRIA_OK;
}

static cria_status put_metaspace(cria_vocabulary_source *source, const style *s,
                                 cria_gguf_writer *writer, cria_error *err)
{
    const bool adds_space = s->prepends || s->prepend_scheme;
    cria_gguf_put_bool(writer, "tokenizer.ggml.add_space_prefix", adds_space);
    if (s->prepend_scheme && !s->prepends)
        cria_gguf_put_string(writer, "tokenizer.ggml.metaspace.prepend_scheme", s->prepend_scheme);
    if (s->nfc) cria_gguf_put_bool(writer, "tokenizer.ggml.normalizer.nfc", true);

    /* Gemma 4's tokenizer.json has the same steps as Gemma 3's, so only the model tells. */
    const char *family = cria_json_string_at(source->config, "model_type");
    if (!adds_space && strncmp(family, "gemma4", 6) == 0) {
        cria_gguf_put_string(writer, "tokenizer.ggml.model", "gemma4");
        cria_vocabulary_put_merges(source, writer);
        return CRIA_OK;
    }
    cria_gguf_put_string(writer, "tokenizer.ggml.model", "llama");
    cria_gguf_put_string(writer, "tokenizer.ggml.pre", "default");
    return cria_vocabulary_put_scores(source, writer, err);
}

cria_status cria_vocabulary_put_style(cria_vocabulary_source *source, cria_gguf_writer *writer,
                                      cria_error *err)
{
    style s = {0};
    const json_t *file = source->tokenizer;
    CRIA_TRY(read_steps(&s, json_object_get(file, "normalizer"), "normalizers", err));
    CRIA_TRY(read_steps(&s, json_object_get(file, "pre_tokenizer"), "pretokenizers", err));
    if (s.byte_level && !s.metaspace && !s.prepends) return put_byte_level(source, &s, writer, err);
    if (s.metaspace && !s.byte_level && !s.n_patterns)
        return put_metaspace(source, &s, writer, err);
    return cria_fail(err, CRIA_BAD_MODEL,
                     "tokenizer.json is neither byte-level nor SentencePiece-style BPE" REMEDY);
}
