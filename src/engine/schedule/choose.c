/* What a step runs: a token and its draft for its share of the replies, and some of the prompts
 * that are being read. A prompt may have a part in several steps at once. */
#include "engine/schedule/schedule.h"

/* Where only whole batches are fast, this many tokens are still read in little time. */
enum { SCRAP = 32 };

/* Requests that a step could feed, in the order of the queue. */
typedef struct candidates {
    cria_request *requests[CRIA_MAX_RUNNING];
    int count;
} candidates;

typedef struct census {
    candidates replies, prompts, embeddings;
    int generating, reading, embedding; /* The same, with those whose tokens are all under way. */
} census;

static census take_census(const cria_scheduler *scheduler)
{
    census c = {0};
    for (cria_request *request = scheduler->queue->requests; request; request = request->next) {
        if (!request->sequence || request->ended) continue;
        const bool generates = cria_is_generating(request);
        candidates *kind = generates ? &c.replies : request->pooled ? &c.embeddings : &c.prompts;
        ++*(generates ? &c.generating : request->pooled ? &c.embedding : &c.reading);
        if (cria_unfed(request) > 0) kind->requests[kind->count++] = request;
    }
    return c;
}

/* The mark at which a span leaves its one snapshot. It can also be forked at its end, so it stops
 * at the mark after that. Where small batches are slow, stopping early costs a batch and resuming
 * without a snapshot at most one; so there, only the last marks are kept. */
static int choose_mark(const cria_scheduler *scheduler, const cria_request *request, int start,
                       int end)
{
    int mark = cria_next_mark(request, start);
    while (scheduler->context.backend->best_tokens && cria_next_mark(request, mark) < end - SCRAP)
        mark = cria_next_mark(request, mark);
    return mark;
}

/* Feeds at most `most` tokens, and returns how many. */
static int add_feed(const cria_scheduler *scheduler, cria_step *step, cria_request *request,
                    int most)
{
    const int start = cria_sequence_fed(request->sequence), unfed = cria_unfed(request);
    const int furthest = start + CRIA_MIN(unfed, most);
    const int mark = choose_mark(scheduler, request, start, furthest);
    const int end = CRIA_MIN(furthest, cria_next_mark(request, mark)), count = end - start;
    /* Only an output shows that a back end which works on by itself has read the prompt. */
    const bool wants_output = request->pooled || request->settings.max_tokens != 0 ||
                              scheduler->context.backend->calls->wait;
    step->feeds[step->count] = (cria_feed){
        .sequence = request->sequence,
        .tokens = request->tokens.ids + start,
        .count = count,
        .outputs =
            request->settings.pooling == CRIA_POOL_MEAN ? count : wants_output && count == unfed,
        .snapshot = mark < end ? &step->snapshots[step->count] : NULL,
        .snapshot_at = mark < end ? mark - start : 0,
        .fork = cria_next_mark(request, end - 1) == end ? &step->forks[step->count] : NULL,
    };
    step->requests[step->count++] = request;
    step->tokens += count;
    return count;
}

/* How many of those that are ready one step takes, so that no idle stage is left without. */
static int share_of_ready(const cria_scheduler *scheduler, const cria_step *step, int ready)
{
    int idle = step->exclusive ? 1 : cria_stages(scheduler);
    for (const cria_step *other = scheduler->oldest; other && idle > 1; other = other->next) idle--;
    return CRIA_CEIL_DIV(ready, idle);
}

/* Nor does a step take more than its share of all the replies, so steps stay even. */
static int share_of_replies(const cria_scheduler *scheduler, const cria_step *step, const census *c)
{
    const int even = CRIA_CEIL_DIV(c->generating, step->exclusive ? 1 : scheduler->n_lanes);
    return CRIA_MIN(share_of_ready(scheduler, step, c->replies.count),
                    CRIA_MIN(even, step->most_outputs));
}

/* Each reply's last token, and its draft. */
static void add_replies(cria_scheduler *scheduler, cria_step *step, const census *c,
                        bool with_drafts)
{
    const int count = share_of_replies(scheduler, step, c);
    if (with_drafts)
        cria_drafts_make(scheduler, c->replies.requests, count,
                         step->most_outputs - count - c->prompts.count);
    for (int i = 0; i < count; i++) {
        cria_feed *feed = &step->feeds[i];
        const int drafted = c->replies.requests[i]->draft.count;
        add_feed(scheduler, step, c->replies.requests[i], 1);
        feed->count += drafted;
        feed->outputs += drafted;
        feed->tentative = drafted > 0;
        step->tokens += drafted;
    }
    step->generating = step->tokens;
}

/* Short prompts go first, so that they need not wait for long ones, but the oldest always gets up
 * to half of the room. */
