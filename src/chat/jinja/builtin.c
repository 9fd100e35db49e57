#include "chat/jinja/builtin.h"

const jinja_builtin *cria_jinja_find_builtin(const jinja_builtin *table, jinja_text name)
{
    for (; name.size > 0 && table->name; table++)
        if (table->name[0] == name.data[0] && jinja_text_is(name, table->name)) return table;
    return NULL;
}

const jinja_builtin *cria_jinja_find_filter_or_test(jinja_text name, bool is_test)
{
    if (is_test) return cria_jinja_find_builtin(cria_jinja_tests, name);
    const jinja_builtin *filter = cria_jinja_find_builtin(cria_jinja_filters, name);
    return filter ? filter : cria_jinja_find_builtin(cria_jinja_sequence_filters, name);
}

bool cria_jinja_is_among(jinja_text name, const char *words)
{
    for (size_t size; *words; words += size + (words[size] == ' ')) {
        size = strcspn(words, " ");
        if (jinja_text_equal(name, (jinja_text){.data = words, .size = size})) return true;
    }
    return false;
}

void cria_jinja_unknown(jinja_run *run, const char *what, jinja_text name)
{
    cria_jinja_raise(run, "the %s '%.*s' is unknown or not supported", what, JINJA_SHOW(name));
}

jinja_value cria_jinja_bind(jinja_run *run, const jinja_builtin *method, jinja_value self)
{
    jinja_value *copy = cria_jinja_alloc(run, 1, sizeof *copy);
    *copy = self;
    return (jinja_value){.kind = JINJA_FUNCTION, .function = {method, copy}};
}

static void match_parameters(jinja_run *run, const jinja_builtin *builtin, jinja_call *call)
{
    const jinja_arguments *given = call->given;
    size_t used = 0;
    const char *rest = builtin->parameters;
    for (size_t i = 0; *rest; i++) {
        const jinja_text name = {.data = rest, .size = strcspn(rest, "? ")};
        const jinja_value *value = i < given->values.count
                                       ? &given->values.items[i]
                                       : cria_jinja_lookup(run, &given->named, jinja_string(name));
        if (value) call->argument[i] = *value;
        else if (rest[name.size] != '?')
            cria_jinja_raise(run, "'%s' needs the argument '%.*s'", builtin->name,
                             JINJA_SHOW(name));
        used += value != NULL;
        rest += name.size + strspn(rest + name.size, "? ");
    }
    if (used < given->values.count + given->named.count)
        cria_jinja_raise(run, "'%s' was given an argument that it does not take; it takes (%s)",
                         builtin->name, builtin->parameters);
}

jinja_value cria_jinja_invoke(jinja_run *run, const jinja_builtin *builtin, jinja_value self,
                              const jinja_arguments *given)
{
    jinja_call call = {.self = self, .given = given, .variant = builtin->variant};
    if (builtin->parameters) match_parameters(run, builtin, &call);
    cria_jinja_enter(run);
    const jinja_value result = builtin->function(run, &call);
    if (self.kind == JINJA_GENERATOR && result.kind == JINJA_GENERATOR && result.list != self.list)
        self.list->is_part_read = true;
    jinja_leave(run);
    return result;
}
