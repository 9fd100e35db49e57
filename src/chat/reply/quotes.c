#include "chat/reply/quotes.h"

#include <ctype.h>

#include "chat/syntax/cursor.h"

enum { FENCE = 3, INDENT = 4 };
enum { LEFT_QUOTE = 0xe2809c, RIGHT_QUOTE = 0xe2809d }; /* Curly ones, in UTF-8. */

/* Models nest fences of one length, close one at the end of its last line, or go on after it. */
static bool closes(cria_quotes *q, char next)
{
    if (q->run.mark != q->opener.mark) return false;
    if (q->code == CRIA_CODE_SPAN) return true;
    const bool opens = q->run.leads && q->run.size >= FENCE && isalnum((unsigned char)next);
    if (q->code != CRIA_CODE_FENCED) return !opens && q->run.size == q->opener.size;
    if (q->run.size < q->opener.size || !(q->run.leads || next == '\n')) return false;
    if (!opens && q->nested == 0) return true;
    q->nested = opens ? q->nested + 1 : q->nested - 1;
    return false;
}

static void end_run(cria_quotes *q, char next)
{
    const bool fence = q->run.leads && q->run.size >= FENCE;
    if (q->code && closes(q, next)) {
        q->code = CRIA_CODE_NONE;
        q->shows_call = false;
    } else if (fence ? q->code <= CRIA_CODE_UNMATCHED : !q->code && q->run.mark == '`') {
        q->code = fence ? CRIA_CODE_OPENING : CRIA_CODE_UNMATCHED;
        q->opener = q->run;
    }
    q->run.size = 0;
}

static void end_line(cria_quotes *q)
{
    const bool ends_paragraph = !q->line_begun && q->code != CRIA_CODE_FENCED;
    if (ends_paragraph || q->code == CRIA_CODE_OPENING) {
        q->has_words &= ends_paragraph && q->in_list;
        q->shows_call = false;
        q->quote_mark = 0;
    }
    if (q->code == CRIA_CODE_OPENING) q->code = CRIA_CODE_FENCED;
    if (q->code == CRIA_CODE_UNMATCHED && q->opener.size < FENCE) q->code = CRIA_CODE_NONE;
    q->shows_call &= !q->in_block || q->code;
    q->line_begun = q->in_block = false;
    q->column = 0;
}

static void read_in_line(cria_quotes *q, unsigned char byte)
{
    if (!q->line_begun && !cria_is_blank(byte)) {
        q->in_block = byte == '>' || (q->begun && q->column >= INDENT);
        q->has_words &= byte != '>';
        q->begun = q->line_begun = true;
        if (q->column == 0) q->in_list = isdigit(byte) || byte == '-' || byte == '*';
    } else if (q->column == 1 && byte == '*') {
        q->in_list = false; /* It is bold text. */
    }
    q->has_words |= isalnum(byte) || byte > 0x7f;
    q->column += byte == '\t' ? INDENT : 1;
}

static void read_quote_mark(cria_quotes *q, unsigned char byte)
{
    const bool begins_word = !q->recent || cria_is_blank((uint8_t)q->recent);
    q->recent = (q->recent << 8 | byte) & 0xffffff;
    if (q->code) return;
    if (q->quote_mark)
        q->quote_mark = q->quote_mark == byte || q->quote_mark == q->recent ? 0 : q->quote_mark;
    else if (q->recent == LEFT_QUOTE) q->quote_mark = RIGHT_QUOTE;
    else if (begins_word && (byte == '"' || byte == '\'')) q->quote_mark = byte;
}

void cria_quotes_read(cria_quotes *q, char byte)
{
    if (q->run.size && byte != q->run.mark) end_run(q, byte);
    if (byte == '`' || byte == '~') {
        if (!q->run.size) q->run = (struct cria_quote_run){byte, .leads = !q->line_begun};
        q->run.size++;
    }
    read_quote_mark(q, (unsigned char)byte);
    if (byte == '\n') end_line(q);
    else read_in_line(q, (unsigned char)byte);
}
