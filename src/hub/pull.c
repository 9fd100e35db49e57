/* Brings one model of a repository into the cache. New files gather under .cria/, and take their
 * places only once all are there and checked, so a failed update leaves the old model usable. */
#include <stdlib.h>
#include <string.h>

#include "hub/internal.h"

enum { INDEX_VERSION = 1 };

typedef struct pull {
    const cria_hub *hub;
    cria_hub_mode mode;
    cria_arena arena;
    cria_model_name name;
    cria_path folder, staging, index_path;
    json_t *listing; /* What the hub offered when we last asked. */
    json_t *held;    /* What the folder holds, as a listing. */
    cria_file_choice choice;
    const char *snapshot; /* Set if the choice is in that folder of another cache, not in ours. */
    cria_http *http;
    cria_lock lock;
} pull;

/* A chosen file that has to be fetched. */
typedef struct transfer {
    const cria_hub_file *file;
    const char *partial;
    const char *copy; /* In another cache. If there is one, ours becomes a link to it. */
} transfer;

/* The length of the owner's or repository's name at the start of `text`; 0 if there is none. */
static size_t name_length(const char *text)
{
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.";
    return *text == '.' ? 0 : strspn(text, allowed);
}

static cria_status parse_name(pull *p, const char *name, cria_error *err)
{
    static const char *const sites[] = {"https://", "huggingface.co/", "hf.co/"};
    const char *start = name;
    for (size_t i = 0; i < CRIA_COUNT(sites); i++)
        if (strncmp(start, sites[i], strlen(sites[i])) == 0) start += strlen(sites[i]);

    const size_t owner = name_length(start);
    const size_t rest = owner && start[owner] == '/' ? name_length(start + owner + 1) : 0;
    const char *end = rest ? start + owner + 1 + rest : NULL;
    if (!end || (*end && (*end != ':' || !end[1])))
        return cria_fail(err, CRIA_BAD_INPUT,
                         "\"%s\" is not a repository's name; write OWNER/NAME or OWNER/NAME:QUANT",
                         name);
    p->name.quant = *end && strcmp(end, ":latest") != 0 ? end + 1 : NULL;
    p->name.repository = cria_arena_strndup(&p->arena, start, (size_t)(end - start));
    if (!p->name.repository) return cria_fail_memory(err);
    p->folder = cria_path_printf("%s/hub/%s", p->hub->cache, p->name.repository);
    p->staging = cria_path_printf("%s/.cria", p->folder.text);
    p->index_path = cria_path_printf("%s/index.json", p->staging.text);
    return CRIA_OK;
}

/* An index that is missing, damaged or of another version counts as an empty one. */
static cria_status load_index(pull *p, cria_error *err)
{
    json_t *index;
    cria_json_load(&index, p->index_path.text, NULL);
    json_t *listing = json_object_get(index, "listing"), *held = json_object_get(index, "held");
    const bool usable = json_integer_value(json_object_get(index, "version")) == INDEX_VERSION &&
                        json_is_object(listing) && json_is_object(held);
    json_decref(p->listing);
    json_decref(p->held);
    p->listing = usable ? json_incref(listing) : json_object();
    p->held = usable ? json_incref(held) : json_object();
    json_decref(index);
    return p->listing && p->held ? CRIA_OK : cria_fail_memory(err);
}

static cria_status save_index(const pull *p, cria_error *err)
{
    json_t *index = json_pack("{s:i,s:O,s:O}", "version", INDEX_VERSION, "listing", p->listing,
                              "held", p->held);
    char *text = json_dumps(index, JSON_INDENT(1));
    const cria_status status =
        text ? cria_write_file(p->index_path.text, text, strlen(text), err) : cria_fail_memory(err);
    free(text);
    json_decref(index);
    return status;
}

static cria_path local_path(const pull *p, const char *path)
{
    return cria_path_printf("%s/%s", p->folder.text, path);
}

static bool holds(const pull *p, const char *path, cria_hub_file *held)
{
    const cria_path_info info = cria_path_inspect(local_path(p, path).text);
    return info.exists && cria_listing_find(p->held, path, held) && held->size == info.size;
}

static bool holds_choice_from(pull *p, const json_t *listing, bool with_optional)
{
    cria_hub_file held;
    if (cria_choose_files(&p->choice, listing, listing == p->listing, p->name, &p->arena, NULL) !=
        CRIA_OK)
        return false;
    for (size_t i = 0; i < p->choice.count - (with_optional ? 0 : p->choice.n_optional); i++)
        if (!holds(p, p->choice.files[i].path, &held)) return false;
    return true;
}

