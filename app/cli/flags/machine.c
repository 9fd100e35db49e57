#include "cli/flags/machine.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "cli/flags/environment.h"
#include "cli/terminal/progress.h"
#include "cli/terminal/show.h"
#include "place/decide/gpus.h"
#include "place/ranks/ranks.h"

/* llama.cpp's words for some values. NULL is the default. */
static const struct {
    const char *flag, *word, *means;
} synonyms[] = {
    {"-t", "-1", NULL},   {"-dev", "auto", NULL},        {"-ngl", "auto", NULL},
    {"-ngl", "-1", NULL}, {"-ngl", "all", "2147483647"}, {"-ngl", "-2", "2147483647"},
};

static double parse_number(const cria_option *option, const char *text)
{
    if (option->kind == CRIA_OPTION_BYTES) return cli_parse_size(option->flag, text, 1024);
    char *end;
    const double number =
        option->kind == CRIA_OPTION_WHOLE ? (double)strtoll(text, &end, 10) : strtod(text, &end);
    return end == text || *end ? NAN : number;
}

/* A NULL text changes nothing. */
static void set_text(cria_engine_options *options, const cria_option *option, const char *text)
{
    for (size_t i = 0; text && i < CRIA_COUNT(synonyms); i++)
        if (strcmp(option->flag, synonyms[i].flag) == 0 && strcasecmp(text, synonyms[i].word) == 0)
            text = synonyms[i].means;
    if (!text) return;
    const cria_option_value value = {parse_number(option, text), text, .from_flag = true};
    cria_error err;
    if (cria_option_set(options, option, value, &err) != CRIA_OK)
        cli_usage_error("%s, not \"%s\"", err.message, text);
}

/* A switch is on, unless its --no- form comes later. */
static void set_switch(cria_engine_options *options, const cria_option *option,
                       const cli_args *args)
{
    char off[CLI_LONGEST_FLAG];
    snprintf(off, sizeof off, "--no-%s", option->flag + strlen("--"));
    json_t *on = json_boolean(cli_switch(args, option->flag, off, true));
    cria_option_set(options, option, (cria_option_value){.json = on}, NULL);
}

void cli_set_option(cria_engine_options *options, const char *flag, const char *text)
{
    for (const cria_option *option = cria_option_table; option->key; option++)
        if (option->flag && strcmp(option->flag, flag) == 0) set_text(options, option, text);
    if (!text || strcmp(flag, "-b") != 0) return;
    int *tokens = &options->place.backend.max_tokens;
    const int bound = (int)cli_parse_integer(flag, text, 1, INT32_MAX);
    *tokens = CRIA_MIN(*tokens, bound);
    options->place.most_tokens = bound;
}

/* bench takes lists of some flags, and under mpirun the split is the ranks'. */
static bool is_read_here(const cli_args *args, const char *flag)
{
    if (strcmp(args->command, "bench") == 0 && cli_list_has("-t -ub -b -ctk -ctv --isa", flag))
        return false;
    return cria_ranks_count() == 1 || !cli_list_has("-sm -ts -mg", flag);
}

static void check_overrides(const cli_args *args)
{
    const char *text;
    for (int use = 0; (text = cli_text_at(args, "-ot", use)); use++) {
        /* A GPU's name has its number, or a dot. Which ones there are is known only later. */
        const char *device = strrchr(text, '=');
        if (!device ||
            (!cria_names_cpu(cria_text_of(device + 1)) && !strpbrk(device, "0123456789.")))
            cli_usage_error("-ot takes PATTERN=DEVICE, as in exps=CPU, not \"%s\"", text);
    }
}

static void complete_offload(cria_offload *how, const cli_args *args)
{
    if (how->devices && !cria_offload_is_off(how) && !cria_gpu_driver_of(how->devices))
        cli_usage_error(
            "there is no device \"%s\"; -dev takes none, or names from `cria --list-devices`",
            how->devices);
    if (how->shares && !cria_shares_parse(how->shares, NULL, 0))
        cli_usage_error("-ts takes a share for each GPU, as in 3,1; not \"%s\"", how->shares);
    const char *mode = cli_text(args, "-sm");
    how->main_only = mode && strcmp(mode, "none") == 0;
    check_overrides(args);
    how->overrides = cli_joined(args, "-ot");
    if (cli_has(args, "--cpu-moe")) how->cpu_experts = INT32_MAX;
}

cria_engine_options cli_read_options(const cli_args *args)
{
    cria_engine_options options = cria_default_options;
    for (const cria_option *option = cria_option_table; option->key; option++) {
        if (!option->flag || !is_read_here(args, option->flag)) continue;
        if (option->kind == CRIA_OPTION_NEGATED) set_switch(&options, option, args);
        else set_text(&options, option, cli_text(args, option->flag));
    }
    if (is_read_here(args, "-b")) cli_set_option(&options, "-b", cli_text(args, "-b"));
    complete_offload(&options.place.offload, args);
    options.place.backend.kernel_folder = cli_cache_folder("/kernels");
    options.place.backend.progress.show = cli_show_chore;
    return options;
}

cria_status cli_context_open(cria_context *out, const cria_model *model,
                             const cria_engine_options *options, cria_error *err)
{
    CRIA_TRY(cria_context_open(out, model, &options->place, options->memory, err));
    const char *notice = out->backend->notice.message;
    if (*notice) cli_say("warning: %s", notice);
    return CRIA_OK;
}

void cli_context_close(cria_context *context)
{
    const char *warning = cria_context_warning(context);
    if (warning) cli_say("warning: %s", warning);
    cria_context_close(context);
}
