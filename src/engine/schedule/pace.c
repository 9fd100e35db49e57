/* How much of the prompts a step reads, as the times of earlier steps advise. */
#include "engine/schedule/schedule.h"

#include "base/os/clock.h"

/* While any request generates, prompts are sliced so that a step takes about this long. Otherwise
 * it takes twice that, if it costs no speed, for a request that arrives waits for the step to end.
 */
static const double STEP_SECONDS = 0.3;
enum {
    FIRST_SLICE = 16,
    LEAST_SLICE = 8,
    FEW_REPLIES = 8,
    BLIND_GROWTH = 4,       /* Of a slice, after a step that may not have been done. */
    TOKENS_PER_MATRIX = 32, /* On Zen 3, more make a product no faster per token. */
};

static int sparsity_of(const cria_plan *plan)
{
    int sparsity = 1;
    for (const cria_op *op = plan->ops; op < plan->ops + plan->n_ops; op++)
        if (op->kind == CRIA_OP_ROUTE)
            sparsity =
                CRIA_MAX(sparsity, plan->values[op->in[0]].width / plan->values[op->out[0]].width);
    return sparsity;
}

/* Each expert sees only its share of a batch, and weights that come from disk need all of one. A
 * pipeline may cut a batch into a piece for each stage.
 *
 * Draft heads run only while nothing else does. A dense model takes a few replies in about the time
 * of one, so a pipeline would gain them nothing. With experts, each reply reads weights of its own.
 */
void cria_pace_start(cria_scheduler *scheduler)
{
    const cria_memory_report *memory = &scheduler->context.backend->memory;
    const int sparsity = sparsity_of(&scheduler->config->model->plan);
    const int piece = memory->paged || memory->streamed ? scheduler->context.options.max_tokens
                                                        : TOKENS_PER_MATRIX * sparsity;
    scheduler->pace = (cria_pace){
        .full_speed = piece * cria_stages(scheduler),
        .slice = FIRST_SLICE,
        .together = scheduler->drafter.passes && sparsity == 1 ? FEW_REPLIES : 1,
    };
}

/* Where only whole batches are fast, a prompt takes as few as it can, of one size. Beside replies
 * they are the least that are fast, and after each the replies get as long to themselves. */
static int whole_batch(const cria_scheduler *scheduler, const cria_step *step, int64_t unfed)
{
    const int most = CRIA_MAX(scheduler->context.options.max_tokens - step->tokens, 1);
    int64_t batches = CRIA_MAX(CRIA_CEIL_DIV(unfed, most), 1);
    if (step->beside_replies && !step->embeds && scheduler->pace.prompt_lead > 0) return 0;
    if (step->beside_replies)
        batches = CRIA_MAX(batches, unfed / scheduler->context.backend->best_tokens);
    return (int)CRIA_CEIL_DIV(unfed, batches);
}

int cria_pace_room(const cria_scheduler *scheduler, const cria_step *step, int64_t unfed)
{
    const cria_pace *pace = &scheduler->pace;
    if (scheduler->context.backend->best_tokens) return whole_batch(scheduler, step, unfed);
    return step->beside_replies ? pace->slice : CRIA_MAX(2 * pace->slice, pace->full_speed);
}

/* A step that was short of its slice and quick says nothing about how much more would fit. */
static void tune_slice(cria_pace *pace, int read, double seconds, int most)
{
    if (read < LEAST_SLICE || (read < pace->slice && seconds < STEP_SECONDS)) return;
    const double fits = seconds > 0 ? read * STEP_SECONDS / seconds : most;
    pace->slice = (int)CRIA_MAX(CRIA_MIN(fits, most), LEAST_SLICE);
}

/* The time since the last step finished goes to this one's tokens and the backlog's alike. */
static void count_time(cria_scheduler *scheduler, const cria_step *step, double seconds)
{
    cria_pace *pace = &scheduler->pace;
    const double replies = seconds * step->generating / ((double)step->tokens + pace->backlog);
    scheduler->counters.prompt_seconds += seconds - replies;
    scheduler->counters.generation_seconds += replies;
    pace->embedding_lead += step->embeds ? seconds : -seconds;
    if (!step->embeds) pace->prompt_lead = CRIA_MAX(pace->prompt_lead + seconds - 2 * replies, 0);
}

/* A step without outputs may finish before its work does. Its time is then only how long the back
 * end held it up, which says how fast a run of such steps goes, but not how long a reply waits. */
void cria_pace_note(cria_scheduler *scheduler, const cria_step *step)
{
    cria_pace *pace = &scheduler->pace;
    const double now = cria_clock(), own = now - CRIA_MAX(step->began, pace->last_finish);
    const int read = step->tokens - step->generating, most = scheduler->context.options.max_tokens;
    const bool done = cria_has_outputs(step) || !scheduler->context.backend->calls->wait;
    count_time(scheduler, step, own);
    if (done) tune_slice(pace, read, cria_stages(scheduler) > 1 ? now - step->began : own, most);
    else if (!step->beside_replies)
        tune_slice(pace, read, own, CRIA_MIN(BLIND_GROWTH * pace->slice, most));
    if (step->alone && read == 0)
        cria_costs_note_step(&scheduler->drafter.costs, step->count, step->tokens, own);
    pace->backlog = done ? 0 : CRIA_MIN(pace->backlog + read, (scheduler->n_lanes + 1) * most);
    pace->last_finish = now;
}
