/* What the files of the reply parser share. */
#pragma once

#include "chat/reply/quotes.h"
#include "chat/reply/reply.h"

struct cria_reply {
    cria_reply_sink *sink;
    void *context;
    const cria_reasoning_syntax *thoughts; /* Each is NULL if the template shows none. */
    const cria_call_syntax *syntax;
    json_t *tools; /* NULL if calls are not looked for. */
    const cria_tokenizer *tokenizer;
    cria_reply_constraint constraint;
    bool only_declared; /* No other tool can be called. */
    size_t begun;

    /* Where the prompt left off. */
    enum { CRIA_STARTS_FREE, CRIA_STARTS_REASONING, CRIA_STARTS_ANSWERING } start;

    cria_buffer undecoded; /* The first bytes of a character. */
    cria_buffer pending;   /* Text from a possible marker or call on. */
    cria_buffer is_token;  /* A byte for each that is pending; see cria_cursor. */
    size_t held;           /* Bytes that were left pending when they were last read. */
    size_t given;          /* Pending bytes that the client wrote itself. */
    cria_buffer space;     /* White space that is dropped if a marker follows it. */
    cria_call call;

    cria_reply_part part; /* Reasoning or content. */
    bool blank;           /* Nothing but white space has come since the start or the last marker. */
    bool marked;          /* There has been a marker. */
    bool in_wrapper;
    bool in_free_call; /* One that no grammar constrains; or in the rest of its wrapper. */
    bool has_text[CRIA_REPLY_CONTENT + 1];
    bool replaying;          /* Events are those of the text that the reply continues. */
    const char *text_closer; /* That of an opener that was only text; it is text too. */
    cria_quotes quotes;
};

/* find.c */

/* What lies between a place and the cursor. */
typedef struct cria_finding {
    enum {
        CRIA_FOUND_NOTHING,
        CRIA_FOUND_TEXT,  /* It looks like markers or calls, but is none. */
        CRIA_FOUND_STRAY, /* A marker that means nothing here. */
        CRIA_FOUND_MARKER,
    } kind;
    cria_reply_part part; /* What follows a marker; or CRIA_REPLY_CALL, which content follows. */
    bool in_wrapper;
    const char *text_closer;
} cria_finding;

typedef struct cria_reply_place {
    bool blank; /* As the reply's. */
    bool begins_line, follows_space;
    cria_quotes quotes; /* With its first byte read. */
} cria_reply_place;

/* Changes nothing but its arguments and reply->call, since a reading that needs more is thrown
 * away. */
cria_finding cria_reply_find(cria_reply *reply, cria_cursor *in, cria_reply_place *place);
