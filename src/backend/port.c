#include "backend/port.h"

#include <string.h>

cria_status cria_parcel_read(const cria_parcel *parcel, float *to, size_t count, cria_error *err)
{
    (void)err;
    memcpy(to, parcel->host, count * sizeof *to);
    return CRIA_OK;
}
