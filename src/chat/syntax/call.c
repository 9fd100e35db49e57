#include "chat/syntax/call.h"

#include <math.h>
#include <string.h>

#include "base/json.h"
#include "base/macros.h"
#include "chat/syntax/syntax.h"
#include "sample/grammar/grammar.h"

enum { MAX_NAME = 256 };

void cria_call_free(cria_call *call)
{
    cria_buffer_free(&call->name);
    cria_buffer_free(&call->arguments);
    cria_buffer_free(&call->listed);
}

bool cria_call_failed(const cria_call *call)
{
    return call->name.failed || call->arguments.failed || call->listed.failed;
}

bool cria_call_begin(cria_call *call, cria_text name)
{
    name = cria_trim_blanks(name);
    cria_buffer_truncate(&call->name, 0);
    cria_buffer_truncate(&call->arguments, 0);
    cria_buffer_truncate(&call->listed, 0);
    cria_buffer_add(&call->name, name.data, name.size);
    call->function = cria_tool_find(call->tools, name);
    if (name.size == 0 || (name.size > MAX_NAME && !call->function)) return false;
    for (size_t i = 0; i < name.size && !call->function; i++)
        if ((unsigned char)name.data[i] <= ' ' || strchr("<>{}\"", name.data[i])) return false;
    return true;
}

bool cria_call_take_name(cria_call *call, cria_cursor *in)
{
    return cria_call_begin(call, cria_cursor_take_word(in, call->syntax->name_ends));
}

/* Appends the JSON that the whole of `text` spells, and returns its type; or 0. */
static unsigned add_json(cria_buffer *out, cria_text text, cria_spelling spelling)
{
    cria_cursor in = {.text = cria_trim_blanks(text)};
    const int first = cria_cursor_peek(&in);
    if (first == '{' || first == '[' || (first == '"' && spelling == CRIA_SPELT_JSON)) {
        if (!cria_loose_value(&in, out) || !cria_cursor_at_end(&in)) return 0;
        return first == '{' ? CRIA_TYPE_OBJECT : first == '[' ? CRIA_TYPE_ARRAY : CRIA_TYPE_STRING;
    }
    if (!cria_loose_scalar(in.text, out)) return 0;
    return strchr("nN", first)     ? CRIA_TYPE_NULL
           : strchr("tTfF", first) ? CRIA_TYPE_BOOLEAN
                                   : CRIA_TYPE_NUMBER;
}

/* Turns the number that starts at `begin` from 3.0 into 3. Returns whether it is an integer now. */
static bool make_integer(cria_buffer *out, size_t begin)
{
    const char *rest = out->data + begin + strcspn(out->data + begin, ".eE");
    if (*rest && (*rest != '.' || rest[1 + strspn(rest + 1, "0")])) return false;
    cria_buffer_truncate(out, (size_t)(rest - out->data));
    return true;
}

/* With no schema to ask for it, only strict JSON is taken for a list or object: "[a b]" is text. */
static bool was_rewritten(const cria_buffer *out, size_t begin, cria_text text)
{
    return !cria_text_is(cria_trim_blanks(text), out->data + begin);
}

static void add_typed(cria_buffer *out, cria_text text, cria_spelling spelling, unsigned allowed)
{
    const bool may_be_string = allowed == 0 || allowed & CRIA_TYPE_STRING;
    const size_t begin = out->size;
    unsigned type =
        spelling == CRIA_SPELT_STRING && may_be_string ? 0 : add_json(out, text, spelling);
    if (out->failed) return;
    if (type == CRIA_TYPE_NUMBER && allowed & CRIA_TYPE_INTEGER && !(allowed & CRIA_TYPE_NUMBER) &&
        make_integer(out, begin))
        type = CRIA_TYPE_INTEGER;
    if (type >= CRIA_TYPE_ARRAY && may_be_string && spelling == CRIA_SPELT_BARE &&
        was_rewritten(out, begin, text))
        type = 0;
    if (type && (type & allowed || !(allowed & CRIA_TYPE_STRING))) return;
    if (type >= CRIA_TYPE_NULL && spelling == CRIA_SPELT_JSON) return;
    cria_buffer_truncate(out, begin);
    cria_loose_add_string(out, text);
}

/* In `listed`, each argument is followed by the bytes of its key and of its value. */
void cria_call_add(cria_call *call, const cria_argument *argument)
{
    cria_buffer_add(&call->listed, argument, sizeof *argument);
    cria_buffer_add(&call->listed, argument->key.data, argument->key.size);
    cria_buffer_add(&call->listed, argument->value.data, argument->value.size);
}

static bool next_listed(const cria_call *call, size_t *at, cria_argument *out)
{
    if (call->listed.failed || *at == call->listed.size) return false;
    memcpy(out, call->listed.data + *at, sizeof *out);
    out->key.data = call->listed.data + *at + sizeof *out;
    out->value.data = out->key.data + out->key.size;
    *at += sizeof *out + out->key.size + out->value.size;
    return true;
}

