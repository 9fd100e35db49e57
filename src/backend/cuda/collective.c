#include "backend/cuda/collective.h"

#include <string.h>

#include "base/limits.h"
#include "base/os/clock.h"
#include "base/os/library.h"
#include "base/os/thread.h"

enum { NCCL_FLOAT = 7 };
enum { JOINING_SECONDS = 120 };

static bool open_library(cria_library *library, cria_vendor vendor)
{
    if (vendor == CRIA_NVIDIA) return !cria_library_open(library, "nccl", 2, false);
    return !cria_library_open(library, "rccl", 1, false) ||
           !cria_library_open_in(library, "/opt/rocm/lib/", "rccl", 1);
}

/* Returns the version, or 0. */
static int load(cuda_collective *c, cria_vendor vendor)
{
    cria_library library;
    int version = 0;
    if (!open_library(&library, vendor)) return 0;
#define FIND(name, symbol, ...)                                                                    \
    c->name = (int (*)(__VA_ARGS__))cria_library_find(&library, symbol);                           \
    if (!c->name) return 0;
    NCCL_CALLS(FIND)
    return c->get_version(&version) ? 0 : version;
}

typedef struct joining {
    int (*join)(void **out, int ranks, nccl_id id, int rank);
    cria_cuda cu;
    cuda_context context;
    nccl_id id;
    int ranks, rank;
    void *communicator;
    atomic_bool done;
} joining;

static void *join_team(void *context)
{
    joining *j = context;
    if (cria_cuda_enter(&j->cu, &j->context) || j->join(&j->communicator, j->ranks, j->id, j->rank))
        j->communicator = NULL;
    j->done = true;
    return NULL;
}

/* If a rank fails within the call, the others' may never return, and nothing can end them. So it
 * has a thread of its own, which is then left behind with its memory. */
static void *join_in_time(joining how)
{
    joining *j = cria_alloc(1, sizeof *j);
    cria_thread thread;
    if (!j) return NULL;
    memcpy(j, &how, sizeof how);
    if (cria_thread_start(&thread, join_team, j)) {
        for (const double end = cria_clock() + JOINING_SECONDS; !j->done; cria_sleep(0.01))
            if (cria_clock() > end) return NULL;
        cria_thread_join(&thread);
    }
    void *communicator = j->communicator;
    cria_free(j);
    return communicator;
}

/* Joining waits for every rank, so none starts until all are known to be ready. */
bool cria_collective_open(cuda_collective *c, const cria_cuda *cu, cuda_context context,
                          cria_team *team)
{
    struct offer {
        int version;
        nccl_id id;
    } all[CRIA_MAX_RANKS] = {0}, *own = &all[team->rank];
    own->version = load(c, cu->vendor);
    if (own->version && own == all && c->get_id(&own->id)) own->version = 0;
    if (!cria_team_tell(team, all, sizeof *all)) return false;
    for (int r = 0; r < team->ranks; r++)
        if (!all[r].version || all[r].version != all->version) return false;
    c->communicator =
        join_in_time((joining){c->join, *cu, context, all->id, team->ranks, team->rank});
    return true;
}

void cria_collective_close(cuda_collective *c)
{
    void *communicator = atomic_exchange(&c->communicator, NULL);
    if (communicator) c->destroy(communicator);
}

int cria_collective_gather(cuda_collective *c, cria_address to, cria_address from, size_t count,
                           void *stream)
{
    c->in_call = true;
    void *communicator = c->communicator;
    const bool done = communicator && !c->gather(from, to, count, NCCL_FLOAT, communicator, stream);
    c->in_call = false;
    return done ? 0 : CUDA_COLLECTIVE_FAILED;
}

bool cria_collective_has_failed(const cuda_collective *c)
{
    void *communicator = c->communicator;
    int error = 0;
    return communicator && (c->get_error(communicator, &error) || error);
}

/* A call that lasts a second is itself waiting for the abort. */
void cria_collective_abort(cuda_collective *c)
{
    void *communicator = atomic_exchange(&c->communicator, NULL);
    for (int i = 0; i < 100 && c->in_call; i++) cria_sleep(0.01);
    if (communicator) c->abort(communicator);
}
