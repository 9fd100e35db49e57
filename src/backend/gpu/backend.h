/* The GPU back end, as its ops see it. Errors are those of gpu.h: sticky. */
#pragma once

#include "backend/frames.h"
#include "backend/gpu/gpu.h"
#include "backend/gpu/records/common.h"
#include "backend/ram_experts.h"
#include "base/pool.h"

enum { CRIA_LOGIT_ROWS = 64 }; /* The output head runs for this many tokens at a time. */
enum { CRIA_GPU_LOADERS = 8 }; /* The most threads that read weights. */

typedef enum cria_direction { CRIA_TO_DEVICE, CRIA_TO_HOST } cria_direction;

/* One op, prepared. What the numbers mean is up to its kind. */
typedef struct cria_gpu_step {
    const cria_op *op;
    cria_need need;
    const cria_ram_layer *ram; /* If its experts live in the machine's memory. */
    uint32_t beside;           /* As a mask of cria_gpu_order: steps that it needs nothing from. */
    uint32_t follows, crosses; /* As in cria_gpu_order. */
    uint64_t scratch_start, scratch_end;
    bool absorbs, absorbed; /* It also does the next step, or is done by the one before. */
    cria_kernel kernels[3];
    cria_address data[5];
    struct cria_gpu_product *products;
    int n_products;
    gpu_matrix table;
    uint32_t log_offset; /* Of a recurrence's inputs in a line of the log, in words. */
} cria_gpu_step;

/* Where a state lives inside its block. Fixed state has only `rows.offset`. */
typedef struct cria_gpu_place {
    const cria_type_info *type;
    gpu_rows rows;
} cria_gpu_place;

typedef struct cria_gpu_extent {
    cria_address start;
    uint64_t size;
} cria_gpu_extent;

typedef struct cria_gpu_weights {
    cria_matrix matrix;
    gpu_matrix record;
} cria_gpu_weights;

typedef struct cria_gpu_backend {
    cria_backend backend;
    const cria_plan *plan;
    cria_backend_options options;
    cria_gpu gpu;
    cria_arena arena;
    cria_frames layout;
    cria_gpu_step *steps, shortlist;
    gpu_value *values;
    cria_gpu_place *places;
    cria_kernel copy, log;
    uint32_t log_width; /* Words in a token's line. */

    cria_gpu_weights *weights;
    size_t n_weights, weight_capacity;
    cria_address codebooks[CRIA_TYPE_LIMIT];
    cria_ram_experts ram;
    struct cria_gpu_experts *experts; /* If that has layers. */

    cria_address frames, logits, scratch;
    uint64_t scratch_size;
    uint64_t scratch_start, scratch_end; /* Of the step that is being prepared, */
    bool in_ram;                         /* whose matrices then get only their tables of bands. */
    float *exchange;                     /* For gathers through the host. */
    cria_pool *loaders;                  /* Threads that read weights meanwhile. */

    struct cria_gpu_transfer *transfers; /* The sends and receives. */
    int n_transfers;

    /* Blocks are cut from slabs; a free one starts at 0. `used` lists the others by address. */
    cria_gpu_extent *blocks, *slabs, *used;
    size_t block_capacity, n_slabs, slab_capacity, reserved_slabs, n_used, used_capacity;

    /* The batch that is running. Tokens that want outputs take the first rows, so every op runs
     * for rows 0 to n - 1. `tables` is made on the host, and copied to `tables_address`. */
    uint8_t *tables;
    gpu_span *placed; /* Its spans. */
    int32_t *tokens;
    size_t tables_size, tables_used;
    cria_address tables_address, spans; /* The rows come first. */
    int n_all, n_wanted, n_spans, longest_span, last_position;
    bool tentative;        /* Some span is. */
    int first_row, n_rows; /* Those that the current op runs for. */
} cria_gpu_backend;

/* An op kind. `prepare` compiles, uploads and reserves; `record` adds commands for the current
 * rows, and must not allocate. Since order.c lets ops
 * pass each other, one changes nothing but its outputs, its state and the memory that it got. */
typedef struct cria_gpu_op {
    void (*prepare)(cria_gpu_backend *g, cria_gpu_step *step);
    void (*record)(cria_gpu_backend *g, const cria_gpu_step *step);
    const char *kernel; /* Optional: kernels[0], if it has no constants. */
    /* Optional. Can it also do the next op, whose in[0] is its result and has no other use? */
    bool (*absorbs)(const cria_plan *plan, const cria_op *op, const cria_op *next);
    /* For a step with `ram`, the CPU's part and what follows it. Between `record` and this come the
     * next steps that need nothing of it, so that the device has those to do meanwhile. */
    cria_status (*finish)(cria_gpu_backend *g, const cria_gpu_step *step, cria_error *err);
} cria_gpu_op;

