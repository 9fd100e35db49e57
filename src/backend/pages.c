#include "backend/pages.h"

const cria_type_info *cria_rows_type(const cria_backend_options *options,
                                     const cria_state_info *info)
{
    if (info->format == CRIA_ROWS_KEY) return options->key_type;
    if (info->format == CRIA_ROWS_VALUE) return options->value_type;
    const bool wide = info->format == CRIA_ROWS_F32 || options->key_type->type == CRIA_F32;
    return cria_type_find(wide ? CRIA_F32 : CRIA_F16);
}

int cria_table_find(const cria_geometry *geometry, int horizon)
{
    int table = 0;
    while (table < geometry->n_tables && geometry->horizon[table] != horizon) table++;
    return table;
}

cria_status cria_table_add(cria_geometry *geometry, int horizon, int *table, cria_error *err)
{
    *table = cria_table_find(geometry, horizon);
    if (*table == CRIA_PAGE_TABLES)
        return cria_fail(err, CRIA_BAD_MODEL,
                         "the model has more than %d window sizes; please report this",
                         CRIA_PAGE_TABLES);
    if (*table == geometry->n_tables) geometry->horizon[geometry->n_tables++] = horizon;
    return CRIA_OK;
}

uint64_t cria_footprint(const cria_geometry *geometry, int max_tokens, int length)
{
    uint64_t size = geometry->block_size[CRIA_BLOCK_FIXED];
    for (int t = 0; t < geometry->n_tables; t++) {
        int pages = CRIA_CEIL_DIV(length, CRIA_PAGE_TOKENS);
        /* A window and the batch after it may straddle one page more than they would fill. */
        const int reach = CRIA_CEIL_DIV(geometry->horizon[t] + max_tokens, CRIA_PAGE_TOKENS) + 1;
        if (geometry->horizon[t]) pages = CRIA_MIN(pages, reach);
        size += (uint64_t)pages * geometry->block_size[t];
    }
    return size;
}

int cria_longest(const cria_geometry *geometry, int max_tokens, int max_context, uint64_t room)
{
    int fits = 0, most = max_context;
    while (fits < most) {
        const int middle = most - (most - fits) / 2;
        if (cria_footprint(geometry, max_tokens, middle) <= room) fits = middle;
        else most = middle - 1;
    }
    return fits;
}

cria_status cria_rows_assign_table(cria_geometry *geometry, const cria_backend_options *options,
                                   const cria_state_info *info, const cria_type_info **out,
                                   int *table, cria_error *err)
{
    const cria_type_info *type = *out = cria_rows_type(options, info);
    const char *flag = info->format == CRIA_ROWS_VALUE ? "-ctv" : "-ctk";
    if (!type->encode || type->block > 32)
        return cria_fail(err, CRIA_BAD_INPUT,
                         "%s is not a cache type; %s takes f32, f16, bf16, q8_0, q5_0, q5_1, q4_0, "
                         "q4_1 or iq4_nl",
                         type->name, flag);
    if (info->width % type->block != 0)
        return cria_fail(
            err, CRIA_BAD_INPUT,
            "this model's heads have %d values, which do not fill %s's blocks of %d; use %s f16",
            info->width, type->name, type->block, flag);
    return cria_table_add(geometry, info->horizon, table, err);
}
