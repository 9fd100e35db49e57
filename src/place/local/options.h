/* How a model is to be placed. */
#pragma once

#include "backend/backend.h"

/* Which ops go to which GPUs. All zeros lets cria decide; docs/users/gpus.md explains the rest. */
typedef struct cria_offload {
    const char *devices;   /* -dev */
    const char *overrides; /* -ot */
    const char *shares;    /* -ts */
    bool has_layers, main_only;
    int layers, main_gpu; /* -ngl and -mg, where those two are set. */
    int cpu_experts;      /* Experts of layers below this stay on the CPU. */
} cria_offload;

typedef struct cria_place_options {
    cria_backend_options backend;
    cria_offload offload;
    bool alone; /* Under MPI, stay on rank 0 and leave the ranks to another context. */
} cria_place_options;
