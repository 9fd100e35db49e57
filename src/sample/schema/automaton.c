/* Writes the rule for a language: its expression if GBNF can say that, or else its automaton, with
 * a rule for each state. The matcher's budget counts the characters, so a length adds no states. */
#include "sample/schema/compiler.h"

#include <math.h>
#include <stdlib.h>

enum { FAR = INT32_MAX / 2, FIRST_SURROGATE = 0xd800, LAST_SURROGATE = 0xdfff };
enum { LARGE_COUNT = 64 };
enum { STRING_STEPS = CRIA_MAX_SCHEMA_STEPS / 4 }; /* For one automaton. */

/* All that use a set share its rule, so that the matcher reads a character once for them all. */
static void use_ranges(cria_compiler *c, cria_language ranges)
{
    int rule = cria_language_at(&c->languages, ranges).written.expression;
    if (!rule) {
        cria_charset set = {0};
        for (cria_language rest = ranges; rest;) {
            const cria_expression e = cria_language_at(&c->languages, rest);
            cria_charset_add(&set, (uint32_t)e.least, (uint32_t)e.most);
            rest = e.second;
        }
        rule = cria_rules_begin_fresh(c->rules);
        cria_schema_write_characters(c, &set);
        cria_rules_end(c->rules);
        cria_free(set.ranges);
        if (c->rules->status == CRIA_OK) c->languages.expressions[ranges].written.expression = rule;
    }
    cria_rules_use(c->rules, rule);
}

static void write_expression(cria_compiler *c, cria_language language)
{
    cria_expression e = cria_language_at(&c->languages, language);
    const cria_language_kind kind = e.kind;
    if (kind == CRIA_LANGUAGE_SEQUENCE || kind == CRIA_LANGUAGE_EITHER) {
        if (kind == CRIA_LANGUAGE_EITHER) cria_rules_add(c->rules, "(");
        for (; e.kind == kind; e = cria_language_at(&c->languages, language = e.second)) {
            write_expression(c, e.first);
            if (kind == CRIA_LANGUAGE_EITHER) cria_rules_add(c->rules, "|");
        }
        write_expression(c, language);
        if (kind == CRIA_LANGUAGE_EITHER) cria_rules_add(c->rules, ")");
    } else if (kind == CRIA_LANGUAGE_REPEAT) {
        cria_rules_add(c->rules, "(");
        write_expression(c, e.first);
        cria_rules_add(c->rules, ")");
        cria_rules_repeat(c->rules, e.least, e.most);
    } else if (kind != CRIA_LANGUAGE_EMPTY) {
        use_ranges(c, language);
    }
}

typedef struct edge {
    int32_t from, to;
    struct cria_character_range range;
} edge;

typedef struct automaton {
    cria_run_table states; /* Each is one language. */
    edge *edges;
    int32_t *distances; /* From each state to an end, in characters; or FAR. */
    size_t n_edges, capacity;
} automaton;

static int32_t number_state(cria_compiler *c, automaton *a, cria_language language)
{
    const int32_t state = cria_runs_number(&a->states, &language, 1);
    cria_rules_check_memory(c->rules, state >= 0);
    return state;
}

static int by_target(const void *left, const void *right)
{
    const edge *a = left, *b = right;
    return a->to != b->to ? a->to - b->to : (int)a->range.first - (int)b->range.first;
}

static void explore(cria_compiler *c, automaton *a, int32_t from)
{
    const size_t base = a->n_edges;
    for (int32_t point = 0, last; point <= CRIA_LAST_CHARACTER && c->rules->status == CRIA_OK;
         point = last + 1 == FIRST_SURROGATE ? LAST_SURROGATE + 1 : last + 1) {
        last = point < FIRST_SURROGATE ? FIRST_SURROGATE - 1 : CRIA_LAST_CHARACTER;
        const cria_language rest =
            cria_language_derive(&c->languages, a->states.values[from], point, &last);
        if (!rest) continue;
        const edge found = {from, number_state(c, a, rest), {(uint32_t)point, (uint32_t)last}};
        const bool room = cria_grow(&a->edges, &a->capacity, a->n_edges + 1, sizeof found);
        if (room) a->edges[a->n_edges++] = found;
        cria_rules_check_memory(c->rules, room);
    }
    if (a->n_edges > base) qsort(a->edges + base, a->n_edges - base, sizeof(edge), by_target);
}

