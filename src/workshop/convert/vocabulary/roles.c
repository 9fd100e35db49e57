/* Which tokens begin and end a text, whether encoding adds them, and which are never generated. */
#include "base/fields.h"
#include "workshop/convert/vocabulary/source.h"

#include <stdio.h>
#include <string.h>

/* `name` is a string, or an object with the string as its content. */
static int32_t id_of_name(const cria_vocabulary_source *source, const json_t *name)
{
    const char *string =
        json_is_string(name) ? json_string_value(name) : cria_json_string_at(name, "content");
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
        const json_t *ids = cria_field(places[i], key);
        if (ids) return ids;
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

/* Those of a list of ids that the vocabulary has. `*out` has room for one more. */
static cria_status read_ids(cria_vocabulary_source *source, const char *key, int32_t **out,
                            size_t *count, cria_error *err)
{
    const json_t *list = configured_ids(source, key);
    const size_t length = json_is_array(list) ? json_array_size(list) : list != NULL;
    *count = 0;
    *out = cria_arena_alloc(&source->arena, length + 1, sizeof **out);
    if (!*out) return cria_fail_memory(err);
    for (size_t i = 0; i < length; i++) {
        if (!json_is_number(json_is_array(list) ? json_array_get(list, i) : list))
            return cria_fail(err, CRIA_BAD_MODEL,
                             "generation_config.json or config.json should give %s as token "
                             "ids, which are numbers; restore the model's own file",
                             key);
        const int32_t id = id_at(source, list, i);
        if (id >= 0) (*out)[(*count)++] = id;
    }
    return CRIA_OK;
}

/* `named` is the token that the files call EOS, and `eos` the one that closes a text. */
static cria_status put_end_tokens(cria_vocabulary_source *source, cria_gguf_writer *writer,
                                  int32_t named, int32_t eos, cria_error *err)
{
    /* llama.cpp reads no list, but stops on these two as well. */
    static const char *const further_keys[] = {"tokenizer.ggml.eot_token_id",
                                               "tokenizer.ggml.eom_token_id"};
    int32_t *ids;
    size_t count, n_further = 0;
    CRIA_TRY(read_ids(source, "eos_token_id", &ids, &count, err));
    if (named >= 0 && named != eos) ids[count++] = named;
    for (size_t i = 0; i < count && n_further < CRIA_COUNT(further_keys); i++)
        if (ids[i] != eos) put_id(writer, further_keys[n_further++], ids[i]);
    put_id(writer, "tokenizer.ggml.eos_token_id", eos);
    if (count)
        cria_gguf_put_array(writer, "tokenizer.ggml.eos_token_ids", CRIA_GGUF_I32, ids, count);
    return CRIA_OK;
}

/* What encoding puts around a text: an id, or -1. */
typedef struct frame {
    bool given;
    int32_t before, after;
} frame;

/* False unless the template is the text, with at most one token on each side. */
static bool read_template(const cria_vocabulary_source *source, const json_t *step, frame *out)
{
    const json_t *items = json_object_get(step, "single");
    int32_t *side = &out->before;
    out->given = true;
    for (size_t i = 0; i < json_array_size(items); i++) {
        const json_t *token = json_object_get(json_array_get(items, i), "SpecialToken");
        if (!token) {
            side = &out->after;
            continue;
        }
        const json_t *entry = json_object_get(json_object_get(step, "special_tokens"),
                                              cria_json_string_at(token, "id"));
        const json_t *ids = json_object_get(entry, "ids");
        if (*side >= 0 || json_array_size(ids) > 1) return false;
        *side = ids ? id_at(source, ids, 0) : id_of_name(source, json_object_get(token, "id"));
        if (*side < 0) return false;
    }
    return true;
}

static cria_status read_frame(const cria_vocabulary_source *source, const json_t *step, frame *out,
                              cria_error *err)
{
    const char *type = cria_json_string_at(step, "type");
    const json_t *steps = json_object_get(step, "processors");
    for (size_t i = 0; i < json_array_size(steps); i++)
        CRIA_TRY(read_frame(source, json_array_get(steps, i), out, err));
    if (!json_is_object(step) || steps || strcmp(type, "ByteLevel") == 0 ||
        (strcmp(type, "TemplateProcessing") == 0 && read_template(source, step, out)))
        return CRIA_OK;
    return cria_fail(
        err, CRIA_BAD_MODEL,
        "tokenizer.json has a %.64s post_processor that cria cannot reproduce: it adds at "
        "most one token before a text, and one after; use another model",
        type);
}

/* Without a frame, the settings decide. */
static cria_status read_setting(const cria_vocabulary_source *source, const char *key, int32_t id,
                                int32_t *out, cria_error *err)
{
    const json_t *value = cria_field(source->tokenizer_config, key);
    if (json_is_true(value)) *out = id;
    if (!value || json_is_boolean(value)) return CRIA_OK;
    return cria_fail(
        err, CRIA_BAD_MODEL,
        "tokenizer_config.json should give %s as true or false; restore the model's own file", key);
}

cria_status cria_vocabulary_put_roles(cria_vocabulary_source *source, cria_gguf_writer *writer,
                                      cria_error *err)
{
    const int32_t bos = find_role(source, "bos"), eos = find_role(source, "eos");
    frame added = {.before = -1, .after = -1};
    CRIA_TRY(read_frame(source, json_object_get(source->tokenizer, "post_processor"), &added, err));
    if (!added.given) {
        CRIA_TRY(read_setting(source, "add_bos_token", bos, &added.before, err));
        CRIA_TRY(read_setting(source, "add_eos_token", eos, &added.after, err));
    }
    source->add_bos = added.before >= 0;
    put_id(writer, "tokenizer.ggml.bos_token_id", source->add_bos ? added.before : bos);
    CRIA_TRY(put_end_tokens(source, writer, eos, added.after >= 0 ? added.after : eos, err));
    put_id(writer, "tokenizer.ggml.unknown_token_id", find_role(source, "unk"));
    put_id(writer, "tokenizer.ggml.padding_token_id", find_role(source, "pad"));
    cria_gguf_put_bool(writer, "tokenizer.ggml.add_bos_token", source->add_bos);
    cria_gguf_put_bool(writer, "tokenizer.ggml.add_eos_token", added.after >= 0);

    int32_t *ids;
    size_t count;
    CRIA_TRY(read_ids(source, "suppress_tokens", &ids, &count, err));
    if (count)
        cria_gguf_put_array(writer, "tokenizer.ggml.suppress_tokens", CRIA_GGUF_I32, ids, count);
    return CRIA_OK;
}
