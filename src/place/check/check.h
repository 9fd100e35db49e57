/* The first-start check. Before a model is placed on a device, each kernel that it needs is
 * compared with the CPU's, unless the kernel folder already has the verdict. */
#pragma once

#include "backend/driver.h"

/* Sets the device's `choices` and `differs`, and adds to `notice` what has failed. After a failure
 * of its own, as for `portable` on a device that differs, the device must not be used. */
cria_status cria_check_device(cria_device *device, const cria_plan *plan,
                              const cria_backend_options *options, cria_error *notice,
                              cria_error *err);
/* The same, but runs nothing: what has no verdict is taken to be right, and sets `unchecked`. */
cria_status cria_check_recall(cria_device *device, const cria_plan *plan,
                              const cria_backend_options *options, cria_error *notice,
                              cria_error *err);
/* The same, after the first and once it is known that the device will have `ram_experts`. */
cria_status cria_check_sharing(cria_device *device, const cria_plan *plan,
                               const cria_backend_options *options, cria_error *notice,
                               cria_error *err);
