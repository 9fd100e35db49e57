#include "workshop/quantize/recipe.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

enum {
    GROUPED = 1 << 0,
    SPARSE = 1 << 1,
    IMATRIX = 1 << 2,
    NO_IMATRIX = 1 << 3,
    EXPERTS = 1 << 4, /* The tensor is a stack of experts. */
    FIRST_TWO = 1 << 5,
    FIRST_FOUR = 1 << 6,
    FIRST_SIXTEENTH = 1 << 7,
    FIRST_EIGHTH = 1 << 8,
    HALF = 1 << 9, /* The first and last eighths of the layers, and every third between them. */
};

/* clang-format off */
#define RULE(role, type, when) {CRIA_ROLE_##role, CRIA_##type, when}
#define HEAD(type) RULE(OUTPUT, type, 0)
#define TWO_BITS(better, embedding) HEAD(Q5_K), RULE(EMBEDDING, embedding, 0), \
    RULE(VALUE, Q4_K, GROUPED), RULE(VALUE, Q4_K, SPARSE), RULE(VALUE, better, 0), \
    RULE(DOWN, better, FIRST_EIGHTH)

/* Of the recipes with one type, the first is the nearest to it. */
static const cria_recipe recipes[] = {
    {"Q8_0", 7, CRIA_Q8_0},
    {"Q6_K", 18, CRIA_Q6_K},
    {"Q5_K_M", 17, CRIA_Q5_K, {HEAD(Q6_K), RULE(VALUE, Q6_K, HALF), RULE(DOWN, Q6_K, HALF)}},
    {"Q5_K_S", 16, CRIA_Q5_K, {HEAD(Q6_K)}},
    {"Q4_K_M", 15, CRIA_Q4_K, {HEAD(Q6_K), RULE(VALUE, Q6_K, HALF), RULE(DOWN, Q6_K, HALF)}},
    {"Q4_K_S", 14, CRIA_Q4_K, {HEAD(Q6_K), RULE(VALUE, Q5_K, FIRST_FOUR),
                               RULE(DOWN, Q5_K, FIRST_EIGHTH)}},
    {"Q3_K_M", 12, CRIA_Q3_K, {HEAD(Q6_K), RULE(VALUE, Q5_K, FIRST_TWO), RULE(VALUE, Q4_K, 0),
                               RULE(ATTENTION_OUTPUT, Q4_K, 0),
                               RULE(DOWN, Q5_K, FIRST_SIXTEENTH), RULE(DOWN, Q4_K, 0)}},
    {"Q3_K_L", 13, CRIA_Q3_K, {HEAD(Q6_K), RULE(VALUE, Q5_K, 0), RULE(ATTENTION_OUTPUT, Q5_K, 0),
                               RULE(DOWN, Q5_K, 0)}},
    {"Q3_K_S", 11, CRIA_Q3_K, {HEAD(Q6_K)}},
    {"Q2_K", 10, CRIA_Q2_K, {HEAD(Q6_K), RULE(VALUE, Q4_K, GROUPED), RULE(VALUE, Q3_K, 0),
                             RULE(ATTENTION_OUTPUT, Q3_K, 0), RULE(DOWN, Q3_K, 0)}},
    {"Q5_1", 9, CRIA_Q5_1, {HEAD(Q6_K)}},
    {"Q5_0", 8, CRIA_Q5_0, {HEAD(Q6_K), RULE(DOWN, Q5_1, FIRST_EIGHTH | IMATRIX)}},
    {"Q4_1", 3, CRIA_Q4_1, {HEAD(Q6_K)}},
    {"Q4_0", 2, CRIA_Q4_0, {HEAD(Q6_K), RULE(DOWN, Q4_1, FIRST_EIGHTH | IMATRIX)}},
    {"IQ4_NL", 25, CRIA_IQ4_NL, {HEAD(Q6_K), RULE(VALUE, Q5_K, GROUPED),
                                 RULE(DOWN, Q5_K, FIRST_EIGHTH | NO_IMATRIX)}},
    {"IQ4_XS", 30, CRIA_IQ4_XS, {HEAD(Q6_K), RULE(VALUE, Q5_K, GROUPED),
                                 RULE(DOWN, Q5_K, FIRST_EIGHTH | NO_IMATRIX)}},
    {"IQ3_S", 26, CRIA_IQ3_S, {HEAD(Q6_K), RULE(VALUE, Q4_K, GROUPED)}},
    {"IQ3_XXS", 23, CRIA_IQ3_XXS, {HEAD(Q5_K), RULE(EMBEDDING, IQ3_S, 0),
                                   RULE(QUERY, IQ2_S, 0), RULE(KEY, IQ2_S, 0),
                                   RULE(VALUE, Q4_K, GROUPED), RULE(VALUE, IQ3_S, NO_IMATRIX),
                                   RULE(ATTENTION_OUTPUT, IQ3_S, 0),
                                   RULE(DOWN, Q4_K, FIRST_EIGHTH | NO_IMATRIX), RULE(DOWN, Q3_K, NO_IMATRIX)}},
    {"IQ2_M", 29, CRIA_IQ2_S, {TWO_BITS(IQ3_S, IQ3_S), RULE(ATTENTION_OUTPUT, IQ3_S, 0)}},
    {"IQ2_XS", 20, CRIA_IQ2_XS, {TWO_BITS(Q2_K, Q2_K)}},
    {"IQ2_S", 28, CRIA_IQ2_XS, {TWO_BITS(IQ3_S, IQ3_S), RULE(ATTENTION_OUTPUT, IQ3_S, 0)}},
    {"IQ2_XXS", 19, CRIA_IQ2_XXS, {TWO_BITS(Q2_K, Q2_K)}},
    {"MXFP4_MOE", 38, CRIA_Q8_0, {RULE(UP, MXFP4, EXPERTS), RULE(DOWN, MXFP4, EXPERTS)}},
    {"BF16", 32, CRIA_BF16},
    {"F16", 1, CRIA_F16},
    {"F32", 0, CRIA_F32},
};
/* clang-format on */

