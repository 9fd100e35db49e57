#pragma once

/* Seconds since an arbitrary moment. Never runs backwards. */
double cria_clock(void);

void cria_sleep(double seconds);
