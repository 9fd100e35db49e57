#include "backend/openvino/ir.h"

#include <inttypes.h>
#include <string.h>

#include "base/varargs.h"

enum { ALIGNMENT = 64 };

static const struct {
    const char *name;
    size_t bits;
} types[] = {
    [IR_F32] = {"f32", 32},  [IR_F16] = {"f16", 16}, [IR_BF16] = {"bf16", 16},
    [IR_I64] = {"i64", 64},  [IR_I8] = {"i8", 8},    [IR_I4] = {"i4", 4},
    [IR_F4] = {"f4e2m1", 4},
};

size_t cria_ir_size(ir_type type, ir_list shape)
{
    size_t bits = types[type].bits;
    for (int i = 0; i < shape.count; i++) bits *= (size_t)shape.at[i];
    return CRIA_CEIL_DIV(bits, 8);
}

static ir_node add_layer(cria_ir *ir, const char *name, const ir_node *in, int n_in, int n_out,
                         const char *attributes, const char *notes)
{
    const int layer = (int)ir->n_layers++;
    cria_buffer_printf(&ir->layers,
                       "<layer id='%d' name='n%d' type='%s' version='opset13'><data %s/>%s<input>",
                       layer, layer, name, attributes, notes);
    for (int i = 0; i < n_in; i++) {
        cria_buffer_printf(&ir->layers, "<port id='%d'/>", i);
        cria_buffer_printf(&ir->edges,
                           "<edge from-layer='%d' from-port='%d' to-layer='%d' to-port='%d'/>\n",
                           in[i].layer, in[i].port, layer, i);
    }
    cria_buffer_add_string(&ir->layers, "</input><output>");
    for (int i = 0; i < n_out; i++)
        cria_buffer_printf(&ir->layers, "<port id='%d' precision='FP32'/>", n_in + i);
    cria_buffer_add_string(&ir->layers, "</output></layer>\n");
    return (ir_node){ir, layer, n_in};
}

ir_node cria_ir_op(const char *name, const ir_node *in, int n_in, int n_out, const char *attributes,
                   ...)
{
    char text[256];
    CRIA_FORMAT(text, attributes);
    return add_layer(in->ir, name, in, n_in, n_out, text, "");
}

ir_node cria_ir_convert(ir_node x, ir_type type)
{
    return cria_ir_op("Convert", &x, 1, 1, "destination_type='%s'", types[type].name);
}

ir_node cria_ir_decompress(ir_node constant)
{
    return add_layer(constant.ir, "Convert", &constant, 1, 1, "destination_type='f32'",
                     "<rt_info><attribute name='decompression' version='0'/></rt_info>");
}

static ir_node add_source(cria_ir *ir, const char *name, ir_type type, ir_list shape,
                          const char *more)
{
    char text[256];
    int size = snprintf(text, sizeof text, "%s element_type='%s' shape='", more, types[type].name);
    for (int i = 0; i < shape.count; i++)
        size += snprintf(text + size, sizeof text - (size_t)size, "%s%" PRId64, i ? "," : "",
                         CRIA_MAX(shape.at[i], -1));
    memcpy(text + size, "'", 2);
    return add_layer(ir, name, NULL, 0, 1, text, "");
}

ir_node cria_ir_parameter(cria_ir *ir, ir_type type, ir_list shape)
{
    return add_source(ir, "Parameter", type, shape, "");
}

void cria_ir_result(ir_node x)
{
    add_layer(x.ir, "Result", &x, 1, 0, "", "");
}

size_t cria_ir_reserve(cria_ir *ir, ir_piece piece)
{
    piece.offset = ir->size;
    ir->size += CRIA_ROUND_UP(piece.size, ALIGNMENT);
    ir->failed |= !cria_grow(&ir->pieces, &ir->capacity, ir->n_pieces + 1, sizeof piece);
    if (!ir->failed) ir->pieces[ir->n_pieces++] = piece;
    return piece.offset;
}

ir_node cria_ir_constant_at(cria_ir *ir, ir_type type, ir_list shape, size_t offset)
{
    char place[64];
    (void)snprintf(place, sizeof place, "offset='%zu' size='%zu'", offset,
                   cria_ir_size(type, shape));
    return add_source(ir, "Const", type, shape, place);
}

ir_node cria_ir_constant(cria_ir *ir, ir_type type, ir_list shape, const void *values)
{
    const size_t size = cria_ir_size(type, shape);
    void *copy = cria_arena_alloc(&ir->arena, size, 1);
    ir->failed |= !copy;
    if (!ir->failed) memcpy(copy, values, size);
    const size_t offset = cria_ir_reserve(ir, (ir_piece){.size = size, .bytes = copy});
    return cria_ir_constant_at(ir, type, shape, offset);
}

bool cria_ir_finish(const cria_ir *ir, cria_buffer *xml)
{
    cria_buffer_printf(
        xml, "<net name='cria' version='11'><layers>\n%s</layers><edges>\n%s</edges></net>",
        cria_buffer_text(&ir->layers).data, cria_buffer_text(&ir->edges).data);
    return !ir->failed && !ir->layers.failed && !ir->edges.failed && !xml->failed;
}

void cria_ir_free(cria_ir *ir)
{
    cria_buffer_free(&ir->layers);
    cria_buffer_free(&ir->edges);
    cria_free(ir->pieces);
    cria_arena_free(&ir->arena);
    *ir = (cria_ir){0};
}
