/* Members share counters, and each has a bell that is rung when one that it may be watching moves.
 */
#include "place/group/thread_link.h"

#include <string.h>

#include "backend/driver.h"
#include "base/os/clock.h"
#include "base/os/thread.h"

/* Each message that is on its way may put two letters in a box. */
enum { LETTERS = 2 * (CRIA_MAX_DEVICES + 2), TWO_CACHE_LINES = 128 };

typedef struct box {
    const void *letters[LETTERS];
    _Atomic uint64_t posted;
    uint64_t taken;
} box;

typedef struct member {
    cria_link link;
    cria_board *board;
    uint64_t barriers;
    const char *bytes; /* Of the gather that it is in. */
    box from[CRIA_MAX_DEVICES];
    _Atomic uint64_t bell;
    atomic_bool asleep;
    cria_mutex lock;
    cria_condition wake;
    char padding[TWO_CACHE_LINES];
} member;

struct cria_board {
    member *members;
    int count;
    const cria_pool *pool;
    void (*close)(void *owner);
    void *owner;
    /* The first to fail sets `blamed`, writes the cause, and then sets `failed`. */
    atomic_bool blamed, failed;
    cria_status status;
    cria_error why;
    char padding[TWO_CACHE_LINES];
    _Atomic uint64_t arrivals, asked, stopped;
};

static void ring(member *m)
{
    atomic_fetch_add(&m->bell, 1);
    if (!atomic_load(&m->asleep)) return;
    cria_mutex_lock(&m->lock);
    cria_condition_signal(&m->wake);
    cria_mutex_unlock(&m->lock);
}

static void ring_all(cria_board *board)
{
    for (int i = 0; i < board->count; i++) ring(&board->members[i]);
}

/* Waking takes some 50 microseconds, so a member first spins: a follower for longer than sampling
 * takes, and the leader for longer than a step. Neither does while the CPU has work for its core.
 */
static void await_bell(member *m, uint64_t *heard)
{
    const cria_pool *pool = m->board->pool;
    const double until = cria_clock() + (m->link.team.rank ? 2e-3 : 50e-3);
    while (atomic_load(&m->bell) == *heard && !(pool && cria_pool_is_busy(pool)) &&
           cria_clock() < until)
        cria_thread_yield();
    if (atomic_load(&m->bell) == *heard) {
        cria_mutex_lock(&m->lock);
        atomic_store(&m->asleep, true);
        while (atomic_load(&m->bell) == *heard) cria_condition_wait(&m->wake, &m->lock);
        atomic_store(&m->asleep, false);
        cria_mutex_unlock(&m->lock);
    }
    *heard = atomic_load(&m->bell);
}

/* False if a member has failed first. */
static bool await_count(member *m, const _Atomic uint64_t *counter, uint64_t count)
{
    for (uint64_t heard = atomic_load(&m->bell); atomic_load(counter) < count;
         await_bell(m, &heard))
        if (atomic_load(&m->board->failed)) return false;
    return true;
}

static void send_letter(cria_link *link, int to, const void *bytes, size_t size)
{
    member *receiver = &((member *)link)->board->members[to];
    box *b = &receiver->from[link->team.rank];
    (void)size;
    b->letters[atomic_load(&b->posted) % LETTERS] = bytes;
    atomic_fetch_add(&b->posted, 1);
    ring(receiver);
}

static void *receive_any(cria_link *link, int from)
{
    member *m = (member *)link;
    box *b = &m->from[from];
    if (!await_count(m, &b->posted, b->taken + 1) || atomic_load(&m->board->failed)) return NULL;
    return (void *)b->letters[b->taken++ % LETTERS];
}

static void *receive(cria_link *link, int from, void *room, size_t size)
{
    (void)room, (void)size;
    return receive_any(link, from);
}

static void ask(cria_link *link, uint64_t number)
{
    cria_board *board = ((member *)link)->board;
    atomic_store(&board->asked, number + 1);
    ring_all(board);
}

static bool is_asked(cria_link *link, uint64_t number, int from)
{
    member *m = (member *)link;
    const box *b = &m->from[from];
    for (uint64_t heard = atomic_load(&m->bell); atomic_load(&m->board->asked) <= number;
         await_bell(m, &heard))
        if (atomic_load(&b->posted) > b->taken || atomic_load(&m->board->failed)) return false;
    return true;
}

static bool barrier(member *m)
{
    cria_board *board = m->board;
    const uint64_t all = ++m->barriers * (uint64_t)board->count;
    if (atomic_fetch_add(&board->arrivals, 1) + 1 == all) ring_all(board);
    return await_count(m, &board->arrivals, all);
}

/* Only members fail, and none does between the two barriers. So no piece goes while it is read. */
static bool gather(cria_team *team, char *bytes, const size_t *offsets)
{
    member *m = (member *)team;
    if (atomic_load(&m->board->failed)) return false;
    if (offsets[0] == offsets[team->ranks]) return barrier(m);
    m->bytes = bytes;
    if (!barrier(m)) return false;
    for (int step = 1; step < team->ranks; step++) {
        const int from = (team->rank + step) % team->ranks;
        memcpy(bytes + offsets[from], m->board->members[from].bytes + offsets[from],
               offsets[from + 1] - offsets[from]);
    }
    return barrier(m);
}

static void fail(cria_link *link, cria_status status, const char *why)
{
    cria_board *board = ((member *)link)->board;
    if (atomic_exchange(&board->blamed, true)) return;
    board->status = cria_fail(&board->why, status, "%s", why);
    atomic_store(&board->failed, true);
    ring_all(board);
}

void cria_board_excuse(cria_board *board)
{
    atomic_fetch_add(&board->stopped, 1);
    ring_all(board);
}

static cria_status stop(cria_link *link, cria_error *err)
{
    member *m = (member *)link;
    cria_board *board = m->board;
    cria_board_excuse(board);
    for (uint64_t heard = atomic_load(&m->bell);
         atomic_load(&board->stopped) < (uint64_t)board->count;)
        await_bell(m, &heard);
    if (err) *err = board->why;
    return board->status;
}

static void close_link(cria_link *link)
{
    const cria_board *board = ((member *)link)->board;
    board->close(board->owner);
}

static const cria_link_calls calls = {
    .send = send_letter,
    .receive = receive,
    .receive_any = receive_any,
    .ask = ask,
    .is_asked = is_asked,
    .fail = fail,
    .stop = stop,
    .close = close_link,
};

cria_board *cria_board_open(int members, const cria_pool *pool, void (*close)(void *), void *owner)
{
    cria_board *board = cria_alloc(1, sizeof *board);
    if (!board) return NULL;
    *board = (cria_board){cria_alloc((size_t)members, sizeof(member)), members, pool, close, owner};
    if (!board->members) {
        cria_free(board);
        return NULL;
    }
    for (int rank = 0; rank < members; rank++) {
        member *m = &board->members[rank];
        m->link = (cria_link){{rank, members, true, gather, &board->failed}, &calls};
        m->board = board;
        cria_mutex_init(&m->lock);
        cria_condition_init(&m->wake);
    }
    return board;
}

void cria_board_close(cria_board *board)
{
    if (!board) return;
    for (member *m = board->members; m < board->members + board->count; m++) {
        cria_condition_destroy(&m->wake);
        cria_mutex_destroy(&m->lock);
    }
    cria_free(board->members);
    cria_free(board);
}

cria_link *cria_board_link(cria_board *board, int rank)
{
    return &board->members[rank].link;
}
