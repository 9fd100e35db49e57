/* Reply parsers. Every output is fed whole, byte by byte, and split in two at every byte. */
#include <string.h>

#include "base/memory.h"
#include "support/chat.h"

/* Templates that hold only the signs of a syntax. */
#define HERMES "<tool_call> </think>"
#define QWEN "<tool_call> <parameter= </think>"
#define MINIMAX "<minimax:tool_call> </think>"
#define HARMONY "<|channel|> <|message|>"
#define GEMMA "<|tool_call> <tool_call|> <channel|>"
#define DSML "｜DSML｜ tool_calls> </think>"
#define GLM "<tool_call> <arg_key> </think>"
#define LLAMA "<|start_header_id|>ipython \"parameters\""

#define CALL(name, arguments) "«F»" name "«A»" arguments "«E»"
#define FIND_A CALL("find", "{`needle`:`a`}")
#define NOW CALL("now", "{}")

#define XML(name, parameters)                                                                      \
    "<tool_call>\n<function=" name ">\n" parameters "</function>\n</tool_call>"
#define PARAMETER(key, value) "<parameter=" key ">\n" value "\n</parameter>\n"
#define INVOKE(name, parameters) "<｜DSML｜invoke name=`" name "`>\n" parameters "</｜DSML｜invoke>"
#define TYPED(key, is_string, value)                                                               \
    "<｜DSML｜parameter name=`" key "` string=`" is_string "`>" value "</｜DSML｜parameter>\n"
#define TEXT(text) "<|`|>" text "<|`|>"
#define NEXT "<|end|><|start|>assistant"

enum { NO_TOOLS = 1, THINKING = 2, CUT = 4 };

typedef struct example {
    const char *signs, *output, *events;
    int flags;
} example;

