#include "cli/flags/machine.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/limits.h"
#include "cli/flags/devices.h"
#include "cli/terminal/show.h"

enum { DEFAULT_BATCH = 512 };

static const cria_type_info *parse_type(const char *flag, const char *text)
{
    const cria_type_info *type = cria_type_named(text);
    if (!type) cli_usage_error("%s takes a type such as f16 or f32, not \"%s\"", flag, text);
    return type;
}

void cli_set_backend_option(cria_backend_options *options, const char *flag, const char *text)
{
    if (strcmp(flag, "-t") == 0) {
        const int threads = (int)cli_parse_integer(flag, text, -1, CRIA_MAX_THREADS);
        options->threads = CRIA_MAX(threads, 0);
    } else if (strcmp(flag, "-ub") == 0) {
        options->max_tokens = (int)cli_parse_integer(flag, text, 1, CRIA_MAX_BATCH);
    } else if (strcmp(flag, "-b") == 0) {
        const int bound = (int)cli_parse_integer(flag, text, 1, INT32_MAX);
        const int tokens = options->max_tokens ? options->max_tokens : DEFAULT_BATCH;
        options->max_tokens = CRIA_MIN(tokens, bound);
    } else if (strcmp(flag, "-c") == 0) {
        options->max_context = (int)cli_parse_integer(flag, text, 0, CRIA_MAX_CONTEXT);
    } else if (strcmp(flag, "-ctk") == 0) {
        options->key_type = parse_type(flag, text);
    } else if (strcmp(flag, "-ctv") == 0) {
        options->value_type = parse_type(flag, text);
    } else if (strcmp(flag, "--isa") == 0) {
        options->isa = text;
    }
}

cria_place_options cli_place_options(const cli_args *args)
{
    static const char *const flags[] = {"-t", "-ub", "-b", "-c", "-ctk", "-ctv", "--isa"};
    cria_place_options options = {{.kernel_folder = cli_kernel_folder()}, cli_offload(args)};
    for (size_t i = 0; i < CRIA_COUNT(flags); i++) {
        const char *text = cli_text(args, flags[i]);
        if (text) cli_set_backend_option(&options.backend, flags[i], text);
    }
    options.backend.in_place = !cli_switch(args, "--repack", "--no-repack", true);
    return options;
}

cria_status cli_context_open(cria_context *out, const cria_model *model,
                             const cria_place_options *options, uint64_t memory, cria_error *err)
{
    CRIA_TRY(cria_context_open(out, model, options, memory, err));
    const char *notice = out->backend->notice.message;
    if (*notice) cli_say("warning: %s", notice);
    return CRIA_OK;
}

uint64_t cli_size(const cli_args *args, const char *flag)
{
    static const char units[] = "KMGT";
    const char *text = cli_text(args, flag);
    if (!text) return 0;
    char *end;
    double bytes = strtod(text, &end);
    const char *unit = *end ? strchr(units, toupper((unsigned char)*end)) : NULL;
    if (unit) bytes *= (double)((uint64_t)1024 << (10 * (unit - units)));
    const bool ends = unit && (!end[1] || !strcasecmp(end + 1, "B") || !strcasecmp(end + 1, "iB"));
    if (!ends || !(bytes >= 1 && bytes < 0x1p62))
        cli_usage_error("%s takes a size with its unit, such as 12G or 800M, not \"%s\"", flag,
                        text);
    return (uint64_t)bytes;
}

uint64_t cli_memory(const cli_args *args)
{
    return cli_size(args, "--memory");
}
