/* Learns what a template shows, by trying small conversations whose texts are @1, @2 and so on.
 * Deciding this once, not by each request's failures, keeps a growing chat's prefix stable.
 *
 * A conversation is a letter for each message:
 *   s d u a r  a system, developer, user's or assistant's message, or a result; as parts: S D U A R
 *   n e        a user's with a name; an empty reply
 *   c p x      a call; two at once; one whose arguments are not JSON
 *   t k        a call after text; after reasoning and text */
#include <ctype.h>
#include <string.h>

#include "chat/template/template.h"

#define TOOL(description, parameters)                                                              \
    "[{\"type\":\"function\",\"function\":{\"name\":\"function_name\",\"description\":"            \
    "\"" description "\",\"parameters\":{\"type\":\"object\",\"required\":[]," parameters "}}}]"
#define STRING "{\"type\":\"string\",\"description\":\"d\"}"

enum { MOST_MESSAGES = 8 };

typedef struct prober {
    cria_variant *variant;
    const char *tools;        /* JSON, or NULL. A word #1 in it has to be shown. */
    const char *name, *value; /* One more variable, as JSON; or NULL. */
    cria_buffer output;       /* Of the last trial. */
    int words;
    cria_status status;
    cria_error *err;
} prober;

static cria_text next_word(prober *p, cria_conversation *c)
{
    return cria_conversation_printf(c, "@%d", ++p->words);
}

static void add_calls(prober *p, cria_conversation *c, cria_message *m, char letter)
{
    while (m->n_calls < (letter == 'p' ? 2U : 1U)) {
        const char *word = next_word(p, c).data;
        json_t *arguments =
            letter == 'x' ? json_sprintf("{%s", word) : json_pack("{ss}", "argument_name", word);
        m->calls[m->n_calls++] = (cria_tool_call){
            .id = cria_text_of(c->n_calls++ ? "call_0123456789b" : "call_0123456789a"),
            .name = cria_text_of("function_name"),
            .arguments = cria_conversation_keep(c, arguments),
        };
    }
}

static void add_message(prober *p, cria_conversation *c, char letter)
{
    static const char roles[] = "sduar";
    const char *role = strchr(roles, letter == 'n' ? 'u' : tolower(letter));
    cria_message *m = &c->messages[c->count++];
    m->role = role ? (cria_role)(role - roles) : CRIA_ASSISTANT;
    m->calls = c->calls + c->n_calls;
    if (letter == 'n') m->name = next_word(p, c);
    if (letter == 'k') cria_content_add(c, &m->reasoning, "", cria_text_of("hm"));
    for (int i = 0; i < (isupper(letter) ? 2 : role || strchr("tk", letter)); i++)
        cria_content_add(c, &m->content, "", next_word(p, c));
    m->content.is_list = isupper(letter);
    if (strchr("cpxtk", letter)) add_calls(p, c, m, letter);
}

static void set_parsed(cria_rendering *r, const char *name, const char *json)
{
    json_t *value;
    if (!json) return;
    cria_json_parse(&value, cria_text_of(json), "a probe", NULL);
    cria_rendering_set(r, name, value);
}

static bool render(prober *p, const char *letters)
{
    cria_message messages[MOST_MESSAGES] = {0};
    cria_tool_call calls[MOST_MESSAGES];
    cria_conversation c = {.messages = messages, .calls = calls, .opens_reply = true};
    cria_rendering r;
    cria_status status = cria_rendering_open(&r, p->variant, &c, NULL, p->err);
    if (status == CRIA_OK) {
        p->words = 0;
        while (*letters) add_message(p, &c, *letters++);
        c.failed |= cria_conversation_pair(&c, NULL) != CRIA_OK;
        cria_messages_give_ids(&c, &p->variant->can);
        cria_messages_set(&r, messages, c.count);
        cria_rendering_add_defaults(&r);
        set_parsed(&r, "tools", p->tools);
        set_parsed(&r, p->name, p->value);
        status = cria_rendering_run(&r, NULL);
    }
    cria_buffer_truncate(&p->output, 0);
    cria_buffer_add(&p->output, r.text.data, status == CRIA_OK ? r.text.size : 0);
    if (c.failed || p->output.failed) p->status = cria_fail_memory(p->err);
    else if (status == CRIA_IO) p->status = status;
    cria_rendering_free(&r);
    cria_conversation_free(&c);
    return status == CRIA_OK && p->status == CRIA_OK;
}

