#include "backend/driver.h"

#include <string.h>
#include <strings.h>

const cria_driver *cria_gpu_driver_of(const char *device)
{
    for (const cria_driver *const *d = cria_drivers; *d; d++)
        if ((*d)->list && strncasecmp(device, (*d)->name, strlen((*d)->name)) == 0) return *d;
    return NULL;
}

cria_status cria_device_open(cria_backend **out, const cria_device *device, const cria_plan *plan,
                             const cria_backend_options *options, cria_error *err)
{
    cria_error why;
    *out = NULL;
    for (const cria_op *op = plan->ops; op < plan->ops + plan->n_ops; op++)
        if (device->driver->supports && !device->driver->supports(plan, op, options, &why))
            return cria_fail(err, CRIA_BAD_MODEL, "%s %s; please report this", device->name,
                             why.message);
    return device->driver->open(out, device, plan, options, err);
}