/* Most edges lead to later states, so a few sweeps from the back are enough. */
static void measure(cria_compiler *c, automaton *a)
{
    for (size_t i = 0; i < a->states.count; i++)
        a->distances[i] = cria_language_at(&c->languages, a->states.values[i]).ends ? 0 : FAR;
    for (bool changed = true; changed && cria_rules_spend(c->rules, a->n_edges / 8);) {
        changed = false;
        for (size_t i = a->n_edges; i-- > 0;) {
            int32_t *own = &a->distances[a->edges[i].from];
            const int32_t through = a->distances[a->edges[i].to] + 1;
            changed |= through < *own;
            *own = CRIA_MIN(*own, through);
        }
    }
}

static void use_characters(cria_compiler *c, const edge *first, const edge *end)
{
    cria_charset set = {0};
    for (; first < end; first++) cria_charset_add(&set, first->range.first, first->range.last);
    cria_charset_normalize(&set, false);
    const cria_language ranges = cria_language_characters(&c->languages, &set);
    cria_free(set.ranges);
    use_ranges(c, ranges);
}

/* A step asks for enough of the budget to reach an end, so no text leads to a dead end. */
static int write_states(cria_compiler *c, const automaton *a)
{
    cria_rules *rules = c->rules;
    const int base = cria_rules_number(rules);
    for (size_t i = 1; i < a->states.count; i++) cria_rules_number(rules);
    for (size_t state = 0, at = 0; state < a->states.count; state++) {
        cria_rules_begin_numbered(rules, base + (int)state);
        cria_rules_add(rules, a->distances[state] ? CRIA_NOTHING : "\"\"");
        while (at < a->n_edges && a->edges[at].from == (int32_t)state) {
            const edge *first = &a->edges[at];
            while (at < a->n_edges && a->edges[at].from == first->from &&
                   a->edges[at].to == first->to)
                at++;
            if (a->distances[first->to] == FAR) continue;
            cria_rules_add(rules, "| (");
            use_characters(c, first, a->edges + at);
            cria_rules_printf(rules, CRIA_RULE "){-%d}", base + first->to,
                              a->distances[first->to] + 1);
        }
        cria_rules_end(rules);
    }
    return base;
}

/* Notes the rule of the first state, or that there are too many states. */
static void write_automaton(cria_compiler *c, cria_language language, cria_written *out)
{
    automaton a = {0};
    const int64_t enough = c->rules->steps + STRING_STEPS;
    size_t explored = 0;
    number_state(c, &a, language);
    while (explored < a.states.count && c->rules->steps < enough && c->rules->status == CRIA_OK)
        explore(c, &a, (int32_t)explored++);
    a.distances = cria_alloc(a.states.count, sizeof *a.distances);
    out->automaton = CRIA_TOO_MANY_STATES;
    if (cria_rules_check_memory(c->rules, a.distances) && explored == a.states.count) {
        measure(c, &a);
        out->shortest = a.distances[0];
        out->automaton = write_states(c, &a);
    }
    cria_runs_free(&a.states);
    cria_free(a.edges);
    cria_free(a.distances);
}

static cria_language without_bound(cria_languages *l, cria_expression repeat)
{
    return cria_language_repeat(l, repeat.first, (cria_bounds){repeat.least, INFINITY});
}

/* A bound on the whole string, as in ^(?=.{1,253}\.?$), moves to `most`, where it costs no states.
 * What may follow the bound is one character, which then counts towards it. */
