/* faults JOB memory|files every|distinct INPUT OPTIONS BODY...: does a job in a new folder,
 * `faults`, with its first operation failing, then its second, and so on until none is left to
 * fail: once, then for good. `distinct` skips operations whose call stack was already tried. Prints
 * how many attempts met a fault, and how many of those failed.
 *
 * An attempt must give the faultless result or an error of the fault's kind, release all that it
 * took, and leave its output file as it was or whole. */
#include <ftw.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "inject.h"
#include "jobs.h"

enum { MOST_COMPLAINTS = 20, SECONDS_EACH = 120, OPEN_FOLDERS = 8 };

static const char OUTPUT[] = "output";
static cria_buffer old_output; /* The job's own and one byte more, so that it may be replaced. */

typedef struct outcome {
    attempt it;
    cria_status status;
    cria_buffer file;
    bool littered;
} outcome;

static bool saw_temporary;

static int remove_entry(const char *path, const struct stat *info, int type, struct FTW *where)
{
    (void)info, (void)type;
    saw_temporary |= strstr(path, ".tmp") != NULL;
    return where->level ? remove(path) : 0;
}

static outcome try(const job *work, attempt it, fault planned)
{
    outcome out = {it};
    FILE *old = fopen(OUTPUT, "w");
    if (!old || fwrite(old_output.data, 1, old_output.size, old) < old_output.size ||
        fclose(old) != 0)
        abort();
    fault_plan(planned);
    alarm(SECONDS_EACH);
    out.status = work->run(&out.it);

    cria_file file;
    if (cria_file_open(&file, OUTPUT, NULL) == CRIA_OK)
        cria_buffer_add(&out.file, file.data, file.size);
    cria_file_close(&file);
    saw_temporary = false;
    nftw(".", remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
    out.littered = saw_temporary && !fault_kept_a_file();
    return out;
}

static void release(outcome *out)
{
    cria_buffer_free(&out->it.result);
    cria_buffer_free(&out->it.after);
    cria_buffer_free(&out->file);
}

static bool same(cria_buffer a, cria_buffer b)
{
    return a.size == b.size && (!a.size || memcmp(a.data, b.data, a.size) == 0);
}

static const char *judge(const outcome *got, const outcome *want, fault planned)
{
    if (got->littered) return "a temporary file was left";
    if (!same(got->it.after, want->it.after)) return "later work was harmed";
    if (got->status == CRIA_OK)
        return same(got->it.result, want->it.result) && same(got->file, want->file)
                   ? NULL
                   : "success, with another result";
    if (!same(got->file, want->file) && !same(got->file, old_output))
        return "the output file is damaged";
    if (got->status != (planned.files ? CRIA_IO : CRIA_NO_MEMORY) || !*got->it.err.message)
        return "the error names another cause";
    return NULL;
}

static void on_death(int number)
{
    fault_describe();
    (void)raise(number);
}

static int sweep(const job *work, attempt it, const outcome *want, fault planned, bool every)
{
    int complaints = 0, attempts = 0, failures = 0;
    for (planned.number = 1; complaints < MOST_COMPLAINTS; planned.number++) {
        if (!every && fault_repeats(planned.number)) continue;
        const holdings before = fault_holdings();
        outcome got = try(work, it, planned);
        const char *complaint = judge(&got, want, planned);
        release(&got);
        const holdings after = fault_holdings();
        if (memcmp(&before, &after, sizeof before) != 0) complaint = "something leaked";
        if (complaint) {
            complaints++;
            (void)fprintf(stderr, "%s (%s) ", complaint, got.status ? got.it.err.message : "ok");
            fault_describe();
        }
        if (!fault_fired()) break;
        attempts++;
        failures += got.status != CRIA_OK;
    }
    printf("%d %d\n", attempts, failures);
    return complaints;
}

int main(int count, char **arguments)
{
    const job *work = count >= 6 ? job_named(arguments[1]) : NULL;
    if (!work || mkdir("faults", 0700) != 0 || chdir("faults") != 0) return 2;
    const bool files = strcmp(arguments[2], "files") == 0;
    const bool every = strcmp(arguments[3], "every") == 0;
    const attempt it = {arguments[4], arguments[5], arguments + 6, OUTPUT};
    const struct sigaction once = {.sa_handler = on_death, .sa_flags = SA_RESETHAND};
    sigaction(SIGABRT, &once, NULL);
    sigaction(SIGALRM, &once, NULL);
#ifndef __SANITIZE_ADDRESS__
    sigaction(SIGSEGV, &once, NULL);
#endif

    cria_buffer_add(&old_output, "", 0);
    outcome first = try(work, it, (fault){files});
    cria_buffer_add(&old_output, first.file.data, first.file.size);
    cria_buffer_add_byte(&old_output, '\0');
    release(&first);
    outcome want = try(work, it, (fault){files});
    if (want.status != CRIA_OK) (void)fprintf(stderr, "with no fault: %s\n", want.it.err.message);
    const bool failed = want.status != CRIA_OK || sweep(work, it, &want, (fault){files}, every) ||
                        sweep(work, it, &want, (fault){files, .persistent = true}, every);
    release(&want);
    cria_buffer_free(&old_output);
    return failed;
}
