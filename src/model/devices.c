#include "model/devices.h"

cria_status cria_devices_open(cria_backend **out, const cria_plan *plan,
                              const cria_backend_options *options, cria_error *err)
{
    return cria_cpu_open(out, plan, options, err);
}

cria_status cria_devices_fit(cria_backend **out, const cria_plan *plan,
                             const cria_backend_options *options, uint64_t memory, uint64_t *room,
                             cria_error *err)
{
    cria_backend_options bounded = *options;
    bounded.memory = cria_weights_budget(memory);
    CRIA_TRY(cria_devices_open(out, plan, &bounded, err));
    const cria_backend *backend = *out;

    /* Mapped weights come and go with the page cache, so they take nothing from the state. */
    const uint64_t taken = backend->scratch_size + (backend->paged ? 0 : backend->weight_size);
    if (taken >= memory)
        return cria_fail(err, CRIA_NO_MEMORY,
                         "the model needs %.1f MiB before any context, and has %.1f MiB; allow it "
                         "more memory, or lower -ub or -c",
                         (double)taken / (1 << 20), (double)memory / (1 << 20));
    *room = CRIA_MIN(memory - taken, backend->state_limit ? backend->state_limit : UINT64_MAX);
    return CRIA_OK;
}
