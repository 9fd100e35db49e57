/* Refuses a model that we could not run, from its first bytes rather than after its last. Only what
 * a file says of itself counts here; whether it is damaged is for its checksum to tell. */
#include <string.h>

#include "arch/import/importer.h"
#include "base/limits.h"
#include "hub/internal.h"

static cria_status explain(cria_status status, const cria_pending_model *model, cria_error *err)
{
    if (status == CRIA_BAD_MODEL)
        cria_error_prefix(err, "%s was not downloaded: ", model->repository);
    return status;
}

static cria_status check_config(const cria_pending_model *model, json_t *tensors, cria_error *err)
{
    json_t *config;
    if (cria_json_load(&config, model->config, NULL) == CRIA_NO_MEMORY)
        return cria_fail_memory(err);
    const cria_status status =
        json_object_get(config, "model_type") ? cria_importer_check(config, tensors, err) : CRIA_OK;
    json_decref(config);
    return status;
}

cria_status cria_precheck_config(const cria_pending_model *model, cria_error *err)
{
    json_t *index = NULL;
    if (model->index && cria_json_load(&index, model->index, NULL) == CRIA_NO_MEMORY)
        return cria_fail_memory(err);
    const cria_status status = check_config(model, json_object_get(index, "weight_map"), err);
    json_decref(index);
    return explain(status, model, err);
}

/* Its header is a length, and so many bytes of JSON with a member for each tensor. */
static cria_status check_safetensors(bool *needs_more, const cria_pending_model *model,
                                     const cria_file *file, cria_error *err)
{
    uint64_t size = UINT64_MAX;
    if (file->size >= sizeof size) memcpy(&size, file->data, sizeof size);
    if (size > CRIA_MAX_SAFETENSORS_HEADER) return CRIA_OK;
    *needs_more = size > file->size - sizeof size;
    if (*needs_more) return CRIA_OK;
    json_t *header;
    const cria_text text = {(const char *)file->data + sizeof size, size};
    if (cria_json_decode(&header, text, 0, NULL) == CRIA_NO_MEMORY) return cria_fail_memory(err);
    json_object_del(header, "__metadata__");
    const cria_status status = check_config(model, header, err);
    json_decref(header);
    return status;
}

static cria_status check_gguf(bool *needs_more, cria_file file, const char *name, cria_error *err)
{
    file.path = (char *)name;
    cria_arena arena = {0};
    cria_gguf_start start;
    cria_status status = cria_gguf_peek(&start, &file, &arena, err);
    if (status == CRIA_OK && start.architecture) status = cria_arch_check(start.architecture, err);
    *needs_more = start.needs_more;
    cria_arena_free(&arena);
    return status;
}

cria_status cria_precheck_header(bool *needs_more, const cria_pending_model *model,
                                 const char *name, const char *partial, cria_error *err)
{
    *needs_more = false;
    if (model->config && strcmp(name, "model.safetensors") != 0) return CRIA_OK;
    cria_file file;
    CRIA_TRY(cria_file_open(&file, partial, err));
    const cria_status status = model->config ? check_safetensors(needs_more, model, &file, err)
                                             : check_gguf(needs_more, file, name, err);
    cria_file_close(&file);
    return explain(status, model, err);
}
