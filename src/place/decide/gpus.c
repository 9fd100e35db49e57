#include "place/decide/gpus.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

bool cria_offload_is_off(const cria_offload *how)
{
    return how->devices &&
           (strcasecmp(how->devices, "none") == 0 || strcasecmp(how->devices, "cpu") == 0);
}

bool cria_names_cpu(cria_text name)
{
    const cria_driver *driver = cria_gpu_driver_of(name.data);
    const size_t prefix = driver ? strlen(driver->name) : 0;
    const char *rest = driver ? "_Host" : cria_cpu_device.name;
    return name.size == prefix + strlen(rest) &&
           strncasecmp(name.data + prefix, rest, strlen(rest)) == 0;
}

/* Whether -ot sends anything to a GPU of this driver, or with NULL of any. */
static bool is_in_rules(const char *rules, const cria_driver *driver)
{
    for (const char *at = rules; at && (at = strchr(at, '='));) {
        const cria_driver *named = cria_gpu_driver_of(++at);
        if (named && (!driver || named == driver) &&
            !cria_names_cpu((cria_text){at, strcspn(at, ",")}))
            return true;
    }
    return false;
}

bool cria_offload_overrides_to_gpu(const cria_offload *how)
{
    return is_in_rules(how->overrides, NULL);
}

bool cria_offload_names_foreign(const cria_offload *how)
{
    for (const cria_driver *const *driver = cria_gpu_drivers; how->devices && *driver; driver++)
        if ((*driver)->is_foreign && strcasestr(how->devices, (*driver)->name)) return true;
    return false;
}

cria_status cria_offload_vet(const cria_place_options *options, cria_error *err)
{
    if (cria_offload_names_foreign(&options->offload)) return CRIA_OK;
    for (const cria_driver *const *driver = cria_gpu_drivers; *driver; driver++)
        if ((*driver)->is_foreign && is_in_rules(options->offload.overrides, *driver))
            return cria_fail(err, CRIA_BAD_INPUT,
                             "-ot names a device of %s's, which is used only if -dev names it too; "
                             "add that, and -ngl 0 to give it nothing else",
                             (*driver)->name);
    if (!options->backend.requantize) return CRIA_OK;
    return cria_fail(err, CRIA_BAD_INPUT,
                     "--openvino-weights 4bit is for OpenVINO's devices; name one with -dev, or "
                     "leave it out");
}

int cria_shares_parse(const char *text, double *shares, int room)
{
    int count = 0;
    for (char *end; *text; text = end + (*end != 0), count++) {
        const double share = strtod(text, &end);
        if (end == text || !strchr(",/", *end) || !(share >= 0 && share < 0x1p62)) return 0;
        if (count < room) shares[count] = share;
    }
    return count;
}

/* A driver for any vendor's GPUs is slow to load, and would find only the same ones again. */
static bool has_all_it_needs(const cria_gpus *found)
{
    bool any = false;
    for (const cria_device *d = found->list; d < found->list + found->count; d++) {
        if (d->kind == CRIA_DEVICE_DISCRETE && d->lacks) return false;
        any |= d->kind == CRIA_DEVICE_DISCRETE;
    }
    return any;
}

static bool is_wanted(const cria_driver *driver, const cria_gpus *found, const cria_offload *how,
                      bool eagerly)
{
    if (how->devices) return strcasestr(how->devices, driver->name) != NULL;
    if (driver->is_foreign) return false;
    if (cria_offload_overrides_to_gpu(how)) return is_in_rules(how->overrides, driver);
    return (driver->one_vendor || !has_all_it_needs(found)) &&
           cria_driver_is_worth_listing(driver, eagerly);
}

cria_status cria_gpus_find(cria_gpus *found, const cria_offload *how, bool eagerly, cria_error *err)
{
    cria_status status = CRIA_OK;
    *found = (cria_gpus){.openvino_folder = how->openvino_folder};
    for (const cria_driver *const *driver = cria_gpu_drivers; *driver; driver++) {
        if (!is_wanted(*driver, found, how, eagerly)) continue;
        cria_error why;
        const cria_status listed = cria_gpus_add(found, *driver, &why);
        if (listed == CRIA_OK) continue;
        if (listed == CRIA_IO && (*driver)->one_vendor)
            cria_error_add(&found->trouble, "%s", why.message);
        if (status == CRIA_OK) status = cria_fail(err, listed, "%s", why.message);
    }
    return how->devices || found->count == 0 ? status : CRIA_OK;
}

