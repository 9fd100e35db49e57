/* The link between threads of one process. */
#pragma once

#include "base/pool.h"
#include "place/group/link.h"

typedef struct cria_board cria_board;

/* Members that wait give way to `pool`, which may be NULL. Closing the leader's link calls
 * close(owner). NULL if memory ran out. */
cria_board *cria_board_open(int members, const cria_pool *pool, void (*close)(void *), void *owner);
void cria_board_close(cria_board *board); /* Accepts NULL. */
cria_link *cria_board_link(cria_board *board, int rank);
/* For a member whose thread never started: the others do not wait for it to stop. */
void cria_board_excuse(cria_board *board);
