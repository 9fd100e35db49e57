/* A compiled chat template, what we have learnt about it, and the steps from a conversation to its
 * text. Internal to chat/. A step that finds no memory sets the conversation's `failed`. */
#pragma once

#include "chat/jinja/jinja.h"
#include "chat/syntax/syntax.h"
#include "chat/template/prompt.h"

/* Where a system or developer message stands. */
typedef enum cria_instruction_place {
    CRIA_FIRST,
    CRIA_AFTER_FIRST,
    CRIA_LATE
} cria_instruction_place;

/* What a template shows, without refusing, losing or reordering it. */
typedef struct cria_abilities {
    bool instructions[CRIA_DEVELOPER + 1][CRIA_LATE + 1];
    bool parts[CRIA_ROLES]; /* Content as a list of texts. */
    bool needs_parts;       /* Content cannot be a string. */
    bool speakers;          /* A user's `name`. */
    bool needs_reasoning;   /* In every reply, if only an empty one. */
    bool empty_replies, documents;
    bool consecutive_users, consecutive_replies, reply_first, without_user, user_after_result;
    bool opens_after_reply; /* The prompt begins another, if the last message is a reply. */

    bool tools;
    bool whole_schemas; /* References, unions and the rest: it does not pick keywords. */
    bool root_unions;   /* Even where the root has no `properties`. */
    bool hides_names;   /* It takes a parameter named `description` for the keyword. */
    bool needs_tools;   /* A list, if only an empty one. */

    bool calls, parallel_calls, unanswered_calls, lone_results;
    bool needs_string_arguments;
    bool raw_arguments; /* A string that is not JSON. */
    enum { CRIA_ANY_IDS, CRIA_SHORT_IDS, CRIA_NAMED_IDS, CRIA_NAMED_IDS_BY_TURN } ids;
    enum { CRIA_NO_CONTENT, CRIA_EMPTY_CONTENT, CRIA_NULL_CONTENT } beside_calls;
    bool text_before_call, text_before_old_call; /* In the current turn, and in earlier ones. */
    bool text_with_reasoning;                    /* Both, before a call. */
    bool needs_inserts; /* Such text has to be put into its output afterwards. */

    const char *thinking_switch; /* The variable that turns thinking on and off, or NULL. */
    const char *least_effort;    /* Without one, the level that stands for off. May be NULL. */
    bool needs_effort;           /* It thinks only if it is given a `reasoning_effort`. */
} cria_abilities;

typedef struct cria_program {
    cria_buffer source;
    cria_jinja *jinja;
    json_t *tags; /* Its keys are the tags in the source, such as </think>. */
} cria_program;

/* The template as it is used for requests without tools, or for those with some. */
typedef struct cria_variant {
    const cria_program *program;
    const json_t *tokens;           /* The variables bos_token and eos_token. */
    const cria_call_syntax *syntax; /* Each is NULL if the model writes no such thing. */
    const cria_reasoning_syntax *thoughts;
    cria_abilities can;
    cria_buffer example; /* How it writes a call, if it shows calls but no tools. */
} cria_variant;

struct cria_template {
    cria_program plain, tool_use; /* One of the two may be empty. */
    json_t *tokens;
    cria_variant variants[2]; /* Without tools, and with. */
};

cria_variant cria_template_unprobed(const cria_template *chat, bool with_tools);

/* named_formats.c. If `source` is a name, such as chatml, appends that format's template. */
cria_status cria_template_of_name(cria_buffer *out, cria_text source, cria_error *err);

/* probe.c. Fills in the rest of both variants, given their programs, tokens and syntaxes. */
cria_status cria_template_probe(cria_variant *plain, cria_variant *with_tools, cria_error *err);

/* render.c and marks.c. A mark is a run of digits that no client can guess. It passes through the
 * template inside a text, and is then taken out. */

typedef enum cria_mark {
    CRIA_MARK_ESCAPE = '0', /* Keeps the template from recognising what it is in. */
    CRIA_MARK_TRUST,        /* Text between two of these is not literal. */
    CRIA_MARK_INSERT,       /* In the name of a call: the text before the call is inserted there. */
    CRIA_MARK_CUT,          /* The prompt ends here. */
} cria_mark;

