/* What a server is opened with. */
#pragma once

#include "cria.h"

typedef struct server server;

/* The strings must outlive the server. Both lists end in NULL. */
typedef struct server_options {
    const char *host;
    int port;             /* 0 picks a free one. */
    const char *alias;    /* The model's id; NULL for its file's name. */
    const char **keys;    /* Any of them admits a client. With none, all are admitted. */
    const char **origins; /* Web pages that may call the server, besides its own. */
    const char *pooling;  /* For embeddings, as the library names it; NULL for the file's. */
    double heartbeat;     /* The longest silence in a stream, in seconds. */
    bool no_page;         /* The chat page is not served. */
} server_options;
