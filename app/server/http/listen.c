/* The server's dealings with sockets, besides libmicrohttpd's. */
#include <errno.h>
#include <netdb.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/limits.h"
#include "base/macros.h"
#include "server/http/exchange.h"

/* Gives -1 and leaves errno set on failure. */
static int bind_address(const struct addrinfo *address)
{
    const int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0) return -1;
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (bind(fd, address->ai_addr, address->ai_addrlen) == 0 && listen(fd, SOMAXCONN) == 0)
        return fd;
    const int cause = errno;
    close(fd);
    errno = cause;
    return -1;
}

static void note_address(server *s, int fd)
{
    struct sockaddr_storage address;
    socklen_t size = sizeof address;
    char host[256] = "", port[16] = "";
    if (getsockname(fd, (struct sockaddr *)&address, &size) == 0)
        getnameinfo((struct sockaddr *)&address, size, host, sizeof host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV);
    s->loopback = strncmp(host, "127.", 4) == 0 || strcmp(host, "::1") == 0;
    snprintf(s->url, sizeof s->url, strchr(host, ':') ? "http://[%s]:%s" : "http://%s:%s", host,
             port);
}

cria_status listen_open(server *s, int *socket_out, cria_error *err)
{
    const char *host = s->options.host;
    char port[16];
    snprintf(port, sizeof port, "%d", s->options.port);
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    struct addrinfo *found;
    const int problem = getaddrinfo(host, port, &hints, &found);
    if (problem)
        return cria_fail(err, CRIA_BAD_INPUT, "cannot find the address \"%s\": %s; check --host",
                         host, gai_strerror(problem));

    /* Of a name's addresses, clients most surely try the IPv4 one. */
    const struct addrinfo *chosen = found;
    while (chosen->ai_family != AF_INET && chosen->ai_next) chosen = chosen->ai_next;
    *socket_out = bind_address(chosen);
    const int cause = errno;
    freeaddrinfo(found);
    if (*socket_out < 0)
        return cria_fail(err, CRIA_IO, "cannot listen on %s port %s: %s; choose another %s", host,
                         port, strerror(cause), cause == EADDRNOTAVAIL ? "--host" : "--port");
    note_address(s, *socket_out);
    return CRIA_OK;
}

unsigned listen_connection_limit(void)
{
    const rlim_t spare = 64, wanted = CRIA_MAX_CONNECTIONS + spare;
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) != 0 || files.rlim_cur >= wanted)
        return CRIA_MAX_CONNECTIONS;
    const struct rlimit raised = {CRIA_MIN(wanted, files.rlim_max), files.rlim_max};
    if (setrlimit(RLIMIT_NOFILE, &raised) == 0) files = raised;
    return (unsigned)(files.rlim_cur - CRIA_MIN(spare, files.rlim_cur / 2));
}

peer listen_peer(int socket)
{
    struct pollfd watched = {.fd = socket, .events = POLLRDHUP};
    if (poll(&watched, 1, 0) <= 0) return PEER_OPEN;
    return watched.revents == POLLRDHUP ? PEER_SILENT : PEER_GONE;
}
