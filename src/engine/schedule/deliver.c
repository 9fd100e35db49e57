/* What a finished step means for each of its requests. */
#include "engine/schedule/schedule.h"

/* Returns how many tokens of the prompt were computed for the first time. */
static int note_progress(cria_request *request)
{
    cria_event *totals = &request->totals;
    const int read = CRIA_MIN(cria_sequence_length(request->sequence), totals->prompt_tokens);
    const int fresh = read - totals->cached_tokens - totals->computed_tokens;
    if (fresh <= 0) return 0;
    totals->computed_tokens += fresh;
    if (read == totals->prompt_tokens) cria_pass_turn(request);
    cria_request_emit(request, &(cria_event){.kind = CRIA_EVENT_PROGRESS});
    return fresh;
}

/* `output` is the feed's first. */
static void deliver_feed(cria_scheduler *scheduler, const cria_step *step, int index, int output)
{
    cria_request *request = step->requests[index];
    const cria_feed *feed = &step->feeds[index];
    const size_t width = (size_t)scheduler->config->model->hidden_width;
    const int accepted = request->totals.accepted_tokens;
    if (step->embeds) {
        const float *rows = step->rows + (size_t)output * width;
        if (feed->outputs) cria_output_hidden(scheduler, request, rows, feed->outputs);
    } else if (feed->outputs && request->settings.max_tokens != 0) {
        if (feed->tentative) cria_draft_verify(scheduler, request, step, output);
        else cria_output_logits(scheduler, request, step, output);
        if (request->ended) return;
        cria_heads_keep(&scheduler->drafter, &request->draft, step->carried,
                        output + request->totals.accepted_tokens - accepted,
                        cria_sequence_length(request->sequence));
    } else if (cria_pending(request) == 0) {
        cria_output_finish(request, CRIA_FINISH_LENGTH);
    }
}

void cria_step_deliver(cria_scheduler *scheduler, const cria_step *step)
{
    cria_counters *counters = &scheduler->counters;
    for (int i = 0, output = 0; i < step->count; output += step->feeds[i++].outputs) {
        cria_request *request = step->requests[i];
        const cria_event before = request->totals;
        if (step->feeds[i].snapshot) cria_prefixes_keep(scheduler->prefixes, step->snapshots[i]);
        if (step->feeds[i].fork) cria_prefixes_keep(scheduler->prefixes, step->forks[i]);
        if (request->ended) continue;
        cria_thread_meter = request->meter;
        counters->computed_tokens += note_progress(request);
        deliver_feed(scheduler, step, i, output);
        cria_thread_meter = NULL;
        counters->generated_tokens += request->totals.generated_tokens - before.generated_tokens;
        counters->accepted_tokens += request->totals.accepted_tokens - before.accepted_tokens;
    }
    counters->steps++;
}
