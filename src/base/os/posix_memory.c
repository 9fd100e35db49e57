#include "base/os/memory.h"

#include <sys/mman.h>
#include <unistd.h>

enum { HUGE_PAGE = 2 << 20 };

static size_t whole_pages(size_t size)
{
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    return size ? (size + page - 1) / page * page : page;
}

void *cria_pages_alloc(size_t size, bool huge)
{
    if (size > PTRDIFF_MAX) return NULL;
    size = whole_pages(size);
    const size_t slack = huge ? HUGE_PAGE : 0;
    char *base = mmap(NULL, size + slack, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (base == MAP_FAILED) return NULL;
    if (!huge) return base;

    const size_t before = -(uintptr_t)base % HUGE_PAGE;
    if (before) munmap(base, before);
    munmap(base + before + size, slack - before);
#ifdef MADV_HUGEPAGE
    madvise(base + before, size, MADV_HUGEPAGE);
#endif
    return base + before;
}

void cria_pages_free(void *pointer, size_t size)
{
    if (pointer) munmap(pointer, whole_pages(size));
}
