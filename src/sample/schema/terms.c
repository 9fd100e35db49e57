/* Reading schemas: their keywords, their references, and the terms that a value has to satisfy. */
#include "sample/schema/compiler.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/utf8.h"

enum {
    STRING = CRIA_TYPE_STRING,
    NUMBER = CRIA_TYPE_INTEGER | CRIA_TYPE_NUMBER,
    BOOLEAN = CRIA_TYPE_BOOLEAN,
    ARRAY = CRIA_TYPE_ARRAY,
    OBJECT = CRIA_TYPE_OBJECT,
    ALL = CRIA_ALL_TYPES,
    SCHEMA = OBJECT | BOOLEAN,
    COUNT = CRIA_ALL_TYPES + 1, /* A whole number that is not negative. */
    POSITIVE = 2 * COUNT,
};

/* Any other keyword is an annotation, as the standard says. */
static const struct keyword {
    const char *name;
    unsigned takes, concerns; /* The types of its own value, and of the values that it limits. */
    bool never_enforced;
} keywords[] = {
    {"type", STRING | ARRAY, ALL},
    {"nullable", BOOLEAN, 0},
    {"enum", ARRAY, ALL},
    {"const", ALL, ALL},
    {"anyOf", ARRAY, ALL},
    {"oneOf", ARRAY, ALL},
    {"allOf", ARRAY, 0},
    {"$ref", STRING, 0},
    {"minLength", COUNT, STRING},
    {"maxLength", COUNT, STRING},
    {"pattern", STRING, STRING},
    {"format", STRING, STRING},
    {"minimum", NUMBER, NUMBER},
    {"maximum", NUMBER, NUMBER},
    {"exclusiveMinimum", NUMBER | BOOLEAN, NUMBER},
    {"exclusiveMaximum", NUMBER | BOOLEAN, NUMBER},
    {"multipleOf", POSITIVE, NUMBER},
    {"items", SCHEMA | ARRAY, ARRAY},
    {"prefixItems", ARRAY, ARRAY},
    {"additionalItems", SCHEMA, ARRAY},
    {"minItems", COUNT, ARRAY},
    {"maxItems", COUNT, ARRAY},
    {"uniqueItems", BOOLEAN, ARRAY},
    {"properties", OBJECT, OBJECT},
    {"required", ARRAY, OBJECT},
    {"additionalProperties", SCHEMA, OBJECT},
    {"propertyNames", SCHEMA, OBJECT},
    {"minProperties", COUNT, OBJECT},
    {"maxProperties", COUNT, OBJECT},
    {"not", ALL, ALL, true},
    {"if", ALL, ALL, true},
    {"$dynamicRef", ALL, ALL, true},
    {"$recursiveRef", ALL, ALL, true},
    {"contains", ALL, ARRAY, true},
    {"unevaluatedItems", ALL, ARRAY, true},
    {"patternProperties", ALL, OBJECT, true},
    {"unevaluatedProperties", ALL, OBJECT, true},
    {"dependencies", ALL, OBJECT, true},
    {"dependentRequired", ALL, OBJECT, true},
    {"dependentSchemas", ALL, OBJECT, true},
    {"extends", ALL, ALL, true}, /* These three are draft 3's. */
    {"disallow", ALL, ALL, true},
    {"divisibleBy", ALL, NUMBER, true},
};

unsigned cria_schema_named_type(const json_t *name)
{
    static const char *const names[] = {"string", "integer", "number", "boolean",
                                        "null",   "array",   "object"};
    for (size_t i = 0; json_is_string(name) && i < CRIA_COUNT(names); i++)
        if (strcmp(json_string_value(name), names[i]) == 0) return 1u << i;
    return 0;
}

unsigned cria_schema_type_of(const json_t *value)
{
    static const unsigned types[] = {
        [JSON_OBJECT] = CRIA_TYPE_OBJECT, [JSON_ARRAY] = CRIA_TYPE_ARRAY,
        [JSON_STRING] = CRIA_TYPE_STRING, [JSON_INTEGER] = CRIA_TYPE_INTEGER,
        [JSON_REAL] = CRIA_TYPE_NUMBER,   [JSON_TRUE] = CRIA_TYPE_BOOLEAN,
        [JSON_FALSE] = CRIA_TYPE_BOOLEAN, [JSON_NULL] = CRIA_TYPE_NULL,
    };
    return value ? types[json_typeof(value)] : 0;
}

