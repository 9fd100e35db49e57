/* A driver finds the devices of one API, and opens back ends on them. drivers.c lists the GPUs'. */
#pragma once

#include "backend/backend.h"
#include "base/os/system.h"

enum { CRIA_VENDOR_AMD = 0x1002, CRIA_VENDOR_NVIDIA = 0x10de, CRIA_VENDOR_INTEL = 0x8086 };
enum { CRIA_MAX_DEVICES = 16 }; /* GPUs, of all the drivers together. */

typedef struct cria_driver cria_driver;

typedef enum cria_device_kind {
    CRIA_DEVICE_DISCRETE,
    CRIA_DEVICE_INTEGRATED,
    CRIA_DEVICE_SOFTWARE,
} cria_device_kind;

/* Which of a device's kernels may be used. A plain one has no optional instruction. */
typedef enum cria_trust { CRIA_TRUST_ALL, CRIA_TRUST_PLAIN, CRIA_TRUST_NONE } cria_trust;

/* What checking and timing a device has settled. It starts as zeros. */
typedef struct cria_kernel_choices {
    uint8_t ops[CRIA_OP_KINDS], products[CRIA_TYPE_LIMIT]; /* Each a cria_trust. */
    uint8_t tiles[CRIA_TYPE_LIMIT]; /* One of the driver's shapes, which all give the same bits. */
    uint8_t sharing; /* A cria_trust. With none, the CPU computes all of `ram_experts`. */
} cria_kernel_choices;

/* Its matrix units multiply m by k values with k by n. Zeros if it has none that we use. */
typedef struct cria_matrix_shape {
    uint32_t m, n, k;
} cria_matrix_shape;

typedef struct cria_device {
    const cria_driver *driver;
    char name[24]; /* Its driver's, and for a GPU a number; or as in OpenVINO.NPU. */
    char description[256], vendor_driver[512];
    char features[160];  /* For a bug report: whatever chooses among its kernels. */
    int architecture;    /* For CUDA and ROCm, of the code that it runs: 89 for sm_89, or 1151. */
    int multiprocessors; /* SMs, Xe cores or pairs of Radeon's compute units. May be a guess. */
    /* For Vulkan. A subgroup has `lanes`, which is 1 on a device that runs only plain kernels. A
     * group may use `shared_memory` bytes. */
    uint32_t lanes, shared_memory;
    bool slow_dot; /* Its driver emulates the integer dot product. */
    cria_matrix_shape int8_matrices, f16_matrices; /* With sums of 32 bits. */
    uint8_t uuid[16]; /* The same under every driver that reaches this GPU. */
    uint32_t vendor;  /* Its PCI id, or 0. */
    cria_device_kind kind;
    int number;         /* In the API's own list. */
    const char *lacks;  /* If not NULL, something that cria needs. */
    const char *remedy; /* For that, if updating the driver is not it. */
    /* Set by the check if it cannot give the CPU's bits, to follow "it": "flushes denormals". */
    const char *differs;
    /* Of a foreign driver's: it computes in f16; and every token pays for the whole context. */
    bool in_f16, pads_context;
    bool unchecked;     /* Set in place of a check: what has no verdict is taken to be well. */
    bool held;          /* By cria_device_hold. */
    bool duplicate;     /* It is for an earlier driver to use, or to leave. */
    bool plain_kernels; /* The caller may set this, to run without its optional instructions. */
    bool restless; /* The caller may set this, to have `ram_experts` change sides all the time. */
    uint64_t total, free; /* Bytes. */
    /* For an integrated GPU, what the firmware keeps from the system: the part of `free` that is
     * used first, and any that this driver cannot use. */
    uint64_t set_aside, out_of_reach;
    /* Nominal, and comparable only under one driver; or 0. Prompts go by the first, replies by the
     * second. */
    double compute, bandwidth;
    int tile_shapes; /* How many `choices` has to choose from, if more than one. */
    cria_kernel_choices choices;
} cria_device;

static inline bool cria_op_is_plain(const cria_device *device, cria_op_kind kind)
{
    return device->plain_kernels || device->choices.ops[kind] != CRIA_TRUST_ALL;
}

static inline bool cria_product_is_plain(const cria_device *device, cria_type type)
{
    return device->plain_kernels || device->choices.products[type] != CRIA_TRUST_ALL;
}

/* How many of the bytes that a device takes are not in the machine's own memory. */
static inline uint64_t cria_device_own(const cria_device *device, uint64_t taken)
{
    return device->kind == CRIA_DEVICE_DISCRETE ? taken : CRIA_MIN(taken, device->set_aside);
}

typedef struct cria_gpus {
    cria_device list[CRIA_MAX_DEVICES];
    int count;
    cria_error trouble; /* Why a vendor's driver, though it is installed, has listed none. */
    const char *openvino_folder; /* Optional, and set before any are added. */
} cria_gpus;

