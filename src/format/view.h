/* Lazy tensors: a view says how to rearrange a checkpoint's tensors, and nothing is read until its
 * values are asked for, a piece at a time.
 *
 * Shapes are in PyTorch's order, the contiguous axis last, and a negative axis counts from the end.
 * An operation that does not fit its operand gives a view with `problem` set, which every later
 * operation passes on. Only running out of memory gives NULL, which they pass on too. */
#pragma once

#include "base/memory.h"
#include "quant/quant.h"

enum { CRIA_VIEW_AXES = 6 };

typedef struct cria_view cria_view;

/* One reading of a view, and the buffers that it keeps between pieces. Starts as {.err = err}. */
typedef struct cria_view_pass {
    cria_error *err;
    cria_arena arena; /* Free it to end the pass. */
    struct cria_view_slab *slabs;
} cria_view_pass;

/* Gives `count` values from value `first` on, in the view's type. Both are whole blocks. */
typedef cria_status cria_view_reader(const cria_view *view, int64_t first, int64_t count, void *out,
                                     cria_view_pass *pass);

struct cria_view {
    int rank;
    int64_t shape[CRIA_VIEW_AXES];
    const cria_type_info *type; /* f32, i32 or mxfp4, whose blocks cannot be cut. */
    cria_type precision;        /* The narrowest of f32, f16 and bf16 that suits the source. */
    const char *problem;
    cria_arena *arena; /* Owns this view, and those made from it. */
    cria_view_reader *read;
    const void *parameters; /* For `read`. */
};

/* A copy of `result`, in its arena, with its own copy of `size` bytes of parameters. */
cria_view *cria_view_make(const cria_view *result, cria_view_reader *read, const void *parameters,
                          size_t size);

/* A vector of f32 values, copied. */
cria_view *cria_view_constant(cria_arena *arena, const float *values, int64_t count);

/* One size may be -1. Use it as cria_view_reshape(view, heads, -1, columns). */
#define cria_view_reshape(view, ...)                                                               \
    cria_view_reshape_to(view, (int)CRIA_COUNT(((int64_t[]){__VA_ARGS__})),                        \
                         (int64_t[]){__VA_ARGS__})
cria_view *cria_view_reshape_to(cria_view *view, int rank, const int64_t *shape);

/* Entries first, first + step, ... of an axis. A `count` of -1 takes as many as there are. */
cria_view *cria_view_slice(cria_view *view, int axis, int64_t first, int64_t count, int64_t step);

/* Sees an axis as [outer][a][b][inner] and makes it [outer][b][a][inner]. One size may be -1. */
cria_view *cria_view_regroup(cria_view *view, int axis, int64_t outer, int64_t a, int64_t b,
                             int64_t inner);

/* Swaps the last two axes. Reading it holds one such matrix in memory. */
cria_view *cria_view_transpose(cria_view *view);

/* Concatenates along an axis. */
cria_view *cria_view_join(cria_view *const *views, size_t count, int axis);

/* Applies a function to every value. */
cria_view *cria_view_map(cria_view *view, float (*function)(float));

/* The size of an axis, and the number of values; both are 0 for NULL or a view with a problem. */
int64_t cria_view_size(const cria_view *view, int axis);
int64_t cria_view_count(const cria_view *view);
