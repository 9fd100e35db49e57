/* How a model is to be placed. */
#pragma once

#include "backend/backend.h"

/* Which ops go to which GPUs. All zeros lets cria decide; docs/users/gpus.md explains the rest. */
typedef struct cria_offload {
    const char *devices;   /* -dev */
    const char *overrides; /* -ot */
    const char *shares;    /* -ts */
    bool has_layers, main_only;
    int layers, main_gpu;        /* -ngl and -mg, where those two are set. */
    int cpu_experts;             /* Experts of layers below this stay in the machine's memory. */
    bool by_tensors;             /* -sm tensor */
    const char *openvino_folder; /* --openvino-dir */
} cria_offload;

typedef struct cria_place_options {
    /* With a `usual_context`, the context is a default, which GPUs may not lower below that. */
    cria_backend_options backend;
    cria_offload offload;
    bool alone;      /* Under MPI, stay on rank 0 and leave the ranks to another context. */
    bool guest;      /* Keep to a corner of one GPU, as a draft model does. */
    bool trial;      /* Nothing will be opened, so check no kernel that has no verdict yet. */
    double portion;  /* If not 0, how much of each GPU to take, since more is to be opened there. */
    int most_tokens; /* If not 0, a bound on the default batch. */
    const struct cria_decision *beside; /* Optional: a guest that is not open yet. */
    const cria_plan *whole;             /* Optional: what the plan is one machine's share of. */
} cria_place_options;