/* What a plan would take of a device's memory. `state` is for one sequence of the usual length. */
typedef struct cria_device_needs {
    uint64_t weights, scratch, state;
    cria_geometry geometry;
    uint64_t ram_weights, ram_scratch; /* What `ram_experts` take of the machine's memory. */
    /* Of the weights in the machine's memory, those that can stream from disk instead, and the
     * least cache that they then need. */
    uint64_t experts, least_cache;
    /* What scratch in the machine's memory gains, between the usual context and the longest. */
    uint64_t growth;
} cria_device_needs;

/* The CPU's has only `name`, `measure` and `open`: it is always there, and has every op. */
struct cria_driver {
    const char *name;
    /* Optional: is there a sign of a device? Listing may be too slow to do on every machine. */
    bool (*may_have_devices)(void);
    /* Leaves `driver`, `duplicate` and a numbered `name` unset. Fails without its API. */
    cria_status (*list)(cria_gpus *found, cria_error *err);
    /* Can it run this op of the plan? If not, `why` follows a device's name: "has no op named X".
     * A send, a receive and a gather are never refused. */
    bool (*supports)(const cria_device *device, const cria_plan *plan, const cria_op *op,
                     const cria_backend_options *options, cria_error *why);
    /* Touches no device. Ops that it does not support add only their state. */
    cria_status (*measure)(cria_device_needs *out, const cria_device *device, const cria_plan *plan,
                           const cria_backend_options *options, cria_error *err);
    /* Gets only supported ops. A GPU takes at most device->free, and reserves `state` now. */
    cria_status (*open)(cria_backend **out, const cria_device *device, const cria_plan *plan,
                        const cria_backend_options *options, cria_error *err);
    const struct cria_gpu_calls *gpu; /* If the last three are those of gpu/device.h. */
    /* Tells this build's from another's. A driver that has it is checked at its first start. Only
     * one that computes with the CPU's own kernels may go without. */
    uint64_t (*hash_kernels)(uint64_t seed);
    int revision; /* Raise it as CRIA_ARITHMETIC_VERSION, when only this driver's bits change. */
    /* The machine's own driver compiles its kernels, and may round any of them in its own way.
     * Every one has a plain build. */
    bool compiles_late;
    bool shares_experts; /* It heeds `ram_experts`, and keeps the busiest in spare memory. */
    bool one_vendor;     /* Its absence is no news without a sign of its devices. */
    /* It hands graphs to another's runtime, and heeds `requantize`. Its results are only close to
     * the CPU's, so it is used only where -dev names it. Its blocks stay in the machine's memory
     * and its tables in the file, and it takes no shard. */
    bool is_foreign;
    /* Optional. Starts a device, if that is too dear for `list` to do to all, and sets `free`. */
    bool (*hold)(cria_device *device);
    void (*let_go)(const cria_device *device);
    /* Optional. What may help, if -dev names a device that is not listed. */
    const char *(*remedy)(const char *device);
};

/* An expert may change sides only if both give it the same bits. */
static inline bool cria_device_shares_experts(const cria_device *device)
{
    return device->driver->shares_experts && !device->differs;
}

extern const cria_driver *const cria_gpu_drivers[]; /* Ends in NULL. */
extern const cria_device cria_cpu_device;

/* `eagerly` is for a user who has asked for GPUs, but named none. */
bool cria_driver_is_worth_listing(const cria_driver *driver, bool eagerly);

/* A listed device's `free` is known once it has been held. Until it is let go, it may keep hundreds
 * of MiB, and back ends open on it quickly. They do not need it to be held. */
void cria_device_hold(cria_device *device);
void cria_device_let_go(cria_device *device);

/* What the system says of an integrated GPU of AMD's, whose `uuid` is its PCI address. Zeros for
 * any other: those of Intel and NVIDIA have only the machine's memory, whatever they call it. */
cria_gpu_memory cria_device_memory(const cria_device *device);

/* Names the driver's devices, and appends those that fit: discrete first, software last. */
cria_status cria_gpus_add(cria_gpus *gpus, const cria_driver *driver, cria_error *err);

/* The GPU driver whose name begins `device`, in any case; or NULL. It loads nothing. */
const cria_driver *cria_gpu_driver_of(const char *device);

/* Whether all the kernels of an op must be plain. One that multiplies goes by its types. */
bool cria_device_runs_plainly(const cria_device *device, const cria_op *op);

/* The driver's `supports`, less what the device's choices rule out. */
bool cria_device_supports(const cria_device *device, const cria_plan *plan, const cria_op *op,
                          const cria_backend_options *options, cria_error *why);

/* The same with the ops that store what it reads, since rows are stored wherever they are read. */
bool cria_device_can_run(const cria_device *device, const cria_plan *plan, cria_op op,
                         const cria_backend_options *options, cria_error *why);

/* `plan` must outlive the back end. Refuses an op that the driver does not support, and cache types
 * that the plan's rows cannot take. */
cria_status cria_device_open(cria_backend **out, const cria_device *device, const cria_plan *plan,
                             const cria_backend_options *options, cria_error *err);
