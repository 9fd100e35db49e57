/* Where the server listens, and how many may connect. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/limits.h"
#include "base/macros.h"
#include "base/os/socket.h"
#include "server/http/exchange.h"

enum { SPARE_FILES = 64 };

cria_status listen_open(server *s, int *socket_out, cria_error *err)
{
    const char *host = s->options.host;
    cria_listener at;
    if (!cria_listen(&at, host, s->options.port)) {
        if (at.unknown_host)
            return cria_fail(err, CRIA_BAD_INPUT,
                             "cannot find the address \"%s\": %s; check --host", host,
                             at.unknown_host);
        const int cause = errno;
        return cria_fail(err, CRIA_IO, "cannot listen on %s port %d: %s; choose another %s", host,
                         s->options.port, strerror(cause),
                         cause == EADDRNOTAVAIL ? "--host" : "--port");
    }
    *socket_out = at.socket;
    s->loopback = cria_is_loopback(at.host);
    snprintf(s->url, sizeof s->url, strchr(at.host, ':') ? "http://[%s]:%s" : "http://%s:%s",
             at.host, at.port);
    return CRIA_OK;
}

unsigned listen_connection_limit(void)
{
    const unsigned files = cria_allow_open_files(CRIA_MAX_CONNECTIONS + SPARE_FILES);
    return files - CRIA_MIN(SPARE_FILES, files / 2);
}
