/* Makes a back end act as a pipeline: it does what it is told, in order, but as late as its
 * contract allows. One at a time. */
#pragma once

#include "backend/backend.h"

enum { LATE_RECORDS = 4096 };

typedef struct late_batch {
    int tokens, spans, outputs;
    int beside;  /* Other waits that were due. */
    int exports; /* Before it. */
} late_batch;

typedef struct late_story {
    late_batch batches[LATE_RECORDS];
    int count;
    int loses_at; /* If not 0, the device is lost in the first such batch without outputs. */
} late_story;

/* One stage has an overlap too, as a GPU does. The story is the back end's while it may be called.
 * Closing that undoes this. */
late_story *late_wrap(cria_backend *backend, int stages);