bool cria_call_lacks(const cria_call *call, cria_text key)
{
    if (!cria_tool_declares(call->function, key)) return false;
    cria_argument given;
    for (size_t at = 0; next_listed(call, &at, &given);)
        if (cria_same_text(given.key, key)) return false;
    return true;
}

static void type_by(cria_call *call, const json_t *one_case)
{
    const json_t *parameters = json_object_get(call->function, "parameters");
    cria_buffer *out = &call->arguments;
    cria_buffer_truncate(out, 0);
    cria_argument given;
    for (size_t at = 0; next_listed(call, &at, &given);) {
        const json_t *schema = cria_schema_declared(one_case, given.key);
        if (!schema) schema = json_object_get(one_case, "additionalProperties");
        cria_buffer_add_byte(out, out->size ? ',' : '{');
        cria_loose_add_string(out, given.key);
        cria_buffer_add_byte(out, ':');
        add_typed(out, given.value, given.spelling, cria_tool_types(parameters, schema));
    }
    cria_buffer_add_string(out, out->size ? "}" : "{}");
}

/* NULL also for JSON that jansson cannot hold, such as 1e999. */
static json_t *parse_arguments(cria_call *call)
{
    json_t *arguments = NULL;
    const cria_text text = {call->arguments.data, call->arguments.size};
    if (!call->arguments.failed)
        call->arguments.failed =
            cria_json_decode(&arguments, text, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, NULL) ==
            CRIA_NO_MEMORY;
    return arguments;
}

static size_t count_missing(const json_t *one_case, const json_t *arguments)
{
    const json_t *required = json_object_get(one_case, "required");
    size_t missing = 0;
    for (size_t i = 0; arguments && i < json_array_size(required); i++) {
        const char *name = json_string_value(json_array_get(required, i));
        missing += name && !json_object_get(arguments, name);
    }
    return missing;
}

/* The arguments that are missing, undeclared, of another type or not among those listed. */
static size_t count_mismatches(cria_call *call, const json_t *one_case)
{
    const json_t *parameters = json_object_get(call->function, "parameters");
    type_by(call, one_case);
    json_t *arguments = parse_arguments(call), *value;
    size_t mismatches = count_missing(one_case, arguments);
    const char *key;
    json_object_foreach(arguments, key, value)
    {
        const json_t *schema = cria_schema_declared(one_case, cria_text_of(key));
        const unsigned types = cria_tool_types(parameters, schema);
        const bool whole = json_is_real(value) && fmod(json_real_value(value), 1) == 0;
        const unsigned type = cria_schema_type_of(value) | (whole ? CRIA_TYPE_INTEGER : 0);
        mismatches +=
            !schema || (types && !(types & type)) || cria_tool_excludes(parameters, schema, value);
    }
    json_decref(arguments);
    return mismatches;
}

bool cria_call_end(cria_call *call)
{
    const json_t *best = cria_tool_case(call->function, 0), *one;
    size_t fewest = cria_tool_case(call->function, 1) ? SIZE_MAX : 0;
    for (size_t i = 0; fewest > 0 && (one = cria_tool_case(call->function, i)); i++) {
        const size_t mismatches = count_mismatches(call, one);
        if (mismatches < fewest) best = one;
        fewest = CRIA_MIN(fewest, mismatches);
    }
    type_by(call, best);
    return true;
}

/* The first whose required arguments the call has; or NULL. */
static const json_t *complete_case(cria_call *call)
{
    json_t *arguments = parse_arguments(call);
    const json_t *one;
    size_t i = 0;
    while ((one = cria_tool_case(call->function, i)) && count_missing(one, arguments)) i++;
    json_decref(arguments);
    return one;
}

bool cria_call_is_complete(cria_call *call)
{
    return call->function && (!cria_tool_case(call->function, 0) || complete_case(call));
}

static bool grammar_allows(cria_call *call)
{
    cria_buffer gbnf = {0};
    cria_rules rules = {&gbnf};
    cria_rules_begin(&rules, "root");
    cria_rules_arguments(&rules, call->function, NULL);
    cria_rules_end(&rules);
    bool accepted = false;
    const cria_text arguments = {call->arguments.data, call->arguments.size};
    if (rules.status == CRIA_OK)
        rules.status =
            cria_grammar_accepts((cria_text){gbnf.data, gbnf.size}, arguments, &accepted);
    call->arguments.failed |= rules.status == CRIA_NO_MEMORY;
    cria_buffer_free(&gbnf);
    return accepted;
}

bool cria_call_conforms(cria_call *call)
{
    if (grammar_allows(call)) return true;
    cria_sort_arguments(call, json_object_get(complete_case(call), "properties"));
    return grammar_allows(call);
}
