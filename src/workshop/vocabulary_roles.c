/* Which tokens begin and end a text, and whether encoding adds them. */
#include "token/tokenizer.h"
#include "workshop/vocabulary_source.h"

#include <stdio.h>
#include <string.h>

enum { MAX_END_TOKENS = 64 };

/* `name` is a string, or an object with the string as its content. */
static int32_t id_of_name(const cria_vocabulary_source *source, const json_t *name)
{
    const char *string =
        json_is_string(name) ? json_string_value(name) : cria_vocabulary_string(name, "content");
    for (size_t id = 0; *string && id < source->size; id++)
        if (cria_text_is(source->tokens[id], string)) return (int32_t)id;
    return -1;
}

/* Item `index` of a list of ids. A lone id counts as a list. */
static int32_t id_at(const cria_vocabulary_source *source, const json_t *ids, size_t index)
{
    const json_t *item = json_is_array(ids) ? json_array_get(ids, index) : ids;
    const double id = json_is_number(item) ? json_number_value(item) : -1;
    return id >= 0 && id < (double)source->size && id == (int32_t)id ? (int32_t)id : -1;
}

static const json_t *configured_ids(const cria_vocabulary_source *source, const char *key)
{
    const json_t *places[] = {source->generation_config, source->config,
                              json_object_get(source->config, "text_config")};
    for (size_t i = 0; i < CRIA_COUNT(places); i++) {
        const json_t *ids = json_object_get(places[i], key);
        if (ids && !json_is_null(ids)) return ids;
    }
    return NULL;
}

/* `role` is bos, eos, unk or pad. */
static int32_t find_role(const cria_vocabulary_source *source, const char *role)
{
    char key[32];
    snprintf(key, sizeof key, "%s_token", role);
    const json_t *places[] = {source->tokenizer_config, source->special_tokens, source->model};
    for (size_t i = 0; i < CRIA_COUNT(places); i++) {
        const int32_t id = id_of_name(source, json_object_get(places[i], key));
        if (id >= 0) return id;
    }
    snprintf(key, sizeof key, "%s_token_id", role);
    return id_at(source, configured_ids(source, key), 0);
}

static void put_id(cria_gguf_writer *writer, const char *key, int32_t id)
{
    if (id >= 0) cria_gguf_put_u32(writer, key, (uint32_t)id);
}

static void put_end_tokens(const cria_vocabulary_source *source, cria_gguf_writer *writer,
                           int32_t eos)
{
    /* llama.cpp reads no list, but stops on these two as well. */
    static const char *const further_keys[] = {"tokenizer.ggml.eot_token_id",
                                               "tokenizer.ggml.eom_token_id"};
    const json_t *list = configured_ids(source, "eos_token_id");
    const size_t length = json_is_array(list) ? json_array_size(list) : 1;
    int32_t ids[MAX_END_TOKENS];
    size_t count = 0, n_further = 0;
    for (size_t i = 0; i < length && count < MAX_END_TOKENS; i++) {
        const int32_t id = id_at(source, list, i);
        if (id < 0) continue;
        ids[count++] = id;
        if (id != eos && n_further < CRIA_COUNT(further_keys))
            put_id(writer, further_keys[n_further++], id);
    }
    put_id(writer, "tokenizer.ggml.eos_token_id", eos);
    if (count)
        cria_gguf_put_array(writer, "tokenizer.ggml.eos_token_ids", CRIA_GGUF_I32, ids, count);
}

/* The post-processor's list of what surrounds a single text, or NULL. */
static const json_t *find_frame(const cria_vocabulary_source *source)
{
    const json_t *processor = json_object_get(source->tokenizer, "post_processor");
    const json_t *steps = json_object_get(processor, "processors");
    const json_t *frame = json_object_get(processor, "single");
    for (size_t i = 0; !frame && i < json_array_size(steps); i++)
        frame = json_object_get(json_array_get(steps, i), "single");
    return frame;
}

/* Whether encoding adds the token `*id`, which the frame supplies if nothing else named it. Without
 * a frame, the setting `key` decides. */
static bool is_added(const cria_vocabulary_source *source, const json_t *frame, size_t index,
                     const char *key, int32_t *id)
{
    if (!frame) return *id >= 0 && json_is_true(json_object_get(source->tokenizer_config, key));
    const json_t *item = json_object_get(json_array_get(frame, index), "SpecialToken");
    const int32_t added = id_of_name(source, json_object_get(item, "id"));
    if (*id < 0) *id = added;
    return added >= 0 && added == *id;
}

void cria_vocabulary_put_roles(cria_vocabulary_source *source, cria_gguf_writer *writer)
{
    int32_t bos = find_role(source, "bos"), eos = find_role(source, "eos");
    const json_t *frame = find_frame(source);
    source->add_bos = is_added(source, frame, 0, "add_bos_token", &bos);
    const bool add_eos = is_added(source, frame, json_array_size(frame) - 1, "add_eos_token", &eos);

    put_id(writer, "tokenizer.ggml.bos_token_id", bos);
    put_end_tokens(source, writer, eos);
    put_id(writer, "tokenizer.ggml.unknown_token_id", find_role(source, "unk"));
    put_id(writer, "tokenizer.ggml.padding_token_id", find_role(source, "pad"));
    cria_gguf_put_bool(writer, "tokenizer.ggml.add_bos_token", source->add_bos);
    cria_gguf_put_bool(writer, "tokenizer.ggml.add_eos_token", add_eos);
}
