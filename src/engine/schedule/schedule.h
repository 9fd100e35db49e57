/* The engine's thread: whose turn it is, what each step runs, and what state is kept.
 *
 * A request is always just a list of tokens and a sequence that holds some of them. Reading a
 * prompt, generating, and resuming after a preemption all mean feeding the rest. */
#pragma once

#include "base/limits.h"
#include "cache/disk_cache.h"
#include "engine/request/request.h"

enum { CRIA_MAX_RUNNING = 64 }; /* Requests that hold a sequence at one time. */

/* One batch, from its choice to its delivery. A pipeline has several under way, each in a lane of
 * its own, and they finish in the order in which they started. */
typedef struct cria_step {
    /* Its part of the scheduler's rows, and of those that the drafter carries. */
    float *rows, *carried;
    int most_outputs;
    cria_shortlists shortlists; /* If they are made, they stand for the logits. */

    cria_request *requests[CRIA_MAX_RUNNING];
    cria_feed feeds[CRIA_MAX_RUNNING];
    cria_sequence *snapshots[CRIA_MAX_RUNNING], *forks[CRIA_MAX_RUNNING];
    int count;              /* 0 in a free lane. */
    int tokens, generating; /* In the batch, and how many of those are for replies under way. */
    bool embeds; /* Embeddings get steps of their own: they want hidden rows, and no logits. */
    bool beside_replies; /* Some request was generating, in this step or another. */
    bool exclusive;      /* It has all the rows and every reply, so no other step is under way. */
    bool alone;          /* The back end has had no other work since it began. */
    double began;
    struct cria_step *next; /* The one that started after it. */
} cria_step;

/* How fast prompts are read, and who has had the time. */
typedef struct cria_pace {
    int full_speed; /* The fewest prompt tokens that run as fast as a whole batch. */
    int slice;      /* Prompt tokens that fit in a step while others generate. */
    int together;   /* So many replies gain more from drafts than from a pipeline. */
    int backlog;    /* Tokens of finished steps that the back end may still be working on. */
    /* Seconds that embeddings, and whole batches of prompts, have had beyond the replies beside
     * them. */
    double embedding_lead, prompt_lead;
    double last_finish;
} cria_pace;

typedef struct cria_scheduler {
    /* Constant once open. */
    const cria_config *config;
    cria_queue *queue;
    uint64_t cache_goal; /* Beyond this much state, old entries go before memory runs short. */
    size_t rows_size;
    int max_running;
    int n_lanes;

    /* The engine thread's own. */
    cria_context context;
    cria_prefixes *prefixes;
    cria_disk_cache *disk; /* NULL without a disk cache. */
    cria_sampler *sampler;
    cria_drafter drafter;
    float *rows;                /* Logits, or hidden values. Draft heads borrow them. */
    float *spare_row;           /* As wide as logits or hidden values. */
    cria_shortlists shortlists; /* The drafter's. */
    cria_logprob top[CRIA_MAX_LOGPROBS];
    cria_counters counters;
    cria_pace pace;
    cria_step *lanes, *oldest; /* The latter is NULL if no step is under way. */
    bool draining;             /* The next step is exclusive. */
    double next_save;          /* When the disk may next interrupt steps that overlap. */
} cria_scheduler;

/* thread.c: the thread's body. */
void *cria_schedule(void *scheduler);

/* step.c. The lanes are opened after the context. */
cria_status cria_lanes_open(cria_scheduler *scheduler, cria_error *err);
/* Returns false if no lane is free, there is nothing to run, or the step failed. */
bool cria_step_start(cria_scheduler *scheduler);
/* Waits for the oldest step, if there is one, and delivers it. */
void cria_step_finish(cria_scheduler *scheduler);

/* choose.c: fills a free lane, unless there is nothing to run. */
void cria_step_choose(cria_scheduler *scheduler, cria_step *step, bool with_drafts);

/* pace.c */
void cria_pace_start(cria_scheduler *scheduler);
/* How many of the prompts' `unfed` tokens a step should read. If 0, only scraps. */
int cria_pace_room(const cria_scheduler *scheduler, const cria_step *step, int64_t unfed);
/* Call it as soon as a step has been waited for. Learns from its time, and counts that. */
void cria_pace_note(cria_scheduler *scheduler, const cria_step *step);

/* deliver.c: gives a finished step's outputs to its requests, and its snapshots to the tree. */
void cria_step_deliver(cria_scheduler *scheduler, const cria_step *step);

