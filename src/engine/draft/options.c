/* Which drafters an engine uses. */
#include <limits.h>
#include <string.h>

#include "engine/engine.h"
#include "engine/fields.h"

/* llama.cpp has several kinds of lookup, such as ngram-mod. Here they all mean the one. */
static cria_status read_types(cria_drafter *drafter, const char *list, cria_error *err)
{
    for (;; list++) {
        const cria_text name = {list, strcspn(list, ",")};
        if (cria_text_is(name, "ngram") || strncmp(list, "ngram-", strlen("ngram-")) == 0)
            drafter->looks_up = true;
        else if (!cria_text_is(name, "none"))
            return cria_fail(err, CRIA_BAD_INPUT,
                             "there is no speculation of type \"%.*s\"; use none or ngram",
                             (int)CRIA_MIN(name.size, 64), name.data);
        list += name.size;
        if (!*list) return CRIA_OK;
    }
}

cria_status cria_drafter_configure(cria_engine *engine, const json_t *options, cria_error *err)
{
    cria_drafter *drafter = &engine->drafter;
    const char *types = "ngram";
    drafter->most = CRIA_MAX_DRAFT;
    CRIA_TRY(cria_field_string(options, "spec_type", &types, err));
    CRIA_TRY(cria_field_int(options, "draft_max", 0, INT_MAX, &drafter->most, err));
    CRIA_TRY(cria_field_int(options, "draft_min", 0, INT_MAX, &drafter->least, err));
    CRIA_TRY(cria_field_number(options, "draft_p_min", 0, 1, &drafter->least_chance, err));
    drafter->most = CRIA_MIN(drafter->most, CRIA_MAX_DRAFT);
    return read_types(drafter, types, err);
}
