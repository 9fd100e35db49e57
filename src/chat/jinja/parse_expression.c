/* Recursive descent over expressions, with Jinja's precedence. */
#include "base/limits.h"
#include "chat/jinja/builtin.h"
#include "chat/jinja/parser.h"

jinja_node *cria_jinja_node(jinja_parser *in, jinja_node_kind kind, jinja_node *first)
{
    in->run->line = in->token->line;
    jinja_node *node = cria_jinja_alloc(in->run, 1, sizeof *node);
    *node = (jinja_node){.kind = kind, .line = in->token->line, .first = first};
    return node;
}

void cria_jinja_descend(jinja_parser *in)
{
    in->run->line = in->token->line;
    if (++in->depth > CRIA_MAX_TEMPLATE_DEPTH)
        cria_jinja_raise(in->run, "the template nests deeper than the limit of %d",
                         CRIA_MAX_TEMPLATE_DEPTH);
}

static bool token_is(const jinja_token *token, const char *word)
{
    return (token->kind == JINJA_TOKEN_NAME || token->kind == JINJA_TOKEN_SYMBOL) &&
           jinja_text_is(token->text, word);
}

bool cria_jinja_sees(const jinja_parser *in, const char *word)
{
    return token_is(in->token, word);
}

bool cria_jinja_accept(jinja_parser *in, const char *word)
{
    const bool seen = cria_jinja_sees(in, word);
    in->token += seen;
    return seen;
}

void cria_jinja_unexpected(jinja_parser *in, const char *wanted)
{
    in->run->line = in->token->line;
    cria_jinja_raise(in->run, "expected %s, but found %.*s", wanted, JINJA_SHOW(in->token->text));
}

void cria_jinja_expect(jinja_parser *in, const char *word)
{
    if (!cria_jinja_accept(in, word)) cria_jinja_unexpected(in, word);
}

static jinja_node *constant(jinja_parser *in, jinja_value value)
{
    jinja_node *node = cria_jinja_node(in, JINJA_NODE_CONSTANT, NULL);
    node->value = value;
    return node;
}

/* Whether a bracketed list has another item; takes the comma before it, or the closing bracket. */
static bool more_items(jinja_parser *in, const jinja_node *list, const char *closer)
{
    if (list->items && !cria_jinja_sees(in, closer)) cria_jinja_expect(in, ",");
    return !cria_jinja_accept(in, closer);
}

static jinja_node *parse_collection(jinja_parser *in, jinja_node_kind kind, const char *closer)
{
    jinja_node *node = cria_jinja_node(in, kind, NULL);
    for (jinja_node **tail = &node->items; more_items(in, node, closer); tail = &(*tail)->next) {
        *tail = cria_jinja_parse_expression(in);
        if (kind != JINJA_NODE_DICT) continue;
        cria_jinja_expect(in, ":");
        tail = &(*tail)->next;
        *tail = cria_jinja_parse_expression(in);
    }
    return node;
}

jinja_node *cria_jinja_parse_named(jinja_parser *in, jinja_node_kind kind, jinja_node *first)
{
    jinja_node *node = cria_jinja_node(in, kind, first);
    if (in->token->kind != JINJA_TOKEN_NAME) cria_jinja_unexpected(in, "a name");
    node->name = in->token++->text;
    return node;
}

static jinja_node *parse_name(jinja_parser *in)
{
    if (cria_jinja_accept(in, "true") || cria_jinja_accept(in, "True"))
        return constant(in, jinja_bool(true));
    if (cria_jinja_accept(in, "false") || cria_jinja_accept(in, "False"))
        return constant(in, jinja_bool(false));
    if (cria_jinja_accept(in, "none") || cria_jinja_accept(in, "None"))
        return constant(in, jinja_none());
    if (cria_jinja_sees(in, "varargs")) in->uses |= JINJA_USES_VARARGS;
    if (cria_jinja_sees(in, "kwargs")) in->uses |= JINJA_USES_KWARGS;
    if (cria_jinja_sees(in, "caller")) in->uses |= JINJA_USES_CALLER;
    jinja_node *node = cria_jinja_parse_named(in, JINJA_NODE_NAME, NULL);
    if (jinja_text_is(node->name, "loop"))
        in->captures += !cria_jinja_sees(in, ".") || token_is(in->token + 1, "cycle") ||
                        token_is(in->token + 1, "changed");
    return node;
}

