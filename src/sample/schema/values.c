/* Values that a schema lists, and proofs that two schemas share none. */
#include "sample/schema/compiler.h"

#include <math.h>

#include "base/json.h"

enum { PROOF_DEPTH = 3 }; /* Of properties within properties. */

bool cria_schema_lists_values(const cria_terms *terms)
{
    return cria_terms_keyword(terms, "const") || json_is_array(cria_terms_keyword(terms, "enum"));
}

/* Those of the first list, and then NULL. */
static const json_t *listed_value(const cria_terms *terms, size_t index)
{
    const json_t *only = cria_terms_keyword(terms, "const");
    if (only) return index ? NULL : only;
    return json_array_get(cria_terms_keyword(terms, "enum"), index);
}

static bool equal(const json_t *a, const json_t *b)
{
    if (json_is_number(a) && json_is_number(b) && json_typeof(a) != json_typeof(b))
        return json_number_value(a) == json_number_value(b);
    return json_equal(a, b);
}

static bool is_listed(cria_compiler *c, const json_t *list, const json_t *value)
{
    for (size_t i = 0; i < json_array_size(list) && cria_rules_spend(c->rules, 1); i++)
        if (equal(json_array_get(list, i), value)) return true;
    return false;
}

static bool length_fits(const cria_terms *terms, cria_text text)
{
    const cria_bounds bounds = cria_terms_counts(terms, "minLength", "maxLength");
    double length = 0;
    for (size_t i = 0; i < text.size; i++) length += (text.data[i] & 0xc0) != 0x80;
    return length >= bounds.least && length <= bounds.most;
}

/* Looks at neither patterns nor the insides of arrays and objects. `source` is a list that the
 * value is known to be in. */
static bool may_fit(cria_compiler *c, const cria_terms *terms, const json_t *value,
                    const json_t *source)
{
    const double number = json_number_value(value);
    const bool whole = json_is_number(value) && number == floor(number);
    if (!(terms->types & (whole ? CRIA_TYPE_INTEGER : cria_schema_type_of(value)))) return false;
    for (int i = 0; i < terms->count; i++) {
        const json_t *only = json_object_get(terms->schemas[i], "const");
        const json_t *list = json_object_get(terms->schemas[i], "enum");
        if (only && !equal(only, value)) return false;
        if (json_is_array(list) && list != source && !is_listed(c, list, value)) return false;
    }
    cria_rules_spend(c->rules, 1 + json_string_length(value) / 64);
    if (json_is_string(value)) return length_fits(terms, cria_json_text(value));
    return !json_is_number(value) || cria_schema_number_fits(terms, number);
}

static void write_value(cria_compiler *c, const json_t *value)
{
    cria_rules *rules = c->rules;
    if (json_is_string(value)) {
        cria_schema_write_text(c, cria_json_text(value));
        return;
    }
    if (!json_is_array(value) && !json_is_object(value)) {
        cria_rules_json_literal(rules, value);
        return;
    }
    const char *key, *before = cria_schema_space(c);
    size_t index;
    json_t *item;
    cria_rules_literal(rules, json_is_array(value) ? "[" : "{");
    json_array_foreach(value, index, item)
    {
        cria_rules_add(rules, before);
        write_value(c, item);
        before = cria_schema_comma(c);
    }
    json_object_foreach((json_t *)value, key, item)
    {
        cria_rules_add(rules, before);
        cria_schema_write_key(c, cria_text_of(key));
        write_value(c, item);
        before = cria_schema_comma(c);
    }
    if (json_array_size(value) || json_object_size(value))
        cria_rules_add(rules, cria_schema_space(c));
    cria_rules_literal(rules, json_is_array(value) ? "]" : "}");
}

void cria_schema_write_values(cria_compiler *c, const cria_terms *terms)
{
    const json_t *value,
        *source = cria_terms_keyword(terms, "const") ? NULL : cria_terms_keyword(terms, "enum");
    unsigned types = 0;
    for (size_t i = 0; (value = listed_value(terms, i)) && cria_rules_spend(c->rules, 1); i++) {
        if (!may_fit(c, terms, value, source)) continue;
        if (types) cria_rules_add(c->rules, "|");
        write_value(c, value);
        types |= cria_schema_type_of(value);
    }
    if (!types) cria_rules_add(c->rules, CRIA_NOTHING);
    cria_terms_report(c, terms, types & (CRIA_TYPE_ARRAY | CRIA_TYPE_OBJECT), false);
    if (types & CRIA_TYPE_STRING && cria_terms_keyword(terms, "pattern"))
        cria_schema_report(c, "pattern", "it is beside `enum` or `const`");
}

/* Some property that either side requires is never written, or tells the two apart. */
static bool objects_differ(cria_compiler *c, const cria_terms *written, const cria_terms *other,
                           int depth)
{
    for (int i = 0; i < written->count + other->count; i++) {
        const json_t *term =
            i < other->count ? other->schemas[i] : written->schemas[i - other->count];
        const json_t *required = json_object_get(term, "required");
        for (size_t k = 0; k < json_array_size(required) && cria_rules_spend(c->rules, 1); k++) {
            const json_t *key = json_array_get(required, k);
            const cria_text name = cria_json_text(key);
            if (!name.data) continue;
            if (!cria_schema_may_write(written, name) && !cria_schema_requires(c, written, key))
                return true;
            if (depth < PROOF_DEPTH &&
                cria_schema_excludes(c, cria_schema_property(c, written, name),
                                     cria_schema_property(c, other, name), depth + 1))
                return true;
        }
    }
    return false;
}

static bool unsplit_excludes(cria_compiler *c, const cria_terms *written, const cria_terms *other,
                             int depth)
{
    const json_t *value;
    if (cria_schema_lists_values(written)) {
        for (size_t i = 0; (value = listed_value(written, i)); i++)
            if (may_fit(c, other, value, NULL)) return false;
        return true;
    }
    unsigned shared = cria_terms_written_types(written) & other->types;
    if (cria_schema_lists_values(other)) {
        for (size_t i = 0; (value = listed_value(other, i)); i++)
            if (may_fit(c, written, value, NULL)) return false;
        shared = 0;
    }
    return !shared || (shared == CRIA_TYPE_OBJECT && objects_differ(c, written, other, depth));
}

bool cria_schema_excludes(cria_compiler *c, cria_terms written, cria_terms other, int depth)
{
    if (!cria_rules_spend(c->rules, 4)) return false;
    if (!(written.types & other.types)) return true;
    bool exclusive;
    const json_t *own = cria_terms_split(&written, &exclusive);
    if (!own && unsplit_excludes(c, &written, &other, depth)) return true;
    const json_t *branches = own ? own : cria_terms_split(&other, &exclusive);
    for (size_t i = 0; i < json_array_size(branches); i++) {
        cria_terms sides[] = {written, other};
        cria_terms_add(c, &sides[!own], json_array_get(branches, i));
        if (!cria_schema_excludes(c, sides[0], sides[1], depth)) return false;
    }
    return branches != NULL;
}
