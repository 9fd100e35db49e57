/* Grammars for a whole reply, which leave its reasoning free. */
#include "chat/reply_state.h"

#define SPACE "[ \\n]{0,4}"

static void add_reasoning(const cria_reply *reply, cria_rules *rules)
{
    cria_rules_add(rules, "\"\"");
    if (reply->start == CRIA_STARTS_ANSWERING) return;
    const bool harmony = cria_reply_is_harmony(reply), optional = reply->start == CRIA_STARTS_FREE;
    cria_rules_add(rules, "(");
    if (optional)
        cria_rules_literal(rules, "%s", harmony ? CRIA_HARMONY_ANALYSIS : reply->thoughts->open);
    cria_rules_until(rules, harmony ? "<|end|>" : reply->thoughts->close);
    cria_rules_add(rules, harmony ? "\"<|start|>assistant\"" : SPACE);
    cria_rules_add(rules, optional ? ")?" : ")");
}

cria_status cria_reply_preamble_grammar(const cria_reply *reply, cria_buffer *out, cria_error *err)
{
    cria_rules rules = {out, "reasoning", err};
    cria_rules_begin(&rules, "root");
    add_reasoning(reply, &rules);
    if (cria_reply_is_harmony(reply) && reply->start != CRIA_STARTS_ANSWERING)
        cria_rules_literal(&rules, CRIA_HARMONY_FINAL);
    cria_rules_end(&rules);
    return rules.status;
}

/* The rule `call`: one call of any of the tools, or of `only`. */
static void define_call(const cria_reply *reply, const json_t *only, cria_rules *rules)
{
    cria_rules_begin(rules, "call");
    const char *before = "(";
    for (size_t i = 0; i < json_array_size(reply->tools); i++) {
        const json_t *function = cria_tool_function(json_array_get(reply->tools, i));
        if (!cria_tool_name(function) || (only && function != only)) continue;
        cria_rules_add(rules, before);
        reply->syntax->write_rule(rules, function);
        before = ") | (";
    }
    cria_rules_add(rules, ")");
    cria_rules_end(rules);
}

static void add_wrapped(const cria_call_syntax *syntax, bool parallel, cria_rules *rules)
{
    cria_rules_add(rules, "(");
    cria_rules_literal(rules, "%s%s", syntax->open, syntax->padding);
    cria_rules_add(rules, parallel && syntax->shares_wrapper ? "call (\"\\n\" call)*" : "call");
    cria_rules_literal(rules, "%s%s", syntax->padding, syntax->close);
    cria_rules_add(rules, parallel && !syntax->shares_wrapper ? "\"\\n\"?)+" : ")");
}

static bool has_named_tool(const json_t *tools)
{
    for (size_t i = 0; i < json_array_size(tools); i++)
        if (cria_tool_name(cria_tool_function(json_array_get(tools, i)))) return true;
    return false;
}

cria_status cria_reply_call_grammar(const cria_reply *reply, const char *name, bool parallel,
                                    cria_buffer *out, cria_error *err)
{
    if (!reply->syntax)
        return cria_fail(
            err, CRIA_BAD_INPUT,
            "a call cannot be forced, because the chat template shows no known syntax for calls; "
            "use tool_choice \"auto\", or a template with tools (--chat-template-file)");
    const json_t *only = name ? cria_tool_find(reply->tools, cria_text_of(name)) : NULL;
    if (name && !only)
        return cria_fail(err, CRIA_BAD_INPUT,
                         "`tool_choice` names \"%s\", which is not among the `tools`", name);
    if (!has_named_tool(reply->tools))
        return cria_fail(err, CRIA_BAD_INPUT,
                         "`tool_choice` asks for a call, but there are no `tools`");

    cria_rules rules = {out, "call", err};
    define_call(reply, only, &rules);
    cria_rules_begin(&rules, "root");
    add_reasoning(reply, &rules);
    /* Harmony and Llama 3 end the reply at their first call. */
    if (cria_reply_is_harmony(reply) || reply->syntax->bare == CRIA_BARE_AT_START) {
        cria_rules_add(&rules, "call");
    } else {
        if (reply->start != CRIA_STARTS_REASONING) cria_rules_add(&rules, "\"\\n\"{0,2}");
        add_wrapped(reply->syntax, parallel, &rules);
    }
    cria_rules_end(&rules);
    return rules.status;
}
