#include "base/os/system.h"

#include <dlfcn.h>
#include <limits.h>
#include <locale.h>
#include <stdio.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/os/library.h"
#include "base/os/posix.h"

int cria_process_id(void)
{
    return getpid();
}

void cria_host_name(char *name, size_t room)
{
    name[0] = name[room - 1] = '\0';
    gethostname(name, room - 1);
}

bool cria_random_bytes(void *out, size_t size)
{
    return getentropy(out, size) == 0;
}

void *cria_c_locale_begin(void)
{
    const locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    return plain ? uselocale(plain) : NULL;
}

void cria_c_locale_end(void *begun)
{
    freelocale(uselocale(begun));
}

const char *cria_library_open(cria_library *out, const char *name, int version, bool global)
{
    snprintf(out->file, sizeof out->file, cria_posix_library_format, name, version);
    out->handle = dlopen(out->file, RTLD_NOW | (global ? RTLD_GLOBAL : RTLD_LOCAL));
    return out->handle ? NULL : dlerror();
}

const char *cria_library_open_in(cria_library *out, const char *folder, const char *name,
                                 int version)
{
    char path[PATH_MAX + sizeof out->file];
    snprintf(out->file, sizeof out->file, cria_posix_library_format, name, version);
    snprintf(path, sizeof path, "%s%s", folder, out->file);
    out->handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    return out->handle ? NULL : dlerror();
}

void *cria_library_find(const cria_library *library, const char *symbol)
{
    return library->handle ? dlsym(library->handle, symbol) : NULL;
}
