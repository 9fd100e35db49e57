/* How a value passes from one back end to another. Its rows lie one after another, in the order of
 * the batch. */
#pragma once

#include "base/error.h"

/* A handle to rows that have been sent. They may still be being written, so they are read only by a
 * receive or by cria_parcel_read. Any thread of the process may do either. */
typedef struct cria_parcel {
    const float *host; /* Where they are, unless they are on a device. */
    const struct cria_gpu *sender;
    uint64_t address;
    struct cria_gpu_mark *ready;
    cria_status (*read)(const struct cria_parcel *parcel, float *to, size_t count, cria_error *err);
} cria_parcel;

/* When `submit` returns, each send of its range has set `parcel` to slot `slot`, of `rows` or of
 * the device's own memory. A receive takes the `parcel` that it finds during `submit`, and is done
 * with it after `wait`. Both leave a port alone if the batch has no rows for it.
 *
 * Back ends that share a port, on one thread, may use it again at once. A parcel that is copied to
 * another port keeps its slot until its receivers are done with it. */
typedef struct cria_port {
    float *rows; /* [slots][size], in the host's memory. */
    size_t size;
    int slots, slot;
    cria_parcel parcel;
    const struct cria_gpu *user; /* The last to use its own memory for this port, and how far. */
    struct cria_gpu_mark *used;
} cria_port;

/* For a send that writes to the host's memory: where to. */
static inline float *cria_port_slot(const cria_port *port)
{
    return port->rows + (size_t)port->slot * port->size;
}

/* Waits for the first `count` floats, and copies them. */
cria_status cria_parcel_read(const cria_parcel *parcel, float *to, size_t count, cria_error *err);

/* For a receive that takes its rows from the host's memory: brings them there, and says where. */
cria_status cria_port_fetch(const cria_port *port, size_t count, cria_error *err);

static inline const float *cria_port_fetched(const cria_port *port)
{
    return port->parcel.host ? port->parcel.host : cria_port_slot(port);
}
