#include "cli/terminal/show.h"

#include "base/macros.h"
#include "base/os/console.h"
#include "base/utf8.h"
#include "base/varargs.h"

void cli_say(const char *format, ...)
{
    char line[CLI_LONGEST_LINE];
    CRIA_FORMAT(line, format);
    cria_utf8_sanitize(line, "\n\t");
    fprintf(stderr, "cria: %s\n", line);
}

/* Writes `text`, but leaves to `replace` each character that is not printable, and as U+FFFD each
 * byte that is none. Returns how many characters there were. */
static int show(FILE *to, cria_text text, void (*replace)(FILE *to, uint32_t point))
{
    int count = 0;
    for (size_t at = 0; at < text.size; count++) {
        uint32_t point;
        const size_t length = cria_utf8_decode(text.data + at, text.size - at, &point);
        if (length && cria_utf8_printable(point)) fwrite(text.data + at, 1, length, to);
        else replace(to, point);
        at += CRIA_MAX(length, 1);
    }
    return count;
}

static void as_question_mark(FILE *to, uint32_t point)
{
    (void)point;
    fputc('?', to);
}

static void as_caret(FILE *to, uint32_t point)
{
    if (point == '\n' || point == '\t') fputc((int)point, to);
    else if (point < 0x80) fprintf(to, "^%c", (int)point ^ 0x40);
    else if (point < 0xa0) fprintf(to, "^[%c", (int)point - 0x40);
    else fputc('?', to);
}

static void as_escape(FILE *to, uint32_t point)
{
    if (point == '\n') fputc('\n', to); /* Only between values: jansson escapes it in a string. */
    else fprintf(to, "\\u%04X", point);
}

void cli_show_name(cria_text name, int width)
{
    const int count = show(stdout, name, as_question_mark);
    printf("%*s", CRIA_MAX(width - count, 0), "");
}

void cli_show_text(FILE *to, cria_text text)
{
    if (cria_is_terminal(to)) show(to, text, as_caret);
    else if (text.size) fwrite(text.data, 1, text.size, to);
}

static int show_piece(const char *piece, size_t size, void *to)
{
    show(to, (cria_text){piece, size}, as_escape); /* jansson cuts no character in two. */
    return 0;
}

void cli_show_json(const json_t *value, size_t flags)
{
    json_dump_callback(value, show_piece, stdout, flags);
}
