/* Drafting with a second, smaller model, which has a cache and a prefix tree of its own. It reads a
 * request's tokens only when it is asked for a draft, so one that does not pay costs no time. */
#include <stdlib.h>
#include <string.h>

#include "cache/footprint.h"
#include "engine/engine.h"

enum {
    PASSES = 16,
    PADDING = 512,    /* Vocabularies may differ by this many tokens at their ends. */
    FREE_SHARE = 4,   /* It gets 1/4 of the memory that both models' weights leave. */
    NEAR_ENOUGH = 32, /* The first pass may also read this many tokens. */
};

/* A few may differ, since a base model and its tuned kin often name their markers differently. */
static cria_status check_vocabulary(const cria_model *small, const cria_model *model,
                                    cria_error *err)
{
    const char *remedy = "use a draft model of the same family";
    if (abs(small->vocabulary - model->vocabulary) > PADDING)
        return cria_fail(err, CRIA_BAD_MODEL, "%s has %d tokens, and the model %d; %s",
                         small->gguf->path, small->vocabulary, model->vocabulary, remedy);
    int different = 0, first = 0;
    for (int32_t id = CRIA_MIN(small->vocabulary, model->vocabulary) - 1; id >= 0; id--) {
        const cria_text a = cria_tokenizer_piece(small->tokenizer, id);
        const cria_text b = cria_tokenizer_piece(model->tokenizer, id);
        if (a.size == b.size && memcmp(a.data, b.data, a.size) == 0) continue;
        different++;
        first = id;
    }
    if (different <= model->vocabulary / 100) return CRIA_OK;
    return cria_fail(err, CRIA_BAD_MODEL,
                     "%s spells %d tokens differently from the model, from id %d on; %s",
                     small->gguf->path, different, first, remedy);
}

cria_status cria_small_open(cria_engine *engine, const char *path, cria_error *err)
{
    cria_small_model *small = &engine->drafter.small;
    CRIA_TRY(cria_model_open(&small->model, path, err));
    engine->drafter.passes = PASSES;
    return check_vocabulary(small->model, engine->model, err);
}

static uint64_t file_size(const cria_gguf *gguf)
{
    uint64_t size = 0;
    for (size_t i = 0; i < gguf->n_tensors; i++) size += gguf->tensors[i].size;
    return size;
}

cria_status cria_small_place(cria_engine *engine, const cria_place_options *how, uint64_t *memory,
                             cria_error *err)
{
    cria_small_model *small = &engine->drafter.small;
    const size_t logits =
        (size_t)engine->max_running * (size_t)small->model->vocabulary * sizeof(float);
    const uint64_t least = file_size(small->model->gguf) / 2 * 3; /* With scratch and some state. */
    const uint64_t taken = file_size(engine->model->gguf) + least + logits;
    const uint64_t share = least + (*memory - CRIA_MIN(taken, *memory)) / FREE_SHARE;
    if (share + logits >= *memory)
        return cria_fail(
            err, CRIA_NO_MEMORY,
            "the draft model leaves no memory for the model; raise --memory, or do without -md");
    *memory -= share + logits;

    const cria_place_options options = {.backend = {.threads = how->backend.threads,
                                                    .max_tokens = how->backend.max_tokens,
                                                    .max_context = how->backend.max_context,
                                                    .isa = how->backend.isa,
                                                    .in_place = how->backend.in_place,
                                                    .kernel_folder = how->backend.kernel_folder},
                                        .offload = {how->offload.devices},
                                        .alone = true};
    const cria_status status =
        cria_context_open(&small->context, small->model, &options, share, err);
    if (status != CRIA_OK) {
        cria_error_prefix(err, "the draft model: ");
        return status;
    }
    small->logits = cria_alloc(logits, 1);
    if (!small->logits) return cria_fail_memory(err);
    return cria_prefixes_open(&small->prefixes, small->context.cache, err);
}

void cria_small_close(cria_small_model *small)
{
    cria_prefixes_close(small->prefixes);
    cria_context_close(&small->context);
    cria_model_close(small->model);
    cria_free(small->logits);
}

/* Gives the request a sequence that holds some of its tokens. Returns how many it lacks, or 0 if it
 * can have no draft. */