static cria_language extract_bound(cria_languages *l, cria_language language, double *most)
{
    const cria_expression e = cria_language_at(l, language);
    const bool split = e.kind == CRIA_LANGUAGE_SEQUENCE;
    const cria_language tail = split ? e.second : CRIA_EMPTY_STRING;
    const cria_expression head = cria_language_at(l, split ? e.first : language),
                          rest = cria_language_at(l, tail);
    if (head.kind == CRIA_LANGUAGE_AHEAD)
        return cria_language_pair(l, CRIA_LANGUAGE_BOTH, extract_bound(l, head.first, most), tail);
    if (head.kind != CRIA_LANGUAGE_REPEAT || head.most < LARGE_COUNT || !rest.ends ||
        rest.length.most > 1 || cria_language_at(l, head.first).kind != CRIA_LANGUAGE_RANGE)
        return language;
    *most = fmin(*most, head.length.most);
    return cria_language_pair(l, CRIA_LANGUAGE_SEQUENCE, without_bound(l, head), tail);
}

/* Drops the bounds in a sequence that a string of at most `most` characters cannot pass. */
static cria_language drop_idle_bounds(cria_languages *l, cria_language language, double most)
{
    const size_t base = l->n_members;
    for (bool more = true; more;) {
        const cria_expression e = cria_language_at(l, language);
        more = e.kind == CRIA_LANGUAGE_SEQUENCE;
        const cria_language item = more ? e.first : language;
        const cria_expression repeat = cria_language_at(l, item);
        const bool idle = repeat.kind == CRIA_LANGUAGE_REPEAT && repeat.most >= most;
        cria_language_push(l, idle ? without_bound(l, repeat) : item);
        language = e.second;
    }
    return cria_language_join(l, CRIA_LANGUAGE_SEQUENCE, base);
}

/* Of a language and all that it intersects. */
static cria_language extract_bounds(cria_languages *l, cria_language language, double *most)
{
    const size_t base = l->n_members;
    cria_expression e = cria_language_at(l, language);
    for (; e.kind == CRIA_LANGUAGE_BOTH; e = cria_language_at(l, language = e.second))
        cria_language_push(l, extract_bound(l, e.first, most));
    cria_language_push(l, extract_bound(l, language, most));
    for (size_t i = base; i < l->n_members; i++) {
        const cria_language simpler = drop_idle_bounds(l, l->members[i], *most);
        l->members[i] = simpler; /* The stack may have moved. */
    }
    return cria_language_join(l, CRIA_LANGUAGE_BOTH, base);
}

int cria_schema_language_rule(cria_compiler *c, cria_language language, double most)
{
    const cria_expression e = cria_language_at(&c->languages, language);
    const bool direct = !e.extended && e.length.most <= most;
    if (!direct) language = extract_bounds(&c->languages, language, &most);
    if (!language) return CRIA_UNSATISFIABLE;
    cria_written written = cria_language_at(&c->languages, language).written;
    if (direct && !written.expression) {
        written.expression = cria_rules_begin_fresh(c->rules);
        write_expression(c, language);
        cria_rules_end(c->rules);
    }
    if (!direct && !written.automaton) write_automaton(c, language, &written);
    if (c->rules->status != CRIA_OK) return CRIA_UNSATISFIABLE;
    c->languages.expressions[language].written = written;
    if (direct) return written.expression;
    if (written.automaton == CRIA_TOO_MANY_STATES) return CRIA_TOO_MANY_STATES;
    if (written.shortest == FAR || written.shortest > most) return CRIA_UNSATISFIABLE;

    const int rule = cria_rules_begin_fresh(c->rules);
    cria_rules_printf(c->rules, CRIA_RULE "{=%d}", written.automaton,
                      (int)fmin(most, CRIA_UNBOUNDED - 1));
    cria_rules_end(c->rules);
    return rule;
}
