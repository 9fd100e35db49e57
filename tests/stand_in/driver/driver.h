/* A stand-in for NVIDIA's driver, or with HIP set, for AMD's runtime. It is as strict and as late
 * as their manuals allow, and says on stderr why it refuses a call. These variables control it:
 *
 *   CRIA_STAND_IN                  sm_75, sm_80 (the default), sm_90, gfx1100 or gfx1201
 *   CRIA_STAND_IN_DEVICES          1 to 8; 2 by default
 *   CRIA_STAND_IN_MEMORY           bytes of each device, as a list whose last number repeats
 *   CRIA_STAND_IN_MULTIPROCESSORS  likewise
 *   CRIA_STAND_IN_INTEGRATED       likewise, 1 for a device that says it is integrated
 *   CRIA_STAND_IN_PEERS            0: no device can reach another's memory; 2: such copies are lost
 *   CRIA_STAND_IN_NCCL             absent, refuses (to join), or drops (what peers send)
 *   CRIA_STAND_IN_MAIL             lost or torn: none or half of a kernel's store_far arrives
 *   CRIA_STAND_IN_ONE_QUEUE        1: a device's streams share a queue, so a wait is for them all
 *   CRIA_STAND_IN_PINNABLE         bytes of the program's own memory that can be pinned
 *   CRIA_STAND_IN_ORDER            when streams run: late (the default), eager, or a seed for a mix
 *   CRIA_STAND_IN_VERSION          the driver's, as it reports it
 *   CRIA_STAND_IN_UUID             the first CUDA device's, as 32 hex digits
 *   CRIA_STAND_IN_FAIL_ALLOCATION  N: the Nth allocation, of either memory, fails
 *   CRIA_STAND_IN_LOSE_AT          N: the Nth kernel to run loses its device
 *   CRIA_STAND_IN_SPOIL            a shell pattern: kernels with such a name give wrong results
 *   CRIA_STAND_IN_TRACE            a file that gets a line for each event; see tests/e2e/gpus.py */
#pragma once

#include <pthread.h>
#include <stdio.h>

#include "launch.h"

#if HIP
#define CALL(cuda, hip) EXPORTED int hip
#else
#define CALL(cuda, hip) EXPORTED int cuda
#endif

/* The vendors agree on these. */
#define ERRORS(X)                                                                                  \
    X(SUCCESS, 0, "no error")                                                                      \
    X(INVALID_VALUE, 1, "invalid argument")                                                        \
    X(OUT_OF_MEMORY, 2, "out of memory")                                                           \
    X(NOT_INITIALIZED, 3, "initialization error")                                                  \
    X(NO_DEVICE, 100, "no device is detected")                                                     \
    X(INVALID_DEVICE, 101, "invalid device ordinal")                                               \
    X(INVALID_IMAGE, 200, "device kernel image is invalid")                                        \
    X(INVALID_CONTEXT, 201, "invalid device context")                                              \
    X(PEERS_UNSUPPORTED, 217, "peer access is not supported between these two devices")            \
    X(INVALID_HANDLE, 400, "invalid resource handle")                                              \
    X(ILLEGAL_STATE, 401, "the operation cannot be performed in the present state")                \
    X(NOT_FOUND, 500, "named symbol not found")                                                    \
    X(NOT_READY, 600, "device not ready")                                                          \
    X(PEER_ENABLED, 704, "peer access is already enabled")                                         \
    X(ALREADY_PINNED, 712, "part or all of the memory range is already mapped")                    \
    X(NOT_PINNED, 713, "pointer does not correspond to a registered memory region")                \
    X(LAUNCH_FAILED, 719, "unspecified launch failure")                                            \
    X(CAPTURE_UNSUPPORTED, 900, "operation not permitted when stream is capturing")                \
    X(CAPTURE_INVALIDATED, 901, "operation failed due to a previous error during capture")         \
    X(CAPTURE_ISOLATION, 905, "dependency created on uncaptured work in another stream")           \
    X(CAPTURE_WRONG_THREAD, 908, "capture was begun on another thread")
#define ERROR_CODE(name, code, text) name = (code),
enum { ERRORS(ERROR_CODE) };

enum { MOST_DEVICES = 8 };

typedef struct device {
    int number, retained;
    int key;   /* Protects its memory; -1 where the processor or the system has no such keys. */
    int error; /* Once lost, it gives this for every call. */
    int multiprocessors;
    unsigned peers; /* A bit for each device whose memory it has been let into. */
    uint64_t memory, used;
} device;

#if HIP
typedef int device_name;
#else
typedef const device *device_name; /* Its context. */
#endif