/* Sets `current` if the folder has this very file. Hashes it only if the index cannot vouch. */
static cria_status check_current(pull *p, const cria_hub_file *file, bool *current, cria_error *err)
{
    const cria_path local = local_path(p, file->path);
    const cria_path_info info = cria_path_inspect(local.text);
    cria_hub_file held;
    *current = info.exists && info.size == file->size;
    if (!*current) return CRIA_OK;
    if (p->mode == CRIA_HUB_VERIFY || !holds(p, file->path, &held))
        return cria_checksum_matches(current, p->hub, file, local.text, err);
    *current = strcmp(held.checksum, file->checksum) == 0;
    return CRIA_OK;
}

static cria_status plan_transfers(pull *p, transfer *transfers, size_t *count, cria_error *err)
{
    double needed = 0;
    for (size_t i = 0; i < p->choice.count; i++) {
        const cria_hub_file *file = &p->choice.files[i];
        if (!*file->checksum)
            return cria_fail(err, CRIA_IO,
                             "the hub withholds the checksum of %s, as it does for a gated model; "
                             "accept the terms on the page of %s, and set HF_TOKEN",
                             file->path, p->name.repository);
        bool current;
        CRIA_TRY(check_current(p, file, &current, err));
        if (current) continue;
        transfer t = {file, cria_arena_printf(&p->arena, "%s/%s-%zu.part", p->staging.text,
                                              file->checksum, i)};
        if (!t.partial) return cria_fail_memory(err);
        CRIA_TRY(cria_snapshot_find(&t.copy, p->hub, p->name.repository, file, &p->arena, err));
        transfers[(*count)++] = t;
        if (!t.copy) needed += (double)file->size - (double)cria_path_inspect(t.partial).size;
    }
    const double available = (double)cria_free_space(p->staging.text);
    if (needed <= available) return CRIA_OK;
    return cria_fail(err, CRIA_IO,
                     "%s needs %.0f MiB, but %s has %.0f MiB free; free some space, or move the "
                     "cache with XDG_CACHE_HOME",
                     p->name.repository, needed / (1 << 20), p->hub->cache, available / (1 << 20));
}

/* A checkpoint is read by its folder, so a shard or template that the hub dropped must go too. */
static void remove_dropped_files(pull *p)
{
    const char *path;
    json_t *entry;
    void *next;
    json_object_foreach_safe(p->held, next, path, entry)
    {
        cria_hub_file held;
        if (json_object_get(p->listing, path) || strstr(path, ".gguf")) continue;
        if (holds(p, path, &held)) cria_file_remove(local_path(p, path).text);
        json_object_del(p->held, path);
    }
}

/* The index disowns files while they are replaced, so a crash cannot pass off a mixture. */
static cria_status install(pull *p, const transfer *transfers, size_t count, cria_error *err)
{
    for (size_t i = 0; i < count; i++) json_object_del(p->held, transfers[i].file->path);
    if (count) CRIA_TRY(save_index(p, err));
    for (const transfer *t = transfers; t < transfers + count; t++) {
        const cria_path local = local_path(p, t->file->path);
        CRIA_TRY(t->copy ? cria_file_link(t->copy, local.text, err)
                         : cria_file_move(t->partial, local.text, err));
        cria_file_remove(t->partial);
    }
    if (p->choice.is_checkpoint) remove_dropped_files(p);
    for (size_t i = 0; i < p->choice.count; i++) {
        const char *path = p->choice.files[i].path;
        if (json_object_set(p->held, path, json_object_get(p->listing, path)) != 0)
            return cria_fail_memory(err);
    }
    return save_index(p, err);
}

/* Where a file of the checkpoint lies until it is installed. */
static cria_path path_before_install(const pull *p, const transfer *transfers, size_t count,
                                     const char *path)
{
    for (const transfer *t = transfers; t < transfers + count; t++)
        if (strcmp(t->file->path, path) == 0)
            return cria_path_printf("%s", t->copy ? t->copy : t->partial);
    return local_path(p, path);
}

/* A checkpoint's small files come before its weights, and may show that those are of no use. */
static cria_status fetch(pull *p, const transfer *transfers, size_t count, cria_error *err)
{
    static const char index[] = "model.safetensors.index.json";
    const cria_path config_path = path_before_install(p, transfers, count, "config.json");
    const cria_path index_path = path_before_install(p, transfers, count, index);
    bool unchecked = p->choice.is_checkpoint;
    const cria_pending_model model = {p->name.repository, unchecked ? config_path.text : NULL,
                                      json_object_get(p->listing, index) ? index_path.text : NULL};
    for (const transfer *t = transfers; t < transfers + count; t++) {
        if (t->copy) continue;
        if (unchecked && cria_is_checkpoint_weights(t->file->path)) {
            CRIA_TRY(cria_precheck_config(&model, err));
            unchecked = false;
        }
        CRIA_TRY(cria_download(p->http, p->hub, &model, t->file, t->partial, err));
    }
    return CRIA_OK;
}

