/* A communicator of NCCL or RCCL, which are opened at run time. Its gathers are never captured: all
 * ranks would have to capture the same ones, and each decides that alone. */
#pragma once

#include "backend/cuda/api.h"
#include "backend/team.h"

typedef struct nccl_id {
    char bytes[128];
} nccl_id;

/* Each call's name here and in both libraries, and its parameters. All return 0 or an error. */
#define NCCL_CALLS(X)                                                                              \
    X(get_version, "ncclGetVersion", int *out)                                                     \
    X(get_id, "ncclGetUniqueId", nccl_id *out)                                                     \
    X(join, "ncclCommInitRank", void **out, int ranks, nccl_id id, int rank)                       \
    X(gather, "ncclAllGather", cria_address from, cria_address to, size_t count, int type,         \
      void *communicator, void *stream)                                                            \
    X(get_error, "ncclCommGetAsyncError", void *communicator, int *out)                            \
    X(abort, "ncclCommAbort", void *communicator)                                                  \
    X(destroy, "ncclCommDestroy", void *communicator)

#define NCCL_CALL(name, symbol, ...) int (*name)(__VA_ARGS__);

/* Starts as zeros. It belongs to one thread, but another may watch it, and abort it. */
typedef struct cuda_collective {
    NCCL_CALLS(NCCL_CALL)
    void *_Atomic communicator;
    atomic_bool in_call;
} cuda_collective;

/* For all members at once. False if any of them lacks the library or has another version. Leaves no
 * communicator if joining fails. */
bool cria_collective_open(cuda_collective *c, const cria_cuda *cu, cuda_context context,
                          cria_team *team);
void cria_collective_close(cuda_collective *c);

/* Rank r's `count` floats go to everyone's `to`, at r * count. */
int cria_collective_gather(cuda_collective *c, cria_address to, cria_address from, size_t count,
                           void *stream);

bool cria_collective_has_failed(const cuda_collective *c);
void cria_collective_abort(cuda_collective *c); /* Ends its kernels, and closes it. */