/* A step of the path has the escapes of a URL, and ~0 and ~1 for ~ and /. */
const json_t *cria_schema_target(const json_t *root, const json_t *schema)
{
    const char *reference = json_string_value(json_object_get(schema, "$ref"));
    if (!reference || *reference != '#') return NULL;
    const char *at = reference + 1, *end = at + strlen(at);
    while (root && *at == '/') {
        char step[1024];
        size_t size = 0;
        for (at++; *at && *at != '/' && size + 1 < sizeof step; size++) {
            uint32_t byte = (unsigned char)*at++;
            if (byte == '~' && (*at == '0' || *at == '1')) byte = *at++ == '1' ? '/' : '~';
            else if (byte == '%' && !cria_read_hexadecimal(&at, end, 2, &byte)) return NULL;
            step[size] = (char)byte;
        }
        step[size] = '\0';
        if (json_is_array(root) && size && strspn(step, "0123456789") == size)
            root = json_array_get(root, strtoul(step, NULL, 10));
        else root = json_object_getn(root, step, size);
    }
    return *at ? NULL : root;
}

typedef struct short_name {
    char text[CRIA_SHOWN_NAME];
} short_name;

/* Fit for one line of a log. */
static short_name shorten(const char *name)
{
    short_name shown = {""};
    size_t size = strnlen(name, sizeof shown.text - 1);
    size -= cria_utf8_incomplete_tail(name, size);
    for (size_t i = 0; i < size; i++)
        shown.text[i] = (unsigned char)name[i] < ' ' || name[i] == 0x7f ? '?' : name[i];
    return shown;
}

void cria_schema_report(cria_compiler *c, const char *keyword, const char *why)
{
    cria_rules *rules = c->rules;
    if (rules->status != CRIA_OK) return;
    char place[128] = "the schema", line[400];
    if (c->property)
        snprintf(place, sizeof place, "the property \"%s\"", shorten(c->property).text);
    snprintf(line, sizeof line, "`%s` of %s cannot be enforced%s%s", keyword, place,
             why ? ": " : "", why ? why : "");
    if (!c->task->tool) {
        rules->status = cria_fail(rules->err, CRIA_BAD_INPUT, "%s; change or remove it", line);
    } else if (!json_object_get(c->seen, line)) {
        cria_buffer_printf(rules->out, CRIA_SCHEMA_NOTICE "tool \"%s\": %s; it is relaxed\n",
                           shorten(c->task->tool).text, line);
        cria_rules_check_memory(rules,
                                json_object_set_new_nocheck(c->seen, line, json_true()) == 0);
    }
}

const json_t *cria_schema_keyword(const json_t *schema, const char *name)
{
    const json_t *value = json_object_get(schema, name);
    return json_is_null(value) && strcmp(name, "const") != 0 ? NULL : value;
}

static unsigned allowed_types(cria_compiler *c, const json_t *schema)
{
    const json_t *type = cria_schema_keyword(schema, "type");
    if (!json_is_string(type) && !json_is_array(type)) return ALL;
    unsigned types = json_is_true(json_object_get(schema, "nullable")) ? CRIA_TYPE_NULL : 0;
    const size_t count = json_is_array(type) ? json_array_size(type) : 1;
    for (size_t i = 0; i < count && cria_rules_spend(c->rules, 1); i++) {
        const unsigned one =
            cria_schema_named_type(json_is_array(type) ? json_array_get(type, i) : type);
        if (!one) cria_schema_report(c, "type", "JSON has no such type");
        types |= !one ? ALL : one == CRIA_TYPE_NUMBER ? NUMBER : one;
    }
    return types;
}

static unsigned kinds_of(const json_t *value)
{
    const double number = json_is_number(value) ? json_number_value(value) : -1;
    return cria_schema_type_of(value) | (number >= 0 && number == floor(number) ? COUNT : 0) |
           (number > 0 ? POSITIVE : 0);
}

/* Checks the keywords' own values, and returns whether any of them limits the value directly. */
static bool check_keywords(cria_compiler *c, const json_t *schema)
{
    bool limits = false;
    for (const struct keyword *k = keywords; k < keywords + CRIA_COUNT(keywords); k++) {
        const json_t *value = cria_schema_keyword(schema, k->name);
        if (value && !(kinds_of(value) & k->takes))
            cria_schema_report(c, k->name,
                               k->takes == COUNT      ? "its value must be a whole number from 0"
                               : k->takes == POSITIVE ? "its value must be a number above 0"
                                                      : "its value has the wrong type");
        limits |= value && k->concerns;
    }
    return limits;
}

/* Whether some reference in `part` leads to a place in `base`. */
static bool refers_into(cria_compiler *c, const json_t *part, const json_t *base)
{
    if (!cria_rules_spend(c->rules, 1)) return false;
    bool found = cria_schema_target(base, part);
    for (size_t i = 0; i < json_array_size(part); i++)
        found = found || refers_into(c, json_array_get(part, i), base);
    const char *key;
    json_t *value;
    json_object_foreach((json_t *)part, key, value) found = found || refers_into(c, value, base);
    return found;
}

