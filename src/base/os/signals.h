/* Signals, chiefly those that ask the program to stop. For the program only. */
#pragma once

#include <stdbool.h>

/* Makes a write beyond `ulimit -f` fail like any other, rather than end the program. */
void cria_survive_size_limit(void);

typedef enum cria_stop_kind {
    CRIA_STOP_CHAT,   /* Ctrl-C, which also breaks off a read of the terminal. */
    CRIA_STOP_SERVER, /* Ctrl-C or termination. A write to a closed connection just fails. */
    CRIA_STOP_JOB,    /* Those or a hang-up, once each, unless it is ignored as under nohup. */
} cria_stop_kind;

/* From now on, these signals are only noted. */
void cria_stop_catch(cria_stop_kind kind);

/* Forgets those noted so far. After `count` more, the next one ends the program at once. */
void cria_stop_allow(int count);

bool cria_stop_asked(void);
void cria_stop_wait(void); /* For the main thread. */

/* Ends a job by the signal that stopped it, so that a shell's loop ends too. */
void cria_stop_pass_on(void);

/* Until it is called with NULL, a crash or an abort writes `text` to stderr, and exits with 1. */
void cria_last_words(const char *text);
