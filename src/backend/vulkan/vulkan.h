/* The Vulkan back end, as placement sees it. A build without Vulkan finds no devices. */
#pragma once

#include "backend/backend.h"

enum { CRIA_MAX_DEVICES = 16 };

typedef enum cria_device_kind {
    CRIA_DEVICE_DISCRETE,
    CRIA_DEVICE_INTEGRATED,
    CRIA_DEVICE_SOFTWARE,
} cria_device_kind;

typedef struct cria_device {
    char name[16], description[256], driver[512]; /* The name is as in "Vulkan0". */
    cria_device_kind kind;
    int number;        /* In the loader's own list. */
    const char *lacks; /* If not NULL, something that cria needs. */
    bool repeats;      /* An earlier entry is the same GPU, under another driver. */
    int subgroup_size;
    /* The caller may clear these two, to run the other shaders. */
    bool integer_dot;
    struct cria_patch {
        uint32_t m, n, k; /* The shape of its cooperative matrices of bytes; 0 if we use none. */
    } patch;
    uint64_t total, free; /* Bytes. */
} cria_device;

/* Discrete GPUs first, software last. Fails, with a count of 0, where Vulkan is not installed. */
cria_status cria_vulkan_devices(cria_device devices[CRIA_MAX_DEVICES], int *count, cria_error *err);

/* What a plan would take of a device's memory. `state` is for one sequence of the usual length.
 * Refuses a plan that the shaders cannot run. */
typedef struct cria_device_needs {
    uint64_t weights, scratch, state;
    cria_backend blocks; /* Only its tables and sizes mean anything. */
} cria_device_needs;

cria_status cria_vulkan_measure(cria_device_needs *out, const cria_plan *plan,
                                const cria_backend_options *options, cria_error *err);

/* Takes at most device->free bytes, and reserves now the `state` that the plan needs. */
cria_status cria_vulkan_open(cria_backend **out, const cria_plan *plan,
                             const cria_backend_options *options, const cria_device *device,
                             cria_error *err);
