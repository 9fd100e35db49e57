/* Run by the build: writes the man page and the shells' completions from the tables of commands and
 * options, so that none can fall behind the program.
 *
 * usage: manual MAN BASH ZSH FISH */
#include <ctype.h>
#include <stdio.h>

#include "cli/flags/table.h"

typedef struct command {
    const char *name, *operands;
    int least, most;
    const char *summary;
} command;

static const command commands[] = {
#define CLI_COMMAND(name, ...) {#name, __VA_ARGS__},
#include "cli/flags/commands.inc"
    {0},
};

static const cli_option options[] = {
#include "cli/flags/options.inc"
    {0},
};

/* ---- Reading the tables ---- */

/* The next option after `o`, or the first after NULL, that the command's help shows. */
static const cli_option *next_option(const command *c, const cli_option *o)
{
    for (o = o ? o + 1 : options; o->spellings; o++)
        if (o->help && cli_list_has(o->commands, c->name)) return o;
    return NULL;
}

typedef enum value_kind { NO_VALUE, ANY_TEXT, A_FILE, A_FOLDER, A_CHOICE } value_kind;

static value_kind kind_of(const cli_option *o)
{
    if (!o->value || o->value[0] == '[') return NO_VALUE;
    if (cli_list_has("FILE PATH", o->value)) return A_FILE;
    if (cli_list_has("FOLDER", o->value)) return A_FOLDER;
    return strchr(o->value, '|') ? A_CHOICE : ANY_TEXT;
}

/* Leaves out placeholders, which are in capitals. */
static void put_words(FILE *to, const char *list, const char *separator)
{
    bool first = true;
    for (cli_word w = {list}; cli_next_word(&w);) {
        if (isupper((unsigned char)*w.text)) continue;
        fprintf(to, "%s%.*s", first ? "" : separator, w.size, w.text);
        first = false;
    }
}

/* Inside single quotes, in any of the shells. A backslash goes before each of `special`. */
static void put_quoted(FILE *to, const char *text, const char *special)
{
    for (; *text; text++) {
        if (strchr(special, *text)) fputc('\\', to);
        if (*text == '\'') fputs("'\\'", to);
        fputc(*text, to);
    }
}

/* ---- The man page ---- */

static void put_roff(FILE *to, const char *text, size_t size)
{
    fputs("\\&", to);
    for (size_t i = 0; i < size; i++) {
        if (text[i] == '\\') fputs("\\e", to);
        else if (text[i] == '-') fputs("\\-", to);
        else if (text[i] == '~') fputs("\\(ti", to);
        else if (text[i] != '`') fputc(text[i], to);
    }
}

static void put_roff_line(FILE *to, const char *font, const char *text)
{
    fputs(font, to);
    put_roff(to, text, strlen(text));
    fputs("\\fR\n", to);
}

static void write_man(FILE *to)
{
    fputs(
        ".TH CRIA 1 \"\" \"cria " CRIA_VERSION_STRING "\"\n"
        ".SH NAME\ncria \\- run language models from GGUF files\n"
        ".SH SYNOPSIS\n.B cria\n.I COMMAND\n[options]\n"
        ".SH DESCRIPTION\n"
        "Results go to standard output; progress and logs go to standard error.\n"
        "Flags are spelled as llama.cpp spells them, and its tuning flags that mean nothing here\n"
        "are ignored with a notice.\n"
        ".SH COMMANDS\n",
        to);
    for (const command *c = commands; c->name; c++) {
        fprintf(to, ".SS cria %s %s\n", c->name, c->operands);
        put_roff_line(to, "", c->summary);
        for (const cli_option *o = NULL; (o = next_option(c, o));) {
            fputs(".TP\n", to);
            for (cli_word w = {o->spellings}; cli_next_word(&w);) {
                fputs(w.text == o->spellings ? "\\fB" : "\\fR, \\fB", to);
                put_roff(to, w.text, (size_t)w.size);
            }
            put_roff_line(to, o->value ? " \\fI" : "", o->value ? o->value : "");
            put_roff_line(to, "", o->help);
        }
    }
    fputs(".SH EXIT STATUS\n0 for success, 1 for a failure, 2 for bad usage.\n", to);
}

/* ---- The shells ---- */

