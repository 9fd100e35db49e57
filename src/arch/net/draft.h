/* Draft heads (MTP). A family that has them sets `carried` in its trunk, and builds one head from
 * its ordinary block and these pieces. Its `net` is then the heads' own, inside the head's layer.
 */
#pragma once

#include "arch/net/layers.h"

/* Adds the heads of `file`, if it has any, to a finished trunk. */
void cria_draft_heads(cria_net *trunk, const cria_gguf *file, void (*build)(cria_net *net));

/* eh_proj · [enorm(the token's embedding) ; hnorm(previous)], for each stream of `previous`. */
cria_value cria_draft_input(cria_net *net);

/* The head's last norm, or else the trunk's. */
cria_value cria_draft_norm(cria_net *net, cria_value x);

/* Ends the head: logits = the head's output matrix, or else the trunk's, times `hidden`. */
void cria_draft_output(cria_net *net, cria_value carried, cria_value hidden);

/* Leaves the layer, and gives `net` if its file has the named global tensor, or else the trunk. */
cria_net *cria_draft_globals(cria_net *net, const char *name);
