#include "cli/command/inspect/inspect.h"

#include "backend/pages.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static json_t *string_of(const char *text)
{
    return cria_json_string(cria_text_of(text));
}

/* Returns the list, or releases it and returns NULL. */
static json_t *append(json_t *list, json_t *item)
{
    if (json_array_append_new(list, item) == 0) return list;
    json_decref(list);
    return NULL;
}

/* ---- The file ---- */

typedef struct share {
    const cria_type_info *type;
    json_int_t tensors, weights, bytes;
} share;

static void add_tensor(share *s, const cria_tensor *t)
{
    *s = (share){t->type, s->tensors + 1, s->weights + cria_tensor_values(t),
                 s->bytes + (json_int_t)t->size};
}

static int largest_first(const void *a, const void *b)
{
    const json_int_t x = ((const share *)a)->bytes, y = ((const share *)b)->bytes;
    return (x < y) - (x > y);
}

json_t *inspect_file(const cria_gguf *gguf)
{
    share all = {0}, shares[CRIA_TYPE_LIMIT] = {0};
    for (const cria_tensor *t = gguf->tensors; t < gguf->tensors + gguf->n_tensors; t++) {
        add_tensor(&all, t);
        add_tensor(&shares[t->type->type], t);
    }
    qsort(shares, CRIA_TYPE_LIMIT, sizeof *shares, largest_first);
    json_t *types = json_array();
    for (const share *s = shares; s < shares + CRIA_TYPE_LIMIT; s++)
        if (s->type)
            types =
                append(types, json_pack("{ss sI sI sI}", "type", s->type->name, "tensors",
                                        s->tensors, "parameters", s->weights, "bytes", s->bytes));
    return json_pack("{so sI so so sI sI so}", "path", string_of(gguf->path), "parts",
                     (json_int_t)gguf->n_parts, "name",
                     string_of(cria_gguf_string(gguf, "general.name", "")), "architecture",
                     string_of(cria_gguf_string(gguf, "general.architecture", "")), "parameters",
                     all.weights, "bytes", all.bytes, "types", types);
}

/* An f32 becomes the shortest decimal that leads back to it. JSON has no infinity or NaN. */
static json_t *real_of(double value, bool single)
{
    if (!isfinite(value)) return json_null();
    for (int digits = 1; single && digits <= 9; digits++) {
        char text[32];
        snprintf(text, sizeof text, "%.*g", digits, value);
        if (strtof(text, NULL) == (float)value) return json_real(strtod(text, NULL));
    }
    return json_real(value);
}

static json_t *item_of(const cria_gguf_key *key, size_t index)
{
    switch (key->kind) {
    case CRIA_GGUF_STRING: return cria_json_string(key->strings[index]);
    case CRIA_GGUF_BOOL: return json_boolean(cria_gguf_int_at(key, index));
    case CRIA_GGUF_F32:
    case CRIA_GGUF_F64: return real_of(cria_gguf_float_at(key, index), key->kind == CRIA_GGUF_F32);
    default: return json_integer(cria_gguf_int_at(key, index));
    }
}

json_t *inspect_metadata(const cria_gguf *gguf)
{
    json_t *keys = json_object();
    for (const cria_gguf_key *key = gguf->keys; keys && key < gguf->keys + gguf->n_keys; key++) {
        json_t *value = key->is_array ? json_array() : item_of(key, 0),
               *name = string_of(key->name);
        for (size_t i = 0; key->is_array && i < key->count; i++)
            value = append(value, item_of(key, i));
        if (json_object_set_new(keys, json_string_value(name), value) != 0) {
            json_decref(keys);
            keys = NULL;
        }
        json_decref(name);
    }
    return keys;
}

json_t *inspect_tensors(const cria_gguf *gguf)
{
    json_t *list = json_array();
    for (const cria_tensor *t = gguf->tensors; t < gguf->tensors + gguf->n_tensors; t++) {
        json_t *shape = json_array();
        for (int axis = 0; axis < t->rank; axis++)
            shape = append(shape, json_integer(t->shape[axis]));
        list = append(list, json_pack("{so ss so sI}", "name", string_of(t->name), "type",
                                      t->type->name, "shape", shape, "bytes", (json_int_t)t->size));
    }
    return list;
}