static jinja_node *parse_constant(jinja_parser *in)
{
    jinja_node *node = constant(in, in->token->value);
    if (in->token++->value.kind != JINJA_STRING) return node;
    for (; in->token->value.kind == JINJA_STRING; in->token++)
        node->value.text = cria_jinja_concatenate(in->run, node->value.text, in->token->value.text);
    node->value.text.store = NULL; /* Renderings share the tree, so they may not extend it. */
    return node;
}

static jinja_node *parse_primary(jinja_parser *in)
{
    if (in->token->kind == JINJA_TOKEN_NAME) return parse_name(in);
    if (in->token->kind == JINJA_TOKEN_CONSTANT) return parse_constant(in);
    if (cria_jinja_accept(in, "[")) return parse_collection(in, JINJA_NODE_LIST, "]");
    if (cria_jinja_accept(in, "{")) return parse_collection(in, JINJA_NODE_DICT, "}");
    if (!cria_jinja_accept(in, "(")) cria_jinja_unexpected(in, "an expression");
    jinja_node *node = cria_jinja_sees(in, ")") ? cria_jinja_node(in, JINJA_NODE_TUPLE, NULL)
                                                : cria_jinja_parse_tuple(in, true);
    cria_jinja_expect(in, ")");
    return node;
}

/* After the opening parenthesis. */
static jinja_node *parse_arguments(jinja_parser *in, jinja_node *call)
{
    for (jinja_node **tail = &call->items; more_items(in, call, ")"); tail = &(*tail)->next) {
        if (cria_jinja_accept(in, "*")) {
            *tail = cria_jinja_node(in, JINJA_NODE_SPREAD, NULL);
        } else if (cria_jinja_accept(in, "**")) {
            *tail = cria_jinja_node(in, JINJA_NODE_SPREAD_DICT, NULL);
        } else if (in->token->kind == JINJA_TOKEN_NAME && token_is(in->token + 1, "=")) {
            *tail = cria_jinja_parse_named(in, JINJA_NODE_KEYWORD, NULL);
            cria_jinja_expect(in, "=");
        }
        jinja_node *value = cria_jinja_parse_expression(in);
        if (*tail) (*tail)->first = value;
        else *tail = value;
    }
    return call;
}

static jinja_node *parse_bound(jinja_parser *in)
{
    if (cria_jinja_sees(in, ":") || cria_jinja_sees(in, "]")) return constant(in, jinja_none());
    return cria_jinja_parse_expression(in);
}

static jinja_node *parse_subscript(jinja_parser *in, jinja_node *owner)
{
    jinja_node *node = cria_jinja_node(in, JINJA_NODE_ITEM, owner);
    node->second =
        cria_jinja_sees(in, ":") ? constant(in, jinja_none()) : cria_jinja_parse_tuple(in, true);
    if (cria_jinja_accept(in, ":")) {
        node->kind = JINJA_NODE_SLICE;
        node->items = node->second;
        node->second = NULL;
        node->items->next = parse_bound(in);
        node->items->next->next =
            cria_jinja_accept(in, ":") ? parse_bound(in) : constant(in, jinja_none());
    }
    cria_jinja_expect(in, "]");
    return node;
}

