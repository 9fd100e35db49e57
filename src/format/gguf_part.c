/* Parses one file's header. Every count is checked against the bytes left before it is believed. */
#include "format/gguf_part.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/limits.h"

/* The least that the header can spend on one entry. */
enum { STRING_BYTES = 8, KEY_BYTES = 13, TENSOR_BYTES = 24 };

typedef struct reader {
    const cria_file *file;
    uint64_t at;
    cria_arena *arena;
    cria_error *err;
    bool ran_out; /* The file ended before its header did. */
} reader;

#define fail_damaged(r, format, ...)                                                               \
    cria_fail((r)->err, CRIA_BAD_MODEL, "%s is damaged: " format "; download it again",            \
              (r)->file->path, __VA_ARGS__)

size_t cria_gguf_kind_size(cria_gguf_kind kind)
{
    static const uint8_t sizes[] = {1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8};
    return sizes[kind];
}

bool cria_gguf_tensor_size(const cria_type_info *type, int rank, const int64_t *shape,
                           uint64_t *size)
{
    int64_t weights = 1;
    for (int axis = 0; axis < rank; axis++)
        if (shape[axis] < 1 || __builtin_mul_overflow(weights, shape[axis], &weights)) return false;
    if (shape[0] % type->block || weights > INT64_MAX / 16) return false;
    *size = cria_type_size(type, (size_t)weights);
    return true;
}

static cria_status expect(reader *r, uint64_t count, size_t size)
{
    r->ran_out = count > (r->file->size - r->at) / size;
    if (r->ran_out)
        return cria_fail(r->err, CRIA_BAD_MODEL,
                         "%s is cut off inside its header, after %" PRIu64
                         " bytes, or damaged; download it again",
                         r->file->path, r->file->size);
    if (r->at + count * size > CRIA_MAX_METADATA_BYTES)
        return fail_damaged(r, "its header takes %" PRIu64 " bytes or more, and the limit is %d",
                            r->at + count * size, CRIA_MAX_METADATA_BYTES);
    return CRIA_OK;
}

static cria_status take(reader *r, uint64_t count, size_t size, const void **bytes)
{
    CRIA_TRY(expect(r, count, size));
    *bytes = r->file->data + r->at;
    r->at += count * size;
    return CRIA_OK;
}

static cria_status read_number(reader *r, void *out, size_t size)
{
    const void *bytes;
    CRIA_TRY(take(r, 1, size, &bytes));
    memcpy(out, bytes, size);
    return CRIA_OK;
}

static cria_status read_string(reader *r, cria_text *out)
{
    uint64_t size;
    const void *bytes;
    CRIA_TRY(read_number(r, &size, sizeof size));
    CRIA_TRY(take(r, size, 1, &bytes));
    *out = (cria_text){bytes, size};
    return CRIA_OK;
}

static cria_status read_name(reader *r, const char **out)
{
    cria_text name;
    CRIA_TRY(read_string(r, &name));
    if (!name.size || memchr(name.data, 0, name.size))
        return fail_damaged(r, "there is no valid name before byte %" PRIu64, r->at);
    *out = cria_arena_strndup(r->arena, name.data, name.size);
    return *out ? CRIA_OK : cria_fail_memory(r->err);
}

static cria_status read_strings(reader *r, cria_gguf_key *key)
{
    CRIA_TRY(expect(r, key->count, STRING_BYTES));
    cria_text *strings = cria_arena_alloc(r->arena, key->count, sizeof *strings);
    if (!strings) return cria_fail_memory(r->err);
    key->strings = strings;
    for (size_t i = 0; i < key->count; i++) CRIA_TRY(read_string(r, &strings[i]));
    if (key->is_array) return CRIA_OK;
    strings->data = cria_arena_strndup(r->arena, strings->data, strings->size);
    return strings->data ? CRIA_OK : cria_fail_memory(r->err);
}

static cria_status read_key(reader *r, cria_gguf_key *key)
{
    uint32_t kind;
    uint64_t count = 1;
    CRIA_TRY(read_name(r, &key->name));
    CRIA_TRY(read_number(r, &kind, sizeof kind));
    key->is_array = kind == CRIA_GGUF_ARRAY;
    if (key->is_array) {
        CRIA_TRY(read_number(r, &kind, sizeof kind));
        CRIA_TRY(read_number(r, &count, sizeof count));
    }
    if (kind == CRIA_GGUF_ARRAY || kind > CRIA_GGUF_F64)
        return fail_damaged(r, "%.80s holds values of the unsupported kind %u", key->name, kind);
    key->kind = kind;
    key->count = count;
    if (kind == CRIA_GGUF_STRING) return read_strings(r, key);
    /* A copy, since numbers may be wanted long after, when the file has changed. */
    const size_t size = cria_gguf_kind_size(kind);
    const void *numbers;
    CRIA_TRY(take(r, count, size, &numbers));
    key->numbers = cria_arena_strndup(r->arena, numbers, count * size);
    return key->numbers ? CRIA_OK : cria_fail_memory(r->err);
}

