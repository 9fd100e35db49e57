/* A conversation, as every dialect's ends up: checked once, and with each result paired with its
 * call. It borrows from the request that it was read from. */
#pragma once

#include "base/json.h"
#include "base/memory.h"

typedef enum cria_role {
    CRIA_SYSTEM,
    CRIA_DEVELOPER,
    CRIA_USER,
    CRIA_ASSISTANT,
    CRIA_TOOL,
    CRIA_ROLES
} cria_role;

extern const char *const cria_role_names[CRIA_ROLES];

typedef struct cria_piece {
    const char *gap; /* What parts it from the piece before. */
    cria_text text;
    struct cria_piece *next;
} cria_piece;

/* Text in pieces, so that joining any number of messages takes linear time. */
typedef struct cria_content {
    cria_piece *first, *last;
    bool is_list; /* The pieces are the request's own parts. */
} cria_content;

typedef struct cria_tool_call {
    cria_text id, name;          /* The id may be empty. */
    json_t *arguments;           /* An object, or text that is not one. */
    struct cria_message *result; /* NULL if none came. */
} cria_tool_call;

typedef struct cria_message {
    cria_role role;
    cria_text name; /* The speaker's, or a result's tool's. May be empty. */
    cria_content content, reasoning;
    cria_tool_call *calls;
    size_t n_calls;
    cria_text call_id;    /* A result's. May be empty. */
    bool is_paired;       /* It is some call's `result`. */
    const json_t *source; /* For members that only the template knows. May be NULL. */
} cria_message;

typedef struct cria_conversation {
    cria_message *messages;
    size_t count;
    cria_tool_call *calls; /* All of the messages', in order. */
    size_t n_calls;
    /* In the form of chat completions, or NULL for none: all, and those that the model is shown. */
    json_t *tools, *listed;
    json_t *documents;    /* Or NULL. */
    bool opens_reply;     /* add_generation_prompt */
    bool continues_reply; /* continue_final_message */

    cria_arena arena;
    json_t *kept;
    bool failed; /* Memory ran out in a function below, which then gave something empty. */
} cria_conversation;

/* Reads a chat-completions body. Whatever has no place here gives CRIA_BAD_INPUT, and is named.
 * Free the conversation even after a failure. */
cria_status cria_conversation_read(cria_conversation *out, const json_t *request, cria_error *err);
/* Reads only what is around the messages and tools, and allocates nothing. */
cria_status cria_conversation_outline(cria_conversation *out, json_t **messages,
                                      const json_t *request, cria_error *err);
void cria_conversation_free(cria_conversation *c);

/* Each result lives as long as the conversation. The second and third consume their argument. */
void *cria_conversation_alloc(cria_conversation *c, size_t count, size_t size); /* Or NULL. */
json_t *cria_conversation_keep(cria_conversation *c, json_t *value);
cria_text cria_conversation_text(cria_conversation *c, cria_buffer *text);
cria_text cria_conversation_printf(cria_conversation *c, const char *format, ...) CRIA_PRINTF(2);
cria_text cria_conversation_dump(cria_conversation *c, const json_t *value);
json_t *cria_conversation_parse(cria_conversation *c, const json_t *string); /* Object, or NULL. */

/* Both take `value`, and note in `failed` if they cannot. */
void cria_conversation_set(cria_conversation *c, json_t *object, const char *key, json_t *value);
void cria_conversation_append(cria_conversation *c, json_t *array, json_t *value);

void cria_content_add(cria_conversation *c, cria_content *to, const char *gap, cria_text text);
void cria_content_join(cria_content *to, const char *gap, cria_content more); /* Takes `more`. */
bool cria_content_is_empty(cria_content content);
cria_text cria_content_text(cria_conversation *c, cria_content content);

/* What read.c calls: pair.c and tools.c. */
cria_status cria_conversation_pair(cria_conversation *c, cria_error *err);
cria_status cria_conversation_read_tools(cria_conversation *c, const json_t *tools,
                                         cria_error *err);
