/* The program under mpirun. */
#pragma once

#include "cli/flags/options.h"

/* Joins the job that started this process, if any. Only rank 0 returns: the others serve it, and
 * exit once the job is over. */
cria_status cli_ranks_start(char **argv, cria_error *err);

/* Reads -sm and -ts, and refuses a command that cannot be spread over ranks. */
void cli_ranks_configure(const cli_args *args);
