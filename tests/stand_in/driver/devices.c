/* The settings, the devices and their contexts. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "driver/driver.h"

struct settings settings;
device devices[DEVICES];
_Thread_local device *current;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static FILE *trace_file;

int lock(void)
{
    return pthread_mutex_lock(&mutex);
}

void unlock(const int *locked)
{
    (void)locked;
    pthread_mutex_unlock(&mutex);
}

void *allocate_zeroed(size_t size)
{
    void *p = calloc(1, size);
    if (!p) abort();
    return p;
}

void trace(const device *d, const char *format, ...)
{
    if (!trace_file) return;
    va_list list;
    va_start(list, format);
    fprintf(trace_file, "%d ", d->number);
    vfprintf(trace_file, format, list);
    fputc('\n', trace_file);
    fflush(trace_file);
    va_end(list);
}

int check_context(const char *call)
{
    if (!settings.run) return refuse(NOT_INITIALIZED, call, "the driver has not been started");
    if (HIP && !current) current = devices;
    if (HIP || (current && current->retained)) return SUCCESS;
    return refuse(INVALID_CONTEXT, call, "this thread has no current context");
}

static uint64_t number(const char *variable, uint64_t otherwise)
{
    const char *text = getenv(variable);
    return text ? strtoull(text, NULL, 10) : otherwise;
}

CALL(cuInit, hipInit)(unsigned flags)
{
    LOCK;
    REQUIRE(flags == 0, INVALID_VALUE, "the flags must be 0");
    if (settings.run) return SUCCESS;
    const char *chosen = getenv("CRIA_STAND_IN"), *traced = getenv("CRIA_STAND_IN_TRACE");
    settings = (struct settings){
        .architecture = chosen ? chosen : "sm_80",
        .spoil = getenv("CRIA_STAND_IN_SPOIL"),
        .memory = number("CRIA_STAND_IN_MEMORY", 4ull << 30),
        .fail_allocation = number("CRIA_STAND_IN_FAIL_ALLOCATION", 0),
        .lose_at = number("CRIA_STAND_IN_LOSE_AT", 0),
    };
    if ((strncmp(settings.architecture, "gfx", 3) == 0) != HIP) return NO_DEVICE;
    if (!HIP) settings.sm = atoi(settings.architecture + strlen("sm_"));

    char name[100];
    snprintf(name, sizeof name, "%s.so", settings.architecture);
    settings.kernels = dlopen(name, RTLD_NOW);
    REQUIRE(settings.kernels, INVALID_VALUE, dlerror());
    settings.run = dlsym(settings.kernels, "stand_in_run");
    if (traced) trace_file = fopen(traced, "ae");
    for (int i = 0; i < DEVICES; i++)
        devices[i] = (device){.number = i, .key = pkey_alloc(0, PKEY_DISABLE_ACCESS)};
    return SUCCESS;
}

CALL(cuDriverGetVersion, hipRuntimeGetVersion)(int *out)
{
    *out = (int)number("CRIA_STAND_IN_VERSION", HIP ? 60342134 : 13000);
    return SUCCESS;
}

CALL(cuGetErrorString, hipDrvGetErrorString)(int code, const char **out)
{
#define TEXT(name, value, text) code == (value) ? (text):
    *out = ERRORS(TEXT) NULL;
    return *out ? SUCCESS : INVALID_VALUE;
}

#define ENTER_DEVICE(ordinal)                                                                      \
    LOCK;                                                                                          \
    REQUIRE(settings.run, NOT_INITIALIZED, "the driver has not been started");                     \
    REQUIRE((ordinal) >= 0 && (ordinal) < DEVICES, INVALID_DEVICE, "there is no such device")

CALL(cuDeviceGetCount, hipGetDeviceCount)(int *out)
{
    ENTER_DEVICE(0);
    *out = DEVICES;
    return SUCCESS;
}

CALL(cuDeviceGet, hipDeviceGet)(int *out, int ordinal)
{
    ENTER_DEVICE(ordinal);
    *out = ordinal;
    return SUCCESS;
}

CALL(cuDeviceGetName, hipDeviceGetName)(char *out, int size, int ordinal)
{
    ENTER_DEVICE(ordinal);
    snprintf(out, size, "Stand-in %s", settings.architecture);
    return SUCCESS;
}

CALL(cuDeviceTotalMem_v2, hipDeviceTotalMem)(size_t *out, int ordinal)
{
    ENTER_DEVICE(ordinal);
    *out = settings.memory;
    return SUCCESS;
}

CALL(cuDeviceGetAttribute, hipDeviceGetAttribute)(int *out, int attribute, int ordinal)
{
    ENTER_DEVICE(ordinal);
    const struct {
        int cuda, hip, value;
    } known[] = {
        {16, 63, 4},                /* Multiprocessors. */
        {13, 5, 2000000},           /* Its clock, */
        {36, 60, 10000000},         /* and its memory's, in kHz. */
        {37, 59, 384},              /* The bits of the memory's bus. */
        {18, 16, 0},                /* Whether it is integrated. */
        {33, 67, 0xe0 + ordinal},   /* PCI bus, */
        {34, 68, 0},                /* device */
        {50, 69, 0},                /* and domain. */
        {75, -1, settings.sm / 10}, /* Compute capability. */
        {76, -1, settings.sm % 10},
    };
    for (size_t i = 0; i < sizeof known / sizeof *known; i++)
        if (attribute == (HIP ? known[i].hip : known[i].cuda)) {
            *out = known[i].value;
            return SUCCESS;
        }
    return refuse(INVALID_VALUE, __func__, "the stand-in lacks this attribute");
}

