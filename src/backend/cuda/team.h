/* A device's connections to the rest of its team (backend/team.h). A gather of a few rows goes by
 * mail (records/gather.h). A larger one is packed, and goes through NCCL or RCCL, or else is copied
 * from each peer. Between processes there are only those libraries, and failing them the host. */
#pragma once

#include "backend/cuda/collective.h"
#include "backend/gpu/gpu.h"
#include "backend/gpu/records/gather.h"
#include "base/limits.h"
#include "base/os/thread.h"

typedef enum cuda_way { CUDA_BY_HOST, CUDA_BY_LIBRARY, CUDA_BY_COPIES } cuda_way;

/* What a member shows the others. */
typedef struct cuda_peer {
    const cria_gpu *gpu;
    uint8_t uuid[16];
    int multiprocessors;
    cria_address inbox;
    cria_address packed[2]; /* Its piece of a large gather. Copies use the two in turn, */
    cria_mark ready[2];     /* and follow these. */
} cuda_peer;

typedef struct cuda_team {
    cria_team *team;
    cria_gpu *gpu;
    const cria_op *first; /* Gather. */
    u32 widest;           /* Floats in a row of any gather. */
    cria_kernel kernel;   /* The mail's job, */
    cria_address post;    /* and its gpu_post. */
    cria_address pieces;  /* Room for those of all ranks. */
    uint64_t piece_size;
    cuda_peer peers[CRIA_MAX_RANKS];

    cuda_way way;
    int mail_rows; /* The most that go by mail. */
    bool mailed;   /* The latest gather did. */
    u32 tried;     /* Numbers that trials have used. */
    int turn;
    cuda_collective collective;
    _Atomic uint64_t *mail; /* Ours on the host: the alarm, and perhaps then the box of all. */

    /* A thread stands by to end the kernels that wait for a member that has failed. */
    cria_thread guard;
    cria_mutex mutex;
    cria_condition leaving;
    bool guarded;
    double trial_ends;                /* If not 0, the library is given up then. */
    _Atomic uint64_t *alarm, stopped; /* The alarm is the mail's, or else `stopped`. */
} cuda_team;

static inline uint64_t cria_cuda_box_size(u32 widest)
{
    return (uint64_t)GPU_MAIL_ROWS * 2 * widest * sizeof(uint64_t);
}

/* `t` has its memory. Makes it the team's carrier, until the device closes. */
void cria_cuda_offer_team(cuda_team *t);
void cria_cuda_close_team(cria_gpu_device *d);

/* Starts a gather within `pieces`, of rows that have `count` words of each rank's in turn. */
typedef bool cuda_trial(cuda_team *t, u32 rows, u32 count);
/* For all members at once. Over a faulty bus, numbers can arrive wrong with no error. */
bool cria_cuda_try_gather(cuda_team *t, u32 rows, u32 count, cuda_trial *gather);

/* mail.c */
void cria_cuda_open_mail(
    cuda_team *t); /* For all at once. Sets `mail_rows` if it passes a trial. */
void cria_cuda_mail(const cuda_team *t, const gpu_gather_arguments *a, u32 rows);
