#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/utf8.h"

/* Writes the formatted text, then `separator` and `tail`. The arguments may point into `err`. */
static void compose(cria_error *err, const char *format, va_list arguments, const char *separator,
                    const char *tail)
{
    cria_error result;
    const size_t room = sizeof result.message;
    if (vsnprintf(result.message, room, format, arguments) < 0) result.message[0] = 0;
    const size_t size = strlen(result.message);
    snprintf(result.message + size, room - size, "%s%s", separator, tail);

    /* Messages quote files and reach terminals and JSON: keep them printable UTF-8. */
    cria_utf8_sanitize(result.message, "\n\t");
    memcpy(err->message, result.message, strlen(result.message) + 1);
}

void cria_error_set(cria_error *err, const char *format, ...)
{
    if (!err) return;
    va_list arguments;
    va_start(arguments, format);
    compose(err, format, arguments, "", "");
    va_end(arguments);
}

void cria_error_set_errno(cria_error *err, const char *format, ...)
{
    if (!err) return;
    const int number = errno;
    va_list arguments;
    va_start(arguments, format);
    compose(err, format, arguments, ": ", strerror(number));
    va_end(arguments);
    errno = number;
}

void cria_error_prefix(cria_error *err, const char *format, ...)
{
    if (!err) return;
    va_list arguments;
    va_start(arguments, format);
    compose(err, format, arguments, "", err->message);
    va_end(arguments);
}
