/* Follows the Markdown of a reply far enough to tell what it quotes from what it says. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Starts as {0}. */
typedef struct cria_quotes {
    enum {
        CRIA_CODE_NONE,
        CRIA_CODE_UNMATCHED, /* After backticks within a line, which may never be matched. */
        CRIA_CODE_SPAN,      /* The same, when they are known to be. */
        CRIA_CODE_OPENING,   /* On a fence's first line. */
        CRIA_CODE_FENCED,
    } code;
    struct cria_quote_run {
        char mark; /* A backtick or a tilde. */
        size_t size;
        bool leads; /* It begins its line. */
    } opener, run;
    size_t nested;       /* Fences that are open inside the first. */
    uint32_t quote_mark; /* The quotation mark that is awaited; or 0. */
    uint32_t recent;     /* The last bytes, the latest lowest. */
    size_t column;
    bool begun, line_begun; /* By anything but white space. */
    bool in_block;          /* The line is in a block quote, or is indented as code. */
    bool in_list;
    bool has_words;  /* The fence, paragraph or list has had some. */
    bool shows_call; /* The quotation has had a call's opener. */
} cria_quotes;

void cria_quotes_read(cria_quotes *quotes, char byte);

/* Whether the byte that was read last is in code or a block quote. */
static inline bool cria_quotes_hold(const cria_quotes *quotes)
{
    return quotes->in_block || quotes->code > CRIA_CODE_UNMATCHED;
}

/* The same, or after a backtick or a quotation mark. */
static inline bool cria_quotes_may_hold(const cria_quotes *quotes)
{
    return quotes->in_block || quotes->code || quotes->quote_mark;
}
