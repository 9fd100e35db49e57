#include "chat/syntax/call.h"

#include <string.h>

#include "base/json.h"
#include "base/memory.h"

enum { MAX_NAME = 256, MAX_SCHEMA_VISITS = 256 };

const json_t *cria_tool_function(const json_t *tool)
{
    const json_t *function = json_object_get(tool, "function");
    return json_is_object(function) ? function : tool;
}

const char *cria_tool_name(const json_t *function)
{
    return json_string_value(json_object_get(function, "name"));
}

const json_t *cria_tool_find(const json_t *tools, cria_text name)
{
    for (size_t i = 0; i < json_array_size(tools); i++) {
        const json_t *function = cria_tool_function(json_array_get(tools, i));
        const char *declared = cria_tool_name(function);
        if (declared && cria_text_is(name, declared)) return function;
    }
    return NULL;
}

/* `visits` bounds the work, since references can form cycles. */
static unsigned types_of(const json_t *root, const json_t *schema, int *visits)
{
    if (!json_is_object(schema) || ++*visits > MAX_SCHEMA_VISITS) return 0;
    const json_t *type = json_object_get(schema, "type"),
                 *examples = json_object_get(schema, "enum");
    unsigned types =
        cria_schema_named_type(type) | cria_schema_type_of(json_object_get(schema, "const"));
    for (size_t i = 0; i < json_array_size(type); i++)
        types |= cria_schema_named_type(json_array_get(type, i));
    for (size_t i = 0; i < json_array_size(examples); i++)
        types |= cria_schema_type_of(json_array_get(examples, i));
    if (types)
        return types | (json_is_true(json_object_get(schema, "nullable")) ? CRIA_TYPE_NULL : 0);

    static const char *const combinations[] = {"anyOf", "oneOf", "allOf"};
    for (size_t k = 0; k < CRIA_COUNT(combinations); k++) {
        const json_t *choices = json_object_get(schema, combinations[k]);
        for (size_t i = 0; i < json_array_size(choices); i++)
            types |= types_of(root, json_array_get(choices, i), visits);
    }
    const char *reference = json_string_value(json_object_get(schema, "$ref"));
    return types | types_of(root, cria_schema_resolve(root, reference), visits);
}

unsigned cria_tool_types(const json_t *parameters, const json_t *schema)
{
    return types_of(parameters, schema, &(int){0});
}

bool cria_call_begin(cria_call *call, cria_text name)
{
    name = cria_trim_blanks(name);
    cria_buffer_truncate(&call->name, 0);
    cria_buffer_truncate(&call->arguments, 0);
    cria_buffer_add(&call->name, name.data, name.size);
    call->function = cria_tool_find(call->tools, name);
    if (name.size == 0 || (name.size > MAX_NAME && !call->function)) return false;
    for (size_t i = 0; i < name.size && !call->function; i++)
        if ((unsigned char)name.data[i] <= ' ' || strchr("<>{}\"", name.data[i])) return false;
    return true;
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

void cria_call_add(cria_call *call, cria_text key, cria_text value, cria_spelling spelling)
{
    key = cria_trim_blanks(key);
    const json_t *parameters = json_object_get(call->function, "parameters");
    const json_t *schema =
        json_object_getn(json_object_get(parameters, "properties"), key.data, key.size);
    cria_buffer_add_byte(&call->arguments, call->arguments.size ? ',' : '{');
    cria_loose_add_string(&call->arguments, key);
    cria_buffer_add_byte(&call->arguments, ':');
    add_typed(&call->arguments, value, spelling, cria_tool_types(parameters, schema));
}

bool cria_call_end(cria_call *call)
{
    cria_buffer_add_string(&call->arguments, call->arguments.size ? "}" : "{}");
    return true;
}

bool cria_call_is_sound(cria_call *call)
{
    if (!call->function || call->arguments.failed) return false;
    const json_t *required =
        json_object_get(json_object_get(call->function, "parameters"), "required");
    if (json_array_size(required) == 0) return true;
    json_t *arguments;
    const cria_text text = {call->arguments.data, call->arguments.size};
    call->arguments.failed =
        cria_json_decode(&arguments, text, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, NULL) ==
        CRIA_NO_MEMORY;
    bool sound = true; /* Also for JSON that jansson cannot hold, such as 1e999. */
    for (size_t i = 0; arguments && i < json_array_size(required); i++) {
        const char *name = json_string_value(json_array_get(required, i));
        sound &= !name || json_object_get(arguments, name);
    }
    json_decref(arguments);
    return sound;
}
