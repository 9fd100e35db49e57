/* Drafting with a network, whichever it is: what it promises, its passes, and how it did. */
#include "engine/draft/draft.h"

#include <string.h>

#include "base/maths.h"
#include "base/os/clock.h"

static const double FIRST_CHANCE = 0.7;              /* Of a network that has not been tried. */
static const float KEPT_WHILE_IDLE = 1 - 1.0f / 128; /* So that one that failed is tried again. */
static const float NEVER = -1e30f;                   /* The logit of a token that it lacks. */

/* A salt is a hash, so its first byte will do to place it. One that loses its place starts anew. */
static cria_hit_rate *hits_of_salt(cria_drafter *drafter, cria_salt salt)
{
    cria_draft_record *record = &drafter->records[salt.bytes[0] % CRIA_DRAFT_RECORDS];
    if (!cria_same_salt(record->salt, salt)) *record = (cria_draft_record){.salt = salt};
    return &record->hits;
}

/* Each depth is taken to be like the one before it, until it is measured. */
cria_proposal cria_network_propose(cria_drafter *drafter, const cria_draft *draft)
{
    const cria_draft_input *input = &draft->input;
    int most = CRIA_MIN(input->room, drafter->passes);
    if (drafter->prefixes)
        most = CRIA_MIN(most, drafter->context->options.max_context - input->length);
    else if (draft->chained != cria_sequence_length(input->sequence)) most = 0;
    /* The heads' passes would have to empty the pipeline first. */
    if (!drafter->prefixes && drafter->costs.beside_others) most = 0;

    cria_proposal proposal = {.least = drafter->least, .needs_passes = true};
    double chance = cria_hit_rate_chance(*hits_of_salt(drafter, input->salt), FIRST_CHANCE);
    for (double all = 1; proposal.most < most; proposal.most++) {
        if (proposal.most < CRIA_DRAFT_DEPTHS)
            chance = cria_hit_rate_chance(draft->hits[proposal.most], chance);
        proposal.chance[proposal.most] = all *= chance;
    }
    return proposal;
}

void cria_network_score(cria_drafter *drafter, cria_draft *draft, int count, int accepted)
{
    cria_hit_rate *all = hits_of_salt(drafter, draft->input.salt), *own = draft->hits;
    if (count) cria_hit_rate_note(all, accepted > 0);
    else cria_hit_rate_fade(all, KEPT_WHILE_IDLE);
    for (int i = 0; i < count && i <= accepted; i++)
        cria_hit_rate_note(&own[CRIA_MIN(i, CRIA_DRAFT_DEPTHS - 1)], i < accepted);
    for (int i = count; i < CRIA_DRAFT_DEPTHS; i++) cria_hit_rate_fade(&own[i], KEPT_WHILE_IDLE);
}

bool cria_network_run(const cria_drafter *drafter, const cria_feed *feeds, int count,
                      const cria_batch *batch)
{
    cria_status status;
    do status = cria_cache_run(drafter->context->cache, feeds, count, batch, NULL);
    while (status == CRIA_NO_MEMORY && (drafter->prefixes ? cria_prefixes_evict(drafter->prefixes)
                                                          : drafter->evict(drafter->owner)));
    return status == CRIA_OK;
}

/* A least chance takes the whole row to judge. So does a network that has other tokens. */
static int size_shortlists(const cria_drafter *drafter, cria_draft **drafts, int count)
{
    int size = 0;
    if (drafter->least_chance > 0 || drafter->context->model->vocabulary != drafter->vocabulary)
        return 0;
    for (int i = 0; i < count; i++) {
        const int needed = cria_shortlist_needed(drafter->sampler, drafts[i]->input.sampling);
        if (!needed) return 0;
        size = CRIA_MAX(size, needed);
    }
    return size;
}

/* The reply's own sampler guesses, or this gives -1. Its randomness is keyed by position, so where
 * the network's logits are near the model's, both draw the same token, at any temperature. */
static int32_t guess(const cria_drafter *drafter, const cria_draft *draft, int output)
{
    const cria_draft_input *input = &draft->input;
    const int width = drafter->context->model->vocabulary,
              shared = CRIA_MIN(width, drafter->vocabulary);
    const int position = input->length + draft->count;
    if (drafter->shortlists->made) {
        const cria_candidate *best = cria_shortlist_of(drafter->shortlists, output);
        if (!cria_all_finite(&best->logit, 1)) return -1;
        return cria_sample_shortlist(drafter->sampler, input->sampling, best,
                                     drafter->shortlists->size, input->tokens, position);
    }
    const float *logits = drafter->logits + (size_t)output * (size_t)width;
    float *row = drafter->spare_row;
    if (!cria_all_finite(logits, (size_t)shared)) return -1;
    memcpy(row, logits, (size_t)shared * sizeof *row);
    for (int i = shared; i < drafter->vocabulary; i++) row[i] = NEVER;

    const double least = drafter->least_chance;
    const double offset = least > 0 ? cria_logprobs(drafter->sampler, row, NULL, 0) : 0;
    const int32_t token =
        cria_sample(drafter->sampler, input->sampling, row, input->tokens, position);
    if (token < 0 || token >= shared) return -1;
    return least > 0 && logits[token] - offset <= cria_log(least) ? -1 : token;
}

void cria_network_draft(cria_drafter *drafter, cria_draft **drafts, int count)
{
    /* A batch without outputs may still be running during the next. */
    const bool lags = drafter->prefixes && cria_draft_model_follow(drafter, drafts, count) &&
                      drafter->context->backend->calls->wait;
    for (int pass = 0;; pass++) {
        int left = 0;
        for (int i = 0; i < count; i++)
            if (drafts[i]->count == pass && pass < drafts[i]->passes) drafts[left++] = drafts[i];
        if ((count = left) == 0) return;

        const double began = cria_clock();
        cria_shortlists_ask(drafter->shortlists, size_shortlists(drafter, drafts, count));
        if (!(drafter->prefixes ? cria_draft_model_pass : cria_heads_pass)(drafter, drafts, count,
                                                                           pass))
            return;
        for (int i = 0; i < count; i++) {
            cria_draft *draft = drafts[i];
            const int32_t token = guess(drafter, draft, i);
            if (token >= 0) draft->input.tokens[draft->input.length + draft->count++] = token;
        }
        if (pass > 0 || !lags) cria_costs_note_pass(&drafter->costs, cria_clock() - began);
    }
}
