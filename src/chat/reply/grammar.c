/* Grammars for a whole reply, which leave its reasoning free. */
#include "chat/reply/state.h"

#define SPACE "[ \\n]{0,4}"
#define SENTENCE_GOES_ON "\" \" [a-z] | [.,:;)]" /* After an opener that is only mentioned. */

static void add_reasoning(const cria_reply *reply, cria_rules *rules)
{
    cria_rules_add(rules, "\"\"");
    if (reply->start == CRIA_STARTS_ANSWERING) return;
    const bool harmony = cria_is_harmony(reply->syntax),
               optional = reply->start == CRIA_STARTS_FREE;
    cria_rules_add(rules, "(");
    if (optional)
        cria_rules_literal(rules, "%s", harmony ? CRIA_HARMONY_ANALYSIS : reply->thoughts->open);
    cria_rules_until(rules, harmony ? "<|end|>" : reply->thoughts->close);
    if (harmony) cria_rules_literal(rules, "<|start|>assistant");
    else cria_rules_add(rules, SPACE);
    cria_rules_add(rules, optional ? ")?" : ")");
}

cria_status cria_reply_preamble_grammar(const cria_reply *reply, cria_buffer *out, cria_error *err)
{
    cria_rules rules = {out, err, reply->tokenizer};
    cria_rules_begin(&rules, "root");
    add_reasoning(reply, &rules);
    if (cria_is_harmony(reply->syntax) && reply->start != CRIA_STARTS_ANSWERING)
        cria_rules_literal(&rules, CRIA_HARMONY_FINAL);
    cria_rules_end(&rules);
    return rules.status;
}

cria_status cria_reply_restrict(cria_reply *reply, const json_t *names, cria_error *err)
{
    if (!reply->syntax) return CRIA_OK;
    json_t *kept = json_array(), *declared = json_object();
    bool ok = kept && declared;
    for (size_t i = 0; ok && i < json_array_size(reply->tools); i++) {
        json_t *tool = json_array_get(reply->tools, i);
        const char *name = cria_tool_name(cria_tool_function(tool));
        ok = !name || json_object_get(declared, name) || json_object_set(declared, name, tool) == 0;
    }
    cria_status status = ok ? CRIA_OK : cria_fail_memory(err);
    for (size_t i = 0; status == CRIA_OK && i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        json_t *tool = json_object_get(declared, name);
        if (!tool)
            status =
                cria_fail(err, CRIA_BAD_INPUT,
                          "`tool_choice` names \"%.64s\", which is not among the `tools`", name);
        else if (json_array_append(kept, tool) != 0) status = cria_fail_memory(err);
    }
    json_decref(declared);
    json_decref(reply->tools);
    reply->call.tools = reply->tools = kept;
    reply->only_declared = true;
    return status;
}

bool cria_reply_needs_call_grammar(const cria_reply *reply)
{
    for (size_t i = 0; i < json_array_size(reply->tools); i++)
        if (reply->only_declared ||
            cria_tool_is_strict(cria_tool_function(json_array_get(reply->tools, i))))
            return true;
    return false;
}

void cria_reply_constrain(cria_reply *reply, cria_reply_constraint constraint)
{
    reply->constraint = constraint;
    reply->call.all_constrained = constraint == CRIA_CONSTRAIN_ALL || reply->only_declared;
}

/* The rule `call`: one call of any of the tools. Returns false if there are none. */
static bool define_call(const cria_reply *reply, cria_rules *rules)
{
    cria_rules_begin(rules, "call");
    const char *before = "(";
    for (size_t i = 0; i < json_array_size(reply->tools) && rules->status == CRIA_OK; i++) {
        const json_t *function = cria_tool_function(json_array_get(reply->tools, i));
        if (!cria_tool_name(function)) continue;
        cria_rules_add(rules, before);
        cria_rules_check_name(rules, cria_tool_name(function), reply->syntax->name_ends);
        reply->syntax->write_rule(rules, function);
        if (rules->status == CRIA_BAD_INPUT)
            cria_error_prefix(rules->err, "the %stool \"%.64s\": ",
                              cria_tool_is_strict(function) ? "strict " : "",
                              cria_tool_name(function));
        before = ") | (";
    }
    cria_rules_add(rules, ")");
    cria_rules_end(rules);
    return *before != '(';
}

static void add_after_opener(const cria_call_syntax *syntax, bool parallel, cria_rules *rules)
{
    cria_rules_printf(rules, "%s call", syntax->before ? syntax->before : "");
    if (parallel && syntax->between) cria_rules_printf(rules, "(%s call)*", syntax->between);
    if (syntax->after) cria_rules_add(rules, syntax->after);
    if (!syntax->alone) cria_rules_literal(rules, "%s", syntax->close);
}

static void add_forced(const cria_reply *reply, bool parallel, cria_rules *rules)
{
    const cria_call_syntax *syntax = reply->syntax;
    add_reasoning(reply, rules);
    if (syntax->alone) {
        cria_rules_add(rules, "call");
        return;
    }
    cria_rules_add(rules, reply->start != CRIA_STARTS_REASONING ? "\"\\n\"{0,2} (" : "(");
    cria_rules_literal(rules, "%s", syntax->open);
    add_after_opener(syntax, parallel, rules);
    cria_rules_add(rules, parallel && !syntax->between ? CRIA_LINE_END ")+" : ")");
}

static void add_alternative(cria_rules *rules, const char *marker)
{
    if (!marker || !cria_names_marker(rules->tokenizer, cria_text_of(marker))) return;
    cria_rules_add(rules, "|");
    cria_rules_literal(rules, "%s", marker);
}

/* Any text, until a cut says that a call has begun. */
static void add_free_text(const cria_reply *reply, bool parallel, cria_rules *rules)
{
    const cria_call_syntax *syntax = reply->syntax;
    if (syntax->bare == CRIA_BARE_AT_START) cria_rules_add(rules, "(" SPACE " call)*");
    cria_rules_add(rules, "(~ |");
    if (cria_is_harmony(reply->syntax)) {
        cria_rules_add(rules, "call");
        add_alternative(rules, "<|message|>");
        for (const char *const *boundary = cria_harmony_boundaries; *boundary; boundary++)
            add_alternative(rules, *boundary);
    } else {
        cria_rules_literal(rules, "%s", syntax->open);
        cria_rules_add(rules, "^ (" SENTENCE_GOES_ON "|");
        add_after_opener(syntax, parallel, rules);
        cria_rules_add(rules, ")");
        add_alternative(rules, syntax->close);
        add_alternative(rules, reply->thoughts ? reply->thoughts->open : NULL);
        add_alternative(rules, reply->thoughts ? reply->thoughts->close : NULL);
    }
    cria_rules_add(rules, ")*");
}

cria_status cria_reply_call_grammar(const cria_reply *reply, bool parallel, cria_buffer *out,
                                    cria_error *err)
{
    if (!reply->syntax)
        return cria_fail(
            err, CRIA_BAD_INPUT,
            "a call cannot be forced, because the chat template shows no known syntax for calls; "
            "use tool_choice \"auto\", or a template with tools (--chat-template-file)");
    cria_rules rules = {out, err, reply->tokenizer};
    if (!define_call(reply, &rules) && rules.status == CRIA_OK)
        return cria_fail(err, CRIA_BAD_INPUT,
                         "`tool_choice` asks for a call, but there are no `tools`");
    cria_rules_begin(&rules, "root");
    if (reply->constraint == CRIA_CONSTRAIN_CALLS) add_free_text(reply, parallel, &rules);
    else add_forced(reply, parallel, &rules);
    cria_rules_end(&rules);
    return rules.status;
}
