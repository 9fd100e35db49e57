/* Objects: the properties in the schema's order, and then any others that it mentions. */
#include "sample/schema/compiler.h"

#include <math.h>
#include <string.h>

#include "base/utf8.h"

#define BARE_KEY "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_$.-"

const json_t *cria_schema_declared(const json_t *schema, cria_text name)
{
    return name.data ? json_object_getn(json_object_get(schema, "properties"), name.data, name.size)
                     : NULL;
}

/* Relaxing `patternProperties` must not close an object. */
static const json_t *additional(const json_t *schema)
{
    if (cria_schema_keyword(schema, "patternProperties")) return json_true();
    return cria_schema_keyword(schema, "additionalProperties");
}

cria_terms cria_schema_property(cria_compiler *c, const cria_terms *terms, cria_text name)
{
    cria_terms value = CRIA_NO_TERMS;
    for (int i = 0; i < terms->count; i++) {
        const json_t *own = cria_schema_declared(terms->schemas[i], name);
        cria_terms_add(c, &value, own ? own : additional(terms->schemas[i]));
    }
    return value;
}

/* Undeclared properties are written only if the schema mentions them, or declares none. */
static bool is_open(const cria_terms *terms)
{
    bool mentioned = false, declares = false;
    for (int i = 0; i < terms->count; i++) {
        const json_t *others = additional(terms->schemas[i]);
        if (json_is_false(others)) return false;
        mentioned |= others != NULL;
        declares |= json_object_size(json_object_get(terms->schemas[i], "properties")) > 0;
    }
    return mentioned || !declares;
}

bool cria_schema_may_write(const cria_terms *terms, cria_text name)
{
    for (int i = 0; i < terms->count; i++)
        if (cria_schema_declared(terms->schemas[i], name)) return true;
    return is_open(terms);
}

bool cria_schema_requires(cria_compiler *c, const cria_terms *terms, const json_t *name)
{
    for (int i = 0; i < terms->count; i++) {
        const json_t *required = json_object_get(terms->schemas[i], "required");
        cria_rules_spend(c->rules, json_array_size(required));
        for (size_t k = 0; k < json_array_size(required); k++)
            if (json_equal(json_array_get(required, k), name)) return true;
    }
    return false;
}

static void write_colon(cria_compiler *c)
{
    cria_rules_add(c->rules, c->task->quoting ? "\":\"" : "\":\" \" \"?");
}

void cria_schema_write_key(cria_compiler *c, cria_text name)
{
    if (c->task->quoting && name.size && strspn(name.data, BARE_KEY) == name.size)
        cria_rules_text(c->rules, name);
    else cria_schema_write_text(c, name);
    write_colon(c);
}

/* From each name, declared or required, to whether it is required. */
static json_t *list_names(cria_compiler *c, const cria_terms *terms)
{
    json_t *names = json_object(), *value;
    const char *key;
    size_t index;
    bool ok = names != NULL;
    for (int i = 0; i < terms->count; i++) {
        json_object_foreach(json_object_get(terms->schemas[i], "properties"), key, value)
        {
            ok &= json_object_set_new(names, key, json_false()) == 0;
        }
    }
    for (int i = 0; i < terms->count; i++) {
        json_array_foreach(json_object_get(terms->schemas[i], "required"), index, value)
        {
            const cria_text name = cria_json_text(value);
            if (!name.data || strlen(name.data) != name.size)
                cria_schema_report(c, "required", "it must list names");
            else ok &= json_object_set_new(names, name.data, json_true()) == 0;
            cria_rules_spend(c->rules, 1);
        }
    }
    cria_rules_check_memory(c->rules, ok);
    return names;
}

json_t *cria_schema_names(cria_rules *rules, const cria_schema *schema)
{
    cria_compiler c = {.rules = rules, .task = schema, .seen = json_object()};
    cria_schema_report_unlisted(&c, schema->schema);
    json_t *names = list_names(&c, &(cria_terms){.count = 1, .schemas = {schema->schema}});
    json_decref(c.seen);
    return names;
}

/* From each beginning of a name, the whole included, to the characters that can follow it. */
static json_t *list_beginnings(cria_compiler *c, json_t *names)
{
    json_t *beginnings = json_object(), *value;
    const char *name;
    json_object_foreach(names, name, value)
    {
        const size_t size = strlen(name);
        for (size_t at = 0; at <= size && cria_rules_spend(c->rules, 8 + at);) {
            json_t *next = json_object_getn(beginnings, name, at);
            bool ok = next || json_object_setn_new(beginnings, name, at, next = json_array()) == 0;
            uint32_t point = 0;
            at += at < size ? cria_utf8_decode(name + at, size - at, &point) : 1;
            if (ok && point) ok = json_array_append_new(next, json_integer(point)) == 0;
            cria_rules_check_memory(c->rules, ok);
        }
    }
    return beginnings;
}

/* One character of a key, but none of `refused`. */
static void write_key_character(cria_compiler *c, const json_t *refused)
{
    cria_charset set = {0};
    for (size_t i = 0; i < json_array_size(refused); i++) {
        const uint32_t point = (uint32_t)json_integer_value(json_array_get(refused, i));
        cria_charset_add(&set, point, point);
    }
    for (uint32_t point = 0; c->task->quoting && point < 0x80; point++)
        if (!point || !strchr(BARE_KEY, (int)point)) cria_charset_add(&set, point, point);
    cria_charset_normalize(&set, true);
    cria_schema_write_characters(c, &set);
    cria_free(set.ranges);
}

