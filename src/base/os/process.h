/* The environment, and other programs. For the program only. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

/* Every "NAME=value", then NULL. */
char **cria_environment(void);