static const example examples[] = {
    /* Reasoning */
    {QWEN, "easy</think>Nine", "«R»easy«C»Nine", THINKING},
    {MINIMAX, "easy\n</think>\n\nNine\n", "«R»easy«C»Nine\n", THINKING | NO_TOOLS},
    {HERMES, "\n<think>\na\n\nb\n</think>\n\nc <think>d</think>", "«R»a\n\nb«C»c <think>d</think>",
     0},
    {HERMES, "<think>\n\n</think>\n\n", "", 0},
    {HERMES, "  <thinking> a < b \n", "«C»  <thinking> a < b \n", 0},
    {"no markers", "<think>a</think> ", "«C»<think>a</think> ", 0},
    {QWEN, "never closed </thi", "«R»never closed </thi", THINKING},
    {GEMMA, "<|channel>thought\nHm.\n<channel|>Yes.", "«R»Hm.«C»Yes.", NO_TOOLS},
    {"[THINK]", "[THINK]a[1][/THINK]b", "«R»a[1]«C»b", 0},

    /* Bytes that are not UTF-8 */
    {QWEN, "é\xe2\x82x</think>" XML("find", PARAMETER("needle", "\xff🙂")),
     "«R»é\ufffdx" CALL("find", "{`needle`:`\ufffd🙂`}"), THINKING},
    {"no markers", "a\xf0\x9f", "«C»a\ufffd", 0},

    /* Hermes: valid arguments are passed on as they were written. */
    {HERMES,
     "On it.\n<tool_call>\n{`name`: `set`, `arguments`: { `x` : 1.50, `pin`: "
     "`\\u00e9\\/</tool_call>`}}\n</tool_call>\n"
     "<tool_call>{`arguments`:{},`name`:`now`}</tool_call>\nDone.",
     "«C»On it." CALL("set", "{ `x` : 1.50, `pin`: `\\u00e9\\/</tool_call>`}") NOW "«C»\nDone.", 0},
    {HERMES,
     "<tool_call>{'name': 'set', 'arguments': {'on': True, 'pin': 'a\n\\'`\\d\\ud800', tags: "
     "[1,],}}",
     CALL("set", "{`on`: true, `pin`: `a\\n'\\`\\\\d\\ufffd`, `tags`: [1]}"), 0},
    {HERMES, "<tool_call>{`name`:`find`,`arguments`:`{\\`needle\\`:\\`a\\`}`}</tool_call>", FIND_A,
     0},
    {HERMES, "<tool_call>{`name`:`find`,`arguments`:{`needle`:`a`}\n</tool_call>", FIND_A, 0},
    {HERMES, "<tool_call>{`name`:`unknown`}</tool_call>", CALL("unknown", "{}"), 0},
    {HERMES, "Use <tool_call> tags: <tool_call>{`name`: 1 2",
     "«C»Use <tool_call> tags: <tool_call>{`name`: 1 2", 0},
    {HERMES, "<tool_call>{`name`:`now`}</tool_call>", "«C»<tool_call>{`name`:`now`}</tool_call>",
     NO_TOOLS},
    {HERMES, "<read_file>\n<path>a</path>\n</read_file>",
     "«C»<read_file>\n<path>a</path>\n</read_file>", 0},

    /* Qwen: order, white space and types */
    {QWEN, XML("find", PARAMETER("dir", "src") PARAMETER("needle", "\tcount += 1\n")),
     CALL("find", "{`dir`:`src`,`needle`:`\\tcount += 1\\n`}"), 0},
    {QWEN, XML("set", PARAMETER("pin", "0070") PARAMETER("word", "false") PARAMETER("n", "3.0")),
     CALL("set", "{`pin`:`0070`,`word`:`false`,`n`:3}"), 0},
    {QWEN,
     XML("set", PARAMETER("x", "3.0") PARAMETER("on", "True") PARAMETER("tags", "['a', `b`]")
                    PARAMETER("maybe", "null") PARAMETER("count", " 2.00 ")),
     CALL("set", "{`x`:3.0,`on`:true,`tags`:[`a`, `b`],`maybe`:null,`count`:2}"), 0},
    {QWEN,
     XML("set", PARAMETER("pin", "{`a`: 1}") PARAMETER("n", "many") PARAMETER("maybe", "7")
                    PARAMETER("p", "7") PARAMETER("q", "[a b]") PARAMETER("r", "")),
     CALL("set", "{`pin`:`{\\`a\\`: 1}`,`n`:`many`,`maybe`:`7`,`p`:7,`q`:`[a b]`,`r`:``}"), 0},
    {QWEN, XML("find", PARAMETER("needle", "a</parameter>b</function></think>")),
     CALL("find", "{`needle`:`a</parameter>b</function></think>`}"), 0},
    {QWEN, "<function=now>\n</function>\n</tool_call>", NOW, 0},

    /* Calls inside reasoning */
    {QWEN, "need the file\n" XML("find", PARAMETER("needle", "a")), "«R»need the file" FIND_A,
     THINKING},
    {QWEN, "a" XML("now", "") "\n" XML("now", "") "\n</think>\n", "«R»a" NOW NOW, THINKING},
    {QWEN, "use <tool_call> maybe</think>No.", "«R»use <tool_call> maybe«C»No.", THINKING},
    {QWEN, XML("now", "") " would do</think>No.", "«R»" XML("now", "") " would do«C»No.", THINKING},
    {QWEN, "~~~\nx\n" XML("now", ""), "«R»~~~\nx" NOW, THINKING},
    {QWEN, "~~~\n" XML("now", "") XML("now", ""), "«R»~~~\n" XML("now", "") XML("now", ""),
     THINKING},
    {QWEN, XML("other", ""), "«R»" XML("other", ""), THINKING},

    /* MiniMax */
    {MINIMAX,
     "a</think>\n<minimax:tool_call>\n<invoke name=`find`>\n<parameter "
     "name=`needle`>\n\tb\n</parameter>\n</invoke>\n"
     "<invoke name=now></invoke>\n</minimax:tool_call>\n<think>c</think><minimax:tool_call><invoke "
     "name=`now`></invoke></minimax:tool_call>",
     "«R»a" CALL("find", "{`needle`:`\\n\\tb\\n`}") NOW "«R»\nc" NOW, THINKING},

    /* Harmony */
    {HARMONY, "<|channel|>analysis<|message|>Hm." NEXT "<|channel|>final<|message|>Yes.",
     "«R»Hm.«C»Yes.", NO_TOOLS},
    {HARMONY,
     "<|channel|>commentary<|message|>Wait." NEXT
     "<|channel|>commentary to=functions.find <|constrain|>json<|message|>{`needle`:`a`}",
     "«C»Wait." FIND_A, 0},
    {HARMONY, " to=functions.find<|channel|>commentary json<|message|>{`needle`:`a`}<|call|>",
     FIND_A, 0},
    {HARMONY, "<|channel|>analysis to=functions.now<|channel|>commentary?? code<|message|>", NOW,
     0},
    {HARMONY, "<|channel|>commentary to=functions.find json{`needle`:`a`}", FIND_A, 0},
    {HARMONY, "<|channel|>final <|constrain|>JSON<|message|>{`a`:1}", "«C»{`a`:1}", 0},
    {HARMONY, "<|channel|>analysis to=python code<|message|>1+1", "«R»1+1", 0},
    {HARMONY, "<|channel|>commentary to=functions.find<|message|>not JSON", "«C»not JSON", 0},
    {HARMONY, "<|channel|>final No marker.", "«C»No marker.", 0},
    {HARMONY, "No header.", "«C»No header.", 0},

    /* Gemma 4 */
    {GEMMA, "<|tool_call>call:set{tags:[`red`,'blue'],pin:" TEXT("say `yes`,}\\") "}<tool_call|>",
     CALL("set", "{`tags`:[`red`,`blue`],`pin`:`say \\`yes\\`,}\\\\`}"), 0},
    {GEMMA,
     "<|tool_call>call:set{pin:70,n:" TEXT("3") ",map:{a b:{c:[" TEXT(
         "d") ",-1.5,null]}},on:false}<tool_call|><|tool_call>call:now{}<tool_call|>",
     CALL("set", "{`pin`:`70`,`n`:3,`map`:{`a b`:{`c`:[`d`,-1.5,null]}},`on`:false}") NOW, 0},

    /* DeepSeek */
    {DSML,
     "a</think>\n\n<｜DSML｜tool_calls>\n" INVOKE(
         "set", TYPED("pin", "true", " 1\n") TYPED("n", "false", "3")
                    TYPED("p", "true", "4")) "\n" INVOKE("now", "\n") "\n</｜DSML｜tool_calls>",
     "«R»a" CALL("set", "{`pin`:` 1\\n`,`n`:3,`p`:`4`}") NOW, THINKING},
    {"｜DSML｜ function_calls>",
     "<｜DSML｜function_calls>" INVOKE("now", "") "</｜DSML｜function_calls>", NOW, 0},
    {DSML, "So " INVOKE("find", TYPED("needle", "true", "a")) "\n</｜DSML｜tool_calls>",
     "«C»So" FIND_A, 0},
    {DSML, INVOKE("find", TYPED("dir", "true", "a")),
     "«C»" INVOKE("find", TYPED("dir", "true", "a")), 0},
    {DSML, INVOKE("other", ""), "«C»" INVOKE("other", ""), 0},
    {DSML, "<｜DSML｜invoke name=`now`>", "«C»<｜DSML｜invoke name=`now`>", 0},
    {DSML, INVOKE("now", ""), "«C»" INVOKE("now", ""), NO_TOOLS},

    /* GLM */
    {GLM,
     "a</think><tool_call>set<arg_key>pin</arg_key><arg_value> "
     "7\n</arg_value><arg_key>map</arg_key><arg_value>{`a`: "
     "1}</arg_value></tool_call><tool_call>now</tool_call>",
     "«R»a" CALL("set", "{`pin`:` 7\\n`,`map`:{`a`: 1}}") NOW, THINKING},
    {GLM, "<tool_call>find\n<arg_key>needle</arg_key>\n<arg_value>a</arg_value>\n</tool_call>",
     FIND_A, 0},
    {GLM, "A <tool_call> tag calls", "«C»A <tool_call> tag calls", 0},

    /* Llama 3 */
    {LLAMA, "{`name`: `find`, `parameters`: {`needle`:`a`}}", FIND_A, 0},
    {LLAMA, "<|python_tag|>{`type`: `function`, `name`: `now`, `parameters`: {}}; {`name`: `now`}",
     NOW NOW, 0},
    {LLAMA, "{`name`: `Ada`, `age`: 36}", "«C»{`name`: `Ada`, `age`: 36}", 0},
    {LLAMA, "{`name`: `find`, `parameters`: {`dir`:`a`}}",
     "«C»{`name`: `find`, `parameters`: {`dir`:`a`}}", 0},
    {LLAMA, "{`name`: `Ada`}", "«C»{`name`: `Ada`}", 0},
    {LLAMA, "Say {`name`: `now`}", "«C»Say {`name`: `now`}", 0},

    /* Mistral */
    {"[TOOL_CALLS] [ARGS]",
     "So[TOOL_CALLS]find[CALL_ID]abcDEF012[ARGS]{`needle`:`a`}[TOOL_CALLS]now[ARGS]{}Done {}",
     "«C»So" FIND_A NOW "«C»\nDone {}", 0},
    {"[TOOL_CALLS]",
     "[TOOL_CALLS] [{`name`:`find`,`arguments`:{`needle`:`a`},`id`:`1`}, {`name`:`now`}]",
     FIND_A NOW, 0},

    /* Arguments out of place */
    {HERMES, "<tool_call>{`name`:`find`,`args`:{`needle`:`a`}}</tool_call>", FIND_A, 0},
    {HERMES, "<tool_call>{`whatever`:{`needle`:`a`},`name`:`find`}</tool_call>", FIND_A, 0},
    {HERMES, "<tool_call>{`id`:`1`,`name`:`find`,`needle`:`a`}</tool_call>", FIND_A, 0},
    {HERMES, "<tool_call>{`name`:`find`,`arguments`:{},`needle`:`a`}</tool_call>", FIND_A, 0},
    {HERMES, "<tool_call>{`function`:`find`,`input`:`{\\`needle\\`:\\`a\\`}`}", FIND_A, 0},
    {HERMES, "<tool_call>{`type`:`function`,`function`:{`name`:`find`,`arguments`:{`needle`:`a`}}}",
     FIND_A, 0},
    {HERMES, "<tool_call>{`name`:`find`,`why`:1,`arguments`:{`needle`:`a`},`dir`:`b`,`needle`:2}",
     CALL("find", "{`needle`:`a`, `dir`:`b`}"), 0},
    {HERMES, "<tool_call>{`name`:`set`,`map`:{`n`:1}}", CALL("set", "{`map`:{`n`:1}}"), 0},
    {HERMES, "<tool_call>{`name`:`now`,`arguments`:3}",
     "«C»<tool_call>{`name`:`now`,`arguments`:3}", 0},

    /* Calls without a wrapper */
    {HERMES, "{`name`: `find`, `arguments`: {`needle`:`a`}}\n{`name`: `now`}\n", FIND_A NOW, 0},
    {HERMES, "<think>a</think>{`args`:{`needle`:`a`},`name`:`find`}", "«R»a" FIND_A, 0},
    {HERMES, "{`name`: `now`} would do.", "«C»{`name`: `now`} would do.", 0},
    {HERMES, "{`name`: `now`, `about`: `time`}", "«C»{`name`: `now`, `about`: `time`}", 0},
    {HERMES, "{`name`: `find`, `arguments`: {}}", "«C»{`name`: `find`, `arguments`: {}}", 0},
    {HERMES, "{`name`: `now`", "«C»{`name`: `now`", 0},
    {QWEN, "So:\n<function=now>\n</function>\n", "«C»So:" NOW, 0},
    {QWEN, "Try <function=now></function>", "«C»Try <function=now></function>", 0},
    {QWEN, "<function=now></function>\nI will not.", "«C»<function=now></function>\nI will not.",
     0},
    {QWEN, "Try <function=now></function>", "«R»Try <function=now></function>", THINKING},

    /* Dropped closers */
    {QWEN,
     "<tool_call><function=find\n<parameter=needle\na\n" XML("find", PARAMETER("needle", "a")),
     FIND_A FIND_A, 0},
    {QWEN, XML("find", PARAMETER("needle", "`</function>`, `<tool_call>`, `<parameter=`")),
     CALL("find", "{`needle`:`\\`</function>\\`, \\`<tool_call>\\`, \\`<parameter=\\``}"), 0},
    {GLM,
     "<tool_call>find<arg_key>needle</arg_key><arg_value><tool_call>find<arg_key>dir</arg_key>"
     "<arg_value>a</arg_value></tool_call>.</arg_value></tool_call>",
     CALL(
         "find",
         "{`needle`:`<tool_call>find<arg_key>dir</arg_key><arg_value>a</arg_value></tool_call>.`}"),
     0},
    {HERMES, "<tool_call>{`name`:`find`,`arguments`:{`needle`:`a`}\n<tool_call>{`name`:`now`}",
     FIND_A NOW, 0},
    {QWEN, XML("find", "<parameter=needle>\na\n" PARAMETER("dir", "b")),
     CALL("find", "{`needle`:`a`,`dir`:`b`}"), 0},
    {QWEN, XML("find", "<parameter=needle>\na\n") "\n" XML("find", PARAMETER("needle", "a")),
     FIND_A FIND_A, 0},
    {QWEN, XML("find", "<parameter=needle>\na\n") "Done.", FIND_A "«C»Done.", 0},
    {QWEN, "<tool_call><function=find>" PARAMETER("needle", "a") "</tool_call>", FIND_A, 0},
    {QWEN, "<tool_call><function=find>" PARAMETER("needle", "a") XML("now", ""), FIND_A NOW, 0},
    {QWEN, "<tool_call><function=find>" PARAMETER("needle", "a"), FIND_A, 0},
    {QWEN, "<tool_call><function=find>" PARAMETER("dir", "a"),
     "«C»<tool_call><function=find>" PARAMETER("dir", "a"), 0},
    {QWEN, XML("find", PARAMETER("needle", "<parameter=other>a<parameter=needle>")),
     CALL("find", "{`needle`:`<parameter=other>a<parameter=needle>`}"), 0},
    {QWEN, XML("find", PARAMETER("needle", "Put <parameter=dir> or `<parameter=dir>` first")),
     CALL("find", "{`needle`:`Put <parameter=dir> or \\`<parameter=dir>\\` first`}"), 0},
    {QWEN, XML("find", PARAMETER("needle", "<parameter=dir>a") PARAMETER("dir", "b")),
     CALL("find", "{`needle`:`<parameter=dir>a`,`dir`:`b`}"), 0},
    {QWEN, XML("find", PARAMETER("needle", "<parameter=dir>a</parameter>")),
     CALL("find", "{`needle`:`<parameter=dir>a</parameter>`}"), 0},
    {QWEN,
     "<tool_call><function=find><parameter=needle>b</think>" XML("find", PARAMETER("needle", "a")),
     "«R»<tool_call><function=find><parameter=needle>b" FIND_A, THINKING},
    {MINIMAX,
     "<minimax:tool_call><invoke name=`find`><parameter name=`needle`>a\n<parameter "
     "name=`dir`>b\n</invoke><invoke name=`now`></invoke></minimax:tool_call>",
     CALL("find", "{`needle`:`a`,`dir`:`b`}") NOW, 0},
    {DSML,
     "<｜DSML｜tool_calls>" INVOKE(
         "set", "<｜DSML｜parameter name=`n` string=`false`>3\n" TYPED("pin", "true", "4")),
     CALL("set", "{`n`:3,`pin`:`4`}"), 0},
    {GLM,
     "<tool_call>find<arg_key>needle<arg_value>a<arg_key>dir</arg_key><arg_value>b</tool_call>",
     CALL("find", "{`needle`:`a`,`dir`:`b`}"), 0},
    {GEMMA,
     "<|tool_call>call:find{needle:<|`|>a,b:c,dir:<|`|>d}<tool_call|>"
     "<|tool_call>call:find{needle:" TEXT("a") "<tool_call|>",
     CALL("find", "{`needle`:`a,b:c`,`dir`:`d`}") FIND_A, 0},
    {HERMES, "<tool_call>{`name`:`set`,`arguments`:{`tags`:[`a`</tool_call>",
     CALL("set", "{`tags`:[`a`]}"), 0},
    {HARMONY, "<|channel|>commentary to=functions.find<|message|>{`needle`:`a`", FIND_A, 0},
    {"[TOOL_CALLS]", "[TOOL_CALLS][{`name`:`find`,`arguments`:{`needle`:`a`}, {`name`:`now`}]",
     FIND_A NOW, 0},

    /* Stray and doubled markers */
    {HARMONY, "<|channel|>final<|message|><|message|><|message|>a", "«C»a", 0},
    {HARMONY,
     "<|channel|>analysis<|message|><|message|>a<|end|>" NEXT "<|channel|>final<|message|>b",
     "«R»a«C»b", 0},
    {GEMMA, "Saving.<channel|><|tool_call>call:now{}<tool_call|><tool_call|>", "«C»Saving." NOW, 0},
    {GEMMA, "<channel|>Yes.<channel|>", "«C»Yes.", NO_TOOLS},
    {QWEN, "<think>a</think>\n</think>\nb", "«R»a«C»b", THINKING},
    {QWEN,
     "<tool_call>\n" XML("find",
                         PARAMETER("needle", "a") "</parameter>\n</function>") "</tool_call>",
     FIND_A, 0},
    {HERMES, "<tool_call>{`name`:`now`}}</tool_call>", NOW, 0},
    {HERMES, "It is </think> or </tool_call>", "«C»It is </think> or </tool_call>", 0},
    {QWEN, XML("now", "") "</think>" XML("find", PARAMETER("needle", "a")),
     "«R»" XML("now", "") FIND_A, THINKING},

    /* Cut short */
    {HARMONY, "<|channel|>", "", CUT},
    {HARMONY, "<|channel|>anal", "", CUT},
    {HARMONY, "<|channel|>commentary to=functions.find<|message|>{`needle`:`a", "", CUT},
    {QWEN, "So\n<tool_call>\n<function=find>\n" PARAMETER("needle", "a"), "«C»So", CUT},
    {QWEN, "<tool_call>\n<function=now>\n</function>\n</tool_", NOW, CUT},
    {QWEN, "a </thi", "«R»a", CUT | THINKING},
    {HERMES, "1 <", "«C»1 <", CUT},
    {DSML, "<｜DSML｜tool_calls>" INVOKE("now", "") "<｜DSML｜invoke name=`find`>", NOW, CUT},
};

