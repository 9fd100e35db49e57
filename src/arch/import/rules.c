/* Matches the checkpoint's tensor names against rules. */
#include "arch/import/importer.h"

#include <ctype.h>
#include <string.h>

int cria_importer_block_of(const cria_importer *importer, const char *name, const char **rest)
{
    *rest = name;
    int number = cria_layer_after(name, "layers.", rest);
    if (number >= 0) return number;
    number = cria_layer_after(name, "mtp.layers.", rest);
    if (number < 0) number = cria_layer_after(name, "mtp.", rest);
    return number < 0 ? -1 : importer->trunk + number;
}

typedef struct match {
    const char *number, *after_number; /* What `*` stood for, if the rule has one. */
    const char *suffix;                /* What follows the rule's source. */
} match;

static bool matches(const cria_rule *rule, const char *name, match *out)
{
    *out = (match){0};
    for (const char *pattern = rule->source; *pattern; pattern++) {
        if (*pattern == '*' && isdigit((uint8_t)*name)) {
            out->number = name;
            while (isdigit((uint8_t)*name)) name++;
            out->after_number = name;
        } else if (*pattern != *name++) {
            return false;
        }
    }
    out->suffix = name;
    if (*name == '\0') return true;
    if (!rule->target) return *name == '.';
    return strcmp(name, ".weight") == 0 || strcmp(name, ".bias") == 0;
}

/* Takes the tensors that are named as `first` is, but for their number. One that lies beyond a gap
 * in the numbers stays unused, and is reported as such. */
static cria_view *gather(cria_importer *importer, const char *first, const match *found)
{
    const int before = (int)(found->number - first);
    size_t count = 1;
    while (cria_import_has(importer, "%.*s%zu%s", before, first, count, found->after_number))
        count++;
    cria_view **parts = cria_import_alloc(importer, count, sizeof(cria_view *));
    if (!parts) return NULL;
    for (size_t i = 0; i < count; i++) {
        cria_view *part =
            cria_import_take(importer, "%.*s%zu%s", before, first, i, found->after_number);
        if (part) {
            int64_t shape[CRIA_VIEW_AXES + 1] = {1};
            memcpy(shape + 1, part->shape, sizeof part->shape);
            part = cria_view_reshape_to(part, part->rank + 1, shape);
        }
        parts[i] = part;
    }
    return cria_view_join(parts, count, 0);
}

static void apply(cria_importer *importer, const cria_rule *rule, cria_import_source *source,
                  const match *found, int block)
{
    if (!rule->target) {
        source->used = true;
        return;
    }
    if (found->number && *found->number != '0') return; /* Number 0 gathers the others. */
    source->used = true;
    if (block < 0 && strncmp(rule->target, "nextn.", 6) == 0) block = importer->trunk;

    cria_view *view = found->number ? gather(importer, source->name, found) : source->weight->view;
    if (view && !view->problem && rule->transform) view = rule->transform(importer, view);
    if (block < 0)
        cria_import_add(importer, view, rule->flags, "%s%s", rule->target, found->suffix);
    else
        cria_import_add(importer, view, rule->flags, "blk.%d.%s%s", block, rule->target,
                        found->suffix);
}

static bool apply_table(cria_importer *importer, const cria_rule *table, cria_import_source *source,
                        const char *name, int block)
{
    bool any = false;
    for (const cria_rule *rule = table; rule && rule->source; rule++) {
        match found;
        if (!matches(rule, name, &found)) continue;
        apply(importer, rule, source, &found, block);
        any = true;
    }
    return any;
}

/* FP8 checkpoints may say how to round activations, which we do not round that way. */
static bool scales_activations(const char *name)
{
    const char *last = strrchr(name, '.');
    return last && (strcmp(last, ".input_scale") == 0 || strcmp(last, ".activation_scale") == 0);
}

void cria_importer_apply_rules(cria_importer *importer)
{
    const cria_import *family = importer->architecture->import;
    for (size_t i = 0; i < importer->n_sources && importer->status == CRIA_OK; i++) {
        cria_import_source *source = &importer->sources[i];
        const char *name;
        const int block = cria_importer_block_of(importer, source->name, &name);
        const cria_rule *own = block < 0 ? family->globals : family->layers;
        const cria_rule *common = block < 0 ? cria_common_globals : cria_common_layers;
        if (scales_activations(name)) source->used = true;
        else if (!apply_table(importer, own, source, name, block))
            apply_table(importer, common, source, name, block);
    }
}
