/* Reads GBNF. The first error stops the parser by moving it to the end of the text. */
#include "sample/grammar/grammar.h"

#include <ctype.h>
#include <jansson.h>
#include <string.h>

#include "base/limits.h"
#include "base/memory.h"
#include "base/utf8.h"

typedef struct parser {
    cria_grammar *grammar;
    const cria_grammar_source *source;
    const char *at, *end;
    int line, depth;
    json_t *rules; /* From names to nodes. */
    cria_error *err;
    bool failed;
} parser;

static int32_t fail(parser *p, const char *problem)
{
    if (p->failed) return 0;
    cria_text rest = {p->at, 0};
    while (rest.size < 24 && p->at + rest.size < p->end && (unsigned char)p->at[rest.size] >= ' ')
        rest.size++;
    rest.size -= cria_utf8_incomplete_tail(rest.data, rest.size);
    if (rest.size && cria_utf8_valid(rest.data, rest.size))
        cria_error_set(p->err, "line %d: %s, at `%.*s`", p->line, problem, (int)rest.size, p->at);
    else cria_error_set(p->err, "line %d: %s", p->line, problem);
    p->failed = true;
    p->at = p->end;
    return 0;
}

static int peek(const parser *p)
{
    return p->at < p->end ? (unsigned char)*p->at : -1;
}

static bool take(parser *p, const char *text)
{
    const size_t size = strlen(text);
    if ((size_t)(p->end - p->at) < size || memcmp(p->at, text, size) != 0) return false;
    p->at += size;
    return true;
}

static bool at_line_end(const parser *p)
{
    return peek(p) == '\n' || peek(p) == '\r' || peek(p) < 0;
}

static void skip_space(parser *p, bool line_ends)
{
    for (;;) {
        if (take(p, "#"))
            while (!at_line_end(p)) p->at++;
        else if (line_ends && take(p, "\n")) p->line++;
        else if (!take(p, " ") && !take(p, "\t") && !(line_ends && take(p, "\r"))) return;
    }
}

static bool is_name(int c)
{
    return ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || isdigit(c) || c == '-' || c == '_';
}

static int32_t read_number(parser *p)
{
    if (!isdigit(peek(p))) return fail(p, "expected a number");
    int64_t value = 0;
    for (; isdigit(peek(p)); p->at++)
        if ((value = value * 10 + *p->at - '0') >= CRIA_UNBOUNDED)
            return fail(p, "a number must be below 2147483647");
    return (int32_t)value;
}

static uint32_t read_character(parser *p)
{
    uint32_t point = 0;
    if (!take(p, "\\")) {
        const size_t size =
            p->at < p->end ? cria_utf8_decode(p->at, (size_t)(p->end - p->at), &point) : 0;
        if (!size) fail(p, p->at < p->end ? "the text is not UTF-8" : "a quote or [ is not closed");
        p->at += size;
        p->line += point == '\n';
        return point;
    }
    const int digits = take(p, "x") ? 2 : take(p, "u") ? 4 : take(p, "U") ? 8 : 0;
    if (digits) {
        if (cria_read_hexadecimal(&p->at, p->end, digits, &point) && point <= CRIA_LAST_CHARACTER)
            return point;
        return (uint32_t)fail(p, "expected a character as \\xNN, \\uNNNN or \\UNNNNNNNN");
    }
    static const char written[] = "tnr\\\"[]-", meant[] = "\t\n\r\\\"[]-";
    const char *escape = peek(p) > 0 ? strchr(written, peek(p)) : NULL;
    if (!escape) return (uint32_t)fail(p, "unknown escape");
    p->at++;
    return (uint32_t)meant[escape - written];
}

/* Joins from the right, so that the matcher's stacks stay short. */
typedef struct chain {
    int32_t head, last_pair;
} chain;

static void extend(parser *p, chain *items, int32_t item)
{
    cria_grammar *grammar = p->grammar;
    const int32_t last = items->last_pair ? grammar->nodes[items->last_pair].second : items->head;
    const int32_t pair = last ? cria_grammar_join(grammar, CRIA_NODE_SEQUENCE, last, item) : item;
    if (items->last_pair) grammar->nodes[items->last_pair].second = pair;
    else items->head = pair;
    if (last) items->last_pair = pair;
}

