/* Taking a network's tensors by name. */
#include "arch/net/net.h"

#include <stdio.h>
#include <string.h>

#include "base/varargs.h"

cria_name cria_name_of(const char *format, ...)
{
    cria_name name;
    CRIA_FORMAT(name.text, format);
    return name;
}

/* The first spelling in `names`, after the layer's prefix. */
static cria_name spell(const cria_net *net, const char *names, const char *suffix)
{
    const int length = (int)strcspn(names, "|"), layer = net->builder->layer;
    return layer < 0 ? cria_name_of("%.*s%s", length, names, suffix)
                     : cria_name_of("blk.%d.%.*s%s", layer, length, names, suffix);
}

static const cria_tensor *find_with(const cria_net *net, const char *names, const char *suffix)
{
    for (;;) {
        const cria_tensor *tensor =
            cria_gguf_find_tensor(net->gguf, spell(net, names, suffix).text);
        names = strchr(names, '|');
        if (tensor || !names) return tensor;
        names++;
    }
}

static const cria_tensor *find(const cria_net *net, const char *names)
{
    const cria_tensor *tensor = find_with(net, names, ".weight");
    return tensor ? tensor : find_with(net, names, "");
}

static const cria_tensor *need(cria_net *net, const char *names)
{
    const cria_tensor *tensor = find(net, names);
    const cria_name name = spell(net, names, "");
    return cria_require(net->builder, tensor, "the tensor %s is missing" CRIA_REMEDY, name.text)
               ? tensor
               : NULL;
}

static bool *taken(cria_net *net, const cria_tensor *tensor)
{
    return &net->taken[tensor - net->gguf->tensors];
}

static cria_name shape_text(const int64_t shape[4])
{
    int rank = 4;
    while (rank > 1 && shape[rank - 1] == 1) rank--;
    cria_name out;
    size_t size = 0;
    for (int axis = 0; axis < rank; axis++)
        size += (size_t)snprintf(out.text + size, sizeof out.text - size, "%s%lld",
                                 axis ? ", " : "", (long long)shape[axis]);
    return out;
}

static bool take(cria_net *net, const cria_tensor *tensor, bool fits, const int64_t expected[4])
{
    *taken(net, tensor) = true;
    const cria_name has = shape_text(tensor->shape), wants = shape_text(expected);
    return cria_require(net->builder, fits,
                        "the tensor %s has the shape [%s], but the metadata imply [%s]" CRIA_REMEDY,
                        tensor->name, has.text, wants.text);
}

static bool holds_weights(cria_net *net, const cria_tensor *tensor)
{
    return cria_require(net->builder, tensor->type->type != CRIA_I32,
                        "the tensor %s holds integers where weights belong" CRIA_REMEDY,
                        tensor->name);
}

static bool read_values(cria_builder *b, const cria_tensor *tensor, float *values, size_t size)
{
    enum { PIECE = 4 * CRIA_SUPER_BLOCK };
    _Alignas(float) uint8_t bytes[PIECE * sizeof(float)]; /* No type is wider. */
    for (size_t at = 0; at < size; at += PIECE) {
        const size_t count = CRIA_MIN(PIECE, size - at);
        b->status = cria_tensor_read(tensor, at, count, bytes, b->err);
        if (b->status != CRIA_OK) return false;
        cria_decode(tensor->type, bytes, values + at, count);
    }
    return true;
}

static float *decode(cria_net *net, const cria_tensor *tensor, int64_t size)
{
    if (!tensor ||
        !take(net, tensor, cria_tensor_values(tensor) == size, (int64_t[]){size, 1, 1, 1}) ||
        !holds_weights(net, tensor))
        return NULL;
    float *values = cria_builder_alloc(net->builder, (size_t)size, sizeof *values);
    return values && read_values(net->builder, tensor, values, (size_t)size) ? values : NULL;
}

bool cria_has_tensor(const cria_net *net, const char *name)
{
    return find(net, name) != NULL;
}

int cria_tensor_axis(cria_net *net, int axis, const char *name)
{
    const cria_tensor *tensor = need(net, name);
    if (!tensor) return 1;
    const int64_t length = tensor->shape[axis];
    return cria_require(net->builder, length >= 1 && length <= CRIA_MAX_ROW,
                        "the tensor %s has an axis of %lld, and cria takes 1 to %d" CRIA_REMEDY,
                        tensor->name, (long long)length, CRIA_MAX_ROW)
               ? (int)length
               : 1;
}

static const cria_tensor *companion(cria_net *net, const char *name, const char *suffix)
{
    const cria_tensor *tensor = find_with(net, name, suffix);
    return tensor && !*taken(net, tensor) ? tensor : NULL;
}

