#include "backend/pages.h"

static const cria_type_info *row_type(const cria_backend_options *options, cria_row_format format)
{
    if (format == CRIA_ROWS_KEY) return options->key_type;
    if (format == CRIA_ROWS_VALUE) return options->value_type;
    const bool wide = format == CRIA_ROWS_F32 || options->key_type->type == CRIA_F32;
    return cria_type_find(wide ? CRIA_F32 : CRIA_F16);
}

cria_status cria_rows_assign_table(cria_backend *backend, const cria_backend_options *options,
                                   const cria_state_info *info, const cria_type_info **out,
                                   int *table, cria_error *err)
{
    const cria_type_info *type = *out = row_type(options, info->format);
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

    *table = 0;
    while (*table < backend->geometry.n_tables &&
           backend->geometry.horizon[*table] != info->horizon)
        ++*table;
    if (*table == CRIA_PAGE_TABLES)
        return cria_fail(err, CRIA_BAD_MODEL,
                         "the model has more than %d window sizes; please report this",
                         CRIA_PAGE_TABLES);
    if (*table == backend->geometry.n_tables)
        backend->geometry.horizon[backend->geometry.n_tables++] = info->horizon;
    return CRIA_OK;
}
