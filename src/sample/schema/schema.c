/* One rule for each list of terms: its branches, or else its types. */
#include "sample/schema/compiler.h"

#include <math.h>

enum { RULE_STEPS = 32 };

_Static_assert(2 * CRIA_MAX_SCHEMA_TERMS <= 64, "`chosen` has two bits for each term");

typedef struct cria_waiting_rule {
    cria_terms terms;
    const char *property;
    int number;
} waiting_rule;

int cria_schema_rule(cria_compiler *c, const cria_terms *terms)
{
    const char *key = (const char *)terms;
    const size_t size = (size_t)((const char *)(terms->schemas + terms->count) - key);
    int number = (int)json_integer_value(json_object_getn(c->seen, key, size));
    if (!number && cria_rules_spend(c->rules, RULE_STEPS)) {
        number = cria_rules_number(c->rules);
        const bool kept =
            json_object_setn_new_nocheck(c->seen, key, size, json_integer(number)) == 0 &&
            cria_grow(&c->waiting, &c->capacity, c->n_waiting + 1, sizeof *c->waiting);
        if (kept) c->waiting[c->n_waiting++] = (waiting_rule){*terms, c->property, number};
        cria_rules_check_memory(c->rules, kept);
    }
    return number;
}

/* Space is bounded, or a model that is refused what it wants to say might never leave it. */
const char *cria_schema_space(cria_compiler *c)
{
    if (c->task->quoting) return "";
    if (cria_rules_begin(c->rules, "json-space")) {
        cria_rules_add(c->rules, "(\" \" | \"\\n\" [ \\t]{0,64})?");
        cria_rules_end(c->rules);
    }
    return "json-space";
}

const char *cria_schema_comma(cria_compiler *c)
{
    return *cria_schema_space(c) ? "\",\" json-space" : "\",\"";
}

/* Older drafts put a tuple in `items`, and the rest in `additionalItems`. */
static const json_t *tuple_of(const json_t *schema, const json_t **rest)
{
    const json_t *items = cria_schema_keyword(schema, "items");
    *rest = json_is_array(items) ? cria_schema_keyword(schema, "additionalItems") : items;
    return json_is_array(items) ? items : json_object_get(schema, "prefixItems");
}

static int item_rule(cria_compiler *c, const cria_terms *terms, size_t index)
{
    cria_terms item = CRIA_NO_TERMS;
    for (int i = 0; i < terms->count; i++) {
        const json_t *rest, *own = json_array_get(tuple_of(terms->schemas[i], &rest), index);
        cria_terms_add(c, &item, own ? own : rest);
    }
    return cria_schema_rule(c, &item);
}

/* Returns the rule for one or more items, or 0. It is built from the last place in a tuple back. */
static int write_items(cria_compiler *c, const cria_terms *terms, cria_bounds count)
{
    cria_rules *rules = c->rules;
    size_t places = 0;
    const json_t *rest;
    for (int i = 0; i < terms->count; i++)
        places = CRIA_MAX(places, json_array_size(tuple_of(terms->schemas[i], &rest)));
    int later = 0;
    if (count.most > (double)places)
        later = cria_rules_separated(rules, item_rule(c, terms, places), cria_schema_comma(c),
                                     count.least - (double)places, count.most - (double)places);
    for (size_t i = (size_t)fmin((double)places, count.most);
         i-- > 0 && cria_rules_spend(rules, 1);) {
        const int from_here = cria_rules_begin_fresh(rules);
        cria_rules_use(rules, item_rule(c, terms, i));
        if (later)
            cria_rules_printf(rules, "(%s " CRIA_RULE ")%s", cria_schema_comma(c), later,
                              count.least > (double)i + 1 ? "" : "?");
        cria_rules_end(rules);
        later = from_here;
    }
    return later;
}

static void write_array(cria_compiler *c, const cria_terms *terms)
{
    cria_rules *rules = c->rules;
    const cria_bounds count = cria_terms_counts(terms, "minItems", "maxItems");
    if (count.least > count.most) {
        cria_rules_add(rules, CRIA_NOTHING);
        return;
    }
    for (int i = 0; i < terms->count; i++)
        if (count.most > 1 && json_is_true(json_object_get(terms->schemas[i], "uniqueItems")))
            cria_schema_report(c, "uniqueItems", NULL);
    const int items = write_items(c, terms, count);
    cria_rules_literal(rules, "[");
    if (items)
        cria_rules_printf(rules, "(%s " CRIA_RULE " %s)%s", cria_schema_space(c), items,
                          cria_schema_space(c), count.least > 0 ? "" : "?");
    cria_rules_literal(rules, "]");
}

