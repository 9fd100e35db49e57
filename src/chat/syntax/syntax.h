/* How each family of models writes its reasoning and its tool calls. */
#pragma once

#include "chat/reply.h"
#include "chat/syntax/arguments.h"
#include "chat/syntax/call.h"

typedef struct cria_reasoning_syntax {
    const char *open, *close;
    const char *forced_close; /* `close`, with the white space that models put around it. */
} cria_reasoning_syntax;

typedef struct cria_call_syntax {
    const char *signs[2];     /* A template uses this syntax if it holds these texts. */
    const char *open, *close; /* The wrapper. */
    bool shares_wrapper;      /* Parallel calls sit in one. */
    /* Where a call may lack its wrapper, provided that it is sound. */
    enum { CRIA_BARE_NEVER, CRIA_BARE_AT_START, CRIA_BARE_ANYWHERE } bare;
    /* Reads one call, from its first byte inside the wrapper. */
    bool (*read)(cria_cursor *in, cria_call *call);
    /* Appends the GBNF for one call, without the wrapper. */
    void (*write_rule)(cria_rules *rules, const json_t *function);
    const char *padding; /* What models put between the wrapper and a call. */
} cria_call_syntax;

extern const cria_call_syntax cria_hermes_syntax, cria_qwen_syntax, cria_minimax_syntax,
    cria_harmony_syntax, cria_gemma_syntax, cria_dsml_syntax, cria_dsml_v3_syntax, cria_glm_syntax,
    cria_llama_syntax;
extern const cria_call_syntax cria_taught_syntax; /* For a template that has none of its own. */

/* Both return NULL if the template shows no syntax that we know. */
const cria_reasoning_syntax *cria_reasoning_syntax_of(cria_text template_source);
const cria_call_syntax *cria_call_syntax_of(cria_text template_source);

/* hermes.c: {"name": ..., "arguments": ...}. If `strict`, any other key fails it at once. */
bool cria_read_json_call(cria_cursor *in, cria_call *call, bool strict);
void cria_write_json_call_rule(cria_rules *rules, const json_t *function, const char *key);

/* harmony.c. In Harmony a reply is a row of messages, whose headers say what each one is. */

#define CRIA_HARMONY_NEXT "<|end|><|start|>assistant"
#define CRIA_HARMONY_ANALYSIS "<|channel|>analysis<|message|>"
#define CRIA_HARMONY_FINAL "<|channel|>final<|message|>"

/* Reads a header if one starts here, and if that addresses a tool, the call too. `*part` becomes
 * reasoning, content or CRIA_REPLY_CALL. `in_header` says that the prompt has begun one. */
bool cria_harmony_read(cria_cursor *in, bool in_header, cria_call *call, cria_reply_part *part);
