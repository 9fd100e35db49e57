/* A driver finds the devices of one API, and opens back ends on them. drivers.c lists them all. */
#pragma once

#include "backend/backend.h"

enum { CRIA_MAX_DEVICES = 16 }; /* Of all the drivers together. */

typedef struct cria_driver cria_driver;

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

typedef struct cria_gpus {
    cria_device list[CRIA_MAX_DEVICES];
    int count;
} cria_gpus;

struct cria_driver {
    const char *name; /* Its devices' names begin with this. */
    /* Appends its devices, best first, while there is room. Fails if the API is not installed. */
    cria_status (*list)(cria_gpus *gpus, cria_error *err);
};

extern const cria_driver *const cria_gpu_drivers[]; /* Ends in NULL. */

/* The GPU driver whose name begins `device`, in any case; or NULL. It loads nothing. */
const cria_driver *cria_gpu_driver_of(const char *device);
