/* Values that a schema lists. */
#include "sample/schema/compiler.h"

#include <math.h>

bool cria_schema_lists_values(const cria_terms *terms)
{
    return cria_terms_keyword(terms, "const") || json_is_array(cria_terms_keyword(terms, "enum"));
}

const json_t *cria_schema_listed_value(const cria_terms *terms, size_t index)
{
    const json_t *only = cria_terms_keyword(terms, "const");
    if (only) return index ? NULL : only;
    return json_array_get(cria_terms_keyword(terms, "enum"), index);
}

bool cria_schema_equal(const json_t *a, const json_t *b)
{
    if (json_is_number(a) && json_is_number(b) && json_typeof(a) != json_typeof(b))
        return json_number_value(a) == json_number_value(b);
    return json_equal(a, b);
}

static bool is_listed(cria_compiler *c, const json_t *list, const json_t *value)
{
    for (size_t i = 0; i < json_array_size(list) && cria_rules_spend(c->rules, 1); i++)
        if (cria_schema_equal(json_array_get(list, i), value)) return true;
    return false;
}

static bool length_fits(const cria_terms *terms, cria_text text)
{
    const cria_bounds bounds = cria_terms_counts(terms, "minLength", "maxLength");
    double length = 0;
    for (size_t i = 0; i < text.size; i++) length += (text.data[i] & 0xc0) != 0x80;
    return length >= bounds.least && length <= bounds.most;
}

bool cria_schema_may_fit(cria_compiler *c, const cria_terms *terms, const json_t *value,
                         const json_t *source)
{
    const double number = json_number_value(value);
    const bool whole = json_is_number(value) && number == floor(number);
    if (!(terms->types & (whole ? CRIA_TYPE_INTEGER : cria_schema_type_of(value)))) return false;
    for (int i = 0; i < terms->count; i++) {
        const json_t *only = json_object_get(terms->schemas[i], "const");
        const json_t *list = json_object_get(terms->schemas[i], "enum");
        if (only && !cria_schema_equal(only, value)) return false;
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
    for (size_t i = 0;
         (value = cria_schema_listed_value(terms, i)) && cria_rules_spend(c->rules, 1); i++) {
        if (!cria_schema_may_fit(c, terms, value, source) ||
            !cria_schema_string_fits(c, terms, value))
            continue;
        if (types) cria_rules_add(c->rules, "|");
        write_value(c, value);
        types |= cria_schema_type_of(value);
    }
    if (!types) cria_rules_add(c->rules, CRIA_NOTHING);
    cria_terms_report(c, terms, types & (CRIA_TYPE_ARRAY | CRIA_TYPE_OBJECT), false);
}
