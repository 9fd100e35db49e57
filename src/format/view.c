#include "format/view.h"

#include <string.h>

static bool is_usable(const cria_view *view)
{
    return view && !view->problem;
}

static size_t bytes_of(const cria_view *view, int64_t count)
{
    return cria_type_size(view->type, (size_t)count);
}

static int64_t product(const cria_view *view, int first_axis)
{
    int64_t count = 1;
    for (int axis = first_axis; axis < view->rank; axis++) count *= view->shape[axis];
    return count;
}

/* The axis counted from the front, or -1 if the view has none such. */
static int find_axis(const cria_view *view, int axis)
{
    if (axis < 0) axis += view->rank;
    return axis >= 0 && axis < view->rank ? axis : -1;
}

int64_t cria_view_size(const cria_view *view, int axis)
{
    axis = is_usable(view) ? find_axis(view, axis) : -1;
    return axis < 0 ? 0 : view->shape[axis];
}

int64_t cria_view_count(const cria_view *view)
{
    return is_usable(view) ? product(view, 0) : 0;
}

cria_view *cria_view_make(const cria_view *result, cria_view_reader *read, const void *parameters,
                          size_t size)
{
    cria_view *view = cria_arena_alloc(result->arena, 1, sizeof *view);
    if (!view) return NULL;
    *view = *result;
    view->read = read;
    view->parameters = parameters;
    if (size == 0) return view;
    void *copy = cria_arena_alloc(result->arena, 1, size);
    if (!copy) return NULL;
    view->parameters = memcpy(copy, parameters, size);
    return view;
}

static cria_view *with_problem(const cria_view *view, const char *problem)
{
    cria_view result = *view;
    result.problem = problem;
    return cria_view_make(&result, NULL, NULL, 0);
}

static cria_view *wrong_shape(const cria_view *view)
{
    return with_problem(view, "its shape does not fit config.json");
}

/* Works out a size of -1, if there is one, and tells whether the sizes multiply to `total`. */
static bool factorise(int64_t total, int64_t *sizes, int count)
{
    int64_t *unknown = NULL;
    for (int i = 0; i < count; i++) {
        if (sizes[i] == -1 && !unknown) unknown = &sizes[i];
        else if (sizes[i] <= 0 || total % sizes[i] != 0) return false;
        else total /= sizes[i];
    }
    if (unknown) *unknown = total;
    return unknown || total == 1;
}

static cria_status read_constant(const cria_view *view, int64_t first, int64_t count, void *out,
                                 cria_view_pass *pass)
{
    (void)pass;
    memcpy(out, (const float *)view->parameters + first, bytes_of(view, count));
    return CRIA_OK;
}

cria_view *cria_view_constant(cria_arena *arena, const float *values, int64_t count)
{
    const cria_view result = {1, {count}, cria_type_find(CRIA_F32), CRIA_F32, .arena = arena};
    if (count <= 0) return wrong_shape(&result);
    return cria_view_make(&result, read_constant, values, bytes_of(&result, count));
}

cria_view *cria_view_reshape_to(cria_view *view, int rank, const int64_t *shape)
{
    if (!is_usable(view)) return view;
    if (rank < 1 || rank > CRIA_VIEW_AXES) return wrong_shape(view);
    cria_view result = *view;
    result.rank = rank;
    memcpy(result.shape, shape, (size_t)rank * sizeof *shape);
    if (!factorise(product(view, 0), result.shape, rank)) return wrong_shape(view);
    return cria_view_make(&result, view->read, view->parameters, 0);
}

/* Slices, regroupings and transpositions all move runs of values within equal slabs of the source.
 * A slab of the result is [rows][columns][run]. */
typedef struct move {
    const cria_view *source;
    int64_t slab, offset;
    int64_t rows, row_step, columns, column_step, run;
} move;

/* Shorter runs than this are taken from a copy of the whole slab, rather than read one by one. */
enum { SHORT_RUN = 32 };

typedef struct cria_view_slab {
    struct cria_view_slab *next;
    const move *owner;
    int64_t index;
    float values[]; /* Or i32: runs of a block type are never short. */
} held_slab;

static cria_status hold_slab(const move *how, int64_t index, const float **values,
                             cria_view_pass *pass)
{
    held_slab *held = pass->slabs;
    while (held && held->owner != how) held = held->next;
    if (!held) {
        held = cria_arena_alloc(&pass->arena, 1, sizeof *held + bytes_of(how->source, how->slab));
        if (!held) return cria_fail_memory(pass->err);
        *held = (held_slab){.next = pass->slabs, .owner = how, .index = -1};
        pass->slabs = held;
    }
    if (held->index != index)
        CRIA_TRY(how->source->read(how->source, index * how->slab, how->slab, held->values, pass));
    held->index = index;
    *values = held->values;
    return CRIA_OK;
}

static cria_status read_moved(const cria_view *view, int64_t first, int64_t count, void *out,
                              cria_view_pass *pass)
{
    const move *how = view->parameters;
    for (int64_t done = 0, size; done < count; done += size) {
        const int64_t run = (first + done) / how->run, within = (first + done) % how->run;
        const int64_t row = run / how->columns, slab = row / how->rows;
        const int64_t from = how->offset + row % how->rows * how->row_step +
                             run % how->columns * how->column_step + within;
        void *to = (char *)out + bytes_of(view, done);
        size = CRIA_MIN(how->run - within, count - done);
        if (how->run >= SHORT_RUN) {
            CRIA_TRY(how->source->read(how->source, slab * how->slab + from, size, to, pass));
        } else {
            const float *values = NULL;
            CRIA_TRY(hold_slab(how, slab, &values, pass));
            memcpy(to, values + from, (size_t)size * sizeof *values);
        }
    }
    return CRIA_OK;
}

