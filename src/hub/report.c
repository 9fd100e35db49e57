#include "hub/internal.h"

void cria_hub_progress(const cria_hub *hub, const char *action, const char *name, uint64_t done,
                       uint64_t total)
{
    if (hub->progress) hub->progress(hub->user, action, name, done, total);
}

void cria_hub_notice(const cria_hub *hub, const char *text)
{
    if (hub->notice) hub->notice(hub->user, text);
}

cria_status cria_hub_lock(const cria_hub *hub, cria_lock *lock, const char *folder, cria_error *err)
{
    const cria_status status = cria_lock_take(lock, folder, false, err);
    if (status != CRIA_OK)
        cria_error_prefix(err, "the cache is not writable, so move it with XDG_CACHE_HOME: ");
    if (status != CRIA_OK || lock->held) return status;
    cria_hub_notice(hub, "waiting for another cria that is fetching or converting this model");
    return cria_lock_take(lock, folder, true, err);
}