static int find_place(cria_small_model *small, cria_request *request)
{
    cria_sequence **sequence = &request->draft.sequence;
    const int32_t *tokens = request->tokens.ids;
    const int count = (int)request->tokens.count;
    const cria_history known = cria_request_history(request, count - 1);
    const cria_history wanted =
        cria_history_first(known, cria_shares_state(request) ? count - 1 : 0);
    if (!*sequence &&
        cria_prefixes_resume(sequence, NULL, small->prefixes, wanted, NULL) != CRIA_OK)
        return 0;
    if (cria_cache_rewinds(small->context.cache))
        cria_sequence_truncate(*sequence,
                               cria_history_common(cria_sequence_history(*sequence), known, 0));
    const int length = cria_sequence_length(*sequence);
    for (int i = length; i < count; i++)
        if (tokens[i] >= small->model->vocabulary) return 0;
    return count - length;
}

/* Where the conversation's next turn is likely to resume. */
static int last_mark(const cria_request *request)
{
    const int last = (int)request->prompt.count - 1;
    int mark = 0;
    for (size_t i = 0; i < request->marks.count; i++)
        if (request->marks.ids[i] <= last) mark = CRIA_MAX(mark, request->marks.ids[i]);
    return request->is_chat && mark ? mark : last;
}

static bool read_tokens(cria_small_model *small, cria_request *request, int count)
{
    const int length = cria_sequence_length(request->draft.sequence), mark = last_mark(request);
    cria_sequence *snapshot = NULL;
    cria_feed feed = {request->draft.sequence, request->tokens.ids + length, count};
    if (cria_shares_state(request) && !cria_cache_rewinds(small->context.cache) && mark > length &&
        mark <= length + count) {
        feed.snapshot = &snapshot;
        feed.snapshot_at = mark - length;
    }
    const cria_batch batch = {.cancel = &request->cancelled};
    const bool ran = cria_network_run(request->engine, &feed, 1, &batch);
    cria_prefixes_keep(small->prefixes, snapshot);
    return ran;
}

void cria_small_follow(cria_engine *engine, cria_request **requests, int count)
{
    cria_small_model *small = &engine->drafter.small;
    int room = small->context.options.max_tokens;
    const int near = CRIA_MIN(NEAR_ENOUGH, room / count);
    for (int i = 0; i < count; i++) {
        int lacking = find_place(small, requests[i]);
        const int read = lacking > near ? CRIA_MIN(lacking - 1, room) : 0;
        if (read > 0 && read_tokens(small, requests[i], read)) lacking -= read;
        room -= read;
        if (lacking == 0 || lacking > near) requests[i]->draft.passes = 0;
    }
}

/* State that cannot be rewound must never take in a guess, so there each pass feeds the whole draft
 * so far, tentatively. */
const float *cria_small_pass(cria_engine *engine, cria_request **requests, int count, int pass)
{
    cria_small_model *small = &engine->drafter.small;
    const bool tentative = pass > 0 && !cria_cache_rewinds(small->context.cache);
    cria_feed feeds[CRIA_MAX_RUNNING] = {0};
    for (int i = 0; i < count; i++) {
        const cria_tokens *tokens = &requests[i]->tokens;
        const int length = cria_sequence_length(requests[i]->draft.sequence);
        feeds[i] =
            (cria_feed){requests[i]->draft.sequence, tokens->ids + length,
                        (int)tokens->count + pass - length, .outputs = 1, .tentative = tentative};
    }
    const cria_batch batch = {.logits = small->logits};
    return cria_network_run(engine, feeds, count, &batch) ? small->logits : NULL;
}

void cria_small_shelve(cria_request *request)
{
    cria_small_model *small = &request->engine->drafter.small;
    if (!request->draft.sequence) return;
    cria_sequence_drop_log(request->draft.sequence);
    if (cria_shares_state(request)) cria_prefixes_keep(small->prefixes, request->draft.sequence);
    else cria_sequence_free(request->draft.sequence);
    request->draft.sequence = NULL;
    const cria_cache *cache = small->context.cache;
    while (cria_cache_used(cache) > cria_cache_budget(cache) / 2 &&
           cria_prefixes_count(small->prefixes) > 2)
        cria_prefixes_evict(small->prefixes);
}
