/* What a server does with sockets, besides what its HTTP library does. For the program only. */
#pragma once

#include <stdbool.h>

typedef struct cria_listener {
    int socket;               /* It does not block. */
    char host[256], port[16]; /* What it was bound to, in numbers. */
    const char *unknown_host; /* After a failure: why the name has no address, or NULL for errno. */
} cria_listener;

/* Port 0 picks a free one. */
bool cria_listen(cria_listener *out, const char *host, int port);

/* Whether the text is an address in numbers, and one that only this machine can reach. */
bool cria_is_loopback(const char *host);

/* Raises the limit on open files and sockets towards `wanted`, and returns how many it allows. */
unsigned cria_allow_open_files(unsigned wanted);

/* A peer that has closed looks like one that has only finished sending, until it is written to. */
typedef enum cria_peer { CRIA_PEER_OPEN, CRIA_PEER_SILENT, CRIA_PEER_GONE } cria_peer;
cria_peer cria_socket_peer(int socket);
