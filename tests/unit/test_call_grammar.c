/* The grammars that force a call. They are translated to patterns, so that PCRE2 is the judge. */
#define PCRE2_CODE_UNIT_WIDTH 8
#include <ctype.h>
#include <pcre2.h>
#include <string.h>

#include "base/memory.h"
#include "support/chat.h"

/* Copies a literal or a class, up to its closing character. */
static const char *translate_characters(cria_buffer *out, const char *at, char closer)
{
    for (; *at != closer; at++) {
        if (at[0] == '\\' && tolower(at[1]) == 'u') {
            const int digits = at[1] == 'u' ? 4 : 8;
            cria_buffer_printf(out, "\\x{%.*s}", digits, at + 2);
            at += 1 + digits;
        } else if (at[0] == '\\') {
            cria_buffer_add(out, at++, 2);
        } else {
            if (closer == '"' && ispunct((unsigned char)*at)) cria_buffer_add_byte(out, '\\');
            cria_buffer_add_byte(out, *at);
        }
    }
    return at + 1;
}

static const char *translate_name(cria_buffer *out, const char *at)
{
    const size_t size = strspn(at, "abcdefghijklmnopqrstuvwxyz0123456789-");
    const bool defines = strncmp(at + size, " ::=", 4) == 0;
    cria_buffer_add_string(out, defines ? ")(?<" : "(?&");
    for (size_t i = 0; i < size; i++) cria_buffer_add_byte(out, at[i] == '-' ? '_' : at[i]);
    cria_buffer_add_byte(out, defines ? '>' : ')');
    return at + size + (defines ? 4 : 0);
}

static pcre2_code *compile(const char *at)
{
    cria_buffer pattern = {0};
    cria_buffer_add_string(&pattern, "^(?&root)\\z(?(DEFINE)(?:");
    while (*at) {
        if (*at == '"' || *at == '[') {
            const bool is_class = *at == '[';
            cria_buffer_add_string(&pattern, is_class ? "[" : "(?:");
            at = translate_characters(&pattern, at + 1, is_class ? ']' : '"');
            cria_buffer_add_byte(&pattern, is_class ? ']' : ')');
        } else if (islower((unsigned char)*at)) {
            at = translate_name(&pattern, at);
        } else if (!strchr(" \n^", *at++)) { /* No other reading is left at these cuts. */
            cria_buffer_add_byte(&pattern, at[-1]);
        }
    }
    cria_buffer_add_string(&pattern, "))");
    int error;
    size_t offset;
    pcre2_code *code = pcre2_compile((PCRE2_SPTR)pattern.data, pattern.size,
                                     PCRE2_UTF | PCRE2_ALLOW_EMPTY_CLASS | PCRE2_NO_AUTO_CAPTURE,
                                     &error, &offset, NULL);
    if (!code) fail_msg("error %d at %.60s", error, pattern.data + offset);
    cria_buffer_free(&pattern);
    return code;
}

static void expect_match(const cria_buffer *grammar, const char *output, bool expected)
{
    pcre2_code *code = compile(grammar->data);
    pcre2_match_data *match = pcre2_match_data_create(1, NULL);
    char *text = check_quotes(output);
    const int result = pcre2_match(code, (PCRE2_SPTR)text, strlen(text), 0, 0, match, NULL);
    if (expected ? result < 0 : result != PCRE2_ERROR_NOMATCH) fail_msg("%d for %s", result, text);
    cria_free(text);
    pcre2_match_data_free(match);
    pcre2_code_free(code);
}

typedef struct example {
    const char *signs, *prompt;
    const char *reasoning;
    const char *find, *set; /* Calls of those tools; @ stands for the name of an argument. */
} example;

#define ARGUMENTS "{`word`:`yes`,`n`:3,`tags`:[`a`]}"
#define SET "«F»set«A»" ARGUMENTS "«E»"
#define KIMI(id, arguments)                                                                        \
    "<|tool_calls_section_begin|><|tool_call_begin|>functions." id                                 \
    "<|tool_call_argument_begin|>" arguments "<|tool_call_end|><|tool_calls_section_end|>"
#define DEEPSEEK(name, arguments)                                                                  \
    "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>" name "<｜tool▁sep｜>" arguments                  \
    "<｜tool▁call▁end｜><｜tool▁calls▁end｜>"
#define DSML(key, is_string, value)                                                                \
    "<｜DSML｜parameter name=`" key "` string=`" is_string "`>" value "</｜DSML｜parameter>\n"

