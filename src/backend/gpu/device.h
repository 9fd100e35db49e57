/* The seam between gpu/ and a GPU's API: memory, kernels and one stream of commands. An API's
 * folder defines the device and its calls, and makes a driver of those and the three functions
 * below them. */
#pragma once

#include "backend/driver.h"

enum { CRIA_GPU_CONSTANTS = 8, CRIA_GPU_ARGUMENT_BYTES = 4000, CRIA_GPU_REPLAYS = 2048 };

typedef struct cria_gpu_device cria_gpu_device;
typedef struct cria_gpu_code *cria_code;           /* A kernel, as an API has compiled it. */
typedef const struct cria_gpu_kernel *cria_kernel; /* One as ops know it. */
typedef uint64_t cria_address;

/* A kernel by name, with the constants that it is compiled for. records/ has its arguments. */
typedef struct cria_variant {
    const char *name;
    uint32_t constants[CRIA_GPU_CONSTANTS];
    bool plain;    /* Without optional instructions, where an API builds kernels both ways. */
    uint8_t lanes; /* The width of subgroup that it prefers to the device's usual one, or 0. */
} cria_variant;

typedef struct cria_grid {
    uint64_t x, y, z; /* Workgroups. */
} cria_grid;

/* Host memory that the device also reaches. */
typedef struct cria_staged {
    void *data;
    cria_address address;
} cria_staged;

enum { CRIA_GPU_WINDOW = 32 };

/* Where a dispatch belongs in the plan, so that they can be reordered and replayed. Steps are
 * numbered from 1, and bit k of a mask stands for the step k + 1 places before. A dispatch depends
 * on all that is further back, and one of step 0 on everything, as everything does on it. */
typedef struct cria_gpu_order {
    uint32_t step;
    uint32_t follows; /* Steps that write what this one uses, or use what it writes. */
    uint32_t crosses; /* Those of them where more than a token's own values is at stake. */
    uint32_t rows;    /* How many the step runs for, if they start at the first; or else 0. */
    uint32_t recurs;  /* The batch is of a kind that comes again and again, as in decoding. */
} cria_gpu_order;

/* One or more dispatches, as they go to an API. */
typedef struct cria_launch {
    cria_code code;
    const void *arguments;
    size_t size;
    uint32_t grid[3];
    bool waits; /* For all before it. Otherwise it may overlap those since the last that did. */
    uint64_t bytes, multiplies; /* As far as they were counted. */
} cria_launch;

typedef struct cria_gpu_run cria_gpu_run;

/* Its arguments last until the next call. */
cria_launch cria_gpu_launch(cria_gpu_run *run, int number);

/* A point in a queue. It lasts until its device closes, and setting it again moves it. */
typedef struct cria_gpu_mark *cria_mark;

/* Commands go to the first. The second only copies, and does so meanwhile. */
typedef enum cria_gpu_queue { CRIA_QUEUE_WORK, CRIA_QUEUE_UPLOADS } cria_gpu_queue;

/* How queues, of one device or several, wait for each other. What is added to a queue
 * need not start until the next mark in it. */
typedef struct cria_queue_calls {
    int (*mark_new)(cria_gpu_device *device, bool timed, cria_mark *out);
    int (*mark)(cria_gpu_device *device, cria_gpu_queue queue, cria_mark mark);
    /* The queue goes on once `mark`, as it is set now, has been reached on any device. */
    int (*follow)(cria_gpu_device *device, cria_gpu_queue queue, cria_mark mark);
    int (*reached)(cria_gpu_device *device, cria_mark mark, bool *out);
    int (*await)(cria_gpu_device *device, cria_mark mark); /* On any thread. */
    int (*time)(cria_gpu_device *device, cria_mark from, cria_mark to, double *seconds);

    /* Lets every device of the API copy straight from this memory, until it is unpinned. */
    int (*pin)(cria_gpu_device *device, void *data, size_t size);
    void (*unpin)(cria_gpu_device *device, void *data); /* First waits for both its queues. */
    int (*upload)(cria_gpu_device *device, cria_gpu_queue queue, cria_address to, const void *from,
                  uint64_t size);
    /* On the work queue. Unless the two can reach each other, the driver relays it. The first few
     * wait for the queue. So do all on a machine that spoils them, and those set *spoils. */
    int (*copy_from)(cria_gpu_device *device, cria_address to, cria_gpu_device *peer,
                     cria_address from, uint64_t size, bool *spoils);
    /* On any thread, at once. */
    int (*read)(cria_gpu_device *device, void *to, cria_address from, uint64_t size);
} cria_queue_calls;

