/* Prints the machine's GPUs. */
#pragma once

#include "backend/driver.h"

void cli_print_device(const cria_device *device);
void cli_list_devices(const char *openvino_folder); /* That may be NULL. */
