/* The builder's bookkeeping: errors, values, state and the list of ops. */
#include "plan/builder.h"

#include <stdio.h>
#include <string.h>

#include "base/limits.h"
#include "base/varargs.h"

static bool make_room(cria_builder *b, void *array, size_t *capacity, int count, size_t item_size)
{
    if (b->status != CRIA_OK) return false;
    if (cria_grow(array, capacity, (size_t)count + 1, item_size)) return true;
    b->status = cria_fail_memory(b->err);
    return false;
}

static cria_value add_value(cria_builder *b, cria_value_info info)
{
    cria_plan *plan = b->plan;
    if (!make_room(b, &plan->values, &b->value_capacity, plan->n_values, sizeof info)) return 0;
    plan->values[plan->n_values] = info;
    return plan->n_values++;
}

static cria_state add_state(cria_builder *b, cria_state_info info)
{
    cria_plan *plan = b->plan;
    if (!make_room(b, &plan->states, &b->state_capacity, plan->n_states, sizeof info)) return 0;
    plan->states[plan->n_states] = info;
    return plan->n_states++;
}

void cria_builder_start(cria_builder *b, cria_plan *plan, cria_error *err)
{
    *plan = (cria_plan){0};
    *b = (cria_builder){.plan = plan, .layer = -1, .err = err};
    add_state(b, (cria_state_info){0});
    add_value(b, (cria_value_info){0});
    add_value(b, (cria_value_info){.width = 1, .is_int = true}); /* CRIA_VALUE_TOKEN */
}

bool cria_require(cria_builder *b, bool condition, const char *format, ...)
{
    if (b->status != CRIA_OK) return false;
    if (condition) return true;
    b->status = CRIA_BAD_MODEL;
    if (b->err) CRIA_FORMAT(b->err->message, format);
    return false;
}

static bool agrees(cria_builder *b, const char *part, bool condition)
{
    char place[32] = "outside the layers";
    if (!condition && b->layer >= 0) (void)snprintf(place, sizeof place, "in layer %d", b->layer);
    return cria_require(b, condition,
                        "the model's sizes contradict each other (%s, %s); "
                        "download or convert it again",
                        part, place);
}

bool cria_fits(cria_builder *b, cria_op_kind kind, bool condition)
{
    return agrees(b, cria_op_name(kind), condition);
}

void *cria_builder_alloc(cria_builder *b, size_t count, size_t size)
{
    if (b->status != CRIA_OK) return NULL;
    void *memory = cria_arena_alloc(&b->plan->arena, count, size);
    if (!memory) b->status = cria_fail_memory(b->err);
    return memory;
}

const float *cria_repeat(cria_builder *b, const float *values, int count, int times)
{
    float *out = cria_builder_alloc(b, (size_t)count * (size_t)times, sizeof *out);
    for (int i = 0; values && out && i < count * times; i++) out[i] = values[i / times];
    return out;
}

int cria_width(const cria_builder *b, cria_value x)
{
    return x ? b->plan->values[x].width : 1;
}

bool cria_is_float(const cria_builder *b, cria_value x)
{
    return x && !b->plan->values[x].is_int;
}

bool cria_is_int(const cria_builder *b, cria_value x)
{
    return x && b->plan->values[x].is_int;
}

static bool is_width(cria_builder *b, int64_t width)
{
    return cria_require(b, width >= 1 && width <= CRIA_MAX_ROW,
                        "the model needs %lld values per token, and cria takes 1 to %d; "
                        "download or convert it again",
                        (long long)width, CRIA_MAX_ROW);
}

cria_value cria_new_value(cria_builder *b, int64_t width, bool is_int)
{
    if (!is_width(b, width)) return 0;
    return add_value(b, (cria_value_info){.width = (int)width, .is_int = is_int});
}

cria_value cria_slice(cria_builder *b, cria_value x, int offset, int width)
{
    if (!agrees(b, "slice", x && offset >= 0 && width > 0 && width <= cria_width(b, x) - offset))
        return 0;
    cria_value_info info = b->plan->values[x];
    if (width == info.width) return x;
    if (info.constant) return cria_constant(b, info.constant + offset, width);
    if (!info.whole) info.whole = x;
    info.offset += offset;
    info.width = width;
    return add_value(b, info);
}

cria_value cria_constant(cria_builder *b, const float *row, int width)
{
    if (!agrees(b, "constant", row) || !is_width(b, width)) return 0;
    return add_value(b, (cria_value_info){.width = width, .constant = row});
}

cria_value cria_filled(cria_builder *b, float number, int width)
{
    if (!is_width(b, width)) return 0;
    return cria_constant(b, cria_repeat(b, &number, 1, width), width);
}

cria_matrix cria_matrix_rows(cria_builder *b, cria_matrix whole, int first, int rows)
{
    if (!cria_fits(b, CRIA_OP_LINEAR, first >= 0 && rows > 0 && rows <= whole.rows - first))
        return (cria_matrix){0};
    cria_matrix part = whole;
    part.first_row += first;
    part.rows = rows;
    if (whole.bias) {
        const size_t size = (size_t)rows * sizeof *whole.bias;
        float *bias = cria_builder_alloc(b, (size_t)whole.count, size);
        for (int64_t i = 0; bias && i < whole.count; i++)
            memcpy(bias + i * rows, whole.bias + i * whole.rows + first, size);
        part.bias = bias;
    }
    return part;
}

cria_state cria_declare(cria_builder *b, cria_state_info info)
{
    if (!info.stride) info.stride = 1;
    cria_require(b, info.stride > 0 && CRIA_MAX_STRIDE % info.stride == 0,
                 "the model keeps a row per %d tokens, and cria needs a divisor of %d; "
                 "check that this is the file that you meant",
                 info.stride, CRIA_MAX_STRIDE);
    const bool sound = info.parts > 0 && info.width > 0 && info.horizon >= 0 &&
                       info.width <= INT32_MAX / 4 / info.parts;
    return agrees(b, "state", sound) ? add_state(b, info) : 0;
}

cria_value cria_emit(cria_builder *b, cria_op op)
{
    cria_plan *plan = b->plan;
    if (!make_room(b, &plan->ops, &b->op_capacity, plan->n_ops, sizeof op)) return 0;
    op.layer = b->layer;
    op.draft = b->draft;
    plan->ops[plan->n_ops++] = op;
    return op.out[0];
}