static bool has(const prober *p, const char *text)
{
    return p->output.size && strstr(p->output.data, text);
}

/* Whether the words from `first` on come in order, and nothing is written as Python's data. */
static bool shows_from(prober *p, const char *letters, int first)
{
    if (p->status != CRIA_OK || !render(p, letters) || (p->tools && !has(p, "#1")) ||
        has(p, "'text': '@") || has(p, "\"type\": \"text\", \"text\": \"@") ||
        has(p, "{'argument_name': '@"))
        return false;
    const char *at = p->output.data;
    for (int i = 1; at && i <= p->words; i++)
        at = strstr(i <= first ? p->output.data : at, (char[]){'@', (char)('0' + i), 0});
    return at;
}

static bool shows(prober *p, const char *letters)
{
    return shows_from(p, letters, 1);
}

static bool shows_with(prober *p, const char *name, const char *value, const char *word)
{
    p->name = name;
    p->value = value;
    const bool shown = render(p, "u") && has(p, word);
    p->value = NULL;
    return shown;
}

/* The last eight bytes before a word that was shown, or with NULL before the end. */
static uint64_t bytes_before(const prober *p, const char *word)
{
    const char *at = p->output.data, *end = word ? strstr(at, word) : at + p->output.size;
    uint64_t bytes = 0;
    while (at < end) bytes = bytes << 8 | (uint8_t)*at++;
    return bytes;
}

/* Whether the prompt ends as it does after a user's message. */
static bool opens_reply(prober *p, const char *letters)
{
    const uint64_t usual = shows(p, "u") ? bytes_before(p, NULL) : 0;
    return shows(p, letters) && bytes_before(p, NULL) == usual;
}

static void probe_texts(prober *p, cria_abilities *can)
{
    for (cria_role role = CRIA_SYSTEM; role < CRIA_ROLES; role++) can->parts[role] = true;
    can->needs_parts = !shows(p, "u") && shows(p, "U");
    can->needs_reasoning = !shows(p, "uau");
    /* The first instructions may be shown anywhere: some templates put them in the last turn. */
    can->instructions[CRIA_SYSTEM][CRIA_FIRST] =
        shows(p, "su") && shows_from(p, "suau", 2) && shows_from(p, "sua", 2);
    can->instructions[CRIA_SYSTEM][CRIA_AFTER_FIRST] = shows(p, "ssu");
    can->instructions[CRIA_SYSTEM][CRIA_LATE] = shows(p, "usau") && shows(p, "suasu");
    can->instructions[CRIA_DEVELOPER][CRIA_FIRST] =
        shows(p, "du") && shows(p, "dsu") == shows(p, "ssu");
    can->instructions[CRIA_DEVELOPER][CRIA_AFTER_FIRST] = shows(p, "sdu") && shows(p, "ddu");
    can->instructions[CRIA_DEVELOPER][CRIA_LATE] = shows(p, "udau") && shows(p, "duadu");
    can->parts[CRIA_SYSTEM] = shows(p, "Su");
    can->parts[CRIA_DEVELOPER] = shows(p, "Du");
    can->parts[CRIA_USER] = shows(p, "UaU");
    can->parts[CRIA_ASSISTANT] = shows(p, "uAuA");
    can->speakers = shows(p, "n");
    can->empty_replies = true;
    can->empty_replies = shows(p, "ueu");
    can->consecutive_users = shows(p, "uuauu");
    can->consecutive_replies = shows(p, "uaau") && bytes_before(p, "@2") == bytes_before(p, "@3");
    can->opens_after_reply = opens_reply(p, "ua");
    can->reply_first = shows(p, "auau") && bytes_before(p, "@1") == bytes_before(p, "@3");
    can->without_user = can->reply_first && shows(p, "a") && opens_reply(p, "s");
    can->documents = shows_with(p, "documents", "[{\"title\":\"t\",\"text\":\"#2\"}]", "#2");
}

