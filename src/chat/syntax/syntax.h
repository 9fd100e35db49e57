/* How models write their reasoning and their tool calls. Each way of calling is a file in family/,
 * and one line in registry.c. */
#pragma once

#include "chat/syntax/arguments.h"
#include "chat/syntax/call.h"

typedef enum cria_reply_part {
    CRIA_REPLY_REASONING,
    CRIA_REPLY_CONTENT,
    CRIA_REPLY_CALL
} cria_reply_part;

typedef struct cria_reasoning_syntax {
    const char *open, *close;
    const char *forced_close; /* `close`, with the white space that models put around it. */
} cria_reasoning_syntax;

typedef struct cria_call_syntax {
    const char *signature[2]; /* A template uses this syntax if it holds these texts. */
    const char *open, *close; /* The wrapper. `close` may be empty. */
    const char *end;          /* What ends a call inside it, and may come twice; or NULL. */
    const char *name_ends;    /* The bytes that end a tool's name; NULL if that is a JSON string. */
    /* Where a call may lack its wrapper, if it is complete and not part of a sentence. */
    enum { CRIA_BARE_NEVER, CRIA_BARE_AT_START, CRIA_BARE_ANYWHERE } bare;
    bool alone; /* The model writes one call, with no wrapper, and ends its reply. */
    /* Reads one call, from its first byte inside the wrapper. */
    bool (*read)(cria_cursor *in, cria_call *call);
    /* Appends the GBNF for one call, without the wrapper. The tool's name has been checked. */
    void (*write_rule)(cria_rules *rules, const json_t *function);
    /* GBNF for what models put inside the wrapper. Without `between`, each call has its own. */
    const char *before, *between, *after;
} cria_call_syntax;

#define CRIA_LINE_END "\"\\n\"?"
#define CRIA_ON_OWN_LINES .before = CRIA_LINE_END, .after = CRIA_LINE_END

/* Hermes' also serves a template that has no syntax of its own. */
extern const cria_call_syntax cria_hermes_syntax, cria_harmony_syntax;

/* Both return NULL if the template shows no syntax that we know. */
const cria_reasoning_syntax *cria_reasoning_syntax_of(cria_text template_source);
const cria_call_syntax *cria_call_syntax_of(cria_text template_source);

/* json_call.c: {"name": ..., "arguments": ...} */

bool cria_read_json_call(cria_cursor *in, cria_call *call);
void cria_write_json_call(cria_rules *rules, const json_t *function);
/* The same with another key than `arguments`. */
void cria_write_json_call_with(cria_rules *rules, const json_t *function, const char *key);

/* Puts the arguments in the order of a schema's `properties`, and any others last. */
void cria_sort_arguments(cria_call *call, json_t *properties);

/* tags.c */

typedef struct cria_tags {
    const char *call_open, *key_open, *value_close;
    /* Reads from after `key_open` up to the value. */
    bool (*read_key)(cria_cursor *in, cria_argument *argument);
    bool framed; /* One line end on each side of a value is not part of it. */
} cria_tags;

/* Reads from after a call's name to its end. */
bool cria_read_tagged_arguments(cria_cursor *in, cria_call *call, const cria_tags *tags);

/* family/harmony.c. In Harmony a reply is a row of messages, whose headers say what each one is. */

#define CRIA_HARMONY_NEXT "<|end|><|start|>assistant"
#define CRIA_HARMONY_ANALYSIS "<|channel|>analysis<|message|>"
#define CRIA_HARMONY_FINAL "<|channel|>final<|message|>"

static inline bool cria_is_harmony(const cria_call_syntax *syntax)
{
    return syntax == &cria_harmony_syntax;
}

extern const char *const cria_harmony_boundaries[]; /* Each may begin a header. Ends in NULL. */

/* Reads a header if one starts here, and if that addresses a tool, the call too. `*part` becomes
 * reasoning, content or CRIA_REPLY_CALL. `in_header` says that the prompt has begun one. */
bool cria_harmony_read(cria_cursor *in, bool in_header, cria_call *call, cria_reply_part *part);
