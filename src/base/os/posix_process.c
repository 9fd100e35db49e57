#include "base/os/process.h"

extern char **environ;

char **cria_environment(void)
{
    return environ;
}
