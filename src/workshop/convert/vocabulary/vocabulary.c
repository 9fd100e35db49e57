/* Reads a Hugging Face folder's tokenizer files, its tokens and its merges. */
#include "workshop/convert/vocabulary/vocabulary.h"

#include "base/limits.h"
#include "token/tokenizer.h"
#include "workshop/convert/vocabulary/source.h"

#include <stdlib.h>
#include <string.h>

#define DAMAGED "; download the folder again"

int32_t cria_vocabulary_id(const cria_vocabulary_source *source, cria_text token)
{
    const json_t *id =
        json_object_getn(json_object_get(source->model, "vocab"), token.data, token.size);
    return id ? (int32_t)json_integer_value(id) : -1;
}

static cria_status load_files(cria_vocabulary_source *source, cria_error *err)
{
    const char *folder = source->folder;
    CRIA_TRY(cria_folder_optional(&source->tokenizer, folder, "tokenizer.json", err));
    if (!source->tokenizer)
        return cria_fail(err, CRIA_BAD_MODEL,
                         "%s has no tokenizer.json; download it too, or write it with "
                         "transformers' AutoTokenizer.save_pretrained",
                         folder);
    source->model = json_object_get(source->tokenizer, "model");
    if (!json_is_object(json_object_get(source->model, "vocab")) ||
        !json_is_array(json_object_get(source->model, "merges")) ||
        !cria_json_is_off(json_object_get(source->model, "dropout"), 0) ||
        *cria_json_string_at(source->model, "continuing_subword_prefix") ||
        *cria_json_string_at(source->model, "end_of_word_suffix"))
        return cria_fail(err, CRIA_BAD_MODEL,
                         "%s/tokenizer.json does not hold a plain BPE model, without dropout or "
                         "affixes; use a model whose tokenizer docs/users/tokenizers.md lists",
                         folder);

    CRIA_TRY(cria_folder_optional(&source->tokenizer_config, folder, "tokenizer_config.json", err));
    if (!cria_json_is_off(json_object_get(source->tokenizer_config, "split_special_tokens"), 0))
        return cria_fail(err, CRIA_BAD_MODEL,
                         "tokenizer_config.json sets split_special_tokens, which GGUF cannot "
                         "record; remove it to have special tokens recognised");
    return cria_folder_optional(&source->special_tokens, folder, "special_tokens_map.json", err);
}

static cria_status read_base_tokens(cria_vocabulary_source *source, cria_error *err)
{
    const bool byte_fallback = json_is_true(json_object_get(source->model, "byte_fallback"));
    json_t *vocabulary = json_object_get(source->model, "vocab");
    for (void *entry = json_object_iter(vocabulary); entry;
         entry = json_object_iter_next(vocabulary, entry)) {
        const cria_text token = {json_object_iter_key(entry), json_object_iter_key_len(entry)};
        const json_t *value = json_object_iter_value(entry);
        const json_int_t id = json_is_integer(value) ? json_integer_value(value) : -1;
        if (id < 0 || (uint64_t)id >= source->size)
            return cria_fail(err, CRIA_BAD_MODEL,
                             "tokenizer.json has the token id %lld, but the model has %zu tokens; "
                             "use the tokenizer that belongs to this model",
                             (long long)id, source->size);
        const bool is_byte = byte_fallback && token.size == 6 &&
                             memcmp(token.data, "<0x", 3) == 0 && token.data[5] == '>';
        source->tokens[id] = token;
        source->types[id] = is_byte ? CRIA_TOKEN_TYPE_BYTE : CRIA_TOKEN_TYPE_NORMAL;
    }
    return CRIA_OK;
}

/* llama.cpp prints no control token, yet has to find these of Gemma 4's in a reply. */
static bool must_be_visible(cria_text token)
{
    static const char *const names[] = {"<|channel>",   "<channel|>",       "<|tool_call>",
                                        "<tool_call|>", "<|tool_response>", "<tool_response|>",
                                        "<|\"|>"};
    for (size_t i = 0; i < CRIA_COUNT(names); i++)
        if (cria_text_is(token, names[i])) return true;
    return false;
}

/* A token beyond the embedding, such as Gemma 3's image token, is left out. */
static cria_status add_token(cria_vocabulary_source *source, json_int_t id, const json_t *entry,
                             cria_error *err)
{
    const cria_text token = cria_json_text(json_object_get(entry, "content"));
    if (id < 0 || (uint64_t)id >= source->size || token.size == 0) return CRIA_OK;
    if (json_is_true(json_object_get(entry, "single_word")))
        return cria_fail(err, CRIA_BAD_MODEL,
                         "the tokenizer sets single_word for the token %.64s, which cria lacks; "
                         "set it to false in tokenizer.json to match that token within words too",
                         token.data);
    if (json_is_true(json_object_get(entry, "lstrip")))
        cria_buffer_add(&source->lstrip, &(int32_t){(int32_t)id}, sizeof(int32_t));
    if (json_is_true(json_object_get(entry, "rstrip")))
        cria_buffer_add(&source->rstrip, &(int32_t){(int32_t)id}, sizeof(int32_t));
    if (json_is_true(json_object_get(entry, "special")) && !must_be_visible(token))
        source->types[id] = CRIA_TOKEN_TYPE_CONTROL;
    else if (!source->types[id] || strspn(token.data, "▁") < token.size)
        source->types[id] = CRIA_TOKEN_TYPE_USER_DEFINED; /* Gemma's runs of ▁ come by merging. */
    source->tokens[id] = token;
    return source->lstrip.failed || source->rstrip.failed ? cria_fail_memory(err) : CRIA_OK;
}

