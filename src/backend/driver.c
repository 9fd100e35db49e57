#include "backend/driver.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

bool cria_driver_is_worth_listing(const cria_driver *driver, bool eagerly)
{
    return (eagerly && !driver->one_vendor) ||
           (driver->may_have_devices && driver->may_have_devices());
}

void cria_device_hold(cria_device *device)
{
    device->held = device->driver->hold && device->driver->hold(device);
}

void cria_device_let_go(cria_device *device)
{
    if (device->held) device->driver->let_go(device);
    device->held = false;
}

cria_gpu_memory cria_device_memory(const cria_device *device)
{
    if (device->kind != CRIA_DEVICE_INTEGRATED || device->vendor != CRIA_VENDOR_AMD)
        return (cria_gpu_memory){0};
    uint32_t address[4];
    memcpy(address, device->uuid, sizeof address);
    return cria_gpu_memory_at(address);
}

/* A GPU that its vendor's working driver does not list was hidden, as by CUDA_VISIBLE_DEVICES. */
static bool is_duplicate(const cria_device *d, const cria_gpus *earlier)
{
    bool listed = false, vendor_works = false;
    for (const cria_device *other = earlier->list; other < earlier->list + earlier->count;
         other++) {
        const bool same = memcmp(other->uuid, d->uuid, sizeof d->uuid) == 0;
        if (same && !other->lacks) return true;
        listed |= same;
        vendor_works |=
            !other->lacks && other->driver != d->driver && d->vendor && other->vendor == d->vendor;
    }
    return vendor_works && !listed;
}

cria_status cria_gpus_add(cria_gpus *gpus, const cria_driver *driver, cria_error *err)
{
    cria_gpus found = {.openvino_folder = gpus->openvino_folder};
    uint8_t number = 0;
    CRIA_TRY(driver->list(&found, err));
    for (unsigned kind = CRIA_DEVICE_DISCRETE; kind <= CRIA_DEVICE_SOFTWARE; kind++)
        for (cria_device *d = found.list; d < found.list + found.count; d++) {
            if (d->kind != kind || gpus->count == CRIA_MAX_DEVICES) continue;
            d->driver = driver;
            if (!*d->name) (void)snprintf(d->name, sizeof d->name, "%s%d", driver->name, number++);
            d->duplicate = !driver->is_foreign && is_duplicate(d, gpus);
            gpus->list[gpus->count++] = *d;
        }
    return CRIA_OK;
}

const cria_driver *cria_gpu_driver_of(const char *device)
{
    for (const cria_driver *const *d = cria_gpu_drivers; *d; d++)
        if (strncasecmp(device, (*d)->name, strlen((*d)->name)) == 0) return *d;
    return NULL;
}

bool cria_device_runs_plainly(const cria_device *device, const cria_op *op)
{
    const cria_matrix *matrices[CRIA_OP_OUTPUTS];
    const int count = cria_op_matrices(op, matrices);
    for (int m = 0; m < count; m++)
        if (!cria_product_is_plain(device, matrices[m]->tensor->type->type)) return false;
    return count || cria_op_is_plain(device, op->kind);
}

bool cria_device_supports(const cria_device *device, const cria_plan *plan, const cria_op *op,
                          const cria_backend_options *options, cria_error *why)
{
    const cria_matrix *matrices[CRIA_OP_OUTPUTS];
    bool trusted = device->choices.ops[op->kind] != CRIA_TRUST_NONE;
    for (int m = cria_op_matrices(op, matrices); m-- > 0;)
        trusted &= device->choices.products[matrices[m]->tensor->type->type] != CRIA_TRUST_NONE;
    if (!trusted) cria_error_set(why, "has no sound kernel for them");
    return trusted &&
           (!device->driver->supports || device->driver->supports(device, plan, op, options, why));
}

bool cria_device_can_run(const cria_device *device, const cria_plan *plan, cria_op op,
                         const cria_backend_options *options, cria_error *why)
{
    cria_state *sources[CRIA_OP_SOURCES];
    for (int s = cria_op_sources(&op, sources); s-- > 0;)
        for (const cria_op *store = plan->ops; store < plan->ops + plan->n_ops; store++)
            if (store->state == *sources[s] &&
                !cria_device_supports(device, plan, store, options, why))
                return false;
    return cria_device_supports(device, plan, &op, options, why);
}

cria_status cria_device_open(cria_backend **out, const cria_device *device, const cria_plan *plan,
                             const cria_backend_options *options, cria_error *err)
{
    cria_error why;
    *out = NULL;
    for (const cria_op *op = plan->ops; op < plan->ops + plan->n_ops; op++)
        if (!cria_device_supports(device, plan, op, options, &why))
            return cria_fail(err, CRIA_BAD_MODEL, "%s %s; please report this", device->name,
                             why.message);
    return device->driver->open(out, device, plan, options, err);
}
