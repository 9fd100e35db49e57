/* Runs the probes that have no verdict yet under a device's present choices. */
#pragma once

#include "place/check/probe.h"
#include "place/check/verdicts.h"

/* The verdicts on a probe. The last is right for a device that does not round as the CPU. */
enum { CRIA_RIGHT, CRIA_WRONG, CRIA_FATAL, CRIA_CLOSE };

/* The other keys. */
enum {
    CRIA_BASICS = 0 << 8,       /* As a probe: the kernels that every trial needs, */
    CRIA_PLAIN_BASICS = 1 << 8, /* and their plain builds. */
    CRIA_ROUNDING = 2 << 8,     /* A cria_rounding. */
    CRIA_OPENINGS = 3 << 8, /* Starts that ended in opening the device, since one got through. */
};

typedef struct cria_checker {
    cria_device *device;
    cria_backend_options options;
    cria_verdicts verdicts;
    cria_probe *probes;
    size_t count, capacity;
    bool kinds[CRIA_OP_KINDS], types[CRIA_TYPE_LIMIT]; /* Of the probes' ops and matrices. */
    bool retiled[CRIA_TYPE_LIMIT]; /* Its tile shape stands in for one that failed. */
    bool recalls;                  /* It runs nothing. */
    bool sharing;                  /* Its probes are experts, which live in the machine's memory. */
    bool works;                    /* The basic kernels have just run, and were right. */
} cria_checker;

static inline uint64_t cria_basics_key(const cria_checker *c)
{
    return c->device->plain_kernels ? CRIA_PLAIN_BASICS : CRIA_BASICS;
}

/* A probe whose op has gone to the CPU is right. */
int cria_verdict_on(const cria_checker *c, const cria_probe *probe);

/* Whether any probe, or the device's rounding, has no verdict yet. */
bool cria_has_work(const cria_checker *c);

/* Gives verdicts on the next few of those. */
cria_status cria_judge_some(cria_checker *c, cria_error *err);

/* Notes that a start has got through the check. */
void cria_judge_end(cria_checker *c);

/* Passes `status` on, but for a failure to run that has left the device in order. */
cria_status cria_judge_recover(cria_checker *c, cria_status status, cria_error *err);
