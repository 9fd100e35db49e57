#include "cli/flags/escapes.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

void cli_unescape(cria_buffer *text)
{
    static const char letters[] = "nrt'\"\\", meanings[] = "\n\r\t'\"\\";
    size_t size = 0;
    for (size_t i = 0; i < text->size; i++) {
        const char *at = text->data + i; /* The closing NUL ends every look ahead. */
        const char *letter = at[0] == '\\' && at[1] ? strchr(letters, at[1]) : NULL;
        char byte = *at;
        if (letter) {
            byte = meanings[letter - letters];
            i++;
        } else if (at[0] == '\\' && at[1] == 'x' && isxdigit((uint8_t)at[2]) &&
                   isxdigit((uint8_t)at[3])) {
            byte = (char)strtol((char[]){at[2], at[3], '\0'}, NULL, 16);
            i += 3;
        }
        text->data[size++] = byte;
    }
    cria_buffer_truncate(text, size);
}

cria_text cli_typed_text(const cli_args *args, const char *text)
{
    cria_buffer typed = {0};
    cria_buffer_add_string(&typed, text);
    if (cli_switch(args, "-e", "--no-escape", cli_has(args, "-no-cnv"))) cli_unescape(&typed);
    return cli_keep(&typed);
}
