/* The values of a template, and what Python does with them. */
#pragma once

#include "chat/jinja/text.h"

typedef enum jinja_kind {
    JINJA_ABSENT, /* An optional argument that was not given; templates never see one. */
    JINJA_UNDEFINED,
    JINJA_NONE,
    JINJA_BOOL,
    JINJA_INT,
    JINJA_FLOAT,
    JINJA_STRING,
    /* These hold a list. */
    JINJA_LIST,
    JINJA_TUPLE,
    JINJA_RANGE,
    JINJA_VIEW,      /* Of a dict's keys, values or items. */
    JINJA_GENERATOR, /* Always true, without a length, and used up by reading it. */
    /* These hold a dict. */
    JINJA_DICT,
    JINJA_NAMESPACE,
    JINJA_CYCLER,

    JINJA_LOOP,
    JINJA_MACRO,
    JINJA_FUNCTION,
} jinja_kind;

typedef struct jinja_value {
    jinja_kind kind;
    bool safe; /* A string that is Markup: it escapes whatever is added to it. */
    union {
        int64_t integer; /* Also of a bool. */
        double real;
        jinja_text text; /* Also the name of something undefined. */
        struct jinja_list *list;
        struct jinja_dict *dict;
        struct jinja_loop *loop;
        struct {
            const struct jinja_node *node;
            struct jinja_scope *scope;
        } macro;
        struct {
            const struct jinja_builtin *builtin;
            struct jinja_value *self;
        } function;
    };
} jinja_value;

/* An item, once in a list, is never overwritten, so lists may share their items. */
typedef struct jinja_list {
    jinja_value *items;
    size_t count, capacity;
    struct jinja_members *members; /* See operator.c; or NULL. */
    const char *label;             /* How a view or range prints; or NULL. */
    bool is_input;                 /* From the request. */
    bool is_part_read;             /* A generator of which Python may have read only a part. */
    bool is_group;                 /* A tuple from groupby, with the fields grouper and list. */
} jinja_list;

typedef struct jinja_entry {
    jinja_value key, value;
} jinja_entry;

typedef struct jinja_dict {
    jinja_entry *entries; /* In the order of insertion. */
    size_t count, capacity;
    struct jinja_index *index;
    bool is_input, is_message;
} jinja_dict;

static const jinja_value jinja_absent = {JINJA_ABSENT};

static inline jinja_value jinja_none(void)
{
    return (jinja_value){.kind = JINJA_NONE};
}

static inline jinja_value jinja_bool(bool truth)
{
    return (jinja_value){.kind = JINJA_BOOL, .integer = truth};
}

static inline jinja_value jinja_int(int64_t integer)
{
    return (jinja_value){.kind = JINJA_INT, .integer = integer};
}

static inline jinja_value jinja_float(double real)
{
    return (jinja_value){.kind = JINJA_FLOAT, .real = real};
}

static inline jinja_value jinja_string(jinja_text text)
{
    return (jinja_value){.kind = JINJA_STRING, .text = text};
}

static inline jinja_value jinja_word(const char *string)
{
    return jinja_string(jinja_text_of(string));
}

/* A string that is Markup if `model` is. */
static inline jinja_value jinja_string_like(jinja_value model, jinja_text text)
{
    return (jinja_value){.kind = JINJA_STRING, .safe = model.safe, .text = text};
}

/* The text of `value` as it goes into `model`. */
static inline jinja_text jinja_text_for(jinja_run *run, jinja_value model, jinja_value value)
{
    return model.safe && !value.safe ? cria_jinja_escape_html(run, value.text) : value.text;
}

static inline jinja_value jinja_undefined(jinja_text name)
{
    return (jinja_value){.kind = JINJA_UNDEFINED, .text = name};
}

static inline bool jinja_is_integer(jinja_value value)
{
    return value.kind == JINJA_BOOL || value.kind == JINJA_INT;
}

static inline bool jinja_is_number(jinja_value value)
{
    return jinja_is_integer(value) || value.kind == JINJA_FLOAT;
}

static inline bool jinja_has_list(jinja_value value)
{
    return value.kind >= JINJA_LIST && value.kind <= JINJA_GENERATOR;
}

static inline bool jinja_is_indexable(jinja_value value)
{
    return value.kind >= JINJA_LIST && value.kind <= JINJA_RANGE;
}

/* A dict of the request holds nothing but plain data. */
static inline bool jinja_is_input(jinja_value value)
{
    return value.kind == JINJA_DICT && value.dict->is_input;
}

/* A generator keeps those of its items that were not read. */
static inline void jinja_put_back(jinja_value source, jinja_list items, size_t read)
{
    if (source.kind == JINJA_GENERATOR)
        *source.list = (jinja_list){.items = items.items + read, .count = items.count - read};
}

/* Whether an optional argument was given, and is not none. */
static inline bool jinja_is_given(jinja_value value)
{
    return value.kind != JINJA_ABSENT && value.kind != JINJA_NONE;
}