static const char *prompt_of(const example *e)
{
    if (strcmp(e->signs, HARMONY) == 0) return "<|start|>assistant";
    return e->flags & THINKING ? "assistant\n<think>\n" : "assistant\n";
}

/* Feeds `first` bytes, and then `step` at a time. The caller frees the result. */
static char *events_of(const cria_template *chat, const example *e, cria_text output, size_t first,
                       size_t step)
{
    check_log log;
    cria_reply *reply = check_reply(chat, prompt_of(e), !(e->flags & NO_TOOLS), &log);
    for (size_t at = 0, size = first; at < output.size; at += size, size = step) {
        size = CRIA_MIN(size, output.size - at);
        assert_int_equal(cria_reply_feed(reply, (cria_text){output.data + at, size}, false, NULL),
                         CRIA_OK);
    }
    assert_int_equal(cria_reply_finish(reply, !(e->flags & CUT), NULL), CRIA_OK);
    cria_reply_close(reply);
    return log.text.data;
}

static void expect_events(char *found, const char *expected)
{
    assert_string_equal(found, expected);
    cria_free(found);
}

static void examples_hold_wherever_they_are_split(void **state)
{
    (void)state;
    for (const example *e = examples; e < examples + CRIA_COUNT(examples); e++) {
        cria_template *chat = check_template(e->signs);
        char *output = check_quotes(e->output), *expected = check_quotes(e->events);
        const cria_text text = cria_text_of(output);
        expect_events(events_of(chat, e, text, 1, 1), expected);
        for (size_t split = 0; split <= text.size; split++)
            expect_events(events_of(chat, e, text, split, SIZE_MAX), expected);
        cria_free(output);
        cria_free(expected);
        cria_template_close(chat);
    }
}

