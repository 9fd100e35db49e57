/* Making a step's drafts, and checking them. */
#include <string.h>

#include "engine/engine.h"

_Static_assert(CRIA_MAX_DRAFT < (int)CRIA_TENTATIVE_TOKENS, "a draft is fed as one span");
_Static_assert(CRIA_MAX_RUNNING <= (int)CRIA_PACED_STEP, "every request may make an offer");

/* Makes room for the longest draft that the reply's limits could use, and returns its length. */
static int reserve(cria_request *request)
{
    const cria_engine *engine = request->engine;
    cria_tokens *tokens = &request->tokens;
    const int limit = request->settings.max_tokens;
    int most = CRIA_MIN(engine->drafter.most, engine->max_context - (int)tokens->count - 1);
    if (limit >= 0) most = CRIA_MIN(most, limit - request->totals.generated_tokens - 1);
    if (most <= 0) return 0;
    const size_t needed = tokens->count + (size_t)most;
    return cria_grow(&tokens->ids, &tokens->capacity, needed, sizeof *tokens->ids) ? most : 0;
}

static cria_offer offer_lookup(cria_request *request, int most)
{
    const cria_drafter *drafter = &request->engine->drafter;
    cria_lookup *lookup = &request->draft.lookup;
    cria_offer offer = {.least = drafter->least};
    if (!drafter->looks_up) return offer;
    cria_lookup_follow(lookup, request->tokens.ids, (int)request->tokens.count);
    for (double all = 1; offer.most < most; offer.most++) {
        const double chance = cria_lookup_chance(lookup, offer.most);
        if (chance <= drafter->least_chance) break;
        offer.chance[offer.most] = all *= chance;
    }
    return offer;
}

/* Of lookup's offer and the network's, the one that would be faster for this request alone. */
static cria_offer best_offer(cria_request *request)
{
    const cria_pace *pace = &request->engine->drafter.pace;
    const int most = reserve(request);
    cria_offer lookup = offer_lookup(request, most), network = cria_network_offer(request, most);
    if (!lookup.most || !network.most) return lookup.most ? lookup : network;
    const double rate = cria_pace_choose(pace, &lookup, 1, most);
    return rate >= cria_pace_choose(pace, &network, 1, most) ? lookup : network;
}

void cria_drafts_make(cria_engine *engine)
{
    cria_request *requests[CRIA_MAX_RUNNING];
    cria_offer offers[CRIA_MAX_RUNNING];
    int count = 0, room = engine->max_running; /* That many rows of logits fit. */
    for (cria_request *request = engine->line; request; request = request->next) {
        if (!request->sequence || request->ended) continue;
        room--;
        if (!cria_is_generating(request)) continue;
        offers[count] = best_offer(request);
        requests[count++] = request;
    }
    if (count == 0) return;
    cria_pace_choose(&engine->drafter.pace, offers, count, room);

    int asking = 0;
    for (int i = 0; i < count; i++) {
        cria_request *request = requests[i];
        cria_draft *draft = &request->draft;
        draft->passes = offers[i].needs_passes ? offers[i].length : 0;
        draft->count = offers[i].length - draft->passes;
        cria_lookup_draft(&draft->lookup, request->tokens.ids, draft->count);
        if (draft->passes) requests[asking++] = request;
        else cria_network_score(request, 0, 0);
    }
    if (asking) cria_network_draft(engine, requests, asking);
}

bool cria_drafts_drop(cria_engine *engine)
{
    bool any = false;
    for (cria_request *request = engine->line; request; request = request->next) {
        any |= request->draft.count > 0;
        request->draft.count = 0;
        if (request->sequence) any |= cria_sequence_drop_log(request->sequence);
    }
    return any;
}

void cria_draft_verify(cria_request *request, float *logits)
{
    const size_t vocabulary = (size_t)request->engine->model->vocabulary;
    const cria_tokens *tokens = &request->tokens;
    const size_t start = tokens->count;
    const int count = request->draft.count;
    int32_t drafted[CRIA_MAX_DRAFT];
    memcpy(drafted, tokens->ids + start, (size_t)count * sizeof *drafted);
    request->draft.count = 0;
    request->totals.drafted_tokens += count;

    /* A row may also add no token, or several that the engine wrote itself. */
    int accepted = 0;
    for (;; logits += vocabulary) {
        const size_t at = start + (size_t)accepted;
        cria_output_logits(request, logits);
        if (accepted == count || request->ended || tokens->count != at + 1 ||
            tokens->ids[at] != drafted[accepted])
            break;
        accepted++;
        request->totals.accepted_tokens++;
    }
    if (request->draft.passes) cria_network_score(request, count, accepted);
    /* Logits that were not numbers have emptied the sequence. */
    if (cria_sequence_length(request->sequence))
        cria_sequence_commit(request->sequence, accepted + 1);
}