static int32_t read_literal(parser *p)
{
    chain characters = {0};
    while (!p->failed && !take(p, "\"")) {
        const uint32_t point = read_character(p);
        extend(p, &characters, cria_grammar_characters(p->grammar, CRIA_CHARSET_OF(point)));
    }
    return characters.head;
}

/* A class, from after its [, or with `any` the dot. */
static int32_t read_class(parser *p, bool any)
{
    cria_charset set = {0};
    const bool invert = any || take(p, "^");
    while (!any && !p->failed && !take(p, "]")) {
        const uint32_t first = read_character(p);
        const bool is_range = p->end - p->at > 1 && p->at[1] != ']' && take(p, "-");
        cria_charset_add(&set, first, is_range ? read_character(p) : first);
    }
    cria_charset_normalize(&set, invert);
    const int32_t node = cria_grammar_characters(p->grammar, &set);
    cria_free(set.ranges);
    return node;
}

/* <[id]> or <text>, from after the <. */
static int32_t read_token(parser *p, cria_node_kind kind)
{
    const cria_tokenizer *tokenizer = p->source->tokenizer;
    const char *start = p->at - 1;
    int32_t id = -1;
    if (take(p, "[")) {
        id = read_number(p);
        if (!take(p, "]>")) return fail(p, "expected ]>");
    } else {
        while (!take(p, ">")) {
            if (at_line_end(p)) return fail(p, "expected >");
            p->at++;
        }
        if (tokenizer)
            id = cria_tokenizer_find(tokenizer, (cria_text){start, (size_t)(p->at - start)});
    }
    if (id >= 0 && tokenizer && id < cria_tokenizer_size(tokenizer))
        return cria_grammar_add(p->grammar, (cria_grammar_node){.kind = kind, .least = id});
    p->at = start;
    return fail(p, "the model has no such token");
}

/* The node of the rule whose name comes next. It has no body until it is defined. */
static int32_t read_name(parser *p)
{
    cria_grammar *grammar = p->grammar;
    const char *name = p->at;
    while (is_name(peek(p))) p->at++;
    const size_t size = (size_t)(p->at - name);
    if (!size) return fail(p, "expected the name of a rule");
    const json_t *known = json_object_getn(p->rules, name, size);
    if (known) return (int32_t)json_integer_value(known);

    const cria_grammar_node rule = {.kind = CRIA_NODE_RULE,
                                    .first = CRIA_NO_NODE,
                                    .least = (int32_t)grammar->names.size,
                                    .most = p->line};
    const int32_t node = cria_grammar_add(grammar, rule);
    cria_buffer_add(&grammar->names, name, size);
    cria_buffer_add_byte(&grammar->names, '\0');
    if (json_object_setn_new(p->rules, name, size, json_integer(node)) != 0)
        grammar->status = CRIA_NO_MEMORY;
    return node;
}

static int32_t read_choice(parser *p);

/* CRIA_NO_NODE if none begins here. */
static int32_t read_item(parser *p)
{
    if (take(p, "\"")) return read_literal(p);
    if (take(p, "[")) return read_class(p, false);
    if (take(p, ".")) return read_class(p, true);
    if (take(p, "<")) return read_token(p, CRIA_NODE_TOKEN);
    if (take(p, "!<")) return read_token(p, CRIA_NODE_NOT_TOKEN);
    if (is_name(peek(p))) return read_name(p);
    if (p->source->own && take(p, "^"))
        return cria_grammar_add(p->grammar, (cria_grammar_node){.kind = CRIA_NODE_CUT});
    if (p->source->own && take(p, "~"))
        return cria_grammar_add(p->grammar, (cria_grammar_node){CRIA_NODE_BYTE, .most = UINT8_MAX});
    if (!take(p, "(")) return CRIA_NO_NODE;
    _Static_assert(CRIA_MAX_GRAMMAR_DEPTH == 256, "the message names the limit");
    if (++p->depth > CRIA_MAX_GRAMMAR_DEPTH)
        return fail(p, "parentheses nest too deeply (the limit is 256)");
    const int32_t node = read_choice(p);
    p->depth--;
    return take(p, ")") ? node : fail(p, "expected )");
}