/* The log also checks that events are UTF-8, and that arguments are JSON objects. */
static void damaged_output_is_never_an_error(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (size_t i = 0; i < CRIA_COUNT(examples); i++) {
        example e = examples[i];
        cria_template *chat = check_template(e.signs);
        char *output = check_quotes(e.output);
        const size_t size = strlen(output);
        for (int round = 0; round < 100; round++) {
            cria_buffer damaged = {0};
            const size_t from = check_random(&seed) % size;
            cria_buffer_add(&damaged, output, check_random(&seed) % (size + 1));
            if (round % 3 == 0) cria_buffer_add_byte(&damaged, (char)check_random(&seed));
            if (round % 5 != 0) cria_buffer_add(&damaged, output + from, size - from);
            e.flags ^= round % 2 ? CUT : 0;
            const cria_text text = {damaged.data, damaged.size};
            char *whole = events_of(chat, &e, text, SIZE_MAX, 1);
            expect_events(events_of(chat, &e, text, 1, 1 + round % 4), whole);
            cria_free(whole);
            cria_buffer_free(&damaged);
        }
        cria_free(output);
        cria_template_close(chat);
    }
}

static void text_is_released_at_once_and_reasoning_can_be_ended(void **state)
{
    (void)state;
    static const example cases[] = {
        {QWEN, "Hm", "«R»Hm«C»Yes", THINKING},
        {GEMMA, "<|channel>thought\nHm", "«R»Hm«C»Yes", 0},
        {HARMONY, "<|channel|>analysis<|message|>Hm", "«R»Hm«C»Yes", NO_TOOLS},
    };
    for (const example *e = cases; e < cases + CRIA_COUNT(cases); e++) {
        cria_template *chat = check_template(e->signs);
        check_log log;
        cria_reply *reply = check_reply(chat, prompt_of(e), !(e->flags & NO_TOOLS), &log);
        cria_reply_feed(reply, cria_text_of(e->output), false, NULL);
        assert_true(cria_reply_is_reasoning(reply));
        cria_reply_feed(reply, cria_text_of(cria_reply_reasoning_end(reply)), false, NULL);
        assert_false(cria_reply_is_reasoning(reply));
        cria_reply_feed(reply, cria_text_of("Yes"), false, NULL);
        expect_events(log.text.data, e->events);
        cria_reply_close(reply);
        cria_template_close(chat);
    }
}

