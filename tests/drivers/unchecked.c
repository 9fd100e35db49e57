/* The program, without its first-start check of a GPU. That takes a software driver far longer than
 * a tiny model does, and fails on a device that runs nothing. */
#include "place/check/check.h"

/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
__typeof__(cria_check_device) __wrap_cria_check_device;

cria_status __wrap_cria_check_device(cria_device *device, const cria_plan *plan,
                                     const cria_backend_options *options, cria_error *notice,
                                     cria_error *err)
{
    (void)device, (void)plan, (void)options, (void)notice, (void)err;
    return CRIA_OK;
}
