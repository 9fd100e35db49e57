/* Holds a reply to a grammar, token by token. */
#pragma once

#include "sample/grammar/grammar.h"

/* A vocabulary as a trie. Immutable; threads may share it. `tokenizer` must outlive it. */
typedef struct cria_token_trie cria_token_trie;

cria_status cria_token_trie_open(cria_token_trie **out, const cria_tokenizer *tokenizer,
                                 cria_error *err);
void cria_token_trie_close(cria_token_trie *trie); /* Accepts NULL. */

typedef struct cria_matcher cria_matcher; /* One reply; one thread at a time. */

/* Takes over a finished grammar, but a failure may leave it to free. `trie` must outlive both. */
cria_status cria_matcher_open(cria_matcher **out, cria_grammar *grammar,
                              const cria_token_trie *trie, cria_error *err);
/* Another, at the same place, that shares states, masks and failures. Any thread may copy or close
 * one, but a single thread must drive them all. */
cria_status cria_matcher_copy(cria_matcher **out, const cria_matcher *matcher, cria_error *err);
void cria_matcher_close(cria_matcher *matcher); /* Accepts NULL. */

/* Sets to -INFINITY the logits of the tokens that cannot come next. A token that ends the reply can
 * come only where the grammar may end. Fails if the grammar is too ambiguous to follow. */
cria_status cria_matcher_mask(cria_matcher *matcher, float *logits, cria_error *err);

/* Whether the text so far is complete. False after a failure. */
bool cria_matcher_may_end(const cria_matcher *matcher);

/* Moves past a token. Returns false, and stays, if the grammar has no place for it here. */
bool cria_matcher_advance(cria_matcher *matcher, int32_t token);

void cria_matcher_restart(cria_matcher *matcher);

/* Moves past as many bytes of `text` as the grammar allows. A marker's name counts as its token
 * wherever that has a place. */
cria_status cria_matcher_follow(cria_matcher *matcher, cria_text text, size_t *followed,
                                cria_error *err);
