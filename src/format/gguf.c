/* Gathers a model's parts, and finds keys and tensors by name. */
#include "format/gguf.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "base/folder.h"
#include "base/limits.h"
#include "format/gguf_part.h"

/* An open-addressed set of keys or of tensors. A slot points to the name that begins both. */
typedef struct name_index {
    const char *const **slots;
    size_t mask;
} name_index;

typedef struct gguf_state {
    cria_gguf model;
    cria_arena arena;
    cria_gguf_part named; /* The file that the caller named. */
    cria_gguf_part **parts;
    name_index key_index, tensor_index;
} gguf_state;

static const char *const **find_slot(const name_index *index, const char *name)
{
    /* Seeded by an address, so that a file cannot be built to make its names collide. */
    size_t at = XXH3_64bits_withSeed(name, strlen(name), (uintptr_t)index->slots) & index->mask;
    while (index->slots[at] && strcmp(*index->slots[at], name) != 0) at = (at + 1) & index->mask;
    return &index->slots[at];
}

static cria_status build_index(gguf_state *state, name_index *index, const void *items,
                               size_t count, size_t item_size, cria_error *err)
{
    while (index->mask < 2 * count) index->mask = 2 * index->mask + 1;
    index->slots = cria_arena_alloc(&state->arena, index->mask + 1, sizeof *index->slots);
    if (!index->slots) return cria_fail_memory(err);
    for (size_t i = 0; i < count; i++) {
        const char *const *name = (const void *)((const char *)items + i * item_size);
        const char *const **slot = find_slot(index, *name);
        if (*slot)
            return cria_fail(err, CRIA_BAD_MODEL,
                             "%s is damaged: it holds %.80s twice; download it again",
                             state->model.path, *name);
        *slot = name;
    }
    return CRIA_OK;
}

int cria_layer_after(const char *name, const char *prefix, const char **rest)
{
    const size_t size = strlen(prefix);
    if (strncmp(name, prefix, size) != 0 || !isdigit((uint8_t)name[size])) return -1;
    char *end;
    const long number = strtol(name + size, &end, 10);
    if (*end != '.' || number >= CRIA_MAX_LAYERS) return -1;
    *rest = end + 1;
    return (int)number;
}

int cria_tensor_layer(const char *name)
{
    return cria_layer_after(name, "blk.", &name);
}

bool cria_gguf_split_parse(const char *name, cria_gguf_split *out)
{
    static const char pattern[] = "-#####-of-#####.gguf";
    if (strlen(name) < strlen(pattern)) return false;
    const char *suffix = name + strlen(name) - strlen(pattern);
    for (size_t i = 0; pattern[i]; i++)
        if (pattern[i] == '#' ? suffix[i] < '0' || suffix[i] > '9' : suffix[i] != pattern[i])
            return false;
    out->stem_size = (size_t)(suffix - name);
    out->number = (int)strtol(suffix + strlen("-"), NULL, 10);
    out->count = (int)strtol(suffix + strlen("-#####-of-"), NULL, 10);
    return out->number >= 1 && out->number <= out->count;
}

cria_path cria_gguf_split_name(const char *name, cria_gguf_split split, int number)
{
    return cria_path_printf("%.*s-%05d-of-%05d.gguf", (int)split.stem_size, name, number,
                            split.count);
}

/* Lists the missing parts as ranges, so that any number of them fits in a message. */
static cria_status check_presence(const char *path, cria_gguf_split split, cria_error *err)
{
    cria_buffer list = {0};
    int first_missing = 0, n_missing = 0, run = 0;
    for (int number = 1; number <= split.count + 1; number++) {
        if (number <= split.count &&
            cria_path_is_absent(cria_gguf_split_name(path, split, number).text)) {
            if (!n_missing++) first_missing = number;
            if (!run++) cria_buffer_printf(&list, "%s%d", list.size ? ", " : "", number);
            continue;
        }
        if (run > 1) cria_buffer_printf(&list, "%s%d", run > 2 ? " to " : ", ", number - 1);
        run = 0;
    }

    cria_status status = list.failed ? cria_fail_memory(err) : CRIA_OK;
    if (status == CRIA_OK && n_missing)
        status = cria_fail(err, CRIA_BAD_MODEL,
                           "the model is split into %d files and is missing part%s %s; download "
                           "every part into one folder, starting with %s",
                           split.count, n_missing > 1 ? "s" : "", list.data,
                           cria_gguf_split_name(path, split, first_missing).text);
    cria_buffer_free(&list);
    return status;
}

/* Reads from the named file's metadata and name which part of how many it is. */
static cria_status read_split(const cria_gguf_part *part, cria_gguf_split *split, cria_error *err)
{
    const cria_file *file = &part->file;
    const int64_t count = cria_gguf_part_int(part, "split.count", 1);
    *split = (cria_gguf_split){.number = 1, .count = 1};
    if (count <= 1) return CRIA_OK; /* Merging leaves a count of 0. */
    if (count > CRIA_MAX_PARTS)
        return cria_fail(err, CRIA_BAD_MODEL,
                         "%s claims %" PRId64 " parts, and the limit is %d; download it again",
                         file->path, count, CRIA_MAX_PARTS);
    if (part->end + 4 <= file->size && memcmp(file->data + part->end, "GGUF", 4) == 0)
        return cria_fail(err, CRIA_BAD_MODEL,
                         "%s is several parts concatenated into one file, which does not merge "
                         "them; keep the %" PRId64
                         " parts apart in one folder, and name any of them",
                         file->path, count);
    if (!cria_gguf_split_parse(file->path, split) || split->count != count)
        return cria_fail(err, CRIA_BAD_MODEL,
                         "%s is one of %" PRId64 " parts but was renamed, so the others cannot be "
                         "found; restore names like MODEL-00001-of-%05" PRId64 ".gguf",
                         file->path, count, count);
    return check_presence(file->path, *split, err);
}