const cria_recipe *cria_recipe_at(size_t index)
{
    return index < CRIA_COUNT(recipes) ? &recipes[index] : NULL;
}

const cria_recipe *cria_recipe_find(const char *name)
{
    for (const cria_recipe *recipe = recipes; recipe < recipes + CRIA_COUNT(recipes); recipe++) {
        char label[16];
        (void)snprintf(label, sizeof label, "%d", recipe->label);
        if (strcasecmp(name, recipe->name) == 0 || strcmp(name, label) == 0) return recipe;
    }
    const cria_type_info *type = cria_type_named(name); /* Q4_K stands for Q4_K_M. */
    const cria_recipe *nearest = type ? cria_recipe_nearest(type) : NULL;
    return nearest && nearest->type == type->type ? nearest : NULL;
}

const cria_recipe *cria_recipe_nearest(const cria_type_info *type)
{
    for (const cria_recipe *recipe = recipes; recipe < recipes + CRIA_COUNT(recipes); recipe++)
        if (recipe->type == type->type ||
            (type->type == CRIA_MXFP4 && recipe->rules[0].type == CRIA_MXFP4))
            return recipe;
    return NULL;
}

static const cria_source_tensor *first_named(const cria_model_source *source, const char *mark)
{
    for (size_t i = 0; i < source->n_tensors; i++)
        if (strstr(source->tensors[i].name, mark)) return &source->tensors[i];
    return NULL;
}

cria_model_traits cria_recipe_traits(const cria_model_source *source, bool has_importance)
{
    cria_model_traits model = {.tied = true,
                               .sparse = first_named(source, "_exps.") != NULL,
                               .has_importance = has_importance};
    for (size_t i = 0; i < source->n_tensors; i++) {
        model.layers = CRIA_MAX(model.layers, cria_tensor_layer(source->tensors[i].name) + 1);
        model.tied &= strcmp(source->tensors[i].name, "output.weight") != 0;
    }
    const cria_source_tensor *heads = first_named(source, ".attn_output.weight");
    const cria_source_tensor *values = first_named(source, ".attn_v.weight");
    const cria_source_tensor *fused = first_named(source, ".attn_qkv.weight");
    if (heads && (values || fused))
        model.grouped = heads->shape[0] / 4 >=
                        (values ? values->shape[1] : (fused->shape[1] - heads->shape[0]) / 2);
    return model;
}