static jinja_node *parse_postfix(jinja_parser *in, jinja_node *node)
{
    for (;;) {
        if (cria_jinja_accept(in, "(")) {
            node = parse_arguments(in, cria_jinja_node(in, JINJA_NODE_CALL, node));
        } else if (cria_jinja_accept(in, "[")) {
            node = parse_subscript(in, node);
        } else if (!cria_jinja_accept(in, ".")) {
            return node;
        } else if (in->token->value.kind == JINJA_INT) {
            node = cria_jinja_node(in, JINJA_NODE_ITEM, node);
            node->second = parse_constant(in);
        } else {
            node = cria_jinja_parse_named(in, JINJA_NODE_ATTRIBUTE, node);
        }
    }
}

static jinja_node *parse_builtin(jinja_parser *in, jinja_node_kind kind, jinja_node *input)
{
    jinja_node *node = cria_jinja_parse_named(in, kind, input);
    node->builtin = cria_jinja_find_filter_or_test(node->name, kind == JINJA_NODE_TEST);
    if (!node->builtin && !in->unknown) in->unknown = node;
    return node;
}

jinja_node *cria_jinja_parse_filter(jinja_parser *in, jinja_node *input)
{
    jinja_node *node = parse_builtin(in, JINJA_NODE_FILTER, input);
    return cria_jinja_accept(in, "(") ? parse_arguments(in, node) : node;
}

/* A test's one argument needs no parentheses. */
static bool sees_bare_argument(const jinja_parser *in)
{
    if (in->token->kind == JINJA_TOKEN_NAME)
        return !cria_jinja_sees(in, "else") && !cria_jinja_sees(in, "or") &&
               !cria_jinja_sees(in, "and");
    return in->token->kind == JINJA_TOKEN_CONSTANT || cria_jinja_sees(in, "[") ||
           cria_jinja_sees(in, "{");
}

static jinja_node *parse_test(jinja_parser *in, jinja_node *input)
{
    const bool negated = cria_jinja_accept(in, "not");
    jinja_node *node = parse_builtin(in, JINJA_NODE_TEST, input);
    if (cria_jinja_accept(in, "(")) parse_arguments(in, node);
    else if (sees_bare_argument(in)) node->items = parse_postfix(in, parse_primary(in));
    return negated ? cria_jinja_node(in, JINJA_NODE_NOT, node) : node;
}

static jinja_node *parse_signed(jinja_parser *in)
{
    const bool minus = cria_jinja_accept(in, "-");
    if (!minus && !cria_jinja_accept(in, "+")) return parse_postfix(in, parse_primary(in));
    cria_jinja_descend(in);
    jinja_node *node = cria_jinja_node(in, JINJA_NODE_NEGATE, parse_signed(in));
    in->depth--;
    return minus ? node : cria_jinja_node(in, JINJA_NODE_NEGATE, node); /* +x is --x. */
}

static jinja_node *parse_filtered(jinja_parser *in)
{
    jinja_node *node = parse_signed(in);
    for (;;) {
        if (cria_jinja_accept(in, "|")) node = cria_jinja_parse_filter(in, node);
        else if (cria_jinja_accept(in, "is")) node = parse_test(in, node);
        else if (cria_jinja_accept(in, "("))
            node = parse_arguments(in, cria_jinja_node(in, JINJA_NODE_CALL, node));
        else return node;
    }
}

enum { COMPARISON, SUM, JOIN, PRODUCT, POWER, FILTERED }; /* From loosest to tightest. */