static void write_beginning(cria_compiler *c, const char *text)
{
    for (size_t size = strlen(text), used; size; text += used, size -= used) {
        uint32_t point;
        used = cria_utf8_decode(text, size, &point);
        cria_schema_write_characters(c, CRIA_CHARSET_OF(point));
    }
}

/* Any key but the names: one that stops short of a name, or departs from them all. */
static void write_other_key(cria_compiler *c, json_t *names)
{
    cria_rules *rules = c->rules;
    const bool bare = c->task->quoting;
    const int any = cria_rules_begin_fresh(rules);
    write_key_character(c, NULL);
    cria_rules_end(rules);

    if (!bare) cria_schema_write_quote(c, false);
    json_t *beginnings = list_beginnings(c, names), *next;
    const char *beginning, *before = "(";
    if (json_object_size(beginnings) == 0)
        cria_rules_check_memory(rules, json_object_set_new(beginnings, "", json_array()) == 0);
    json_object_foreach(beginnings, beginning, next)
    {
        if (bare && beginning[strspn(beginning, BARE_KEY)]) continue;
        cria_rules_add(rules, before);
        write_beginning(c, beginning);
        cria_rules_add(rules, "(");
        write_key_character(c, next);
        cria_rules_printf(rules, CRIA_RULE "*)%s", any,
                          json_object_get(names, beginning) || (bare && !*beginning) ? "" : "?");
        before = "|";
    }
    cria_rules_add(rules, ")");
    if (!bare) cria_schema_write_quote(c, true);
    json_decref(beginnings);
}

/* Returns the rule for one undeclared property. */
static int write_other(cria_compiler *c, const cria_terms *terms, json_t *names,
                       const cria_terms *key)
{
    const cria_terms value = cria_schema_property(c, terms, (cria_text){0});
    const int rule = cria_rules_begin_fresh(c->rules);
    if (key) cria_rules_use(c->rules, cria_schema_rule(c, key));
    else write_other_key(c, names);
    write_colon(c);
    cria_rules_use(c->rules, cria_schema_rule(c, &value));
    cria_rules_end(c->rules);
    return rule;
}

static bool names_fit(cria_compiler *c, cria_terms key, json_t *names)
{
    bool exclusive, fit = !cria_terms_split(&key, &exclusive);
    cria_terms_report(c, &key, CRIA_TYPE_STRING, true);
    const char *name;
    json_t *value;
    json_object_foreach(names, name, value)
    {
        json_t *string = json_string(name);
        fit = fit && cria_rules_check_memory(c->rules, string) &&
              cria_schema_may_fit(c, &key, string, NULL) &&
              cria_schema_string_fits(c, &key, string);
        json_decref(string);
    }
    return fit;
}

/* Returns whether `propertyNames` says more than that keys are strings, and can be enforced. */
static bool limits_keys(cria_compiler *c, const cria_terms *terms, json_t *names, cria_terms *key)
{
    *key = (cria_terms){.types = CRIA_TYPE_STRING};
    for (int i = 0; i < terms->count; i++)
        cria_terms_add(c, key, cria_schema_keyword(terms->schemas[i], "propertyNames"));
    bool limits = !key->types;
    for (int i = 0; i < key->count; i++)
        limits |=
            json_object_size(key->schemas[i]) > 1 || !json_object_get(key->schemas[i], "type");
    if (!limits || json_object_size(names) == 0 || names_fit(c, *key, names)) return limits;
    cria_schema_report(c, "propertyNames",
                       "a name in `properties` or `required` may not satisfy it");
    return false;
}

void cria_schema_write_object(cria_compiler *c, const cria_terms *terms)
{
    cria_rules *rules = c->rules;
    json_t *names = list_names(c, terms), *required;
    cria_row row = {cria_schema_comma(c)};
    const char *name, *outer = c->property;
    double n_required = 0;
    json_object_foreach(names, name, required)
    {
        if (!cria_rules_spend(rules, 1)) break;
        /* The copy in `names` will not outlive this function. */
        c->property = cria_arena_strndup(&c->names, name, strnlen(name, CRIA_SHOWN_NAME));
        cria_rules_check_memory(rules, c->property);
        const cria_terms value = cria_schema_property(c, terms, cria_text_of(name));
        const int member = cria_rules_begin_fresh(rules);
        cria_schema_write_key(c, cria_text_of(name));
        cria_rules_use(c->rules, cria_schema_rule(c, &value));
        cria_rules_end(rules);
        cria_rules_extend(rules, &row, member, json_is_true(required));
        n_required += json_is_true(required);
    }
    c->property = outer;

    /* Undeclared keys may repeat, so they cannot be counted on to reach a minimum. */
    const cria_bounds count = cria_terms_counts(terms, "minProperties", "maxProperties");
    const double room = count.most - (double)json_object_size(names);
    if (count.least > fmax(n_required, 1))
        cria_schema_report(c, "minProperties", "fewer are required");
    if (room < 0) cria_schema_report(c, "maxProperties", "more are declared");
    cria_terms key;
    const bool limited = limits_keys(c, terms, names, &key);
    if (is_open(terms) && room > 0 && !(limited && json_object_size(names))) {
        const int other = write_other(c, terms, names, limited ? &key : NULL);
        cria_rules_extend(rules, &row, cria_rules_separated(rules, other, row.separator, 0, room),
                          false);
    }
    json_decref(names);

    cria_rules_printf(rules, "\"{\" (%s", cria_schema_space(c));
    if (row.rule) cria_rules_use(rules, row.rule);
    else cria_rules_add(rules, CRIA_NOTHING);
    cria_rules_printf(rules, "%s)%s \"}\"", cria_schema_space(c),
                      row.required || count.least > 0 ? "" : "?");
}
