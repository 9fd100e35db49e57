#include "backend/cuda/collective.h"

#include "base/limits.h"
#include "base/os/clock.h"
#include "base/os/library.h"

enum { NCCL_FLOAT = 7 };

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

/* Joining waits for every rank, so none starts until all are known to be ready. */
void cria_collective_open(cuda_collective *c, cria_vendor vendor, cria_team *team)
{
    struct offer {
        int version;
        nccl_id id;
    } all[CRIA_MAX_RANKS] = {0}, *own = &all[team->rank];
    own->version = load(c, vendor);
    if (own->version && own == all && c->get_id(&own->id)) own->version = 0;
    if (!cria_team_tell(team, all, sizeof *all)) return;
    for (int r = 0; r < team->ranks; r++)
        if (!all[r].version || all[r].version != all->version) return;
    void *communicator = NULL;
    if (!c->join(&communicator, team->ranks, all->id, team->rank)) c->communicator = communicator;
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
