/* Drafting with a network, whichever it is: what it promises, its passes, and how it did. */
#include <string.h>

#include "base/maths.h"
#include "base/os/clock.h"
#include "engine/engine.h"

static const double FIRST_CHANCE = 0.7;              /* Of a network that has not been tried. */
static const float KEPT_WHILE_IDLE = 1 - 1.0f / 128; /* So that one that failed is tried again. */
static const float NEVER = -1e30f;                   /* The logit of a token that it lacks. */

static int depth_of(int guess)
{
    return CRIA_MIN(guess, CRIA_DRAFT_DEPTHS - 1);
}

/* A salt is a hash, so its first byte will do to place it. One that loses its place starts anew. */
static cria_odds *odds_of_salt(const cria_request *request)
{
    const cria_salt salt = cria_request_salt(request);
    cria_draft_record *record =
        &request->engine->drafter.records[salt.bytes[0] % CRIA_DRAFT_RECORDS];
    if (!cria_same_salt(record->salt, salt)) *record = (cria_draft_record){.salt = salt};
    return &record->odds;
}

/* Each depth is taken to be like the one before it, until it is measured. */
cria_offer cria_network_offer(const cria_request *request, int most)
{
    const cria_drafter *drafter = &request->engine->drafter;
    const cria_small_model *small = &drafter->small;
    most = CRIA_MIN(most, drafter->passes);
    if (small->model)
        most = CRIA_MIN(most, small->context.options.max_context - (int)request->tokens.count);
    else if (request->draft.chained != cria_sequence_length(request->sequence)) most = 0;

    cria_offer offer = {.least = drafter->least, .needs_passes = true};
    double chance = cria_odds_chance(*odds_of_salt(request), FIRST_CHANCE);
    for (double all = 1; offer.most < most; offer.most++) {
        if (offer.most < CRIA_DRAFT_DEPTHS)
            chance = cria_odds_chance(request->draft.odds[offer.most], chance);
        offer.chance[offer.most] = all *= chance;
    }
    return offer;
}

void cria_network_score(cria_request *request, int count, int accepted)
{
    cria_odds *all = odds_of_salt(request), *own = request->draft.odds;
    if (count) cria_odds_note(all, accepted > 0);
    else cria_odds_fade(all, KEPT_WHILE_IDLE);
    for (int i = 0; i < count && i <= accepted; i++)
        cria_odds_note(&own[depth_of(i)], i < accepted);
    for (int i = count; i < CRIA_DRAFT_DEPTHS; i++) cria_odds_fade(&own[i], KEPT_WHILE_IDLE);
}

bool cria_network_run(cria_engine *engine, const cria_feed *feeds, int count,
                      const cria_batch *batch)
{
    const cria_small_model *small = &engine->drafter.small;
    cria_cache *cache = small->model ? small->context.cache : engine->context.cache;
    cria_status status;
    do status = cria_cache_run(cache, feeds, count, batch, NULL);
    while (status == CRIA_NO_MEMORY &&
           (small->model ? cria_prefixes_evict(small->prefixes) : cria_evict(engine)));
    return status == CRIA_OK;
}

/* The request's own sampler guesses. Its randomness is keyed by position, so where the network's
 * logits are near the model's, both draw the same token, at any temperature. */
static void guess(cria_request *request, const float *logits, int width)
{
    const cria_engine *engine = request->engine;
    const int vocabulary = engine->model->vocabulary, shared = CRIA_MIN(width, vocabulary);
    const int position = (int)request->tokens.count + request->draft.count;
    float *row = engine->spare_row;
    if (!cria_all_finite(logits, (size_t)shared)) return;
    memcpy(row, logits, (size_t)shared * sizeof *row);
    for (int i = shared; i < vocabulary; i++) row[i] = NEVER;

    const double least = engine->drafter.least_chance;
    const double offset = least > 0 ? cria_logprobs(engine->sampler, row, engine->top, 0) : 0;
    const int32_t token = cria_sample(engine->sampler, &request->settings.sampling, row,
                                      request->tokens.ids, position);
    if (token < 0 || token >= shared) return;
    if (least > 0 && logits[token] - offset <= cria_log(least)) return;
    request->tokens.ids[position] = token;
    request->draft.count++;
}

void cria_network_draft(cria_engine *engine, cria_request **requests, int count)
{
    const cria_model *small = engine->drafter.small.model;
    const int width = (small ? small : engine->model)->vocabulary;
    if (small) cria_small_follow(engine, requests, count);
    for (int pass = 0;; pass++) {
        int left = 0;
        for (int i = 0; i < count; i++)
            if (requests[i]->draft.count == pass && pass < requests[i]->draft.passes)
                requests[left++] = requests[i];
        if ((count = left) == 0) return;

        const double began = cria_clock();
        const float *logits =
            (small ? cria_small_pass : cria_heads_pass)(engine, requests, count, pass);
        if (!logits) return;
        for (int i = 0; i < count; i++)
            guess(requests[i], logits + (size_t)i * (size_t)width, width);
        cria_pace_note_pass(&engine->drafter.pace, cria_clock() - began);
    }
}
