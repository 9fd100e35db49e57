/* Learns what a template can render by trying small conversations whose texts are @1, @2 and so on.
 * Deciding this once, not by each request's failures, keeps a growing chat's prefix stable. */
#include <stdio.h>
#include <string.h>

#include "base/json.h"
#include "base/memory.h"
#include "chat/template.h"

#define SAYS(role, text) "{\"role\":\"" role "\",\"content\":\"" text "\"}"
#define PARTS(text) "\"content\":[{\"type\":\"text\",\"text\":\"" text "\"}]"
#define CALL(id, arguments)                                                                        \
    "{\"id\":\"" id                                                                                \
    "\",\"type\":\"function\",\"function\":{\"name\":\"f\",\"arguments\":" arguments "}}"
#define CALLS(members, calls) "{\"role\":\"assistant\"," members "\"tool_calls\":[" calls "]}"
#define RESULT(id, content)                                                                        \
    "{\"role\":\"tool\",\"name\":\"f\",\"tool_call_id\":\"" id "\"," content "}"
#define FIRST_ID "call00001"
#define MAPPING "{\"p\":\"@2\"}"
#define TOOLS                                                                                      \
    "[{\"type\":\"function\",\"function\":{\"name\":\"f\",\"description\":\"d\",\"parameters\":{"  \
    "\"type\":\"object\","                                                                         \
    "\"properties\":{\"p\":{\"type\":\"string\",\"description\":\"d\"}},\"required\":[\"p\"]}}}]"

typedef struct prober {
    const cria_jinja *program;
    const json_t *variables;
    bool with_tools, out_of_memory;
} prober;

static json_t *parse(const char *text)
{
    json_t *value;
    cria_json_parse(&value, cria_text_of(text), "a probe", NULL);
    return value;
}

/* Whether the output has @1 to @count in order, and shows no part as data. */
static bool has_in_order(const char *output, int count)
{
    if (strstr(output, "'text': '@") || strstr(output, "\"text\": \"@")) return false;
    for (int i = 1; output && i <= count; i++)
        output = strstr(output, (char[]){'@', (char)('0' + i), 0});
    return output;
}

/* `messages` is JSON without its brackets, and a format that takes the strings after it. */
CRIA_PRINTF(3) static bool renders(prober *probe, int count, const char *messages, ...)
{
    char inner[1024], text[sizeof inner + 512];
    va_list arguments;
    va_start(arguments, messages);
    vsnprintf(inner, sizeof inner, messages, arguments);
    va_end(arguments);
    snprintf(text, sizeof text,
             "{\"messages\":[%s],\"tools\":%s,\"documents\":null,\"add_generation_prompt\":true}",
             inner, probe->with_tools ? TOOLS : "null");

    json_t *variables = parse(text);
    cria_buffer output = {0}, flags = {0};
    cria_status status = CRIA_NO_MEMORY;
    if (json_object_update_missing(variables, (json_t *)probe->variables) == 0)
        status = cria_jinja_render(probe->program, &(cria_jinja_input){variables, true}, &output,
                                   &flags, NULL);
    const bool shown = status == CRIA_OK && has_in_order(output.data ? output.data : "", count);
    probe->out_of_memory |= status == CRIA_NO_MEMORY;
    cria_buffer_free(&output);
    cria_buffer_free(&flags);
    json_decref(variables);
    return shown;
}

static void probe_texts(prober *probe, cria_abilities *can)
{
    for (cria_role role = CRIA_SYSTEM; role <= CRIA_DEVELOPER; role++) {
        const char *name = role == CRIA_SYSTEM ? "system" : "developer";
        bool *keeps = can->instructions[role];
        keeps[CRIA_FIRST] = renders(probe, 1, SAYS("%s", "@1") "," SAYS("user", "u"), name);
        keeps[CRIA_AFTER_FIRST] = renders(
            probe, 3, SAYS("system", "@1") "," SAYS("%s", "@2") "," SAYS("user", "@3"), name);
        keeps[CRIA_LATE] = renders(probe, 4,
                                   SAYS("user", "@1") "," SAYS("%s", "@2") "," SAYS(
                                       "assistant", "@3") "," SAYS("user", "@4"),
                                   name);
        can->parts[role] =
            renders(probe, 1, "{\"role\":\"%s\"," PARTS("@1") "}," SAYS("user", "u"), name);
    }
    can->parts[CRIA_USER] = renders(probe, 1, "{\"role\":\"user\"," PARTS("@1") "}");
    can->parts[CRIA_ASSISTANT] = renders(
        probe, 1, SAYS("user", "u") ",{\"role\":\"assistant\"," PARTS("@1") "}," SAYS("user", "u"));
    can->consecutive_users = renders(probe, 2, SAYS("user", "@1") "," SAYS("user", "@2"));
    can->needs_parts = can->parts[CRIA_USER] && !renders(probe, 1, SAYS("user", "@1"));
}