static inline jinja_value jinja_or_else(jinja_value argument, jinja_value fallback)
{
    return argument.kind == JINJA_ABSENT ? fallback : argument;
}

/* value.c */

/* An empty list or dict of any kind. */
jinja_value cria_jinja_new(jinja_run *run, jinja_kind kind);
jinja_value cria_jinja_pair(jinja_run *run, jinja_value first, jinja_value second);
void cria_jinja_push(jinja_run *run, jinja_list *list, jinja_value item);
void cria_jinja_extend(jinja_run *run, jinja_list *list, jinja_list more);

/* Raises "WHAT, not a str", or that the value is undefined. */
_Noreturn void cria_jinja_mismatch(jinja_run *run, const char *what, jinja_value value);
const char *cria_jinja_type_name(jinja_value value);

/* These raise if the value is of another type. */
int64_t cria_jinja_as_integer(jinja_run *run, jinja_value value);
double cria_jinja_as_real(jinja_run *run, jinja_value value);
jinja_text cria_jinja_as_text(jinja_run *run, jinja_value value);
jinja_text cria_jinja_as_format(jinja_run *run, jinja_value value); /* Any value but Markup. */
jinja_list cria_jinja_items(jinja_run *run, jinja_value value);     /* Do not change them. */
jinja_list cria_jinja_iterate(jinja_run *run, jinja_value value);   /* Also pays for reading all. */
size_t cria_jinja_length(jinja_run *run, jinja_value value);

bool cria_jinja_is_true(jinja_value value);
bool cria_jinja_equal(jinja_run *run, jinja_value a, jinja_value b);
int cria_jinja_order(jinja_run *run, jinja_value a, jinja_value b); /* -1, 0 or 1; 2 with NaN. */
/* It is stable. */
void cria_jinja_sort(jinja_run *run, jinja_entry *entries, size_t count, bool reverse);

/* dict.c */

jinja_value *cria_jinja_lookup(jinja_run *run, const jinja_dict *dict, jinja_value key);
/* The value, or absent. */
jinja_value cria_jinja_get(jinja_run *run, const jinja_dict *dict, jinja_value key);
jinja_value cria_jinja_as_key(jinja_run *run, jinja_value value); /* Raises if it cannot be one. */
void cria_jinja_store(jinja_run *run, jinja_dict *dict, jinja_value key, jinja_value value);
/* For a key that is new. */
void cria_jinja_insert(jinja_run *run, jinja_dict *dict, jinja_value key, jinja_value value);
/* A list, of that kind, of pairs. */
jinja_value cria_jinja_entries(jinja_run *run, const jinja_dict *dict, jinja_kind kind);

static inline void jinja_clear(jinja_dict *dict)
{
    dict->count = 0;
    dict->index = NULL;
}

/* operator.c */

typedef enum jinja_operator {
    JINJA_ADD,
    JINJA_SUBTRACT,
    JINJA_MULTIPLY,
    JINJA_DIVIDE,
    JINJA_FLOOR_DIVIDE,
    JINJA_MODULO,
    JINJA_POWER,
    JINJA_JOIN,
    JINJA_EQUAL,
    JINJA_NOT_EQUAL,
    JINJA_LESS,
    JINJA_LESS_EQUAL,
    JINJA_GREATER,
    JINJA_GREATER_EQUAL,
    JINJA_IN,
    JINJA_NOT_IN,
} jinja_operator;

jinja_value cria_jinja_operate(jinja_run *run, jinja_operator op, jinja_value a, jinja_value b);
jinja_value cria_jinja_negate(jinja_run *run, jinja_value value);

/* access.c */

/* a.name prefers a method to an item, and a[key] an item to a method. */
jinja_value cria_jinja_attribute(jinja_run *run, jinja_value owner, jinja_text name);
jinja_value cria_jinja_item(jinja_run *run, jinja_value owner, jinja_value key);
jinja_value cria_jinja_property(jinja_run *run, jinja_value owner, jinja_text name); /* No items. */
/* Whether the sandbox makes owner.name undefined, even if there is such an item. */
bool cria_jinja_is_forbidden(jinja_value owner, jinja_text name);
jinja_value cria_jinja_slice(jinja_run *run, jinja_value owner, jinja_value start, jinja_value stop,
                             jinja_value step);

/* print.c */

jinja_text cria_jinja_str(jinja_run *run, jinja_value value);
jinja_text cria_jinja_repr(jinja_run *run, jinja_value value);

typedef struct jinja_json_style {
    bool ascii, sort_keys;
    const jinja_text *indent; /* NULL for one line. */
    jinja_text comma, colon;
} jinja_json_style;

jinja_text cria_jinja_json(jinja_run *run, jinja_value value, const jinja_json_style *style);

/* format.c */

jinja_text cria_jinja_format_percent(jinja_run *run, jinja_text format, jinja_value values);
jinja_text cria_jinja_format_braces(jinja_run *run, jinja_text format, jinja_list values,
                                    const jinja_dict *named);
