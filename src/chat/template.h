/* A compiled chat template, and what we have learnt about it. Internal to chat/. */
#pragma once

#include "chat/jinja/jinja.h"
#include "chat/prompt.h"

typedef enum cria_role {
    CRIA_SYSTEM,
    CRIA_DEVELOPER,
    CRIA_USER,
    CRIA_ASSISTANT,
    CRIA_TOOL,
    CRIA_OTHER_ROLE
} cria_role;

/* Where a system or developer message stands. */
typedef enum cria_place { CRIA_FIRST, CRIA_AFTER_FIRST, CRIA_LATE } cria_place;

/* What a template renders without refusing or losing it; found by trying small conversations. */
typedef struct cria_abilities {
    bool instructions[CRIA_DEVELOPER + 1][CRIA_LATE + 1];
    bool parts[CRIA_OTHER_ROLE + 1]; /* Content as a list of text parts, by role. */
    bool needs_parts;                /* Content cannot be a string. */
    bool consecutive_users;
    bool calls;
    bool needs_string_arguments;
    bool raw_arguments; /* A string that is not JSON. */
    bool parallel_calls;
    bool content_with_reasoning; /* Both, beside a call. */
    enum { CRIA_NO_CONTENT, CRIA_EMPTY_CONTENT, CRIA_NULL_CONTENT } beside_calls;
} cria_abilities;

typedef struct cria_variant {
    cria_buffer source;
    cria_jinja *program;
    cria_abilities can;
} cria_variant;

struct cria_template {
    cria_variant plain, tool_use; /* One of the two may lack a program. */
    json_t *tokens;               /* The variables bos_token and eos_token. */
};

const cria_variant *cria_template_variant(const cria_template *chat, bool with_tools);

/* conversation.c. Here and below a NULL or false result means that memory ran out. */

cria_role cria_message_role(const json_t *message);
cria_status cria_conversation_check(const json_t *request, cria_error *err);
/* A copy that may be changed, as transformers hands it to a template: without null members, with
 * reasoning under both of its names, and with the arguments of calls parsed. */
json_t *cria_conversation_prepare(const json_t *messages);
json_t *cria_call_function(json_t *call); /* The object that holds the name and arguments. */
/* A new reference to `content` (a string, parts or NULL) with more text after it. */
json_t *cria_content_join(json_t *content, const char *separator, json_t *more);

/* probe.c */

bool cria_template_probe(const cria_template *chat, cria_variant *variant);
/* The level nearest to `effort` that the template does not refuse; or `effort` itself. NULL if
 * memory ran out. */
const char *cria_template_nearest_effort(const cria_variant *variant, const json_t *variables,
                                         const char *effort);

/* repair.c. Both return a new array. */

json_t *cria_conversation_repair(const cria_abilities *can, json_t *prepared);
json_t *cria_tools_complete(const json_t *tools); /* Fills in what is missing; NULL becomes []. */