/* Those of op/. A kind that has none is left to the CPU. */
extern const cria_gpu_op *const cria_gpu_ops[CRIA_OP_KINDS];

static inline const cria_gpu_op *cria_gpu_kind(const cria_gpu_backend *g, const cria_op *op)
{
    const cria_gpu_op *own = op->kind == CRIA_OP_GATHER ? g->gpu.info.driver->gpu->gather : NULL;
    return own ? own : cria_gpu_ops[op->kind];
}

static inline gpu_value cria_gpu_from_row(gpu_value value, int row)
{
    value.address += (uint64_t)row * value.stride * sizeof(float);
    return value;
}

/* From the current op's first row on. All zeros for no value. */
static inline gpu_value cria_gpu_value(const cria_gpu_backend *g, cria_value value)
{
    return cria_gpu_from_row(g->values[value],
                             g->layout.locations[value].in_logits ? 0 : g->first_row);
}

static inline int cria_gpu_count_rows(const cria_gpu_backend *g, const cria_batch *batch,
                                      const cria_gpu_step *step)
{
    const cria_need need = cria_need_in(batch, step->op, step->need);
    return need == CRIA_NEED_ALL ? g->n_all : need ? g->n_wanted : 0;
}

static inline cria_op_profile *cria_gpu_profile_of(const cria_gpu_backend *g,
                                                   const cria_gpu_step *step)
{
    return g->backend.profile ? &g->backend.profile[step - g->steps] : NULL;
}

static inline cria_address cria_gpu_rows(const cria_gpu_backend *g)
{
    return g->tables_address + (uint64_t)g->first_row * sizeof(gpu_row);
}

static inline uint32_t cria_gpu_width(const cria_gpu_backend *g, cria_value value)
{
    return g->values[value].width;
}

/* How many steps a launch may take, if each is at most so many `rounds` of loops for a thread.
 * lavapipe silently ends all of a thread's loops after 65,535 rounds. */
static inline uint32_t cria_gpu_most_steps(const cria_gpu_backend *g, uint32_t rounds)
{
    return g->gpu.info.kind == CRIA_DEVICE_SOFTWARE ? UINT16_MAX / rounds : INT32_MAX;
}

/* Of a feed-forward op. A dense one is a single expert, which every token chooses. */
static inline uint32_t cria_gpu_choices(const cria_gpu_backend *g, const cria_op *op)
{
    return op->in[1] ? cria_gpu_width(g, op->in[1]) : 1;
}

static inline uint32_t cria_gpu_experts(const cria_op *op)
{
    return (uint32_t)(op->kind == CRIA_OP_FFN_DOWN ? op->ffn.down.count : op->ffn.gate.count);
}

static inline cria_address cria_gpu_floats(cria_gpu_backend *g, const float *data, size_t count)
{
    return cria_gpu_constant(&g->gpu, data, count * sizeof *data);
}

/* Cuts scratch memory. `*used` starts at 0 in each op, since nothing lasts from one to the next. */
static inline cria_address cria_gpu_cut(cria_gpu_backend *g, uint64_t *used, uint64_t size)
{
    const uint64_t at = g->scratch_start + *used;
    *used += CRIA_ROUND_UP(size, CRIA_GPU_ALIGNMENT);
    g->scratch_end = CRIA_MAX(g->scratch_end, g->scratch_start + *used);
    g->scratch_size = CRIA_MAX(g->scratch_size, g->scratch_end);
    return g->scratch + at;
}

/* For kernels that give an invocation each of `width` things in each current row. */
static inline cria_grid cria_gpu_across(const cria_gpu_backend *g, uint64_t width)
{
    return (cria_grid){CRIA_CEIL_DIV(width, 64), (uint64_t)g->n_rows, 1};
}

#define CRIA_KERNEL(g, name, ...) cria_gpu_kernel(&(g)->gpu, (cria_variant){#name, {__VA_ARGS__}})
#define CRIA_DISPATCH(g, kernel, arguments, ...)                                                   \
    cria_gpu_dispatch(&(g)->gpu, kernel, &(arguments), sizeof(arguments), __VA_ARGS__)