/* One value for each matrix of the stack; the file may have one for them all. */
static const float *load_scales(cria_net *net, const char *name, int count)
{
    const cria_tensor *tensor = companion(net, name, ".scale");
    if (!tensor) tensor = companion(net, name, ".weight.scale");
    if (!tensor || cria_tensor_values(tensor) != 1) return decode(net, tensor, count);
    return cria_repeat(net->builder, decode(net, tensor, 1), 1, count);
}

cria_matrix cria_load_stack(cria_net *net, int columns, int rows, int count, const char *name)
{
    const cria_tensor *tensor = need(net, name);
    if (!tensor) return (cria_matrix){0};
    const int64_t *shape = tensor->shape, all_rows = (int64_t)rows * count;
    const bool stacked = shape[1] == rows && shape[2] == count;
    const bool flat = shape[1] == all_rows && shape[2] == 1;
    const bool fits =
        columns > 0 && all_rows > 0 && shape[0] == columns && (stacked || flat) && shape[3] == 1;
    if (!take(net, tensor, fits, (int64_t[]){columns, rows, count, 1}) ||
        !holds_weights(net, tensor))
        return (cria_matrix){0};

    /* It serves only engines that narrow activations to the weights' own format. */
    const cria_tensor *input_scale = companion(net, name, ".input_scale");
    if (input_scale) *taken(net, input_scale) = true;

    cria_matrix matrix = {
        .tensor = tensor, .columns = columns, .rows = rows, .count = count, .step = rows};
    matrix.scale = load_scales(net, name, count);
    matrix.bias = decode(net, companion(net, name, ".bias"), all_rows);
    return matrix;
}

cria_matrix cria_load_matrix(cria_net *net, int columns, int rows, const char *name)
{
    return cria_load_stack(net, columns, rows, 1, name);
}

void cria_load_parts(cria_net *net, int columns, const cria_part *parts, int count,
                     const char *fused, cria_matrix *out)
{
    cria_matrix whole = {0};
    int rows = 0;
    for (int i = 0; i < count; i++) rows += parts[i].rows;
    if (fused && cria_has_tensor(net, fused)) whole = cria_load_matrix(net, columns, rows, fused);
    for (int i = 0, first = 0; i < count; first += parts[i++].rows)
        out[i] = whole.tensor ? cria_matrix_rows(net->builder, whole, first, parts[i].rows)
                              : cria_load_matrix(net, columns, parts[i].rows, parts[i].name);
}

float *cria_load_vector(cria_net *net, int64_t size, const char *name)
{
    return decode(net, need(net, name), size);
}

float *cria_load_optional(cria_net *net, int64_t size, const char *name)
{
    return decode(net, find(net, name), size);
}

const cria_tensor *cria_load_table(cria_net *net, int columns, int64_t rows, const char *name)
{
    const cria_tensor *tensor = need(net, name);
    if (!tensor) return NULL;
    const int64_t *shape = tensor->shape;
    const bool fits = shape[0] == columns && shape[1] >= rows && shape[2] == 1 && shape[3] == 1;
    return take(net, tensor, fits, (int64_t[]){columns, rows, 1, 1}) ? tensor : NULL;
}

cria_matrix cria_make_stack(cria_builder *b, const char *name, const cria_type_info *type,
                            int columns, int rows, int count, const void *data)
{
    cria_tensor *tensor = cria_builder_alloc(b, 1, sizeof *tensor);
    cria_file *file = cria_builder_alloc(b, 1, sizeof *file);
    if (!tensor || !file) return (cria_matrix){0};
    *tensor = (cria_tensor){
        .name = name, .type = type, .rank = 3, .shape = {columns, rows, count, 1}, .file = file};
    tensor->size = cria_type_size(type, (size_t)cria_tensor_values(tensor));
    *file = (cria_file){.data = data, .size = tensor->size};
    return (cria_matrix){
        .tensor = tensor, .columns = columns, .rows = rows, .count = count, .step = rows};
}

void cria_skip(cria_net *net, const char *name)
{
    for (const char *names = name; names;) {
        const cria_name prefix = spell(net, names, "");
        const size_t length = strlen(prefix.text);
        for (size_t i = 0; i < net->gguf->n_tensors; i++) {
            const char *other = net->gguf->tensors[i].name;
            if (strncmp(other, prefix.text, length) == 0 &&
                (!other[length] || other[length] == '.'))
                net->taken[i] = true;
        }
        names = strchr(names, '|');
        if (names) names++;
    }
}
