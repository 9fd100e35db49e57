/* Turns a graph into something that a device can run, and keeps that on disk.
 *
 * A plug-in makes its own copy of the weights, and may yet read the first at any time. So what runs
 * is made from a mapped file, whose pages can go, and come back if they are read. That file is the
 * compiled graph, or else only its constants. */
#pragma once

#include "backend/openvino/ir.h"
#include "backend/openvino/shelf.h"
#include "backend/openvino/target.h"

typedef struct cria_ov_program {
    ov_compiled *compiled;
    ov_request *request;
    ov_mapping file;
    void *constants; /* In memory, if no file could be kept. */
    size_t size;
} cria_ov_program;

/* `out` starts as zeros, and is closed whatever the outcome. `name` is for the user, as in "graph 1
 * of 3". It begins a chore, which the caller ends. */
cria_status cria_ov_compile(cria_ov_program *out, const cria_ov_target *target, const cria_ir *ir,
                            const char *name, ov_shelf *shelf, cria_error *err);
void cria_ov_program_close(cria_ov_program *program, const cria_ov_target *target);
