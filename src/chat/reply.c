/* Passes text through until a marker or call might begin, and holds it from there until that is
 * settled. What turns out to be neither is text, so no output is ever refused. */
#include <string.h>

#include "base/memory.h"
#include "base/utf8.h"
#include "chat/reply_state.h"

/* Beyond this, what is pending is a long call, and is read again only when it may have ended. */
enum { SHORT_PENDING = 256 };

static bool ends_with(cria_text text, const char *string)
{
    const size_t size = strlen(string);
    return text.size >= size && memcmp(text.data + text.size - size, string, size) == 0;
}

static void prime(cria_reply *reply, cria_text prompt)
{
    prompt = cria_trim_blanks(prompt);
    if (cria_reply_is_harmony(reply)) {
        if (ends_with(prompt, CRIA_HARMONY_ANALYSIS)) reply->start = CRIA_STARTS_REASONING;
        else if (!ends_with(prompt, "<|start|>assistant")) reply->start = CRIA_STARTS_ANSWERING;
    } else if (reply->thoughts && ends_with(prompt, reply->thoughts->open)) {
        reply->start = CRIA_STARTS_REASONING;
    } else if (!reply->thoughts || ends_with(prompt, reply->thoughts->close)) {
        reply->start = CRIA_STARTS_ANSWERING;
    }
    reply->marked = reply->start == CRIA_STARTS_REASONING;
    reply->part = reply->marked ? CRIA_REPLY_REASONING : CRIA_REPLY_CONTENT;
    reply->blank = true;
}

cria_status cria_reply_open(cria_reply **out, const cria_reply_options *options, cria_error *err)
{
    cria_reply *reply = *out = cria_alloc(1, sizeof *reply);
    if (!reply) return cria_fail_memory(err);
    reply->sink = options->sink;
    reply->context = options->context;
    const bool with_tools = json_array_size(options->tools) > 0;
    if (options->chat) {
        const cria_reply_syntax syntax = cria_template_syntax(options->chat, with_tools);
        reply->syntax = syntax.calls;
        reply->thoughts = syntax.thoughts;
    }
    prime(reply, options->prompt);
    if (!with_tools || !reply->syntax) return CRIA_OK;
    reply->call.tools = reply->tools = json_deep_copy(options->tools);
    if (reply->tools) return CRIA_OK;
    cria_reply_close(reply);
    *out = NULL;
    return cria_fail_memory(err);
}

cria_status cria_reply_copy(cria_reply **out, const cria_reply *unfed, void *context,
                            cria_error *err)
{
    cria_reply *reply = *out = cria_alloc(1, sizeof *reply);
    if (!reply) return cria_fail_memory(err);
    *reply = *unfed;
    reply->context = context;
    json_incref(reply->tools);
    return CRIA_OK;
}

void cria_reply_close(cria_reply *reply)
{
    if (!reply) return;
    json_decref(reply->tools);
    cria_buffer_free(&reply->undecoded);
    cria_buffer_free(&reply->pending);
    cria_buffer_free(&reply->space);
    cria_buffer_free(&reply->call.name);
    cria_buffer_free(&reply->call.arguments);
    cria_free(reply);
}

static void emit(const cria_reply *reply, cria_reply_part part, const char *data, size_t size)
{
    if (size > 0 || part == CRIA_REPLY_CALL_END)
        reply->sink(reply->context, part, (cria_text){data, size});
}

