#include "sample/schema/language.h"

#include <math.h>

#include "base/limits.h"
#include "base/memory.h"
#include "base/utf8.h"

#define SEQUENCE CRIA_LANGUAGE_SEQUENCE
#define EITHER CRIA_LANGUAGE_EITHER
#define BOTH CRIA_LANGUAGE_BOTH

enum { MOST_DEPTH = 600 };

static double times(double length, int32_t count)
{
    return length > 0 && count > 0 ? length * (count == CRIA_UNBOUNDED ? INFINITY : (double)count)
                                   : 0;
}

/* Fills in what follows from an expression's parts. */
static void describe(cria_expression *e, const cria_expression *a, const cria_expression *b,
                     int32_t watched)
{
    const cria_bounds x = a->length, y = b->length;
    e->extended = e->kind >= CRIA_LANGUAGE_AHEAD || a->extended || b->extended;
    e->has_watched = a->has_watched || b->has_watched;
    e->ends = a->ends && b->ends;
    switch (e->kind) {
    case CRIA_LANGUAGE_NONE: break;
    case CRIA_LANGUAGE_EMPTY: e->ends = true; break;
    case CRIA_LANGUAGE_RANGE:
        e->length = (cria_bounds){1, 1};
        e->has_watched |= watched >= e->least && watched <= e->most;
        break;
    case SEQUENCE: e->length = (cria_bounds){x.least + y.least, x.most + y.most}; break;
    case EITHER:
        e->length = (cria_bounds){fmin(x.least, y.least), fmax(x.most, y.most)};
        e->ends = a->ends || b->ends;
        break;
    case CRIA_LANGUAGE_REPEAT:
        e->length = (cria_bounds){times(x.least, e->least), times(x.most, e->most)};
        e->ends = a->ends || !e->least;
        break;
    case CRIA_LANGUAGE_AHEAD: e->ends = a->ends; break;
    case BOTH: e->length = (cria_bounds){fmax(x.least, y.least), fmin(x.most, y.most)}; break;
    case CRIA_LANGUAGE_NOT: e->length.most = INFINITY; e->ends = !a->ends;
    }
}

static cria_language store(cria_languages *l, cria_expression e)
{
    if (!cria_rules_spend(l->rules, 1)) return CRIA_NO_STRING;
    const size_t known = l->numbers.count;
    const int32_t run[] = {(int32_t)e.kind, e.first, e.second, e.least, e.most};
    const cria_language number = cria_grow(&l->expressions, &l->capacity, known + 1, sizeof e)
                                     ? cria_runs_number(&l->numbers, run, CRIA_COUNT(run))
                                     : -1;
    if (!cria_rules_check_memory(l->rules, number >= 0) || number < 0) return CRIA_NO_STRING;
    if ((size_t)number < known) return number;
    cria_rules_spend(l->rules, 16); /* For its memory. */
    describe(&e, &l->expressions[e.first], &l->expressions[e.second], l->watched);
    l->expressions[number] = e;
    return number;
}

static bool is_ready(cria_languages *l)
{
    static const cria_expression constants[] = {
        [CRIA_NO_STRING] = {CRIA_LANGUAGE_NONE},
        [CRIA_EMPTY_STRING] = {CRIA_LANGUAGE_EMPTY},
        [CRIA_ANY_CHARACTER] = {CRIA_LANGUAGE_RANGE, .most = CRIA_LAST_CHARACTER},
        [CRIA_ANY_STRING] = {CRIA_LANGUAGE_REPEAT, CRIA_ANY_CHARACTER, .most = CRIA_UNBOUNDED},
    };
    for (size_t i = l->numbers.count; i < CRIA_COUNT(constants); i++) store(l, constants[i]);
    return l->rules->status == CRIA_OK;
}

static cria_language make(cria_languages *l, cria_expression e)
{
    return is_ready(l) ? store(l, e) : CRIA_NO_STRING;
}

cria_expression cria_language_at(cria_languages *l, cria_language language)
{
    return is_ready(l) ? l->expressions[language] : (cria_expression){CRIA_LANGUAGE_NONE};
}

void cria_languages_free(cria_languages *l)
{
    cria_runs_free(&l->numbers);
    cria_free(l->expressions);
    cria_free(l->members);
}

