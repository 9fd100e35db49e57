/* The controls, the errors, and the devices that it lists. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "shim.h"

static const char *_Atomic own_error;

void *real_call(const char *name)
{
    return dlsym(dlopen("real.so", RTLD_NOW | RTLD_NOLOAD), name);
}

const char *control(const char *name)
{
    char variable[128];
    (void)snprintf(variable, sizeof variable, "CRIA_OV_%s", name);
    return getenv(variable);
}

int number(const char *name)
{
    const char *text = control(name);
    return text ? (int)strtol(text, NULL, 10) : 0;
}

void trace(const char *call, const char *device)
{
    FILE *file = control("TRACE") ? fopen(control("TRACE"), "a") : NULL;
    if (!file) return;
    (void)fprintf(file, "%s%s%s\n", call, *device ? " " : "", device);
    (void)fclose(file);
}

/* With C++'s new[], since the real library frees it. */
static void *allocate(size_t size)
{
    return ((void *(*)(size_t))dlsym(RTLD_DEFAULT, "_Znam"))(size);
}

static char *copy(const char *text, size_t size)
{
    char *out = memcpy(allocate(size + 1), text, size);
    out[size] = 0;
    return out;
}

int fail(const char *message)
{
    own_error = message;
    return -1;
}

EXPORTED const char *ov_get_last_err_msg(void)
{
    const char *own = own_error;
    own_error = NULL;
    return own ? copy(own, strlen(own)) : REAL(get_last_err_msg)();
}

typedef struct names {
    char **list;
    size_t count;
} names;

EXPORTED int ov_core_get_available_devices(const void *core, names *out)
{
    const char *name = control("DEVICES");
    *out = (names){allocate(strlen(name) * sizeof(char *))};
    while (*name) {
        const size_t size = strcspn(name, ",");
        out->list[out->count++] = copy(name, size);
        name += size + (name[size] == ',');
    }
    return 0;
}

EXPORTED int ov_core_get_property(const void *core, const char *device, const char *key, char **out)
{
    if (!is_pretended(device)) return REAL(core_get_property)(core, device, key, out);
    char name[96];
    (void)snprintf(name, sizeof name, "%.3s_%s", device, key);
    const char *value = control(name);
    if (!value) return -1; /* With no message, which nobody would fetch before the next. */
    *out = copy(value, strlen(value));
    return 0;
}