/* It is read again at ever longer intervals. */
static void a_long_call_arrives_whole(void **state)
{
    (void)state;
    enum { LINES = 500 };
    cria_buffer value = {0}, output = {0}, expected = {0};
    for (int i = 0; i < LINES; i++) cria_buffer_printf(&value, "<function>%d</function>", i);
    cria_buffer_printf(&output, XML("find", PARAMETER("needle", "%s")) "Done.", value.data);
    cria_buffer_printf(&expected, CALL("find", "{\"needle\":\"%s\"}") "«C»Done.", value.data);
    cria_template *chat = check_template(QWEN);
    const cria_text text = {output.data, output.size};
    expect_events(events_of(chat, &(example){QWEN}, text, 1, 3), expected.data);
    cria_template_close(chat);
    cria_buffer_free(&value);
    cria_buffer_free(&output);
    cria_buffer_free(&expected);
}

static void a_reply_goes_on_where_its_text_ends(void **state)
{
    (void)state;
    static const char *const cases[][4] = {
        /* The template; the reply so far; the rest; the events. */
        {HERMES, "<think>\nI add them", " up.\n</think>\n\nFour.", "«R» up.«C»Four."},
        {HERMES, "<think>a</think>", "\n\nb", "«C»b"},
        {HERMES, "a ", "<think>b", "«C»<think>b"},
        {HERMES, "1 <", " 2", "«C» 2"},
        {HERMES, "~~~\n", "<tool_call>{`name`:`now`}", "«C»<tool_call>{`name`:`now`}"},
        {QWEN, XML("now", "") "<tool_call><function=find><parameter=nee",
         "dle>a</parameter></function>", FIND_A},
        {HARMONY, "<|channel|>analysis<|message|>a", "b" NEXT "<|channel|>final<|message|>c",
         "«R»b«C»c"},
    };
    for (size_t i = 0; i < CRIA_COUNT(cases); i++) {
        cria_template *chat = check_template(cases[i][0]);
        char *rest = check_quotes(cases[i][2]), *expected = check_quotes(cases[i][3]);
        check_log log;
        cria_reply *begun =
                       check_continued_reply(chat, "<|start|>assistant", cases[i][1], true, &log),
                   *reply;
        assert_int_equal(cria_reply_copy(&reply, begun, &log, NULL), CRIA_OK);
        cria_reply_close(begun);
        cria_reply_feed(reply, cria_text_of(rest), false, NULL);
        cria_reply_finish(reply, true, NULL);
        expect_events(log.text.data, expected);
        cria_reply_close(reply);
        cria_free(rest);
        cria_free(expected);
        cria_template_close(chat);
    }
}

