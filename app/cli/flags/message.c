#include "cli/flags/message.h"

#include <stdlib.h>

#include "base/file.h"
#include "base/os/console.h"
#include "base/utf8.h"
#include "cli/flags/escapes.h"
#include "cli/terminal/show.h"
#include "place/ranks/ranks.h"

enum { SILENCE_MS = 3000 };

/* Parts of a message are separated by an empty line. `name` only words the error. */
static cria_status add_part(cria_buffer *message, cria_text part, const char *name, cria_error *err)
{
    CRIA_TRY(cria_utf8_check(part, name, err));
    if (message->size && part.size) cria_buffer_add_string(message, "\n\n");
    cria_buffer_add(message, part.data, part.size);
    return message->failed ? cria_fail_memory(err) : CRIA_OK;
}

/* The line end that closes a file is not part of its text. */
static cria_status add_file(cria_buffer *message, const char *path, cria_error *err)
{
    cria_buffer text = {0};
    cria_status status = cria_read_text(&text, path, err);
    size_t size = text.size;
    if (size && text.data[size - 1] == '\n') size -= 1 + (size > 1 && text.data[size - 2] == '\r');
    if (status == CRIA_OK) status = add_part(message, (cria_text){text.data, size}, path, err);
    cria_buffer_free(&text);
    return status;
}

static cria_status add_files(cria_buffer *message, const cli_args *args, const char *flag,
                             cria_error *err)
{
    const char *path;
    for (int i = 0; (path = cli_input_at(args, flag, i)); i++)
        CRIA_TRY(add_file(message, path, err));
    return CRIA_OK;
}

bool cli_is_interactive(const cli_args *args)
{
    const bool given = cli_has(args, "-p") || cli_has(args, "-f");
    /* mpirun passes a terminal's lines on through a pipe, so there only the flags can tell. */
    return (cria_is_terminal(stdin) || cria_ranks_count() > 1) && (!given || cli_has(args, "-cnv"));
}

/* Nor does that pipe end while the terminal is open. */
static bool mpirun_has_terminal(void)
{
    return getenv("OMPI_COMM_WORLD_SIZE") && cria_parent_reads_terminal();
}

static bool a_flag_reads_input(const cli_args *args)
{
    static const char *const flags[] = {"-f", "-sysf", "-jf", "--grammar-file",
                                        "--chat-template-file"};
    const char *path;
    for (size_t i = 0; i < CRIA_COUNT(flags); i++)
        for (int use = 0; (path = cli_input_at(args, flags[i], use)); use++)
            if (cria_same_file(cria_path_inspect(path), cria_path_inspect(CRIA_STANDARD_INPUT)))
                return true;
    return false;
}

/* Only a pipe's end tells a slow writer from one that has nothing to say. */
static cria_status add_piped(cria_buffer *message, const cli_args *args, cria_error *err)
{
    if (cli_is_interactive(args) || cria_is_terminal(stdin) || mpirun_has_terminal())
        return CRIA_OK;
    if (!cria_input_is_readable() || a_flag_reads_input(args)) return CRIA_OK;
    if (!cria_input_wait(SILENCE_MS))
        cli_say("waiting for standard input to end; if no text is to come, add </dev/null");
    return add_file(message, CRIA_STANDARD_INPUT, err);
}

cria_status cli_read_prompt(cria_buffer *message, const cli_args *args, cria_error *err)
{
    CRIA_TRY(add_files(message, args, "-f", err));
    CRIA_TRY(add_piped(message, args, err));
    const char *text = cli_text(args, "-p");
    return text ? add_part(message, cli_typed_text(args, text), "-p", err) : CRIA_OK;
}

cria_status cli_read_system(cria_buffer *message, const cli_args *args, cria_error *err)
{
    const char *text = cli_text(args, "-sys");
    CRIA_TRY(add_files(message, args, "-sysf", err));
    return text ? add_part(message, cria_text_of(text), "-sys", err) : CRIA_OK;
}
