#include "base/os/clock.h"

#include <errno.h>
#include <time.h>

double cria_clock(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

void cria_sleep(double seconds)
{
    const time_t whole = (time_t)seconds;
    struct timespec left = {whole, (long)((seconds - (double)whole) * 1e9)};
    while (nanosleep(&left, &left) != 0 && errno == EINTR) continue;
}

int64_t cria_unix_time(void)
{
    return time(NULL);
}

size_t cria_format_now(char *text, size_t room, const char *format)
{
    struct tm parts;
    return localtime_r(&(time_t){time(NULL)}, &parts) ? strftime(text, room, format, &parts) : 0;
}

cria_timestamp cria_format_utc(int64_t unix_time)
{
    cria_timestamp stamp = {""};
    struct tm parts;
    if (gmtime_r(&(time_t){unix_time}, &parts))
        strftime(stamp.text, sizeof stamp.text, "%Y-%m-%dT%H:%M:%SZ", &parts);
    return stamp;
}