cria_language cria_language_characters(cria_languages *l, const cria_charset *normalized)
{
    cria_language later = CRIA_NO_STRING;
    for (size_t i = normalized->count; i-- > 0;)
        later = make(l, (cria_expression){CRIA_LANGUAGE_RANGE, .second = later,
                                          .least = (int32_t)normalized->ranges[i].first,
                                          .most = (int32_t)normalized->ranges[i].last});
    return cria_rules_check_memory(l->rules, !normalized->failed) ? later : CRIA_NO_STRING;
}

cria_language cria_language_repeat(cria_languages *l, cria_language unit, cria_bounds count)
{
    if (count.most == 0 || (unit == CRIA_NO_STRING && count.least == 0)) return CRIA_EMPTY_STRING;
    if (unit <= CRIA_EMPTY_STRING || (count.least == 1 && count.most == 1)) return unit;
    return make(l, (cria_expression){CRIA_LANGUAGE_REPEAT, unit,
                                     .least = (int32_t)fmin(count.least, CRIA_UNBOUNDED - 1),
                                     .most = (int32_t)fmin(count.most, CRIA_UNBOUNDED)});
}

cria_language cria_language_wrap(cria_languages *l, cria_language_kind kind, cria_language inner)
{
    if (kind == CRIA_LANGUAGE_NOT && (inner == CRIA_NO_STRING || inner == CRIA_ANY_STRING))
        return inner == CRIA_NO_STRING ? CRIA_ANY_STRING : CRIA_NO_STRING;
    return inner == CRIA_NO_STRING && kind == CRIA_LANGUAGE_AHEAD
               ? inner
               : make(l, (cria_expression){kind, inner});
}

void cria_language_push(cria_languages *l, cria_language member)
{
    const bool room = cria_grow(&l->members, &l->members_capacity, l->n_members + 1, sizeof member);
    if (room) l->members[l->n_members++] = member;
    cria_rules_check_memory(l->rules, room);
}

/* Flattens and sorts, so that the same members always give the same expression. */
static void order_members(cria_languages *l, cria_language_kind kind, size_t base)
{
    for (size_t i = base; i < l->n_members && cria_rules_spend(l->rules, 1); i++) {
        const cria_expression chain = cria_language_at(l, l->members[i]);
        if (chain.kind != kind) continue;
        l->members[i] = chain.first;
        cria_language_push(l, chain.second);
    }
    if (l->n_members > base + 1) cria_runs_sort(l->members + base, l->n_members - base, 1);
}

/* The language that adds nothing to one of this kind, and the one that decides it. */
static const struct {
    cria_language neutral, absorbing;
} identities[] = {[SEQUENCE] = {CRIA_EMPTY_STRING, CRIA_NO_STRING},
                  [EITHER] = {CRIA_NO_STRING, CRIA_ANY_STRING},
                  [BOTH] = {CRIA_ANY_STRING, CRIA_NO_STRING}};

static cria_language chain_of(cria_languages *l, cria_language_kind kind, cria_language first,
                              cria_language second)
{
    if (first == identities[kind].absorbing || second == identities[kind].neutral) return first;
    if (second == identities[kind].absorbing || first == identities[kind].neutral) return second;
    return make(l, (cria_expression){kind, first, second});
}

cria_language cria_language_join(cria_languages *l, cria_language_kind kind, size_t base)
{
    if (kind != SEQUENCE) order_members(l, kind, base);
    cria_language joined = identities[kind].neutral;
    for (cria_language previous = joined; l->n_members > base;) {
        const cria_language member = l->members[--l->n_members];
        if (kind == SEQUENCE || member != previous) joined = chain_of(l, kind, member, joined);
        previous = member;
    }
    return joined;
}

cria_language cria_language_pair(cria_languages *l, cria_language_kind kind, cria_language first,
                                 cria_language second)
{
    if (kind == SEQUENCE || !first || !second || first == CRIA_ANY_STRING)
        return chain_of(l, kind, first, second);
    const size_t base = l->n_members;
    cria_language_push(l, first);
    cria_language_push(l, second);
    return cria_language_join(l, kind, base);
}

typedef struct reading {
    cria_languages *l;
    int32_t point, last;
    int depth;
} reading;

/* What may follow the character if an expression takes it, and what may if the expression matches
 * nothing just before it. */
typedef struct step {
    cria_language taken, passed;
} step;

static step derive(reading *r, cria_language language, cria_language then);

