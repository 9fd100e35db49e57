/* Ten times the turns may take ten times a template's steps and memory, and no more. */
#include "support/chat.h"

#include <glob.h>
#include <stdio.h>

#include "base/file.h"
#include "base/macros.h"
#include "chat/jinja/jinja.h"

static void say(json_t *messages, const char *role)
{
    json_array_append_new(messages, json_pack("{ssss}", "role", role, "content", "Some words."));
}

static void call(json_t *messages, int count)
{
    json_t *calls = json_array();
    json_array_append_new(messages, json_pack("{ssssssso}", "role", "assistant", "content", "",
                                              "reasoning_content", "Hm.", "tool_calls", calls));
    for (int i = 0; i < count; i++) {
        char id[16];
        snprintf(id, sizeof id, "c%08d", (int)json_array_size(messages));
        json_array_append_new(calls, json_pack("{sssss{sss{si}}}", "id", id, "type", "function",
                                               "function", "name", "f", "arguments", "x", i));
        json_array_append_new(messages, json_pack("{ssssssss}", "role", "tool", "name", "f",
                                                  "tool_call_id", id, "content", "A result."));
    }
}

typedef enum history { CHAT, AGENT, MIXED, ONE_BATCH, HISTORIES } history;

static json_t *conversation(history kind, size_t turns)
{
    json_t *messages = json_array();
    say(messages, "user");
    while (json_array_size(messages) < turns) {
        if (kind != CHAT) call(messages, kind == AGENT ? 1 : kind == MIXED ? 2 : (int)turns);
        if (kind == AGENT) continue;
        say(messages, "assistant");
        say(messages, "user");
    }
    return json_pack("{sos[{sss{sssss{sss{}s[]}}}]sssssb}", "messages", messages, "tools", "type",
                     "function", "function", "name", "f", "description", "Does it.", "parameters",
                     "type", "object", "properties", "required", "bos_token", "<s>", "eos_token",
                     "</s>", "add_generation_prompt", true);
}

static cria_status measure(const cria_jinja *program, history kind, size_t turns,
                           cria_jinja_cost *cost)
{
    json_t *variables = conversation(kind, turns);
    cria_buffer text = {0}, flags = {0};
    const cria_status status = cria_jinja_render(program, variables, &text, &flags, cost, NULL);
    cria_buffer_free(&text);
    cria_buffer_free(&flags);
    json_decref(variables);
    return status;
}

/* Returns how many of the histories the template takes. */
static int expect_linear(const char *source, const char *label)
{
    cria_jinja *program;
    assert_int_equal(cria_jinja_compile(&program, cria_text_of(source), NULL), CRIA_OK);
    int taken = 0;
    for (history kind = 0; kind < HISTORIES; kind++) {
        cria_jinja_cost few, many;
        if (measure(program, kind, 200, &few) != CRIA_OK) continue;
        assert_int_equal(measure(program, kind, 2000, &many), CRIA_OK);
        /* Buffers double, so one may be twice as roomy as the other. */
        if (many.steps > 11 * few.steps || many.bytes > 20 * few.bytes)
            fail_msg("%s, history %d: %.1f times the steps, %.1f times the memory", label, kind,
                     (double)many.steps / (double)few.steps,
                     (double)many.bytes / (double)few.bytes);
        taken++;
    }
    cria_jinja_free(program);
    return taken;
}

static void idioms_are_linear(void **state)
{
    (void)state;
    /* Each runs for every message. */
    static const char *const idioms[] = {
        "{% for j in range(here, -1, -1) %}{% if not ns.found %}"
        "{% set ns.found = messages[j].role %}{% endif %}{% endfor %}",

        "{% for j in range(here + 1, messages|length) %}{% if ns.found %}{% else %}"
        "{% set ns.found = messages[j].get('role') %}{% endif %}{% endfor %}",

        "{% for m in messages %}{% if m.role == 'assistant' and loop.index0 < here %}"
        "{% set ns.found = loop.index0 %}{% endif %}{% endfor %}",

        "{% for m in messages[here:] %}{% if 'tool_calls' not in m %}"
        "{% set ns.found = true %}{% endif %}{% endfor %}",

        "{% for m in messages[:here] %}{% if m.role|lower == 'user' %}"
        "{% set ns.found = m %}{% endif %}{% endfor %}",

        "{% if message.role == 'tool' %}{% for m in messages %}{% for c in m.tool_calls %}"
        "{% if c.id == message.get('tool_call_id') and not ns.found %}{{ ns.count }}{% endif %}"
        "{% set ns.count = ns.count + 1 %}{% endfor %}{% endfor %}{% endif %}",

        "{% if here|string not in all.seen %}{% set all.seen = all.seen + [here|string] %}"
        "{% endif %}",

        "{{ all.seen.append(here) }}{{ all.seen.pop(0) if here is odd }}",

        "{% set all.text = all.text + message.content %}",
    };
    for (size_t i = 0; i < CRIA_COUNT(idioms); i++) {
        char source[1024];
        snprintf(source, sizeof source, "%s%s%s",
                 "{% set all = namespace(seen=[], text='') %}{% for message in messages %}"
                 "{% set here = loop.index0 %}{% set ns = namespace(found=false, count=0) %}",
                 idioms[i], "{{ ns.found }}{% endfor %}");
        assert_int_equal(expect_linear(source, idioms[i]), HISTORIES);
    }
}

static void published_templates_are_linear(void **state)
{
    (void)state;
    glob_t found;
    if (glob(CHECK_PUBLIC_TEMPLATES "/*.jinja", 0, NULL, &found) != 0) {
        print_message("the published templates are absent\n");
        skip();
    }
    for (size_t i = 0; i < found.gl_pathc; i++) {
        cria_buffer source = {0};
        assert_int_equal(cria_read_text(&source, found.gl_pathv[i], NULL), CRIA_OK);
        if (!expect_linear(source.data, found.gl_pathv[i]))
            fail_msg("%s takes no history", found.gl_pathv[i]);
        cria_buffer_free(&source);
    }
    globfree(&found);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(idioms_are_linear),
        cmocka_unit_test(published_templates_are_linear),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
