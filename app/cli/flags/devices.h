/* The machine's GPUs, on the command line. */
#pragma once

#include "cli/flags/options.h"
#include "place/local/offload.h"

/* -dev, -ngl, --cpu-moe, --n-cpu-moe, -ot, -mg, and outside mpirun -sm and -ts. */
cria_offload cli_offload(const cli_args *args);

const char *cli_kernel_folder(void); /* NULL without a home. */
