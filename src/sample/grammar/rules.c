#include "sample/grammar/rules.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/json_write.h"
#include "base/limits.h"
#include "base/utf8.h"
#include "sample/grammar/grammar.h"

bool cria_rules_spend(cria_rules *rules, size_t steps)
{
    if (rules->status == CRIA_OK && (rules->steps += (int64_t)steps) > CRIA_MAX_SCHEMA_STEPS)
        rules->status = cria_fail(rules->err, CRIA_BAD_INPUT,
                                  "the schema takes over %d steps to compile; simplify it",
                                  CRIA_MAX_SCHEMA_STEPS);
    return rules->status == CRIA_OK;
}

bool cria_rules_check_memory(cria_rules *rules, bool allocated)
{
    if (rules->status == CRIA_OK && !allocated) rules->status = cria_fail_memory(rules->err);
    return rules->status == CRIA_OK;
}

static void append(cria_rules *rules, cria_buffer *to, const char *bytes, size_t size)
{
    if (rules->status == CRIA_OK && to->size + size > CRIA_MAX_GRAMMAR_BYTES)
        rules->status = cria_fail(rules->err, CRIA_BAD_INPUT,
                                  "the schema makes a grammar of over %d bytes; simplify it",
                                  CRIA_MAX_GRAMMAR_BYTES);
    if (rules->status == CRIA_OK) cria_buffer_add(to, bytes, size);
    cria_rules_check_memory(rules, !to->failed);
}

static void put(cria_rules *rules, const char *gbnf)
{
    append(rules, &rules->open[rules->depth - 1], gbnf, strlen(gbnf));
}

bool cria_rules_begin(cria_rules *rules, const char *name)
{
    for (int i = 0; i < rules->n_named; i++)
        if (strcmp(rules->named[i], name) == 0) return false;
    rules->named[rules->n_named++] = name;
    rules->depth++;
    cria_rules_printf(rules, "%s ::=", name);
    return true;
}

int cria_rules_number(cria_rules *rules)
{
    return ++rules->n_numbered;
}

int cria_rules_begin_numbered(cria_rules *rules, int number)
{
    rules->depth++;
    cria_rules_printf(rules, CRIA_RULE " ::=", number);
    return number;
}

int cria_rules_begin_fresh(cria_rules *rules)
{
    return cria_rules_begin_numbered(rules, cria_rules_number(rules));
}

void cria_rules_end(cria_rules *rules)
{
    put(rules, "\n");
    cria_buffer *rule = &rules->open[--rules->depth];
    append(rules, rules->out, rule->data, rule->size);
    cria_buffer_free(rule);
    if (rules->depth) return;
    json_decref(rules->memo);
    rules->memo = NULL;
}

void cria_rules_extend(cria_rules *rules, cria_row *row, int item, bool required)
{
    const cria_row before = *row;
    row->required |= required;
    row->rule = before.rule ? cria_rules_begin_fresh(rules) : item;
    if (!before.rule) return;
    cria_rules_printf(rules, CRIA_RULE "(%s " CRIA_RULE ")%s", before.rule, row->separator, item,
                      required ? "" : "?");
    if (!before.required) cria_rules_printf(rules, "| " CRIA_RULE, item);
    cria_rules_end(rules);
}

int cria_rules_separated(cria_rules *rules, int item, const char *separator, double least,
                         double most)
{
    const int rule = cria_rules_begin_fresh(rules);
    cria_rules_printf(rules, CRIA_RULE "(%s " CRIA_RULE ")", item, separator, item);
    cria_rules_repeat(rules, fmax(least - 1, 0), most - 1);
    cria_rules_end(rules);
    return rule;
}

void cria_rules_add(cria_rules *rules, const char *gbnf)
{
    put(rules, " ");
    put(rules, gbnf);
}

void cria_rules_printf(cria_rules *rules, const char *format, ...)
{
    cria_buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    cria_buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    if (cria_rules_check_memory(rules, !text.failed)) cria_rules_add(rules, text.data);
    cria_buffer_free(&text);
}

void cria_rules_use(cria_rules *rules, int number)
{
    cria_rules_printf(rules, CRIA_RULE, number);
}

/* No reply reaches a count that GBNF cannot write. */
void cria_rules_repeat(cria_rules *rules, double least, double most)
{
    const int fewest = (int)fmin(least, CRIA_UNBOUNDED - 1);
    if (most < least) cria_rules_add(rules, CRIA_NOTHING);
    else if (most >= CRIA_UNBOUNDED) cria_rules_printf(rules, "{%d,}", fewest);
    else if (least != 1 || most != 1) cria_rules_printf(rules, "{%d,%d}", fewest, (int)most);
}

void cria_rules_text(cria_rules *rules, cria_text text)
{
    put(rules, " \"");
    for (size_t i = 0; i < text.size && rules->status == CRIA_OK; i++) {
        const unsigned char byte = (unsigned char)text.data[i];
        char spelt[8] = {(char)byte};
        if (byte == '"' || byte == '\\') snprintf(spelt, sizeof spelt, "\\%c", byte);
        else if (byte < ' ') snprintf(spelt, sizeof spelt, "\\x%02x", byte);
        put(rules, spelt);
    }
    put(rules, "\"");
}

void cria_rules_literal(cria_rules *rules, const char *format, ...)
{
    cria_buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    cria_buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    cria_rules_check_memory(rules, !text.failed);
    cria_text rest = cria_buffer_text(&text), before;
    for (int32_t marker; (marker = cria_marker_next(rules->tokenizer, &rest, &before)) >= 0;) {
        cria_rules_text(rules, before);
        cria_rules_printf(rules, "<[%d]> ^", marker);
    }
    cria_rules_text(rules, before);
    cria_buffer_free(&text);
}

void cria_rules_json_literal(cria_rules *rules, const json_t *value)
{
    cria_buffer text = {0};
    cria_json_write_exact(&text, value);
    if (cria_rules_check_memory(rules, !text.failed))
        cria_rules_text(rules, cria_buffer_text(&text));
    cria_buffer_free(&text);
}

/* With `closer` abcd: started ::= a (b (c)?)?, and broken ::= a ([^ab] | b ([^ac] | c [^ad])). */
static void add_text_without(cria_rules *rules, const char *closer)
{
    uint32_t points[32] = {0};
    size_t count = 0;
    for (const char *at = closer; *at; count++)
        at += cria_utf8_decode(at, strlen(at), &points[count]);

    const int started = cria_rules_begin_fresh(rules);
    for (size_t i = 0; i + 1 < count; i++)
        cria_rules_printf(rules, "%s[\\u%04x]", i ? "(" : "", points[i]);
    for (size_t i = 2; i < count; i++) put(rules, ")?");
    cria_rules_end(rules);

    const int broken = cria_rules_begin_fresh(rules);
    for (size_t i = 0; i + 1 < count; i++)
        cria_rules_printf(rules, "%s[\\u%04x] ([^\\u%04x\\u%04x]", i ? "| " : "", points[i],
                          points[0], points[i + 1]);
    for (size_t i = 1; i < count; i++) put(rules, ")");
    cria_rules_end(rules);

    cria_rules_printf(rules, "([^\\u%04x] | " CRIA_RULE "* " CRIA_RULE ")* " CRIA_RULE "*",
                      points[0], started, broken, started);
}

void cria_rules_until(cria_rules *rules, const char *closer)
{
    if (cria_names_marker(rules->tokenizer, cria_text_of(closer))) cria_rules_add(rules, ".*");
    else add_text_without(rules, closer);
    cria_rules_literal(rules, "%s", closer);
}
