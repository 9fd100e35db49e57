/* One order for settings: the request's, then the engine's defaults, which hold the flags and,
 * under those, the file's. Clients spell a setting in many ways, so each layer is first put into
 * one spelling, or else a default would beat a request that uses another. */
#include <string.h>

#include "base/fields.h"
#include "engine/request/settings.h"

typedef enum kind { NUMBER, SWITCH, WORD, STOPS } kind;

/* Where two say the same, the later wins; but stop strings add up. */
static const struct spelling {
    const char *within, *name, *means;
    kind kind;
} spellings[] = {
    {NULL, "n_predict", "max_tokens", NUMBER},
    {NULL, "max_new_tokens", "max_tokens", NUMBER},
    {NULL, "max_output_tokens", "max_tokens", NUMBER},
    {NULL, "max_completion_tokens", "max_tokens", NUMBER},
    {NULL, "repetition_penalty", "repeat_penalty", NUMBER},
    {NULL, "stop_sequences", "stop", STOPS},
    {NULL, "thinking_budget_tokens", "reasoning_budget", NUMBER},
    {NULL, "thinking_token_budget", "reasoning_budget", NUMBER},
    {NULL, "think", "enable_thinking", SWITCH},
    {"thinking", "budget_tokens", "reasoning_budget", NUMBER},
    {"reasoning", "max_tokens", "reasoning_budget", NUMBER},
    {"reasoning", "effort", "reasoning_effort", WORD},
    {"reasoning", "enabled", "enable_thinking", SWITCH},
    {"chat_template_kwargs", "reasoning_effort", "reasoning_effort", WORD},
    {"chat_template_kwargs", "thinking", "enable_thinking", SWITCH},
    {"chat_template_kwargs", "enable_thinking", "enable_thinking", SWITCH},
};

/* A new list of the items of two lists, each of which may also be one item, or NULL. */
static json_t *joined(json_t *first, json_t *second)
{
    json_t *all = json_array(), *both[] = {first, second};
    for (size_t i = 0; i < CRIA_COUNT(both); i++) {
        if (!both[i] ||
            (json_is_array(both[i]) ? json_array_extend : json_array_append)(all, both[i]) == 0)
            continue;
        json_decref(all);
        return NULL;
    }
    return all;
}

static cria_status respell(json_t *fields, const struct spelling *s, cria_error *err)
{
    static const char *const kinds[] = {"a number", "true or false", "a string", "a list"};
    json_t *holder = s->within ? cria_field(fields, s->within) : fields;
    if (holder && !json_is_object(holder))
        return cria_fail(err, CRIA_BAD_INPUT, "`%s` must be an object", s->within);
    json_t *value = cria_field(holder, s->name);
    const bool fits[] = {json_is_number(value), json_is_boolean(value), json_is_string(value),
                         json_is_array(value) || json_is_string(value)};
    /* A template may mean something of its own by these, such as an effort of 0.5. */
    const bool is_variable = holder == cria_field(fields, "chat_template_kwargs");
    if (is_variable && !fits[s->kind] && strcmp(s->name, "enable_thinking") != 0) return CRIA_OK;
    if (value && !fits[s->kind])
        return cria_fail(err, CRIA_BAD_INPUT, "`%s` must be %s", s->name, kinds[s->kind]);
    if (!value) return CRIA_OK;
    value = s->kind == STOPS ? joined(cria_field(fields, s->means), value) : json_incref(value);
    if (json_object_set_new(fields, s->means, value) != 0) return cria_fail_memory(err);
    json_object_del(holder, s->name);
    return CRIA_OK;
}

static bool is_word(const json_t *value, const char *word)
{
    return cria_text_is(cria_json_text(value), word);
}

static bool is_zero(const json_t *value)
{
    return json_is_number(value) && json_number_value(value) == 0;
}

/* Whatever a layer says about thinking also says whether to think. */
static cria_status infer_thinking(json_t *fields, cria_error *err)
{
    const json_t *type = cria_field(cria_field(fields, "thinking"), "type");
    const json_t *effort = cria_field(fields, "reasoning_effort");
    const json_t *budget = cria_field(fields, "reasoning_budget");
    const bool enabled = is_word(type, "enabled"), decided = enabled || is_word(type, "disabled");
    if (type && !decided && !is_word(type, "adaptive"))
        return cria_fail(err, CRIA_BAD_INPUT,
                         "`thinking.type` must be enabled, disabled or adaptive");
    if (cria_field(fields, "enable_thinking") || !(decided || effort || is_zero(budget)))
        return CRIA_OK;
    const bool thinks = decided ? enabled : !is_word(effort, "none") && !is_zero(budget);
    return json_object_set_new(fields, "enable_thinking", json_boolean(thinks)) == 0
               ? CRIA_OK
               : cria_fail_memory(err);
}

cria_status cria_settings_respell(json_t *fields, cria_error *err)
{
    for (size_t i = 0; i < CRIA_COUNT(spellings); i++)
        CRIA_TRY(respell(fields, &spellings[i], err));
    CRIA_TRY(infer_thinking(fields, err));
    json_object_del(fields, "thinking");
    json_object_del(fields, "reasoning");
    return CRIA_OK;
}

/* Whether a request says otherwise than a default, though in another field. */
static bool is_overridden(const json_t *body, const char *key, const json_t *value)
{
    const bool thinks = json_is_true(cria_field(body, "enable_thinking"));
    if (strcmp(key, "reasoning_budget") == 0) return thinks && is_zero(value);
    return strcmp(key, "reasoning_effort") == 0 &&
           ((thinks && is_word(value, "none")) ||
            cria_field(cria_field(body, "chat_template_kwargs"), key));
}

cria_status cria_settings_inherit(json_t *body, const json_t *defaults, cria_error *err)
{
    if (!json_is_object(body))
        return cria_fail(err, CRIA_BAD_INPUT, "a request must be a JSON object");
    CRIA_TRY(cria_settings_respell(body, err));
    const char *key;
    json_t *value;
    json_t *given = cria_json_copy(body); /* As it is without any default. */
    bool ok = given;
    json_object_foreach((json_t *)defaults, key, value)
    {
        json_t *own = cria_field(body, key);
        const bool by_key = own && strcmp(key, "chat_template_kwargs") == 0;
        if ((own && !by_key) || json_is_null(value) || is_overridden(given, key, value)) continue;
        json_t *copy = json_deep_copy(value); /* No reference count is shared between threads. */
        ok &= (by_key ? json_object_update_missing_new(own, copy)
                      : json_object_set_new(body, key, copy)) == 0;
    }
    json_decref(given);
    return ok ? CRIA_OK : cria_fail_memory(err);
}
