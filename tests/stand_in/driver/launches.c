/* Modules, their functions, and the limits of a launch. An image is only checked: the code that
 * runs is the same source, compiled for fibers. */
#include <dlfcn.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "driver/driver.h"

typedef struct function {
    struct function *next;
    const stand_in_kernel *kernel;
    device *owner;
    uint32_t most_shared;
    uint64_t shape; /* Its address, once that has been asked for. */
} function;

typedef struct module {
    device *owner;
    function *functions;
} module;

static bool is_for_this_device(const char *image)
{
    if (HIP) return !strncmp(image, "__CLANG_OFFLOAD_BUNDLE__", 24) || !strncmp(image, "CCOB", 4);
    if (!strncmp(image, "\x50\xed\x55\xba", 4)) return (uintptr_t)image % 8 == 0;
    const char *target = strstr(image, ".target sm_");
    return target && atoi(target + strlen(".target sm_")) <= settings.sm;
}

CALL(cuModuleLoadData, hipModuleLoadData)(module **out, const char *image)
{
    ENTER;
    TRY(check_no_capture(__func__));
    REQUIRE(is_for_this_device(image), INVALID_IMAGE, "the image is not for this device");
    *out = allocate_zeroed(sizeof **out);
    (*out)->owner = current;
    trace(current, "load");
    return SUCCESS;
}

CALL(cuModuleUnload, hipModuleUnload)(module *m)
{
    ENTER_EVEN_IF_LOST;
    TRY(check_no_capture(__func__));
    REQUIRE(m && m->owner == current, INVALID_HANDLE, "the module is not the current device's");
    finish_streams(current);
    for (function *f; (f = m->functions); free(f)) {
        m->functions = f->next;
        if (f->shape) release_block(f->shape);
    }
    free(m);
    return current->error;
}

/* A module is taken to be the file of the first kernel that is asked of it. */
static int find_function(function **out, module *m, const char *name, int length, const char *call)
{
    TRY(check_no_capture(call)); /* The code may be loaded only now. */
    REQUIRE(m && m->owner == current, INVALID_HANDLE, "the module is not the current device's");
    char symbol[200];
    snprintf(symbol, sizeof symbol, "kernel_%.*s", length, name);
    const stand_in_kernel *kernel = dlsym(settings.kernels, symbol);
    if (!kernel || (m->functions && strcmp(kernel->file, m->functions->kernel->file) != 0))
        return NOT_FOUND;
    for (*out = m->functions; *out; *out = (*out)->next)
        if ((*out)->kernel == kernel) return SUCCESS;
    *out = allocate_zeroed(sizeof **out);
    **out = (function){m->functions, kernel, current, HIP ? 64 << 10 : 48 << 10};
    m->functions = *out;
    return SUCCESS;
}

CALL(cuModuleGetFunction, hipModuleGetFunction)(function **out, module *m, const char *name)
{
    ENTER;
    return find_function(out, m, name, (int)strlen(name), __func__);
}

CALL(cuModuleGetGlobal_v2, hipModuleGetGlobal)
(uint64_t *address, size_t *size, module *m, const char *name)
{
    ENTER;
    function *f;
    const char *suffix = strrchr(name, '_');
    if (!suffix || strcmp(suffix, "_shape") != 0) return NOT_FOUND;
    TRY(find_function(&f, m, name, (int)(suffix - name), __func__));
    REQUIRE(HIP ? address && size : address || size, INVALID_VALUE, "a result has nowhere to go");
    if (!f->shape) f->shape = place_on_device(f->kernel->shape, sizeof f->kernel->shape);
    if (address) *address = f->shape;
    if (size) *size = sizeof f->kernel->shape;
    return SUCCESS;
}

typedef struct launch_attribute {
    int id;
    _Alignas(8) int value[16];
} launch_attribute;

typedef struct launch_config {
    unsigned grid[3], block[3], shared;
    stream *stream;
    const launch_attribute *attributes;
    unsigned count;
} launch_config;

