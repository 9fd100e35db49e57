/* Takes the place of base/cpu.c, which needs hwloc. */
#include "base/cpu.h"

int cria_cpu_cores(void)
{
    return 1;
}

void cria_cpu_pin_thread(int index, int threads)
{
    (void)index;
    (void)threads;
}

void cria_cpu_interleave(void *pages, size_t size)
{
    (void)pages;
    (void)size;
}
