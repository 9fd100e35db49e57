#include "backend/openvino/api.h"

#include <errno.h>
#include <string.h>

#include "base/file.h"
#include "base/macros.h"
#include "base/os/library.h"
#include "base/os/system.h"
#include "base/os/thread.h"

#define INSTALL "run `pip install -U --no-deps --target DIR openvino`, and give --openvino-dir DIR"

/* The library's name ends in its release: 2651 is 2026.5.1. Before 2025.1, OV_BYTES is another. */
enum { FIRST_RELEASE = 2200, OLDEST_USABLE = 2510, LAST_SOUGHT = 3999 };

enum { LONGEST_LINE = 200, LONGEST_REASON = 300 }; /* The rest of a message needs room too. */

static struct {
    cria_mutex lock;
    cria_ov_api api;
    cria_path_info folder;
    _Atomic int process; /* That has loaded it. A child may find the lock held for ever. */
} loaded;

/* OpenVINO gives a line for each source file that an exception has passed, and the cause last. A
 * check that has failed is of interest only if nothing explains it. */
static cria_error find_reason(const char *text)
{
    cria_error reason = {""}, check = {"OpenVINO gives no reason"};
    for (size_t size; text && *text; text += size + (text[size] != 0)) {
        size = strcspn(text, "\n");
        if (!size || strncmp(text, "Exception from ", strlen("Exception from ")) == 0) continue;
        cria_error *to = strncmp(text, "Check '", strlen("Check '")) ? &reason : &check;
        const size_t shown = CRIA_MIN(size - !!strchr(".:", text[size - 1]), LONGEST_LINE);
        if (to == &check || strlen(to->message) + shown > LONGEST_REASON) *to = (cria_error){""};
        cria_error_add(to, "%.*s", (int)shown, text);
    }
    return *reason.message ? reason : check;
}

cria_status cria_ov_fail(const cria_ov_api *api, const char *what, cria_error *err)
{
    const char *text = api->explain();
    cria_error_set(err, "%s: %s", what, find_reason(text).message);
    api->free_text(text);
    return CRIA_IO;
}

/* Intel's wheel has no name without the release, and a loader cannot be asked for its list. So each
 * is tried, the newest first. The places in a folder are those of the wheel and of an archive. */
static cria_status find_library(cria_library *out, int *release, const char *folder,
                                cria_error *err)
{
    static const char *const places[] = {"", "libs/", "openvino/libs/", "lib/",
                                         "runtime/lib/intel64/"};
    if (folder && !cria_path_inspect(folder).is_folder)
        return cria_fail(
            err, CRIA_IO,
            "--openvino-dir \"%s\" is not a folder; give the one that has libopenvino_c", folder);
    for (size_t i = 0; i < (folder ? CRIA_COUNT(places) : 1); i++) {
        const cria_path place = cria_path_printf("%s/%s", folder ? folder : "", places[i]);
        if (!cria_path_inspect(place.text).is_folder) continue;
        for (*release = LAST_SOUGHT; *release >= FIRST_RELEASE; --*release) {
            const char *why =
                cria_library_open_in(out, folder ? place.text : "", "openvino_c", *release);
            if (!why) return CRIA_OK;
            if (!strstr(why, out->file) || !strstr(why, strerror(ENOENT)))
                return cria_fail(err, CRIA_IO, "cannot load OpenVINO: %s; " INSTALL, why);
        }
    }
    if (!folder) return cria_fail(err, CRIA_BAD_INPUT, "OpenVINO is not installed; " INSTALL);
    return cria_fail(err, CRIA_IO, "there is no libopenvino_c in %s; " INSTALL, folder);
}

static cria_status find_calls(cria_ov_api *api, const cria_library *library, cria_error *err)
{
#define ROW(result, name, symbol, ...) {"ov_" #symbol, &api->name},
    const struct {
        const char *symbol;
        void *call;
    } rows[] = {OV_CALLS(ROW)};
    for (size_t i = 0; i < CRIA_COUNT(rows); i++) {
        void *found = cria_library_find(library, rows[i].symbol);
        if (!found)
            return cria_fail(err, CRIA_IO, "%s has no %s; " INSTALL, library->file, rows[i].symbol);
        memcpy(rows[i].call, &found, sizeof found);
    }
    return CRIA_OK;
}

static cria_status load(cria_ov_api *api, const char *folder, cria_error *err)
{
    cria_library library;
    int release = 0;
    CRIA_TRY(find_library(&library, &release, folder, err));
    (void)snprintf(api->release, sizeof api->release, "OpenVINO 20%d.%d.%d", release / 100 % 100,
                   release / 10 % 10, release % 10);
    api->import_may_copy = release < 2651;
    if (release < OLDEST_USABLE)
        return cria_fail(err, CRIA_IO, "%s is too old, since cria needs 20%d.%d; " INSTALL,
                         api->release, OLDEST_USABLE / 100, OLDEST_USABLE / 10 % 10);
    CRIA_TRY(find_calls(api, &library, err));
    ov_version version;
    if (api->get_version(&version)) return cria_ov_fail(api, "cannot start OpenVINO", err);
    (void)snprintf(api->build, sizeof api->build, "%s", version.build);
    api->free_version(&version);
    return api->create_core(&api->core) ? cria_ov_fail(api, "cannot start OpenVINO", err) : CRIA_OK;
}

static cria_status open_locked(const char *folder, cria_error *err)
{
    const cria_path_info info = folder ? cria_path_inspect(folder) : (cria_path_info){0};
    if (!loaded.api.core) {
        loaded.folder = info;
        CRIA_TRY(load(&loaded.api, folder, err));
        loaded.process = cria_process_id();
    }
    if (!folder || cria_same_file(info, loaded.folder)) return CRIA_OK;
    return cria_fail(err, CRIA_IO,
                     "this process has already loaded OpenVINO from elsewhere than %s; give every "
                     "engine the same `openvino_dir`",
                     folder);
}

static void make_lock(void)
{
    cria_mutex_init(&loaded.lock);
}

void cria_ov_api_hold(void)
{
    cria_mutex_lock(&loaded.lock);
}

void cria_ov_api_let_go(void)
{
    cria_mutex_unlock(&loaded.lock);
}

cria_status cria_ov_api_open(const cria_ov_api **out, const char *folder, cria_error *err)
{
    static _Atomic bool has_lock;
    if (loaded.process && loaded.process != cria_process_id())
        return cria_fail(err, CRIA_IO,
                         "OpenVINO's threads do not survive a fork; fork before it is first used");
    cria_once(&has_lock, make_lock);
    cria_ov_api_hold();
    const cria_status status = open_locked(folder, err);
    cria_ov_api_let_go();
    *out = &loaded.api;
    return status;
}