static int launch(const launch_config *config, const function *f, void **arguments, void **extra)
{
    enum { PROGRAMMATIC_STREAM_SERIALIZATION = 6 };
    const unsigned *grid = config->grid, *block = config->block;
    REQUIRE(f && f->owner == current, INVALID_HANDLE, "the function is not the current device's");
    const stand_in_kernel *kernel = f->kernel;
    const uint32_t widest = HIP ? UINT32_MAX / kernel->shape[0] : INT32_MAX;
    REQUIRE(grid[0] - 1 < widest && grid[1] - 1 < 65535 && grid[2] - 1 < 65535, INVALID_VALUE,
            "the grid is empty or too large");
    REQUIRE(block[0] == kernel->shape[0] && block[0] <= MOST_THREADS && block[1] == 1 &&
                block[2] == 1,
            INVALID_VALUE, "the kernel was compiled for another number of threads");
    REQUIRE(config->shared <= f->most_shared, INVALID_VALUE, "more shared memory than is allowed");
    REQUIRE(arguments && !extra, INVALID_VALUE, "the stand-in takes arguments only as a list");

    command c = {.kind = LAUNCH, .size = kernel->argument_size};
    REQUIRE(c.size <= sizeof c.arguments, INVALID_VALUE, "the arguments are too large");
    memcpy(c.arguments, arguments[0], c.size);
    c.launch =
        (stand_in_launch){kernel, NULL, {grid[0], grid[1], grid[2]}, block[0], config->shared};
    c.launch.spoiled = settings.spoil && fnmatch(settings.spoil, kernel->name, FNM_EXTMATCH) == 0;
    /* These have no arithmetic to spoil, so they lose half of their groups. */
    if (c.launch.spoiled && fnmatch("experts_@(convert|collect)", kernel->name, FNM_EXTMATCH) == 0)
        c.launch.grid[0] -= grid[0] / 2;
    for (unsigned i = 0; i < config->count; i++) {
        REQUIRE(config->attributes[i].id == PROGRAMMATIC_STREAM_SERIALIZATION && settings.sm >= 90,
                INVALID_VALUE, "this device lacks that attribute");
        c.overlaps = config->attributes[i].value[0];
    }
    return enqueue(config->stream, &c, __func__);
}

CALL(cuLaunchKernel, hipModuleLaunchKernel)
(const function *f, unsigned x, unsigned y, unsigned z, unsigned threads_x, unsigned threads_y,
 unsigned threads_z, unsigned shared, stream *s, void **arguments, void **extra)
{
    ENTER;
    const launch_config config = {{x, y, z}, {threads_x, threads_y, threads_z}, shared, s};
    return launch(&config, f, arguments, extra);
}

#if !HIP

EXPORTED int cuLaunchKernelEx(const launch_config *config, const function *f, void **arguments,
                              void **extra)
{
    ENTER;
    return launch(config, f, arguments, extra);
}

EXPORTED int cuFuncSetAttribute(function *f, int attribute, int value)
{
    enum { MAX_DYNAMIC_SHARED_SIZE_BYTES = 8, PREFERRED_SHARED_MEMORY_CARVEOUT = 9 };
    ENTER;
    const int most = settings.sm < 80 ? 64 << 10 : settings.sm < 90 ? 163 << 10 : MOST_SHARED;
    REQUIRE(f && f->owner == current, INVALID_HANDLE, "the function is not the current device's");
    if (attribute == PREFERRED_SHARED_MEMORY_CARVEOUT && value >= -1 && value <= 100)
        return SUCCESS;
    REQUIRE(attribute == MAX_DYNAMIC_SHARED_SIZE_BYTES && value >= 0 && value <= most,
            INVALID_VALUE, "the device lacks that attribute or that much shared memory");
    f->most_shared = value;
    return SUCCESS;
}

#endif
