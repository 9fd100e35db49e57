/* Writes a graph in OpenVINO's IR, since the C API cannot build one: XML, and one run of bytes that
 * holds all its constants. OpenVINO works out the shapes and types. Running out of memory makes
 * later calls do nothing, so check once, at the end. */
#pragma once

#include "base/buffer.h"
#include "plan/plan.h"

typedef enum ir_type { IR_F32, IR_F16, IR_BF16, IR_I64, IR_I8, IR_I4, IR_F4 } ir_type;

enum { IR_RANK = 6 };

/* A shape, or some axes. Of a parameter, a negative size is one that varies. */
typedef struct ir_list {
    int count;
    int64_t at[IR_RANK];
} ir_list;

#define IR_LIST(...) ((ir_list){CRIA_COUNT(((int64_t[]){__VA_ARGS__})), {__VA_ARGS__}})

/* A stretch of the constants: a copy of some bytes, or one matrix of a stack. That is read only if
 * the graph is compiled, and weights.h lays it out. */
typedef struct ir_piece {
    size_t offset, size;
    const void *bytes;
    const cria_matrix *matrix;
    int index, layer; /* The second is that of the matrix's op. */
} ir_piece;

typedef struct cria_ir {
    cria_buffer layers, edges;
    ir_piece *pieces;
    size_t n_layers, n_pieces, capacity;
    size_t size; /* Of the constants. */
    cria_arena arena;
    bool has_variable, failed;
} cria_ir;

/* One output of a layer. */
typedef struct ir_node {
    cria_ir *ir;
    int layer, port;
} ir_node;

size_t cria_ir_size(ir_type type, ir_list shape); /* In bytes. */

/* Any op of opset 13, with `attributes` in XML. Returns the first of its outputs. */
ir_node cria_ir_op(const char *name, const ir_node *in, int n_in, int n_out, const char *attributes,
                   ...) CRIA_PRINTF(5);
ir_node cria_ir_convert(ir_node x, ir_type type);
ir_node cria_ir_decompress(ir_node constant); /* To f32, but only as it is used. */

/* The graph's inputs, and its outputs, are numbered in the order in which they are made. */
ir_node cria_ir_parameter(cria_ir *ir, ir_type type, ir_list shape);
void cria_ir_result(ir_node x);

ir_node cria_ir_constant(cria_ir *ir, ir_type type, ir_list shape, const void *values);
size_t cria_ir_reserve(cria_ir *ir, ir_piece piece); /* Returns its offset. */
ir_node cria_ir_constant_at(cria_ir *ir, ir_type type, ir_list shape, size_t offset);

/* Adds the graph to `xml`. Returns false if memory has run out. */
bool cria_ir_finish(const cria_ir *ir, cria_buffer *xml);
void cria_ir_free(cria_ir *ir);
