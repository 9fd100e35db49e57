/* Recursive descent over tags. */
#include "chat/jinja/builtin.h"
#include "chat/jinja/parser.h"
#include "chat/jinja/skip.h"

static jinja_node *parse_statement(jinja_parser *in);

static void expect_close(jinja_parser *in)
{
    if (in->token->kind != JINJA_TOKEN_CLOSE) cria_jinja_unexpected(in, "the end of the tag");
    in->token++;
}

static bool sees_end_of_body(const jinja_parser *in)
{
    const jinja_text name = in->token->text;
    return cria_jinja_sees(in, "else") || cria_jinja_sees(in, "elif") ||
           (in->token->kind == JINJA_TOKEN_NAME && name.size > 3 &&
            memcmp(name.data, "end", 3) == 0);
}

/* Stops at the end of the template, or at the name in a tag such as else or endif. */
static jinja_node *parse_statements(jinja_parser *in)
{
    jinja_node *list = NULL;
    for (jinja_node **tail = &list; in->token->kind != JINJA_TOKEN_END; tail = &(*tail)->next) {
        const jinja_token *token = in->token++;
        if (token->kind == JINJA_TOKEN_DATA) {
            *tail = cria_jinja_node(in, JINJA_NODE_PRINT,
                                    cria_jinja_node(in, JINJA_NODE_CONSTANT, NULL));
            (*tail)->first->value = jinja_string(token->text);
            continue;
        }
        if (token->kind == JINJA_TOKEN_PRINT)
            *tail = cria_jinja_node(in, JINJA_NODE_PRINT, cria_jinja_parse_tuple(in, true));
        else if (sees_end_of_body(in)) break;
        else *tail = parse_statement(in);
        expect_close(in);
    }
    return list;
}

/* From the end of the tag that opens it. */
static jinja_node *parse_body(jinja_parser *in)
{
    cria_jinja_accept(in, ":");
    expect_close(in);
    cria_jinja_descend(in);
    jinja_node *body = parse_statements(in);
    in->depth--;
    return body;
}

/* A body that Jinja makes a function of: a loop around it is out of reach of break. */
static jinja_node *parse_function_body(jinja_parser *in, const char *end)
{
    const bool in_loop = in->in_loop;
    in->in_loop = false;
    jinja_node *body = parse_body(in);
    in->in_loop = in_loop;
    cria_jinja_expect(in, end);
    return body;
}

static jinja_node *parse_target(jinja_parser *in);

static jinja_node *parse_target_item(jinja_parser *in)
{
    if (cria_jinja_accept(in, "(")) {
        cria_jinja_descend(in);
        jinja_node *inner = parse_target(in);
        in->depth--;
        cria_jinja_expect(in, ")");
        return inner;
    }
    jinja_node *node = cria_jinja_parse_named(in, JINJA_NODE_NAME, NULL);
    if (!cria_jinja_accept(in, ".")) return node;
    return cria_jinja_parse_named(in, JINJA_NODE_ATTRIBUTE, node);
}

/* What is assigned to: a name, a namespace's attribute, or a tuple of such. */
static jinja_node *parse_target(jinja_parser *in)
{
    jinja_node *last = parse_target_item(in);
    if (!cria_jinja_sees(in, ",")) return last;
    jinja_node *node = cria_jinja_node(in, JINJA_NODE_TUPLE, NULL);
    node->items = last;
    while (cria_jinja_accept(in, ",") && !cria_jinja_sees(in, "in") && !cria_jinja_sees(in, ")"))
        last = last->next = parse_target_item(in);
    return node;
}

static jinja_node *parse_if(jinja_parser *in)
{
    const jinja_node *unknown = in->unknown;
    jinja_node *chain = NULL, **tail = &chain;
    do {
        jinja_node *node = *tail = cria_jinja_node(in, JINJA_NODE_IF, NULL);
        node->condition = cria_jinja_parse_tuple(in, false);
        node->body = parse_body(in);
        tail = &node->otherwise;
    } while (cria_jinja_accept(in, "elif"));
    if (cria_jinja_accept(in, "else")) *tail = parse_body(in);
    cria_jinja_expect(in, "endif");
    in->unknown = unknown;
    return chain;
}

static jinja_node *parse_for(jinja_parser *in)
{
    jinja_node *node = cria_jinja_node(in, JINJA_NODE_FOR, parse_target(in));
    if (jinja_is_name(node->first, jinja_text_of("loop")))
        cria_jinja_raise(in->run, "a loop's variable cannot be named 'loop'");
    cria_jinja_expect(in, "in");
    node->second = cria_jinja_parse_tuple(in, false);
    if (cria_jinja_accept(in, "if")) node->condition = cria_jinja_parse_expression(in);
    node->recursive = cria_jinja_accept(in, "recursive");
    const unsigned captures = in->captures;
    const bool in_loop = in->in_loop;
    in->in_loop = true;
    node->body = parse_body(in);
    in->in_loop = in_loop;
    if (cria_jinja_accept(in, "else")) node->otherwise = parse_body(in);
    cria_jinja_expect(in, "endfor");
    node->is_captured = in->captures != captures;
    node->search = cria_jinja_search_test(node);
    return node;
}

