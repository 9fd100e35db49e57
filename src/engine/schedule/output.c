/* From logits to events: sampling, stop strings, and the ways a reply ends. */
#include "engine/schedule/schedule.h"

#include <math.h>
#include <string.h>

#include "base/os/clock.h"

/* Gives the reply parser `size` bytes of the latest tokens: those before the last `withheld`. */
static void deliver(cria_request *request, size_t size, size_t withheld)
{
    const cria_tokenizer *tokenizer = request->config->model->tokenizer;
    const int32_t *token = request->tokens.ids + request->tokens.count;
    size_t behind = 0;
    while (behind < size + withheld) behind += cria_tokenizer_piece(tokenizer, *--token).size;
    for (size_t skip = behind - size - withheld; size > 0; skip = 0, token++) {
        const cria_text piece = cria_tokenizer_piece(tokenizer, *token);
        const cria_text part = {piece.data + skip, CRIA_MIN(size, piece.size - skip)};
        const bool is_marker = part.size == piece.size && cria_is_marker(tokenizer, *token);
        size -= part.size;
        /* The reply parser reads control tokens; a raw completion has no use for them. */
        if (cria_tokenizer_is_stop(tokenizer, *token) ||
            (!request->is_chat && cria_tokenizer_is_control(tokenizer, *token)))
            continue;
        if (cria_reply_feed(request->reply, part, is_marker, NULL) != CRIA_OK)
            request->out_of_memory = true;
    }
}

static void end_reply(cria_request *request, cria_finish finish, cria_text stop)
{
    const bool complete = finish == CRIA_FINISH_END || finish == CRIA_FINISH_STOP;
    if (cria_reply_finish(request->reply, complete, NULL) != CRIA_OK) request->out_of_memory = true;
    if (request->ended) return;
    cria_request_emit_text(request, CRIA_EVENT_CONTENT, cria_stops_flush(&request->settings.stops));
    if (complete && request->calls) cria_request_end(request, CRIA_FINISH_CALLS, cria_text_of(""));
    else cria_request_end(request, finish, stop);
}

void cria_output_finish(cria_request *request, cria_finish finish)
{
    if (request->ended) return;
    deliver(request, request->settings.stops.withheld, 0);
    end_reply(request, finish, cria_text_of(""));
}

/* Makes the token of a TOKEN event part of the reply. */
static void accept(cria_request *request, const cria_event *event)
{
    const cria_tokenizer *tokenizer = request->config->model->tokenizer;
    const int32_t token = event->chosen.token;
    const bool reasoning = cria_reply_is_reasoning(request->reply);
    cria_stops *stops = &request->settings.stops;
    if (!cria_tokens_push(&request->tokens, token)) {
        request->out_of_memory = true;
        return;
    }
    if (request->totals.generated_tokens++ == 0) cria_stops_find_markers(stops, tokenizer);
    request->totals.reasoning_tokens += reasoning;
    cria_request_emit(request, event);

    cria_text stop;
    const size_t clear = cria_stops_watch(stops, cria_tokenizer_piece(tokenizer, token),
                                          cria_is_marker(tokenizer, token), &stop);
    deliver(request, clear, stops->withheld);
    if (stop.data) end_reply(request, CRIA_FINISH_STOP, stop);
    else if (cria_tokenizer_is_stop(tokenizer, token)) cria_output_finish(request, CRIA_FINISH_END);
    else if (request->totals.generated_tokens == request->settings.max_tokens ||
             request->tokens.count >= (size_t)request->config->max_context)
        cria_output_finish(request, CRIA_FINISH_LENGTH);
}

/* NULL if the next token is free. */
static cria_matcher *matcher_of(const cria_request *request)
{
    return request->matcher && cria_reply_is_constrained(request->reply) ? request->matcher : NULL;
}

/* Moves the constraint past a token, if it allows that one. */
static bool follow(cria_request *request, int32_t token)
{
    if (matcher_of(request)) return cria_matcher_advance(request->matcher, token);
    if (request->matcher) cria_matcher_restart(request->matcher);
    return true;
}

/* Once the budget is spent, writes the end of the reasoning in the model's place. Under a
 * constraint, that waits until the last character is whole. */
static bool cut_reasoning(cria_request *request)
{
    const int budget = request->settings.reasoning_budget;
    if (request->ended || budget < 0 || request->totals.reasoning_tokens < budget ||
        !cria_reply_is_reasoning(request->reply))
        return false;
    cria_tokens end = {0};
    const cria_text text = cria_text_of(cria_reply_reasoning_end(request->reply));
    const cria_encoding how = {.parse_special = true};
    if (cria_tokenizer_encode(request->config->model->tokenizer, text, &how, &end, NULL) != CRIA_OK)
        request->out_of_memory = true;
    size_t count = 0;
    while (count < end.count && !request->ended && follow(request, end.ids[count]))
        accept(request, &(cria_event){.kind = CRIA_EVENT_TOKEN, .chosen.token = end.ids[count++]});
    cria_free(end.ids);
    return count > 0;
}

