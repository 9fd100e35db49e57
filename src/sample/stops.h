/* Finds stop strings in text that arrives in pieces. The one that ends first wins, and the longer
 * of two that end together, so the result does not depend on where the text was split. */
#pragma once

#include "token/tokenizer.h"

/* Starts as {0}. */
typedef struct cria_stops {
    struct cria_stop *strings;
    size_t count, capacity;
    cria_buffer held; /* Text that may yet turn out to begin a stop string. */
    size_t released;  /* Bytes at its start that the last call gave out. */
    cria_text found;  /* The stop string, once one came; `data` is NULL until then. */
    size_t withheld;  /* Bytes of the latest tokens that may begin a string that is watched for. */
    size_t unmarked;  /* Bytes of tokens since the last marker. */
} cria_stops;

/* Copies a stop string. An empty one is ignored. */
cria_status cria_stops_add(cria_stops *stops, cria_text string, cria_error *err);
/* Adds all the strings of `from`. */
cria_status cria_stops_copy(cria_stops *stops, const cria_stops *from, cria_error *err);
void cria_stops_free(cria_stops *stops);

/* A marker never becomes text, so the strings that name one are also watched for in the tokens.
 * Call this before the first token. */
void cria_stops_find_markers(cria_stops *stops, const cria_tokenizer *tokenizer);

/* Takes a token's bytes. Returns how many more bytes of the tokens so far are now known to come
 * before any such string; `withheld` counts the rest. *found is the string, if one came. */
size_t cria_stops_watch(cria_stops *stops, cria_text piece, bool is_marker, cria_text *found);

/* Takes more text, and returns what is now known to come before any stop string, valid until the
 * next call. Whole characters in give whole characters out. Check `held.failed` afterwards. */
cria_text cria_stops_feed(cria_stops *stops, cria_text text);

/* Returns the held text, as when nothing more will come. */
cria_text cria_stops_flush(cria_stops *stops);