/* turns.c */
void cria_admit(cria_scheduler *scheduler);
/* Call once a request has read its prompt: the rest of its group goes to the end of the queue. */
void cria_pass_turn(cria_request *request);
/* Sends a running request back to wait, when no step is under way. Returns false if it would be the
 * only one. */
bool cria_preempt(cria_scheduler *scheduler);
/* Frees old entries of the prefix tree until the state is within its goal. */
void cria_trim_cache(cria_scheduler *scheduler);

/* resume.c */
/* Puts what running requests share with this one in the tree. Returns true if one of them is about
 * to compute much more of it, which is then better waited for than computed twice. */
bool cria_share_running(cria_scheduler *scheduler, const cria_request *request);
/* Gives a waiting request a sequence, with as many of its tokens as can be had. */
cria_status cria_resume(cria_scheduler *scheduler, cria_request *request, cria_error *err);
/* Takes away the request's sequence, if it has one, and keeps that if others may use it. */
void cria_request_keep_state(cria_scheduler *scheduler, cria_request *request);
/* The first length beyond `length` at which to keep a snapshot, or INT_MAX. */
int cria_next_mark(const cria_request *request, int length);

/* disk.c. A disk cache that cannot be opened is off, with a warning. */
void cria_disk_open(cria_scheduler *scheduler, const char *folder, uint64_t limit);
/* Gives the disk the next block that it lacks, if it is ready for one; or beside steps that
 * overlap, now and then, several. */
void cria_disk_save_next(cria_scheduler *scheduler);
void cria_disk_save_all(cria_scheduler *scheduler);
/* Saves and frees the entry that was used longest ago. Returns false if there is none. */
bool cria_evict(cria_scheduler *scheduler);
/* Drops the state of every prefix of a request's tokens, from memory and from the disk. */
void cria_forget_request(cria_scheduler *scheduler, const cria_request *request);
/* Puts in the prefix tree what more the disk has of a history, for that request. */
void cria_disk_load(cria_scheduler *scheduler, const cria_request *request, cria_history history);

/* cache_job.c */
void cria_run_cache_job(cria_scheduler *scheduler);

/* speculate.c */
/* Sets the drafts of a step's replies, with `room` tokens in all. Lists of tokens may move. */
void cria_drafts_make(cria_scheduler *scheduler, cria_request *const *replies, int count, int room);
/* Gives up the drafts and their memory, when no step is under way. Returns whether there was
 * anything to give up. */
bool cria_drafts_drop(cria_scheduler *scheduler);
/* In place of cria_output_logits, for a request that fed a draft. Commits what was right. */
void cria_draft_verify(cria_scheduler *scheduler, cria_request *request, const cria_step *step,
                       int output);

/* output.c */
/* The size of shortlist that will do for the request's next step, or 0 if it needs whole rows. */
int cria_output_needs(const cria_scheduler *scheduler, const cria_request *request);
void cria_output_logits(cria_scheduler *scheduler, cria_request *request, const cria_step *step,
                        int output);
void cria_output_hidden(cria_scheduler *scheduler, cria_request *request, const float *rows,
                        int count);
/* Releases held text, and ends the request. */
void cria_output_finish(cria_request *request, cria_finish finish);

/* A request's salt and its first `count` tokens. */
static inline cria_history cria_request_history(const cria_request *request, int count)
{
    return (cria_history){request->settings.salt, request->tokens.ids, count};
}

/* Whether it may use the state of others, and they its own. Texts to embed come by the thousand and
 * seldom twice, and a mean needs every token's output. */
static inline bool cria_shares_state(const cria_request *request)
{
    return request->settings.use_cache && !request->settings.pooling;
}

/* Tokens that a running request has yet to feed, or has under way. */
static inline int cria_pending(const cria_request *request)
{
    return (int)request->tokens.count - cria_sequence_length(request->sequence);
}

static inline int cria_unfed(const cria_request *request)
{
    return (int)request->tokens.count - cria_sequence_fed(request->sequence);
}

static inline bool cria_has_outputs(const cria_step *step)
{
    bool any = false;
    for (int i = 0; i < step->count; i++) any |= step->feeds[i].outputs > 0;
    return any;
}

static inline int cria_stages(const cria_scheduler *scheduler)
{
    return CRIA_MAX(scheduler->context.backend->stages, 1);
}

/* Whether the back end has surely done all that it was given. */
static inline bool cria_is_quiet(const cria_scheduler *scheduler)
{
    return !scheduler->oldest && !scheduler->pace.backlog;
}

static inline bool cria_is_generating(const cria_request *request)
{
    return request->totals.generated_tokens > 0 && cria_pending(request) == 1;
}
