#include "base/os/process.h"

#include <errno.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/os/posix.h"

extern char **environ; /* NOLINT(readability-redundant-declaration): macOS's headers lack it. */

char **cria_environment(void)
{
    return environ;
}

static bool run(char **words, FILE *out, FILE *log, cria_program_end *end)
{
    posix_spawn_file_actions_t actions;
    if ((errno = posix_spawn_file_actions_init(&actions))) return false;
    pid_t child = 0;
    int failure = posix_spawn_file_actions_adddup2(&actions, fileno(out), STDOUT_FILENO), how;
    if (!failure) failure = posix_spawn_file_actions_adddup2(&actions, fileno(log), STDERR_FILENO);
    if (!failure) failure = posix_spawn(&child, words[0], &actions, NULL, words, environ);
    posix_spawn_file_actions_destroy(&actions);
    struct rusage usage;
    if ((errno = failure) || wait4(child, &how, 0, &usage) != child) return false;
    end->succeeded = WIFEXITED(how) && WEXITSTATUS(how) == 0;
    end->peak = (uint64_t)usage.ru_maxrss * cria_posix_resident_unit;
    return true;
}

bool cria_run_program(const char *command, char *const *arguments, size_t count, FILE *out,
                      FILE *log, cria_program_end *end)
{
    char *script = NULL;
    if (command && asprintf(&script, "%s \"$@\"", command) < 0) return false;
    const char *lead[] = {command ? "/bin/sh" : cria_posix_own_program, "-c", script, "sh"};
    const size_t n_lead = command ? sizeof lead / sizeof *lead : 1;
    char **words = calloc(n_lead + count + 1, sizeof *words);
    if (words) {
        memcpy(words, lead, n_lead * sizeof *words);
        memcpy(words + n_lead, arguments, count * sizeof *words);
    }
    const bool ran = words && run(words, out, log, end);
    free(words);
    free(script);
    return ran;
}
