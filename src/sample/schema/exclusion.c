/* Proofs that what is written for one branch of a `oneOf` satisfies no other. */
#include "sample/schema/compiler.h"

enum { PROOF_DEPTH = 3 }; /* Of properties within properties. */
enum { FEW_BRANCHES = 8 };

/* Whether it is certain that nothing written for `written` satisfies `other`. */
static bool excludes(cria_compiler *c, cria_terms written, cria_terms other, int depth);

/* Some property that either side requires is never written, or tells the two apart. */
static bool objects_differ(cria_compiler *c, const cria_terms *written, const cria_terms *other,
                           int depth)
{
    for (int i = 0; i < written->count + other->count; i++) {
        const json_t *term =
            i < other->count ? other->schemas[i] : written->schemas[i - other->count];
        const json_t *required = json_object_get(term, "required");
        for (size_t k = 0; k < json_array_size(required) && cria_rules_spend(c->rules, 1); k++) {
            const json_t *key = json_array_get(required, k);
            const cria_text name = cria_json_text(key);
            if (!name.data) continue;
            if (!cria_schema_may_write(written, name) && !cria_schema_requires(c, written, key))
                return true;
            if (depth < PROOF_DEPTH && excludes(c, cria_schema_property(c, written, name),
                                                cria_schema_property(c, other, name), depth + 1))
                return true;
        }
    }
    return false;
}

static bool unsplit_excludes(cria_compiler *c, const cria_terms *written, const cria_terms *other,
                             int depth)
{
    const json_t *value;
    if (cria_schema_lists_values(written)) {
        for (size_t i = 0; (value = cria_schema_listed_value(written, i)); i++)
            if (cria_schema_may_fit(c, other, value, NULL)) return false;
        return true;
    }
    unsigned shared = cria_terms_written_types(written) & other->types;
    if (cria_schema_lists_values(other)) {
        for (size_t i = 0; (value = cria_schema_listed_value(other, i)); i++)
            if (cria_schema_may_fit(c, written, value, NULL)) return false;
        shared = 0;
    }
    return !shared || (shared == CRIA_TYPE_OBJECT && objects_differ(c, written, other, depth));
}

static bool excludes(cria_compiler *c, cria_terms written, cria_terms other, int depth)
{
    if (!cria_rules_spend(c->rules, 4)) return false;
    if (!(written.types & other.types)) return true;
    bool exclusive;
    const json_t *own = cria_terms_split(&written, &exclusive);
    if (!own && unsplit_excludes(c, &written, &other, depth)) return true;
    const json_t *branches = own ? own : cria_terms_split(&other, &exclusive);
    for (size_t i = 0; i < json_array_size(branches); i++) {
        cria_terms sides[] = {written, other};
        cria_terms_add(c, &sides[!own], json_array_get(branches, i));
        if (!excludes(c, sides[0], sides[1], depth)) return false;
    }
    return branches != NULL;
}

static cria_terms with_branch(cria_compiler *c, cria_terms terms, const json_t *branches, size_t i)
{
    cria_terms_add(c, &terms, json_array_get(branches, i));
    return terms;
}

/* The terms of the property `name`, if every value written has it. NULL names the value itself. */
static cria_terms tag_of(cria_compiler *c, cria_terms terms, const json_t *name)
{
    if (!name) return terms;
    bool exclusive;
    const bool splits = cria_terms_split(&terms, &exclusive);
    const unsigned types = splits ? terms.types : cria_terms_written_types(&terms);
    return types == CRIA_TYPE_OBJECT && cria_schema_requires(c, &terms, name)
               ? cria_schema_property(c, &terms, cria_json_text(name))
               : CRIA_NO_TERMS;
}

/* Whether a tag lists its values, and none of them is `taken`. Equal values have equal keys. */
static bool takes_new_values(cria_compiler *c, const cria_terms *tag, json_t *taken)
{
    const json_t *value;
    bool fresh = cria_schema_lists_values(tag);
    for (size_t i = 0; (value = cria_schema_listed_value(tag, i)) && cria_rules_spend(c->rules, 1);
         i++) {
        const double number[] = {json_number_value(value) + 0.0,
                                 json_is_number(value) ? -1 : (int)json_typeof(value)};
        const cria_text key = json_is_string(value)
                                  ? cria_json_text(value)
                                  : (cria_text){(const char *)number, sizeof number};
        fresh &= !json_object_getn(taken, key.data, key.size);
        cria_rules_check_memory(
            c->rules, json_object_setn_new_nocheck(taken, key.data, key.size, json_true()) == 0);
    }
    return fresh;
}

/* Lists, in order, the branches that a tag does not tell from the rest, and returns their number.
 */
static size_t list_untagged(cria_compiler *c, const cria_terms *terms, const json_t *branches,
                            const json_t *name, size_t *untagged)
{
    json_t *taken = json_object();
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(branches); i++) {
        const cria_terms tag = tag_of(c, with_branch(c, *terms, branches, i), name);
        if (!takes_new_values(c, &tag, taken)) untagged[count++] = i;
    }
    json_decref(taken);
    return count;
}

/* Tries the value itself, and what one of the branches requires. */
static const json_t *best_tag(cria_compiler *c, const cria_terms *terms, const json_t *branches,
                              size_t *scratch)
{
    const cria_terms sample = with_branch(c, *terms, branches, json_array_size(branches) / 2);
    size_t fewest = list_untagged(c, terms, branches, NULL, scratch);
    const json_t *best = NULL, *name;
    for (int i = 0; i < sample.count; i++) {
        const json_t *required = json_object_get(sample.schemas[i], "required");
        for (size_t k = 0; fewest > FEW_BRANCHES && (name = json_array_get(required, k)) &&
                           c->rules->status == CRIA_OK;
             k++) {
            const size_t count = list_untagged(c, terms, branches, name, scratch);
            if (count < fewest) best = name;
            fewest = CRIA_MIN(fewest, count);
        }
    }
    return best;
}

/* Branches with tags of their own need no comparing, so the usual `oneOf` takes linear time. */
bool cria_schema_branches_differ(cria_compiler *c, const cria_terms *terms, const json_t *branches)
{
    const size_t count = json_array_size(branches);
    size_t *untagged = cria_alloc(count, sizeof *untagged);
    if (!untagged) return cria_rules_check_memory(c->rules, false);
    const json_t *tag = best_tag(c, terms, branches, untagged);
    const size_t n_untagged = list_untagged(c, terms, branches, tag, untagged);
    bool differ = true;
    for (size_t own = 0, passed = 0; differ && own < count; own++) {
        const cria_terms written = with_branch(c, *terms, branches, own);
        const bool tagged = passed == n_untagged || untagged[passed] != own;
        passed += !tagged;
        for (size_t k = 0; differ && k < (tagged ? n_untagged : count); k++) {
            const size_t other = tagged ? untagged[k] : k;
            differ = other == own ||
                     excludes(c, written, with_branch(c, CRIA_NO_TERMS, branches, other), 0);
        }
    }
    cria_free(untagged);
    return differ;
}