static void write_types(cria_compiler *c, const cria_terms *terms, unsigned types)
{
    if (types & CRIA_TYPE_NUMBER) types &= ~(unsigned)CRIA_TYPE_INTEGER;
    while (types) {
        const unsigned type = types & -types;
        switch (type) {
        case CRIA_TYPE_STRING: cria_schema_write_string(c, terms); break;
        case CRIA_TYPE_BOOLEAN: cria_rules_add(c->rules, "\"true\" | \"false\""); break;
        case CRIA_TYPE_NULL: cria_rules_add(c->rules, "\"null\""); break;
        case CRIA_TYPE_ARRAY: write_array(c, terms); break;
        case CRIA_TYPE_OBJECT: cria_schema_write_object(c, terms); break;
        default: cria_schema_write_number(c, terms, type == CRIA_TYPE_INTEGER);
        }
        if (types -= type) cria_rules_add(c->rules, "|");
    }
}

static void write_branches(cria_compiler *c, const cria_terms *terms, const json_t *branches,
                           bool exclusive)
{
    if (exclusive && !cria_schema_branches_differ(c, terms, branches))
        cria_schema_report(c, "oneOf", "a value might match two branches, which `anyOf` allows");
    if (json_array_size(branches) == 0) cria_rules_add(c->rules, CRIA_NOTHING);
    for (size_t i = 0; i < json_array_size(branches) && cria_rules_spend(c->rules, 1); i++) {
        cria_terms branch = *terms;
        cria_terms_add(c, &branch, json_array_get(branches, i));
        cria_rules_printf(c->rules, "%s" CRIA_RULE, i ? "| " : "", cria_schema_rule(c, &branch));
    }
}

static void write_rule(cria_compiler *c, cria_terms terms)
{
    bool exclusive;
    const json_t *branches = cria_terms_split(&terms, &exclusive);
    if (!terms.types) {
        cria_rules_add(c->rules, CRIA_NOTHING);
    } else if (branches) {
        write_branches(c, &terms, branches, exclusive);
    } else {
        const unsigned types = cria_terms_written_types(&terms);
        cria_terms_report(c, &terms, types, true);
        if (cria_schema_lists_values(&terms)) cria_schema_write_values(c, &terms);
        else write_types(c, &terms, types);
    }
}

void cria_schema_add(cria_rules *rules, const cria_schema *schema)
{
    cria_compiler c = {rules, schema, schema->property, .seen = json_object(),
                       .patterns = json_object()};
    c.languages = (cria_languages){rules, schema->quoting ? *schema->quoting->close : -1};
    cria_terms terms = {.types = schema->types};
    cria_terms_add(&c, &terms, schema->schema);
    cria_rules_use(rules, cria_schema_rule(&c, &terms));
    while (c.n_waiting && rules->status == CRIA_OK) {
        const waiting_rule next = c.waiting[--c.n_waiting];
        c.property = next.property;
        cria_rules_begin_numbered(rules, next.number);
        write_rule(&c, next.terms);
        cria_rules_end(rules);
    }
    cria_free(c.waiting);
    cria_arena_free(&c.names);
    cria_languages_free(&c.languages);
    json_decref(c.patterns);
    json_decref(c.seen);
}

cria_status cria_schema_grammar(cria_buffer *out, const json_t *schema, cria_error *err)
{
    if (schema && !json_is_object(schema) && !json_is_boolean(schema))
        return cria_fail(err, CRIA_BAD_INPUT, "a schema must be a JSON object, such as {}");
    cria_rules rules = {out, err};
    cria_rules_begin(&rules, "root");
    cria_schema_add(&rules,
                    &(cria_schema){schema, schema, schema ? CRIA_ALL_TYPES : CRIA_TYPE_OBJECT});
    cria_rules_end(&rules);
    return rules.status;
}
