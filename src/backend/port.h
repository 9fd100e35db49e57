/* How a value passes from one back end to another. Its rows lie one after another, in the order of
 * the batch. */
#pragma once

#include "base/error.h"

/* A handle to rows that have been sent. They may still be being written, so they are read only by a
 * receive or by cria_parcel_read. Any thread of the process may do either. */
typedef struct cria_parcel {
    const float *host; /* Where they are, unless they are on a device. */
    const struct cria_gpu_calls *api;
    struct cria_gpu_device *device;
    uint64_t address;
    struct cria_gpu_mark *ready;
} cria_parcel;

/* When `submit` returns, each send of its range has put its rows in slot `slot`, of `rows` or of
 * the device's own memory, and has set `parcel`. A receive takes the `parcel` that it finds during
 * `submit`. The port's owner uses a slot again only once those that received it have finished. */
typedef struct cria_port {
    float *rows; /* [slots][size], in the host's memory. */
    size_t size;
    int slots, slot;
    cria_parcel parcel;
} cria_port;

/* For a send that writes to the host's memory: where to. */
static inline float *cria_port_slot(const cria_port *port)
{
    return port->rows + (size_t)port->slot * port->size;
}

/* Waits for the first `count` floats, and copies them. */
cria_status cria_parcel_read(const cria_parcel *parcel, float *to, size_t count, cria_error *err);
