/* Which bytes of a prompt came from messages, where messages end, and the repairs. The text itself
 * is compared with Jinja2's in tests/e2e/test_template.py. */
#include <string.h>

#include "base/memory.h"
#include "support/chat.h"

#define SAYS(role, text) "{`role`:`" role "`,`content`:`" text "`}"
#define CALL(id, arguments)                                                                        \
    "{`id`:`" id "`,`type`:`function`,`function`:{`name`:`find`,`arguments`:`" arguments "`}}"
#define CALLS(members, calls) "{`role`:`assistant`," members "`tool_calls`:[" calls "]}"
#define RESULT(id, text) "{`role`:`tool`,`tool_call_id`:`" id "`,`content`:`" text "`}"
#define BODY(messages) "{`messages`:[" messages "]}"

static cria_status render(cria_prompt *out, const cria_template *chat, const char *body,
                          bool repair)
{
    json_t *request = check_json(body),
           *variables = check_json("{`bos_token`:`<s>`,`eos_token`:`</s>`}");
    const cria_prompt_options options = {
        .variables = variables,
        .effort = json_string_value(json_object_get(request, "reasoning_effort")),
        .thinks = true,
    };
    cria_error err;
    cria_conversation conversation;
    json_object_set_new(variables, "enable_thinking", json_true());
    json_object_set_new(variables, "date_string", json_string("today"));
    json_object_set(request, "chat_template_kwargs", variables);
    cria_status status = cria_conversation_read(&conversation, request, &err);
    if (!repair) status = cria_prompt_verbatim(out, chat, request, &err);
    else if (status != CRIA_OK ||
             cria_prompt_make(out, chat, &conversation, &options, &err) != CRIA_OK)
        fail_msg("%s", err.message);
    cria_conversation_free(&conversation);
    json_decref(request);
    json_decref(variables);
    return status;
}

/* Shows literal ranges as «…» and the ends of messages as ¶. */
static void expect_marked(const char *source, const char *body, const char *expected)
{
    cria_template *chat = check_template(source);
    cria_prompt prompt;
    assert_int_equal(render(&prompt, chat, body, false), CRIA_OK);
    cria_buffer shown = {0};
    for (size_t at = 0, range = 0, end = 0; at <= prompt.text.size; at++) {
        if (range < prompt.n_literal && prompt.literal[range].end == at) {
            cria_buffer_add_string(&shown, "»");
            range++;
        }
        if (end < prompt.n_ends && prompt.ends[end] == at) {
            cria_buffer_add_string(&shown, "¶");
            end++;
        }
        if (range < prompt.n_literal && prompt.literal[range].begin == at)
            cria_buffer_add_string(&shown, "«");
        cria_buffer_add(&shown, prompt.text.data + at, at < prompt.text.size);
    }
    char *quoted = check_quotes(expected);
    assert_string_equal(shown.data, quoted);
    cria_free(quoted);
    cria_buffer_free(&shown);
    cria_prompt_free(&prompt);
    cria_template_close(chat);
}

static void origins_survive_string_operations(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"'[' + c + ']' ~ c", "[« <é> a»]« <é> a»"},
        {"('x' + c)|upper|reverse", "«A >É< »X"},
        {"(c + '!')|trim|replace('a', '<b>')", "«<é> »<b>!"},
        {"c.split()|join('<s>')", "«<é>»<s>«a»"},
        {"('x' + c)[0:3] * 2", "x« <»x« <»"},
        {"{'k': c ~ '\\n'}|tojson(ensure_ascii=true)", "{`k`: `« <\\u00e9> a»\\n`}"},
        {"[c]", "['« <é> a»']"},
        {"'<%s>' % c ~ '{:>7}'.format(c)", "<« <é> a»> « <é> a»"},
        {"'<'|safe + c", "<« &lt;é&gt; a»"},
        {"c|indent(first=true)|title", "    « <É> A»"},
        {"c|list|select('ne', ' ')|map('string')|join", "«<é>a»"},
        {"wrap(c)", "(« <é> a»)"},
        {"bos_token ~ '<|' + messages[0].role + '|>'", "<s><|user|>"},
        {"tools[0]|tojson", "{`«name»`: `«<n>»`}"},
    };
    for (size_t i = 0; i < CRIA_COUNT(cases); i++) {
        cria_buffer source = {0};
        cria_buffer_printf(&source,
                           "{%% macro wrap(x) %%}({{ x }}){%% endmacro %%}{%% set c = "
                           "messages[0].content %%}{{ %s }}",
                           cases[i][0]);
        expect_marked(source.data,
                      "{`tools`:[{`name`:`<n>`}],`messages`:[" SAYS("user", " <é> a") "]}",
                      cases[i][1]);
        cria_buffer_free(&source);
    }
    expect_marked("<|{{ messages[0].role }}|>", BODY(SAYS("a|><|b", "")), "<|«a|><|b»|>");
}

