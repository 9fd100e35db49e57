#include "base/os/console.h"

#include <fcntl.h>
#include <langinfo.h>
#include <locale.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

bool cria_is_terminal(FILE *stream)
{
    return isatty(fileno(stream));
}

void cria_console_use_utf8(void)
{
    if (!setlocale(LC_CTYPE, "") || strcmp(nl_langinfo(CODESET), "UTF-8") != 0)
        setlocale(LC_CTYPE, "C.UTF-8");
}

bool cria_input_is_readable(void)
{
    const int mode = fcntl(STDIN_FILENO, F_GETFL); /* nohup leaves it open for writing only. */
    return mode >= 0 && (mode & O_ACCMODE) != O_WRONLY;
}

bool cria_input_wait(int milliseconds)
{
    return poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, milliseconds) != 0;
}
