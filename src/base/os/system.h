/* The process, and the machine that it runs on. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

int cria_process_id(void);
void cria_host_name(char *name, size_t room);

/* Up to 256 bytes that nobody can predict. Sets errno on failure. */
bool cria_random_bytes(void *out, size_t size);

/* Between these two, the calling thread reads and writes numbers and dates as the C locale does,
 * whatever the program has chosen. The first returns NULL if memory ran out. */
void *cria_c_locale_begin(void);
void cria_c_locale_end(void *begun);
