#include "backend/port.h"

#include <string.h>

cria_status cria_parcel_read(const cria_parcel *parcel, float *to, size_t count, cria_error *err)
{
    if (count == 0) return CRIA_OK;
    if (!parcel->host) return parcel->read(parcel, to, count, err);
    memcpy(to, parcel->host, count * sizeof *to);
    return CRIA_OK;
}

cria_status cria_port_fetch(const cria_port *port, size_t count, cria_error *err)
{
    if (port->parcel.host) return CRIA_OK;
    return cria_parcel_read(&port->parcel, cria_port_slot(port), count, err);
}