static cria_view *make_moved(const cria_view *result, move how)
{
    const int block = result->type->block;
    if (how.run % block != 0 || how.offset % block != 0 || how.slab % block != 0)
        return with_problem(result, "its MXFP4 blocks would have to be cut");
    return cria_view_make(result, read_moved, &how, sizeof how);
}

cria_view *cria_view_slice(cria_view *view, int axis, int64_t first, int64_t count, int64_t step)
{
    if (!is_usable(view)) return view;
    axis = find_axis(view, axis);
    if (axis < 0 || step < 1 || first < 0 || first >= view->shape[axis]) return wrong_shape(view);
    const int64_t most = CRIA_CEIL_DIV(view->shape[axis] - first, step);
    if (count == -1) count = most;
    if (count < 1 || count > most) return wrong_shape(view);

    const int64_t inner = product(view, axis + 1);
    cria_view result = *view;
    result.shape[axis] = count;
    return make_moved(&result, (move){.source = view,
                                      .slab = product(view, axis),
                                      .offset = first * inner,
                                      .rows = step == 1 ? 1 : count,
                                      .row_step = step * inner,
                                      .columns = 1,
                                      .run = step == 1 ? count * inner : inner});
}

/* [a][b][run] becomes [b][a][run]. */
static move swap(const cria_view *source, int64_t a, int64_t b, int64_t run)
{
    return (move){.source = source,
                  .slab = a * b * run,
                  .rows = b,
                  .row_step = run,
                  .columns = a,
                  .column_step = b * run,
                  .run = run};
}

cria_view *cria_view_regroup(cria_view *view, int axis, int64_t outer, int64_t a, int64_t b,
                             int64_t inner)
{
    if (!is_usable(view)) return view;
    int64_t sizes[] = {outer, a, b, inner};
    axis = find_axis(view, axis);
    if (axis < 0 || !factorise(view->shape[axis], sizes, 4)) return wrong_shape(view);
    return make_moved(view, swap(view, sizes[1], sizes[2], sizes[3] * product(view, axis + 1)));
}

cria_view *cria_view_transpose(cria_view *view)
{
    if (!is_usable(view)) return view;
    if (view->rank < 2) return wrong_shape(view);
    const int64_t rows = cria_view_size(view, -2), columns = cria_view_size(view, -1);
    cria_view result = *view;
    result.shape[view->rank - 2] = columns;
    result.shape[view->rank - 1] = rows;
    return make_moved(&result, swap(view, rows, columns, 1));
}

/* A slab of the result is a slab of each part in turn. */
typedef struct concatenation {
    int64_t slab;
    struct concatenated {
        const cria_view *view;
        int64_t slab;
    } * parts;
} concatenation;

static cria_status read_joined(const cria_view *view, int64_t first, int64_t count, void *out,
                               cria_view_pass *pass)
{
    const concatenation *how = view->parameters;
    for (int64_t done = 0, size; done < count; done += size) {
        const int64_t slab = (first + done) / how->slab;
        int64_t within = (first + done) % how->slab;
        const struct concatenated *part = how->parts;
        for (; within >= part->slab; part++) within -= part->slab;
        size = CRIA_MIN(part->slab - within, count - done);
        CRIA_TRY(part->view->read(part->view, slab * part->slab + within, size,
                                  (char *)out + bytes_of(view, done), pass));
    }
    return CRIA_OK;
}

static bool can_join(const cria_view *a, const cria_view *b, int axis)
{
    if (axis < 0 || a->rank != b->rank || a->type != b->type) return false;
    for (int i = 0; i < a->rank; i++)
        if (i != axis && a->shape[i] != b->shape[i]) return false;
    return true;
}

cria_view *cria_view_join(cria_view *const *views, size_t count, int axis)
{
    for (size_t i = 0; i < count; i++)
        if (!is_usable(views[i])) return views[i];
    if (count == 0) return NULL;
    cria_view result = *views[0];
    concatenation how = {.parts = cria_arena_alloc(result.arena, count, sizeof *how.parts)};
    if (!how.parts) return NULL;
    axis = find_axis(&result, axis);
    for (size_t i = 0; i < count; i++) {
        if (!can_join(&result, views[i], axis))
            return with_problem(&result, "its parts differ in shape or type");
        if (i > 0) result.shape[axis] += views[i]->shape[axis];
        how.parts[i] = (struct concatenated){views[i], product(views[i], axis)};
        how.slab += how.parts[i].slab;
    }
    return cria_view_make(&result, read_joined, &how, sizeof how);
}

typedef struct mapping {
    const cria_view *source;
    float (*function)(float);
} mapping;

static cria_status read_mapped(const cria_view *view, int64_t first, int64_t count, void *out,
                               cria_view_pass *pass)
{
    const mapping *how = view->parameters;
    CRIA_TRY(how->source->read(how->source, first, count, out, pass));
    float *values = out;
    for (int64_t i = 0; i < count; i++) values[i] = how->function(values[i]);
    return CRIA_OK;
}

cria_view *cria_view_map(cria_view *view, float (*function)(float))
{
    if (!is_usable(view)) return view;
    if (view->type->type != CRIA_F32) return with_problem(view, "it should hold floats");
    const mapping how = {view, function};
    return cria_view_make(view, read_mapped, &how, sizeof how);
}
