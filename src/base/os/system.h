/* The process, and the machine that it runs on. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

int cria_process_id(void);
void cria_host_name(char *name, size_t room);

/* Up to 256 bytes that nobody can predict. Sets errno on failure. */
bool cria_random_bytes(void *out, size_t size);

/* Between these two, the calling thread reads and writes numbers and dates as the C locale does,
 * whatever the program has chosen. The first returns NULL if memory ran out. */
void *cria_c_locale_begin(void);
void cria_c_locale_end(void *begun);

/* How many processors' worth of time a container allows, rounded down; UINT64_MAX for any. */
uint64_t cria_cpu_quota(void);

/* Lets the calling thread, and those that it starts, run on every processor that they may. */
void cria_cpu_unbind(void);

/* On ARM64 only, where a program cannot ask the processor. */
void cria_arm_features(bool *dotprod, bool *i8mm);

/* The bytes that the system's driver gives the GPU at this PCI address: its own, and those that it
 * may borrow from the machine. Zeros if the driver does not say, as only AMD's does. */
typedef struct cria_gpu_memory {
    uint64_t own, own_used, borrowed;
} cria_gpu_memory;

cria_gpu_memory cria_gpu_memory_at(const uint32_t address[4]);

/* False if there is no sign of a GPU. Far quicker than loading a driver to ask. */
bool cria_may_have_gpu(void);
/* Whether the system runs the driver that NVIDIA's library, or else AMD's, talks to. */
bool cria_has_compute_driver(bool amd);