/* ---- The plan ---- */

json_t *inspect_network(const cria_model *model)
{
    const cria_plan *plan = &model->plan;
    json_int_t weights = 0, bytes = 0;
    int layers = 0, experts = 0, experts_used = 0;
    for (const cria_op *op = plan->ops; op < plan->ops + plan->n_ops; op++) {
        const bool routed = cria_has_experts(op);
        layers = CRIA_MAX(layers, op->layer + 1);
        if (routed) {
            experts = op->ffn.down.count;
            experts_used = plan->values[op->in[1]].width;
        }
        const cria_matrix *matrices[CRIA_OP_OUTPUTS];
        for (int m = cria_op_matrices(op, matrices); m-- > 0;) {
            const cria_matrix *matrix = matrices[m];
            const json_int_t rows =
                (json_int_t)matrix->rows * (routed ? experts_used : matrix->count);
            weights += rows * matrix->columns;
            bytes +=
                rows * (json_int_t)cria_type_size(matrix->tensor->type, (size_t)matrix->columns);
        }
    }
    return json_pack("{si si si si si si sI sI}", "layers", layers, "width",
                     plan->values[plan->hidden].width, "vocabulary", model->vocabulary,
                     "trained_context", plan->trained_context, "experts", experts, "experts_used",
                     experts_used, "active_parameters", weights, "active_bytes", bytes);
}

/* A slice is named by the value that it is cut from. */
static json_t *list_values(const cria_plan *plan, const cria_value *values, int count)
{
    json_t *list = json_array();
    for (const cria_value *v = values; v < values + count; v++)
        if (*v)
            list = append(list, json_pack("{si si}", "value", cria_whole(plan, *v), "width",
                                          plan->values[*v].width));
    return list;
}

json_t *inspect_plan(const cria_plan *plan)
{
    json_t *list = json_array();
    for (const cria_op *op = plan->ops; op < plan->ops + plan->n_ops; op++) {
        json_t *tensors = json_array();
        if (op->kind == CRIA_OP_EMBED) tensors = append(tensors, string_of(op->embed.table->name));
        const cria_matrix *matrices[CRIA_OP_OUTPUTS];
        for (int m = 0, count = cria_op_matrices(op, matrices); m < count; m++)
            if (m == 0 || matrices[m]->tensor != matrices[m - 1]->tensor)
                tensors = append(tensors, string_of(matrices[m]->tensor->name));
        list = append(list, json_pack("{ss si so so si so}", "op", cria_op_name(op->kind), "layer",
                                      op->layer, "in", list_values(plan, op->in, CRIA_OP_INPUTS),
                                      "out", list_values(plan, op->out, CRIA_OP_OUTPUTS), "state",
                                      op->state, "tensors", tensors));
    }
    return list;
}

/* ---- Memory ---- */

static json_t *describe_memory(const cria_decision *d, uint64_t available)
{
    const int batch = d->options.backend.max_tokens, tokens = d->options.backend.max_context;
    const uint64_t fixed = d->host.weights + d->host.scratch;
    const uint64_t state = cria_footprint(&d->geometry, batch, tokens), total = fixed + state;
    return json_pack(
        "{si sI sI sI sI sI sb si}", "context", tokens, "weights", (json_int_t)d->host.weights,
        "scratch", (json_int_t)d->host.scratch, "state", (json_int_t)state, "total",
        (json_int_t)total, "available", (json_int_t)available, "fits", total <= available,
        "longest_context",
        available > fixed ? cria_longest(&d->geometry, batch, tokens, available - fixed) : 0);
}

cria_status inspect_memory(json_t **out, const cria_model *model, cria_place_options options,
                           uint64_t available, cria_error *err)
{
    cria_context context;
    options.alone = true;
    options.offload = (cria_offload){"none"};
    options.backend.requantize = false;
    const cria_status status = cria_context_decide(&context, model, &options, INT64_MAX, err);
    if (status == CRIA_OK) *out = describe_memory(context.decision, available);
    cria_context_close(&context);
    return status == CRIA_OK && !*out ? cria_fail_memory(err) : status;
}
