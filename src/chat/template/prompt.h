/* From a conversation to the text of a prompt, through the model's chat template. */
#pragma once

#include "chat/conversation/conversation.h"
#include "token/tokenizer.h"

typedef struct cria_template cria_template; /* Immutable; threads may share it. */

/* Compiles a chat template, or the format that `source` names, and learns what it can show.
 * `tokenizer` gives bos_token and eos_token, and may be NULL. With a NULL
 * `source.data` the template is the one in `gguf`, along with its tool_use variant; otherwise
 * `gguf` may be NULL. Nothing passed has to outlive the call. A model without a template gives
 * CRIA_BAD_MODEL, and a message that names --chat-template-file. */
cria_status cria_template_open(cria_template **out, cria_text source, const cria_gguf *gguf,
                               const cria_tokenizer *tokenizer, cria_error *err);
void cria_template_close(cria_template *chat); /* Accepts NULL. */

/* The text of the template that a request without tools is rendered by. */
cria_text cria_template_source(const cria_template *chat);

typedef struct cria_prompt_options {
    const json_t *variables; /* For the template. May be NULL. */
    const char *effort;      /* A level of reasoning, or NULL for the template's own. */
    bool thinks;
    bool parse_markers; /* The template may act on markers in messages. */
} cria_prompt_options;

typedef struct cria_prompt {
    cria_buffer text;
    cria_range *literal; /* For cria_encoding: the bytes that came from messages and tools. */
    size_t n_literal;
    /* Strictly ascending offsets at which a message, its closing markers included, ends and the
     * next one (or the generation prompt) begins. Hints for the cache: some may be missing. */
    size_t *ends;
    size_t n_ends;
    size_t begun;   /* Bytes at the end that are a reply's text, which the model continues. */
    bool may_think; /* It was not to, but the template has no way of saying so. */
} cria_prompt;

/* Shows the model all of a conversation, repaired for the template (docs/users/templates.md lists
 * how), or gives CRIA_BAD_INPUT. It uses up the conversation's messages. On failure *out is zeroed.
 */
cria_status cria_prompt_make(cria_prompt *out, const cria_template *chat, cria_conversation *c,
                             const cria_prompt_options *options, cria_error *err);

/* What transformers makes of a chat-completions body, losses and errors included. It reads
 * messages, tools, documents, chat_template_kwargs, reasoning_effort, add_generation_prompt and
 * continue_final_message. On failure *out is zeroed. */
cria_status cria_prompt_verbatim(cria_prompt *out, const cria_template *chat, const json_t *request,
                                 cria_error *err);
void cria_prompt_free(cria_prompt *prompt); /* Accepts a zeroed one. */
