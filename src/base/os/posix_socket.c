#include "base/os/socket.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

static bool listen_at(cria_listener *out, const struct addrinfo *address)
{
    const int fd = out->socket = socket(address->ai_family, SOCK_STREAM, 0);
    if (fd < 0) return false;
    fcntl(fd, F_SETFD, FD_CLOEXEC);
    fcntl(fd, F_SETFL, O_NONBLOCK);
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (bind(fd, address->ai_addr, address->ai_addrlen) != 0 || listen(fd, SOMAXCONN) != 0) {
        const int cause = errno;
        close(fd);
        errno = cause;
        return false;
    }
    struct sockaddr_storage bound;
    socklen_t size = sizeof bound;
    if (getsockname(fd, (struct sockaddr *)&bound, &size) == 0)
        getnameinfo((struct sockaddr *)&bound, size, out->host, sizeof out->host, out->port,
                    sizeof out->port, NI_NUMERICHOST | NI_NUMERICSERV);
    return true;
}

bool cria_listen(cria_listener *out, const char *host, int port)
{
    char service[16];
    snprintf(service, sizeof service, "%d", port);
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    struct addrinfo *found;
    const int problem = getaddrinfo(host, service, &hints, &found);
    *out = (cria_listener){.unknown_host = problem ? gai_strerror(problem) : NULL};
    if (problem) return false;

    /* Of a name's addresses, clients most surely try the IPv4 one. */
    const struct addrinfo *chosen = found;
    while (chosen->ai_family != AF_INET && chosen->ai_next) chosen = chosen->ai_next;
    const bool listening = listen_at(out, chosen);
    const int cause = errno;
    freeaddrinfo(found);
    errno = cause;
    return listening;
}

bool cria_is_loopback(const char *host)
{
    unsigned char address[4];
    return inet_pton(AF_INET, host, address) == 1 ? address[0] == 127 : strcmp(host, "::1") == 0;
}

unsigned cria_allow_open_files(unsigned wanted)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) != 0 || files.rlim_cur >= wanted) return wanted;
    const struct rlimit raised = {wanted < files.rlim_max ? wanted : files.rlim_max,
                                  files.rlim_max};
    return (unsigned)(setrlimit(RLIMIT_NOFILE, &raised) == 0 ? raised : files).rlim_cur;
}
