/* Finds what other programs have downloaded. Their caches keep a repository in models--OWNER--NAME,
 * where refs/main names a commit, snapshots/COMMIT/ holds files under their own names, and those
 * are usually links to blobs/CHECKSUM. */
#include <string.h>

#include "format/folder.h"
#include "hub/internal.h"

enum { DEEPEST_FOLDER = 8 };

static cria_path repository_folder(const char *cache, const char *repository)
{
    const int owner = (int)strcspn(repository, "/");
    return cria_path_printf("%s/models--%.*s--%s", cache, owner, repository,
                            repository + owner + 1);
}

/* A folder that is absent, or is another user's, holds nothing for us. */
static cria_status list_names(const char *folder, cria_arena *arena, const char ***names,
                              size_t *count, cria_error *err)
{
    *count = 0;
    if (cria_list_folder(folder, arena, names, count, NULL) == CRIA_NO_MEMORY)
        return cria_fail_memory(err);
    return CRIA_OK;
}

/* Paths are listed without their first `skip` bytes. */
static cria_status list_files(json_t *listing, const char *folder, size_t skip, int depth,
                              cria_arena *arena, cria_error *err)
{
    const char **names;
    size_t count;
    CRIA_TRY(list_names(folder, arena, &names, &count, err));
    for (size_t i = 0; i < count; i++) {
        const cria_path path = cria_path_printf("%s/%s", folder, names[i]);
        const cria_path_info info = cria_path_inspect(path.text);
        if (info.is_folder && depth < DEEPEST_FOLDER)
            CRIA_TRY(list_files(listing, path.text, skip, depth + 1, arena, err));
        else if (info.exists)
            CRIA_TRY(
                cria_listing_add(listing, (cria_hub_file){path.text + skip, "", info.size}, err));
    }
    return CRIA_OK;
}

static bool has_every_shard(const json_t *listing, const char *folder)
{
    if (json_object_get(listing, "model.safetensors")) return true;
    json_t *index, *shard;
    const char *tensor;
    bool whole = cria_folder_json(&index, folder, "model.safetensors.index.json", NULL) == CRIA_OK;
    json_object_foreach(json_object_get(index, "weight_map"), tensor, shard) whole =
        whole && json_object_get(listing, json_string_value(shard));
    json_decref(index);
    return whole;
}

/* Leaves `folder` alone if the snapshot lacks any of the model. */
static cria_status choose_in(const char **folder, cria_file_choice *out, json_t *listing,
                             const char *snapshot, cria_model_name name, cria_arena *arena,
                             cria_error *err)
{
    if (!listing || !snapshot) return cria_fail_memory(err);
    CRIA_TRY(list_files(listing, snapshot, strlen(snapshot) + 1, 0, arena, err));
    if (cria_choose_files(out, listing, false, name, arena, NULL) != CRIA_OK ||
        (out->is_checkpoint && !has_every_shard(listing, snapshot)))
        return CRIA_OK;
    const char *first = out->files[0].path;
    out->files[0] = (cria_hub_file){.path = cria_arena_strndup(arena, first, strlen(first))};
    out->count = 1;
    *folder = snapshot;
    return out->files[0].path ? CRIA_OK : cria_fail_memory(err);
}

cria_status cria_snapshot_choose(const char **folder, cria_file_choice *out, const cria_hub *hub,
                                 cria_model_name name, cria_arena *arena, cria_error *err)
{
    *folder = NULL;
    for (const char *const *cache = hub->other_caches; *cache && !*folder; cache++) {
        const cria_path root = repository_folder(*cache, name.repository);
        cria_file branch;
        if (cria_folder_open(&branch, root.text, "refs/main", NULL) != CRIA_OK) continue;
        char commit[65] = "";
        cria_file_read(&branch, 0, commit, CRIA_MIN(branch.size, sizeof commit - 1), NULL);
        cria_file_close(&branch);
        const int digits = (int)strspn(commit, "0123456789abcdef");
        if (!digits) continue;

        const char *snapshot =
            cria_arena_printf(arena, "%s/snapshots/%.*s", root.text, digits, commit);
        json_t *listing = json_object();
        const cria_status status = choose_in(folder, out, listing, snapshot, name, arena, err);
        json_decref(listing);
        CRIA_TRY(status);
    }
    return CRIA_OK;
}

/* Sets `found` if `path` is a true copy of the file. */
static cria_status try_copy(const char **found, const char *path, const cria_hub *hub,
                            const cria_hub_file *file, cria_error *err)
{
    if (!path) return cria_fail_memory(err);
    bool matches = false;
    if (cria_path_inspect(path).size == file->size)
        cria_checksum_matches(&matches, hub, file, path, NULL);
    if (matches) *found = path;
    return CRIA_OK;
}

static cria_status find_in(const char **found, const char *root, const cria_hub *hub,
                           const cria_hub_file *file, cria_arena *arena, cria_error *err)
{
    const char *blob = cria_arena_printf(arena, "%s/blobs/%s", root, file->checksum);
    if (!blob || cria_path_inspect(blob).exists) return try_copy(found, blob, hub, file, err);

    /* Where there are no symbolic links, the snapshots hold the files themselves. */
    const char **commits;
    size_t count;
    CRIA_TRY(list_names(cria_path_printf("%s/snapshots", root).text, arena, &commits, &count, err));
    for (size_t i = 0; i < count && !*found; i++) {
        const char *path =
            cria_arena_printf(arena, "%s/snapshots/%s/%s", root, commits[i], file->path);
        CRIA_TRY(try_copy(found, path, hub, file, err));
    }
    return CRIA_OK;
}

cria_status cria_snapshot_find(const char **path, const cria_hub *hub, const char *repository,
                               const cria_hub_file *file, cria_arena *arena, cria_error *err)
{
    *path = NULL;
    for (const char *const *cache = hub->other_caches; *cache && !*path; cache++) {
        cria_path root;
        if (cria_path_resolve(&root, repository_folder(*cache, repository).text))
            CRIA_TRY(find_in(path, root.text, hub, file, arena, err));
    }
    return CRIA_OK;
}
