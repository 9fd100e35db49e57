#include "chat/jinja/run.h"

#include <string.h>

#include "base/limits.h"
#include "base/os/system.h"
#include "base/varargs.h"

/* Each level of a template's nesting, or of its data's, takes a few levels of ours. */
enum { MAX_RECURSION = 8 * CRIA_MAX_TEMPLATE_DEPTH };

cria_status cria_jinja_protect(jinja_run *run, void (*work)(jinja_run *, void *), void *context)
{
    void *const locale = cria_c_locale_begin();
    if (!locale) return cria_fail_memory(run->err);
    if (setjmp(run->unwind) == 0) work(run, context);
    cria_c_locale_end(locale);
    return run->status;
}

void cria_jinja_raise(jinja_run *run, const char *format, ...)
{
    char message[sizeof run->err->message];
    CRIA_FORMAT(message, format);
    run->status = cria_fail(run->err, CRIA_BAD_INPUT, "line %d: %s", run->line, message);
    longjmp(run->unwind, 1);
}

void cria_jinja_unsupported(jinja_run *run, const char *what)
{
    cria_jinja_raise(run, "%s is not supported", what);
}

void cria_jinja_out_of_memory(jinja_run *run)
{
    run->status = cria_fail_memory(run->err);
    longjmp(run->unwind, 1);
}

void *cria_jinja_alloc(jinja_run *run, size_t count, size_t size)
{
    const size_t limit = CRIA_MAX_TEMPLATE_MEMORY;
    if (count > limit / size || run->arena->total + count * size > limit)
        cria_jinja_raise(run, "the template needs more than its limit of %zu MiB", limit >> 20);
    void *memory = cria_arena_alloc(run->arena, count, size);
    if (!memory) cria_jinja_out_of_memory(run);
    return memory;
}

void cria_jinja_spend(jinja_run *run, size_t steps)
{
    run->steps += steps;
    if (run->steps > CRIA_MAX_TEMPLATE_STEPS)
        cria_jinja_raise(run, "the template takes more than its limit of %d steps",
                         CRIA_MAX_TEMPLATE_STEPS);
}

void cria_jinja_enter(jinja_run *run)
{
    cria_jinja_spend(run, 1);
    if (++run->depth > MAX_RECURSION)
        cria_jinja_raise(run, "expressions or data nest deeper than the limit of %d",
                         MAX_RECURSION);
}

void *cria_jinja_grow(jinja_run *run, void *items, size_t count, size_t *capacity, size_t size)
{
    if (count < *capacity) return items;
    *capacity = count ? 2 * count : 4;
    void *larger = cria_jinja_alloc(run, *capacity, size);
    if (count) memcpy(larger, items, count * size);
    return larger;
}
