/* What the posix_*.c files need from the system's own file. */
#pragma once

/* Makes a shared library's file name of its name and major version. */
extern const char cria_posix_library_format[];

/* A path that runs this very program. */
extern const char cria_posix_own_program[];
