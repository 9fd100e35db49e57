/* Time: a steady clock for measuring, and the calendar's for dates. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Seconds since an arbitrary moment. Never runs backwards. */
double cria_clock(void);

void cria_sleep(double seconds);

/* Seconds since 1970 began. */
int64_t cria_unix_time(void);

/* strftime of the present, in the local zone. Returns the text's size; 0 if it does not fit. */
size_t cria_format_now(char *text, size_t room, const char *format);

typedef struct cria_timestamp {
    char text[32];
} cria_timestamp;

cria_timestamp cria_format_utc(int64_t unix_time); /* As in "2025-01-31T23:59:59Z". */
