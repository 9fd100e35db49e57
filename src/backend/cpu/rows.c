/* Writes and reads the rows of paged state, in each of their orders. */
#include <string.h>

#include "backend/cpu/state.h"

enum { TILE = CRIA_MAX_TILE, ROWS_AHEAD = 4 };

static size_t width_of(cria_rows rows)
{
    return (size_t)rows.cpu->plan->states[rows.state].width;
}

void *cria_rows_at(cria_rows rows, int row, size_t column)
{
    const cria_cpu_place *place = &rows.cpu->places[rows.state];
    const int per_page = CRIA_PAGE_TOKENS / rows.cpu->plan->states[rows.state].stride;
    const size_t line = (size_t)(row % per_page), width = width_of(rows);
    size_t index = line * width + column;
    if (place->order == CRIA_KEY_TILES) index = (line / TILE * width + column) * TILE + line % TILE;
    if (place->order == CRIA_VALUE_TILES)
        index = (column / TILE * CRIA_PAGE_TOKENS + line) * TILE + column % TILE;
    const cria_block page = rows.span->pages[place->kind][row / per_page];
    return cria_state_part(rows.cpu, rows.state, page, rows.part) +
           cria_type_size(place->type, index);
}

void cria_rows_write(cria_rows rows, int row, const float *x, void *scratch)
{
    const cria_cpu_place *place = &rows.cpu->places[rows.state];
    const size_t width = width_of(rows), size = (size_t)place->type->bytes;
    uint8_t *to = cria_rows_at(rows, row, 0);
    const uint8_t *from = scratch;
    rows.cpu->k.encode(place->type, x, place->order == CRIA_WHOLE_ROWS ? to : scratch, width);
    if (place->order == CRIA_VALUE_TILES)
        for (size_t i = 0; i < width; i += TILE)
            memcpy(to + i * CRIA_PAGE_TOKENS * size, from + i * size, TILE * size);
    if (place->order == CRIA_KEY_TILES && size == 2)
        for (size_t i = 0; i < width; i++) memcpy(to + i * TILE * 2, from + i * 2, 2);
    if (place->order == CRIA_KEY_TILES && size == 4)
        for (size_t i = 0; i < width; i++) memcpy(to + i * TILE * 4, from + i * 4, 4);
}

void cria_rows_stage(cria_rows rows, int first, const int32_t *list, int begin, int end,
                     float *staged)
{
    const cria_cpu_place *place = &rows.cpu->places[rows.state];
    const size_t width = width_of(rows), stride = cria_staged_stride((int)width);
    const size_t size = cria_type_size(place->type, width);
    if (place->order != CRIA_WHOLE_ROWS) return;
    for (int i = begin; i < end; i++) {
        if (list && i + ROWS_AHEAD < end) {
            const uint8_t *coming = cria_rows_at(rows, list[i + ROWS_AHEAD], 0);
            for (size_t at = 0; at < size; at += 64) __builtin_prefetch(coming + at);
        }
        rows.cpu->k.decode(place->type, cria_rows_at(rows, list ? list[i] : first + i, 0),
                           staged + i * stride, width);
    }
}

cria_floats cria_rows_keys(cria_rows rows, int first, int line, const float *staged, float *scratch)
{
    const cria_cpu_place *place = &rows.cpu->places[rows.state];
    if (place->order != CRIA_WHOLE_ROWS)
        return (cria_floats){cria_rows_at(rows, first + line, 0), place->type->type, TILE};
    const int width = (int)width_of(rows);
    const size_t stride = cria_staged_stride(width);
    rows.cpu->k.transpose(scratch, staged + line * stride, stride, CRIA_ROUND_UP(width, 16));
    return (cria_floats){scratch, CRIA_F32, TILE};
}

cria_floats cria_rows_values(cria_rows rows, int first, int line, int column, const float *staged)
{
    const cria_cpu_place *place = &rows.cpu->places[rows.state];
    if (place->order != CRIA_WHOLE_ROWS)
        return (cria_floats){cria_rows_at(rows, first + line, (size_t)column), place->type->type,
                             TILE};
    const size_t stride = cria_staged_stride((int)width_of(rows));
    return (cria_floats){staged + line * stride + column, CRIA_F32, stride};
}