#if HIP

EXPORTED int hipGetDevicePropertiesR0600(char *out, int ordinal)
{
    enum { SIZE = 1472, ARCHITECTURE = 1160 };
    ENTER_DEVICE(ordinal);
    memset(out, 0, SIZE);
    snprintf(out + ARCHITECTURE, 256, "%s", settings.architecture);
    return SUCCESS;
}

EXPORTED int hipSetDevice(int ordinal)
{
    ENTER_DEVICE(ordinal);
    current = &devices[ordinal];
    return SUCCESS;
}

#else

EXPORTED int cuDeviceGetUuid_v2(unsigned char out[16], int ordinal)
{
    ENTER_DEVICE(ordinal);
    const char *given = getenv("CRIA_STAND_IN_UUID");
    memset(out, 0xe0 + ordinal, 16);
    for (int i = 0; i < 16 && given && ordinal == 0; i++)
        REQUIRE(sscanf(given + 2 * i, "%2hhx", &out[i]) == 1, INVALID_VALUE, "a bad UUID");
    return SUCCESS;
}

EXPORTED int cuDevicePrimaryCtxRetain(device **out, int ordinal)
{
    ENTER_DEVICE(ordinal);
    *out = &devices[ordinal];
    devices[ordinal].retained++;
    trace(*out, "retain");
    return SUCCESS;
}

/* The last release resets the device, which also ends its being lost. */
EXPORTED int cuDevicePrimaryCtxRelease_v2(int ordinal)
{
    ENTER_DEVICE(ordinal);
    device *d = &devices[ordinal];
    REQUIRE(d->retained, INVALID_CONTEXT, "the context is not retained");
    trace(d, "release");
    if (--d->retained) return SUCCESS;
    finish_streams(d);
    release_memory_of(d);
    d->streams = NULL;
    d->error = SUCCESS;
    return SUCCESS;
}

EXPORTED int cuCtxSetCurrent(device *context)
{
    ENTER_DEVICE(0);
    REQUIRE(!context || context->retained, INVALID_CONTEXT, "the context is not retained");
    current = context;
    return SUCCESS;
}

#endif
