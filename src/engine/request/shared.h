/* What an engine's thread shares with the threads of its callers. */
#pragma once

#include "base/os/thread.h"
#include "cache/block_files.h"
#include "cache/history.h"
#include "chat/template/template.h"
#include "model/model.h"
#include "sample/grammar/matcher.h"

/* Constant once the engine is open. */
typedef struct cria_config {
    const cria_model *model;
    cria_template *chat;
    cria_error chat_error; /* Why `chat` is NULL. */
    json_t *defaults;
    cria_key identity; /* Of the state that this engine computes. */
    int max_context;
    bool needs_snapshots; /* Its state cannot be rewound. */
    int process;          /* The one that has the engine's thread. */
    cria_logger *log;
    void *log_context;
    _Atomic(cria_token_trie *) trie; /* Set once, by the first request that has a constraint. */
} cria_config;

typedef struct cria_counters {
    int64_t preemptions;
    int64_t cached_tokens, computed_tokens, generated_tokens;
    int64_t drafted_tokens, accepted_tokens;
    double prompt_seconds, generation_seconds;
    int64_t steps, state_bytes, cache_entries;
    bool failing; /* The last batch could not read its weights, or lost its device. */
} cria_counters;

/* Work on the cache that a caller waits for, and the engine's thread does between two steps. */
typedef struct cria_cache_job {
    cria_history history; /* What to export; of an import, only the salt. */
    cria_buffer *bytes;   /* To export to; or NULL, to import `saved`. */
    cria_text saved;
    cria_error *err;
    cria_status status;
    bool done;
} cria_cache_job;

/* Under `lock`. The engine's thread alone changes `requests`, so it may read that without. */
typedef struct cria_queue {
    cria_mutex lock;
    cria_condition wake, cache_job_done;
    cria_cache_job *cache_job;
    bool has_cache_work;               /* There is a cache job, or the disk is ready for more. */
    cria_request *arrivals, *requests; /* Unfinished ones, in their turn. */
    int64_t started;
    cria_counters counters; /* A copy of the scheduler's. */
    double step_began;      /* 0 while idle. */
    bool closing;
} cria_queue;

void cria_engine_log(const cria_config *config, cria_log_level level, const char *format, ...)
    CRIA_PRINTF(3);

/* Fails in a forked child, which has none of the engine's threads, and perhaps its lock held. */
cria_status cria_check_process(const cria_config *config, cria_error *err);

/* Sets one of the queue's flags, and wakes the engine's thread to see it. */
void cria_queue_signal(cria_queue *queue, bool *flag);
