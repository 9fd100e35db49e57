/* Bytes between ranks, through Open MPI, which is loaded only when a job is joined. Messages from
 * one rank to another keep their order. MPI ends the job if a message fails or a rank dies, so
 * nothing here returns an error once it is open. One thread at a time may use it. */
#pragma once

#include "base/buffer.h"
#include "base/limits.h"

enum { CRIA_MPI_PIECE = 1 << 30 }; /* MPI counts in ints, so a longer message goes in pieces. */

typedef struct cria_mpi_calls {
    cria_status (*open)(int *rank, int *ranks, cria_error *err);
    void (*close)(void); /* Waits for every rank to do the same. */
    void (*abort)(void); /* Ends every rank. */

    void (*send)(int to, const void *bytes, size_t size);

    /* The size of the next message from a rank, or of its first piece. A long wait takes little
     * processor time. */
    size_t (*await)(int from);
    void (*receive)(int from, void *bytes, size_t size);

    /* `bytes` has a piece for each rank r, from offsets[r] to offsets[r + 1]. Sends ours to all of
     * the others, and receives theirs. */
    void (*gather)(char *bytes, const size_t *offsets);
} cria_mpi_calls;

extern const cria_mpi_calls cria_mpi; /* A build without MPI has only `open`, which fails. */
