/* Which of a repository's files make up the model that was asked for. */
#include <stdio.h>
#include <string.h>

#include "hub/internal.h"
#include "workshop/convert/convert.h"

static const char *const preferred_quants[] = {"Q4_K_M", "Q4_K_XL", "Q4_0", "Q8_0"};
/* What is published as GGUF beside a model: draft heads and models, adapters, a per-layer table. */
static const char *const sidecar_words[] = {
    "mtp",   "nextn", "dflash",  "dspark", "eagle",   "eagle3",
    "draft", "lora",  "adapter", "ple",    "vocoder", "assistant",
};
static const char *const checkpoint_files[] = {
    "added_tokens.json",
    "additional_chat_templates/rag.jinja",
    "additional_chat_templates/tool_use.jinja",
    "chat_template.jinja",
    "chat_template.json",
    "config.json",
    "generation_config.json",
    "hadamard_packing.json",
    "model.safetensors.index.json",
    "special_tokens_map.json",
    "tokenizer.json",
    "tokenizer.model",
    "tokenizer_config.json",
};
static const char *const pooling_files[] = {"modules.json", "1_Pooling/config.json"};

static const char *next_path(const json_t *listing, const char *path)
{
    json_t *object = (json_t *)listing;
    return json_object_iter_key(path ? json_object_iter_next(object, json_object_key_to_iter(path))
                                     : json_object_iter(object));
}

/* As a whole word, so that F16 is not found in BF16. One of `ends`, or nothing, must follow it. */
static bool has_word(const char *text, const char *word, const char *ends)
{
    for (const char *at = text; (at = strcasestr(at, word)); at++)
        if ((at == text || strchr("-._/", at[-1])) && strchr(ends, at[strlen(word)])) return true;
    return false;
}

/* A word that the user `asked` for, in the quant or the repository's name, is no warning. */
static bool has_sidecar_word(const char *text, const char *asked)
{
    for (size_t i = 0; i < CRIA_COUNT(sidecar_words); i++)
        if (has_word(text, sidecar_words[i], "-._/") &&
            !(asked && has_word(asked, sidecar_words[i], "-._/")))
            return true;
    return false;
}

/* A language model's only or first file, unless it is a sidecar. */
static bool is_gguf_model(const char *path)
{
    const char *name = cria_path_name(path);
    cria_gguf_split split;
    return cria_text_ends_with(cria_text_of(path), ".gguf") && !strcasestr(path, "mmproj") &&
           !cria_text_ends_with(cria_text_of(name), "imatrix.gguf") &&
           strncmp(name, "imatrix", 7) != 0 &&
           (!cria_gguf_split_parse(path, &split) || split.number == 1);
}

/* Converters put the word first when they write a sidecar. */
static bool begins_as_sidecar(const char *path, const char *asked)
{
    const char *name = cria_path_name(path);
    char first[16];
    snprintf(first, sizeof first, "%.*s", (int)strcspn(name, "-"), name);
    return has_sidecar_word(first, asked);
}

/* Fills `models`, and ends it with NULL. With `lenient`, a sidecar's word further on in a name is
 * taken for part of the model's own, as in a model that includes its MTP head. */
static void list_models(const char **models, const json_t *listing, const char *asked, bool lenient)
{
    for (const char *path = NULL; (path = next_path(listing, path));)
        if (is_gguf_model(path) &&
            !(lenient ? begins_as_sidecar(path, asked) : has_sidecar_word(path, asked)))
            *models++ = path;
    *models = NULL;
}

/* Q2_K is not found in Q2_K_L. The shortest name is the plainest: Q4_K_M rather than UD-Q4_K_M. */
static const char *find_quant(const char *const *models, const char *quant)
{
    const char *best = NULL;
    for (; *models; models++)
        if (has_word(*models, quant, "-./") && (!best || strlen(*models) < strlen(best)))
            best = *models;
    return best;
}

static const char *find_default(const char *const *models)
{
    for (size_t i = 0; i < CRIA_COUNT(preferred_quants); i++) {
        const char *path = find_quant(models, preferred_quants[i]);
        if (path) return path;
    }
    return models[0] && !models[1] ? models[0] : NULL;
}

static bool add_file(cria_file_choice *choice, const json_t *listing, const char *path)
{
    const bool found = cria_listing_find(listing, path, &choice->files[choice->count]);
    choice->count += found;
    return found;
}

