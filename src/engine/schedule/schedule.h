/* The engine thread's work: whose turn it is, and what state is kept and found again. */
#pragma once

#include "base/json.h"
#include "cache/disk_cache.h"
#include "cache/prefix.h"

/* turns.c */
void cria_admit(cria_engine *engine);
/* Call once a request has read its prompt: the rest of its group goes to the end of the line. */
void cria_pass_turn(cria_request *request);
/* Sends a running request back to wait. Returns false if it would be the only one. */
bool cria_preempt(cria_engine *engine);
/* Frees old entries of the prefix tree until the state is within the engine's goal. */
void cria_trim_cache(cria_engine *engine);

/* resume.c */
cria_salt cria_request_salt(const cria_request *request);
/* A request's salt and its first `count` tokens. */
cria_history cria_request_history(const cria_request *request, int count);
/* Whether it may use the state of others, and they its own. */
bool cria_shares_state(const cria_request *request);
/* Puts what running requests share with this one in the tree. Returns true if one of them is about
 * to compute much more of it, which is then better waited for than computed twice. */
bool cria_share_running(const cria_request *request);
/* Gives a waiting request a sequence, with as many of its tokens as can be had. */
cria_status cria_resume(cria_request *request, cria_error *err);
/* Takes away the request's sequence, if it has one, and keeps that if others may use it. */
void cria_request_keep_state(cria_request *request);
/* The first length beyond `length` at which to keep a snapshot, or INT_MAX. */
int cria_next_mark(const cria_request *request, int length);

/* disk.c */
cria_status cria_disk_open(cria_engine *engine, const json_t *options, cria_error *err);
/* Gives the disk the next block that it lacks, if it is ready for one. */
void cria_disk_save_next(cria_engine *engine);
void cria_disk_save_all(cria_engine *engine);
/* Saves and frees the entry that was used longest ago. Returns false if there is none. */
bool cria_evict(cria_engine *engine);
/* Drops the state of every prefix of a request's tokens, from memory and from the disk. */
void cria_forget_request(const cria_request *request);
/* Puts in the prefix tree what more the disk has of a history, for that request. */
void cria_disk_load(const cria_request *request, cria_history history);

/* saved.c */
void cria_run_cache_job(cria_engine *engine);

/* step.c: the engine's thread. */
void *cria_schedule(void *engine);
