/* The seam between the engine and a device. A back end prepares a plan once, owns the memory and
 * layout of its weights and state, and runs batches. One thread at a time may call it.
 *
 * To share a model with other devices, a back end is given an ordinary plan that holds only its own
 * ops and state (place/cut/partition.h). It must then:
 *  - run CRIA_OP_SEND and CRIA_OP_RECEIVE (port.h), taking each op's tokens from cria_op_need;
 *  - run CRIA_OP_GATHER (team.h), if the plan is a shard;
 *  - run a batch in ranges of ops, and keep the values from one range to the next;
 *  - accept a plan whose `logits` and `hidden` are 0. The batch's two pointers then only say what
 *    is wanted, and are not written. */
#pragma once

#include <stdatomic.h>

#include "backend/progress.h"
#include "base/shortlist.h"
#include "plan/plan.h"

enum {
    CRIA_PAGE_TOKENS = 128, /* Positions in a page, and rows in a segment of attention. */
    CRIA_PAGE_TABLES = 4,   /* Different horizons in one plan. */
    CRIA_TENTATIVE_TOKENS = 32,
};

/* Raise this with any change to the bits that a model's state gets, in a kernel, an op or an
 * architecture, or to their layout. It keeps state that was saved to disk from being used. */
enum { CRIA_ARITHMETIC_VERSION = 1 };

/* Ends a message about outputs that are not numbers, which a sound model can give in f16. */
#define CRIA_OR_OVERFLOW "; on a GPU or NPU, a value may have overflowed, so try -dev none"

/* State lives in blocks, which the cache knows only by these small handles. 0 is no block. */
typedef int32_t cria_block;

/* Kinds below CRIA_PAGE_TABLES are pages: 128 positions of all the rows with one horizon. */
enum {
    CRIA_BLOCK_FIXED = CRIA_PAGE_TABLES, /* All the fixed state of one sequence. */
    CRIA_BLOCK_LOG,                      /* The recurrences' inputs over a tentative span. */
    CRIA_BLOCK_KINDS,
};

/* Consecutive tokens of one sequence. A batch holds at most one span per sequence. */
typedef struct cria_span {
    const int32_t *tokens;
    int position, count;
    int outputs; /* How many of the last tokens want logits. */
    /* pages[t][p / CRIA_PAGE_TOKENS] for each table t in use, up to the span's end. Pages behind
     * the horizon may be 0; those that the span writes belong to this sequence alone. */
    const cria_block *pages[CRIA_PAGE_TABLES];
    cria_block fixed;
    cria_block log;      /* If set, the span is tentative: `fixed` is left alone. */
    cria_block snapshot; /* If set, receives the fixed state as it is after `snapshot_at` tokens. */
    int snapshot_at;
} cria_span;

/* Shown each row of floats that meets matrix `index` of a stack, in the order of the tokens, on the
 * thread that runs the batch. The ops before the output head then run for every token. */
typedef struct cria_observer {
    void (*see)(void *user, const cria_matrix *matrix, int index, const float *x);
    void *user;
} cria_observer;

typedef struct cria_batch {
    const cria_span *spans;
    int n_spans;
    float *logits;             /* One row per output, in the order of spans and tokens. */
    float *hidden;             /* The same for the plan's hidden value. Either may be NULL. */
    const atomic_bool *cancel; /* Optional. Looked at between ops. */
    /* Runs only these ops; an end of 0 is the plan's. A batch's ranges come in order, from op 0,
     * with no gap and the same spans. The last range gives `hidden`. */
    int first_op, end_op;
    const cria_observer *observer; /* Optional. Only the CPU heeds it. */
    /* For a plan with draft heads. If `draft` is not 0, that head runs alone, in one range, on
     * tentative spans, with one row of `previous` per token. `carried` is optional, and has a row
     * per output. */
    int draft;
    const float *previous;
    float *carried;
    /* Optional. A back end may make these and leave `logits` unwritten, or pay them no heed. */
    cria_shortlists *shortlists;
} cria_batch;

/* How many entries each of a span's page lists has. */
static inline size_t cria_span_pages(const cria_span *span)
{
    return CRIA_CEIL_DIV((size_t)span->position + (size_t)span->count, CRIA_PAGE_TOKENS);
}

static inline bool cria_overwrites_fixed_state(const cria_batch *batch)
{
    for (int i = 0; i < batch->n_spans; i++)
        if (batch->spans[i].fixed && !batch->spans[i].log) return true;
    return false;
}