static const example examples[] = {
    {"<tool_call> </think>", "", "<think>a <</thin</think>\n\n",
     "<tool_call>\n{`name`: `find`, `arguments`: {`@`: `a`}}\n</tool_call>",
     "<tool_call>\n{`name`: `set`, `arguments`: {`word`:`yes`,`n`:3,`tags`:[`a`]}}\n</tool_call>"},
    {"<tool_call> <parameter= </think>", "<think>\n", "a</think>\n\n",
     "<tool_call>\n<function=find>\n<parameter=@>\n<</p>\n</parameter>\n</function>\n</tool_call>",
     "<tool_call>\n<function=set>\n<parameter=word>\nyes\n</parameter>\n<parameter=n>\n3\n</"
     "parameter>\n<parameter=tags>\n[`a`]\n</parameter>\n</function>\n</tool_call>"},
    {"<minimax:tool_call> </think>", "<think>\n", "a</think>\n",
     "<minimax:tool_call>\n<invoke name=`find`>\n<parameter "
     "name=`@`>a</parameter>\n</invoke>\n</minimax:tool_call>",
     "<minimax:tool_call>\n<invoke name=`set`>\n<parameter name=`word`>yes</parameter>\n<parameter "
     "name=`n`>3</parameter>\n<parameter "
     "name=`tags`>[`a`]</parameter>\n</invoke>\n</minimax:tool_call>"},
    {"<|channel|> <|message|>", "<|start|>assistant",
     "<|channel|>analysis<|message|>a<|end|><|start|>assistant",
     " to=functions.find<|channel|>commentary json<|message|>{`@`:`a`}",
     "<|channel|>commentary to=functions.set "
     "<|constrain|>json<|message|>{`word`:`yes`,`n`:3,`tags`:[`a`]}"},
    {"<|tool_call> <tool_call|> <channel|>", "", "<|channel>thought\na<channel|>",
     "<|tool_call>call:find{@:<|`|>a<|`|>}<tool_call|>",
     "<|tool_call>call:set{word:<|`|>yes<|`|>,n:3,tags:[<|`|>a<|`|>]}<tool_call|>"},
    {"｜DSML｜ tool_calls> </think>", "</think>", "\n\n",
     "<｜DSML｜tool_calls>\n<｜DSML｜invoke name=`find`>\n" DSML(
         "@", "true", "a") "</｜DSML｜invoke>\n</｜DSML｜tool_calls>",
     "<｜DSML｜tool_calls>\n<｜DSML｜invoke name=`set`>\n" DSML("word", "true", "yes")
         DSML("n", "false", "3")
             DSML("tags", "false", "[`a`]") "</｜DSML｜invoke>\n</｜DSML｜tool_calls>"},
    {"<tool_call> <arg_key> </think>", "<think>", "a</think>",
     "<tool_call>find<arg_key>@</arg_key><arg_value>a</arg_value></tool_call>",
     "<tool_call>set<arg_key>word</arg_key><arg_value>yes</arg_value><arg_key>n</"
     "arg_key><arg_value>3</arg_value><arg_key>tags</arg_key><arg_value>[`a`]</arg_value></"
     "tool_call>"},
    {"<|start_header_id|>ipython \"parameters\"", "", "",
     "{`name`: `find`, `parameters`: {`@`: `a`}}",
     "{`name`: `set`, `parameters`: {`word`:`yes`,`n`:3,`tags`:[`a`]}}"},
    {"[TOOL_CALLS] [ARGS]", "", "", "[TOOL_CALLS]find[CALL_ID]abcDEF012[ARGS]{`@`: `a`}",
     "[TOOL_CALLS]set[ARGS]" ARGUMENTS},
    {"[TOOL_CALLS]", "", "", "[TOOL_CALLS] [{`name`: `find`, `arguments`: {`@`: `a`}}]",
     "[TOOL_CALLS][{`name`:`set`,`arguments`:" ARGUMENTS "}]"},
    {KIMI("", ""), "", "", KIMI("find:0", "{`@`: `a`}"), KIMI("set:12", ARGUMENTS)},
    {DEEPSEEK("", ""), "", "", DEEPSEEK("find", "{`@`: `a`}"), DEEPSEEK("set", ARGUMENTS)},
};

/* Judges the example's reasoning and then `call`, with its first `old` replaced. */
static void expect_call(const cria_buffer *grammar, const example *e, const char *call,
                        const char *old, const char *fresh, bool expected)
{
    const char *at = strstr(call, old);
    cria_buffer output = {0};
    cria_buffer_printf(&output, "%s%.*s%s%s", e->reasoning, (int)(at - call), call, fresh,
                       at + strlen(old));
    expect_match(grammar, output.data, expected);
    cria_buffer_free(&output);
}

