/* Makes the library's allocations and file operations fail, and counts what it holds. */
#pragma once

#include <stdbool.h>

typedef struct fault {
    bool files;      /* File operations fail, rather than allocations and new threads. */
    bool persistent; /* So does every later one. */
    long number;     /* Counted from 1; 0 fails nothing. */
} fault;

typedef struct holdings {
    long blocks, pages, descriptors;
} holdings;

void fault_plan(fault next); /* Operations are counted only between the next two. */
void fault_begin(void);
void fault_end(void);

/* Whether an earlier operation came from the same calls, in the run that failed nothing. */
bool fault_repeats(long number);

bool fault_fired(void);
bool fault_kept_a_file(void); /* A removal failed. */
void fault_describe(void);    /* To stderr, with the failed call's stack. Safe after a crash. */

holdings fault_holdings(void);
