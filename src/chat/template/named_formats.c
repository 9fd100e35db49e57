/* The chat formats that a file or a flag may name in place of a template, by llama.cpp's names. */
#include <string.h>

#include "chat/template/template.h"

enum { LONGEST_NAME = 200 };

/* What goes before and after each role's text. */
typedef struct format {
    const char *name, *system[2], *user[2], *assistant[2];
} format;

// clang-format off
#define ALIKE(before, after, end) \
    {before "system" after, end}, {before "user" after, end}, {before "assistant" after, end}

static const format formats[] = {
    {"chatml", ALIKE("<|im_start|>", "\n", "<|im_end|>\n")},
    {"deepseek3", {"", "\n\n"}, {"<｜User｜>", ""}, {"<｜Assistant｜>", "<｜end▁of▁sentence｜>"}},
    {"gemma", {0}, {"<start_of_turn>user\n", "<end_of_turn>\n"},
                   {"<start_of_turn>model\n", "<end_of_turn>\n"}},
    {"granite", ALIKE("<|start_of_role|>", "<|end_of_role|>", "<|end_of_text|>\n")},
    {"llama3", ALIKE("<|start_header_id|>", "<|end_header_id|>\n\n", "<|eot_id|>")},
    {"mistral-v1", {0}, {" [INST] ", " [/INST]"}, {" ", "</s>"}},
    {"mistral-v3", {0}, {"[INST] ", "[/INST]"}, {" ", "</s>"}},
    {"mistral-v3-tekken", {0}, {"[INST]", "[/INST]"}, {"", "</s>"}},
    {"mistral-v7", {"[SYSTEM_PROMPT] ", "[/SYSTEM_PROMPT]"}, {"[INST] ", "[/INST]"}, {" ", "</s>"}},
    {"mistral-v7-tekken", {"[SYSTEM_PROMPT]", "[/SYSTEM_PROMPT]"}, {"[INST]", "[/INST]"},
                          {"", "</s>"}},
    {"phi3", ALIKE("<|", "|>\n", "<|end|>\n")},
    {"phi4", ALIKE("<|im_start|>", "<|im_sep|>", "<|im_end|>")},
    {"zephyr", ALIKE("<|", "|>\n", "<|endoftext|>\n")},
};
// clang-format on

static void write_role(cria_buffer *out, const char *role, const char *const around[2])
{
    if (around[0])
        cria_buffer_printf(out, "{%% elif m.role == '%s' %%}{{ '%s' + m.content + '%s' }}", role,
                           around[0], around[1]);
}

static void write_template(cria_buffer *out, const format *f)
{
    cria_buffer_add_string(out, "{% for m in messages %}{% if false %}");
    write_role(out, "system", f->system);
    write_role(out, "user", f->user);
    write_role(out, "assistant", f->assistant);
    cria_buffer_printf(out,
                       "{%% else %%}{{ raise_exception('%s has no role ' + m.role) }}{%% endif %%}"
                       "{%% endfor %%}{{ '%s'.rstrip(' ') if add_generation_prompt }}",
                       f->name, f->assistant[0]);
}

static bool is_name(cria_text text)
{
    static const char others[] = "0123456789-_./";
    for (size_t i = 0; i < text.size; i++) {
        const char letter = (char)(text.data[i] | ' ');
        if ((letter < 'a' || letter > 'z') && !memchr(others, text.data[i], sizeof others - 1))
            return false;
    }
    return text.size > 2 && text.size <= LONGEST_NAME;
}

cria_status cria_template_of_name(cria_buffer *out, cria_text source, cria_error *err)
{
    const cria_text name = cria_trim_blanks(source);
    if (!is_name(name)) return CRIA_OK;
    for (size_t i = 0; i < CRIA_COUNT(formats); i++) {
        if (!cria_text_is(name, formats[i].name)) continue;
        write_template(out, &formats[i]);
        return CRIA_OK;
    }
    cria_error_set(err, "or a Jinja file with --chat-template-file");
    for (size_t i = CRIA_COUNT(formats); i--;) cria_error_prefix(err, "%s, ", formats[i].name);
    cria_error_prefix(err, "the chat template \"%.*s\" is no format that cria knows; give ",
                      (int)name.size, name.data);
    return CRIA_BAD_INPUT;
}