static void messages_end_after_their_markers(void **state)
{
    (void)state;
    const char *body = BODY(SAYS("system", "a") "," SAYS("user", "b") "," SAYS("assistant", "c"));
    const char *expected = "<s><system>«a»</>¶<user>«b»</>¶<assistant>«c»</>¶<go>";
#define TURN "<{{ m.role }}>{{ m.content }}</>"
    expect_marked("<s>{% for m in messages %}" TURN "{% endfor %}<go>", body, expected);
    expect_marked("<s>{% for m in messages %}<{% for n in messages if n == m %}{{ n.role }}"
                  "{% endfor %}>{{ m.content }}</>{% endfor %}<go>",
                  body, expected);
    expect_marked("<s>{% set m = messages[0] %}" TURN "{% for m in messages[1:] %}" TURN
                  "{% endfor %}<go>",
                  body, expected);
    expect_marked("<s>{% for i in range(messages|length) %}{% set m = messages[i] %}" TURN
                  "{% endfor %}<go>",
                  body, expected);
    expect_marked("{% macro all() %}{% for m in messages %}" TURN
                  "{% endfor %}{% endmacro %}{{ '<s>' + all() }}<go>",
                  body, expected);
}

/* Repairing `given` must give what the template makes of `meant`, and what it does not make of
 * `given` by itself. */
static void expect_repair(const char *name, const char *given, const char *meant)
{
    cria_template *chat = check_public_template(name);
    cria_prompt repaired, expected, plain;
    render(&repaired, chat, given, true);
    assert_int_equal(render(&expected, chat, meant, false), CRIA_OK);
    assert_string_equal(repaired.text.data, expected.text.data);
    if (given != meant && render(&plain, chat, given, false) == CRIA_OK) {
        assert_string_not_equal(plain.text.data, expected.text.data);
        cria_prompt_free(&plain);
    }
    cria_prompt_free(&repaired);
    cria_prompt_free(&expected);
    cria_template_close(chat);
}

#define QWEN "Qwen3.5-4B"
#define GPT_OSS "openai-gpt-oss-120b"
#define ASK SAYS("user", "list")

static void instructions_stay_in_place(void **state)
{
    (void)state;
#define LOOK CALLS("`reasoning_content`:`look`,", CALL("1", "{}"))
    const char *late = BODY(ASK "," SAYS("system", "90 left") "," LOOK "," RESULT(
        "1", "a.c") "," SAYS("system", "80 left"));
    const char *in_place =
        BODY(SAYS("user", "list\\n\\n90 left") "," LOOK "," RESULT("1", "a.c\\n\\n80 left"));
    expect_repair(QWEN, late, in_place);
    expect_repair(GPT_OSS, late, in_place);
    expect_repair("deepseek-ai-DeepSeek-V4", late, in_place); /* It would move them to the top. */
    expect_repair("GLM-5.2", late, late);
    expect_repair("google-gemma-2-2b-it", BODY(ASK "," SAYS("system", "a") "," ASK),
                  BODY(SAYS("user", "list\\n\\na\\n\\nlist")));
    expect_repair(QWEN, BODY(ASK "," SAYS("assistant", "a") "," SAYS("developer", "b") "," ASK),
                  BODY(ASK "," SAYS("assistant", "a") "," SAYS("user", "b\\n\\nlist")));

    const char *developer =
        BODY(SAYS("system", "Be brief") "," SAYS("developer", "No network") "," ASK);
    expect_repair(QWEN, developer, BODY(SAYS("system", "Be brief\\n\\nNo network") "," ASK));
    expect_repair(GPT_OSS, developer, BODY(SAYS("system", "Be brief\\n\\nNo network") "," ASK));
    expect_repair("google-gemma-2-2b-it", developer,
                  BODY(SAYS("user", "Be brief\\n\\nNo network\\n\\nlist")));
}