static void write_bash_command(FILE *to, const command *c)
{
    fprintf(to, "    %s)\n        case $3 in\n", c->name);
    for (const cli_option *o = NULL; (o = next_option(c, o));) {
        const value_kind kind = kind_of(o);
        if (kind == NO_VALUE) continue;
        fputs("        ", to);
        put_words(to, o->spellings, "|");
        fputs(kind == A_FILE     ? ") compopt -o default"
              : kind == A_FOLDER ? ") compopt -o dirnames"
                                 : ") words='",
              to);
        if (kind == A_CHOICE) put_words(to, o->value, " ");
        fputs(kind == A_FILE || kind == A_FOLDER ? " ;;\n" : "' ;;\n", to);
    }
    fprintf(to, "        *) %swords='--help",
            c->most ? "[[ $2 != -* ]] && compopt -o default || " : "");
    for (const cli_option *o = NULL; (o = next_option(c, o));) fprintf(to, " %s", o->spellings);
    fputs("' ;;\n        esac ;;\n", to);
}

static void write_bash(FILE *to)
{
    fputs("_cria() {\n    local words= command=${COMP_WORDS[1]}\n"
          "    ((COMP_CWORD == 1)) && command=help\n    case $command in\n    help) words='",
          to);
    for (const command *c = commands; c->name; c++) fprintf(to, "%s ", c->name);
    fputs("' ;;\n", to);
    for (const command *c = commands; c->name; c++) write_bash_command(to, c);
    fputs(
        "    esac\n    COMPREPLY=($(compgen -W \"$words\" -- \"$2\"))\n}\ncomplete -F _cria cria\n",
        to);
}

static void write_zsh_option(FILE *to, const cli_option *o)
{
    static const char *const actions[] = {"", ":value: ", ":file:_files", ":folder:_files -/",
                                          ":choice:("};
    for (cli_word w = {o->spellings}; cli_next_word(&w);) {
        fprintf(to, " \\\n    '*%.*s[", w.size, w.text);
        put_quoted(to, o->help, "\\[]:");
        fprintf(to, "]%s", actions[kind_of(o)]);
        if (kind_of(o) == A_CHOICE) put_words(to, o->value, " ");
        fputs(kind_of(o) == A_CHOICE ? ")'" : "'", to);
    }
}

static void write_zsh(FILE *to)
{
    fputs("#compdef cria\nif ((CURRENT == 2)); then\n    local -a listed=(\n", to);
    for (const command *c = commands; c->name; c++) {
        fprintf(to, "        '%s:", c->name);
        put_quoted(to, c->summary, "\\");
        fputs("'\n", to);
    }
    fputs("    )\n    _describe command listed\n    return\nfi\n"
          "shift words\n((CURRENT--))\ncase $words[1] in\n",
          to);
    for (const command *c = commands; c->name; c++) {
        fprintf(to, "%s) _arguments%s", c->name, c->most ? " '*:file:_files'" : "");
        for (const cli_option *o = NULL; (o = next_option(c, o));) write_zsh_option(to, o);
        fputs(" ;;\n", to);
    }
    fputs("esac\n", to);
}

static void write_fish_option(FILE *to, const command *c, const cli_option *o)
{
    static const char *const values[] = {"", " -x", " -rF", " -xa '(__fish_complete_directories)'",
                                         " -xa '"};
    fprintf(to, "complete -c cria -n '__fish_seen_subcommand_from %s'", c->name);
    for (cli_word w = {o->spellings}; cli_next_word(&w);) {
        const int dashes = w.text[1] == '-' ? 2 : 1;
        fprintf(to, " -%c %.*s", dashes == 2 ? 'l' : 'o', w.size - dashes, w.text + dashes);
    }
    fputs(values[kind_of(o)], to);
    if (kind_of(o) == A_CHOICE) put_words(to, o->value, " ");
    fputs(kind_of(o) == A_CHOICE ? "' -d '" : " -d '", to);
    put_quoted(to, o->help, "\\");
    fputs("'\n", to);
}

static void write_fish(FILE *to)
{
    for (const command *c = commands; c->name; c++) {
        fprintf(to, "complete -c cria -n __fish_use_subcommand -fa %s -d '", c->name);
        put_quoted(to, c->summary, "\\");
        fputs("'\n", to);
        for (const cli_option *o = NULL; (o = next_option(c, o));) write_fish_option(to, c, o);
    }
}

int main(int argc, char **argv)
{
    static void (*const writers[])(FILE *) = {write_man, write_bash, write_zsh, write_fish};
    if (argc != 1 + sizeof writers / sizeof *writers) {
        fputs("usage: manual MAN BASH ZSH FISH\n", stderr);
        return 2;
    }
    for (int i = 1; i < argc; i++) {
        FILE *to = fopen(argv[i], "w");
        if (to) writers[i - 1](to);
        if (!to || (ferror(to) | fclose(to))) {
            perror(argv[i]);
            return 1;
        }
    }
    return 0;
}
