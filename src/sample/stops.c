/* One Knuth-Morris-Pratt matcher per string. */
#include "sample/stops.h"

#include <string.h>

#include "base/memory.h"

typedef struct cria_stop {
    char *text;
    size_t size;
    uint32_t *fallback; /* [size]: the longest proper prefix of text[0..i] that also ends it. */
    uint32_t matched;   /* Bytes of the string that the input now ends in. */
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
    stop->text = cria_alloc(string.size + 1, 1);
    stop->fallback = cria_alloc(string.size, sizeof *stop->fallback);
    if (!stop->text || !stop->fallback) return cria_fail_memory(err);
    memcpy(stop->text, string.data, string.size);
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
    cria_buffer *held = &stops->held;
    if (stops->released) {
        memmove(held->data, held->data + stops->released, held->size - stops->released);
        cria_buffer_truncate(held, held->size - stops->released);
        stops->released = 0;
    }
    size_t taken = 0, longest = 0;
    for (; taken < text.size && !stops->found.data; taken++) {
        longest = 0;
        for (size_t i = 0; i < stops->count; i++) {
            cria_stop *stop = &stops->strings[i];
            stop->matched = advance(stop, stop->matched, text.data[taken]);
            longest = CRIA_MAX(longest, stop->matched);
            if (stop->matched == stop->size && stop->size > stops->found.size)
                stops->found = (cria_text){stop->text, stop->size};
        }
    }
    cria_buffer_add(held, text.data, taken);
    return release(stops, stops->found.data ? stops->found.size : longest);
}

cria_text cria_stops_flush(cria_stops *stops)
{
    if (stops->found.data) return cria_text_of("");
    for (size_t i = 0; i < stops->count; i++) stops->strings[i].matched = 0;
    return release(stops, 0);
}
