/* The one entry point, the controls, and the trace. */
#include <dlfcn.h>
#include <fnmatch.h>
#include <stdarg.h>

#include "shim.h"

pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void unlock(const int *unused)
{
    pthread_mutex_unlock(&lock);
}

void *real_call(const char *name)
{
    static void *_Atomic loader;
    if (!loader) loader = dlopen(REAL_LOADER, RTLD_NOW);
    return dlsym(loader, name);
}

const char *control(const char *name)
{
    char variable[64];
    (void)snprintf(variable, sizeof variable, "CRIA_SHIM_%s", name);
    return getenv(variable);
}

double number(const char *name)
{
    const char *text = control(name);
    return text ? strtod(text, NULL) : 0;
}

void *zeros(size_t count, size_t size)
{
    void *items = calloc(count, size);
    if (!items) abort();
    return items;
}

void *duplicate(const void *from, size_t size)
{
    return memcpy(zeros(1, size), from, size);
}

/* With room for one more. A list's room is the next power of two. */
void *grown(void *items, size_t count, size_t size)
{
    if (count & (count - 1)) return items;
    void *moved = realloc(items, (count ? 2 * count : 1) * size);
    if (!moved) abort();
    return moved;
}

void *find_link(const void *chain, VkStructureType type)
{
    const VkBaseInStructure *link = chain;
    while (link && link->sType != type) link = link->pNext;
    return (void *)link;
}

static FILE *trace_file(void)
{
    static FILE *file;
    if (!file && control("TRACE")) file = fopen(control("TRACE"), "w");
    return file;
}

void trace(const device *d, const char *format, ...)
{
    FILE *file = trace_file();
    if (!file) return;
    va_list values;
    va_start(values, format);
    (void)fprintf(file, "%d ", d->number);
    (void)vfprintf(file, format, values);
    (void)fputc('\n', file);
    if (strncmp(format, "wait", 4) == 0) (void)fflush(file); /* For a test of a running server. */
    va_end(values);
}

void complain(const char *format, ...)
{
    static _Atomic int count;
    if (count++ > 40) return;
    char text[512];
    va_list values;
    va_start(values, format);
    (void)vsnprintf(text, sizeof text, format, values);
    va_end(values);
    (void)fprintf(stderr, "stand-in: %s\n", text);
}

/* These take no handle that is the stand-in's own. */
static bool passes_through(const char *name)
{
    static const char *const patterns[] = {"*Instance*", "*PhysicalDevice*", "*PipelineCache*",
                                           "*PipelineLayout"};
    for (size_t i = 0; i < sizeof patterns / sizeof *patterns; i++)
        if (fnmatch(patterns[i], name, 0) == 0) return true;
    return false;
}

EXPORTED PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance instance, const char *name)
{
    char own[128];
    Dl_info self;
    (void)snprintf(own, sizeof own, "shim_%s", name);
    dladdr(&lock, &self);
    void *found = dlsym(dlopen(self.dli_fname, RTLD_NOW), own);
    if (found) return (PFN_vkVoidFunction)found;
    if (passes_through(name)) return REAL(GetInstanceProcAddr)(instance, name);
    complain("it has no %s", name);
    return NULL;
}

CALL(PFN_vkVoidFunction, GetDeviceProcAddr)(VkDevice handle, const char *name)
{
    return vkGetInstanceProcAddr(NULL, name);
}
