/* From a conversation to the text of a prompt, through the model's chat template. */
#pragma once

#include <jansson.h>

#include "token/tokenizer.h"

typedef struct cria_template cria_template; /* Immutable; threads may share it. */

/* Compiles a chat template. `tokenizer` gives bos_token and eos_token, and may be NULL. With a NULL
 * `source.data` the template is the one in `gguf`, along with its tool_use variant; otherwise
 * `gguf` may be NULL. Nothing passed has to outlive the call. A model without a template gives
 * CRIA_BAD_MODEL, and a message that names --chat-template-file. */
cria_status cria_template_open(cria_template **out, cria_text source, const cria_gguf *gguf,
                               const cria_tokenizer *tokenizer, cria_error *err);
void cria_template_close(cria_template *chat); /* Accepts NULL. */

/* The text of the template that a request with or without tools is rendered by. */
cria_text cria_template_source(const cria_template *chat, bool with_tools);

/* How a model writes its reply under that template. Each is NULL if it has no such thing. */
typedef struct cria_reply_syntax {
    const struct cria_call_syntax *calls;
    const struct cria_reasoning_syntax *thoughts;
} cria_reply_syntax;

cria_reply_syntax cria_template_syntax(const cria_template *chat, bool with_tools);

typedef struct cria_prompt_options {
    /* Variables for the template. The request's chat_template_kwargs override them by key. */
    const json_t *variables;
    /* Adapt a conversation that the template would refuse or partly lose (docs/templates.md lists
     * how). Without this, the result is what transformers gives, errors included. */
    bool repair;
    /* Find where messages end. */
    bool boundaries;
} cria_prompt_options;

typedef struct cria_prompt {
    cria_buffer text;
    cria_range *literal; /* For cria_encoding: the bytes that came from messages and tools. */
    size_t n_literal;
    /* Strictly ascending offsets at which a message, its closing markers included, ends and the
     * next one (or the generation prompt) begins. Hints for the cache: some may be missing. */
    size_t *ends;
    size_t n_ends;
} cria_prompt;

/* Renders a chat-completions body. It reads messages, tools, documents, chat_template_kwargs,
 * reasoning_effort, add_generation_prompt (true if absent) and continue_final_message. A malformed
 * body or a template's exception gives CRIA_BAD_INPUT. `options` may be NULL. On failure *out is
 * zeroed. */
cria_status cria_prompt_render(cria_prompt *out, const cria_template *chat, const json_t *request,
                               const cria_prompt_options *options, cria_error *err);
void cria_prompt_free(cria_prompt *prompt); /* Accepts a zeroed one. */
