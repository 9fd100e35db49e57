#include "base/library.h"

#include <dlfcn.h>
#include <stddef.h>

cria_any_function *cria_library_function(const char *library, const char *name)
{
    void *handle = dlopen(library, RTLD_NOW | RTLD_LOCAL);
    return handle ? (cria_any_function *)dlsym(handle, name) : NULL;
}
