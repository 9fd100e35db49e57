/* Terminals and standard input. For the program only. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

bool cria_is_terminal(FILE *stream);

/* Whether the process that started this one reads a terminal. False if the system cannot tell. */
bool cria_parent_reads_terminal(void);

/* Makes what is typed arrive as UTF-8, whatever the user's locale. */
void cria_console_use_utf8(void);

bool cria_input_is_readable(void);

/* Returns false if standard input neither gave anything nor ended in that time. */
bool cria_input_wait(int milliseconds);
