/* Tells from a template's text which syntax its model was trained on. */
#include <string.h>

#include "base/macros.h"
#include "chat/syntax/syntax.h"

static bool holds(cria_text source, const char *sign)
{
    return !sign || memmem(source.data, source.size, sign, strlen(sign));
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
    /* The first match wins, so a syntax comes before those whose signature it shares. */
    static const cria_call_syntax *const syntaxes[] = {
        &cria_harmony_syntax,
        &cria_gemma_syntax,
        &cria_dsml_v3_syntax,
        &cria_dsml_syntax,
        &cria_minimax_syntax,
        &cria_glm_syntax,
        &cria_qwen_syntax,
        &cria_hermes_syntax,
        &cria_llama_syntax,
        &cria_mistral_syntax,
        &cria_mistral_list_syntax,
        &cria_kimi_syntax,
        &cria_deepseek_fenced_syntax,
        &cria_deepseek_syntax,
    };
    for (size_t i = 0; i < CRIA_COUNT(syntaxes); i++)
        if (holds(template_source, syntaxes[i]->signature[0]) &&
            holds(template_source, syntaxes[i]->signature[1]))
            return syntaxes[i];
    return NULL;
}
