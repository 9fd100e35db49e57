/* cria convert FOLDER -o OUT.gguf [--type T] */
#include "workshop/convert/convert.h"
#include "base/file.h"
#include "cli/flags/options.h"
#include "cli/terminal/progress.h"

cria_status cli_convert(const cli_args *args, cria_error *err)
{
    cli_progress progress = {.action = "converting"};
    const cria_conversion conversion = {
        .folder = args->operands[0],
        .output = cli_text(args, "-o"),
        .type = cli_text(args, "--type"),
        .progress = cli_progress_weights,
        .user = &progress,
    };
    if (!conversion.output) cli_usage_error("name the file to write with -o");
    if (!cria_convert_knows(conversion.type))
        cli_usage_error("--type takes " CRIA_CONVERT_TYPES ", not \"%s\"", conversion.type);

    const cria_status status = cria_convert(&conversion, err);
    cli_progress_end(&progress);
    if (status == CRIA_OK)
        (void)fprintf(stderr, "wrote %s (%.1f MiB)\n", conversion.output,
                      (double)cria_path_inspect(conversion.output).size / (1 << 20));
    return status;
}
