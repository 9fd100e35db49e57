/* The environment, and other programs. For the program only. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

typedef struct cria_program_end {
    bool succeeded;
    uint64_t peak; /* Resident bytes, of the largest among it and the children it waited for. */
} cria_program_end;

/* Every "NAME=value", then NULL. */
char **cria_environment(void);

/* Has the shell run `command`, or with NULL runs this program, and waits for the end. The arguments
 * follow the command's own, and the shell does not read them. Sets errno if it cannot be run. */
bool cria_run_program(const char *command, char *const *arguments, size_t count, FILE *out,
                      FILE *log, cria_program_end *end);