static void read_bounds(parser *p, cria_grammar_node *repeat)
{
    if (take(p, "=")) repeat->kind = CRIA_NODE_GRANT;
    else if (take(p, "-")) repeat->kind = CRIA_NODE_SPEND;
    skip_space(p, p->depth > 0);
    repeat->least = repeat->most = read_number(p);
    skip_space(p, p->depth > 0);
    if (repeat->kind == CRIA_NODE_REPEAT && take(p, ",")) {
        skip_space(p, p->depth > 0);
        repeat->most = isdigit(peek(p)) ? read_number(p) : CRIA_UNBOUNDED;
        skip_space(p, p->depth > 0);
    }
    if (repeat->least > repeat->most) fail(p, "the lower bound exceeds the upper one");
    if (!take(p, "}")) fail(p, "expected }");
}

static int32_t read_repetitions(parser *p, int32_t item)
{
    for (;;) {
        skip_space(p, p->depth > 0);
        cria_grammar_node repeat = {
            .kind = CRIA_NODE_REPEAT, .first = item, .most = CRIA_UNBOUNDED};
        if (take(p, "+")) repeat.least = 1;
        else if (take(p, "?")) repeat.most = 1;
        else if (take(p, "{")) read_bounds(p, &repeat);
        else if (!take(p, "*")) return item;
        item = repeat.most ? cria_grammar_add(p->grammar, repeat) : 0;
    }
}

static int32_t read_choice(parser *p)
{
    int32_t choice = CRIA_NO_NODE;
    do {
        skip_space(p, true);
        chain items = {0};
        for (int32_t item; (item = read_item(p)) != CRIA_NO_NODE;)
            extend(p, &items, read_repetitions(p, item));
        choice = cria_grammar_join(p->grammar, CRIA_NODE_CHOICE, choice, items.head);
    } while (take(p, "|"));
    return choice;
}

/* A later definition replaces an earlier one. */
static void read_rule(parser *p)
{
    const int line = p->line;
    const int32_t rule = read_name(p);
    skip_space(p, false);
    if (!take(p, "::=")) fail(p, "expected ::=");
    const int32_t body = read_choice(p);
    if (!at_line_end(p)) fail(p, "expected the end of the rule");
    if (p->failed || !rule) return;
    p->grammar->nodes[rule].first = body;
    p->grammar->nodes[rule].most = line;
}

cria_status cria_grammar_parse(cria_grammar *grammar, const cria_grammar_source *source,
                               int32_t *root, cria_error *err)
{
    const cria_text text = source->text;
    if (text.size > CRIA_MAX_GRAMMAR_BYTES)
        return cria_fail(err, CRIA_BAD_INPUT, "the grammar has %zu bytes; the limit is %d",
                         text.size, CRIA_MAX_GRAMMAR_BYTES);
    parser p = {.grammar = grammar,
                .source = source,
                .at = text.data,
                .end = text.data + text.size,
                .line = 1,
                .rules = json_object(),
                .err = err};
    const size_t first_node = grammar->count;
    take(&p, "\xef\xbb\xbf");
    for (skip_space(&p, true); p.at < p.end; skip_space(&p, true)) read_rule(&p);
    *root = (int32_t)json_integer_value(json_object_get(p.rules, "root"));
    json_decref(p.rules);

    if (p.failed) return CRIA_BAD_INPUT;
    if (grammar->status != CRIA_OK || grammar->names.failed)
        return cria_grammar_finish(grammar, 0, err);
    for (size_t i = first_node; i < grammar->count; i++) {
        const cria_grammar_node *node = &grammar->nodes[i];
        if (node->kind == CRIA_NODE_RULE && node->first == CRIA_NO_NODE)
            return cria_fail(err, CRIA_BAD_INPUT, "line %d: the rule `%.80s` is not defined",
                             node->most, grammar->names.data + node->least);
    }
    if (!*root)
        return cria_fail(err, CRIA_BAD_INPUT, "there is no rule `root`; begin with root ::=");
    return CRIA_OK;
}
