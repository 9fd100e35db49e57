/* Passes text through until a marker or call might begin, and holds it from there until that is
 * decided. What turns out to be neither is text, so no output is ever refused. */

#include "base/memory.h"
#include "base/utf8.h"
#include "chat/reply/state.h"
#include "chat/template/template.h"

/* Beyond this many bytes, what is pending is a long call. It is read again only at a marker, or
 * when it has grown by such a part, so that the time stays linear. */
enum { SHORT_PENDING = 256, GROWTH = 16 };

static void read_prompt_end(cria_reply *reply, cria_text prompt)
{
    prompt = cria_trim_blanks(prompt);
    if (cria_is_harmony(reply->syntax)) {
        if (cria_text_ends_with(prompt, CRIA_HARMONY_ANALYSIS))
            reply->start = CRIA_STARTS_REASONING;
        else if (!cria_text_ends_with(prompt, "<|start|>assistant"))
            reply->start = CRIA_STARTS_ANSWERING;
    } else if (reply->thoughts && cria_text_ends_with(prompt, reply->thoughts->open)) {
        reply->start = CRIA_STARTS_REASONING;
    } else if (!reply->thoughts || cria_text_ends_with(prompt, reply->thoughts->close)) {
        reply->start = CRIA_STARTS_ANSWERING;
    }
    reply->marked = reply->start == CRIA_STARTS_REASONING;
    reply->part = reply->marked ? CRIA_REPLY_REASONING : CRIA_REPLY_CONTENT;
    reply->blank = true;
}

static cria_status status_of(const cria_reply *reply, cria_error *err)
{
    const bool failed = reply->undecoded.failed || reply->pending.failed ||
                        reply->is_token.failed || reply->space.failed ||
                        cria_call_failed(&reply->call);
    return failed ? cria_fail_memory(err) : CRIA_OK;
}

cria_status cria_reply_open(cria_reply **out, const cria_reply_options *options, cria_error *err)
{
    cria_reply *reply = *out = cria_alloc(1, sizeof *reply);
    if (!reply) return cria_fail_memory(err);
    reply->sink = options->sink;
    reply->context = options->context;
    reply->tokenizer = options->tokenizer;
    reply->begun = options->begun;
    const bool with_tools = json_array_size(options->tools) > 0;
    if (options->chat) {
        reply->call.syntax = reply->syntax = options->chat->variants[with_tools].syntax;
        reply->thoughts = options->chat->variants[with_tools].thoughts;
    }
    read_prompt_end(reply,
                    (cria_text){options->prompt.data, options->prompt.size - options->begun});
    if (!with_tools || !reply->syntax) return CRIA_OK;
    reply->call.tools = reply->tools = json_deep_copy(options->tools);
    if (reply->tools && cria_tools_add_cases(reply->tools)) return CRIA_OK;
    cria_reply_close(reply);
    *out = NULL;
    return cria_fail_memory(err);
}

static cria_buffer copy_of(const cria_buffer *buffer)
{
    cria_buffer copy = {0};
    if (buffer->size) cria_buffer_add(&copy, buffer->data, buffer->size);
    return copy;
}

cria_status cria_reply_copy(cria_reply **out, const cria_reply *unfed, void *context,
                            cria_error *err)
{
    cria_reply *reply = *out = cria_alloc(1, sizeof *reply);
    if (!reply) return cria_fail_memory(err);
    *reply = *unfed;
    reply->context = context;
    json_incref(reply->tools);
    reply->undecoded = reply->space = (cria_buffer){0};
    reply->call.name = reply->call.arguments = reply->call.listed = (cria_buffer){0};
    reply->pending = copy_of(&unfed->pending);
    reply->is_token = copy_of(&unfed->is_token);
    if (status_of(reply, err) == CRIA_OK) return CRIA_OK;
    cria_reply_close(reply);
    *out = NULL;
    return CRIA_NO_MEMORY;
}

void cria_reply_close(cria_reply *reply)
{
    if (!reply) return;
    json_decref(reply->tools);
    cria_buffer_free(&reply->undecoded);
    cria_buffer_free(&reply->pending);
    cria_buffer_free(&reply->space);
    cria_buffer_free(&reply->is_token);
    cria_call_free(&reply->call);
    cria_free(reply);
}

static void emit(const cria_reply *reply, cria_reply_part part, const char *data, size_t size)
{
    const char *tool = part == CRIA_REPLY_CALL ? reply->call.name.data : NULL;
    if (!reply->replaying && size > 0)
        reply->sink(reply->context, part, (cria_text){data, size}, tool);
}