/* The offset is left relative to the start of the data. */
static cria_status read_tensor(reader *r, cria_tensor *tensor)
{
    uint32_t rank, id;
    *tensor = (cria_tensor){.shape = {1, 1, 1, 1}, .file = r->file};
    CRIA_TRY(read_name(r, &tensor->name));
    CRIA_TRY(read_number(r, &rank, sizeof rank));
    if (rank > CRIA_COUNT(tensor->shape))
        return fail_damaged(r, "tensor %.80s has %u axes, and the limit is 4", tensor->name, rank);
    for (uint32_t axis = 0; axis < rank; axis++)
        CRIA_TRY(read_number(r, &tensor->shape[axis], sizeof *tensor->shape));
    CRIA_TRY(read_number(r, &id, sizeof id));
    CRIA_TRY(read_number(r, &tensor->offset, sizeof tensor->offset));

    tensor->rank = (int)CRIA_MAX(rank, 1);
    tensor->type = cria_type_find(id);
    if (!tensor->type)
        return cria_fail(r->err, CRIA_BAD_MODEL, "%s: tensor %.80s has the unknown type %u; %s",
                         r->file->path, tensor->name, id, cria_gguf_type_advice(id));
    const int64_t *shape = tensor->shape;
    if (!cria_gguf_tensor_size(tensor->type, tensor->rank, shape, &tensor->size))
        return fail_damaged(r,
                            "tensor %.80s has the shape %" PRId64 " x %" PRId64 " x %" PRId64
                            " x %" PRId64 ", which is impossible for %s",
                            tensor->name, shape[0], shape[1], shape[2], shape[3],
                            tensor->type->name);
    return CRIA_OK;
}

static cria_status read_header(reader *r, cria_gguf_part *part)
{
    uint64_t n_tensors, n_keys;
    CRIA_TRY(read_number(r, &n_tensors, sizeof n_tensors));
    CRIA_TRY(read_number(r, &n_keys, sizeof n_keys));
    if (n_tensors > CRIA_MAX_TENSORS)
        return fail_damaged(r, "it claims %" PRIu64 " tensors, and the limit is %d", n_tensors,
                            CRIA_MAX_TENSORS);
    if (n_keys > CRIA_MAX_KEYS)
        return fail_damaged(r, "it claims %" PRIu64 " metadata keys, and the limit is %d", n_keys,
                            CRIA_MAX_KEYS);
    CRIA_TRY(expect(r, n_keys * KEY_BYTES + n_tensors * TENSOR_BYTES, 1));

    part->keys = cria_arena_alloc(r->arena, n_keys, sizeof *part->keys);
    part->tensors = cria_arena_alloc(r->arena, n_tensors, sizeof *part->tensors);
    if (!part->keys || !part->tensors) return cria_fail_memory(r->err);
    for (; part->n_keys < n_keys; part->n_keys++) CRIA_TRY(read_key(r, &part->keys[part->n_keys]));
    while (part->n_tensors < n_tensors) CRIA_TRY(read_tensor(r, &part->tensors[part->n_tensors++]));
    return CRIA_OK;
}

static int compare_offsets(const void *a, const void *b)
{
    const cria_tensor *x = *(const cria_tensor *const *)a, *y = *(const cria_tensor *const *)b;
    return (x->offset > y->offset) - (x->offset < y->offset);
}

/* Early Ternary-Bonsai files used Q2_0's id for blocks of 128 weights in 34 bytes, where two of
 * ours take 36. Only the room that such a tensor was given tells them apart. */
static bool is_early_type_42(const cria_tensor *tensor, uint64_t room, uint64_t alignment)
{
    const uint64_t size = tensor->size / 36 * 34;
    return tensor->type->type == CRIA_Q2_0 && tensor->shape[0] % 128 == 0 && room >= size &&
           room < size + alignment;
}

static cria_status fail_cut_off(const reader *r, uint64_t needed)
{
    const char *path = r->file->path;
    const bool is_piece = strstr(path, ".gguf.part") || strstr(path, ".gguf-split-");
    return cria_fail(r->err, CRIA_BAD_MODEL,
                     "%s is cut off: it has %" PRIu64 " of %" PRIu64 " bytes; %s", path,
                     r->file->size, needed,
                     is_piece ? "finish the download, or join its pieces with `cat`"
                              : "resume the download, or download it again");
}

