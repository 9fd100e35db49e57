/* gpt-oss. The recipient may also come before the channel:
 *
 *     <|channel|>analysis<|message|>REASONING<|end|>
 *     <|start|>assistant<|channel|>commentary to=functions.NAME <|constrain|>json<|message|>{...}
 *     <|start|>assistant<|channel|>final<|message|>ANSWER
 *
 * The model often garbles a header, so its parts are taken in any order and the rest is skipped. */
#include "chat/syntax/syntax.h"

enum { MAX_SKIPPED = 64 };
#define NAME_ENDS " <{"

const char *const cria_harmony_boundaries[] = {
    "<|end|>", "<|call|>", "<|return|>", "<|start|>", "<|channel|>", "<|constrain|>", NULL};

static bool take_boundary(cria_cursor *in)
{
    for (const char *const *boundary = cria_harmony_boundaries; *boundary; boundary++)
        if (cria_cursor_take(in, *boundary)) return true;
    return false;
}

/* Whether the header goes on. If it does not, the model forgot <|message|>. */
static bool message_is_near(cria_cursor *in)
{
    cria_cursor ahead = *in;
    bool near = false;
    for (; !near && ahead.at < in->at + MAX_SKIPPED && !cria_cursor_at_end(&ahead); ahead.at++) {
        if (cria_cursor_sees(&ahead, "{") || cria_cursor_sees(&ahead, "<|end|>")) break;
        near = cria_cursor_sees(&ahead, "<|message|>");
    }
    in->needs_more = ahead.needs_more;
    return near;
}

/* Returns the recipient. */
static cria_text read_header(cria_cursor *in, cria_reply_part *part)
{
    cria_text recipient = {"", 0};
    *part = CRIA_REPLY_CONTENT;
    while (!cria_cursor_expect(in, "<|message|>")) {
        if (take_boundary(in) || cria_cursor_take(in, "assistant") || cria_cursor_take(in, "json"))
            continue;
        if (cria_cursor_take(in, "to=")) recipient = cria_cursor_take_word(in, NAME_ENDS);
        else if (cria_cursor_take(in, "analysis")) *part = CRIA_REPLY_REASONING;
        else if (cria_cursor_take(in, "commentary") || cria_cursor_take(in, "final"))
            *part = CRIA_REPLY_CONTENT;
        else if (cria_cursor_sees(in, "functions."))
            recipient = cria_cursor_take_word(in, NAME_ENDS);
        else if (message_is_near(in)) in->at++;
        else break;
    }
    return recipient;
}

static bool read_call(cria_cursor *in, cria_text recipient, cria_call *call)
{
    cria_cursor name = {.text = recipient};
    const bool is_function = cria_cursor_take(&name, "functions.");
    if (!call->tools || !cria_call_begin(call, cria_cursor_take_word(&name, "")) ||
        !(is_function || call->function))
        return false;
    cria_cursor_skip_space(in);
    if (cria_cursor_at_end(in) || cria_cursor_sees(in, "<|")) return cria_call_end(call);
    in->ending = "<|";
    return cria_loose_object(in, &call->arguments) &&
           (!in->repaired || cria_call_is_complete(call));
}

bool cria_harmony_read(cria_cursor *in, bool in_header, cria_call *call, cria_reply_part *part)
{
    if (!take_boundary(in) &&
        !(in_header && (cria_cursor_sees(in, "to=") || cria_cursor_sees(in, "<|message|>"))))
        return false;
    const cria_text recipient = read_header(in, part);
    const size_t body = in->at;
    if (read_call(in, recipient, call)) *part = CRIA_REPLY_CALL;
    else in->at = body;
    return true;
}

static void write_rule(cria_rules *rules, const json_t *function)
{
    const char *name = cria_tool_name(function);
    cria_rules_add(rules, "(");
    cria_rules_literal(rules, "<|channel|>commentary to=functions.");
    cria_rules_add(rules, "^");
    cria_rules_literal(rules, "%s", name);
    cria_rules_add(rules, "|");
    cria_rules_literal(rules, " to=functions.%s<|channel|>commentary", name);
    cria_rules_add(rules, ") (\" \" (");
    cria_rules_literal(rules, "<|constrain|>");
    cria_rules_add(rules, ")? \"json\")?");
    cria_rules_literal(rules, "<|message|>");
    cria_rules_add(rules, "^");
    cria_rules_arguments(rules, function, NULL);
}

const cria_call_syntax cria_harmony_syntax = {
    .signature = {"<|channel|>", "<|message|>"},
    .name_ends = NAME_ENDS,
    .alone = true,
    .write_rule = write_rule,
};
