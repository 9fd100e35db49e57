/* Finds the command, parses its flags and runs it. Exit status: 0, 1 for a failure, 2 for usage. */
#include <string.h>

#include "base/os/signals.h"
#include "cli/flags/environment.h"
#include "cli/flags/options.h"
#include "cli/flags/ranks.h"
#include "cli/terminal/devices.h"
#include "cli/terminal/show.h"

typedef struct command {
    const char *name;
    cria_status (*run)(const cli_args *args, cria_error *err);
    const char *operands;
    int least, most;
    const char *summary;
} command;

static const command commands[] = {
#define CLI_COMMAND(name, ...) {#name, cli_##name, __VA_ARGS__},
#include "cli/flags/commands.inc"
#undef CLI_COMMAND
    {0},
};

static void print_overview(FILE *to)
{
    fputs("cria runs language models from GGUF files.\n\n"
          "usage: cria COMMAND [options]\n\n",
          to);
    for (const command *c = commands; c->name; c++) fprintf(to, "  %-12s%s\n", c->name, c->summary);
    fputs(
        "\n`cria COMMAND --help` lists a command's options; `cria --version` names the release.\n",
        to);
}

static void print_help(const command *c)
{
    printf("usage: cria %s %s%s[options]\n%s\n\n", c->name, c->operands, *c->operands ? " " : "",
           c->summary);
    cli_print_options(stdout, c->name);
}

static const command *find_command(const char *name)
{
    const command *nearest = NULL;
    int nearest_distance = 3;
    for (const command *c = commands; c->name; c++) {
        const int distance = cli_edit_distance(c->name, strlen(c->name), name, strlen(name));
        if (distance == 0) return c;
        if (distance >= nearest_distance) continue;
        nearest = c;
        nearest_distance = distance;
    }
    if (name[0] == '-') cli_usage_error("a command comes first, as in `cria run %s ...`", name);
    if (nearest) cli_usage_error("unknown command `%s`; did you mean `%s`?", name, nearest->name);
    cli_usage_error("unknown command `%s`; `cria --help` lists the commands", name);
}

static cria_status run_command(const command *c, char **words, cria_error *err)
{
    cli_args args = {.command = c->name};
    const bool wants_help = !cli_parse(&args, words);
    if (wants_help || cli_has(&args, "--list-devices")) {
        if (wants_help) print_help(c);
        else cli_list_devices(cli_text(&args, "--openvino-dir"));
        return CRIA_OK;
    }
    if (args.n_operands < c->least)
        cli_usage_error("usage: cria %s %s [options]", c->name, c->operands);
    if (args.n_operands > c->most)
        cli_usage_error("unexpected \"%s\"; see `cria %s --help`", args.operands[c->most], c->name);
    if (c->run == cli_serve) cli_add_environment(&args);
    cli_ranks_configure(&args);
    return c->run(&args, err);
}

/* That needs no command, with or without the flag that says where to look. */
static bool lists_devices(char **words)
{
    for (char **word = words; *word && words[0][0] == '-'; word++)
        if (strcmp(*word, "--list-devices") == 0) return true;
    return false;
}

static int report(const cria_error *err)
{
    cli_say("%s", err->message);
    return 1;
}

int main(int argc, char **argv)
{
    cria_survive_size_limit();
    cria_error err = {"failed"};
    cria_status status = cli_ranks_start(argv, &err);
    if (status != CRIA_OK) return report(&err);
    if (argc < 2) {
        print_overview(stderr);
        return 2;
    }
    const char *first = argv[1];
    if (strcmp(first, "--version") == 0) {
        puts("cria " CRIA_VERSION_STRING);
    } else if (lists_devices(argv + 1)) {
        status = run_command(find_command("run"), argv + 1, &err);
    } else if (strcmp(first, "help") == 0 || strcmp(first, "--help") == 0 ||
               strcmp(first, "-h") == 0) {
        if (argc > 2) print_help(find_command(argv[2]));
        else print_overview(stdout);
    } else {
        status = run_command(find_command(first), argv + 2, &err);
    }
    if (status != CRIA_OK) return report(&err);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        perror("cria: cannot write the output");
        return 1;
    }
    return 0;
}
