/* Recipes: which type each tensor gets. Their names and mixes are llama.cpp's, so that a file of a
 * given name has the size that people expect. Tensors are known by their GGUF names alone. */
#pragma once

#include "workshop/quantize/source.h"

typedef enum cria_role {
    CRIA_ROLE_OTHER,
    CRIA_ROLE_PRECISE, /* Never quantized: norms, routers, recurrent parameters and the like. */
    CRIA_ROLE_EMBEDDING,
    CRIA_ROLE_OUTPUT, /* Also an embedding that serves as the output. */
    CRIA_ROLE_QUERY,
    CRIA_ROLE_KEY,
    CRIA_ROLE_VALUE, /* Also a fused matrix that holds the values. */
    CRIA_ROLE_ATTENTION_OUTPUT,
    CRIA_ROLE_UP, /* And the gate. */
    CRIA_ROLE_DOWN,
} cria_role;

/* What a recipe needs to know of the whole model. */
typedef struct cria_model_traits {
    int layers;
    bool tied;    /* There is no output matrix. */
    bool grouped; /* Four or more query heads share each value head. */
    bool sparse;  /* It has experts. */
    bool has_importance;
} cria_model_traits;

typedef struct cria_recipe {
    const char *name;
    int label;      /* GGUF's general.file_type. */
    cria_type type; /* Of the tensors that no rule names. */
    struct cria_recipe_rule {
        cria_role role;
        cria_type type;
        unsigned when; /* Conditions that must all hold. The first rule that applies wins. */
    } rules[10];
} cria_recipe;

const cria_recipe *cria_recipe_at(size_t index);       /* NULL past the last. */
const cria_recipe *cria_recipe_find(const char *name); /* Or its label, in digits. May be NULL. */

/* The recipe whose name best describes a file that is mostly of this type. */
const cria_recipe *cria_recipe_nearest(const cria_type_info *type);

cria_model_traits cria_recipe_traits(const cria_model_source *source, bool has_importance);
cria_role cria_recipe_role(const cria_model_traits *model, const cria_source_tensor *tensor);
const cria_type_info *cria_recipe_type(const cria_recipe *recipe, const cria_model_traits *model,
                                       const cria_source_tensor *tensor);

/* Whether the tensor is in the first or last eighth of the layers, where huge activations arise. */
bool cria_recipe_is_outer(const cria_model_traits *model, const cria_source_tensor *tensor);

/* `type` itself if rows of that many columns fit its blocks; otherwise a type that is no worse. */
const cria_type_info *cria_recipe_fall_back(const cria_type_info *type, int64_t columns);
