#include "cli/flags/environment.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "base/macros.h"
#include "base/os/process.h"
#include "cli/terminal/show.h"

const char *cli_variable(const char *names)
{
    for (char **name = cli_items(names, " "); *name; name++) {
        const char *value = getenv(*name);
        if (value && *value) return value;
    }
    return NULL;
}

static const char *own_folder(const char *variable, const char *at_home, const char *rest)
{
    const char *given = cli_variable(variable), *home = cli_variable("HOME");
    if (given) return cli_format("%s/cria%s", given, rest);
    return home ? cli_format("%s/%s/cria%s", home, at_home, rest) : NULL;
}

const char *cli_cache_folder(const char *rest)
{
    return own_folder("XDG_CACHE_HOME", ".cache", rest);
}

const char *cli_state_folder(void)
{
    return own_folder("XDG_STATE_HOME", ".local/state", "");
}

/* ---- llama-server's variables ---- */

#define PREFIX "LLAMA_ARG_"

/* LLAMA_ARG_TOP_K stands for --top-k, and so on, but for these. */
static const struct {
    const char *name, *flag;
} irregular[] = {
    {"LLAMA_API_KEY", "--api-key"},
    {PREFIX "BATCH", "--batch-size"},
    {PREFIX "UBATCH", "--ubatch-size"},
    {PREFIX "N_PARALLEL", "--parallel"},
    {PREFIX "THINK", "--reasoning-format"},
    {PREFIX "THINK_BUDGET", "--reasoning-budget"},
    {PREFIX "ENDPOINT_METRICS", "--metrics"},
    {PREFIX "ENDPOINT_SLOTS", "--slots"},
    {PREFIX "SPEC_DRAFT_HF_REPO", "--spec-draft-hf"},
};

/* Whatever their values, these change no reply and guard nothing. */
static const char *const harmless[] = {
    "LOG_*",       "*MMPROJ*",     "IMAGE_*",      "VIDEO_*",        "MTMD_*",
    "MOE_CACHE_*", "CHECKPOINT_*", "*SWA_FULL",    "*EMBEDDINGS",    "ENDPOINT_PROPS",
    "*KV_OFFLOAD", "*IDLE_SLOTS",  "FIT_ESTIMATE", "*SHOW_TIMINGS",  "*BACKEND_SAMPLING",
    "N_CPU_FFN",   "DEFRAG_THOLD", "TAGS",         "*DRAFT_CPU_MOE", "SPEC_DRAFT_CACHE_TYPE_?",
};

/* Flags that name the same thing in two ways. */
static const char *const alternatives[][2] = {
    {"-m", "-hf"}, {"-md", "-hfd"}, {"--chat-template", "--chat-template-file"}};

static bool is_harmless(const char *name)
{
    for (size_t i = 0; i < CRIA_COUNT(harmless); i++)
        if (fnmatch(harmless[i], name + strlen(PREFIX), 0) == 0) return true;
    return false;
}

static bool find_flag(char flag[CLI_LONGEST_FLAG], const char *name)
{
    for (size_t i = 0; i < CRIA_COUNT(irregular); i++)
        if (strcmp(name, irregular[i].name) == 0)
            return snprintf(flag, CLI_LONGEST_FLAG, "%s", irregular[i].flag);
    if (strncmp(name, PREFIX, strlen(PREFIX)) != 0) return false;
    snprintf(flag, CLI_LONGEST_FLAG, "--%s", name + strlen(PREFIX));
    for (char *at = flag; *at; at++) *at = (char)(*at == '_' ? '-' : tolower((unsigned char)*at));
    return true;
}

static bool is_overridden(const cli_args *typed, const cli_option *option)
{
    for (size_t i = 0; i < CRIA_COUNT(alternatives); i++)
        for (int side = 0; side < 2; side++)
            if (cli_list_has(option->spellings, alternatives[i][side]) &&
                cli_has(typed, alternatives[i][!side]))
                return true;
    for (int i = 0; i < typed->n_flags; i++)
        if (typed->flags[i].option == option) return true;
    return false;
}

static bool is_on(const char *name, const char *value)
{
    if (!cli_list_has("1 true on enabled 0 false off disabled", value))
        cli_usage_error("%s takes 1 or 0, not \"%s\"", name, value);
    return cli_list_has("1 true on enabled", value);
}

static _Noreturn void refuse(const char *name, const char *flag)
{
    cli_usage_error("%s stands for %s, which `cria serve` does not take; unset it", name, flag);
}

/* A switch that is set to 0 asks for its opposite, or else for what cria does anyway: NULL. */
static const cli_option *find_option(const char *name, const char *flag, const char *value)
{
    const cli_option *option = cli_find_option("serve", flag);
    if (!option) refuse(name, flag);
    if (option->value || is_on(name, value)) return option;
    if (strncmp(flag, "--no-", strlen("--no-")) == 0) return NULL;
    char opposite[CLI_LONGEST_FLAG + sizeof "no-"];
    snprintf(opposite, sizeof opposite, "--no-%s", flag + strlen("--"));
    const cli_option *off = cli_find_option("serve", opposite);
    if (!off && !option->help) refuse(name, opposite);
    return off;
}

static void add_variable(cli_args *all, const cli_args *typed, const char *entry)
{
    char name[CLI_LONGEST_FLAG] = "", flag[CLI_LONGEST_FLAG];
    const size_t size = strcspn(entry, "=");
    snprintf(name, sizeof name, "%.*s", (int)size, entry);
    if (!entry[size] || !find_flag(flag, name)) return;
    const char *value = entry + size + 1;
    /* Scripts leave a variable empty to mean no setting; but an empty key is a lost one. */
    if (!*value && !cli_list_has("--api-key --api-key-file", flag)) return;
    if (is_harmless(name)) {
        cli_say("%s is ignored", name);
        return;
    }
    const cli_option *option = find_option(name, flag, value);
    if (!option || is_overridden(typed, option)) return;
    const cli_flag given = {option, option->value ? value : "", {entry, size}};
    cli_check_value(&given);
    if (option->help) all->flags[all->n_flags++] = given;
    else cli_say("%s is ignored", name);
}

void cli_add_environment(cli_args *args)
{
    size_t count = (size_t)args->n_flags;
    for (char **entry = cria_environment(); *entry; entry++) count++;
    cli_args all = *args;
    all.n_flags = 0;
    all.flags = cli_alloc(count, sizeof *all.flags);
    for (char **entry = cria_environment(); *entry; entry++) add_variable(&all, args, *entry);
    for (int i = 0; i < args->n_flags; i++) all.flags[all.n_flags++] = args->flags[i];
    *args = all;
}
