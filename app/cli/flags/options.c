#include "cli/flags/options.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/macros.h"
#include "base/os/file.h"
#include "base/varargs.h"
#include "cli/terminal/show.h"

static const cli_option options[] = {
#include "cli/flags/options.inc"
};

enum { HELP_COLUMN = 32 };

void cli_usage_error(const char *format, ...)
{
    char message[CLI_LONGEST_LINE];
    CRIA_FORMAT(message, format);
    cli_say("%s", message);
    exit(2);
}

const cli_option *cli_find_option(const char *command, const char *flag)
{
    for (const cli_option *option = options; option < options + CRIA_COUNT(options); option++)
        if (cli_list_has(option->spellings, flag) &&
            (!command || cli_list_has(option->commands, command)))
            return option;
    return NULL;
}

int cli_edit_distance(const char *a, size_t a_size, const char *b, size_t b_size)
{
    int row[CLI_LONGEST_FLAG + 1] = {0};
    if (b_size > CLI_LONGEST_FLAG) return CLI_LONGEST_FLAG;
    for (size_t j = 0; j <= b_size; j++) row[j] = (int)j;
    for (size_t i = 1; i <= a_size; i++) {
        int diagonal = row[0]++;
        for (size_t j = 1; j <= b_size; j++) {
            const int replaced = diagonal + (a[i - 1] != b[j - 1]);
            diagonal = row[j];
            row[j] = CRIA_MIN(replaced, CRIA_MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[b_size];
}

static _Noreturn void refuse_flag(const char *command, const char *flag)
{
    if (cli_find_option(NULL, flag))
        cli_usage_error("`%s` does not take %s; see `cria %s --help`", command, flag, command);
    cli_word best = {0};
    const size_t flag_size = strlen(flag);
    int best_distance = 2 + (int)flag_size / 5;
    for (const cli_option *option = options; option < options + CRIA_COUNT(options); option++) {
        if (!option->help || !cli_list_has(option->commands, command)) continue;
        for (cli_word word = {option->spellings}; cli_next_word(&word);) {
            const bool begins = flag_size > 3 && strncmp(word.text, flag, flag_size) == 0;
            const int distance =
                begins ? 1 : cli_edit_distance(word.text, (size_t)word.size, flag, flag_size);
            if (distance >= best_distance) continue;
            best = word;
            best_distance = distance;
        }
    }
    if (best.text)
        cli_usage_error("unknown flag %s; did you mean %.*s?", flag, best.size, best.text);
    cli_usage_error("unknown flag %s; see `cria %s --help`", flag, command);
}

/* Whether the first item of a list, as bench takes them, is one of the option's choices. */
static bool begins_with_choice(const cli_option *option, const char *word)
{
    char first[CLI_LONGEST_FLAG];
    snprintf(first, sizeof first, "%.*s", (int)strcspn(word, ","), word);
    const bool number = strpbrk(first, "0123456789") && !first[strspn(first, "0123456789+-*./")];
    return strcmp(first, "N") != 0 &&
           (cli_list_has(option->value, first) || (number && cli_list_has(option->value, "N")));
}

void cli_check_value(const cli_flag *flag)
{
    const char *choices = flag->option->value, *item = flag->value;
    const bool ignored = !flag->option->help;
    if (!choices || (*choices == '[' && !*item)) return;
    /* Any other value is checked by whoever reads it. */
    const bool number = strcmp(choices, "N") == 0;
    if (*choices != '[' && !strchr(choices, '|') && !(ignored && number)) return;
    while (begins_with_choice(flag->option, item)) {
        if (!(item = strchr(item, ','))) return;
        if (!ignored) break;
        item++;
    }
    cli_usage_error("%.*s takes %s, not \"%s\"", (int)flag->name.size, flag->name.data,
                    number ? "a number" : choices, flag->value);
}

/* Parses the flag in words[0]. Returns how many words it took. */
static int parse_flag(cli_args *args, char **words)
{
    char flag[CLI_LONGEST_FLAG];
    const size_t size = strcspn(words[0], "=");
    snprintf(flag, sizeof flag, "%.*s", (int)size, words[0]);
    for (char *at = flag; (at = strchr(at, '_'));) *at = '-';

    const cli_option *option = cli_find_option(args->command, flag);
    if (!option) refuse_flag(args->command, flag);
    const char *value = "";
    int taken = 1;
    if (words[0][size]) {
        if (!option->value) cli_usage_error("%s takes no value", flag);
        value = words[0] + size + 1;
    } else if (option->value && option->value[0] == '[') {
        if (words[1] && begins_with_choice(option, words[1])) value = words[taken++];
    } else if (option->value) {
        if (!words[1]) cli_usage_error("%s needs a value: %s %s", flag, flag, option->value);
        value = words[taken++];
    }
    args->flags[args->n_flags++] = (cli_flag){option, value, {words[0], size}};
    return taken;
}

/* Checks the flags' values, and drops the flags that are ignored. */
static void check_flags(cli_args *args)
{
    const cli_flag *end = args->flags + args->n_flags;
    args->n_flags = 0;
    for (const cli_flag *flag = args->flags; flag < end; flag++) {
        cli_check_value(flag);
        if (flag->option->help) args->flags[args->n_flags++] = *flag;
        else if (!args->quiet)
            cli_say("%.*s has no effect here, and is ignored", (int)flag->name.size,
                    flag->name.data);
    }
}

bool cli_parse(cli_args *args, char **words)
{
    size_t count = 0;
    while (words[count]) count++;
    args->flags = cli_alloc(count, sizeof *args->flags);
    args->operands = cli_alloc(count + 1, sizeof *args->operands);
    bool only_operands = false;
    for (int i = 0; words[i];) {
        if (only_operands || words[i][0] != '-' || !words[i][1]) {
            args->operands[args->n_operands++] = words[i++];
        } else if (strcmp(words[i], "--") == 0) {
            only_operands = true;
            i++;
        } else if (cli_list_has("-h --help --usage", words[i])) {
            return false;
        } else {
            i += parse_flag(args, words + i);
        }
    }
    check_flags(args);
    return true;
}

void cli_print_options(FILE *to, const char *command)
{
    for (const cli_option *option = options; option < options + CRIA_COUNT(options); option++) {
        if (!option->help || !cli_list_has(option->commands, command)) continue;
        int width = 0;
        for (cli_word word = {option->spellings}; cli_next_word(&word);)
            width += fprintf(to, "%s%.*s", width ? ", " : "  ", word.size, word.text);
        if (option->value) width += fprintf(to, " %s", option->value);
        if (width >= HELP_COLUMN - 1) {
            fputc('\n', to);
            width = 0;
        }
        fprintf(to, "%*s%s\n", HELP_COLUMN - width, "", option->help);
    }
}

const char *cli_text_at(const cli_args *args, const char *flag, int index)
{
    for (int i = 0; i < args->n_flags; i++)
        if (cli_list_has(args->flags[i].option->spellings, flag) && index-- == 0)
            return args->flags[i].value;
    return NULL;
}

const char *cli_text(const cli_args *args, const char *flag)
{
    for (int i = args->n_flags - 1; i >= 0; i--)
        if (cli_list_has(args->flags[i].option->spellings, flag)) return args->flags[i].value;
    return NULL;
}

const char *cli_joined(const cli_args *args, const char *flag)
{
    cria_buffer all = {0};
    const char *text;
    for (int use = 0; (text = cli_text_at(args, flag, use)); use++)
        cria_buffer_printf(&all, "%s%s", use ? "," : "", text);
    return cli_has(args, flag) ? cli_keep(&all).data : NULL;
}

static const char *as_input(const char *path)
{
    return path && strcmp(path, "-") == 0 ? CRIA_STANDARD_INPUT : path;
}

const char *cli_input(const cli_args *args, const char *flag)
{
    return as_input(cli_text(args, flag));
}

const char *cli_input_at(const cli_args *args, const char *flag, int index)
{
    return as_input(cli_text_at(args, flag, index));
}

const char *cli_sole_input(const cli_args *args, const char *flag)
{
    if (cli_text_at(args, flag, 1))
        cli_usage_error("%s takes one file; join several with cat", flag);
    return cli_input(args, flag);
}

bool cli_has(const cli_args *args, const char *flag)
{
    return cli_text(args, flag) != NULL;
}

bool cli_switch(const cli_args *args, const char *on, const char *off, bool fallback)
{
    for (int i = args->n_flags - 1; i >= 0; i--) {
        if (cli_list_has(args->flags[i].option->spellings, on)) return true;
        if (cli_list_has(args->flags[i].option->spellings, off)) return false;
    }
    return fallback;
}

int64_t cli_parse_integer(const char *flag, const char *text, int64_t least, int64_t most)
{
    char *end;
    errno = 0;
    const int64_t value = strtoll(text, &end, 10);
    if (end == text || *end || errno || value < least || value > most)
        cli_usage_error("%s takes a whole number from %" PRId64 " to %" PRId64 ", not \"%s\"", flag,
                        least, most, text);
    return value;
}

double cli_parse_number(const char *flag, const char *text)
{
    char *end;
    const double value = strtod(text, &end);
    if (end == text || *end || !isfinite(value))
        cli_usage_error("%s takes a number, not \"%s\"", flag, text);
    return value;
}

double cli_parse_size(const char *flag, const char *text, double kilo)
{
    static const char units[] = "KMGT";
    char *end;
    double bytes = strtod(text, &end);
    const char *unit = *end ? strchr(units, toupper((unsigned char)*end)) : NULL;
    for (const char *at = units; unit && at <= unit; at++) bytes *= kilo;
    const bool ends = unit && (!end[1] || !strcasecmp(end + 1, "B") ||
                               (kilo == 1024 && !strcasecmp(end + 1, "iB")));
    if (!ends || !(bytes >= 1 && bytes < 0x1p62))
        cli_usage_error("%s takes a size with its unit, such as 12G or 800M, not \"%s\"", flag,
                        text);
    return bytes;
}

int64_t cli_integer(const cli_args *args, const char *flag, int64_t fallback, int64_t least,
                    int64_t most)
{
    const char *text = cli_text(args, flag);
    return text ? cli_parse_integer(flag, text, least, most) : fallback;
}
