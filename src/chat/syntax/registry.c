/* Tells from a template's text which syntax its model was trained on. */
#include <string.h>

#include "base/macros.h"
#include "chat/syntax/syntax.h"

/* One line per syntax: X(name) is cria_name_syntax. The first match wins, so a syntax comes before
 * those whose signature it shares. */
/* clang-format off */
#define SYNTAXES(X) \
    X(harmony) \
    X(gemma) \
    X(dsml_v3) \
    X(dsml) \
    X(minimax) \
    X(glm) \
    X(qwen) \
    X(hermes) \
    X(llama) \
    X(mistral) \
    X(mistral_list) \
    X(kimi) \
    X(deepseek_fenced) \
    X(deepseek) \
    /* End of the list. */
/* clang-format on */

#define DECLARE(name) extern const cria_call_syntax cria_##name##_syntax;
#define ADDRESS(name) &cria_##name##_syntax,
SYNTAXES(DECLARE)

static bool holds(cria_text source, const char *text)
{
    return !text || memmem(source.data, source.size, text, strlen(text));
}

const cria_reasoning_syntax *cria_reasoning_syntax_of(cria_text template_source)
{
    static const cria_reasoning_syntax syntaxes[] = {
        {"<|channel>thought", "<channel|>", "\n<channel|>"},
        {"<seed:think>", "</seed:think>", "</seed:think>"},
        {"<mm:think>", "</mm:think>", "</mm:think>"},
        {"[THINK]", "[/THINK]", "[/THINK]"},
        {"<|inner_prefix|>", "<|inner_suffix|>", "<|inner_suffix|>"},
        {"<think>", "</think>", "\n</think>\n\n"},
    };
    for (size_t i = 0; i < CRIA_COUNT(syntaxes); i++)
        if (holds(template_source, syntaxes[i].open) || holds(template_source, syntaxes[i].close))
            return &syntaxes[i];
    return NULL;
}

const cria_call_syntax *cria_call_syntax_of(cria_text template_source)
{
    static const cria_call_syntax *const syntaxes[] = {SYNTAXES(ADDRESS)};
    for (size_t i = 0; i < CRIA_COUNT(syntaxes); i++)
        if (holds(template_source, syntaxes[i]->signature[0]) &&
            holds(template_source, syntaxes[i]->signature[1]))
            return syntaxes[i];
    return NULL;
}