/* Of the ways to give a call no content, takes the one for which the template writes least. */
static bool find_spelling(prober *p, cria_abilities *can)
{
    size_t least = SIZE_MAX;
    unsigned best = CRIA_NO_CONTENT;
    for (can->beside_calls = CRIA_NO_CONTENT; can->beside_calls <= CRIA_NULL_CONTENT;
         can->beside_calls++) {
        if (!shows(p, "ucraucr") || p->output.size >= least) continue;
        least = p->output.size;
        best = can->beside_calls;
    }
    can->beside_calls = best;
    return least < SIZE_MAX;
}

static bool find_calls(prober *p, cria_abilities *can)
{
    const bool is_kimi = strstr(p->variant->program->source.data, "<|tool_call_argument_begin|>");
    for (int i = 0; i < 4; i++) {
        can->needs_string_arguments = i % 2;
        can->ids = is_kimi ? CRIA_NAMED_IDS : i / 2 ? CRIA_SHORT_IDS : CRIA_ANY_IDS;
        if (!find_spelling(p, can)) continue;
        if (is_kimi && shows(p, "ucrcr") && !has(p, "_name:1<")) can->ids = CRIA_NAMED_IDS_BY_TURN;
        return true;
    }
    return false;
}

static void probe_calls(prober *p, cria_abilities *can)
{
    if (!(can->calls = find_calls(p, can) && shows(p, "ucrcr"))) return;
    can->parts[CRIA_TOOL] = shows(p, "ucR");
    can->parallel_calls = shows(p, "uprrprr");
    can->unanswered_calls = opens_reply(p, "uc") && shows(p, "ucuau") && shows(p, "ucau");
    /* Where neither opens a reply, a call and its result are within one, which has yet to end. */
    can->user_after_result = shows(p, "ucru") && (opens_reply(p, "uc") || opens_reply(p, "ucr"));
    can->lone_results = can->user_after_result && shows(p, "uraru");
    can->reply_first &= shows(p, "cru");
    can->without_user &= shows(p, "cr");
    for (cria_role role = CRIA_SYSTEM; role <= CRIA_DEVELOPER; role++) {
        const char letter = role == CRIA_SYSTEM ? 's' : 'd';
        can->instructions[role][CRIA_FIRST] &= shows_from(p, (char[]){letter, 'u', 'c', 'r', 0}, 2);
        can->instructions[role][CRIA_LATE] &=
            shows(p, (char[]){'u', 'c', 'r', letter, 'c', 'r', 0});
    }
    can->raw_arguments = true;
    can->raw_arguments = shows(p, "uxr");

    can->text_before_call = shows(p, "utrtr");
    can->text_before_old_call = shows(p, "utrau");
    can->text_with_reasoning = shows(p, "ukr");
    const cria_call_syntax *syntax = p->variant->syntax;
    can->needs_inserts = !can->text_before_call && syntax && syntax->open;
    can->needs_inserts = can->needs_inserts && shows(p, "utrtrau");
}

/* Whether the prompt depends on which of two values a variable has. NULL is none. */
static bool depends_on(prober *p, const char *name, const char *one, const char *other)
{
    const bool takes_one = shows_with(p, name, one, "");
    cria_buffer first = p->output;
    p->output = (cria_buffer){0};
    const bool differs =
        takes_one && shows_with(p, name, other, "") && strcmp(first.data, p->output.data) != 0;
    cria_buffer_free(&first);
    return differs;
}