static void add(cria_compiler *c, cria_terms *terms, const json_t *schema, const char *via,
                int depth)
{
    if (!schema || !cria_rules_spend(c->rules, CRIA_COUNT(keywords) / 4)) return;
    const json_t *negated = json_object_get(schema, "not");
    if (json_is_false(schema) || json_is_true(negated) ||
        (json_is_object(negated) && json_object_size(negated) == 0))
        terms->types = 0;
    if (!(cria_schema_type_of(schema) & SCHEMA))
        cria_schema_report(c, via, "a schema must be an object or a boolean");
    if (!json_is_object(schema)) return;
    for (int i = 0; i < terms->count; i++)
        if (terms->schemas[i] == schema) return;
    if (depth > CRIA_MAX_SCHEMA_TERMS || terms->count == CRIA_MAX_SCHEMA_TERMS) {
        cria_schema_report(c, via, "it goes in a circle, or combines too many schemas");
        return;
    }
    if (check_keywords(c, schema)) terms->schemas[terms->count++] = schema;
    terms->types &= allowed_types(c, schema);
    const char *id = json_string_value(json_object_get(schema, "$id"));
    if (id && *id != '#' && schema != c->task->root && refers_into(c, schema, schema))
        cria_schema_report(c, "$id", "paths in `$ref` must start from the outermost schema");

    const json_t *reference = json_object_get(schema, "$ref"),
                 *all = json_object_get(schema, "allOf");
    const json_t *target = cria_schema_target(c->task->root, schema);
    cria_rules_spend(c->rules, json_string_length(reference) / 16 + json_array_size(all));
    if (json_is_string(reference) && !target)
        cria_schema_report(c, "$ref", "it must be a path in this schema, such as #/$defs/Name");
    add(c, terms, target, "$ref", depth + 1);
    for (size_t i = 0; i < json_array_size(all); i++)
        add(c, terms, json_array_get(all, i), "allOf", depth + 1);
}

void cria_terms_add(cria_compiler *c, cria_terms *terms, const json_t *schema)
{
    add(c, terms, schema, "type", 0);
}

const json_t *cria_terms_keyword(const cria_terms *terms, const char *keyword)
{
    const json_t *value = NULL;
    for (int i = 0; i < terms->count && !value; i++)
        value = cria_schema_keyword(terms->schemas[i], keyword);
    return value;
}

cria_bounds cria_terms_counts(const cria_terms *terms, const char *least, const char *most)
{
    cria_bounds bounds = {0, INFINITY};
    for (int i = 0; i < terms->count; i++) {
        const json_t *low = json_object_get(terms->schemas[i], least);
        const json_t *high = json_object_get(terms->schemas[i], most);
        if (json_is_number(low)) bounds.least = fmax(bounds.least, ceil(json_number_value(low)));
        if (json_is_number(high)) bounds.most = fmin(bounds.most, floor(json_number_value(high)));
    }
    return bounds;
}

unsigned cria_terms_written_types(const cria_terms *terms)
{
    if (cria_terms_keyword(terms, "type") || cria_schema_lists_values(terms)) return terms->types;
    unsigned meant = 0;
    for (const struct keyword *k = keywords; k < keywords + CRIA_COUNT(keywords); k++)
        if (k->concerns != ALL && cria_terms_keyword(terms, k->name)) meant |= k->concerns;
    return terms->types & meant ? terms->types & meant : terms->types;
}

const json_t *cria_terms_split(cria_terms *terms, bool *exclusive)
{
    for (int bit = 0; bit < 2 * terms->count; bit++) {
        *exclusive = bit % 2;
        const json_t *list = json_object_get(terms->schemas[bit / 2], bit % 2 ? "oneOf" : "anyOf");
        if (!json_is_array(list) || terms->chosen >> bit & 1) continue;
        terms->chosen |= (uint64_t)1 << bit;
        return list;
    }
    return NULL;
}

void cria_terms_report(cria_compiler *c, const cria_terms *terms, unsigned types,
                       bool never_enforced)
{
    for (const struct keyword *k = keywords; k < keywords + CRIA_COUNT(keywords); k++) {
        const bool wanted = never_enforced ? k->never_enforced : k->concerns != ALL;
        if (wanted && k->concerns & types && cria_terms_keyword(terms, k->name))
            cria_schema_report(c, k->name,
                               never_enforced ? NULL : "it is beside `enum` or `const`");
    }
}

void cria_schema_report_unlisted(cria_compiler *c, const json_t *schema)
{
    static const char *const written[] = {"type", "nullable", "properties", "required",
                                          "additionalProperties"};
    for (const struct keyword *k = keywords; k < keywords + CRIA_COUNT(keywords); k++) {
        bool skipped =
            (!k->concerns || k->concerns & OBJECT) && cria_schema_keyword(schema, k->name);
        for (size_t i = 0; i < CRIA_COUNT(written); i++)
            skipped &= strcmp(k->name, written[i]) != 0;
        if (skipped) cria_schema_report(c, k->name, "this model lists arguments one by one");
    }
}