/* Takes an operator of the given level, and returns a BINARY node for it; or NULL. */
static jinja_node *accept_operator(jinja_parser *in, int level, jinja_node *first)
{
    static const struct {
        const char *word;
        int level;
    } operators[] = {
        [JINJA_ADD] = {"+", SUM},
        [JINJA_SUBTRACT] = {"-", SUM},
        [JINJA_MULTIPLY] = {"*", PRODUCT},
        [JINJA_DIVIDE] = {"/", PRODUCT},
        [JINJA_FLOOR_DIVIDE] = {"//", PRODUCT},
        [JINJA_MODULO] = {"%", PRODUCT},
        [JINJA_POWER] = {"**", POWER},
        [JINJA_JOIN] = {"~", JOIN},
        [JINJA_EQUAL] = {"==", COMPARISON},
        [JINJA_NOT_EQUAL] = {"!=", COMPARISON},
        [JINJA_LESS] = {"<", COMPARISON},
        [JINJA_LESS_EQUAL] = {"<=", COMPARISON},
        [JINJA_GREATER] = {">", COMPARISON},
        [JINJA_GREATER_EQUAL] = {">=", COMPARISON},
        [JINJA_IN] = {"in", COMPARISON},
        [JINJA_NOT_IN] = {"not", COMPARISON},
    };
    for (jinja_operator op = 0; op < CRIA_COUNT(operators); op++) {
        if (operators[op].level != level || !cria_jinja_accept(in, operators[op].word)) continue;
        if (op == JINJA_NOT_IN) cria_jinja_expect(in, "in");
        jinja_node *node = cria_jinja_node(in, JINJA_NODE_BINARY, first);
        node->op = op;
        return node;
    }
    return NULL;
}

static jinja_node *parse_arithmetic(jinja_parser *in, int level)
{
    if (level == FILTERED) return parse_filtered(in);
    jinja_node *node = parse_arithmetic(in, level + 1);
    for (jinja_node *outer; (outer = accept_operator(in, level, node)); node = outer)
        outer->second = parse_arithmetic(in, level + 1);
    return node;
}

static jinja_node *parse_comparison(jinja_parser *in)
{
    jinja_node *first = parse_arithmetic(in, SUM), *links = NULL;
    for (jinja_node **tail = &links; (*tail = accept_operator(in, COMPARISON, NULL));
         tail = &(*tail)->next)
        (*tail)->second = parse_arithmetic(in, SUM);
    if (!links) return first;
    jinja_node *node = cria_jinja_node(in, JINJA_NODE_COMPARE, first);
    node->items = links;
    return node;
}

static jinja_node *parse_not(jinja_parser *in)
{
    cria_jinja_descend(in);
    jinja_node *node = cria_jinja_accept(in, "not")
                           ? cria_jinja_node(in, JINJA_NODE_NOT, parse_not(in))
                           : parse_comparison(in);
    in->depth--;
    return node;
}

static jinja_node *parse_and(jinja_parser *in)
{
    jinja_node *node = parse_not(in);
    while (cria_jinja_accept(in, "and")) {
        node = cria_jinja_node(in, JINJA_NODE_AND, node);
        node->second = parse_not(in);
    }
    return node;
}

static jinja_node *parse_or(jinja_parser *in)
{
    jinja_node *node = parse_and(in);
    while (cria_jinja_accept(in, "or")) {
        node = cria_jinja_node(in, JINJA_NODE_OR, node);
        node->second = parse_and(in);
    }
    return node;
}

jinja_node *cria_jinja_parse_expression(jinja_parser *in)
{
    const jinja_node *unknown = in->unknown;
    jinja_node *node = parse_or(in);
    while (cria_jinja_accept(in, "if")) {
        cria_jinja_descend(in);
        node = cria_jinja_node(in, JINJA_NODE_CHOICE, node);
        node->condition = parse_or(in);
        if (cria_jinja_accept(in, "else")) node->otherwise = cria_jinja_parse_expression(in);
        in->unknown = unknown;
        in->depth--;
    }
    return node;
}

jinja_node *cria_jinja_parse_tuple(jinja_parser *in, bool choices)
{
    jinja_node *(*const parse_item)(jinja_parser *) =
        choices ? cria_jinja_parse_expression : parse_or;
    jinja_node *last = parse_item(in);
    if (!cria_jinja_sees(in, ",")) return last;
    jinja_node *node = cria_jinja_node(in, JINJA_NODE_TUPLE, NULL);
    node->items = last;
    while (cria_jinja_accept(in, ",") && in->token->kind != JINJA_TOKEN_CLOSE &&
           !cria_jinja_sees(in, ")"))
        last = last->next = parse_item(in);
    return node;
}
