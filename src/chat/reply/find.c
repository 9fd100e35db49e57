/* Decides whether a marker or a call begins at a place in a reply, or only seems to. */
#include <string.h>

#include "chat/reply/state.h"

enum { MAX_OPENERS = 4 }; /* In a row, before one call. */

static const cria_finding nothing = {CRIA_FOUND_NOTHING}, text = {CRIA_FOUND_TEXT},
                          stray = {CRIA_FOUND_STRAY},
                          content = {CRIA_FOUND_MARKER, CRIA_REPLY_CONTENT},
                          reasoning = {CRIA_FOUND_MARKER, CRIA_REPLY_REASONING},
                          call = {CRIA_FOUND_MARKER, CRIA_REPLY_CALL, true};

/* An opener that is only text. */
static cria_finding unopened(const char *closer)
{
    return (cria_finding){CRIA_FOUND_TEXT, .text_closer = closer};
}

static bool has_token(const cria_reply *reply, const char *marker)
{
    return cria_names_marker(reply->tokenizer, cria_text_of(marker));
}

static bool ends_here(cria_cursor *in)
{
    const size_t begin = in->at;
    cria_cursor_skip_space(in);
    const bool ends = cria_cursor_at_end(in);
    in->at = begin;
    return ends;
}

static bool may_be_bare(const cria_reply *reply, const cria_reply_place *place)
{
    const cria_call_syntax *syntax = reply->syntax;
    if (reply->constraint == CRIA_CONSTRAIN_ALL) return syntax->alone;
    if (reply->text_closer == syntax->close)
        return false; /* It is inside a wrapper that was text. */
    return syntax->bare == CRIA_BARE_ANYWHERE ||
           (syntax->bare == CRIA_BARE_AT_START && place->blank);
}

/* Reads a call, or the end of one or of its wrapper. */
static cria_finding read_call(cria_reply *reply, cria_cursor *in, bool in_wrapper, bool or_bare)
{
    const cria_call_syntax *syntax = reply->syntax;
    if (in_wrapper && cria_cursor_take(in, syntax->close)) return content;
    if (in_wrapper && cria_cursor_take(in, syntax->end))
        return (cria_finding){CRIA_FOUND_MARKER, CRIA_REPLY_CONTENT, true};
    for (int i = 0; i < MAX_OPENERS && cria_cursor_take(in, syntax->open); i++) {
        cria_cursor_skip_space(in);
        in_wrapper = true;
    }
    reply->call.bare = !in_wrapper;
    in->ending = in_wrapper ? syntax->close : NULL;
    in->next = syntax->open;
    in->repaired = false;
    if (!(in_wrapper || or_bare) || !syntax->read(in, &reply->call)) return nothing;
    if (in_wrapper && !in->repaired) return call;
    /* It may lack its opener or its closers, but not both. */
    return (in_wrapper || !in->repaired) && cria_call_is_complete(&reply->call) ? call : nothing;
}

/* After a call, moves past any further calls of declared tools. */
static void skip_calls(cria_reply *reply, cria_cursor *in)
{
    size_t end = in->at;
    for (cria_finding last = call; last.kind && reply->call.function;) {
        end = in->at;
        cria_cursor_skip_space(in);
        last = read_call(reply, in, last.in_wrapper, false);
    }
    in->at = end;
}

/* A call without its opener is meant if its closer follows, or if it stands alone at the end. */
static cria_finding find_call(cria_reply *reply, cria_cursor *in, const cria_reply_place *place)
{
    const size_t begin = in->at;
    const cria_finding found =
        read_call(reply, in, reply->in_wrapper && place->blank, may_be_bare(reply, place));
    if (found.part != CRIA_REPLY_CALL || !reply->call.bare ||
        cria_cursor_awaits(in, reply->syntax->close))
        return found;
    if (!place->begins_line) return text;
    skip_calls(reply, in);
    if (!ends_here(in)) return text;
    in->at = begin;
    return read_call(reply, in, false, true);
}