static jinja_node *parse_captured(jinja_parser *in, jinja_node *target, jinja_node *filter,
                                  const char *end)
{
    jinja_node *node = cria_jinja_node(in, JINJA_NODE_CAPTURE, target);
    while (cria_jinja_accept(in, "|")) filter = cria_jinja_parse_filter(in, filter);
    node->second = filter;
    node->body = parse_body(in);
    cria_jinja_expect(in, end);
    return node;
}

static jinja_node *parse_set(jinja_parser *in)
{
    jinja_node *target = parse_target(in);
    if (!cria_jinja_accept(in, "=")) return parse_captured(in, target, NULL, "endset");
    jinja_node *node = cria_jinja_node(in, JINJA_NODE_SET, target);
    node->second = cria_jinja_parse_tuple(in, true);
    return node;
}

static jinja_node *parse_filter_block(jinja_parser *in)
{
    return parse_captured(in, NULL, cria_jinja_parse_filter(in, NULL), "endfilter");
}

static jinja_node *parse_with(jinja_parser *in)
{
    jinja_node *node = cria_jinja_node(in, JINJA_NODE_WITH, NULL);
    for (jinja_node **tail = &node->items; in->token->kind != JINJA_TOKEN_CLOSE;
         tail = &(*tail)->next) {
        if (node->items) cria_jinja_expect(in, ",");
        *tail = cria_jinja_node(in, JINJA_NODE_SET, parse_target(in));
        cria_jinja_expect(in, "=");
        (*tail)->second = cria_jinja_parse_expression(in);
    }
    node->body = parse_body(in);
    cria_jinja_expect(in, "endwith");
    return node;
}

/* After the opening parenthesis. */
static void parse_parameters(jinja_parser *in, jinja_node *macro)
{
    for (jinja_node **tail = &macro->items; !cria_jinja_accept(in, ")"); tail = &(*tail)->next) {
        if (tail != &macro->items) cria_jinja_expect(in, ",");
        *tail = cria_jinja_parse_named(in, JINJA_NODE_KEYWORD, NULL);
        if (cria_jinja_accept(in, "=")) (*tail)->first = cria_jinja_parse_expression(in);
    }
}

static jinja_node *parse_macro_body(jinja_parser *in, jinja_node *macro, const char *end)
{
    const unsigned outer = in->uses;
    in->uses = 0;
    macro->body = parse_function_body(in, end);
    macro->uses = in->uses;
    in->uses |= outer;
    in->captures++;
    return macro;
}

static jinja_node *parse_macro(jinja_parser *in)
{
    jinja_node *node = cria_jinja_parse_named(in, JINJA_NODE_MACRO, NULL);
    cria_jinja_expect(in, "(");
    parse_parameters(in, node);
    return parse_macro_body(in, node, "endmacro");
}

static jinja_node *parse_call_block(jinja_parser *in)
{
    jinja_node *node = cria_jinja_node(in, JINJA_NODE_CALL_BLOCK, NULL);
    node->name = jinja_text_of("caller");
    if (cria_jinja_accept(in, "(")) parse_parameters(in, node);
    node->first = cria_jinja_parse_expression(in);
    if (node->first->kind != JINJA_NODE_CALL) cria_jinja_unexpected(in, "a call");
    return parse_macro_body(in, node, "endcall");
}

/* It marks text for training, so for us it is only a scope. */
static jinja_node *parse_generation(jinja_parser *in)
{
    jinja_node *node = cria_jinja_node(in, JINJA_NODE_WITH, NULL);
    node->body = parse_function_body(in, "endgeneration");
    return node;
}

static jinja_node *parse_print(jinja_parser *in)
{
    return cria_jinja_node(in, JINJA_NODE_PRINT, cria_jinja_parse_expression(in));
}

static jinja_node *parse_statement(jinja_parser *in)
{
    static const struct {
        const char *name;
        jinja_node *(*parse)(jinja_parser *);
    } tags[] = {
        {"if", parse_if},       {"for", parse_for},         {"set", parse_set},
        {"macro", parse_macro}, {"call", parse_call_block}, {"filter", parse_filter_block},
        {"with", parse_with},   {"print", parse_print},     {"generation", parse_generation},
    };
    for (size_t i = 0; i < CRIA_COUNT(tags); i++)
        if (cria_jinja_accept(in, tags[i].name)) return tags[i].parse(in);

    jinja_node *node = cria_jinja_parse_named(
        in, cria_jinja_sees(in, "break") ? JINJA_NODE_BREAK : JINJA_NODE_CONTINUE, NULL);
    const jinja_text name = node->name;
    if (node->kind != JINJA_NODE_BREAK && !jinja_text_is(name, "continue"))
        cria_jinja_raise(in->run, "the tag '%.*s' is unknown or not supported", JINJA_SHOW(name));
    if (!in->in_loop) cria_jinja_raise(in->run, "'%.*s' is outside a loop", JINJA_SHOW(name));
    return node;
}

const jinja_node *cria_jinja_parse(jinja_run *run, cria_text source)
{
    jinja_parser in = {.run = run, .token = cria_jinja_lex(run, source)};
    jinja_node *statements = parse_statements(&in);
    if (in.token->kind != JINJA_TOKEN_END) cria_jinja_unexpected(&in, "a tag that opens a block");
    if (in.unknown) {
        run->line = in.unknown->line;
        cria_jinja_unknown(run, in.unknown->kind == JINJA_NODE_TEST ? "test" : "filter",
                           in.unknown->name);
    }
    cria_jinja_shadow(run, &statements);
    return statements;
}
