/* Runs the probes that have no verdict yet under a device's present choices. */
#pragma once

#include "place/check/probe.h"
#include "place/check/verdicts.h"

enum { CRIA_RIGHT, CRIA_WRONG, CRIA_FATAL }; /* The verdicts on a probe. */
enum { CRIA_BASICS };                        /* The key of the kernels that every trial needs. */

typedef struct cria_checker {
    cria_device *device;
    cria_backend_options options;
    cria_verdicts verdicts;
    cria_probe *probes;
    size_t count, capacity;
    bool retiled[CRIA_TYPE_LIMIT]; /* Its tile shape is the next after one that failed. */
    bool recalls;                  /* It runs nothing. */
    bool sharing;                  /* Its probes are experts, which live in the machine's memory. */
    bool works;                    /* The basic kernels have just run, and were right. */
} cria_checker;

/* A probe whose op has gone to the CPU is right. */
int cria_verdict_on(const cria_checker *c, const cria_probe *probe);

/* Gives verdicts on the next few, if there are `any`. */
cria_status cria_judge_some(cria_checker *c, bool *any, cria_error *err);

/* Passes `status` on, but for a failure to run that has left the device in order. */
cria_status cria_judge_recover(cria_checker *c, cria_status status, cria_error *err);
