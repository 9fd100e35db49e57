/* For functions that take arguments as printf does. */
#pragma once

#include <stdarg.h>
#include <stdio.h>

/* Writes the calling function's `format` and variable arguments into a char array, cut to fit. */
#define CRIA_FORMAT(array, format)                                                                 \
    do {                                                                                           \
        va_list arguments;                                                                         \
        va_start(arguments, format);                                                               \
        (void)vsnprintf(array, sizeof(array), format, arguments);                                  \
        va_end(arguments);                                                                         \
    } while (0)