/* Checks that each tensor ends before the next begins, and the last before the file ends. */
static cria_status check_extents(const reader *r, cria_gguf_part *part, uint64_t alignment)
{
    const cria_tensor **sorted = cria_arena_alloc(r->arena, part->n_tensors, sizeof *sorted);
    if (!sorted) return cria_fail_memory(r->err);
    for (size_t i = 0; i < part->n_tensors; i++) sorted[i] = &part->tensors[i];
    qsort(sorted, part->n_tensors, sizeof *sorted, compare_offsets);

    uint64_t end = 0;
    for (size_t i = 0; i < part->n_tensors; i++) {
        const cria_tensor *tensor = sorted[i];
        const bool last = i + 1 == part->n_tensors;
        const uint64_t limit = last ? r->file->size : sorted[i + 1]->offset;
        end = tensor->offset + tensor->size;
        part->end = CRIA_ROUND_UP(end, alignment);
        if (end <= limit) continue;

        if (limit > tensor->offset && is_early_type_42(tensor, limit - tensor->offset, alignment))
            return cria_fail(r->err, CRIA_BAD_MODEL,
                             "%s uses type 42 for an early Ternary-Bonsai layout (128 weights a "
                             "block), not for Q2_0 (64); download a current Q2_0 file of the model",
                             r->file->path);
        if (!last)
            return fail_damaged(r, "tensors %.80s and %.80s overlap", tensor->name,
                                sorted[i + 1]->name);
    }
    return end <= r->file->size ? CRIA_OK : fail_cut_off(r, end);
}

static cria_status place_tensors(const reader *r, cria_gguf_part *part)
{
    const uint64_t alignment =
        (uint64_t)cria_gguf_part_int(part, "general.alignment", CRIA_GGUF_ALIGNMENT);
    if (!cria_gguf_is_alignment(alignment))
        return fail_damaged(r, "its alignment, %" PRIu64 ", is not a power of two from 8 up",
                            alignment);

    const uint64_t start = CRIA_ROUND_UP(r->at, alignment);
    for (size_t i = 0; i < part->n_tensors; i++) {
        cria_tensor *tensor = &part->tensors[i];
        if (tensor->offset % alignment || tensor->offset > INT64_MAX / 2)
            return fail_damaged(r, "tensor %.80s has the impossible offset %" PRIu64, tensor->name,
                                tensor->offset);
        tensor->offset += start;
    }
    part->end = start;
    return check_extents(r, part, alignment);
}

int64_t cria_gguf_part_int(const cria_gguf_part *part, const char *name, int64_t fallback)
{
    for (size_t i = 0; i < part->n_keys; i++)
        if (strcmp(part->keys[i].name, name) == 0)
            return cria_gguf_key_int(&part->keys[i], fallback);
    return fallback;
}

cria_status cria_gguf_peek(cria_gguf_start *out, const cria_file *file, cria_arena *arena,
                           cria_error *err)
{
    *out = (cria_gguf_start){0};
    if (cria_gguf_identify(file, NULL) != CRIA_OK) return CRIA_OK;
    cria_gguf_part part = {0};
    reader r = {.file = file, .at = 8, .arena = arena, .err = err};
    const cria_status status = read_header(&r, &part);
    for (size_t i = 0; i < part.n_keys; i++) {
        const cria_gguf_key *key = &part.keys[i];
        if (key->strings && !key->is_array && strcmp(key->name, "general.architecture") == 0)
            out->architecture = key->strings->data;
    }
    out->needs_more = r.ran_out;
    return status == CRIA_NO_MEMORY || (part.n_tensors && !r.ran_out) ? status : CRIA_OK;
}

cria_status cria_gguf_part_open(cria_gguf_part *part, cria_arena *arena, const char *path,
                                cria_error *err)
{
    *part = (cria_gguf_part){0};
    if (cria_path_inspect(path).is_folder)
        return cria_fail(err, CRIA_BAD_MODEL,
                         "%s is a folder, not a GGUF file; name a .gguf file in it, or make one "
                         "with `cria convert`",
                         path);
    CRIA_TRY(cria_file_open(&part->file, path, err));
    CRIA_TRY(cria_file_watch(&part->file, err));
    CRIA_TRY(cria_gguf_identify(&part->file, err));
    reader r = {.file = &part->file, .at = 8, .arena = arena, .err = err};
    CRIA_TRY(read_header(&r, part));
    return place_tensors(&r, part);
}