/* As cria_gpu_status, once it is open. Any failure is then for good, whatever its cause. */
static inline cria_status cria_gpu_health(const cria_gpu_backend *g, cria_error *err)
{
    return cria_gpu_status(&g->gpu, err) == CRIA_OK ? CRIA_OK : CRIA_IO;
}

/* order.c */
bool cria_gpu_lay_out_frames(cria_gpu_backend *g); /* False if memory ran out. */
uint64_t cria_gpu_scratch_start(const cria_gpu_backend *g, const cria_gpu_step *step);
void cria_gpu_order_step(const cria_gpu_backend *g, cria_gpu_step *step); /* Once it is prepared. */

/* layout.c */
typedef struct cria_gpu_format {
    u32 units, bytes, start, quads; /* Of a block, as in GPU_WEIGHT_TYPES. */
} cria_gpu_format;

extern const cria_gpu_format cria_gpu_formats[CRIA_TYPE_LIMIT];

bool cria_gpu_has_type(const cria_type_info *type);
uint32_t cria_gpu_tile_size(const cria_type_info *type, int columns, int height);
gpu_matrix cria_gpu_matrix(cria_gpu_backend *g, const cria_matrix *matrix); /* Uploads it, once. */

/* blocks.c */
void cria_gpu_place_states(cria_gpu_backend *g);
void cria_gpu_reserve_blocks(cria_gpu_backend *g, uint64_t size);
cria_status cria_gpu_block_new(cria_backend *backend, int kind, cria_block *out, cria_error *err);
void cria_gpu_block_free(cria_backend *backend, cria_block block);
void cria_gpu_block_copy(cria_backend *backend, cria_block to, cria_block from);
void cria_gpu_block_export(cria_backend *backend, cria_block block, void *bytes);
void cria_gpu_block_import(cria_backend *backend, cria_block block, const void *bytes);

/* batch.c. Rows in the host's memory are in the order of the batch. */
size_t cria_gpu_tables_size(const cria_gpu_backend *g);
cria_status cria_gpu_lay_out_batch(cria_gpu_backend *g, const cria_batch *batch, cria_error *err);
/* Both take the host's rows from the batch's first on. One moves the current rows, and one all. */
void cria_gpu_move_rows(cria_gpu_backend *g, cria_direction way, gpu_value device, void *host);
void cria_gpu_move_all_rows(cria_gpu_backend *g, cria_direction way, gpu_value device, void *host);
/* Either of those, as `need` says, with rows at `packed` on the device in place of the host's. */
void cria_gpu_move_packed(cria_gpu_backend *g, cria_direction way, gpu_value device,
                          cria_address packed, cria_need need);

/* run.c */
cria_status cria_gpu_submit_batch(cria_backend *backend, const cria_batch *batch, cria_error *err);
cria_status cria_gpu_wait_batch(cria_backend *backend, cria_error *err);
void cria_gpu_replay(cria_backend *backend, cria_block fixed, cria_block log, int count);

/* op/transfer.c. The last two go before and after the ops of the batch's range. */
void cria_gpu_prepare_ports(cria_gpu_backend *g);
void cria_gpu_fetch_parcels(cria_gpu_backend *g, const cria_batch *batch);
void cria_gpu_post_parcels(cria_gpu_backend *g, const cria_batch *batch);

/* op/log.c */
void cria_gpu_prepare_log(cria_gpu_backend *g, cria_gpu_step *step);
/* Saves a recurrence's inputs in the tentative spans' logs, or restores them. */
void cria_gpu_log(cria_gpu_backend *g, const cria_gpu_step *step, bool restores);

/* op/shortlist.c makes shortlists of the rows of logits. The second returns false to leave them. */
void cria_gpu_prepare_shortlists(cria_gpu_backend *g, u32 vocabulary);
bool cria_gpu_shortlist(cria_gpu_backend *g, gpu_value logits, cria_shortlists *out);

/* experts/ shares the experts of `g->ram` with the CPU, once a step has set `g->experts`. */
void cria_gpu_prepare_sharing(cria_gpu_backend *g); /* After all the steps. It loads `g->ram`. */
/* Takes or gives back memory to keep experts in, up to `room`. Returns how much it then has. */
uint64_t cria_gpu_fit_experts(cria_gpu_backend *g, uint64_t room);
void cria_gpu_warm_experts(cria_gpu_backend *g); /* Fills that memory. */
/* Once a batch is laid out, and before it writes its frames. The other frames keep experts. */
void cria_gpu_begin_sharing(cria_gpu_backend *g, const cria_batch *batch);
void cria_gpu_close_sharing(cria_gpu_backend *g);
