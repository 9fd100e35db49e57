#include "arch/arch.h"

#include <string.h>

#include "arch/net/draft.h"

/* One line per family: X(name) is the row cria_arch_name, which the family's file defines. */
/* clang-format off */
#define FAMILIES(X) \
    X(llama) \
    X(qwen2) \
    X(qwen3) \
    X(qwen3moe) \
    X(qwen35) \
    X(qwen35moe) \
    X(qwen4exp) \
    X(step35) \
    X(minimax_m2) \
    X(gpt_oss) \
    X(gemma3) \
    X(gemma3n) \
    X(gemma4) \
    X(deepseek2) \
    X(deepseek32) \
    X(glm_dsa) \
    X(deepseek4) \
    X(bailingmoe2) \
    X(bailingmoe3) \
    /* End of the list. */
/* clang-format on */

#define DECLARE(name) extern const cria_architecture cria_arch_##name;
#define ADDRESS(name) &cria_arch_##name,
FAMILIES(DECLARE)
static const cria_architecture *const families[] = {FAMILIES(ADDRESS)};

const cria_architecture *cria_arch_at(size_t index)
{
    return index < CRIA_COUNT(families) ? families[index] : NULL;
}

static const cria_architecture *find(const char *name)
{
    for (size_t i = 0; i < CRIA_COUNT(families); i++)
        if (strcmp(families[i]->name, name) == 0) return families[i];
    return NULL;
}

cria_status cria_arch_check(const char *name, cria_error *err)
{
    if (find(name)) return CRIA_OK;
    cria_buffer known = {0};
    for (size_t i = 0; i < CRIA_COUNT(families); i++)
        cria_buffer_printf(&known, "%s%s", i ? ", " : "", families[i]->name);
    const cria_status status =
        known.failed ? cria_fail_memory(err)
                     : cria_fail(err, CRIA_BAD_MODEL,
                                 "unknown architecture \"%.64s\"; use a model of one of these: %s",
                                 name, known.data);
    cria_buffer_free(&known);
    return status;
}

static cria_status build(cria_plan *plan, const cria_gguf *gguf, const cria_gguf *heads,
                         cria_error *err)
{
    const char *name = cria_gguf_string(gguf, "general.architecture", NULL);
    if (!name)
        return cria_fail(err, CRIA_BAD_MODEL,
                         "the key general.architecture is missing; give a language model's file");
    const cria_architecture *family = find(name);
    if (!family) return cria_arch_check(name, err);

    cria_builder builder;
    cria_builder_start(&builder, plan, err);
    cria_net net = {.builder = &builder, .gguf = gguf, .architecture = name};
    cria_net_start(&net);
    if (builder.status == CRIA_OK) family->build(&net);
    if (builder.status == CRIA_OK && heads && family->build_draft)
        cria_draft_heads(&net, heads, family->build_draft);
    cria_net_finish(&net);
    return builder.status;
}

cria_status cria_arch_build(cria_plan *out, const cria_gguf *gguf, const cria_gguf *heads,
                            cria_error *err)
{
    *out = (cria_plan){0};
    const cria_status status = build(out, gguf, heads, err);
    if (status != CRIA_OK) {
        cria_error_prefix(err, "%s: ", (heads ? heads : gguf)->path);
        cria_plan_free(out);
    }
    return status;
}
