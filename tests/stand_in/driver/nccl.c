/* NCCL or RCCL, within one process. Their libraries' names are links to the driver. */
#include <stdlib.h>
#include <string.h>

#include "driver/driver.h"

enum { SYSTEM_ERROR = 2, BAD_ARGUMENT = 4, BAD_USAGE = 5, FLOAT32 = 7 };

typedef struct gather {
    struct communicator *by;
    uint64_t from, to;
    size_t size;
} gather;

/* Never freed, so that a late use shows. */
typedef struct communicator {
    struct clique *clique;
    device *owner;
    int rank;
    bool closed;
    uint64_t arrived; /* Gathers that have reached the head of its stream. */
    gather latest;
} communicator;

typedef struct clique {
    int ranks, joined;
    uint64_t done;
    communicator members[MOST_DEVICES];
} clique;

typedef union unique_id {
    char bytes[128];
    clique *clique;
} unique_id;

static bool is_set_to(const char *value)
{
    const char *setting = getenv("CRIA_STAND_IN_NCCL");
    return setting && strcmp(setting, value) == 0;
}

EXPORTED int ncclGetVersion(int *out)
{
    *out = 22809;
    return is_set_to("absent") || getenv("OMPI_COMM_WORLD_SIZE") ? SYSTEM_ERROR : SUCCESS;
}

EXPORTED int ncclGetUniqueId(unique_id *out)
{
    const char *interface = getenv("NCCL_SOCKET_IFNAME");
    LOCK;
    trace(current, "listen %s", interface ? interface : "network");
    *out = (unique_id){.clique = allocate_zeroed(sizeof(clique))};
    return SUCCESS;
}

EXPORTED int ncclCommInitRank(communicator **out, int ranks, unique_id id, int rank)
{
    ENTER;
    clique *all = id.clique;
    TRY(check_no_capture(__func__));
    REQUIRE(all && ranks <= MOST_DEVICES && (!all->ranks || all->ranks == ranks) && rank >= 0 &&
                rank < ranks && !all->members[rank].owner,
            BAD_ARGUMENT, "the id or the ranks are wrong");
    for (int r = 0; r < ranks; r++)
        REQUIRE(all->members[r].owner != current, BAD_USAGE, "two ranks have one device");
    all->members[rank] = (communicator){all, current, rank};
    all->ranks = ranks;
    all->joined++;
    announce();
    while (all->joined < ranks) sleep_until_news();
    *out = &all->members[rank];
    return is_set_to("refuses") ? SYSTEM_ERROR : SUCCESS;
}

static void move_pieces(clique *all)
{
    const communicator *const end = all->members + all->ranks;
    for (const communicator *to = all->members; to < end; to++)
        for (const communicator *from = all->members; from < end; from++) {
            const size_t size = from->latest.size;
            if (size != to->latest.size) refuse(0, __func__, "the ranks' counts differ"), abort();
            if (from == to || !is_set_to("drops"))
                memmove((char *)to->latest.to + from->rank * size, (void *)from->latest.from, size);
        }
    all->done++;
    announce();
}

/* A rank that is lost or aborted leaves the others waiting. `to` counts the command's arrival. */
static bool attend(stream *s, command *c)
{
    const gather *own = (const gather *)c->arguments;
    communicator *me = own->by;
    clique *all = me->clique;
    (void)s;
    if (me->closed) return true;
    if (!c->to) c->to = ++me->arrived, me->latest = *own;
    int present = 0;
    for (int r = 0; r < all->ranks; r++)
        present += !all->members[r].closed && all->members[r].arrived == c->to;
    if (all->done < c->to && present == all->ranks) move_pieces(all);
    return all->done >= c->to;
}

static bool is_own(uint64_t address, size_t size)
{
    const block *b = block_at(address);
    return b && b->kind == ON_DEVICE && b->owner == current &&
           size <= b->address + b->size - address;
}

EXPORTED int ncclAllGather(uint64_t from, uint64_t to, size_t count, int type, communicator *by,
                           stream *s)
{
    ENTER;
    const size_t size = count * sizeof(float), all = size * by->clique->ranks;
    TRY(check_plain_stream(s, __func__)); /* All ranks would have to capture it. */
    REQUIRE(!by->closed && by->owner == current, BAD_USAGE, "it is closed, or another device's");
    REQUIRE(type == FLOAT32, BAD_ARGUMENT, "the stand-in has only floats");
    REQUIRE(is_own(from, size) && is_own(to, all), BAD_ARGUMENT, "a buffer is not the device's");
    REQUIRE(from == to + by->rank * size || from >= to + all || to >= from + size, BAD_ARGUMENT,
            "the buffers overlap");
    command c = {.kind = MEETING, .name = "all_gather", .size = sizeof(gather), .attend = attend};
    memcpy(c.arguments, &(gather){by, from, to, size}, sizeof(gather));
    return enqueue(s, &c, __func__);
}

EXPORTED int ncclCommGetAsyncError(const communicator *c, int *out)
{
    LOCK;
    REQUIRE(!c->closed, BAD_USAGE, "it is closed");
    *out = SUCCESS;
    return SUCCESS;
}

EXPORTED int ncclCommAbort(communicator *c)
{
    LOCK;
    REQUIRE(!c->closed, BAD_USAGE, "it is closed");
    c->closed = true;
    announce();
    return SUCCESS;
}

EXPORTED int ncclCommDestroy(communicator *c)
{
    LOCK;
    REQUIRE(!c->closed, BAD_USAGE, "it is closed");
    finish_streams(c->owner);
    c->closed = true;
    return SUCCESS;
}