/* White space next to a marker is framing, and is not passed on. */
static void add_text(cria_reply *reply, const char *data, size_t size)
{
    const cria_text core = cria_trim_blanks((cria_text){data, size});
    const char *end = data + size, *kept = core.size ? core.data + core.size : data;
    if (core.size > 0) {
        if (reply->blank && reply->marked) {
            data = core.data;
            cria_buffer_truncate(&reply->space, 0);
            if (reply->has_text[reply->part]) cria_buffer_add_byte(&reply->space, '\n');
        }
        reply->blank = false;
        reply->has_text[reply->part] = true;
    }
    const bool marker_may_follow = reply->tools || cria_is_harmony(reply->syntax) ||
                                   reply->part == CRIA_REPLY_REASONING ||
                                   (reply->thoughts && reply->blank);
    if (!marker_may_follow) kept = end;
    if (kept > data) {
        emit(reply, reply->part, reply->space.data, reply->space.size);
        cria_buffer_truncate(&reply->space, 0);
        emit(reply, reply->part, data, (size_t)(kept - data));
    }
    cria_buffer_add(&reply->space, kept, (size_t)(end - kept));
}

/* Passes on a stretch of what is pending. The client is not sent its own text. */
static void pass_pending(cria_reply *reply, size_t begin, size_t end)
{
    const size_t own = CRIA_MIN(reply->given, end);
    if (begin < own) {
        reply->replaying = true;
        add_text(reply, reply->pending.data + begin, own - begin);
        reply->replaying = false;
        cria_buffer_truncate(&reply->space, 0);
        begin = own;
    }
    if (begin < end) add_text(reply, reply->pending.data + begin, end - begin);
}

static void pass_marker(cria_reply *reply, cria_finding marker)
{
    const cria_call *call = &reply->call;
    if (marker.part == CRIA_REPLY_CALL && !cria_call_failed(call))
        emit(reply, CRIA_REPLY_CALL, call->arguments.data, call->arguments.size);
    reply->part = marker.part == CRIA_REPLY_CALL ? CRIA_REPLY_CONTENT : marker.part;
    reply->in_wrapper = marker.in_wrapper;
    reply->blank = reply->marked = true;
    reply->text_closer = NULL;
    reply->quotes = (cria_quotes){0};
    cria_buffer_truncate(&reply->space, 0);
}

/* A grammar constrains only the calls that are written in the usual way. This holds for all. */
static bool is_permitted(cria_reply *reply)
{
    const json_t *function = reply->call.function;
    if (!function) return !reply->only_declared;
    return !cria_tool_is_strict(function) || cria_call_conforms(&reply->call);
}

/* Returns false if more must come before it is known what lies at the cursor. Otherwise moves past
 * that, or past one byte. */
static bool read_next(cria_reply *reply, cria_cursor *in, bool blank, bool complete,
                      cria_finding *found)
{
    const size_t at = in->at;
    cria_reply_place place = {blank, !reply->quotes.line_begun,
                              (uint8_t)reply->quotes.recent == ' ', reply->quotes};
    cria_quotes_read(&place.quotes, in->text.data[at]);
    *found = (cria_finding){0};
    reply->call.function = NULL;
    if (!cria_is_blank(in->text.data[at])) *found = cria_reply_find(reply, in, &place);
    if (in->needs_more && !complete) return false;
    if (found->part == CRIA_REPLY_CALL && !is_permitted(reply))
        *found = (cria_finding){CRIA_FOUND_TEXT, .text_closer = reply->syntax->close};
    if (found->kind == CRIA_FOUND_NOTHING) in->at = at + 1;
    if (found->kind == CRIA_FOUND_TEXT) reply->text_closer = found->text_closer;
    reply->quotes = place.quotes;
    return true;
}

/* After a scan. A name that ends what is pending may yet grow into another. */
static bool is_in_free_call(const cria_reply *reply)
{
    const json_t *function = reply->call.function;
    if (reply->in_free_call && reply->in_wrapper && reply->blank && reply->syntax->between)
        return true;
    return reply->pending.size > 0 && function && !cria_call_is_constrained(&reply->call) &&
           !cria_text_ends_with(cria_buffer_text(&reply->pending), cria_tool_name(function));
}

/* If the reply is `complete`, the end of what is pending is its real end, and nothing is held. */
static void scan(cria_reply *reply, bool complete)
{
    if (status_of(reply, NULL) != CRIA_OK) return;
    const cria_text text = {reply->pending.data, reply->pending.size};
    size_t done = 0, at = 0;
    for (bool blank = reply->blank; at < text.size;) {
        cria_cursor in = {text, at, .tokenizer = reply->tokenizer,
                          .is_token = reply->is_token.data};
        cria_finding found;
        if (!read_next(reply, &in, blank, complete, &found)) break;
        if (found.kind != CRIA_FOUND_STRAY && !cria_is_blank(text.data[at]))
            blank = found.kind == CRIA_FOUND_MARKER;
        if (found.kind >= CRIA_FOUND_STRAY) {
            pass_pending(reply, done, at);
            done = in.at;
        }
        reply->replaying = in.at <= reply->given;
        if (found.kind == CRIA_FOUND_MARKER) pass_marker(reply, found);
        reply->replaying = false;
        at = in.at;
    }
    pass_pending(reply, done, at);
    cria_buffer_remove_front(&reply->pending, at);
    cria_buffer_remove_front(&reply->is_token, at);
    reply->held = reply->pending.size;
    reply->in_free_call = is_in_free_call(reply);
    reply->given -= CRIA_MIN(reply->given, at);
}

