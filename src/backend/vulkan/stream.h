/* A device's queues, and the commands that go to them. */
#pragma once

#include <stdatomic.h>

#include "backend/gpu/device.h"
#include "backend/vulkan/loader.h"
#include "backend/vulkan/pace.h"
#include "base/os/thread.h"

/* After those of cria_gpu_queue comes one for `read`, which any thread may use in its turn. */
enum { CRIA_QUEUE_READS = CRIA_QUEUE_UPLOADS + 1, CRIA_VULKAN_QUEUES };

enum {
    CRIA_VULKAN_RING = 32,                   /* Submissions that a queue can have under way, */
    CRIA_VULKAN_ARGUMENTS = 128 << 10,       /* and the room of each for arguments. */
    CRIA_VULKAN_REPLAY_ARGUMENTS = 12 << 20, /* That of all replays. */
    CRIA_VULKAN_BOUNCES = 4,
    CRIA_VULKAN_BOUNCE = 2 << 20,
};

struct cria_gpu_code {
    VkPipeline pipeline;
    cria_speed speed;
};

/* As in shaders/common.glsl. */
typedef struct cria_vulkan_push {
    cria_address arguments;
    uint32_t first[3], unused;
} cria_vulkan_push;

/* A queue and a count of its submissions, in one word. Zero has always been reached. */
typedef uint64_t cria_vulkan_point;

struct cria_gpu_mark {
    _Atomic cria_vulkan_point point;
    cria_gpu_device *device;
    double busy; /* Its queue's, once that has retired the point. */
    cria_mark next;
};

/* Commands as they are recorded, with what is left of the memory for their arguments. */
typedef struct cria_vulkan_recording {
    VkCommandBuffer commands;
    cria_staged arguments;
    size_t room;
    cria_bill bill;
    double filling; /* The seconds that the host took over what they copy. */
} cria_vulkan_recording;

/* Several may share a VkQueue. Each submission is timed, and raises `timeline` by one. */
typedef struct cria_vulkan_queue {
    VkQueue queue;
    uint32_t family, index, timestamp_bits;
    VkPipelineStageFlags stages; /* Those that it has. */
    VkCommandPool pool;
    VkSemaphore timeline;
    VkQueryPool timestamps;
    struct cria_submission {
        VkCommandBuffer head, tail; /* Before and after a replay, if it has one. */
        cria_bill bill;
        double seconds;
        double filling;
    } ring[CRIA_VULKAN_RING];
    uint64_t submitted, timed, retired;
    double busy;           /* The seconds that those retired took. */
    _Atomic double waited; /* The seconds for which the host last had to. */
    cria_speed copies;
    int failure; /* Once there is one, it takes no more commands. */

    cria_vulkan_recording open; /* The next submission, if it has `commands`. */
    VkCommandBuffer replay;
    cria_vulkan_point follows;
} cria_vulkan_queue;

typedef struct cria_vulkan_stream {
    cria_vulkan_queue queues[CRIA_VULKAN_QUEUES];
    cria_mutex queueing; /* Held to submit, and to read timestamps. */
    cria_mutex reading;
    cria_mark marks;
    cria_staged arguments; /* Of the work queue's ring, and then of replays. */

    /* When their memory for arguments is used up, all go stale together. */
    struct cria_vulkan_replay {
        VkCommandBuffer commands;
        uint64_t generation;
        cria_bill bill;
    } replays[CRIA_GPU_REPLAYS];
    uint64_t generation;
    size_t replay_arguments;

    /* Pieces through which the host's other memory passes: uploads take turns, and reads the last.
     */
    cria_staged bounces;
    cria_vulkan_point bounced[CRIA_VULKAN_BOUNCES];
    unsigned n_bounced;
} cria_vulkan_stream;

/* families.c: what the device is to be created with. Returns how many families, or 0. */
uint32_t cria_vulkan_choose_queues(cria_gpu_device *d, VkPhysicalDevice physical,
                                   VkDeviceQueueCreateInfo *out);
int cria_vulkan_open_stream(cria_gpu_device *d);
void cria_vulkan_close_stream(cria_gpu_device *d);

/* submissions.c */
int cria_vulkan_record(cria_gpu_device *d, VkCommandBuffer *commands, const cria_vulkan_queue *q,
                       VkCommandBufferUsageFlags usage);         /* Allocates it the first time. */
int cria_vulkan_begin(cria_gpu_device *d, cria_vulkan_queue *q); /* Unless one is open. */
int cria_vulkan_insert(cria_gpu_device *d, cria_vulkan_queue *q, VkCommandBuffer replay);
int cria_vulkan_end(cria_gpu_device *d, cria_vulkan_queue *q); /* Submits any that is open. */
/* Waits until so many are done, and learns from their times. */
int cria_vulkan_retire(cria_gpu_device *d, cria_vulkan_queue *q, uint64_t count);
/* Ends, and even if that fails, retires all. */
int cria_vulkan_drain(cria_gpu_device *d, cria_vulkan_queue *q);
cria_vulkan_point cria_vulkan_latest(const cria_gpu_device *d, const cria_vulkan_queue *q);
/* Both on any thread. */
int cria_vulkan_reached(cria_gpu_device *d, cria_vulkan_point point, bool *out);
int cria_vulkan_await(cria_gpu_device *d, cria_vulkan_point point);

/* commands.c */
void cria_vulkan_barrier(const cria_gpu_device *d, VkCommandBuffer commands,
                         VkPipelineStageFlags from, VkPipelineStageFlags to);
int cria_vulkan_copy_on(cria_gpu_device *d, cria_vulkan_queue *q, cria_address to,
                        cria_address from, uint64_t size);
int cria_vulkan_copy(cria_gpu_device *d, cria_address to, cria_address from, uint64_t size);
int cria_vulkan_clear(cria_gpu_device *d, cria_address address, uint64_t size);
int cria_vulkan_launch(cria_gpu_device *d, cria_gpu_run *run, int first, int end);
bool cria_vulkan_capture(cria_gpu_device *d, int replay, cria_gpu_run *run, int count);
bool cria_vulkan_is_stale(const cria_gpu_device *d, int replay);
int cria_vulkan_replay(cria_gpu_device *d, int replay);
int cria_vulkan_forget(cria_gpu_device *d, int replay);
int cria_vulkan_submit(cria_gpu_device *d);
int cria_vulkan_wait(cria_gpu_device *d);

/* queues.c */
extern const cria_queue_calls cria_vulkan_queues;