static void probe_thinking(prober *p, cria_abilities *can)
{
    if (depends_on(p, "enable_thinking", "true", "false")) can->thinking_switch = "enable_thinking";
    else if (depends_on(p, "thinking", "true", "false")) can->thinking_switch = "thinking";
    static const char *const least[][2] = {
        {"none", "\"none\""}, {"no_think", "\"no_think\""}, {"minimal", "\"minimal\""}};
    for (size_t i = 0; i < CRIA_COUNT(least) && !can->thinking_switch && !can->least_effort; i++) {
        if (!depends_on(p, "reasoning_effort", least[i][1], "\"high\"")) continue;
        can->least_effort = least[i][0];
        can->needs_effort = !depends_on(p, "reasoning_effort", least[i][1], NULL);
    }
}

static void probe_variant(prober *p)
{
    cria_abilities *can = &p->variant->can;
    const char *tools = p->tools;
    p->tools = NULL;
    can->needs_tools = !render(p, "u") && shows_with(p, "tools", "[]", "");
    p->tools = tools;
    probe_texts(p, can);
    probe_calls(p, can);
    probe_thinking(p, can);
}

static void probe_schemas(prober *p, cria_abilities *can)
{
    p->tools =
        TOOL("#1", "\"properties\":{\"description\":{\"type\":\"string\",\"description\":\"#2\"}}");
    can->hides_names = shows(p, "u") && !has(p, "#2");
    p->tools = TOOL(
        "#1", "\"properties\":{\"p\":{\"anyOf\":[{\"$ref\":\"#/$defs/O\"},{\"const\":\"#2\"}]}},"
              "\"$defs\":{\"O\":{\"const\":\"#3\"}}");
    can->whole_schemas = shows(p, "u") && has(p, "#2") && has(p, "#3");
    p->tools = TOOL("#1", "\"oneOf\":[{\"const\":\"#2\"}]");
    can->root_unions = shows(p, "u") && has(p, "#2");
}

/* Tools are of no use if neither the template nor we know how the model calls them. */
static bool probe_tools(prober *p)
{
    cria_abilities *can = &p->variant->can;
    if (!shows(p, "uau") || !has(p, "argument_name")) return false;
    *can = (cria_abilities){.tools = true};
    probe_variant(p);
    probe_schemas(p, can);
    return can->calls || p->variant->syntax;
}

/* A model is best told to write calls as its own template does. Some garble all but the first. */
static void take_example(prober *p, cria_buffer *example)
{
    const cria_call_syntax *syntax = p->variant->syntax;
    if (!p->variant->can.calls || !syntax || !syntax->open || !syntax->close || !shows(p, "ucrcr"))
        return;
    const char *open = strstr(strstr(p->output.data, "@3"), syntax->open);
    const char *value = open ? strstr(open, "@4") : NULL;
    const char *close = value ? strstr(value, syntax->close) : NULL;
    if (!close) p->variant->syntax = &cria_hermes_syntax;
    else
        cria_buffer_printf(example, "%.*svalue%.*s%s", (int)(value - open), open,
                           (int)(close - value - 2), value + 2, syntax->close);
    if (example->failed) p->status = cria_fail_memory(p->err);
}

cria_status cria_template_probe(cria_variant *plain, cria_variant *with_tools, cria_error *err)
{
    prober p = {.variant = plain, .err = err};
    probe_variant(&p);

    p.variant = with_tools;
    p.tools = TOOL("#1", "\"properties\":{\"argument_name\":" STRING "}");
    with_tools->can = plain->can;
    if (!probe_tools(&p)) {
        *with_tools = *plain;
        p.tools = NULL;
        take_example(&p, &with_tools->example);
        with_tools->can.calls = with_tools->example.size > 0;
    }
    if (!with_tools->syntax) with_tools->syntax = &cria_hermes_syntax;
    cria_buffer_free(&p.output);
    return p.status;
}
