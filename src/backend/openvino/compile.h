/* Turns a graph into something that a device can run. */
#pragma once

#include "backend/openvino/ir.h"
#include "backend/openvino/target.h"

typedef struct cria_ov_program {
    ov_compiled *compiled;
    ov_request *request;
    void *constants; /* The plug-in may go on reading them. */
    size_t size;
} cria_ov_program;

/* `out` starts as zeros, and is closed whatever the outcome. */
cria_status cria_ov_compile(cria_ov_program *out, const cria_ov_target *target, const cria_ir *ir,
                            cria_error *err);
void cria_ov_program_close(cria_ov_program *program, const cria_ov_target *target);