/* Whatever made such values may be in the state, so none of that is kept. */
static bool check_finite(cria_scheduler *scheduler, cria_request *request, const float *values,
                         size_t count)
{
    if (cria_all_finite(values, count)) return true;
    cria_error err;
    cria_error_set(&err,
                   "the model's output is not a number at position %d; the file may be damaged, "
                   "so download it again" CRIA_OR_OVERFLOW,
                   request->pooled ? cria_sequence_length(request->sequence)
                                   : (int)request->tokens.count);
    cria_request_fail(request, CRIA_BAD_MODEL, &err);
    cria_forget_request(scheduler, request);
    cria_sequence_truncate(request->sequence, 0);
    return false;
}

/* Samples among what the constraint allows. Returns -1, having ended the request, if that fails. */
static int32_t choose(cria_scheduler *scheduler, cria_request *request, float *logits,
                      const cria_candidate *best, int size)
{
    const cria_sampling *how = &request->settings.sampling;
    const cria_tokens *tokens = &request->tokens;
    cria_matcher *matcher = matcher_of(request);
    cria_error err;
    cria_status status = matcher ? cria_matcher_mask(matcher, logits, &err) : CRIA_OK;
    if (status == CRIA_OK) {
        const int32_t token =
            best ? cria_sample_shortlist(scheduler->sampler, how, best, size, tokens->ids,
                                         (int)tokens->count)
                 : cria_sample(scheduler->sampler, how, logits, tokens->ids, (int)tokens->count);
        if (token >= 0) {
            follow(request, token);
            return token;
        }
        status = cria_fail(&err, CRIA_BAD_INPUT, "no token is allowed here; ban fewer of them%s",
                           matcher ? ", or loosen the constraint" : "");
    }
    /* With `ignore_eos`, a text that is complete and cannot go on ends all the same. */
    if (status != CRIA_NO_MEMORY && matcher && cria_matcher_may_end(matcher))
        cria_output_finish(request, CRIA_FINISH_END);
    else cria_request_fail(request, status, &err);
    return -1;
}

/* A constraint that is not yet in force could come into it part way through a draft. */
int cria_output_needs(const cria_scheduler *scheduler, const cria_request *request)
{
    if (request->settings.logprobs || matcher_of(request) ||
        (request->matcher && request->draft.count))
        return 0;
    return cria_shortlist_needed(scheduler->sampler, &request->settings.sampling);
}

void cria_output_logits(cria_scheduler *scheduler, cria_request *request, const cria_step *step,
                        int output)
{
    const cria_settings *settings = &request->settings;
    const size_t vocabulary = (size_t)request->config->model->vocabulary;
    const cria_shortlists *lists = &step->shortlists;
    const cria_candidate *best = lists->made ? cria_shortlist_of(lists, output) : NULL;
    float *logits = step->rows + (size_t)output * vocabulary;
    if (!check_finite(scheduler, request, best ? &best->logit : logits, best ? 1 : vocabulary))
        return;
    if (request->totals.generated_tokens == 0) request->first_token_at = cria_clock();
    if (cut_reasoning(request)) return;

    cria_event event = {.kind = CRIA_EVENT_TOKEN};
    double offset = 0;
    if (settings->logprobs) {
        offset = cria_logprobs(scheduler->sampler, logits, scheduler->top, settings->top_logprobs);
        event.top = scheduler->top;
        event.count = (size_t)settings->top_logprobs;
        memcpy(scheduler->spare_row, logits, vocabulary * sizeof *logits);
    }
    const int32_t token = choose(scheduler, request, logits, best, lists->size);
    if (token < 0) return;
    event.chosen.token = token;
    if (settings->logprobs) event.chosen.logprob = (float)(scheduler->spare_row[token] - offset);
    accept(request, &event);
}

/* Sums run in token order, so an embedding does not depend on how its text was batched. */
void cria_output_hidden(cria_scheduler *scheduler, cria_request *request, const float *rows,
                        int count)
{
    const size_t width = (size_t)request->config->model->hidden_width;
    double *sum = request->pooled;
    if (!check_finite(scheduler, request, rows, (size_t)count * width)) return;
    for (size_t row = 0; row < (size_t)count; row++)
        for (size_t i = 0; i < width; i++) sum[i] += rows[row * width + i];
    if (cria_pending(request) > 0) return;

    double divisor =
        request->settings.pooling == CRIA_POOL_MEAN ? (double)request->tokens.count : 1;
    if (request->settings.normalise) {
        double squares = 0;
        for (size_t i = 0; i < width; i++) squares += sum[i] * sum[i];
        if (squares > 0) divisor = sqrt(squares);
    }
    float *embedding = scheduler->spare_row;
    for (size_t i = 0; i < width; i++) embedding[i] = (float)(sum[i] / divisor);
    cria_request_emit(
        request,
        &(cria_event){.kind = CRIA_EVENT_EMBEDDING, .embedding = embedding, .count = width});
    cria_request_end(request, CRIA_FINISH_END, cria_text_of(""));
}
