/* The engine thread's work: whose turn it is, and what state is kept and found again. */
#pragma once

#include "base/json.h"
#include "cache/prefix.h"
#include "cache/store.h"

/* admit.c */
void cria_admit(cria_engine *engine);
/* Gives the request's sequence, if it has one, to the prefix tree. */
void cria_shelve(cria_request *request);
/* The first length beyond `length` at which to keep a snapshot, or INT_MAX. */
int cria_next_mark(const cria_request *request, int length);

/* spill.c */
cria_status cria_spill_open(cria_engine *engine, const json_t *options, cria_error *err);
/* Gives the disk the next block that it lacks, if it is ready for one. */
void cria_spill(cria_engine *engine);
void cria_spill_all(cria_engine *engine);
/* Saves and frees the entry that was used longest ago. Returns false if there is none. */
bool cria_evict(cria_engine *engine);
/* Drops the state of every prefix of the tokens, from memory and from the disk. */
void cria_forget(cria_engine *engine, const int32_t *tokens, int count);
/* Puts in the prefix tree what more the disk has of a request's first `count` tokens. */
void cria_recall(cria_engine *engine, const cria_request *request, int count);

/* saved.c */
void cria_run_errand(cria_engine *engine);

/* step.c: the engine's thread. */
void *cria_schedule(void *engine);
