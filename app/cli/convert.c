/* cria convert FOLDER -o OUT.gguf [--type T] */
#include "workshop/convert.h"
#include "base/file.h"
#include "cli/options.h"

#include <unistd.h>

static bool show_progress(void *user, uint64_t done, uint64_t total)
{
    int *shown = user;
    const int percent = (int)(100.0 * (double)done / (double)total);
    if (percent != *shown) (void)fprintf(stderr, "\rconverting: %d%%", percent);
    *shown = percent;
    return true;
}

cria_status cli_convert(const cli_args *args, cria_error *err)
{
    int shown = -1;
    const cria_conversion conversion = {
        .folder = args->operands[0],
        .output = cli_text(args, "-o"),
        .type = cli_text(args, "--type"),
        .progress = isatty(STDERR_FILENO) ? show_progress : NULL,
        .user = &shown,
    };
    if (!conversion.output) cli_usage_error("name the file to write with -o");
    if (!cria_convert_knows(conversion.type))
        cli_usage_error("--type takes " CRIA_CONVERT_TYPES ", not \"%s\"", conversion.type);

    const cria_status status = cria_convert(&conversion, err);
    if (shown >= 0) (void)fputs("\r\033[K", stderr);
    if (status == CRIA_OK)
        (void)fprintf(stderr, "wrote %s (%.1f MiB)\n", conversion.output,
                      (double)cria_path_inspect(conversion.output).size / (1 << 20));
    return status;
}