typedef enum cria_fault_kind {
    CRIA_FAULT_OTHER,
    CRIA_FAULT_LOST,
    CRIA_FAULT_NO_MEMORY,
} cria_fault_kind;

typedef struct cria_fault {
    cria_fault_kind kind;
    const char *words; /* The driver's own, or NULL. */
} cria_fault;

/* An int is 0, or else one of the API's error codes. After one, only `wait` and the calls that
 * release things are made. */
typedef struct cria_gpu_calls {
    const char *isa;
    uint32_t row_threads; /* In a group of the kernel "rows". */
    bool whole_heads; /* Its kernel "delta" gives a group all of a head, and so also finishes it. */
    bool has_peak_kernels; /* "peak", and with matrices of bytes "peak_matrices". */
    cria_fault (*explain)(const cria_gpu_device *device, int code); /* Accepts NULL. */
    const struct cria_gpu_op *gather; /* Optional: one that does not go through the host. */
    const cria_queue_calls *queues;
    const struct cria_product_calls *products;
    const struct cria_attention_calls *attention;

    /* Any *out is closed, even after a failure. `kernel_folder` may be NULL. */
    int (*open)(cria_gpu_device **out, cria_grid *largest, const cria_device *info,
                const char *kernel_folder);
    void (*close)(cria_gpu_device *device); /* Also releases all its memory. */

    cria_address (*allocate)(cria_gpu_device *device, uint64_t size); /* 0 if there is no room. */
    int (*allocate_staging)(cria_gpu_device *device, size_t size, cria_staged *out);
    void (*release)(cria_gpu_device *device, cria_address address);

    int (*compile)(cria_gpu_device *device, const cria_variant *variant, cria_code *out);
    void (*release_kernel)(cria_gpu_device *device, cria_code code);          /* Accepts NULL. */
    void (*save_kernels)(cria_gpu_device *device, const char *kernel_folder); /* Optional. */

    /* Each of these follows all before it, and need not start until it is submitted. */
    int (*launch)(cria_gpu_device *device, cria_gpu_run *run, int first, int end);
    int (*replay)(cria_gpu_device *device, int replay);
    int (*copy)(cria_gpu_device *device, cria_address to, cria_address from, uint64_t size);
    int (*clear)(cria_gpu_device *device, cria_address address, uint64_t size);
    int (*submit)(cria_gpu_device *device);
    int (*wait)(cria_gpu_device *device); /* For all that was submitted. */

    /* Replays are numbered below CRIA_GPU_REPLAYS. Capturing runs nothing. It only saves time, so
     * it may be refused, and a device that has failed says so at the launch. */
    bool (*capture)(cria_gpu_device *device, int replay, cria_gpu_run *run, int count);
    bool (*is_stale)(const cria_gpu_device *device, int replay); /* Optional. */
    int (*forget)(cria_gpu_device *device, int replay);
} cria_gpu_calls;

/* Returns from the calling function if one of an API's calls fails. */
#define CRIA_GPU_TRY(call)                                                                         \
    do {                                                                                           \
        const int try_code = (call);                                                               \
        if (try_code) return try_code;                                                             \
    } while (0)

/* As in cria_driver. */
bool cria_gpu_supports(const cria_device *device, const cria_plan *plan, const cria_op *op,
                       const cria_backend_options *options, cria_error *why);
cria_status cria_gpu_measure(cria_device_needs *out, const cria_device *device,
                             const cria_plan *plan, const cria_backend_options *options,
                             cria_error *err);
cria_status cria_gpu_backend_open(cria_backend **out, const cria_device *device,
                                  const cria_plan *plan, const cria_backend_options *options,
                                  cria_error *err);
