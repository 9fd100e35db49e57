/* A number of bytes, for people. */
#pragma once

typedef struct cria_size_text {
    char text[24];
} cria_size_text;

cria_size_text cria_format_size(double bytes); /* As in "1.5 GiB". */
