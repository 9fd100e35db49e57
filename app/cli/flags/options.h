/* The command line, parsed against the table in options.inc. A flag is named by any of its
 * spellings. Bad usage prints a message and exits with status 2, so read flags before the work. */
#pragma once

#include <stdio.h>

#include "cli/flags/arena.h"
#include "cli/flags/table.h"

enum { CLI_LONGEST_FLAG = 64 };

typedef struct cli_flag {
    const cli_option *option;
    const char *value; /* "" for a switch. */
    cria_text name;    /* As the user wrote it. */
} cli_flag;

typedef struct cli_args {
    const char *command;
    cli_flag *flags; /* In the order given. */
    const char **operands;
    int n_flags, n_operands;
    bool quiet; /* No notice is given of flags that are ignored. */
} cli_args;

/* Each command returns CRIA_OK, or fills `err`, which main prints before it exits with 1. */
#define CLI_COMMAND(name, ...) cria_status cli_##name(const cli_args *args, cria_error *err);
#include "cli/flags/commands.inc"
#undef CLI_COMMAND

_Noreturn void cli_usage_error(const char *format, ...) CRIA_PRINTF(1);

/* The raw text of a flag's last use, or of its use number `index`. NULL if there is none. */
const char *cli_text(const cli_args *args, const char *flag);
const char *cli_text_at(const cli_args *args, const char *flag, int index);
const char *cli_joined(const cli_args *args, const char *flag); /* All uses, with commas. */
bool cli_has(const cli_args *args, const char *flag);
int64_t cli_integer(const cli_args *args, const char *flag, int64_t fallback, int64_t least,
                    int64_t most);

/* The same for a path, where - is stdin. The last refuses a second use, whose loss would not show.
 */
const char *cli_input(const cli_args *args, const char *flag);
const char *cli_input_at(const cli_args *args, const char *flag, int index);
const char *cli_sole_input(const cli_args *args, const char *flag);

/* Of two opposite switches, the later one wins. */
bool cli_switch(const cli_args *args, const char *on, const char *off, bool fallback);

/* For one item of a list. `flag` only words the error. */
int64_t cli_parse_integer(const char *flag, const char *text, int64_t least, int64_t most);
double cli_parse_number(const char *flag, const char *text);

/* The bytes of a size such as 12G or 800MB, where K is `kilo`: 1000, or 1024 as in KiB. */
double cli_parse_size(const char *flag, const char *text, double kilo);

/* For reading the table. A NULL command matches any. */
const cli_option *cli_find_option(const char *command, const char *flag);
void cli_check_value(const cli_flag *flag);

/* For main. Parsing takes words that end in NULL, and returns false if help was asked for. */
bool cli_parse(cli_args *args, char **words);
void cli_print_options(FILE *to, const char *command);
int cli_edit_distance(const char *a, size_t a_size, const char *b, size_t b_size);
