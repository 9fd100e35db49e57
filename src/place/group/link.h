/* What joins the members of a group, as one of them sees it: MPI, or the threads of this process.
 * Member 0 leads. What one member sends to another keeps its order.
 *
 * Within a process nothing is copied. The receiver gets the sender's own bytes, which must be left
 * alone until it is known to have finished with them. */
#pragma once

#include "backend/team.h"

typedef struct cria_link cria_link;

typedef struct cria_link_calls {
    /* May wait for the receiver. */
    void (*send)(cria_link *link, int to, const void *bytes, size_t size);
    /* The next bytes from a member, or NULL once any has failed. The first is for those of a known
     * size, and may put them in `room`. The second's last until it is called again. */
    void *(*receive)(cria_link *link, int from, void *room, size_t size);
    void *(*receive_any)(cria_link *link, int from);

    /* A member that waits for its device cannot give it more work, so it puts that off until the
     * leader asks for the receipt of message `number`. `is_asked` waits for that, and gives false
     * if there is something from `from` first. Both are NULL if members are to wait at once. */
    void (*ask)(cria_link *link, uint64_t number);
    bool (*is_asked)(cria_link *link, uint64_t number, int from);

    /* For a failure that leaves the members out of step. It releases all who wait, or ends them. */
    void (*fail)(cria_link *link, cria_status status, const char *why);
    /* Each member's last word. Returns when all have said it, with the first failure, if any. */
    cria_status (*stop)(cria_link *link, cria_error *err);
    void (*close)(cria_link *link); /* Ends the leader's, and frees whatever holds the leader. */
} cria_link_calls;

struct cria_link {
    cria_team team;
    const cria_link_calls *calls;
};