static bool is_in_range(reading *r, cria_expression range)
{
    while (range.second && range.most < r->point && cria_rules_spend(r->l->rules, 1))
        range = cria_language_at(r->l, range.second);
    if (range.most < r->point) return false;
    const int32_t last = range.least > r->point ? range.least - 1 : range.most;
    r->last = CRIA_MIN(r->last, last);
    return range.least <= r->point;
}

static step derive_chain(reading *r, cria_language chain, cria_language then)
{
    cria_languages *l = r->l;
    const cria_language_kind kind = cria_language_at(l, chain).kind;
    const size_t base = l->n_members;
    cria_language passed = kind == SEQUENCE ? CRIA_ANY_STRING : CRIA_NO_STRING;
    for (bool more = true; more && (passed || kind != SEQUENCE);) {
        const cria_expression e = cria_language_at(l, chain);
        more = e.kind == kind && kind != CRIA_LANGUAGE_NONE;
        const cria_language after =
            more && kind == SEQUENCE ? chain_of(l, SEQUENCE, e.second, then) : then;
        const step own = derive(r, more ? e.first : chain, after);
        cria_language_push(l, kind == SEQUENCE ? cria_language_pair(l, BOTH, passed, own.taken)
                                               : own.taken);
        passed = cria_language_pair(l, kind == SEQUENCE ? BOTH : EITHER, passed, own.passed);
        chain = e.second;
    }
    return (step){cria_language_join(l, kind == BOTH ? BOTH : EITHER, base), passed};
}

/* The next round takes the character, with at least `least` more to come. */
static step derive_round(reading *r, cria_expression e, int32_t least, cria_language then)
{
    const cria_bounds count = {least, e.most - (e.most < CRIA_UNBOUNDED)};
    const cria_language later = cria_language_repeat(r->l, e.first, count);
    return derive(r, e.first, chain_of(r->l, SEQUENCE, later, then));
}

static step derive_repeat(reading *r, cria_expression e, cria_language then)
{
    step result = derive_round(r, e, CRIA_MAX(e.least - 1, 0), then);
    if (e.least > 1 && result.passed) { /* Any number of rounds may match nothing first. */
        const cria_language early =
            cria_language_pair(r->l, BOTH, result.passed, derive_round(r, e, 0, then).taken);
        result.taken = cria_language_pair(r->l, EITHER, result.taken, early);
    }
    if (!e.least) result.passed = CRIA_ANY_STRING;
    return result;
}

/* `then` is what follows the expression. */
static step derive(reading *r, cria_language language, cria_language then)
{
    cria_rules_spend(r->l->rules, ++r->depth > MOST_DEPTH ? CRIA_MAX_SCHEMA_STEPS : 1);
    const cria_expression e = cria_language_at(r->l, language);
    step result = {CRIA_NO_STRING, CRIA_NO_STRING};
    switch (e.kind) {
    case CRIA_LANGUAGE_NONE: break;
    case CRIA_LANGUAGE_EMPTY: result.passed = CRIA_ANY_STRING; break;
    case CRIA_LANGUAGE_RANGE: result.taken = is_in_range(r, e) ? then : CRIA_NO_STRING; break;
    case CRIA_LANGUAGE_REPEAT: result = derive_repeat(r, e, then); break;
    case CRIA_LANGUAGE_AHEAD: result.passed = derive(r, e.first, CRIA_EMPTY_STRING).taken; break;
    case CRIA_LANGUAGE_NOT:
        result.taken = cria_language_wrap(r->l, e.kind, derive(r, e.first, then).taken);
        break;
    default: result = derive_chain(r, language, then);
    }
    r->depth--;
    return result;
}

cria_language cria_language_derive(cria_languages *l, cria_language language, int32_t point,
                                   int32_t *last)
{
    reading r = {l, point, *last};
    const cria_language rest = derive(&r, language, CRIA_EMPTY_STRING).taken;
    *last = r.last;
    return rest;
}

bool cria_language_holds(cria_languages *l, cria_language language, cria_text string)
{
    for (size_t at = 0; at < string.size && language && language != CRIA_ANY_STRING;) {
        uint32_t point;
        at += cria_utf8_decode(string.data + at, string.size - at, &point);
        language = cria_language_derive(l, language, (int32_t)point, &(int32_t){0});
    }
    return cria_language_at(l, language).ends;
}