typedef struct cria_rendering {
    const cria_variant *variant;
    cria_conversation *c;
    json_t *variables;
    char nonce[21];
    cria_text *inserts;      /* By the place of a call. May be NULL. */
    cria_buffer text, flags; /* As cria_jinja_render gives them. */
    bool was_cut;
} cria_rendering;

/* Free it even after a failure. `variables` may be NULL. */
cria_status cria_rendering_open(cria_rendering *r, const cria_variant *variant,
                                cria_conversation *c, const json_t *variables, cria_error *err);
void cria_rendering_free(cria_rendering *r);
void cria_rendering_set(cria_rendering *r, const char *name, json_t *value); /* Takes `value`. */
/* Gives today's date, and empty tokens, to a template that is given none. */
void cria_rendering_add_defaults(cria_rendering *r);
/* Runs the template on the variables as they are now. */
cria_status cria_rendering_run(cria_rendering *r, cria_error *err);
/* Whether the template takes a user's one word with these tools, or with NULL none. */
bool cria_rendering_try(cria_rendering *r, json_t *tools);
void cria_rendering_append(cria_rendering *r, cria_text text, bool literal);
/* Whether the text has `word`. Words that come in order, from *cursor on, are found quickly. */
bool cria_rendering_shows(const cria_rendering *r, size_t *cursor, cria_text word);
cria_status cria_rendering_finish(cria_rendering *r, cria_prompt *out, cria_error *err);

json_t *cria_marks_find_tags(cria_text source); /* NULL if memory ran out. */
/* Each gives a text that lives as long as the conversation. */
cria_text cria_mark_after(cria_rendering *r, cria_text text, cria_mark mark);
cria_text cria_mark_trusted(cria_rendering *r, const char *text);
cria_text cria_mark_tags(cria_rendering *r, cria_text text, size_t from);
cria_text cria_mark_insert(cria_rendering *r, const cria_tool_call *call, cria_text insert);
cria_status cria_marks_resolve(cria_rendering *r, cria_error *err); /* In the output. */
void cria_marks_remove(const cria_rendering *r, char *message);

/* messages.c */

/* Gives each call, and each result, an id of its own in a form that the template takes. */
void cria_messages_give_ids(cria_conversation *c, const cria_abilities *can);
/* Sets the variable `messages`. */
void cria_messages_set(cria_rendering *r, const cria_message *messages, size_t count);

/* repair.c. Sets `messages` to turns that the template takes, with `tool_text` among the first
 * instructions. */
void cria_repair_messages(cria_rendering *r, cria_content tool_text);

/* tools_as_text.c. Tools, calls and results as text, for a template that has no place for them. */
cria_content cria_tools_as_text(cria_rendering *r);
void cria_calls_as_text(cria_rendering *r, cria_message *reply);
void cria_result_as_text(cria_rendering *r, cria_message *result);

/* schemas.c. A new array of the listed tools, in a form in which the template shows them whole.
 * `fills` also adds what a tool may leave out, for a template that fails otherwise. */
json_t *cria_schemas_fit(cria_rendering *r, bool fills);

/* inline_schema.c. A new copy of a tool's parameters with references followed and optional values
 * marked `nullable`. Sets *lossy if it could not hold everything. */
json_t *cria_schema_inline(cria_conversation *c, const json_t *parameters, bool *lossy);

/* thinking.c */

void cria_thinking_set(cria_rendering *r, bool thinks, const char *effort);
void cria_thinking_close(cria_rendering *r); /* If the output ends by opening it. */
/* What a piece of a message says, without reasoning at its start that the template may drop. */
cria_text cria_thinking_skip(const cria_rendering *r, const cria_message *m,
                             const cria_piece *piece);
/* Templates drop or close the reasoning of a last reply. If that is all it has, or opens its text,
 * the first gives all from there on, and the second adds it to an output that opens a reply. */
cria_text cria_thinking_begun(cria_rendering *r, const cria_message *reply);
void cria_thinking_reopen(cria_rendering *r, const cria_message *reply, cria_text thought);

/* check.c. Fails if the output lacks a tool, a call or the last word of a message. */
cria_status cria_check_shown(const cria_rendering *r, cria_error *err);