static void broken_arguments_are_kept(void **state)
{
    (void)state;
#define HISTORY(first, second)                                                                     \
    BODY(ASK "," CALLS("`content`:``,", CALL("1", first) "," CALL("2", second)) "," RESULT(        \
        "1", "a") "," RESULT("2", "b"))
#define BROKEN "{\\`path\\`:\\`a"
    expect_repair("Qwen-Qwen3-0.6B", HISTORY("", BROKEN), HISTORY("{}", BROKEN));
    expect_repair(QWEN, HISTORY("", "{broken"), HISTORY("{}", "{\\`arguments\\`:\\`{broken\\`}"));
}

static void calls_are_replayed_whole(void **state)
{
    (void)state;
    expect_repair(GPT_OSS,
                  BODY(ASK "," CALLS("`content`:`Checking`,`reasoning_content`:`Hm`,",
                                     CALL("1", "{}")) "," RESULT("1", "a")),
                  BODY(ASK "," CALLS("`thinking`:`Hm\\n\\nChecking`,",
                                     CALL("1", "{}")) "," RESULT("1", "a")));
    const char *parallel =
        BODY(ASK "," CALLS("", CALL("1", "{}") "," CALL("2", "{\\`a\\`:1}")) "," RESULT(
            "2", "b") "," RESULT("1", "a"));
    const char *serial = BODY(ASK "," CALLS("", CALL("1", "{}")) "," RESULT("1", "a") "," CALLS(
        "", CALL("2", "{\\`a\\`:1}")) "," RESULT("2", "b"));
    expect_repair(GPT_OSS, parallel, serial);
    expect_repair("meta-llama-Llama-3.1-8B-Instruct", parallel, serial);
    expect_repair(QWEN, parallel,
                  BODY(ASK "," CALLS("", CALL("1", "{}") "," CALL("2", "{\\`a\\`:1}")) "," RESULT(
                      "1", "a") "," RESULT("2", "b")));
    /* Where ids say nothing, the order does. */
    expect_repair(GPT_OSS,
                  BODY(ASK "," CALLS("", CALL("1", "{}") "," CALL("1", "{\\`a\\`:1}")) "," RESULT(
                      "1", "a") "," RESULT("1", "b")),
                  serial);
}

static void parts_and_bare_tools_are_filled_in(void **state)
{
    (void)state;
    const char *parts =
        BODY("{`role`:`user`,`content`:[{`type`:`text`,`text`:`a`},{`type`:`text`,`text`:`b`}]}");
    expect_repair("Qwen-Qwen2.5-7B-Instruct", parts, BODY(SAYS("user", "a\\nb")));
    expect_repair("meta-llama-Llama-3.1-8B-Instruct", parts, BODY(SAYS("user", "a\\nb")));
    expect_repair(QWEN, parts, parts);
    expect_repair("NousResearch-Hermes-3-Llama-3.1-8B-tool_use", BODY(ASK),
                  "{`tools`:[],`messages`:[" ASK "]}");
#define TOOL(members)                                                                              \
    "{`tools`:[{`type`:`function`,`function`:{`name`:`f`" members "}}],`messages`:[" ASK "]}"
    expect_repair(GPT_OSS, TOOL(""), TOOL(",`description`:``"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(origins_survive_string_operations),
        cmocka_unit_test(messages_end_after_their_markers),
        cmocka_unit_test(instructions_stay_in_place),
        cmocka_unit_test(broken_arguments_are_kept),
        cmocka_unit_test(calls_are_replayed_whole),
        cmocka_unit_test(parts_and_bare_tools_are_filled_in),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
