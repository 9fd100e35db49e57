/* Quantizes a GGUF file or a Hugging Face folder, in two steps: decide each type, then write. */
#pragma once

#include "workshop/quantize/recipe.h"
#include "workshop/quantize/recode.h"

typedef struct cria_type_override {
    const char *pattern; /* A regular expression, searched for in a tensor's name. */
    const cria_type_info *type;
} cria_type_override;

/* Types must be those that cria_can_quantize accepts. Pointers may be NULL unless it says not. */
typedef struct cria_quantize_request {
    const char *input;      /* Not NULL. */
    const char *output;     /* Appears whole or not at all. Without one, nothing can be written. */
    bool output_is_default; /* The user did not give that name. */
    const char *importance;
    const cria_recipe *recipe; /* Either this, */
    uint64_t size;             /* or the most bytes that the file may take. */
    const cria_type_info *output_type, *embedding_type;
    const cria_type_override *overrides; /* The first that matches a tensor wins. */
    size_t n_overrides;
    bool pure;         /* Ignore the recipe's rules. */
    bool leave_output; /* Leave output.weight as it is. */
    bool requantize;   /* Allow a quantized tensor to change its type. */
    int threads;       /* 0 is one per core. */
    bool (*progress)(void *user, const char *stage, uint64_t done, uint64_t total);
    void *user;
} cria_quantize_request;

typedef struct cria_quantize_job {
    cria_model_source source; /* Its tensors have their targets. */
    uint64_t size;            /* Of the file to be written. */
    cria_importance importance;
    cria_gguf_writer *writer;
    cria_workers workers;
    const char *output;
} cria_quantize_job;

/* `out` must not move afterwards. Close it whether or not this succeeds. */
cria_status cria_quantize_plan(cria_quantize_job *out, const cria_quantize_request *request,
                               cria_error *err);
cria_status cria_quantize_write(cria_quantize_job *job, cria_error *err);
void cria_quantize_close(cria_quantize_job *job);
