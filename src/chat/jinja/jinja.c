#include "chat/jinja/jinja.h"

#include <ctype.h>

#include "base/limits.h"
#include "chat/jinja/evaluate.h"

struct cria_jinja {
    cria_arena arena;
    const jinja_node *statements;
};

typedef struct compilation {
    cria_jinja *program;
    cria_text source;
} compilation;

static void compile(jinja_run *run, void *context)
{
    const compilation *job = context;
    job->program->statements = cria_jinja_parse(run, job->source);
}

cria_status cria_jinja_compile(cria_jinja **out, cria_text source, cria_error *err)
{
    *out = NULL;
    if (source.size > CRIA_MAX_TEMPLATE_BYTES)
        return cria_fail(err, CRIA_BAD_INPUT, "it has %zu bytes, and the limit is %d", source.size,
                         CRIA_MAX_TEMPLATE_BYTES);
    cria_jinja *program = cria_alloc(1, sizeof *program);
    if (!program) return cria_fail_memory(err);
    jinja_run run = {.arena = &program->arena, .err = err, .line = 1};
    const cria_status status = cria_jinja_protect(&run, compile, &(compilation){program, source});
    if (status == CRIA_OK) *out = program;
    else cria_jinja_free(program);
    return status;
}

void cria_jinja_free(cria_jinja *program)
{
    if (!program) return;
    cria_arena_free(&program->arena);
    cria_free(program);
}

typedef struct rendering {
    const cria_jinja *program;
    const json_t *variables;
    jinja_text literal_flags; /* A run of CRIA_JINJA_LITERAL that all literal strings share. */
    jinja_builder out;
} rendering;

static jinja_value import_string(jinja_run *run, rendering *job, const char *data, size_t size,
                                 bool literal)
{
    jinja_text *shared = &job->literal_flags;
    if (literal && shared->size < size) {
        shared->size = CRIA_MAX(size, 2 * shared->size);
        shared->flags =
            memset(cria_jinja_alloc(run, shared->size, 1), CRIA_JINJA_LITERAL, shared->size);
    }
    return jinja_string((jinja_text){data, literal ? shared->flags : NULL, size, NULL});
}

/* Whether a member of a message is a word that the template may make part of a marker. */
static bool is_label(const char *key, const json_t *value)
{
    if (!json_is_string(value) || (strcmp(key, "role") != 0 && strcmp(key, "type") != 0))
        return false;
    const char *word = json_string_value(value);
    for (size_t i = 0; i < json_string_length(value); i++)
        if (!isalnum((unsigned char)word[i]) && word[i] != '_') return false;
    return true;
}

/* `labels` is the number of levels down to which an object may have labels. */
static jinja_value import(jinja_run *run, rendering *job, const json_t *json, bool literal,
                          int labels)
{
    if (json_is_string(json))
        return import_string(run, job, json_string_value(json), json_string_length(json), literal);
    if (json_is_integer(json)) return jinja_int(json_integer_value(json));
    if (json_is_real(json)) return jinja_float(json_real_value(json));
    if (json_is_boolean(json)) return jinja_bool(json_is_true(json));
    if (json_is_null(json)) return jinja_none();

    cria_jinja_enter(run);
    const jinja_value result = cria_jinja_new(run, json_is_array(json) ? JINJA_LIST : JINJA_DICT);
    for (size_t i = 0; i < json_array_size(json); i++)
        cria_jinja_push(run, result.list,
                        import(run, job, json_array_get(json, i), literal, labels));
    if (json_is_array(json)) {
        result.list->is_input = true;
    } else {
        *result.dict = (jinja_dict){.capacity = json_object_size(json), .is_input = true};
        result.dict->entries = cria_jinja_alloc(run, result.dict->capacity, sizeof(jinja_entry));
    }
    const char *key;
    json_t *member;
    json_object_foreach((json_t *)json, key, member)
    {
        const bool is_literal = literal && !(labels > 0 && is_label(key, member));
        cria_jinja_insert(run, result.dict, import_string(run, job, key, strlen(key), literal),
                          import(run, job, member, is_literal, labels - 1));
    }
    jinja_leave(run);
    return result;
}

static void render(jinja_run *run, void *context)
{
    rendering *job = context;
    jinja_scope *scope = cria_jinja_scope(run, NULL);
    const char *name;
    json_t *json;
    json_object_foreach((json_t *)job->variables, name, json)
    {
        const bool is_messages = strcmp(name, "messages") == 0;
        const bool literal =
            is_messages || strcmp(name, "tools") == 0 || strcmp(name, "documents") == 0;
        /* A message has a role, and its parts and calls have types. */
        const jinja_value value = import(run, job, json, literal, is_messages ? 2 : 0);
        for (size_t i = 0; is_messages && i < json_array_size(json); i++)
            if (value.list->items[i].kind == JINJA_DICT)
                value.list->items[i].dict->is_message = true;
        cria_jinja_store(run, &scope->variables, jinja_word(name), value);
    }
    cria_jinja_execute(run, scope, job->program->statements, &job->out);
}

cria_status cria_jinja_render(const cria_jinja *program, const json_t *variables, cria_buffer *text,
                              cria_buffer *flags, cria_jinja_cost *cost, cria_error *err)
{
    cria_arena arena = {0};
    jinja_run run = {.arena = &arena, .err = err, .line = 1};
    rendering job = {.program = program, .variables = variables};
    cria_status status = cria_jinja_protect(&run, render, &job);
    if (status == CRIA_OK) {
        cria_buffer_add(text, job.out.size ? job.out.data : "", job.out.size);
        cria_buffer_add(flags, job.out.size ? job.out.flags : (const void *)"", job.out.size);
        if (text->failed || flags->failed) status = cria_fail_memory(err);
    }
    if (cost) *cost = (cria_jinja_cost){run.steps, arena.total};
    cria_arena_free(&arena);
    return status;
}