typedef struct cria_backend_options {
    int threads;     /* 0: one per core that we may use. */
    int max_tokens;  /* In a batch. */
    int max_context; /* Positions in one sequence. */
    const cria_type_info *key_type, *value_type;
    const char *isa;   /* NULL: the best that the CPU has. */
    uint64_t memory;   /* For weights and scratch together. 0: no limit. */
    bool in_place;     /* Leave the weights in the file, even if a repacked copy would fit. */
    bool profile;      /* Time each op. */
    bool peaks;        /* With that, a GPU first measures what it could do at most. */
    bool portable;     /* A GPU must give the CPU's bits. */
    bool requantize;   /* OpenVINO may round the weights to 4 bits, which changes the model. */
    int usual_context; /* Positions that a GPU keeps room for. 0: max_context. */
    const char *kernel_folder; /* Optional. Keeps compiled kernels. */
    cria_progress progress;
    struct cria_pool *pool; /* Optional. The CPU's threads, if back ends share them. */
    /* For a GPU that shares experts, while it is measured or opened: the tensors whose
     * experts live in the machine's memory. Either side computes them, from batch to batch. */
    const cria_tensor *const *ram_experts;
    int n_ram_experts;
} cria_backend_options;

/* Totals for one op of the plan. */
typedef struct cria_op_profile {
    double seconds;
    uint64_t bytes, multiplies; /* Weights and state read; multiply-adds done. */
    uint64_t barriers, dispatches;
    double least_reading, least_multiplying; /* Seconds at the device's peaks, if they are known. */
} cria_op_profile;

static inline void cria_profile_add(cria_op_profile *to, cria_op_profile more)
{
    to->seconds += more.seconds;
    to->bytes += more.bytes;
    to->multiplies += more.multiplies;
    to->barriers += more.barriers;
    to->dispatches += more.dispatches;
    to->least_reading += more.least_reading;
    to->least_multiplying += more.least_multiplying;
}

typedef struct cria_backend cria_backend;

typedef struct cria_backend_calls {
    /* Starts a batch, or a range of one, after all earlier calls. Its spans are read at once; what
     * it writes to, and `cancel`, must last until `wait`. If this fails, no wait is due.
     *
     * After a failure or a cancellation, rows past each span's position are garbage. So is the
     * fixed state, which is why a batch that overwrites any is never cancelled part way. */
    cria_status (*submit)(cria_backend *backend, const cria_batch *batch, cria_error *err);
    /* Due once for each batch, after its last range: returns when the oldest has given its outputs.
     * One that has none may go on working, and can then fail only by setting `lost`. A GPU's, when
     * none is due, waits until it is idle. NULL if `submit` does all the work. */
    cria_status (*wait)(cria_backend *backend, cria_error *err);
    /* Advances `fixed` over the first `count` tokens that a tentative span wrote to `log`. */
    void (*replay)(cria_backend *backend, cria_block fixed, cria_block log, int count);

    /* A new block is all zero bytes. */
    cria_status (*block_new)(cria_backend *backend, int kind, cria_block *out, cria_error *err);
    void (*block_free)(cria_backend *backend, cria_block block);
    void (*block_copy)(cria_backend *backend, cria_block to, cria_block from);
    void (*block_export)(cria_backend *backend, cria_block block, void *bytes);
    void (*block_import)(cria_backend *backend, cria_block block, const void *bytes);

    void (*close)(cria_backend *backend);
} cria_backend_calls;

/* How state is cut into blocks. */
typedef struct cria_geometry {
    int n_tables;
    int horizon[CRIA_PAGE_TABLES];       /* Of each page table; 0 is no limit. */
    size_t block_size[CRIA_BLOCK_KINDS]; /* Bytes; 0 for a kind that this plan does not need. */
} cria_geometry;

/* What a back end takes, in bytes. */
typedef struct cria_memory_report {
    size_t weights, scratch;
    size_t on_device;     /* How much of those two is not in the machine's own memory. */
    uint64_t state_limit; /* If not 0, its own memory has room for only this much of blocks. */
    /* When the weights do not fit. Either experts stream from disk, through a cache that
     * `weights` includes, or all weights are read from the file as they are used. */
    size_t streamed, expert_cache;
    bool paged;
} cria_memory_report;

struct cria_backend {
    const cria_backend_calls *calls;
    cria_geometry geometry;
    cria_memory_report memory;
    const char *device, *isa;
    int threads;
    int overlap;     /* How many further batches may be submitted while a wait is due. */
    int stages;      /* If not 0, it computes this many of those at once: at most 1 + overlap. */
    int best_tokens; /* If not 0, prompts are slow in smaller batches. A batch may change it. */
    /* Tells apart back ends whose exported blocks could differ in any bit, so it must cover a GPU's
     * model, driver and kernels: it is part of the disk cache's key. 0 for one CPU. */
    uint64_t layout;
    bool lost;         /* A device has failed, and blocks exported since are garbage. */
    bool peers_spoil;  /* A copy between GPUs has arrived wrong, so the host now carries them. */
    cria_error notice; /* If not empty, something about the placement that the user should hear. */
    cria_op_profile *profile; /* [plan->n_ops], or NULL. The caller may reset it. */
};

static inline cria_status cria_backend_wait(cria_backend *backend, cria_error *err)
{
    return backend->calls->wait ? backend->calls->wait(backend, err) : CRIA_OK;
}

static inline cria_status cria_backend_run(cria_backend *backend, const cria_batch *batch,
                                           cria_error *err)
{
    CRIA_TRY(backend->calls->submit(backend, batch, err));
    return cria_backend_wait(backend, err);
}