static cria_status choose_parts(cria_file_choice *choice, const json_t *listing, const char *first,
                                cria_error *err)
{
    cria_gguf_split split;
    const int count = cria_gguf_split_parse(first, &split) ? split.count : 1;
    for (int number = 1; number <= count; number++) {
        const cria_path path =
            count > 1 ? cria_gguf_split_name(first, split, number) : cria_path_printf("%s", first);
        if (!add_file(choice, listing, path.text))
            return cria_fail(err, CRIA_BAD_MODEL,
                             "lacks %s, so its upload may be unfinished; try later, or choose "
                             "another quant",
                             path.text);
    }
    return CRIA_OK;
}

/* Mistral's repositories hold the same weights again as consolidated.safetensors. */
bool cria_is_checkpoint_weights(const char *path)
{
    return cria_text_ends_with(cria_text_of(path), ".safetensors") && !strchr(path, '/') &&
           !strstr(path, "consolidated");
}

static bool choose_checkpoint(cria_file_choice *choice, const json_t *listing, const char *quant)
{
    choice->type = quant ? cria_convert_type_named(quant) : NULL;
    if (!json_object_get(listing, "config.json")) return false;
    for (size_t i = 0; i < CRIA_COUNT(checkpoint_files); i++)
        add_file(choice, listing, checkpoint_files[i]);
    for (const char *path = NULL; (path = next_path(listing, path));)
        if (cria_is_checkpoint_weights(path))
            choice->is_checkpoint |= add_file(choice, listing, path);
    for (size_t i = 0; i < CRIA_COUNT(pooling_files); i++)
        choice->n_optional += add_file(choice, listing, pooling_files[i]);
    return choice->is_checkpoint;
}

/* The last word of a model's name, which by custom is its quant. */
static void add_quant_of(cria_buffer *out, const char *path)
{
    cria_gguf_split split;
    const char *end = cria_gguf_split_parse(path, &split) ? path + split.stem_size
                                                          : path + strlen(path) - strlen(".gguf");
    const char *start = end;
    while (start > path && !strchr("-./", start[-1])) start--;
    cria_buffer_printf(out, "%s%.*s", out->size ? ", " : "", (int)(end - start), start);
}

static cria_status refuse(const cria_file_choice *choice, const char *const *models,
                          const char *quant, cria_error *err)
{
    cria_buffer quants = {0};
    for (; *models; models++) add_quant_of(&quants, *models);
    if (quants.size && quant)
        cria_error_set(err, "has no %s; choose one of %s", quant, quants.data);
    else if (quants.size)
        cria_error_set(err, "has several quants; add a colon and one of %s", quants.data);
    else if (choice->is_checkpoint)
        cria_error_set(err,
                       "holds safetensors, which convert to f32, f16, bf16 or q8_0 but not to "
                       "%s; choose one of those, or a GGUF repository",
                       quant);
    else
        cria_error_set(err, "holds neither a GGUF model nor safetensors with a config.json; look "
                            "for a GGUF version of it on the hub");
    cria_buffer_free(&quants);
    return CRIA_BAD_INPUT;
}

cria_status cria_choose_files(cria_file_choice *out, const json_t *listing, bool whole,
                              cria_model_name name, cria_arena *arena, cria_error *err)
{
    const size_t room = json_object_size(listing) + 1;
    const char **models = cria_arena_alloc(arena, room, sizeof *models), *quant = name.quant;
    *out = (cria_file_choice){.files = cria_arena_alloc(arena, room, sizeof *out->files)};
    if (!models || !out->files) return cria_fail_memory(err);
    const bool only_gguf = !json_object_get(listing, "model.safetensors") &&
                           !json_object_get(listing, "model.safetensors.index.json");
    list_models(models, listing, quant, false);
    if (!*models && only_gguf)
        list_models(models, listing, quant, whole || has_sidecar_word(name.repository, NULL));
    if (!*models && only_gguf && whole) list_models(models, listing, name.repository, true);

    const char *gguf = quant ? find_quant(models, quant) : find_default(models);
    if (gguf) return choose_parts(out, listing, gguf, err);
    if (choose_checkpoint(out, listing, quant) && (!quant || out->type)) return CRIA_OK;
    return refuse(out, models, quant, err);
}
