#include "hub/internal.h"

cria_status cria_hub_lock(const cria_hub *hub, cria_lock *lock, const char *folder, cria_error *err)
{
    const cria_status status = cria_lock_take(lock, folder, false, err);
    if (status != CRIA_OK)
        cria_error_prefix(err, "the cache is not writable, so move it with XDG_CACHE_HOME: ");
    if (status != CRIA_OK || lock->held) return status;
    hub->notice(hub->user, "waiting for another cria that is fetching or converting this model");
    return cria_lock_take(lock, folder, true, err);
}
