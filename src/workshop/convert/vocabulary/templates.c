/* Finds a folder's chat templates. As in transformers, a .jinja file outranks the JSON files. */
#include "base/folder.h"
#include "base/utf8.h"
#include "workshop/convert/vocabulary/source.h"

#include <stdio.h>
#include <string.h>

/* `setting` is one template, or a list of {name, template}. `templates` maps names to texts. */
static cria_status add_setting(json_t *templates, json_t *setting, cria_error *err)
{
    if (!setting || json_is_null(setting)) return CRIA_OK;
    const bool listed = json_is_array(setting);
    for (size_t i = 0; i < (listed ? json_array_size(setting) : 1); i++) {
        const json_t *entry = json_array_get(setting, i);
        json_t *text = listed ? json_object_get(entry, "template") : setting;
        const char *name = listed ? cria_json_string_at(entry, "name") : "default";
        if (!*name || !json_is_string(text))
            return cria_fail(err, CRIA_BAD_MODEL,
                             "chat_template should be a string, or a list of objects with a name "
                             "and a template; restore the model's own tokenizer_config.json");
        if (json_object_set(templates, name, text) != 0) return cria_fail_memory(err);
    }
    return CRIA_OK;
}

static cria_status add_file(cria_vocabulary_source *source, json_t *templates, const char *name,
                            const char *file, cria_error *err)
{
    const cria_path path = cria_path_printf("%s/%s", source->folder, file);
    if (cria_path_is_absent(path.text)) return CRIA_OK;
    cria_buffer text = {0};
    cria_status status = cria_read_text(&text, path.text, err);
    if (status == CRIA_OK) status = cria_utf8_check(cria_buffer_text(&text), path.text, err);
    if (status == CRIA_BAD_INPUT) status = CRIA_BAD_MODEL;
    if (status == CRIA_OK && text.size &&
        json_object_set_new(templates, name, json_stringn(text.data, text.size)) != 0)
        status = cria_fail_memory(err);
    cria_buffer_free(&text);
    return status;
}

static cria_status collect(cria_vocabulary_source *source, json_t *templates, cria_error *err)
{
    json_t *processor;
    CRIA_TRY(cria_folder_optional(&processor, source->folder, "chat_template.json", err));
    const cria_status status =
        add_setting(templates, json_object_get(processor, "chat_template"), err);
    json_decref(processor);
    CRIA_TRY(status);
    CRIA_TRY(
        add_setting(templates, json_object_get(source->tokenizer_config, "chat_template"), err));

    CRIA_TRY(add_file(source, templates, "default", "chat_template.jinja", err));
    CRIA_TRY(add_file(source, templates, "rag", "additional_chat_templates/rag.jinja", err));
    return add_file(source, templates, "tool_use", "additional_chat_templates/tool_use.jinja", err);
}

static cria_status put(cria_vocabulary_source *source, json_t *templates, cria_gguf_writer *writer,
                       cria_error *err)
{
    cria_text *names =
        cria_arena_alloc(&source->arena, json_object_size(templates) + 1, sizeof *names);
    if (!names) return cria_fail_memory(err);
    size_t count = 0;
    const char *name;
    json_t *text;
    json_object_foreach(templates, name, text)
    {
        char key[128] = "tokenizer.chat_template";
        if (strcmp(name, "default") != 0) {
            snprintf(key, sizeof key, "tokenizer.chat_template.%s", name);
            names[count++] = cria_text_of(name);
        }
        cria_gguf_put_string(writer, key, json_string_value(text));
    }
    if (count)
        cria_gguf_put_array(writer, "tokenizer.chat_templates", CRIA_GGUF_STRING, names, count);
    return CRIA_OK;
}

cria_status cria_vocabulary_put_templates(cria_vocabulary_source *source, cria_gguf_writer *writer,
                                          cria_error *err)
{
    json_t *templates = json_object();
    if (!templates) return cria_fail_memory(err);
    cria_status status = collect(source, templates, err);
    if (status == CRIA_OK) status = put(source, templates, writer, err);
    json_decref(templates);
    return status;
}
