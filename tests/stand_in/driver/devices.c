/* The settings, the devices and their contexts. */
#include <dlfcn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "driver/driver.h"

struct settings settings;
device devices[MOST_DEVICES];
_Thread_local device *current;
uint64_t announcements;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t news = PTHREAD_COND_INITIALIZER;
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

void sleep_until_news(void)
{
    struct timespec soon; /* The host may itself write what a kernel waits for. */
    clock_gettime(CLOCK_REALTIME, &soon);
    soon.tv_nsec += 2000000;
    soon.tv_sec += soon.tv_nsec / 1000000000;
    soon.tv_nsec %= 1000000000;
    pthread_cond_timedwait(&news, &mutex, &soon);
}

void announce(void)
{
    announcements++;
    pthread_cond_broadcast(&news);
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

static uint64_t number_for(int ordinal, const char *variable, uint64_t otherwise)
{
    const char *text = getenv(variable);
    while (text && ordinal-- > 0 && strchr(text, ',')) text = strchr(text, ',') + 1;
    return text ? strtoull(text, NULL, 10) : otherwise;
}

static uint64_t number(const char *variable, uint64_t otherwise)
{
    return number_for(0, variable, otherwise);
}

static int choose_order(void)
{
    const char *order = getenv("CRIA_STAND_IN_ORDER");
    return !order || !strcmp(order, "late") ? LATE : !strcmp(order, "eager") ? EAGER : MIXED;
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
        .n_devices = (int)number("CRIA_STAND_IN_DEVICES", 2),
        .peers = number("CRIA_STAND_IN_PEERS", 1),
        .one_queue = number("CRIA_STAND_IN_ONE_QUEUE", 0),
        .order = choose_order(),
        .seed = number("CRIA_STAND_IN_ORDER", 0),
        .pinnable = number("CRIA_STAND_IN_PINNABLE", UINT64_MAX),
        .fail_allocation = number("CRIA_STAND_IN_FAIL_ALLOCATION", 0),
        .lose_at = number("CRIA_STAND_IN_LOSE_AT", 0),
    };
    if ((strncmp(settings.architecture, "gfx", 3) == 0) != HIP) return NO_DEVICE;
    REQUIRE(settings.n_devices >= 1 && settings.n_devices <= MOST_DEVICES, INVALID_VALUE,
            "there can be 1 to 8 devices");
    if (!HIP) settings.sm = atoi(settings.architecture + strlen("sm_"));

    char name[100];
    snprintf(name, sizeof name, "%s.so", settings.architecture);
    settings.kernels = dlopen(name, RTLD_NOW);
    REQUIRE(settings.kernels, INVALID_VALUE, dlerror());
    settings.run = dlsym(settings.kernels, "stand_in_run");
    if (traced) trace_file = fopen(traced, "ae");
    for (int i = 0; i < settings.n_devices; i++)
        devices[i] = (device){
            .number = i,
            .key = pkey_alloc(0, PKEY_DISABLE_ACCESS),
            .multiprocessors = (int)number_for(i, "CRIA_STAND_IN_MULTIPROCESSORS", 4),
            .memory = number_for(i, "CRIA_STAND_IN_MEMORY", 4ull << 30),
        };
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
    REQUIRE((ordinal) >= 0 && (ordinal) < settings.n_devices, INVALID_DEVICE,                      \
            "there is no such device")

CALL(cuDeviceGetCount, hipGetDeviceCount)(int *out)
{
    ENTER_DEVICE(0);
    *out = settings.n_devices;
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
    *out = devices[ordinal].memory;
    return SUCCESS;
}

CALL(cuDeviceGetAttribute, hipDeviceGetAttribute)(int *out, int attribute, int ordinal)
{
    ENTER_DEVICE(ordinal);
    const struct {
        int cuda, hip, value;
    } known[] = {
        {16, 63, devices[ordinal].multiprocessors},
        {13, 5, 2000000},   /* Its clock, */
        {36, 60, 10000000}, /* and its memory's, in kHz. */
        {37, 59, 384},      /* The bits of the memory's bus. */
        {18, 16, (int)number_for(ordinal, "CRIA_STAND_IN_INTEGRATED", 0)},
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

CALL(cuDeviceCanAccessPeer, hipDeviceCanAccessPeer)(int *out, int ordinal, int peer)
{
    ENTER_DEVICE(ordinal);
    REQUIRE(peer >= 0 && peer < settings.n_devices, INVALID_DEVICE, "there is no such peer");
    *out = settings.peers && peer != ordinal;
    return SUCCESS;
}

#if !HIP
/* Only sm_90 has NVLink here. */
EXPORTED int cuDeviceGetP2PAttribute(int *out, int id, int ordinal, int peer)
{
    enum { NATIVE_ATOMIC_SUPPORTED = 3 };
    ENTER_DEVICE(ordinal);
    REQUIRE(peer >= 0 && peer < settings.n_devices && peer != ordinal, INVALID_DEVICE,
            "there is no such peer");
    REQUIRE(id == NATIVE_ATOMIC_SUPPORTED, INVALID_VALUE, "the stand-in lacks that attribute");
    *out = settings.peers && settings.sm == 90;
    return SUCCESS;
}
#endif

CALL(cuCtxEnablePeerAccess, hipDeviceEnablePeerAccess)(device_name name, unsigned flags)
{
    ENTER;
    const device *peer = named(name);
    TRY(check_no_capture(__func__));
    REQUIRE(flags == 0, INVALID_VALUE, "the flags must be 0");
    REQUIRE(peer && peer != current, INVALID_CONTEXT, "this is not another open device");
    REQUIRE(settings.peers, PEERS_UNSUPPORTED, "the devices cannot reach each other");
    if (current->peers >> peer->number & 1) return PEER_ENABLED;
    current->peers |= 1u << peer->number;
    trace(current, "peer %d", peer->number);
    return SUCCESS;
}

#if HIP

const device *named(int ordinal)
{
    return ordinal >= 0 && ordinal < settings.n_devices ? &devices[ordinal] : NULL;
}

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

const device *named(const device *context)
{
    return context && context->retained ? context : NULL;
}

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
    for (stream **link = &streams; *link;)
        if ((*link)->waiting.owner == d) *link = (*link)->next;
        else link = &(*link)->next;
    for (int i = 0; i < settings.n_devices; i++) devices[i].peers &= ~(1u << ordinal);
    d->peers = 0;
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
