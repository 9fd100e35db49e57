#include "cli/flags/devices.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "cli/terminal/show.h"
#include "place/local/offload.h"
#include "place/ranks/ranks.h"

/* Options point at these until the program ends. */
static cria_buffer overrides, kernel_folder;

static const char *join_overrides(const cli_args *args)
{
    const char *text;
    if (overrides.size) return overrides.data;
    for (int use = 0; (text = cli_text_at(args, "-ot", use)); use++) {
        /* A GPU's name has its number. Which ones there are is known only later. */
        const char *device = strrchr(text, '=');
        if (!device || (strcasecmp(device, "=CPU") != 0 && !strpbrk(device, "0123456789")))
            cli_usage_error("-ot takes PATTERN=DEVICE, as in exps=CPU, not \"%s\"", text);
        cria_buffer_printf(&overrides, "%s%s", use ? "," : "", text);
    }
    return overrides.data;
}

const char *cli_kernel_folder(void)
{
    const char *cache = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    if (kernel_folder.size) return kernel_folder.data;
    if (cache && *cache) cria_buffer_printf(&kernel_folder, "%s/cria/kernels", cache);
    else if (home && *home) cria_buffer_printf(&kernel_folder, "%s/.cache/cria/kernels", home);
    return kernel_folder.failed ? NULL : kernel_folder.data;
}

static void read_split(cria_offload *how, const cli_args *args)
{
    const char *mode = cli_text(args, "-sm");
    how->shares = cli_text(args, "-ts");
    if (how->shares && (!*how->shares || how->shares[strspn(how->shares, "0123456789.,/")]))
        cli_usage_error("-ts takes a share for each GPU, as in 3,1; not \"%s\"", how->shares);
    how->main_only = mode && strcmp(mode, "none") == 0;
    how->main_gpu = (int)cli_integer(args, "-mg", 0, 0, CRIA_MAX_DEVICES - 1);
}

cria_offload cli_offload(const cli_args *args)
{
    const char *devices = cli_text(args, "-dev"), *layers = cli_text(args, "-ngl");
    cria_offload how = {.overrides = join_overrides(args)};
    if (devices && strcasecmp(devices, "auto") != 0) how.devices = devices;
    if (how.devices && !cria_offload_is_off(&how) && !cria_gpu_driver_of(devices))
        cli_usage_error(
            "there is no device \"%s\"; -dev takes none, or names from `cria --list-devices`",
            devices);

    /* In llama.cpp, -1 is auto and -2 is all. */
    if (layers && strcmp(layers, "auto") != 0) {
        const int64_t count =
            strcmp(layers, "all") == 0 ? -2 : cli_parse_integer("-ngl", layers, -2, INT32_MAX);
        how.has_layers = count != -1;
        how.layers = count < 0 ? INT32_MAX : (int)count;
    }
    how.cpu_experts = cli_has(args, "--cpu-moe")
                          ? INT32_MAX
                          : (int)cli_integer(args, "--n-cpu-moe", 0, 0, INT32_MAX);
    if (cria_ranks_count() == 1) read_split(&how, args);
    return how;
}