/* Moves all but `kept` bytes to what is pending, as valid UTF-8. */
static void decode(cria_reply *reply, size_t kept)
{
    const size_t size = reply->undecoded.size - kept;
    if (size > 0) cria_utf8_add_repaired(&reply->pending, reply->undecoded.data, size);
    cria_buffer_remove_front(&reply->undecoded, size);
    for (size_t i = reply->is_token.size; i < reply->pending.size; i++)
        cria_buffer_add_byte(&reply->is_token, false);
}

static void add_pending(cria_reply *reply, cria_text bytes, bool is_marker)
{
    if (is_marker) decode(reply, 0);
    const size_t begin = reply->is_token.size;
    cria_buffer_add(&reply->undecoded, bytes.data, bytes.size);
    decode(reply, cria_utf8_incomplete_tail(reply->undecoded.data, reply->undecoded.size));
    if (is_marker && begin < reply->is_token.size) reply->is_token.data[begin] = true;
}

cria_status cria_reply_feed(cria_reply *reply, cria_text bytes, bool is_marker, cria_error *err)
{
    if (bytes.size == 0) return CRIA_OK;
    add_pending(reply, bytes, is_marker);
    if (is_marker || reply->held < SHORT_PENDING ||
        reply->pending.size - reply->held >= reply->held / GROWTH)
        scan(reply, false);
    return status_of(reply, err);
}

static bool is_quoting(const cria_reply *reply)
{
    cria_quotes next = reply->quotes;
    cria_quotes_read(&next, '<');
    return reply->part == CRIA_REPLY_CONTENT && cria_quotes_may_hold(&next);
}

bool cria_reply_is_constrained(const cria_reply *reply)
{
    return reply->constraint != CRIA_CONSTRAIN_CALLS ||
           !(cria_reply_is_reasoning(reply) || is_quoting(reply) || reply->in_free_call);
}

cria_status cria_reply_resume(cria_reply *reply, cria_text prompt, cria_text *constrained,
                              cria_error *err)
{
    *constrained = (cria_text){prompt.data + prompt.size - reply->begun, reply->begun};
    for (cria_text rest = *constrained, before; rest.size > 0;) {
        const int32_t marker = cria_marker_next(reply->tokenizer, &rest, &before);
        add_pending(reply, before, false);
        if (marker >= 0) add_pending(reply, cria_tokenizer_piece(reply->tokenizer, marker), true);
    }
    reply->given = reply->pending.size;
    scan(reply, false);
    if (reply->constraint != CRIA_CONSTRAIN_ALL)
        *constrained = (cria_text){reply->pending.data,
                                   cria_reply_is_constrained(reply) ? reply->pending.size : 0};
    return status_of(reply, err);
}

cria_status cria_reply_finish(cria_reply *reply, bool complete, cria_error *err)
{
    scan(reply, false);
    /* A lone "<" is more likely text than a marker, and so is what follows a backtick. */
    const bool is_text = !complete && (reply->pending.size <= 1 || is_quoting(reply));
    if (complete || is_text) {
        decode(reply, 0);
        if (complete) scan(reply, true);
        else pass_pending(reply, 0, reply->pending.size);
        if (reply->part == CRIA_REPLY_CONTENT && !(reply->blank && reply->marked))
            emit(reply, reply->part, reply->space.data, reply->space.size);
    }
    cria_buffer_truncate(&reply->undecoded, 0);
    cria_buffer_truncate(&reply->pending, 0);
    cria_buffer_truncate(&reply->is_token, 0);
    cria_buffer_truncate(&reply->space, 0);
    return status_of(reply, err);
}

bool cria_reply_finds_calls(const cria_reply *reply)
{
    return json_array_size(reply->tools) > 0;
}

bool cria_reply_is_reasoning(const cria_reply *reply)
{
    return reply->part == CRIA_REPLY_REASONING && reply->pending.size == 0;
}

const char *cria_reply_reasoning_end(const cria_reply *reply)
{
    if (!cria_is_harmony(reply->syntax))
        return reply->thoughts ? reply->thoughts->forced_close : "";
    return reply->tools ? CRIA_HARMONY_NEXT : CRIA_HARMONY_NEXT CRIA_HARMONY_FINAL;
}
