/* Dicts. A large one finds its strings by hash. */
#include <xxhash.h>

#include "chat/jinja/value.h"

enum { MOST_WITHOUT_INDEX = 32 };

/* Open addressing, at most half full. A slot holds an entry's position plus one. */
typedef struct jinja_index {
    size_t size;
    uint32_t slots[];
} jinja_index;

/* The slot that has the key, or else the one that would take it. */
static uint32_t *slot_of(jinja_run *run, const jinja_dict *dict, jinja_value key)
{
    cria_jinja_spend(run, key.text.size / 64);
    for (size_t at = XXH3_64bits(key.text.data, key.text.size);; at++) {
        uint32_t *slot = &dict->index->slots[at % dict->index->size];
        cria_jinja_spend(run, 1);
        if (!*slot || cria_jinja_equal(run, dict->entries[*slot - 1].key, key)) return slot;
    }
}

jinja_value *cria_jinja_lookup(jinja_run *run, const jinja_dict *dict, jinja_value key)
{
    if (dict->index && key.kind == JINJA_STRING) {
        const uint32_t found = *slot_of(run, dict, key);
        return found ? &dict->entries[found - 1].value : NULL;
    }
    cria_jinja_spend(run, dict->count / 8);
    for (size_t i = 0; i < dict->count; i++)
        if (cria_jinja_equal(run, dict->entries[i].key, key)) return &dict->entries[i].value;
    return NULL;
}

jinja_value cria_jinja_get(jinja_run *run, const jinja_dict *dict, jinja_value key)
{
    const jinja_value *value = cria_jinja_lookup(run, dict, key);
    return value ? *value : jinja_absent;
}

void cria_jinja_insert(jinja_run *run, jinja_dict *dict, jinja_value key, jinja_value value)
{
    dict->entries =
        cria_jinja_grow(run, dict->entries, dict->count, &dict->capacity, sizeof(jinja_entry));
    size_t next = dict->count++;
    dict->entries[next] = (jinja_entry){key, value};
    if (dict->count <= MOST_WITHOUT_INDEX) return;
    if (!dict->index || dict->index->size < 2 * dict->capacity) {
        const size_t size = 2 * dict->capacity;
        dict->index = cria_jinja_alloc(run, 1, sizeof(jinja_index) + size * sizeof(uint32_t));
        dict->index->size = size;
        next = 0;
    }
    for (; next < dict->count; next++)
        if (dict->entries[next].key.kind == JINJA_STRING)
            *slot_of(run, dict, dict->entries[next].key) = (uint32_t)next + 1;
}

jinja_value cria_jinja_as_key(jinja_run *run, jinja_value value)
{
    if (value.kind == JINJA_LIST || value.kind == JINJA_DICT)
        cria_jinja_mismatch(run, "a key must be hashable", value);
    return value;
}

void cria_jinja_store(jinja_run *run, jinja_dict *dict, jinja_value key, jinja_value value)
{
    jinja_value *slot = cria_jinja_lookup(run, dict, cria_jinja_as_key(run, key));
    if (slot) *slot = value;
    else cria_jinja_insert(run, dict, key, value);
}

jinja_value cria_jinja_entries(jinja_run *run, const jinja_dict *dict, jinja_kind kind)
{
    const jinja_value pairs = cria_jinja_new(run, kind);
    for (size_t i = 0; i < dict->count; i++)
        cria_jinja_push(run, pairs.list,
                        cria_jinja_pair(run, dict->entries[i].key, dict->entries[i].value));
    return pairs;
}