static cria_status open_parts(gguf_state *state, const char *path, cria_error *err)
{
    cria_gguf_split split;
    CRIA_TRY(cria_gguf_part_open(&state->named, &state->arena, path, err));
    CRIA_TRY(read_split(&state->named, &split, err));
    state->parts = cria_arena_alloc(&state->arena, (size_t)split.count, sizeof *state->parts);
    if (!state->parts) return cria_fail_memory(err);
    state->model.n_parts = (size_t)split.count;

    for (int number = 1; number <= split.count; number++) {
        cria_gguf_part *part = state->parts[number - 1] =
            number == split.number ? &state->named
                                   : cria_arena_alloc(&state->arena, 1, sizeof *part);
        if (!part) return cria_fail_memory(err);
        if (part != &state->named)
            CRIA_TRY(cria_gguf_part_open(part, &state->arena,
                                         cria_gguf_split_name(path, split, number).text, err));
        if (split.count > 1 && (cria_gguf_part_int(part, "split.no", -1) != number - 1 ||
                                cria_gguf_part_int(part, "split.count", 0) != split.count))
            return cria_fail(err, CRIA_BAD_MODEL,
                             "%s is not part %d of %d, whatever its name says; download it again",
                             part->file.path, number, split.count);
    }
    return CRIA_OK;
}

static cria_status gather_tensors(gguf_state *state, cria_error *err)
{
    size_t count = 0;
    for (size_t i = 0; i < state->model.n_parts; i++) count += state->parts[i]->n_tensors;
    for (size_t i = 0; i < state->model.n_parts && state->model.n_parts > 1; i++) {
        const cria_gguf_part *part = state->parts[i];
        const int64_t promised = cria_gguf_part_int(part, "split.tensors.count", (int64_t)count);
        if (promised != (int64_t)count)
            return cria_fail(err, CRIA_BAD_MODEL,
                             "%s expects %" PRId64 " tensors, but the parts hold %zu, so they come "
                             "from different uploads; download them all again",
                             part->file.path, promised, count);
    }
    if (count > CRIA_MAX_TENSORS)
        return cria_fail(err, CRIA_BAD_MODEL, "%s has %zu tensors, and the limit is %d",
                         state->model.path, count, CRIA_MAX_TENSORS);

    cria_tensor *tensors = cria_arena_alloc(&state->arena, count, sizeof *tensors);
    if (!tensors) return cria_fail_memory(err);
    state->model.tensors = tensors;
    for (size_t i = 0; i < state->model.n_parts; i++)
        for (size_t j = 0; j < state->parts[i]->n_tensors; j++)
            tensors[state->model.n_tensors++] = state->parts[i]->tensors[j];
    for (size_t i = 0; i < count; i++) state->model.tensor_bytes += tensors[i].size;
    return CRIA_OK;
}

static cria_status load(gguf_state *state, const char *path, cria_error *err)
{
    cria_gguf *model = &state->model;
    CRIA_TRY(open_parts(state, path, err));
    const cria_gguf_part *first = state->parts[0];
    model->path = first->file.path;
    model->keys = first->keys;
    model->n_keys = first->n_keys;
    CRIA_TRY(gather_tensors(state, err));
    CRIA_TRY(build_index(state, &state->key_index, model->keys, model->n_keys, sizeof *model->keys,
                         err));
    return build_index(state, &state->tensor_index, model->tensors, model->n_tensors,
                       sizeof *model->tensors, err);
}

cria_status cria_gguf_open(cria_gguf **out, const char *path, cria_error *err)
{
    *out = NULL;
    gguf_state *state = cria_alloc(1, sizeof *state);
    if (!state) return cria_fail_memory(err);
    const cria_status status = load(state, path, err);
    if (status == CRIA_OK) *out = &state->model;
    else cria_gguf_close(&state->model);
    return status;
}

void cria_gguf_close(cria_gguf *gguf)
{
    gguf_state *state = (gguf_state *)gguf;
    if (!state) return;
    cria_file_close(&state->named.file);
    for (size_t i = 0; i < state->model.n_parts; i++)
        if (state->parts[i]) cria_file_close(&state->parts[i]->file);
    cria_arena_free(&state->arena);
    cria_free(state);
}

const cria_gguf_key *cria_gguf_find_key(const cria_gguf *gguf, const char *name)
{
    return (const cria_gguf_key *)*find_slot(&((const gguf_state *)gguf)->key_index, name);
}

const cria_tensor *cria_gguf_find_tensor(const cria_gguf *gguf, const char *name)
{
    return (const cria_tensor *)*find_slot(&((const gguf_state *)gguf)->tensor_index, name);
}
