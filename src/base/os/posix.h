/* What the posix_*.c files need from the system's own file. */
#pragma once

#include <stdint.h>
#include <sys/stat.h>

/* Makes a shared library's file name of its name and major version. */
extern const char cria_posix_library_format[];

/* A path that runs this very program. */
extern const char cria_posix_own_program[];

/* The bytes in one of ru_maxrss's units. */
extern const int cria_posix_resident_unit;

/* In nanoseconds. Systems give these members different names. */
void cria_posix_file_times(const struct stat *status, int64_t *written, int64_t *changed);