static bool renders_call(prober *probe, const char *members, const char *arguments)
{
    return renders(probe, 3,
                   SAYS("user", "@1") "," CALLS("%s", CALL(FIRST_ID, "%s")) "," RESULT(
                       FIRST_ID, "\"content\":\"@3\""),
                   members, arguments);
}

static void probe_calls(prober *probe, cria_abilities *can)
{
    static const char *const contents[] = {"", "\"content\":\"\",", "\"content\":null,"};
    const char *content = contents[CRIA_EMPTY_CONTENT], *arguments = MAPPING;
    can->beside_calls = CRIA_EMPTY_CONTENT;
    for (size_t i = 0; i < 2 * CRIA_COUNT(contents) && !can->calls; i++) {
        const bool as_string = i >= CRIA_COUNT(contents);
        const char *tried = as_string ? "\"{\\\"p\\\":\\\"@2\\\"}\"" : MAPPING;
        can->calls = renders_call(probe, contents[i % CRIA_COUNT(contents)], tried);
        if (!can->calls) continue;
        can->needs_string_arguments = as_string;
        can->beside_calls = i % CRIA_COUNT(contents);
        content = contents[can->beside_calls];
        arguments = tried;
    }
    can->raw_arguments = renders_call(probe, content, "\"{@2\"");
    can->content_with_reasoning =
        renders_call(probe, "\"content\":\"c\",\"reasoning_content\":\"r\",\"thinking\":\"r\",",
                     arguments) ||
        !renders_call(probe, "\"content\":\"c\",", arguments);
    can->parallel_calls = renders(
        probe, 3,
        SAYS("user", "@1") "," CALLS(
            "%s",
            CALL("call00000", "%s") "," CALL(
                FIRST_ID, "%s")) "," RESULT("call00000",
                                            "\"content\":\"r\"") "," RESULT(FIRST_ID,
                                                                            "\"content\":\"@3\""),
        content, can->needs_string_arguments ? "\"{}\"" : "{\"p\":\"x\"}", arguments);
    can->parts[CRIA_TOOL] = renders(
        probe, 3,
        SAYS("user", "@1") "," CALLS("%s", CALL(FIRST_ID, "%s")) "," RESULT(FIRST_ID, PARTS("@3")),
        content, arguments);
}

bool cria_template_probe(const cria_template *chat, cria_variant *variant)
{
    json_t *variables = parse("{\"bos_token\":\"\",\"eos_token\":\"\"}");
    prober probe = {variant->program, variables, false,
                    json_object_update(variables, chat->tokens) != 0};
    /* A tool_use template may refuse to work without tools. */
    probe.with_tools = !renders(&probe, 0, SAYS("user", "u"));
    probe_texts(&probe, &variant->can);
    probe.with_tools = true;
    probe_calls(&probe, &variant->can);
    json_decref(variables);
    return !probe.out_of_memory;
}

const char *cria_template_nearest_effort(const cria_variant *variant, const json_t *variables,
                                         const char *effort)
{
    static const char *const levels[] = {"none", "minimal", "low", "medium",
                                         "high", "xhigh",   "max"};
    const int count = CRIA_COUNT(levels);
    int asked = 0;
    while (asked < count && strcmp(levels[asked], effort) != 0) asked++;
    json_t *changed = cria_json_copy(variables);
    prober probe = {.program = variant->program, .variables = changed, .out_of_memory = !changed};
    for (int i = 0; changed && asked < count && i < 2 * count; i++) {
        const int level = asked + (i % 2 ? (i + 1) / 2 : -i / 2); /* 0, +1, -1, +2, ... */
        if (level < 0 || level >= count || (level == 0 && asked > 0)) continue;
        probe.out_of_memory |=
            json_object_set_new(changed, "reasoning_effort", json_string(levels[level])) != 0;
        if (!renders(&probe, 0, SAYS("user", "u"))) continue;
        effort = levels[level];
        break;
    }
    json_decref(changed);
    return probe.out_of_memory ? NULL : effort;
}
