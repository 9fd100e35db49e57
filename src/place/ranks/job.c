/* Joining and leaving a job. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/os/system.h"
#include "place/ranks/internal.h"

cria_job cria_the_job = {.ranks = 1};

/* The first message, which every release must be able to read. */
typedef struct handshake {
    char release[64], host[CRIA_HOST_SIZE];
} handshake;

void cria_job_say(int rank, const char *host, const char *what)
{
    cria_error line;
    cria_error_set(&line, "rank %d on %s: %s", rank, host, what);
    cria_the_job.options.say(line.message);
}

void cria_job_fail(const char *why)
{
    cria_job_say(cria_the_job.rank, cria_the_job.host, why);
    cria_mpi.abort();
    abort();
}

cria_status cria_ranks_join(const cria_ranks_options *options, int *rank, cria_error *err)
{
    cria_job *job = &cria_the_job;
    handshake ours = {0}, theirs;
    job->options = *options;
    cria_host_name(job->host, sizeof job->host);
    const cria_status status = cria_mpi.open(&job->rank, &job->ranks, err);
    if (status != CRIA_OK) cria_error_prefix(err, "on %s: ", job->host);
    CRIA_TRY(status);
    *rank = job->rank;

    memcpy(ours.host, job->host, sizeof ours.host);
    snprintf(ours.release, sizeof ours.release, "%s (arithmetic %d, reports of %zu bytes)",
             CRIA_VERSION_STRING, CRIA_ARITHMETIC_VERSION, sizeof(cria_rank_report));
    if (job->rank > 0) cria_mpi.send(0, &ours, sizeof ours);
    for (int from = 1; job->rank == 0 && from < job->ranks; from++) {
        cria_mpi.receive(from, &theirs, sizeof theirs);
        if (strcmp(theirs.release, ours.release) != 0)
            return cria_fail(err, CRIA_BAD_INPUT,
                             "rank %d on %s runs cria %s, but rank 0 on %s runs %s; install the "
                             "same release on every host",
                             from, theirs.host, theirs.release, ours.host, ours.release);
    }
    return CRIA_OK;
}

int cria_ranks_count(void)
{
    return cria_the_job.ranks;
}

void cria_ranks_configure(const cria_ranks_split *split, uint64_t memory)
{
    cria_the_job.split = *split;
    cria_the_job.memory = memory;
}

bool cria_ranks_are_free(void)
{
    return cria_the_job.ranks > 1 && cria_the_job.rank == 0 && !cria_the_job.busy;
}

void cria_ranks_leave(void)
{
    if (!cria_ranks_are_free()) return;
    cria_ranks_dismiss();
    cria_mpi.close();
    cria_the_job.ranks = 1;
}
