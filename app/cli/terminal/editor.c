#include "cli/terminal/editor.h"

#include <errno.h>
#include <histedit.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

#include "base/os/console.h"

enum { HISTORY_SIZE = 1000 };

static const char FENCE[] = "\"\"\"";

struct cli_editor {
    EditLine *line;
    History *history;
    const char *history_file;
    FILE *screen; /* Prompts stay out of stdout when that is a file or a pipe. */
    bool continued;
};

static const char *prompt(EditLine *line)
{
    cli_editor *editor;
    el_get(line, EL_CLIENTDATA, &editor);
    return editor->continued ? ". " : "> ";
}

/* A terminal brackets pasted text, so that its line ends need not send the message. */
static unsigned char paste(EditLine *line, int key)
{
    static const wchar_t end[] = L"\033[201~";
    (void)key;
    size_t matched = 0;
    wchar_t typed[2] = {0}, before = 0;
    while (end[matched] && el_wgetc(line, typed) == 1) {
        const bool after_return = before == L'\r';
        before = *typed;
        matched = *typed == end[matched] ? matched + 1 : *typed == end[0];
        if (matched || (after_return && *typed == L'\n')) continue;
        if (*typed == L'\r') *typed = L'\n';
        el_winsertstr(line, typed);
    }
    return CC_REFRESH;
}

static unsigned char new_line(EditLine *line, int key)
{
    (void)key;
    el_insertstr(line, "\n");
    return CC_REFRESH;
}

static History *load_history(const char *path)
{
    History *past = history_init();
    if (!past) return NULL;
    HistEvent event;
    history(past, &event, H_SETSIZE, HISTORY_SIZE);
    history(past, &event, H_SETUNIQUE, 1);
    if (path) history(past, &event, H_LOAD, path);
    return past;
}

/* The file is read afresh, since other chats add to it too. A chat goes on if it cannot be saved.
 */
static void remember(cli_editor *editor, const char *message)
{
    HistEvent event;
    history(editor->history, &event, H_ENTER, message);
    History *saved = editor->history_file ? load_history(editor->history_file) : NULL;
    if (!saved) return;
    history(saved, &event, H_ENTER, message);
    history(saved, &event, H_SAVE, editor->history_file);
    history_end(saved);
}

cli_editor *cli_editor_open(const char *history_file)
{
    /* In the C locale, as in most containers, libedit would drop everything but ASCII. */
    cria_console_use_utf8();
    cli_editor *editor = calloc(1, sizeof *editor);
    if (!editor) return NULL;
    editor->screen = cria_is_terminal(stdout) ? stdout : stderr;
    editor->line = el_init("cria", stdin, editor->screen, stderr);
    editor->history_file = history_file;
    editor->history = load_history(history_file);
    if (!editor->line || !editor->history) {
        cli_editor_close(editor);
        return NULL;
    }
    EditLine *line = editor->line;
    el_set(line, EL_CLIENTDATA, editor);
    el_set(line, EL_PROMPT, prompt);
    el_set(line, EL_EDITOR, "emacs");
    el_set(line, EL_SIGNAL, 1);
    el_set(line, EL_HIST, history, editor->history);
    el_set(line, EL_ADDFN, "cria-paste", "Insert pasted text", paste);
    el_set(line, EL_ADDFN, "cria-new-line", "Insert a line end", new_line);
    el_set(line, EL_BIND, "\033[200~", "cria-paste", NULL);
    el_set(line, EL_BIND, "\033\r", "cria-new-line", NULL);
    el_set(line, EL_BIND, "\033\n", "cria-new-line", NULL);
    el_set(line, EL_BIND, "\033[3~", "ed-delete-next-char", NULL);
    el_set(line, EL_BIND, "^R", "em-inc-search-prev", NULL);
    el_set(line, EL_BIND, "^W", "ed-delete-prev-word", NULL);
    el_source(line, NULL);
    return editor;
}

void cli_editor_close(cli_editor *editor)
{
    if (editor->line) el_end(editor->line);
    if (editor->history) history_end(editor->history);
    free(editor);
}

/* Returns the line without its end, or NULL data; then `interrupted` says whether that was Ctrl-C.
 */
static cria_text read_line(cli_editor *editor, bool *interrupted)
{
    int count;
    const bool edits = cria_is_terminal(stdin); /* Not under mpirun, where lines come whole. */
    fputs(edits ? "\033[?2004h" : "> ", editor->screen);
    fflush(editor->screen);
    errno = 0;
    const char *line = el_gets(editor->line, &count);
    *interrupted = count < 0 && errno == EINTR;
    if (edits) fputs("\033[?2004l", editor->screen);
    if (!line) fputc('\n', editor->screen);
    fflush(editor->screen);
    size_t size = line ? strlen(line) : 0;
    if (size && line[size - 1] == '\n') size--;
    return (cria_text){line, size};
}

bool cli_editor_read(cli_editor *editor, cria_buffer *message)
{
    bool fenced = false, interrupted;
    cria_buffer_truncate(message, 0);
    for (editor->continued = false;; editor->continued = fenced || message->size) {
        const cria_text line = read_line(editor, &interrupted);
        if (interrupted) {
            cria_buffer_truncate(message, 0);
            fenced = false;
        } else if (!line.data) {
            return false;
        } else if (cria_text_is(line, FENCE)) {
            fenced = !fenced;
            if (fenced || !message->size) continue;
            cria_buffer_truncate(message, message->size - 1);
            break;
        } else {
            const bool escaped = !fenced && line.size && line.data[line.size - 1] == '\\';
            cria_buffer_add(message, line.data, line.size - escaped);
            if (fenced || escaped) cria_buffer_add_byte(message, '\n');
            else if (message->size) break;
        }
    }
    if (message->size) remember(editor, message->data);
    return true;
}