/* White space next to a marker is framing, and is not passed on. */
static void say(cria_reply *reply, const char *data, size_t size)
{
    const cria_text core = cria_trim_blanks((cria_text){data, size});
    const char *end = data + size, *kept = core.size ? core.data + core.size : data;
    if (core.size > 0) {
        if (reply->blank && reply->marked) {
            data = core.data;
            cria_buffer_truncate(&reply->space, 0);
            if (reply->said[reply->part]) cria_buffer_add_byte(&reply->space, '\n');
        }
        reply->blank = false;
        reply->said[reply->part] = true;
    }
    const bool marker_may_follow = reply->tools || cria_reply_is_harmony(reply) ||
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

/* What was found at the cursor. */
typedef struct finding {
    bool found;
    cria_reply_part part; /* What follows it; or CRIA_REPLY_CALL, which content follows. */
    bool in_wrapper;
} finding;

/* Reads a call, or the end of a wrapper that is open. */
static finding find_call(cria_reply *reply, cria_cursor *in, bool blank, bool in_wrapper)
{
    const cria_call_syntax *syntax = reply->syntax;
    in_wrapper &= blank;
    if (in_wrapper && cria_cursor_take(in, syntax->close))
        return (finding){true, CRIA_REPLY_CONTENT, false};
    if (cria_cursor_take(in, syntax->open)) {
        cria_cursor_skip_space(in);
        in_wrapper = true;
    }
    const bool may_be_bare =
        syntax->bare == CRIA_BARE_ANYWHERE || (syntax->bare == CRIA_BARE_AT_START && blank);
    const bool found = (in_wrapper || may_be_bare) && syntax->read(in, &reply->call) &&
                       (in_wrapper || cria_call_is_sound(&reply->call));
    return (finding){found, CRIA_REPLY_CALL, true};
}

/* Calls made while reasoning count only if the reply ends with them; others are drafts. */
static bool ends_with_calls(cria_reply *reply, cria_cursor *in)
{
    const size_t begin = in->at;
    finding last = {0};
    do {
        if (last.found && cria_cursor_take(in, reply->thoughts->close)) last.in_wrapper = false;
        else last = find_call(reply, in, last.found, last.in_wrapper);
        if (!last.found || !reply->call.function) return false;
        cria_cursor_skip_space(in);
    } while (!cria_cursor_at_end(in));
    in->at = begin;
    return true;
}

/* Changes nothing but the cursor and reply->call, since a starved reading is thrown away. */
static finding find_marker(cria_reply *reply, cria_cursor *in, bool blank)
{
    finding result = {.part = CRIA_REPLY_CONTENT};
    if (cria_reply_is_harmony(reply)) {
        const bool in_header = reply->start == CRIA_STARTS_FREE && blank && !reply->marked;
        result.found = cria_harmony_read(in, in_header, &reply->call, &result.part);
    } else if (reply->part == CRIA_REPLY_REASONING) {
        result.found = cria_cursor_take(in, reply->thoughts->close) ||
                       (reply->tools && ends_with_calls(reply, in));
    } else if (reply->thoughts && blank && cria_cursor_take(in, reply->thoughts->open)) {
        result = (finding){true, CRIA_REPLY_REASONING, false};
    } else if (reply->thoughts && blank && reply->called &&
               cria_cursor_take(in, reply->thoughts->close)) {
        result.found = true;
    } else if (reply->tools) {
        result = find_call(reply, in, blank, reply->in_wrapper);
    }
    return result;
}

static void pass_marker(cria_reply *reply, finding marker)
{
    const cria_call *call = &reply->call;
    if (marker.part == CRIA_REPLY_CALL && !call->name.failed && !call->arguments.failed) {
        emit(reply, CRIA_REPLY_CALL, call->name.data, call->name.size);
        emit(reply, CRIA_REPLY_ARGUMENTS, call->arguments.data, call->arguments.size);
        emit(reply, CRIA_REPLY_CALL_END, "", 0);
        reply->called = true;
    }
    reply->part = marker.part == CRIA_REPLY_CALL ? CRIA_REPLY_CONTENT : marker.part;
    reply->in_wrapper = marker.in_wrapper;
    reply->blank = reply->marked = true;
    cria_buffer_truncate(&reply->space, 0);
}

static void remove_front(cria_buffer *buffer, size_t size)
{
    if (size == 0) return;
    memmove(buffer->data, buffer->data + size, buffer->size - size);
    cria_buffer_truncate(buffer, buffer->size - size);
}

/* If the reply is `complete`, the end of what is pending is its real end, and nothing is held. */
static void scan(cria_reply *reply, bool complete)
{
    const cria_text text = {reply->pending.data, reply->pending.size};
    size_t done = 0, at = 0;
    for (bool blank = reply->blank; at < text.size;) {
        if (cria_is_blank(text.data[at])) {
            at++;
            continue;
        }
        cria_cursor in = {.text = text, .at = at};
        const finding marker = find_marker(reply, &in, blank);
        if (in.starved && !complete) break;
        blank = marker.found;
        if (marker.found) {
            say(reply, text.data + done, at - done);
            pass_marker(reply, marker);
            done = at = in.at;
        } else {
            at++;
        }
    }
    if (at > done) say(reply, text.data + done, at - done);
    remove_front(&reply->pending, at);
}

static cria_status status_of(const cria_reply *reply, cria_error *err)
{
    const bool failed = reply->undecoded.failed || reply->pending.failed || reply->space.failed ||
                        reply->call.name.failed || reply->call.arguments.failed;
    return failed ? cria_fail_memory(err) : CRIA_OK;
}

/* Moves all but `kept` bytes to what is pending, as valid UTF-8. */
static void decode(cria_reply *reply, size_t kept)
{
    const size_t size = reply->undecoded.size - kept;
    if (size > 0) cria_utf8_add_repaired(&reply->pending, reply->undecoded.data, size);
    remove_front(&reply->undecoded, size);
}

cria_status cria_reply_feed(cria_reply *reply, cria_text bytes, cria_error *err)
{
    if (bytes.size == 0) return CRIA_OK;
    const bool worth_reading = reply->pending.size < SHORT_PENDING ||
                               memchr(bytes.data, '>', bytes.size) ||
                               memchr(bytes.data, '}', bytes.size);
    cria_buffer_add(&reply->undecoded, bytes.data, bytes.size);
    decode(reply, cria_utf8_incomplete_tail(reply->undecoded.data, reply->undecoded.size));
    if (worth_reading) scan(reply, false);
    return status_of(reply, err);
}

cria_status cria_reply_finish(cria_reply *reply, bool complete, cria_error *err)
{
    scan(reply, false);
    if (complete || reply->pending.size <= 1) { /* A lone "<" is more likely text than a marker. */
        decode(reply, 0);
        scan(reply, true);
        if (reply->part == CRIA_REPLY_CONTENT && !(reply->blank && reply->marked))
            emit(reply, reply->part, reply->space.data, reply->space.size);
    }
    cria_buffer_truncate(&reply->undecoded, 0);
    cria_buffer_truncate(&reply->pending, 0);
    cria_buffer_truncate(&reply->space, 0);
    return status_of(reply, err);
}

bool cria_reply_finds_calls(const cria_reply *reply)
{
    return reply->tools != NULL;
}

bool cria_reply_is_reasoning(const cria_reply *reply)
{
    return reply->part == CRIA_REPLY_REASONING && reply->pending.size == 0;
}

const char *cria_reply_reasoning_end(const cria_reply *reply)
{
    if (!cria_reply_is_harmony(reply)) return reply->thoughts ? reply->thoughts->forced_close : "";
    return reply->tools ? CRIA_HARMONY_NEXT : CRIA_HARMONY_NEXT CRIA_HARMONY_FINAL;
}