/* Calls made while reasoning count only if the reply ends with them; others are drafts. */
static cria_finding find_last_calls(cria_reply *reply, cria_cursor *in,
                                    const cria_reply_place *place)
{
    const bool or_bare = place->begins_line && may_be_bare(reply, place);
    cria_cursor calls = *in, end = *in;
    if (!read_call(reply, &calls, false, or_bare).kind && !calls.needs_more) return nothing;

    /* No call reaches past the end of the reasoning. */
    const bool closed = cria_cursor_seek(&end, reply->thoughts->close);
    calls = *in;
    calls.text.size = end.at;
    const bool found = read_call(reply, &calls, false, or_bare).kind && reply->call.function;
    if (found) skip_calls(reply, &calls);
    in->needs_more |= !closed && calls.needs_more;
    if (!found) return nothing;
    const size_t begin = in->at;
    in->at = calls.at;
    cria_cursor_expect(in, reply->thoughts->close);
    const bool meant = ends_here(in);
    in->at = meant ? begin : calls.at;
    return meant ? content : text;
}

/* Models forget to end a quotation before they make their calls. Whether one may begin here: an
 * example is the first thing in its quotation, or is set off by a space, or follows another. */
static bool may_leave_quotation(const cria_reply *reply, cria_cursor *in, cria_reply_place *place)
{
    cria_quotes *quotes = &place->quotes;
    if (!reply->tools || !cria_quotes_may_hold(quotes) || quotes->shows_call ||
        !cria_cursor_sees(in, reply->syntax->open))
        return false;
    quotes->shows_call = true;
    return !cria_quotes_hold(quotes) || (quotes->has_words && quotes->code != CRIA_CODE_OPENING &&
                                         (place->begins_line || !place->follows_space));
}

static cria_finding find_in_reasoning(cria_reply *reply, cria_cursor *in, cria_reply_place *place)
{
    if (cria_cursor_take(in, reply->thoughts->close)) return content;
    if (place->blank && cria_cursor_take(in, reply->thoughts->open)) return reasoning;
    if (!reply->tools || reply->constraint == CRIA_CONSTRAIN_ALL) return nothing;
    if (cria_quotes_hold(&place->quotes) && !may_leave_quotation(reply, in, place)) return nothing;
    return find_last_calls(reply, in, place);
}

/* After a closer that closes nothing. Mere spelling is a marker only at the edge of the text. */
static cria_finding classify_closer(cria_reply *reply, cria_cursor *in,
                                    const cria_reply_place *place, const char *closer)
{
    if (closer == reply->text_closer) return text;
    if (place->blank) return content;
    if (has_token(reply, closer)) return stray;
    const bool at_edge = cria_cursor_awaits(in, closer) ||
                         (reply->tools && cria_cursor_awaits(in, reply->syntax->open)) ||
                         (!place->follows_space && ends_here(in));
    return at_edge ? stray : text;
}

/* After an opener that no call follows. A broken call stays text, markers and all. */
static cria_finding classify_call_opener(cria_reply *reply, cria_cursor *in)
{
    const cria_call_syntax *syntax = reply->syntax;
    if (has_token(reply, syntax->open) && (cria_cursor_awaits(in, syntax->close) || ends_here(in)))
        return stray;
    return unopened(syntax->close);
}

/* In the middle of content, only the token resumes reasoning, and only as models write it then. */
static cria_finding classify_reasoning_opener(cria_reply *reply, cria_cursor *in,
                                              const cria_reply_place *place)
{
    const cria_reasoning_syntax *thoughts = reply->thoughts;
    if (place->blank || (has_token(reply, thoughts->open) &&
                         (cria_cursor_sees(in, "\n") || cria_cursor_sees(in, thoughts->close))))
        return reasoning;
    return unopened(thoughts->close);
}