/* What a maker's template writes for a call is what its model writes, so it must read back. */
static void published_templates_round_trip(void **state)
{
    (void)state;
    static const char *const cases[][4] = {
        /* The template; what precedes the reply; what ends it; a signature, if it falls back. */
        {"Qwen-Qwen2.5-7B-Instruct", "assistant\n", "<|im_end|>"},
        {"Qwen-Qwen3-0.6B", "assistant\n", "<|im_end|>"},
        {"NousResearch-Hermes-3-Llama-3.1-8B-tool_use", "assistant\n", "<|im_end|>"},
        {"Qwen3-Coder", "assistant\n", "<|im_end|>"},
        {"Qwen3.5-4B", "assistant\n", "<|im_end|>"},
        {"StepFun3.5-Flash", "assistant\n", "<|im_end|>"},
        {"MiniMax-M2", "]~b]ai\n", "[e~["},
        {"openai-gpt-oss-120b", "<|start|>assistant", "<|call|>"},
        {"google-gemma-4-31B-it", "model\n", "<|tool_response>"},
        {"deepseek-ai-DeepSeek-V3.2", "</think>", "<｜end"},
        {"deepseek-ai-DeepSeek-V4", "</think>", "<｜end"},
        {"GLM-4.7-Flash", "</think>", "<|observation|>"},
        {"GLM-5.2", "</think>", "<|observation|>"},
        {"meta-llama-Llama-3.1-8B-Instruct", "assistant<|end_header_id|>\n\n", "<|eot_id|>"},
        {"Mistral-Small-3.2-24B-Instruct-2506", "[/INST]", "</s>"},
        {"moonshotai-Kimi-K2", "assistant<|im_middle|>", "<|im_end|>"},
        {"deepseek-ai-DeepSeek-R1-Distill-Qwen-32B", "<｜Assistant｜>", "<｜end",
         "<｜tool▁calls▁begin｜> ```json"},
    };
    cria_template_close(check_public_template(cases[0][0])); /* Skips before anything is held. */
    json_t *arguments = check_json("{`pin`:`\\t0070 \\`é\\` \\\\ "
                                   "<a>\\n`,`word`:`false`,`n`:-3,`x`:0.5,`on`:true,`tags`:[`a`,`b`"
                                   "],`map`:{`k`:[1,{`l`:`m`}]},`maybe`:null}");
    json_t *request =
        json_pack("{s[{ssss}{sssss[{sssss{sssO}}]}]sosbs{ss}}", "messages", "role", "user",
                  "content", "QUESTION", "role", "assistant", "content", "", "tool_calls", "id",
                  "123456789", "type", "function", "function", "name", "set", "arguments",
                  arguments, "tools", check_json(check_tools), "add_generation_prompt", false,
                  "chat_template_kwargs", "bos_token", "");
    json_array_remove(json_object_get(request, "tools"), 1); /* Hermes cannot list its unions. */
    for (size_t i = 0; i < CRIA_COUNT(cases); i++) {
        cria_template *chat = check_public_template(cases[i][0]);
        cria_prompt prompt;
        cria_error err;
        if (cria_prompt_verbatim(&prompt, chat, request, &err) != CRIA_OK)
            fail_msg("%s: %s", cases[i][0], err.message);
        const char *turn =
            strstr(strstr(prompt.text.data, "QUESTION"), cases[i][1]) + strlen(cases[i][1]);
        const char *end = strstr(turn, cases[i][2]);
        check_log log;
        cria_template *signs = cases[i][3] ? check_template(cases[i][3]) : NULL;
        cria_reply *reply = check_reply(signs ? signs : chat, cases[i][1], true, &log);
        cria_template_close(signs);
        cria_reply_feed(reply, (cria_text){turn, end ? (size_t)(end - turn) : strlen(turn)}, false,
                        NULL);
        cria_reply_finish(reply, true, NULL);

        const size_t head = strlen("«F»set«A»"), tail = strlen("«E»");
        json_t *read = strncmp(log.text.data, "«F»set«A»", head)
                           ? NULL
                           : json_loadb(log.text.data + head, log.text.size - head - tail, 0, NULL);
        if (!json_equal(read, arguments)) fail_msg("%s: %s", cases[i][0], log.text.data);
        json_decref(read);
        cria_buffer_free(&log.text);
        cria_reply_close(reply);
        cria_prompt_free(&prompt);
        cria_template_close(chat);
    }
    json_decref(request);
    json_decref(arguments);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(examples_hold_wherever_they_are_split),
        cmocka_unit_test(damaged_output_is_never_an_error),
        cmocka_unit_test(text_is_released_at_once_and_reasoning_can_be_ended),
        cmocka_unit_test(a_long_call_arrives_whole),
        cmocka_unit_test(a_reply_goes_on_where_its_text_ends),
        cmocka_unit_test(published_templates_round_trip),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