static void only_sound_calls_are_allowed(void **state)
{
    (void)state;
    for (const example *e = examples; e < examples + CRIA_COUNT(examples); e++) {
        cria_template *chat = check_template(e->signs);
        check_log log;
        cria_reply *reply = check_reply(chat, e->prompt, true, &log);
        cria_reply_constrain(reply, CRIA_CONSTRAIN_ALL);
        cria_buffer any = {0}, named = {0}, output = {0};
        assert_int_equal(cria_reply_call_grammar(reply, true, &any, NULL), CRIA_OK);
        json_t *only = check_json("[`set`]");
        assert_int_equal(cria_reply_restrict(reply, only, NULL), CRIA_OK);
        json_decref(only);
        assert_int_equal(cria_reply_call_grammar(reply, false, &named, NULL), CRIA_OK);

        expect_call(&any, e, e->find, "@", "needle", true);
        expect_call(&any, e, e->find, "@", "dir", false);
        expect_call(&any, e, e->set, "", "", true);
        expect_call(&any, e, "", "", "", false);
        expect_call(&any, e, e->set, "", "Hello", false);
        expect_call(&named, e, e->set, "", "", true);
        expect_call(&named, e, e->set, "", e->set, false);
        expect_call(&named, e, e->set, "yes", "no", false);
        expect_call(&named, e, e->set, "3", "3.5", false);
        expect_call(&named, e, e->find, "@", "needle", false);

        /* What the grammar allows, the parser reads. */
        cria_buffer_printf(&output, "%s%s", e->reasoning, e->set);
        char *text = check_quotes(output.data), *events = check_quotes(SET);
        cria_reply_feed(reply, cria_text_of(text), false, NULL);
        cria_reply_finish(reply, true, NULL);
        assert_non_null(strstr(log.text.data, events));

        cria_free(text);
        cria_free(events);
        cria_buffer_free(&output);
        cria_buffer_free(&any);
        cria_buffer_free(&named);
        cria_buffer_free(&log.text);
        cria_reply_close(reply);
        cria_template_close(chat);
    }
}

static cria_status force(const char *signs, const char *tools, cria_buffer *grammar,
                         cria_error *err)
{
    cria_template *chat = check_template(signs);
    json_t *declared = check_json(tools);
    cria_reply *reply;
    cria_reply_open(&reply, &(cria_reply_options){chat, cria_text_of(""), declared}, NULL);
    const cria_status status = cria_reply_call_grammar(reply, false, grammar, err);
    cria_reply_close(reply);
    json_decref(declared);
    cria_template_close(chat);
    return status;
}

static void nothing_is_forced_that_would_be_misread(void **state)
{
    (void)state;
    static const char *const unspellable[][2] = {
        {"<tool_call>", "[{`name`:` f`}]"},
        {"<tool_call>", "[{`name`:``}]"},
        {"<|channel|> <|message|>", "[{`name`:`my tool`}]"},
        {"<|tool_call> <tool_call|>", "[{`name`:`f{`}]"},
        {"<tool_call> <parameter=", "[{`name`:`f`,`parameters`:{`required`:[`a>b`]}}]"},
        {"<minimax:tool_call>", "[{`name`:`f`,`parameters`:{`required`:[`it's`]}}]"},
        {"<tool_call> <arg_key>", "[{`name`:`f`,`parameters`:{`required`:[`a\\nb`]}}]"},
    };
    cria_buffer grammar = {0};
    cria_error err;
    for (size_t i = 0; i < CRIA_COUNT(unspellable); i++) {
        assert_int_equal(force(unspellable[i][0], unspellable[i][1], &grammar, &err),
                         CRIA_BAD_INPUT);
        assert_non_null(strstr(err.message, "cannot spell the name"));
    }

    cria_buffer_truncate(&grammar, 0);
    const char *listed =
        "[{`name`:`f`,`parameters`:{`properties`:{`k`:{`enum`:[`a`,`<|\\`|>`]}}}}]";
    assert_int_equal(force("<|tool_call> <tool_call|>", listed, &grammar, NULL), CRIA_OK);
    expect_match(&grammar, "<|tool_call>call:f{k:<|`|>a<|`|>}<tool_call|>", true);
    expect_match(&grammar, "<|tool_call>call:f{k:<|`|><|`|><|`|>}<tool_call|>", false);
    cria_buffer_free(&grammar);
}

static void the_preamble_ends_at_the_first_closing_marker(void **state)
{
    (void)state;
    cria_template *chat = check_template("</think>");
    check_log log;
    cria_reply *reply = check_reply(chat, "<think>\n", false, &log);
    cria_buffer grammar = {0};
    assert_int_equal(cria_reply_preamble_grammar(reply, &grammar, NULL), CRIA_OK);
    expect_match(&grammar, cria_reply_reasoning_end(reply), true);
    expect_match(&grammar, "a<</<</think</think>", true);
    expect_match(&grammar, "a<</think>b</think>", false);
    expect_match(&grammar, "a", false);

    cria_error err;
    assert_int_equal(cria_reply_call_grammar(reply, false, &grammar, &err), CRIA_BAD_INPUT);
    assert_non_null(strstr(err.message, "no known syntax"));
    cria_buffer_free(&grammar);
    cria_buffer_free(&log.text);
    cria_reply_close(reply);
    cria_template_close(chat);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_sound_calls_are_allowed),
        cmocka_unit_test(nothing_is_forced_that_would_be_misread),
        cmocka_unit_test(the_preamble_ends_at_the_first_closing_marker),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