static cria_finding find_in_content(cria_reply *reply, cria_cursor *in,
                                    const cria_reply_place *place)
{
    const cria_reasoning_syntax *thoughts = reply->thoughts;
    const cria_call_syntax *syntax = reply->tools ? reply->syntax : NULL;
    if (thoughts && cria_cursor_take(in, thoughts->open))
        return classify_reasoning_opener(reply, in, place);
    const size_t begin = in->at;
    const cria_finding found = syntax ? find_call(reply, in, place) : nothing;
    if (found.kind || reply->constraint == CRIA_CONSTRAIN_ALL) return found;
    in->at = begin;
    if (thoughts && cria_cursor_take(in, thoughts->close))
        return classify_closer(reply, in, place, thoughts->close);
    if (!syntax) return nothing;
    if (cria_cursor_take(in, syntax->open)) return classify_call_opener(reply, in);
    if (cria_cursor_take_spelt(in, syntax->open)) return unopened(syntax->close);
    if (!syntax->alone && cria_cursor_take(in, syntax->close))
        return classify_closer(reply, in, place, syntax->close);
    return nothing;
}

static cria_finding find_header(cria_reply *reply, cria_cursor *in, const cria_reply_place *place)
{
    const bool in_header = reply->start == CRIA_STARTS_FREE && place->blank && !reply->marked;
    if (!in_header && (place->blank || in->is_token[in->at]) && cria_cursor_take(in, "<|message|>"))
        return stray;
    cria_finding found = content;
    return cria_harmony_read(in, in_header, &reply->call, &found.part) ? found : nothing;
}

/* Whether open backticks are matched later: a fence anywhere, and fewer within the paragraph. */
static bool quotation_ends(cria_cursor *in, const cria_quotes *quotes)
{
    const size_t begin = in->at;
    const bool fence = quotes->opener.size >= strlen("```");
    while (!cria_cursor_at_end(in) && !cria_cursor_sees(in, fence ? "```" : "`") &&
           (fence || !cria_cursor_sees(in, "\n\n")))
        in->at++;
    const bool found = cria_cursor_sees(in, "`");
    in->at = begin;
    return found;
}

/* Whether the reply ends with calls that begin here, and closes no fence among them. */
static bool ends_with_calls(cria_reply *reply, cria_cursor *in)
{
    cria_cursor calls = *in;
    const bool found = read_call(reply, &calls, false, false).part == CRIA_REPLY_CALL;
    if (found) skip_calls(reply, &calls);
    const bool ends = found && ends_here(&calls);
    in->needs_more |= calls.needs_more;
    size_t fences = 0;
    for (calls.at = in->at; ends && cria_cursor_take_until(&calls, "\n```", &(cria_text){0});)
        fences++;
    return ends && fences % 2 == 0;
}

cria_finding cria_reply_find(cria_reply *reply, cria_cursor *in, cria_reply_place *place)
{
    const bool harmony = cria_is_harmony(reply->syntax),
               thinking = reply->part == CRIA_REPLY_REASONING;
    if (thinking && !harmony) return find_in_reasoning(reply, in, place);
    if (!thinking && reply->constraint == CRIA_CONSTRAIN_ALL && !place->blank) return nothing;
    /* A message ends even if it leaves a fence open. */
    if (harmony && (thinking || in->is_token[in->at]) && cria_cursor_sees(in, "<|end|>"))
        return find_header(reply, in, place);
    if (may_leave_quotation(reply, in, place) && ends_with_calls(reply, in))
        place->quotes = (cria_quotes){0};
    if (cria_quotes_hold(&place->quotes)) return nothing;

    const cria_finding found =
        harmony ? find_header(reply, in, place) : find_in_content(reply, in, place);
    if (found.part == CRIA_REPLY_CALL && place->quotes.quote_mark)
        return unopened(reply->syntax->close);
    if (found.kind <= CRIA_FOUND_TEXT || place->quotes.code != CRIA_CODE_UNMATCHED) return found;
    place->quotes.code = quotation_ends(in, &place->quotes) ? CRIA_CODE_SPAN : CRIA_CODE_NONE;
    return place->quotes.code ? text : found;
}