static bool is_precise(const cria_source_tensor *tensor)
{
    /* Small matrices that choose experts or rows, steer a recurrence or mix streams; and tables
     * that are added or convolved rather than multiplied. */
    static const char *const marks[] = {
        "norm",           "ffn_gate_inp", "router",      "indexer.proj", "ssm_a.",
        "ssm_alpha",      "ssm_beta",     "ssm_ba.",     "ssm_d.",       "time_mix_lerp",
        "time_mix_first", "_w1.",         "_w2.",        "altup",        "laurel",
        "_fn.",           "_ape.",        "conv1d",      ".conv.",       "pos_embd",
        "position_embd",  "patch_embd",   "token_types", "attn_rel_b",   "per_layer_model_proj",
    };
    const char *suffix = strrchr(tensor->name, '.');
    if (!suffix || strcmp(suffix, ".weight") != 0 || tensor->type->type == CRIA_I32) return true;
    if (tensor->shape[0] == tensor->count || tensor->shape[0] == 1) return true;
    for (size_t i = 0; i < CRIA_COUNT(marks); i++)
        if (strstr(tensor->name, marks[i])) return true;
    return tensor->shape[3] > 1;
}

cria_role cria_recipe_role(const cria_model_traits *model, const cria_source_tensor *tensor)
{
    static const struct {
        const char *mark;
        cria_role role;
    } marks[] = {
        {"token_embd.", CRIA_ROLE_EMBEDDING},
        {".attn_q.", CRIA_ROLE_QUERY},
        {".attn_k.", CRIA_ROLE_KEY},
        {".attn_v.", CRIA_ROLE_VALUE},
        {".attn_qkv.", CRIA_ROLE_VALUE},
        {".attn_kv_b.", CRIA_ROLE_VALUE},
        {".attn_output.", CRIA_ROLE_ATTENTION_OUTPUT},
        {".ffn_up", CRIA_ROLE_UP},
        {".ffn_gate", CRIA_ROLE_UP},
        {".ffn_down", CRIA_ROLE_DOWN},
    };
    if (is_precise(tensor)) return CRIA_ROLE_PRECISE;
    if (strcmp(tensor->name, model->tied ? "token_embd.weight" : "output.weight") == 0)
        return CRIA_ROLE_OUTPUT;
    for (size_t i = 0; i < CRIA_COUNT(marks); i++)
        if (strstr(tensor->name, marks[i].mark)) return marks[i].role;
    return CRIA_ROLE_OTHER;
}

bool cria_recipe_is_outer(const cria_model_traits *model, const cria_source_tensor *tensor)
{
    const int layer = cria_tensor_layer(tensor->name);
    return layer < model->layers / 8 || layer >= 7 * model->layers / 8;
}

static unsigned conditions(const cria_model_traits *model, const cria_source_tensor *tensor)
{
    const int layer = cria_tensor_layer(tensor->name), eighth = model->layers / 8;
    const bool half = cria_recipe_is_outer(model, tensor) || (layer - eighth) % 3 == 2;
    return (model->grouped ? GROUPED : 0) | (model->sparse ? SPARSE : 0) |
           (model->has_importance ? IMATRIX : NO_IMATRIX) |
           (strstr(tensor->name, "exps.") ? EXPERTS : 0) | (layer < 2 ? FIRST_TWO : 0) |
           (layer < 4 ? FIRST_FOUR : 0) | (layer < model->layers / 16 ? FIRST_SIXTEENTH : 0) |
           (layer < eighth ? FIRST_EIGHTH : 0) | (half ? HALF : 0);
}

const cria_type_info *cria_recipe_type(const cria_recipe *recipe, const cria_model_traits *model,
                                       const cria_source_tensor *tensor)
{
    const cria_role role = cria_recipe_role(model, tensor);
    const unsigned holds = conditions(model, tensor);
    const cria_type_info *type = cria_type_find(recipe->type);
    if (role == CRIA_ROLE_OUTPUT && tensor->shape[0] % type->block != 0)
        return cria_type_find(CRIA_Q6_K); /* Whatever the recipe, this falls back to Q8_0. */
    for (const struct cria_recipe_rule *rule = recipe->rules; rule->role; rule++)
        if (rule->role == role && (rule->when & ~holds) == 0) return cria_type_find(rule->type);
    return type;
}

const cria_type_info *cria_recipe_fall_back(const cria_type_info *type, int64_t columns)
{
    if (columns % type->block == 0) return type;
    if (columns % 32 != 0) return cria_type_find(CRIA_F16);
    switch (type->type) {
    case CRIA_Q6_K: return cria_type_find(CRIA_Q8_0);
    case CRIA_Q5_K: return cria_type_find(CRIA_Q5_1);
    case CRIA_Q4_K: return cria_type_find(CRIA_Q5_0);
    default: return cria_type_find(CRIA_IQ4_NL);
    }
}
