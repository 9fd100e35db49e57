/* What reply.c and reply_grammar.c share. */
#pragma once

#include "chat/syntax/syntax.h"

struct cria_reply {
    cria_reply_sink *sink;
    void *context;
    const cria_reasoning_syntax *thoughts; /* Each is NULL if the template shows none. */
    const cria_call_syntax *syntax;
    json_t *tools; /* NULL if calls are not looked for. */

    /* Where the prompt left off. */
    enum { CRIA_STARTS_FREE, CRIA_STARTS_REASONING, CRIA_STARTS_ANSWERING } start;

    cria_buffer undecoded; /* The first bytes of a character. */
    cria_buffer pending;   /* Text from a possible marker or call on. */
    cria_buffer space;     /* White space that is dropped if a marker follows it. */
    cria_call call;

    cria_reply_part part; /* Reasoning or content. */
    bool blank;           /* Nothing but white space has come since the start or the last marker. */
    bool marked;          /* There has been a marker. */
    bool called;
    bool in_wrapper;
    bool said[CRIA_REPLY_CONTENT + 1];
};

static inline bool cria_reply_is_harmony(const cria_reply *reply)
{
    return reply->syntax == &cria_harmony_syntax;
}