static cria_status download_choice(pull *p, cria_error *err)
{
    p->snapshot = NULL;
    const cria_status status =
        cria_choose_files(&p->choice, p->listing, true, p->name, &p->arena, err);
    if (status != CRIA_OK) {
        cria_error_prefix(err, "%s ", p->name.repository);
        return status;
    }
    size_t count = 0;
    transfer *transfers = cria_arena_alloc(&p->arena, p->choice.count, sizeof *transfers);
    if (!transfers) return cria_fail_memory(err);
    CRIA_TRY(plan_transfers(p, transfers, &count, err));
    CRIA_TRY(fetch(p, transfers, count, err));
    return install(p, transfers, count, err);
}

/* What serves without the hub. Another quant that is here beats the preferred one that is not. */
static cria_status find_fallback(pull *p, bool *found, cria_error *err)
{
    *found = holds_choice_from(p, p->listing, false) ||
             (holds_choice_from(p, p->held, false) && !p->choice.is_checkpoint);
    if (*found) return CRIA_OK;
    CRIA_TRY(cria_snapshot_choose(&p->snapshot, &p->choice, p->hub, p->name, &p->arena, err));
    *found = p->snapshot;
    return CRIA_OK;
}

/* Takes over the listing. */
static cria_status download_listed(pull *p, json_t *listing, cria_error *err)
{
    /* Whoever held the lock may have fetched some files for us. */
    cria_status status = cria_hub_lock(p->hub, &p->lock, p->staging.text, err);
    if (status == CRIA_OK) status = load_index(p, err);
    json_decref(p->listing);
    p->listing = listing;
    return status == CRIA_OK ? download_choice(p, err) : status;
}

static cria_status update(pull *p, cria_error *err)
{
    bool has_fallback = false;
    if (p->mode != CRIA_HUB_VERIFY) CRIA_TRY(find_fallback(p, &has_fallback, err));
    if (p->hub->offline && has_fallback) return CRIA_OK;
    if (p->hub->offline)
        return cria_fail(
            err, CRIA_IO, "%s %s, and HF_HUB_OFFLINE forbids that; unset it", p->name.repository,
            p->mode == CRIA_HUB_VERIFY ? "is verified against the hub" : "has to be downloaded");
    /* Only the hub knows which quant is the default, and whether a checkpoint has further files. */
    const bool reuses_snapshot = p->mode == CRIA_HUB_REUSE && p->snapshot;
    if (reuses_snapshot && p->name.quant && !p->choice.is_checkpoint) return CRIA_OK;

    json_t *listing;
    cria_error problem;
    CRIA_TRY(cria_http_open(&p->http, p->hub, err));
    cria_status status =
        cria_listing_fetch(&listing, p->http, p->hub, p->name.repository, has_fallback, &problem);
    if (status == CRIA_OK) {
        status = download_listed(p, listing, &problem);
        if (status == CRIA_OK) return CRIA_OK;
        has_fallback = false;
        if (reuses_snapshot) CRIA_TRY(find_fallback(p, &has_fallback, err));
    }
    if (!has_fallback) return cria_fail(err, status, "%s", problem.message);
    cria_error_prefix(&problem, "using the cached copy: ");
    p->hub->notice(p->hub->user, problem.message);
    return CRIA_OK;
}

static cria_status run(pull *p, const char *name, cria_buffer *path, cria_error *err)
{
    CRIA_TRY(parse_name(p, name, err));
    CRIA_TRY(load_index(p, err));
    if (p->mode != CRIA_HUB_REUSE || !holds_choice_from(p, p->listing, true))
        CRIA_TRY(update(p, err));

    const cria_file_choice *choice = &p->choice;
    const char *folder = p->snapshot ? p->snapshot : p->folder.text;
    if (choice->type) return cria_hub_convert(p->hub, folder, choice->type, path, err);
    cria_buffer_add_string(path, folder);
    if (!choice->is_checkpoint) cria_buffer_printf(path, "/%s", choice->files[0].path);
    return path->failed ? cria_fail_memory(err) : CRIA_OK;
}

cria_status cria_hub_pull(const cria_hub *hub, const char *name, cria_hub_mode mode,
                          cria_buffer *path, cria_error *err)
{
    pull p = {.hub = hub, .mode = mode};
    const cria_status status = run(&p, name, path, err);
    cria_lock_release(&p.lock);
    cria_http_close(p.http);
    json_decref(p.listing);
    json_decref(p.held);
    cria_arena_free(&p.arena);
    return status;
}
