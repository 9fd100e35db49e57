/* cria convert FOLDER -o OUT.gguf [--type T] */
#include <strings.h>

#include "base/file.h"
#include "cli/flags/options.h"
#include "cli/terminal/progress.h"
#include "workshop/convert/convert.h"

cria_status cli_convert(const cli_args *args, cria_error *err)
{
    const char *type = cli_text(args, "--type");
    cli_progress progress = {.action = "converting"};
    const cria_conversion conversion = {
        .folder = args->operands[0],
        .output = cli_text(args, "-o"),
        .type = type ? cria_convert_type_named(type) : NULL,
        .progress = cli_progress_weights,
        .user = &progress,
    };
    if (!conversion.output) cli_usage_error("name the file to write with -o");
    if (type && !conversion.type && strcasecmp(type, "auto") != 0)
        cli_usage_error("--type takes auto, f32, f16, bf16 or q8_0, not \"%s\"", type);

    const cria_status status = cria_convert(&conversion, err);
    cli_progress_end(&progress);
    if (status == CRIA_OK)
        (void)fprintf(stderr, "wrote %s (%.1f MiB)\n", conversion.output,
                      (double)cria_path_inspect(conversion.output).size / (1 << 20));
    return status;
}