static cria_status read_added_tokens(cria_vocabulary_source *source, cria_error *err)
{
    const json_t *added = json_object_get(source->tokenizer, "added_tokens");
    for (size_t i = 0; i < json_array_size(added); i++) {
        const json_t *entry = json_array_get(added, i), *id = json_object_get(entry, "id");
        if (!json_is_integer(id))
            return cria_fail(err, CRIA_BAD_MODEL,
                             "an added token in tokenizer.json has no id" DAMAGED);
        CRIA_TRY(add_token(source, json_integer_value(id), entry, err));
    }
    const char *key;
    json_t *entry, *decoder = json_object_get(source->tokenizer_config, "added_tokens_decoder");
    json_object_foreach(decoder, key, entry)
    {
        const long long id = strtoll(key, NULL, 10);
        if (id >= 0 && (uint64_t)id < source->size && !source->types[id])
            CRIA_TRY(add_token(source, id, entry, err));
    }
    return CRIA_OK;
}

static cria_status read_tokens(cria_vocabulary_source *source, cria_error *err)
{
    source->tokens = cria_arena_alloc(&source->arena, source->size, sizeof *source->tokens);
    source->types = cria_arena_alloc(&source->arena, source->size, sizeof *source->types);
    if (!source->tokens || !source->types) return cria_fail_memory(err);
    CRIA_TRY(read_base_tokens(source, err));
    CRIA_TRY(read_added_tokens(source, err));

    for (size_t id = 0; id < source->size; id++) {
        if (source->types[id]) continue;
        const char *name = cria_arena_printf(&source->arena, "[PAD%zu]", id);
        if (!name) return cria_fail_memory(err);
        source->tokens[id] = cria_text_of(name);
        source->types[id] = CRIA_TOKEN_TYPE_UNUSED;
    }
    return CRIA_OK;
}

/* A merge is "LEFT RIGHT" in older files, and ["LEFT", "RIGHT"] in newer ones. */
static cria_status read_merge(cria_vocabulary_source *source, const json_t *entry, cria_error *err)
{
    cria_text rule = cria_json_text(entry);
    if (!rule.data) {
        const cria_text left = cria_json_text(json_array_get(entry, 0));
        const cria_text right = cria_json_text(json_array_get(entry, 1));
        if (!left.data || !right.data)
            return cria_fail(err, CRIA_BAD_MODEL, "a merge in tokenizer.json is no pair" DAMAGED);
        /* Spaces are respelled before merging, so a rule that holds one never applies. */
        if (strchr(left.data, ' ') || strchr(right.data, ' ')) return CRIA_OK;

        char *joined = cria_arena_alloc(&source->arena, left.size + 1 + right.size, 1);
        if (!joined) return cria_fail_memory(err);
        memcpy(joined, left.data, left.size);
        joined[left.size] = ' ';
        memcpy(joined + left.size + 1, right.data, right.size);
        rule = (cria_text){joined, left.size + 1 + right.size};
    }
    source->merges[source->n_merges++] = rule;
    return CRIA_OK;
}

static cria_status read_merges(cria_vocabulary_source *source, cria_error *err)
{
    const json_t *merges = json_object_get(source->model, "merges");
    const size_t count = json_array_size(merges);
    source->merges = cria_arena_alloc(&source->arena, count + 1, sizeof *source->merges);
    if (!source->merges) return cria_fail_memory(err);
    for (size_t i = 0; i < count; i++) CRIA_TRY(read_merge(source, json_array_get(merges, i), err));
    return CRIA_OK;
}

void cria_vocabulary_put_merges(const cria_vocabulary_source *source, cria_gguf_writer *writer)
{
    cria_gguf_put_array(writer, "tokenizer.ggml.merges", CRIA_GGUF_STRING, source->merges,
                        source->n_merges);
}

static void put_ids(cria_gguf_writer *writer, const char *key, const cria_buffer *ids)
{
    if (ids->size)
        cria_gguf_put_array(writer, key, CRIA_GGUF_I32, ids->data, ids->size / sizeof(int32_t));
}

static cria_status convert(cria_vocabulary_source *source, cria_gguf_writer *writer,
                           cria_error *err)
{
    CRIA_TRY(load_files(source, err));
    CRIA_TRY(read_tokens(source, err));
    CRIA_TRY(read_merges(source, err));
    CRIA_TRY(cria_vocabulary_put_roles(source, writer, err));
    CRIA_TRY(cria_vocabulary_put_style(source, writer, err));
    cria_gguf_put_array(writer, "tokenizer.ggml.tokens", CRIA_GGUF_STRING, source->tokens,
                        source->size);
    cria_gguf_put_array(writer, "tokenizer.ggml.token_type", CRIA_GGUF_I32, source->types,
                        source->size);
    put_ids(writer, "tokenizer.ggml.lstrip_token_ids", &source->lstrip);
    put_ids(writer, "tokenizer.ggml.rstrip_token_ids", &source->rstrip);
    return cria_vocabulary_put_templates(source, writer, err);
}

cria_status cria_convert_vocabulary(cria_gguf_writer *writer, const cria_checkpoint *checkpoint,
                                    int64_t size, cria_error *err)
{
    if (size > CRIA_MAX_VOCABULARY)
        return cria_fail(err, CRIA_BAD_MODEL, "%s embeds %lld tokens, and the limit is %d",
                         checkpoint->folder, (long long)size, CRIA_MAX_VOCABULARY);
    cria_vocabulary_source source = {checkpoint->folder, .config = checkpoint->config,
                                     .generation_config = checkpoint->generation_config,
                                     .size = (size_t)size};
    const cria_status status = convert(&source, writer, err);
    cria_buffer_free(&source.lstrip);
    cria_buffer_free(&source.rstrip);
    json_decref(source.tokenizer);
    json_decref(source.tokenizer_config);
    json_decref(source.special_tokens);
    cria_arena_free(&source.arena);
    return status;
}
