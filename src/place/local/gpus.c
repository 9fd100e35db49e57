/* Chooses among the machine's GPUs. */
#include <string.h>
#include <strings.h>

#include "place/local/offload.h"

bool cria_offload_is_off(const cria_offload *how)
{
    return how->devices &&
           (strcasecmp(how->devices, "none") == 0 || strcasecmp(how->devices, "cpu") == 0);
}

static cria_status choose_named(cria_gpus *out, const cria_gpus *found, const char *names,
                                cria_error *err)
{
    for (const char *at = names;; at++) {
        const size_t size = strcspn(at, ",");
        const cria_device *device = NULL;
        for (const cria_device *d = found->list; d < found->list + found->count; d++)
            if (strlen(d->name) == size && strncasecmp(d->name, at, size) == 0) device = d;
        if (!device)
            return cria_fail(
                err, CRIA_BAD_INPUT,
                "there is no device \"%.*s\"; `cria --list-devices` shows those that there are",
                (int)size, at);
        for (int i = 0; i < out->count; i++)
            if (out->list[i].number == device->number)
                return cria_fail(err, CRIA_BAD_INPUT, "-dev names %s twice; name it once",
                                 device->name);
        out->list[out->count++] = *device;
        if (!*(at += size)) return CRIA_OK;
    }
}

/* All the discrete GPUs, or else one integrated. Never software, which is slower than the CPU. */
static void choose_unasked(cria_gpus *out, const cria_gpus *found)
{
    for (const cria_device *d = found->list; d < found->list + found->count; d++)
        if (!d->lacks && !d->repeats &&
            (d->kind == CRIA_DEVICE_DISCRETE ||
             (d->kind == CRIA_DEVICE_INTEGRATED && out->count == 0)))
            out->list[out->count++] = *d;
}

/* The driver and the desktop need some room too; less is left if the user chose what to offload. */
static void leave_margin(cria_device *device, const cria_place_options *options)
{
    const uint64_t usual = CRIA_MIN((uint64_t)1 << 30, device->total / 8);
    device->free -= CRIA_MIN(options->offload.has_layers ? usual / 4 : usual, device->free);
    if (device->kind != CRIA_DEVICE_DISCRETE && options->backend.memory)
        device->free = CRIA_MIN(device->free, options->backend.memory);
}

cria_status cria_gpus_choose(cria_gpus *out, const cria_gpus *found,
                             const cria_place_options *options, cria_error *err)
{
    const cria_offload *how = &options->offload;
    out->count = 0;
    if (how->devices) CRIA_TRY(choose_named(out, found, how->devices, err));
    else choose_unasked(out, found);
    if (how->main_only && out->count > 0) {
        if (how->main_gpu >= out->count)
            return cria_fail(err, CRIA_BAD_INPUT, "there is no GPU number %d; give -mg 0 to %d",
                             how->main_gpu, out->count - 1);
        out->list[0] = out->list[how->main_gpu];
        out->count = 1;
    }
    for (int i = 0; i < out->count; i++) leave_margin(&out->list[i], options);
    return CRIA_OK;
}
