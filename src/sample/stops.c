/* One Knuth-Morris-Pratt matcher per string. */
#include "sample/stops.h"

#include "base/memory.h"

typedef struct cria_stop {
    char *text;
    size_t size;
    uint32_t *fallback;  /* [size]: the longest proper prefix of text[0..i] that also ends it. */
    uint32_t matched[2]; /* Bytes of the string that the text, and the tokens, now end in. */
    bool watched;
} cria_stop;

static uint32_t advance(const cria_stop *stop, uint32_t matched, char byte)
{
    while (matched && stop->text[matched] != byte) matched = stop->fallback[matched - 1];
    return matched + (stop->text[matched] == byte);
}

cria_status cria_stops_add(cria_stops *stops, cria_text string, cria_error *err)
{
    if (!string.size) return CRIA_OK;
    if (!cria_grow(&stops->strings, &stops->capacity, stops->count + 1, sizeof *stops->strings))
        return cria_fail_memory(err);
    cria_stop *stop = &stops->strings[stops->count++];
    stop->text = cria_strndup(string.data, string.size);
    stop->fallback = cria_alloc(string.size, sizeof *stop->fallback);
    if (!stop->text || !stop->fallback) return cria_fail_memory(err);
    stop->size = string.size;
    for (size_t i = 1; i < stop->size; i++)
        stop->fallback[i] = advance(stop, stop->fallback[i - 1], stop->text[i]);
    return CRIA_OK;
}

cria_status cria_stops_copy(cria_stops *stops, const cria_stops *from, cria_error *err)
{
    for (size_t i = 0; i < from->count; i++) {
        const cria_stop *stop = &from->strings[i];
        CRIA_TRY(cria_stops_add(stops, (cria_text){stop->text, stop->size}, err));
    }
    return CRIA_OK;
}

void cria_stops_free(cria_stops *stops)
{
    for (size_t i = 0; i < stops->count; i++) {
        cria_free(stops->strings[i].text);
        cria_free(stops->strings[i].fallback);
    }
    cria_free(stops->strings);
    cria_buffer_free(&stops->held);
    *stops = (cria_stops){0};
}

/* A token that ends the reply does so by itself. */
void cria_stops_find_markers(cria_stops *stops, const cria_tokenizer *tokenizer)
{
    for (cria_stop *stop = stops->strings; stop && stop < stops->strings + stops->count; stop++) {
        const cria_text text = {stop->text, stop->size};
        stop->watched = cria_names_marker(tokenizer, text) &&
                        !cria_tokenizer_is_stop(tokenizer, cria_tokenizer_find(tokenizer, text));
    }
}

/* Takes a byte of the text or of the tokens. Returns how many of the last bytes may begin a string,
 * and keeps in *found the longest that ends here and has more than `least` bytes. */
static size_t match(cria_stops *stops, bool tokens, char byte, size_t least, cria_text *found)
{
    size_t open = 0;
    for (size_t i = 0; i < stops->count; i++) {
        cria_stop *stop = &stops->strings[i];
        if (tokens && !stop->watched) continue;
        uint32_t matched = advance(stop, stop->matched[tokens], byte);
        if (matched == stop->size) {
            if (stop->size > CRIA_MAX(least, found->size))
                *found = (cria_text){stop->text, stop->size};
            matched = stop->fallback[matched - 1];
        }
        stop->matched[tokens] = matched;
        open = CRIA_MAX(open, matched);
    }
    return found->data ? found->size : open;
}

/* Mere spelling is left to the search of the text, which spares reasoning and calls. */
size_t cria_stops_watch(cria_stops *stops, cria_text piece, bool is_marker, cria_text *found)
{
    const size_t before = stops->withheld;
    *found = (cria_text){0};
    for (size_t i = 0; i < piece.size; i++) {
        stops->unmarked = is_marker ? 0 : stops->unmarked + 1;
        stops->withheld = found->data ? stops->withheld + 1
                                      : match(stops, true, piece.data[i], stops->unmarked, found);
    }
    return before + piece.size - stops->withheld;
}

/* Gives out all but the last `keep` bytes of the held text. */
static cria_text release(cria_stops *stops, size_t keep)
{
    if (stops->held.failed || stops->held.size - stops->released == keep) return cria_text_of("");
    const size_t start = stops->released;
    stops->released = stops->held.size - keep;
    return (cria_text){stops->held.data + start, stops->released - start};
}

cria_text cria_stops_feed(cria_stops *stops, cria_text text)
{
    if (stops->found.data || !text.size) return cria_text_of("");
    cria_buffer_remove_front(&stops->held, stops->released);
    stops->released = 0;
    size_t taken = 0, open = 0;
    while (taken < text.size && !stops->found.data)
        open = match(stops, false, text.data[taken++], 0, &stops->found);
    cria_buffer_add(&stops->held, text.data, taken);
    return release(stops, open);
}

cria_text cria_stops_flush(cria_stops *stops)
{
    if (stops->found.data) return cria_text_of("");
    for (size_t i = 0; i < stops->count; i++) stops->strings[i].matched[false] = 0;
    return release(stops, 0);
}
