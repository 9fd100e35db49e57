/* Refuses a model that we could not run, from its first bytes rather than after its last. Only what
 * a file says of itself counts here; whether it is damaged is for its checksum to tell. */
#include "arch/importer.h"
#include "hub/internal.h"

static cria_status explain(cria_status status, const char *repository, cria_error *err)
{
    if (status == CRIA_BAD_MODEL) cria_error_prefix(err, "%s was not downloaded: ", repository);
    return status;
}

cria_status cria_vet_config(const char *path, const char *repository, cria_error *err)
{
    json_t *config;
    if (cria_json_load(&config, path, NULL) == CRIA_NO_MEMORY) return cria_fail_memory(err);
    const cria_status status =
        json_object_get(config, "model_type") ? cria_importer_check(config, NULL, err) : CRIA_OK;
    json_decref(config);
    return explain(status, repository, err);
}

cria_status cria_vet_gguf(bool *needs_more, const char *partial, const char *repository,
                          const char *name, cria_error *err)
{
    cria_file file;
    CRIA_TRY(cria_file_open(&file, partial, err));
    cria_file named = file;
    named.path = (char *)name;
    cria_arena arena = {0};
    cria_gguf_start start;
    cria_status status = cria_gguf_peek(&start, &named, &arena, err);
    if (status == CRIA_OK && start.architecture) status = cria_arch_check(start.architecture, err);
    *needs_more = start.needs_more;
    cria_arena_free(&arena);
    cria_file_close(&file);
    return explain(status, repository, err);
}
