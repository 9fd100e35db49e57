#include "cli/terminal/progress.h"

#include <stdio.h>
#include <string.h>

#include "base/os/clock.h"
#include "base/os/console.h"
#include "base/os/signals.h"
#include "base/size_text.h"
#include "base/utf8.h"
#include "cli/terminal/show.h"

static const double redraw_seconds = 0.1;

/* Wrapping is off meanwhile, so a narrow terminal cuts the line rather than scrolling. */
static void draw(const cli_progress *progress, uint64_t done, uint64_t total)
{
    const double seconds = progress->drawn - progress->began;
    char pace[64] = "";
    if (seconds >= 1 && done > progress->first) {
        const double rate = (double)(done - progress->first) / seconds;
        const long left = (long)((double)(total - done) / rate);
        snprintf(pace, sizeof pace, ", %s/s, %ld:%02ld left", cria_format_size(rate).text,
                 left / 60, left % 60);
    }
    fprintf(stderr, "\r\033[K\033[?7l%3.0f%% %s (%s%s)\033[?7h",
            total ? 100.0 * (double)done / (double)total : 100, progress->task,
            cria_format_size((double)total).text, pace);
}

void cli_progress_show(cli_progress *progress, const char *action, const char *name, uint64_t done,
                       uint64_t total)
{
    char task[sizeof progress->task];
    snprintf(task, sizeof task, "%s %s", action, name);
    cria_utf8_sanitize(task, "");
    const double now = cria_clock();
    if (strcmp(task, progress->task) != 0) {
        *progress = (cli_progress){progress->action, .began = now, .first = done,
                                   .on_screen = cria_is_terminal(stderr)};
        memcpy(progress->task, task, strlen(task) + 1);
        if (!progress->on_screen)
            fprintf(stderr, "%s (%s)\n", task, cria_format_size((double)total).text);
    }
    if (!progress->on_screen || (done < total && now - progress->drawn < redraw_seconds)) return;
    progress->drawn = now;
    draw(progress, done, total);
}

void cli_progress_weights(void *progress, uint64_t done, uint64_t total)
{
    cli_progress_show(progress, ((cli_progress *)progress)->action, "the weights", done, total);
}

void cli_progress_end(cli_progress *progress)
{
    if (progress->on_screen) fputs("\r\033[K", stderr);
    *progress = (cli_progress){0};
}

void cli_show_chore(void *user, const cria_chore *chore)
{
    static bool on_screen;
    static char last_words[CLI_LONGEST_LINE];
    (void)user;
    cria_last_words(NULL);
    if (on_screen) fputs("\r\033[K", stderr);
    on_screen = chore && !chore->is_news && cria_is_terminal(stderr);
    if (!chore) return;
    if (on_screen) fprintf(stderr, "\033[?7lcria: %s\033[?7h", chore->doing);
    else if (chore->is_slow) cli_say("%s", chore->doing);
    if (!chore->last_words) return;
    snprintf(last_words, sizeof last_words, "%scria: %s\n", on_screen ? "\n" : "",
             chore->last_words);
    cria_last_words(last_words);
}