static void add_readers(const cria_scheduler *scheduler, cria_step *step, cria_request **readers,
                        int count, int room)
{
    if (count <= 0 || room <= 0) return;
    cria_request *oldest = readers[0];
    const int reserved = CRIA_MIN(cria_unfed(oldest), CRIA_CEIL_DIV(room, 2));
    for (room -= reserved; room > 0 && count > 1; count--) {
        int shortest = 1;
        for (int i = 2; i < count; i++)
            if (cria_unfed(readers[i]) < cria_unfed(readers[shortest])) shortest = i;
        if (cria_unfed(readers[shortest]) >= cria_unfed(oldest) && reserved < cria_unfed(oldest))
            break;
        room -= add_feed(scheduler, step, readers[shortest], room);
        readers[shortest] = readers[count - 1];
    }
    add_feed(scheduler, step, oldest, reserved + room);
}

static void keep_scraps(candidates *readers)
{
    int kept = 0;
    for (int i = 0; i < readers->count; i++)
        if (cria_unfed(readers->requests[i]) <= SCRAP)
            readers->requests[kept++] = readers->requests[i];
    readers->count = kept;
}

static size_t row_width(const cria_scheduler *scheduler)
{
    const cria_model *model = scheduler->config->model;
    return (size_t)CRIA_MAX(model->vocabulary, model->hidden_width);
}

static void add_prompts(const cria_scheduler *scheduler, cria_step *step, candidates *readers)
{
    int64_t unfed = 0;
    for (int i = 0; i < readers->count; i++) unfed += cria_unfed(readers->requests[i]);
    int room = cria_pace_room(scheduler, step, unfed);
    if (room == 0) {
        keep_scraps(readers);
        room = SCRAP;
    }
    readers->count = share_of_ready(scheduler, step, readers->count);
    room = CRIA_MIN(room, scheduler->context.options.max_tokens - step->tokens);
    const size_t floats = (size_t)step->most_outputs * row_width(scheduler);
    const size_t hidden_rows = floats / (size_t)scheduler->config->model->hidden_width;
    if (step->embeds) room = (int)CRIA_MIN((size_t)room, hidden_rows);
    else readers->count = CRIA_MIN(readers->count, step->most_outputs - step->tokens);
    add_readers(scheduler, step, readers->requests, readers->count, room);
}

/* On one device a second step only hides the host's time, and whoever comes next waits for it. So
 * only slices of prompts get one. On a pipeline, a few replies may be better off in one step. */
static bool must_be_exclusive(const cria_scheduler *scheduler, const census *c)
{
    if (scheduler->draining) return true;
    if (cria_stages(scheduler) == 1)
        return c->generating || scheduler->context.backend->best_tokens;
    return !c->reading && !c->embedding && c->generating <= scheduler->pace.together;
}

/* To submit a step, the host waits for most of it. On one device, that would hold back the first
 * token of a prompt that has just been read. */
static bool must_wait(const cria_scheduler *scheduler, const cria_step *step)
{
    const cria_step *other = scheduler->oldest;
    return other && (step->exclusive || other->exclusive ||
                     (cria_stages(scheduler) == 1 && !other->embeds && cria_has_outputs(other)));
}

/* The lanes divide the rows, of which there is one for each request that can run. */
static void take_rows(const cria_scheduler *scheduler, cria_step *step)
{
    const cria_drafter *drafter = &scheduler->drafter;
    const int lane = (int)(step - scheduler->lanes), rows = scheduler->max_running;
    const int lanes = step->exclusive ? 1 : scheduler->n_lanes, first = lane * rows / lanes;
    step->most_outputs = (lane + 1) * rows / lanes - first;
    step->rows = scheduler->rows + (size_t)first * row_width(scheduler);
    step->carried = drafter->carried ? drafter->carried + (size_t)first * drafter->width : NULL;
}

void cria_step_choose(cria_scheduler *scheduler, cria_step *step, bool with_drafts)
{
    census c = take_census(scheduler);
    cria_pace *pace = &scheduler->pace;
    if (!c.embedding || !(c.generating + c.reading)) pace->embedding_lead = 0;
    if (!c.generating) pace->prompt_lead = 0;
    step->count = step->tokens = step->generating = 0;
    step->exclusive = must_be_exclusive(scheduler, &c);
    if (must_wait(scheduler, step)) return;
    take_rows(scheduler, step);
    step->embeds = c.embeddings.count && pace->embedding_lead <= 0;
    step->beside_replies = c.generating > 0;
    if (!step->embeds && c.replies.count > 0) add_replies(scheduler, step, &c, with_drafts);
    add_prompts(scheduler, step, step->embeds ? &c.embeddings : &c.prompts);
}
