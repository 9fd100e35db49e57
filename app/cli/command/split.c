/* cria split IN STEM, and cria split --merge PART OUT */
#include "workshop/convert/split.h"

#include "cli/flags/options.h"
#include "cli/terminal/progress.h"
#include "cli/terminal/show.h"

enum { DEFAULT_TENSORS = 128 };

static cria_split_limits read_limits(const cli_args *args)
{
    const char *size = cli_text(args, "--split-max-size");
    const bool empty_first = cli_has(args, "--no-tensor-first-split");
    if (cli_has(args, "--merge") &&
        (size || empty_first || cli_has(args, "--split") || cli_has(args, "--split-max-tensors")))
        cli_usage_error("--merge makes one file, so it takes none of the flags for splitting");
    /* Decimal, as hubs state their limits. */
    const double bytes = size ? cli_parse_size("--split-max-size", size, 1000) : 0;
    return (cria_split_limits){
        .tensors = (size_t)cli_integer(args, "--split-max-tensors",
                                       size ? INT32_MAX : DEFAULT_TENSORS, 1, INT32_MAX),
        .bytes = size ? (uint64_t)(bytes + 0.5) : UINT64_MAX,
        .empty_first = empty_first,
    };
}

static void list_parts(const cria_parts *parts, cria_split_limits limits)
{
    for (const cria_file_part *part = parts->items; part < parts->items + parts->count; part++) {
        const cria_path path = cria_parts_path(parts, (size_t)(part - parts->items));
        printf("%s: %zu tensor%s, %.1f MB\n", path.text, part->count, part->count == 1 ? "" : "s",
               (double)part->bytes / 1e6);
        if (part->bytes > limits.bytes)
            cli_say("%s exceeds --split-max-size, since a tensor cannot be cut", path.text);
    }
}

cria_status cli_split(const cli_args *args, cria_error *err)
{
    const cria_split_limits limits = read_limits(args);
    const char *output = args->operands[1];
    cria_gguf *source;
    CRIA_TRY(cria_gguf_open(&source, args->operands[0], err));

    cria_parts parts;
    cli_progress progress = {.action = "copying"};
    cria_status status = cli_has(args, "--merge")
                             ? cria_parts_merge(&parts, source, output, err)
                             : cria_parts_split(&parts, source, output, limits, err);
    if (status == CRIA_OK && !cli_has(args, "--dry-run"))
        status = cria_parts_write(&parts, cli_progress_weights, &progress, err);
    cli_progress_end(&progress);
    if (status == CRIA_OK) list_parts(&parts, limits);
    cria_free(parts.items);
    cria_gguf_close(source);
    return status;
}
