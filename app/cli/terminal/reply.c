#include "cli/terminal/reply.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/os/console.h"
#include "base/os/signals.h"
#include "cli/terminal/show.h"

enum { POLL_MS = 50 };

static const double SLOW_PROMPT_SECONDS = 1;

typedef struct display {
    bool styled;         /* Stderr takes escape sequences. */
    bool shows_progress; /* A progress line is waiting to be erased. */
    FILE *open_line;     /* The stream whose last line has no end yet. */
    int write_error;     /* The errno of a failed write to stdout, or 0. */
} display;

static void end_line(display *screen)
{
    if (screen->open_line) fputc('\n', screen->open_line);
    fflush(stdout);
    screen->open_line = NULL;
}

static void erase_progress(display *screen)
{
    if (screen->shows_progress) fputs("\r\033[K", stderr);
    screen->shows_progress = false;
}

static void show_progress(display *screen, const cria_event *event)
{
    const int read = event->cached_tokens + event->computed_tokens;
    erase_progress(screen);
    if (!screen->styled || event->prompt_seconds < SLOW_PROMPT_SECONDS) return;
    fprintf(stderr, "\033[2mreading: %d of %d tokens\033[0m", read, event->prompt_tokens);
    screen->shows_progress = true;
}

static void show_text(display *screen, FILE *to, const cria_event *event)
{
    const bool dim = to == stderr && screen->styled;
    erase_progress(screen);
    if (screen->open_line != to) end_line(screen);
    if (dim) fputs("\033[2m", to);
    cli_show_text(to, (cria_text){event->text, event->size});
    if (dim) fputs("\033[0m", to);
    fflush(to);
    if (ferror(stdout) && !screen->write_error) screen->write_error = errno;
    screen->open_line = event->text[event->size - 1] == '\n' ? NULL : to;
}

static double rate(int tokens, double seconds)
{
    return seconds > 0 ? tokens / seconds : 0;
}

static void show_totals(const display *screen, const cria_event *done)
{
    fprintf(stderr, "%s[prompt: %d tokens", screen->styled ? "\033[2m" : "", done->prompt_tokens);
    if (done->cached_tokens) fprintf(stderr, " (%d cached)", done->cached_tokens);
    fprintf(stderr, ", %.1f tokens/s; reply: %d tokens",
            rate(done->computed_tokens, done->prompt_seconds), done->generated_tokens);
    /* The first token comes with the prompt's last batch. */
    if (done->generated_tokens > 1)
        fprintf(stderr, ", %.1f tokens/s",
                rate(done->generated_tokens - 1, done->generation_seconds));
    if (done->drafted_tokens)
        fprintf(stderr, "; %d of %d drafted tokens accepted", done->accepted_tokens,
                done->drafted_tokens);
    if (done->finish == CRIA_FINISH_LENGTH) fputs("; cut short by -n or -c", stderr);
    if (done->finish == CRIA_FINISH_CANCELLED) fputs("; interrupted", stderr);
    fprintf(stderr, "]%s\n", screen->styled ? "\033[0m" : "");
}

static bool wants_style(void)
{
    const char *terminal = getenv("TERM"), *no_color = getenv("NO_COLOR");
    return cria_is_terminal(stderr) && terminal && strcmp(terminal, "dumb") != 0 &&
           !(no_color && *no_color);
}

cria_status cli_reply_show(cria_request *request, cli_reply *reply, cria_error *err)
{
    display screen = {.styled = wants_style()};
    const cria_event *event;
    while (!(event = cria_request_next(request, POLL_MS)) || event->kind != CRIA_EVENT_DONE) {
        if (cria_stop_asked() || screen.write_error) cria_request_cancel(request);
        if (!event) continue;
        if (event->kind == CRIA_EVENT_PROGRESS) show_progress(&screen, event);
        if (event->kind != CRIA_EVENT_REASONING && event->kind != CRIA_EVENT_CONTENT) continue;
        const bool is_content = event->kind == CRIA_EVENT_CONTENT;
        show_text(&screen, is_content ? stdout : stderr, event);
        cria_buffer_add(is_content ? &reply->content : &reply->reasoning, event->text, event->size);
    }
    erase_progress(&screen);
    end_line(&screen);
    if (event->finish == CRIA_FINISH_ERROR) return cria_fail(err, event->status, "%s", event->text);
    if (screen.write_error)
        return cria_fail(err, CRIA_IO, "cannot write the output: %s", strerror(screen.write_error));
    show_totals(&screen, event);
    reply->finish = event->finish;
    reply->tokens = event->generated_tokens;
    return reply->content.failed || reply->reasoning.failed ? cria_fail_memory(err) : CRIA_OK;
}

void cli_reply_free(cli_reply *reply)
{
    cria_buffer_free(&reply->reasoning);
    cria_buffer_free(&reply->content);
}
