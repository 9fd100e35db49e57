/* The requests' side of speculation: what the drafter is given, and checking what it made. */
#include "engine/schedule/schedule.h"

#include <string.h>

_Static_assert(CRIA_MAX_RUNNING <= (int)CRIA_MAX_DRAFT_STEP, "every request may have a draft");

/* Makes room for the longest draft that the reply's limits could use, and returns its length. */
static int reserve(cria_request *request, int most)
{
    cria_tokens *tokens = &request->tokens;
    const int limit = request->settings.max_tokens;
    most = CRIA_MIN(most, request->config->max_context - (int)tokens->count - 1);
    if (limit >= 0) most = CRIA_MIN(most, limit - request->totals.generated_tokens - 1);
    if (most <= 0) return 0;
    const size_t needed = tokens->count + (size_t)most;
    return cria_grow(&tokens->ids, &tokens->capacity, needed, sizeof *tokens->ids) ? most : 0;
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

void cria_drafts_make(cria_scheduler *scheduler, cria_request *const *replies, int count, int room)
{
    cria_draft *drafts[CRIA_MAX_RUNNING];
    for (int i = 0; i < count; i++) {
        cria_request *request = replies[i];
        const int longest = reserve(request, scheduler->drafter.most);
        request->draft.input = (cria_draft_input){
            .tokens = request->tokens.ids,
            .length = (int)request->tokens.count,
            .room = longest,
            .sequence = request->sequence,
            .sampling = &request->settings.sampling,
            .cancelled = &request->cancelled,
            .salt = request->settings.salt,
            .shares_state = cria_shares_state(request),
            .snapshot_at = last_mark(request),
        };
        drafts[i] = &request->draft;
    }
    scheduler->drafter.costs.beside_others = !cria_is_quiet(scheduler);
    cria_drafter_run(&scheduler->drafter, drafts, count, room);
}

bool cria_drafts_drop(cria_scheduler *scheduler)
{
    bool any = false;
    for (cria_request *request = scheduler->queue->requests; request; request = request->next) {
        any |= request->draft.count > 0;
        request->draft.count = 0;
        if (request->sequence) any |= cria_sequence_drop_log(request->sequence);
    }
    return any;
}

void cria_draft_verify(cria_scheduler *scheduler, cria_request *request, const cria_step *step,
                       int output)
{
    const cria_tokens *tokens = &request->tokens;
    const size_t start = tokens->count;
    const int count = request->draft.count;
    int32_t drafted[CRIA_MAX_DRAFT];
    memcpy(drafted, tokens->ids + start, (size_t)count * sizeof *drafted);
    request->draft.count = 0;
    request->totals.drafted_tokens += count;
    scheduler->counters.drafted_tokens += count;

    /* A row may also add no token, or several that the engine wrote itself. */
    int accepted = 0;
    for (;;) {
        const size_t at = start + (size_t)accepted;
        cria_output_logits(scheduler, request, step, output + accepted);
        if (accepted == count || request->ended || tokens->count != at + 1 ||
            tokens->ids[at] != drafted[accepted])
            break;
        accepted++;
        request->totals.accepted_tokens++;
    }
    if (request->draft.passes)
        cria_network_score(&scheduler->drafter, &request->draft, count, accepted);
    /* Logits that were not numbers have emptied the sequence. */
    if (cria_sequence_length(request->sequence))
        cria_sequence_commit(request->sequence, accepted + 1);
}
