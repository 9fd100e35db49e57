/* A stand-in for Vulkan's loader. A real driver describes the device, compiles, and runs one
 * dispatch at a time; it must be lavapipe, whose addresses are the host's, unless nothing is run.
 * Memory, queues and clocks are the stand-in's own. A submission runs only once the host waits for
 * it, so a host that touches memory too early gets wrong results. It says on stderr what a real
 * device would not forgive. These variables control it:
 *
 *   CRIA_SHIM_KIND             integrated or discrete, with the heaps and queues that RADV has
 *   CRIA_SHIM_VENDOR           its PCI number; AMD's by default, if there is a kind
 *   CRIA_SHIM_MEMORY           bytes of its own: a card's, or what the firmware sets aside
 *   CRIA_SHIM_BORROWED         bytes of the machine's that it may take
 *   CRIA_SHIM_HIDE             extensions, and features in pose.c, that it lacks, between commas
 *   CRIA_SHIM_SLOWER           how many times as fast as the host's its clock runs, such as 0.01
 *   CRIA_SHIM_GROUP_TIME       or else, the nanoseconds that each workgroup adds to its clock
 *   CRIA_SHIM_QUICK            a shell pattern for "NAME CONSTANT...": these add a tenth of that
 *   CRIA_SHIM_COMPILE_TIME     seconds more that each pipeline takes to compile
 *   CRIA_SHIM_IDLE             1: no shader is compiled or run
 *   CRIA_SHIM_GRID             the most groups along each axis of a dispatch
 *   CRIA_SHIM_FAIL_ALLOCATION  N: the Nth allocation fails
 *   CRIA_SHIM_LOSE_AT          N: the Nth dispatch to run loses its device
 *   CRIA_SHIM_LOSE_WITH        a file: so does any dispatch, once that exists
 *   CRIA_SHIM_FLUSH            16: denormal halves are read as 0; 32: denormal results become 0
 *   CRIA_SHIM_SPOIL            a shell pattern: such kernels negate the floats that they store
 *   CRIA_SHIM_WATCH            1: judge what dispatches touch, as in watch.c; 2: shared memory too
 *   CRIA_SHIM_TRACE            a file that gets a line for each event; see tests/e2e/commands.py
 *   CRIA_SHIM_LISTINGS         a folder for each pipeline's statistics and code; nothing runs */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#define EXPORTED __attribute__((visibility("default")))

/* Defines a call of the API, which loader.c then finds by its name. */
#define CALL(type, name)                                                                           \
    EXPORTED __typeof__(*(PFN_vk##name)0) shim_vk##name;                                           \
    type shim_vk##name
#define REAL(name) ((PFN_vk##name)real_call("vk" #name))

/* Holds the one lock until the block ends. */
#define LOCKED __attribute__((cleanup(unlock), unused)) const int locked = pthread_mutex_lock(&lock)

#define NEW(type, ...) ((type *)duplicate(&(type){__VA_ARGS__}, sizeof(type)))
#define LIST(type)                                                                                 \
    struct {                                                                                       \
        type *at;                                                                                  \
        size_t count;                                                                              \
    }
#define APPEND(list, ...)                                                                          \
    ((list).at = grown((list).at, (list).count, sizeof *(list).at),                                \
     (list).at[(list).count++] = (__VA_ARGS__))
#define EACH(item, list)                                                                           \
    for (__auto_type item = (list).at; (item) != (list).at + (list).count; (item)++)

enum { FAMILIES = 3, QUEUES = 4, PUSHED_BYTES = 128 };

typedef struct VkQueue_T {
    struct device *device;
    int family, number;
} queue;

typedef struct device {
    VkDevice real;
    VkPhysicalDevice physical;
    VkQueue real_queue;
    VkCommandPool pool;
    VkCommandBuffer commands;
    int number;
    bool lost;
    double clock;          /* In nanoseconds. */
    VkDeviceSize taken[2]; /* Of other memory, and of local. */
    queue queues[FAMILIES][QUEUES];
} device;

typedef struct VkBuffer_T {
    const device *device;
    uint64_t address, size;
    bool shared;         /* Between queue families. */
    unsigned families;   /* A bit for each that has used it. */
    uint64_t *bits[2];   /* For watch.c: one for each byte read, and written. */
    uint64_t first, end; /* Those lie between these. */
} buffer;

typedef struct VkPipeline_T {
    VkPipeline real;
    char name[64];
    bool quick;
} pipeline;

struct VkQueryPool_T {
    uint64_t *times; /* 0 until written. */
};

typedef struct launch {
    const pipeline *pipeline;
    VkPipelineLayout layout;
    uint32_t pushed_size, base[3], grid[3];
    char pushed[PUSHED_BYTES];
} launch;

/* loader.c */
extern pthread_mutex_t lock;
void unlock(const int *unused);
void *real_call(const char *name);
const char *control(const char *name); /* NULL if it is not set. */
double number(const char *name);       /* 0 if it is not set. */
void *duplicate(const void *from, size_t size);
void *zeros(size_t count, size_t size);
void *grown(void *items, size_t count, size_t size);
void *find_link(const void *chain, VkStructureType type);
__attribute__((format(printf, 2, 3))) void trace(const device *d, const char *format, ...);
__attribute__((format(printf, 1, 2))) void complain(const char *format, ...);

/* pose.c */
device *device_of(VkDevice handle);

/* memory.c */
buffer *buffer_at(const device *d, uint64_t address, uint64_t size); /* NULL if none has it all. */
void note_use(buffer *b, const queue *q);

/* commands.c */
void hold(VkCommandBuffer commands, int change); /* Counts the submissions that have yet to run. */
void run_commands(const queue *q, VkCommandBuffer commands);

/* pipelines.c */
void run_alone(const device *d, const launch *l);
void run_launch(const queue *q, const launch *l);

/* Each thread of a watched shader notes these in a list of its own, which ends in zeros. Every
 * thread has at least the note of its arguments. */
enum { READ, WRITE, ATOMIC, BARRIER, MEMORY_BARRIER, SUBGROUP_BARRIER };
typedef union note {
    uint64_t bits;
    struct {
        uint64_t address : 48, size : 9, alignment : 3, kind : 3,
            is_shared : 1; /* As a power of 2. */
    };
    struct {
        uint64_t offset : 24, room : 17, variable : 7; /* In shared memory. */
    };
} note;

/* It lies at the same place in every run, so that the driver's cache of shaders works. */
enum { MOST_THREADS = 1024, MOST_NOTES = (1 << 19) - 8 };
#define NOTES ((note(*)[MOST_NOTES])((uintptr_t)1 << 36))

typedef struct event {
    note what;
    uint32_t group, thread;
} event;
typedef LIST(event) events;

/* rewrite.c. Returns the module as the controls want it, for the caller to free. */
uint32_t *rewrite(const uint32_t *words, size_t *size, const char *name);

/* watch.c */
void watch_launch(const queue *q, const launch *l);
bool object(const char *kernel, const event *e, const char *why); /* Returns false. */

/* races.c */
typedef struct range {
    uint64_t start, end;
} range;
typedef LIST(range) ranges;
void find_races(const launch *l, const events *log, const ranges *written);
