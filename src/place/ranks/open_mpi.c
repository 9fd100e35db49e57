#include "place/ranks/open_mpi.h"

#ifdef CRIA_MPI
#include <mpi.h>

#include "base/macros.h"
#include "base/os/clock.h"
#include "base/os/library.h"

#define CALLS(X)                                                                                   \
    X(Init_thread)                                                                                 \
    X(Finalize)                                                                                    \
    X(Abort) X(Comm_rank) X(Comm_size) X(Isend) X(Irecv) X(Iprobe) X(Get_count) X(Testall)

enum { MOST_REQUESTS = 4 * CRIA_MAX_RANKS, LIBRARY_VERSION = 40 /* Of Open MPI 3 to 5. */ };

static struct {
#define FIELD(name) __typeof__(&MPI_##name) name; // NOLINT(bugprone-macro-parentheses)
    CALLS(FIELD)
    MPI_Comm world;
    MPI_Datatype byte;
    int rank, ranks;
    MPI_Request requests[MOST_REQUESTS];
    int n_requests;
} mpi;

static void *find(const cria_library *library, const char *name, const char **missing)
{
    void *symbol = cria_library_find(library, name);
    if (!symbol) *missing = name;
    return symbol;
}

static cria_status load(cria_error *err)
{
    cria_library library;
    const char *problem = cria_library_open(&library, "mpi", LIBRARY_VERSION, true);
    if (problem) return cria_fail(err, CRIA_IO, "%s; install Open MPI on every host", problem);
    const char *missing = NULL;
#define FIND(name) mpi.name = (__typeof__(mpi.name))find(&library, "MPI_" #name, &missing);
    CALLS(FIND)
    mpi.world = find(&library, "ompi_mpi_comm_world", &missing);
    mpi.byte = find(&library, "ompi_mpi_byte", &missing);
    if (!missing) return CRIA_OK;
    return cria_fail(err, CRIA_IO, "%s lacks %s; install Open MPI 4 or 5", library.file, missing);
}

static cria_status open_link(int *rank, int *ranks, cria_error *err)
{
    int granted;
    CRIA_TRY(load(err));
    mpi.Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &granted);
    if (granted < MPI_THREAD_SERIALIZED)
        return cria_fail(err, CRIA_IO, "this Open MPI does not support threads; install another");
    mpi.Comm_rank(mpi.world, &mpi.rank);
    mpi.Comm_size(mpi.world, &mpi.ranks);
    *rank = mpi.rank;
    *ranks = mpi.ranks;
    if (mpi.ranks <= CRIA_MAX_RANKS) return CRIA_OK;
    return cria_fail(err, CRIA_BAD_INPUT, "cannot use %d ranks; the limit is %d", mpi.ranks,
                     CRIA_MAX_RANKS);
}

static void close_link(void)
{
    mpi.Finalize();
}

static void abort_job(void)
{
    mpi.Abort(mpi.world, 1);
}

/* MPI's own waits spin for ever, which would cost an idle server a core on each host. Ours spin for
 * longer than a peer is usually kept off its core, then sleep for a share of the wait so far. */
static void back_off(double began, double share)
{
    static const double SPIN = 10e-3, LONGEST_SLEEP = 5e-3;
    const double waited = cria_clock() - began;
    if (waited > SPIN) cria_sleep(CRIA_MIN(waited * share, LONGEST_SLEEP));
}

/* Bytes move only while both ends call MPI, so these sleeps are far shorter. */
static void finish(void)
{
    const double began = cria_clock();
    for (int done = 0;; back_off(began, 1.0 / 4096)) {
        mpi.Testall(mpi.n_requests, mpi.requests, &done, MPI_STATUSES_IGNORE);
        if (done) break;
    }
    mpi.n_requests = 0;
}

static void start(int peer, char *bytes, size_t size, bool sends)
{
    for (size_t at = 0; at <= size; at += CRIA_MPI_PIECE) {
        const int count = (int)CRIA_MIN(size - at, CRIA_MPI_PIECE);
        if (mpi.n_requests == MOST_REQUESTS) finish();
        MPI_Request *request = &mpi.requests[mpi.n_requests++];
        if (sends) mpi.Isend(bytes + at, count, mpi.byte, peer, 0, mpi.world, request);
        else mpi.Irecv(bytes + at, count, mpi.byte, peer, 0, mpi.world, request);
    }
}

static void send_bytes(int to, const void *bytes, size_t size)
{
    start(to, (char *)bytes, size, true);
    finish();
}

static size_t await_message(int from)
{
    const double began = cria_clock();
    MPI_Status status;
    int count;
    for (int arrived = 0;; back_off(began, 1.0 / 256)) {
        mpi.Iprobe(from, 0, mpi.world, &arrived, &status);
        if (arrived) break;
    }
    mpi.Get_count(&status, mpi.byte, &count);
    return (size_t)count;
}

static void receive_bytes(int from, void *bytes, size_t size)
{
    await_message(from);
    start(from, bytes, size, false);
    finish();
}

/* Straight to each rank: one latency, where a tree or a ring would take several. */
static void gather(char *bytes, const size_t *offsets)
{
    const size_t *own = offsets + mpi.rank;
    for (int step = 1; step < mpi.ranks; step++) {
        const int from = (mpi.rank + mpi.ranks - step) % mpi.ranks;
        start(from, bytes + offsets[from], offsets[from + 1] - offsets[from], false);
        start((mpi.rank + step) % mpi.ranks, bytes + own[0], own[1] - own[0], true);
    }
    finish();
}

const cria_mpi_calls cria_mpi = {open_link,     close_link,    abort_job, send_bytes,
                                 await_message, receive_bytes, gather};

#else

static cria_status open_link(int *rank, int *ranks, cria_error *err)
{
    *rank = 0;
    *ranks = 1;
    return cria_fail(
        err, CRIA_BAD_INPUT,
        "this cria was built without MPI; run `scripts/packages mpi`, then build it again");
}

const cria_mpi_calls cria_mpi = {.open = open_link};

#endif
