/* The pieces of work through which faults are swept. */
#pragma once

#include "base/buffer.h"

typedef struct attempt {
    const char *input;   /* A model, or a checkpoint's folder. */
    const char *options; /* An engine's; or the type to write. */
    char **bodies;       /* Requests, then NULL. */
    const char *output;  /* A path in an otherwise empty folder. */

    cria_buffer result; /* Whatever a user would see, which a fault may not change. */
    cria_buffer after;  /* The same from work that follows the faults, which must not fail. */
    cria_error err;
} attempt;

typedef struct job {
    const char *name;
    cria_status (*run)(attempt *it); /* Brackets its work with fault_begin and fault_end. */
} job;

const job *job_named(const char *name);
