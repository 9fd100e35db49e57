/* Fill-in-the-middle prompts. They are built as ids, so that marker text in a file stays text. */
#include "server/dialect/shared.h"

typedef struct prompt {
    const server *server;
    json_t *ids;
    bool failed;
} prompt;

static json_t *marker(const server *s, const char *name)
{
    json_t *id = cria_field(cria_field(s->properties, "tokens"), name);
    return json_integer_value(id) >= 0 ? id : NULL;
}

static void add_marker(prompt *p, const char *name)
{
    p->failed |= json_array_append(p->ids, marker(p->server, name)) != 0;
}

/* Consumes `text`, which may be NULL. */
static void add_text(prompt *p, json_t *text, unsigned flags)
{
    json_t *ids = NULL;
    p->failed |= !text || tokenize(&ids, p->server, text_of(text), flags, NULL) != CRIA_OK ||
                 json_array_extend(p->ids, ids) != 0;
    json_decref(ids);
    json_decref(text);
}

/* Only the BOS is wanted of what the model asks for around a text. */
static void add_start(prompt *p)
{
    add_text(p, json_string(""), CRIA_ADD_SPECIAL);
    const bool starts = json_equal(json_array_get(p->ids, 0), marker(p->server, "bos"));
    json_array_clear(p->ids);
    if (starts) add_marker(p, "bos");
}

/* Models that were trained on whole repositories have markers for other files. */
static void add_other_files(prompt *p, const json_t *files)
{
    const bool separated = marker(p->server, "fim_separator");
    if (!json_array_size(files)) return;
    if (marker(p->server, "fim_repository")) {
        add_marker(p, "fim_repository");
        add_text(p, json_string("project\n"), 0);
    }
    for (size_t i = 0; i < json_array_size(files); i++) {
        const json_t *file = json_array_get(files, i);
        const char *name = field_text(file, "filename"), *text = field_text(file, "text");
        if (separated) add_marker(p, "fim_separator");
        add_text(p, separated ? json_sprintf("%s\n%s", name, text) : json_sprintf("%s\n\n", text),
                 0);
    }
    if (!separated) return;
    add_marker(p, "fim_separator");
    add_text(p, json_string("current\n"), 0);
}

cria_status add_infill(const generation *g, json_t *bodies, const infill *texts, cria_error *err)
{
    const server *s = g->x->server;
    if (!marker(s, "fim_prefix") || !marker(s, "fim_suffix") || !marker(s, "fim_middle"))
        return cria_fail(err, CRIA_BAD_INPUT,
                         "this model has no fill-in-the-middle tokens; use a code model");
    json_t *body = add_body(g, bodies);
    json_object_del(body, "messages");
    prompt p = {s, set_list(body, "prompt")};
    const cria_text prefix = text_of(texts->prefix), line = text_of(texts->line);
    const cria_text suffix = text_of(texts->suffix);
    add_start(&p);
    add_other_files(&p, texts->files);
    add_marker(&p, "fim_prefix");
    add_text(&p, json_pack("s%+%", prefix.data, prefix.size, line.data, line.size), 0);
    add_marker(&p, "fim_suffix");
    add_text(&p, json_stringn(suffix.data, suffix.size), 0);
    add_marker(&p, "fim_middle");
    return p.failed ? cria_fail_memory(err) : CRIA_OK;
}
