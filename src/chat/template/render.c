/* Running a template, and making a prompt of what it gives. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/fields.h"
#include "base/os/clock.h"
#include "base/os/system.h"
#include "chat/template/template.h"

cria_status cria_rendering_open(cria_rendering *r, const cria_variant *variant,
                                cria_conversation *c, const json_t *variables, cria_error *err)
{
    *r = (cria_rendering){.variant = variant, .c = c};
    uint64_t random;
    if (!cria_random_bytes(&random, sizeof random))
        return cria_fail_errno(err, "the system gives no random numbers");
    snprintf(r->nonce, sizeof r->nonce, "%020" PRIu64, random >> 1);
    r->variables = json_deep_copy(variant->tokens);
    cria_rendering_set(r, "tools", variant->can.needs_tools ? json_array() : json_null());
    cria_rendering_set(r, "documents", json_null());
    cria_rendering_set(r, "add_generation_prompt", json_boolean(c->opens_reply));
    c->failed |= variables && json_object_update(r->variables, (json_t *)variables) != 0;
    return c->failed ? cria_fail_memory(err) : CRIA_OK;
}

void cria_rendering_free(cria_rendering *r)
{
    json_decref(r->variables);
    cria_buffer_free(&r->text);
    cria_buffer_free(&r->flags);
}

void cria_rendering_set(cria_rendering *r, const char *name, json_t *value)
{
    cria_conversation_set(r->c, r->variables, name, value);
}

void cria_rendering_add_defaults(cria_rendering *r)
{
    static const char *const formats[][2] = {{"bos_token", ""},
                                             {"eos_token", ""},
                                             {"date_string", "%d %b %Y"},
                                             {"datetime", "%b %d %Y"}};
    for (size_t i = 0; i < CRIA_COUNT(formats); i++) {
        char text[32];
        const size_t size = cria_format_now(text, sizeof text, formats[i][1]);
        if (!cria_field(r->variables, formats[i][0]))
            cria_rendering_set(r, formats[i][0], json_stringn_nocheck(text, size));
    }
}

cria_status cria_rendering_run(cria_rendering *r, cria_error *err)
{
    cria_buffer_truncate(&r->text, 0);
    cria_buffer_truncate(&r->flags, 0);
    cria_rendering_append(r, cria_text_of(""), false);
    if (r->c->failed) return cria_fail_memory(err);
    cria_status status =
        cria_jinja_render(r->variant->program->jinja, r->variables, &r->text, &r->flags, NULL, err);
    if (status == CRIA_BAD_INPUT && err) {
        cria_marks_remove(r, err->message);
        cria_error_prefix(err, "chat template: ");
    }
    if (status == CRIA_OK) status = cria_marks_resolve(r, err);
    r->c->failed |= status == CRIA_NO_MEMORY;
    return status;
}

bool cria_rendering_try(cria_rendering *r, json_t *tools)
{
    cria_piece word = {.text = cria_text_of("_")};
    const cria_message message = {.role = CRIA_USER, .content = {&word, &word}};
    json_t *kept = r->variables;
    r->variables = cria_json_copy(kept);
    cria_messages_set(r, &message, 1);
    cria_rendering_set(r, "documents", json_null());
    if (tools) cria_rendering_set(r, "tools", json_incref(tools));
    const cria_status status = cria_rendering_run(r, NULL);
    json_decref(r->variables);
    r->variables = kept;
    return status == CRIA_OK;
}

void cria_rendering_append(cria_rendering *r, cria_text text, bool literal)
{
    cria_buffer_add(&r->text, text.data, text.size);
    cria_buffer_add(&r->flags, text.data, text.size);
    r->c->failed |= r->text.failed || r->flags.failed;
    if (!r->c->failed)
        memset(r->flags.data + r->flags.size - text.size, literal ? CRIA_JINJA_LITERAL : 0,
               text.size);
}

bool cria_rendering_shows(const cria_rendering *r, size_t *cursor, cria_text word)
{
    const char *text = r->text.data;
    if (!word.size) return true;
    const char *found = memmem(text + *cursor, r->text.size - *cursor, word.data, word.size);
    if (found) *cursor = (size_t)(found - text);
    return found || memmem(text, r->text.size, word.data, word.size);
}

static bool find_ranges(cria_prompt *prompt, const char *flags)
{
    size_t literal_capacity = 0, ends_capacity = 0;
    for (size_t at = 0; at < prompt->text.size; at++) {
        if (flags[at] & CRIA_JINJA_LITERAL) {
            if (at == 0 || !(flags[at - 1] & CRIA_JINJA_LITERAL)) {
                if (!cria_grow(&prompt->literal, &literal_capacity, prompt->n_literal + 1,
                               sizeof(cria_range)))
                    return false;
                prompt->literal[prompt->n_literal++].begin = at;
            }
            prompt->literal[prompt->n_literal - 1].end = at + 1;
        }
        /* What precedes all of the request's text, such as a BOS, is not worth a boundary. */
        if (flags[at] & CRIA_JINJA_MESSAGE_END && prompt->n_literal > 0) {
            if (!cria_grow(&prompt->ends, &ends_capacity, prompt->n_ends + 1, sizeof(size_t)))
                return false;
            prompt->ends[prompt->n_ends++] = at + 1;
        }
    }
    return true;
}

cria_status cria_rendering_finish(cria_rendering *r, cria_prompt *out, cria_error *err)
{
    if (r->c->continues_reply && !r->was_cut)
        return cria_fail(
            err, CRIA_BAD_INPUT,
            "the chat template leaves out the last message, so it cannot be continued");
    out->text = r->text;
    r->text = (cria_buffer){0};
    return !r->c->failed && find_ranges(out, r->flags.data) ? CRIA_OK : cria_fail_memory(err);
}

void cria_prompt_free(cria_prompt *prompt)
{
    cria_buffer_free(&prompt->text);
    cria_free(prompt->literal);
    cria_free(prompt->ends);
    *prompt = (cria_prompt){0};
}
