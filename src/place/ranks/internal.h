/* What the files of this folder share. */
#pragma once

#include "base/pool.h"
#include "place/cut/stages.h"
#include "place/group/leader.h"
#include "place/ranks/open_mpi.h"
#include "place/ranks/ranks.h"

enum { CRIA_HOST_SIZE = 256 };

typedef struct cria_job {
    cria_ranks_options options;
    int rank, ranks;
    char host[CRIA_HOST_SIZE];
    cria_ranks_split split; /* These three are the leader's. */
    uint64_t memory;
    bool busy;
} cria_job;

extern cria_job cria_the_job;

/* What a rank tells the leader while a context opens. */
typedef struct cria_rank_report {
    cria_status status;
    cria_error err;
    char host[CRIA_HOST_SIZE];
    uint64_t fingerprint, memory;
    int threads;
    cria_seat_report seat;
    char line[256]; /* For the user. */
} cria_rank_report;

/* What the leader answers. Without shares, layers are cut to suit the hosts. */
typedef struct cria_ranks_decision {
    bool goes_on;
    cria_ranks_split split;
    cria_stage_host hosts[CRIA_MAX_RANKS];
} cria_ranks_decision;

/* One rank's part in an open context. */
typedef struct cria_rank {
    cria_link link;
    cria_buffer received;
    cria_pool *pool;
    cria_leader leader;                /* The other ranks use only its seat. */
    const cria_place_options *options; /* These are for opening. */
    uint64_t memory, room; /* What is left of its machine's, and its budget for blocks. */
} cria_rank;

/* job.c */
void cria_job_say(int rank, const char *host, const char *what);
/* Says why, with our rank and host, and ends the job: for failures that leave ranks out of step. */
_Noreturn void cria_job_fail(const char *why);

/* link.c. NULL if memory ran out. */
cria_rank *cria_rank_new(void);
void cria_rank_close(cria_rank *r); /* Unless it has become a leader's back end. Accepts NULL. */

/* share.c: opens our share within report->memory, and says how that went in the report. */
void cria_rank_open(cria_rank *r, const cria_plan *plan, const cria_ranks_decision *decided,
                    const cria_place_options *options, cria_rank_report *report);

/* opening.c: tells the followers that no context is to come. */
void cria_ranks_dismiss(void);
