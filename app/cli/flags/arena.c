#include "cli/flags/arena.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "cli/terminal/show.h"

static cria_arena arena;

static void *checked(void *pointer)
{
    if (pointer) return pointer;
    cli_say("out of memory; close other programs");
    exit(1);
}

void *cli_alloc(size_t count, size_t size)
{
    return checked(cria_arena_alloc(&arena, count, size));
}

char *cli_copy(cria_text text)
{
    return checked(cria_arena_strndup(&arena, text.data, text.size));
}

cria_text cli_keep(cria_buffer *buffer)
{
    const cria_text text = cria_buffer_text(buffer);
    const char *copy = checked(buffer->failed ? NULL : cli_copy(text));
    cria_buffer_free(buffer);
    return (cria_text){copy, text.size};
}

const char *cli_format(const char *format, ...)
{
    cria_buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    cria_buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    return cli_keep(&text).data;
}

const char *cli_trim(const char *text, const char *unwanted)
{
    cria_text rest = cria_text_of(text + strspn(text, unwanted));
    while (rest.size && strchr(unwanted, rest.data[rest.size - 1])) rest.size--;
    return cli_copy(rest);
}

char **cli_items(const char *list, const char *separators)
{
    char *rest = cli_copy(cria_text_of(list));
    char **items = cli_alloc(strlen(rest) + 2, sizeof *items);
    for (char **item = items; (*item = rest); item++)
        if ((rest = strpbrk(rest, separators))) *rest++ = '\0';
    return items;
}
