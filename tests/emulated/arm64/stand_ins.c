/* Takes the place of base/cpu.c, which needs hwloc, and of utf8proc. */
#include <utf8proc.h>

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

/* Only error messages come here, so ASCII is enough. */
utf8proc_ssize_t utf8proc_iterate(const uint8_t *text, utf8proc_ssize_t size, int32_t *point)
{
    *point = size && *text < 0x80 ? *text : -1;
    return *point < 0 ? UTF8PROC_ERROR_INVALIDUTF8 : 1;
}