extern struct settings {
    const char *architecture, *spoil;
    int sm; /* 0 for AMD. */
    int n_devices;
    bool one_queue;
    enum { NO_PEERS, PEERS, FAULTY_PEERS } peers;
    enum { LATE, EAGER, MIXED } order;
    uint64_t seed, pinnable, fail_allocation, lose_at;
    void *kernels;
    stand_in_runner *run;
} settings;

extern device devices[MOST_DEVICES];
extern _Thread_local device *current;
extern uint64_t announcements;

/* One call runs at a time. Those that use a device start with ENTER, or if they release something,
 * which works on a lost device too, with ENTER_EVEN_IF_LOST. */
#define LOCK __attribute__((cleanup(unlock), unused)) const int locked = lock()
#define TRY(call)                                                                                  \
    do {                                                                                           \
        const int failure = (call);                                                                \
        if (failure) return failure;                                                               \
    } while (0)
#define ENTER_EVEN_IF_LOST                                                                         \
    LOCK;                                                                                          \
    TRY(check_context(__func__))
#define ENTER                                                                                      \
    ENTER_EVEN_IF_LOST;                                                                            \
    TRY(current->error)
#define REQUIRE(condition, code, why) TRY((condition) ? 0 : refuse(code, __func__, why))

int lock(void);
void unlock(const int *locked);
void sleep_until_news(void); /* Without the lock, until `announce`, or for a moment. */
void announce(void);
const device *named(device_name name); /* Or NULL. */
int check_context(const char *call);
void *allocate_zeroed(size_t size); /* Or aborts. */
__attribute__((format(printf, 2, 3))) void trace(const device *d, const char *format, ...);

static inline int refuse(int code, const char *call, const char *why)
{
    fprintf(stderr, "stand-in: %s: %s\n", call, why);
    return code;
}

/* memory.c */
typedef struct block {
    struct block *next;
    device *owner;
    enum { ON_DEVICE, PINNED, REGISTERED } kind;
    uint64_t address, size;
    unsigned char *pages;
    size_t span;
} block;

const block *block_at(uint64_t address); /* NULL for pageable memory. */
uint64_t place_on_device(const void *data, size_t size);
void release_block(uint64_t address);
void release_memory_of(const device *d);
void allow(const device *d, bool allowed); /* Lets this thread touch its memory. */

/* queues.c */
typedef struct stream stream;
typedef struct command command;

/* A point in a stream, as one recording of an event sets it. */
typedef struct moment {
    int holders;
    stream *stream; /* NULL once it is reached. */
    double seconds; /* When that was. */
} moment;

struct command {
    command *next;
    enum { LAUNCH, COPY, FILL, MARK, FOLLOW, MEETING } kind;
    const char *name;  /* A copy's direction, or what a meeting is for. */
    uint64_t to, from; /* A fill's `from` is its byte. */
    size_t size;       /* Of a copy or a fill, or else of the arguments. */
    moment *moment;
    /* Work that needs several streams. It is called again and again while it is next in its stream,
     * with all memory in reach, until it returns true. It calls `announce` when it has changed what
     * another may be waiting for. */
    bool (*attend)(stream *s, command *c);
    stand_in_launch launch;
    bool begun;
    bool overlaps; /* The launch may begin before the one before it has ended. */
    _Alignas(16) char arguments[4096];
};

typedef struct queue {
    command *first, *last;
    device *owner;
    bool executable; /* Of a graph. */
} queue;

struct stream {
    stream *next;
    queue waiting, *captured;
    int haste; /* In how many of 4 cases it runs without being waited for. */
    int mode;
    pthread_t capturer;
    bool invalidated;
};

extern stream *streams; /* Of all devices. */

void append(queue *q, const command *c);
void empty(queue *q);
void let_go(moment *m); /* Accepts NULL. */
int choose_haste(void);
void trace_command(const command *c, const char *launch);
void start(stream *s, const command *first); /* Adds those commands, and may run some. */
void nudge(stream *s);                       /* Runs the least that brings it further. */
/* These three may give up the lock for a while. */
void await(moment *m);
int finish(stream *s);
void finish_streams(const device *d);
bool run(device *d, command *c); /* False while a kernel waits for another device. */

/* streams.c */
int check_stream(const stream *s, const char *call);
int check_plain_stream(stream *s, const char *call); /* Also that it is not capturing. */
int check_no_capture(const char *call); /* For the calls that end a capture with an error. */
int enqueue(stream *s, const command *c, const char *call);
int run_now(stream *s, command *c, const char *call); /* After all that is in `s`. */
