/* Reading the table in options.inc, for the program and for the writer of its manual. */
#pragma once

#include <stdbool.h>
#include <string.h>

typedef struct cli_option {
    const char *spellings, *value, *commands, *help;
} cli_option;

typedef struct cli_word {
    const char *text;
    int size;
} cli_word;

/* Steps through a list separated by spaces, bars or brackets. Start with {list}. */
static inline bool cli_next_word(cli_word *word)
{
    word->text += word->size;
    word->text += strspn(word->text, " |[]");
    word->size = (int)strcspn(word->text, " |[]");
    return word->size > 0;
}

static inline bool cli_list_has(const char *list, const char *wanted)
{
    for (cli_word word = {list}; cli_next_word(&word);)
        if (strncmp(word.text, wanted, (size_t)word.size) == 0 && !wanted[word.size]) return true;
    return false;
}