static cria_status add_named(cria_gpus *out, cria_error *notice, const cria_device *device,
                             cria_error *err)
{
    for (const cria_device *d = out->list; d < out->list + out->count; d++) {
        if (strcmp(d->name, device->name) == 0)
            return cria_fail(err, CRIA_BAD_INPUT, "-dev names %s twice; name it once", d->name);
        if (d->driver == device->driver || memcmp(d->uuid, device->uuid, sizeof d->uuid) != 0)
            continue;
        cria_error_add(notice, "%s is left out, since it is the same GPU as %s", device->name,
                       d->name);
        return CRIA_OK;
    }
    out->list[out->count++] = *device;
    return CRIA_OK;
}

/* Among several, OpenVINO.GPU is OpenVINO.GPU.0. */
bool cria_names_device(cria_text name, const cria_device *device)
{
    if (strncasecmp(device->name, name.data, name.size) != 0) return false;
    return !device->name[name.size] || strcmp(device->name + name.size, ".0") == 0;
}

static cria_status refuse_name(cria_text name, const cria_gpus *found, cria_error *err)
{
    const cria_driver *driver = cria_gpu_driver_of(name.data);
    cria_error_set(err, "there is no device \"%.*s\"", (int)name.size, name.data);
    if (driver && driver->remedy) cria_error_add(err, "%s", driver->remedy(name.data));
    cria_error_add(err, "`cria --list-devices%s` shows those that there are",
                   found->openvino_folder ? " --openvino-dir DIR" : "");
    return CRIA_BAD_INPUT;
}

static cria_status choose_named(cria_gpus *out, cria_error *notice, const cria_gpus *found,
                                const char *names, cria_error *err)
{
    for (const char *at = names;; at++) {
        const size_t size = strcspn(at, ",");
        const cria_device *device = NULL;
        for (const cria_device *d = found->list; d < found->list + found->count; d++)
            if (cria_names_device((cria_text){at, size}, d)) device = d;
        if (!device) return refuse_name((cria_text){at, size}, found, err);
        CRIA_TRY(add_named(out, notice, device, err));
        if (!*(at += size)) return CRIA_OK;
    }
}

/* All the discrete GPUs, or else one integrated. Never software, which is slower than the CPU. */
static void choose_unasked(cria_gpus *out, cria_error *notice, const cria_gpus *found)
{
    for (unsigned kind = CRIA_DEVICE_DISCRETE; kind < CRIA_DEVICE_SOFTWARE && !out->count; kind++)
        for (const cria_device *d = found->list; d < found->list + found->count; d++) {
            if (d->kind != kind || d->lacks || d->duplicate) continue;
            if (kind == CRIA_DEVICE_INTEGRATED && out->count) return;
            out->list[out->count++] = *d;
        }
    for (const cria_device *d = found->list; !out->count && d < found->list + found->count; d++)
        if (d->lacks && d->kind == CRIA_DEVICE_DISCRETE)
            cria_error_add(notice, "%s is not used, since it lacks %s; %s", d->name, d->lacks,
                           d->remedy ? d->remedy : "update its driver");
    if (!out->count && *found->trouble.message)
        cria_error_add(notice, "no GPU is used, since %s", found->trouble.message);
}

cria_status cria_gpus_choose(cria_gpus *out, cria_error *notice, const cria_gpus *found,
                             const cria_offload *how, cria_error *err)
{
    out->count = 0;
    if (how->devices) CRIA_TRY(choose_named(out, notice, found, how->devices, err));
    else choose_unasked(out, notice, found);
    if (how->main_only && out->count > 0) {
        if (how->main_gpu >= out->count)
            return cria_fail(err, CRIA_BAD_INPUT, "there is no GPU number %d; give -mg 0 to %d",
                             how->main_gpu, out->count - 1);
        out->list[0] = out->list[how->main_gpu];
        out->count = 1;
    }
    for (int i = 0; i < out->count; i++) cria_device_hold(&out->list[i]);
    return CRIA_OK;
}

void cria_gpus_let_go(cria_gpus *gpus)
{
    for (int i = 0; i < gpus->count; i++) cria_device_let_go(&gpus->list[i]);
}
