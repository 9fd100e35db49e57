/* Making a step's drafts: which drafter each one comes from, and how long it is. */
#include "engine/draft/draft.h"

_Static_assert(CRIA_MAX_DRAFT < (int)CRIA_TENTATIVE_TOKENS, "a draft is fed as one span");

static cria_proposal propose_lookup(const cria_drafter *drafter, cria_draft *draft)
{
    cria_proposal proposal = {.least = drafter->least};
    if (!drafter->looks_up) return proposal;
    cria_lookup_follow(&draft->lookup, draft->input.tokens, draft->input.length);
    for (double all = 1; proposal.most < draft->input.room; proposal.most++) {
        const double chance = cria_lookup_chance(&draft->lookup, proposal.most);
        if (chance <= drafter->least_chance) break;
        proposal.chance[proposal.most] = all *= chance;
    }
    return proposal;
}

/* Of lookup's proposal and the network's, the one that would be faster for this reply alone. */
static cria_proposal best_proposal(cria_drafter *drafter, cria_draft *draft)
{
    const int room = draft->input.room;
    cria_proposal lookup = propose_lookup(drafter, draft);
    cria_proposal network = cria_network_propose(drafter, draft);
    if (!lookup.most || !network.most) return lookup.most ? lookup : network;
    const double rate = cria_choose_lengths(&drafter->costs, &lookup, 1, room);
    return rate >= cria_choose_lengths(&drafter->costs, &network, 1, room) ? lookup : network;
}

void cria_drafter_run(cria_drafter *drafter, cria_draft **drafts, int count, int room)
{
    cria_proposal proposals[CRIA_MAX_DRAFT_STEP];
    for (int i = 0; i < count; i++) proposals[i] = best_proposal(drafter, drafts[i]);
    cria_choose_lengths(&drafter->costs, proposals, count, room);

    int asking = 0;
    for (int i = 0; i < count; i++) {
        cria_draft *draft = drafts[i];
        draft->passes = proposals[i].needs_passes ? proposals[i].length : 0;
        draft->count = proposals[i].length - draft->passes;
        cria_lookup_draft(&draft->lookup, draft->input.tokens, draft->count);
        if (draft->passes) drafts[asking++] = draft;
        else cria_network_score(drafter, draft, 0, 0);
    }
    if (asking) cria_network_draft(drafter, drafts, asking);
}
