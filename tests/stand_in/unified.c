/* Preloaded, this gives what Linux says of the memory of an integrated GPU of AMD's.
 *
 *   CRIA_UNIFIED_SET_ASIDE  bytes that the firmware keeps for it
 *   CRIA_UNIFIED_BORROWED   bytes of the machine's that it may take */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPORTED __attribute__((visibility("default")))

static unsigned long long setting(const char *name)
{
    const char *text = getenv(name);
    return text ? strtoull(text, NULL, 10) : 0;
}

#define SET_ASIDE setting("CRIA_UNIFIED_SET_ASIDE")
#define BORROWED setting("CRIA_UNIFIED_BORROWED")

/* The stand-ins' first devices have this address too. */
EXPORTED FILE *fopen(const char *path, const char *mode)
{
    static const char folder[] = "/sys/bus/pci/devices/0000:e0:00.0/mem_info_";
    static char text[32];
    FILE *(*real)(const char *, const char *) = dlsym(RTLD_NEXT, "fopen");
    if (strncmp(path, folder, strlen(folder)) != 0) return real(path, mode);
    const char *name = path + strlen(folder);
    const int size = snprintf(text, sizeof text, "%llu\n",
                              strcmp(name, "vram_total") == 0  ? SET_ASIDE
                              : strcmp(name, "gtt_total") == 0 ? BORROWED
                                                               : 0);
    return fmemopen(text, (size_t)size, "r");
}
