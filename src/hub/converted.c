/* Keeps one GGUF for each checkpoint folder and type, beside a note of what it was made from. Each
 * release converts anew, as it may read the folder better than the last. */
#include <inttypes.h>
#include <string.h>
#include <xxhash.h>

#include "format/folder.h"
#include "hub/internal.h"
#include "workshop/convert/convert.h"

/* Raise this when the same folder should convert to something else within one release. */
enum { CONVERSION_VERSION = 2, BLOCK = 1 << 16 };

typedef struct conversion {
    const cria_hub *hub;
    cria_arena arena;
    cria_path source;        /* The folder's real path. */
    cria_buffer description; /* Of its files. */
    cria_path folder, output, fresh, note;
    cria_lock lock;
} conversion;

/* Every file that a conversion may read. */
static cria_status describe_files(conversion *c, const char *folder, bool is_top, cria_error *err)
{
    const char **names;
    size_t count;
    CRIA_TRY(cria_list_folder(folder, &c->arena, &names, &count, err));
    for (const char **name = names; name < names + count; name++) {
        const cria_path path = cria_path_printf("%s/%s", folder, *name);
        const cria_path_info info = cria_path_inspect(path.text);
        const cria_text file = cria_text_of(*name);
        if (cria_text_ends_with(file, ".safetensors") || cria_text_ends_with(file, ".json") ||
            cria_text_ends_with(file, ".jinja") || cria_text_ends_with(file, ".model"))
            cria_buffer_printf(&c->description, "%s %" PRIu64 " %" PRId64 "\n", *name, info.size,
                               info.changed);
        else if (is_top && info.is_folder &&
                 (strstr(*name, "_Pooling") || strcmp(*name, "additional_chat_templates") == 0))
            CRIA_TRY(describe_files(c, path.text, false, err));
    }
    return c->description.failed ? cria_fail_memory(err) : CRIA_OK;
}

static cria_status refuse_folder(conversion *c, const char *folder, cria_error *err)
{
    const char **names;
    size_t count;
    CRIA_TRY(cria_list_folder(folder, &c->arena, &names, &count, err));
    for (const char **name = names; name < names + count; name++)
        if (cria_text_ends_with(cria_text_of(*name), ".gguf"))
            return cria_fail(err, CRIA_BAD_MODEL, "%s is a folder; name a file in it, such as %s",
                             folder, *name);
    return cria_fail(err, CRIA_BAD_MODEL,
                     "%s is a folder without a config.json; name a .gguf file, or the folder of a "
                     "Hugging Face checkpoint",
                     folder);
}

static void name_files(conversion *c, const cria_type_info *type)
{
    const char *source = c->source.text;
    c->folder =
        cria_path_printf("%s/converted/%016" PRIx64 "-%s", c->hub->cache,
                         (uint64_t)XXH3_64bits(source, strlen(source)), type ? type->name : "auto");
    c->output = cria_path_printf("%s/%.200s.gguf", c->folder.text, cria_path_name(source));
    c->note = cria_path_printf("%s/source.txt", c->folder.text);
    c->fresh = cria_path_printf("%s/fresh", c->folder.text);
}

static bool is_current(const conversion *c)
{
    cria_buffer note = {0};
    const bool current = cria_read_text(&note, c->note.text, NULL) == CRIA_OK &&
                         strcmp(note.data, c->description.data) == 0 &&
                         cria_path_inspect(c->output.text).exists;
    cria_buffer_free(&note);
    return current;
}

static void report(void *user, uint64_t done, uint64_t total)
{
    const conversion *c = user;
    c->hub->progress(c->hub->user, "converting", cria_path_name(c->source.text), done, total);
}

static bool same_bytes(const char *path, const char *other_path)
{
    cria_file file = {0}, other = {0};
    char block[2 * BLOCK];
    bool same = cria_file_open(&file, path, NULL) == CRIA_OK &&
                cria_file_open(&other, other_path, NULL) == CRIA_OK && file.size == other.size;
    for (uint64_t at = 0; same && at < file.size; at += BLOCK) {
        const size_t size = CRIA_MIN(file.size - at, BLOCK);
        same = cria_file_read(&file, at, block, size, NULL) == CRIA_OK &&
               cria_file_read(&other, at, block + BLOCK, size, NULL) == CRIA_OK &&
               memcmp(block, block + BLOCK, size) == 0;
    }
    cria_file_close(&file);
    cria_file_close(&other);
    return same;
}

static cria_status refresh(conversion *c, const char *folder, const cria_type_info *type,
                           cria_error *err)
{
    if (!cria_path_resolve(&c->source, folder))
        return cria_fail_errno(err, "cannot find %s", folder);
    if (cria_folder_lacks(folder, "config.json")) return refuse_folder(c, folder, err);
    cria_buffer_printf(&c->description, "cria " CRIA_VERSION_STRING " conversion %d\n%s\n",
                       CONVERSION_VERSION, c->source.text);
    CRIA_TRY(describe_files(c, folder, true, err));
    name_files(c, type);
    if (is_current(c)) return CRIA_OK;
    CRIA_TRY(cria_hub_lock(c->hub, &c->lock, c->folder.text, err));
    if (is_current(c)) return CRIA_OK;

    cria_file_remove(c->note.text);
    cria_file_remove(c->fresh.text);
    const cria_conversion work = {
        .folder = folder, .output = c->fresh.text, .type = type, .progress = report, .user = c};
    CRIA_TRY(cria_convert(&work, err));
    /* The disk cache and saved prompts belong to the very file, so an equal one must stay. */
    if (same_bytes(c->fresh.text, c->output.text)) cria_file_remove(c->fresh.text);
    else CRIA_TRY(cria_file_move(c->fresh.text, c->output.text, err));
    return cria_write_file(c->note.text, c->description.data, c->description.size, err);
}

cria_status cria_hub_convert(const cria_hub *hub, const char *folder, const cria_type_info *type,
                             cria_buffer *path, cria_error *err)
{
    conversion c = {.hub = hub};
    cria_status status = refresh(&c, folder, type, err);
    if (status == CRIA_OK) cria_buffer_add_string(path, c.output.text);
    if (path->failed) status = cria_fail_memory(err);
    cria_lock_release(&c.lock);
    cria_buffer_free(&c.description);
    cria_arena_free(&c.arena);
    return status;
}
