#include "chat/reply_quotes.h"

#include <ctype.h>

#include "chat/syntax/cursor.h"

enum { FENCE = 3, INDENT = 4 };

/* Models also close a fence at the end of its last line, or go on right after it. */
static bool closes(const cria_quotes *q, char next)
{
    if (q->run.mark != q->opener.mark) return false;
    if (q->code == CRIA_CODE_SPAN) return true;
    if (q->run.leads && q->run.size >= FENCE && isalnum((unsigned char)next)) return false;
    if (q->code != CRIA_CODE_FENCED) return q->run.size == q->opener.size;
    return q->run.size >= q->opener.size && (q->run.leads || next == '\n');
}

static void end_run(cria_quotes *q, char next)
{
    const bool fence = q->run.leads && q->run.size >= FENCE;
    if (q->code && closes(q, next)) {
        q->code = CRIA_CODE_NONE;
    } else if (fence ? q->code <= CRIA_CODE_DOUBTFUL : !q->code && q->run.mark == '`') {
        q->code = fence ? CRIA_CODE_OPENING : CRIA_CODE_DOUBTFUL;
        q->opener = q->run;
    }
    q->run.size = 0;
}

static void end_line(cria_quotes *q)
{
    if (q->code == CRIA_CODE_OPENING) q->code = CRIA_CODE_FENCED;
    if (q->code == CRIA_CODE_DOUBTFUL && q->opener.size < FENCE) q->code = CRIA_CODE_NONE;
    q->line_begun = q->set_off = false;
    q->indent = 0;
}

void cria_quotes_read(cria_quotes *q, char byte)
{
    if (q->run.size && byte != q->run.mark) end_run(q, byte);
    if (byte == '`' || byte == '~') {
        if (!q->run.size) q->run = (struct cria_quote_run){byte, .leads = !q->line_begun};
        q->run.size++;
    }
    if (byte == '\n') {
        end_line(q);
    } else if (cria_is_blank(byte)) {
        q->indent += byte == '\t' ? INDENT : 1;
    } else if (!q->line_begun) {
        q->set_off = byte == '>' || (q->begun && q->indent >= INDENT);
        q->begun = q->line_begun = true;
    }
}
