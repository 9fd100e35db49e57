#include "model/devices.h"

cria_status cria_devices_open(cria_backend **out, const cria_plan *plan,
                              const cria_backend_options *options, cria_error *err)
{
    return cria_cpu_open(out, plan, options, err);
}
