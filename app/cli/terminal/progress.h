/* Progress of long work on stderr: a line that is redrawn on a terminal, and in a log one line as
 * each task begins. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "backend/progress.h"

/* Starts as {0}, but for `action`. */
typedef struct cli_progress {
    const char *action; /* For cli_progress_weights, as in "copying". */
    char task[256];
    double began, drawn; /* By cria_clock. */
    uint64_t first;      /* Bytes that were already done when the task began. */
    bool on_screen;
} cli_progress;

/* A new action or name begins a new task. */
void cli_progress_show(cli_progress *progress, const char *action, const char *name, uint64_t done,
                       uint64_t total);

/* The same, as a callback for work that goes through a model's weights. */
void cli_progress_weights(void *progress, uint64_t done, uint64_t total);

/* Clears the line, so that something else can be printed. */
void cli_progress_end(cli_progress *progress);

/* For a cria_progress, which needs no `user`. */
void cli_show_chore(void *user, const cria_chore *chore);
