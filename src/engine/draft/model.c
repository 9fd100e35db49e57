/* Drafting with a second, smaller model, which has a cache and a prefix tree of its own. It reads a
 * reply's tokens only when it is asked for a draft, so one that does not pay costs no time. */
#include "engine/draft/draft.h"

enum { NEAR_ENOUGH = 32 }; /* The first pass may also read this many tokens. */

/* Gives the draft a sequence that holds some of the reply's tokens. Returns how many it lacks, or 0
 * if there can be no draft. */
static int resume(const cria_drafter *drafter, cria_draft *draft)
{
    const cria_draft_input *input = &draft->input;
    const cria_history known = {input->salt, input->tokens, input->length - 1};
    const cria_history wanted = cria_history_first(known, input->shares_state ? known.count : 0);
    if (!draft->sequence &&
        cria_prefixes_resume(&draft->sequence, NULL, drafter->prefixes, wanted, NULL) != CRIA_OK)
        return 0;
    if (cria_cache_rewinds(drafter->context->cache))
        cria_sequence_truncate(
            draft->sequence, cria_history_common(cria_sequence_history(draft->sequence), known, 0));
    const int length = cria_sequence_length(draft->sequence);
    for (int i = length; i < input->length; i++)
        if (input->tokens[i] >= drafter->context->model->vocabulary) return 0;
    return input->length - length;
}

static bool read_tokens(const cria_drafter *drafter, cria_draft *draft, int count)
{
    const cria_draft_input *input = &draft->input;
    const int length = cria_sequence_length(draft->sequence);
    cria_sequence *snapshot = NULL;
    cria_feed feed = {draft->sequence, input->tokens + length, count};
    if (input->shares_state && !cria_cache_rewinds(drafter->context->cache) &&
        input->snapshot_at > length && input->snapshot_at <= length + count) {
        feed.snapshot = &snapshot;
        feed.snapshot_at = input->snapshot_at - length;
    }
    const bool ran = cria_network_run(drafter, &feed, 1, &(cria_batch){.cancel = input->cancelled});
    cria_prefixes_keep(drafter->prefixes, snapshot);
    return ran;
}

bool cria_draft_model_follow(const cria_drafter *drafter, cria_draft **drafts, int count)
{
    int room = drafter->context->options.max_tokens;
    const int near = CRIA_MIN(NEAR_ENOUGH, room / count);
    for (int i = 0; i < count; i++) {
        int lacking = resume(drafter, drafts[i]);
        const int read = lacking > near ? CRIA_MIN(lacking - 1, room) : 0;
        if (read > 0 && read_tokens(drafter, drafts[i], read)) lacking -= read;
        room -= read;
        if (lacking == 0 || lacking > near) drafts[i]->passes = 0;
    }
    return room < drafter->context->options.max_tokens;
}

/* State that cannot be rewound must never take in a guess, so there each pass feeds the whole draft
 * so far, tentatively. */
bool cria_draft_model_pass(const cria_drafter *drafter, cria_draft **drafts, int count, int pass)
{
    const bool tentative = pass > 0 && !cria_cache_rewinds(drafter->context->cache);
    cria_feed feeds[CRIA_MAX_DRAFT_STEP] = {0};
    for (int i = 0; i < count; i++) {
        const cria_draft_input *input = &drafts[i]->input;
        const int length = cria_sequence_length(drafts[i]->sequence);
        feeds[i] = (cria_feed){drafts[i]->sequence, input->tokens + length,
                               input->length + pass - length, .outputs = 1, .tentative = tentative};
    }
    const cria_batch batch = {.logits = drafter->logits, .shortlists = drafter->shortlists};
    return cria_network_run(drafter, feeds, count, &batch);
}

void cria_draft_model_keep(const cria_drafter *drafter, cria_draft *draft)
{
    if (!draft->sequence) return;
    cria_sequence_drop_log(draft->sequence);
    if (draft->input.shares_state) cria_prefixes_keep(drafter->prefixes, draft->sequence);
    else cria_sequence_free(draft->sequence);
    draft->sequence = NULL;
    const cria_cache *cache = drafter->context->cache;
    while (cria_cache_used(cache) > cria_cache_budget(cache) / 2 &&
           cria_prefixes_count(drafter->prefixes) > 2)
        cria_prefixes_evict(drafter->prefixes);
}
