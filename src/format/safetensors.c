/* A file is a 64-bit length, that much JSON naming each tensor's type, shape and extent, then data.
 */
#include "format/safetensors.h"

#include "base/half.h"
#include "base/limits.h"
#include "format/folder.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

static const struct {
    const char *name;
    size_t size;
} dtypes[] = {
    [CRIA_DTYPE_UNKNOWN] = {"", 0},     [CRIA_DTYPE_F64] = {"F64", 8},
    [CRIA_DTYPE_F32] = {"F32", 4},      [CRIA_DTYPE_F16] = {"F16", 2},
    [CRIA_DTYPE_BF16] = {"BF16", 2},    [CRIA_DTYPE_E4M3] = {"F8_E4M3", 1},
    [CRIA_DTYPE_E8M0] = {"F8_E8M0", 1}, [CRIA_DTYPE_U8] = {"U8", 1},
    [CRIA_DTYPE_I8] = {"I8", 1},        [CRIA_DTYPE_I16] = {"I16", 2},
    [CRIA_DTYPE_I32] = {"I32", 4},      [CRIA_DTYPE_I64] = {"I64", 8},
};

#define damaged(err, ...) cria_fail(err, CRIA_BAD_MODEL, __VA_ARGS__)

static bool read_shape(cria_safetensor *tensor, const json_t *shape)
{
    if (!json_is_array(shape) || json_array_size(shape) > CRIA_VIEW_AXES) return false;
    tensor->rank = (int)json_array_size(shape);
    tensor->count = 1;
    for (int axis = 0; axis < tensor->rank; axis++) {
        const json_t *size = json_array_get(shape, (size_t)axis);
        tensor->shape[axis] = json_integer_value(size);
        if (!json_is_integer(size) || tensor->shape[axis] < 0 ||
            __builtin_mul_overflow(tensor->count, tensor->shape[axis], &tensor->count))
            return false;
    }
    return tensor->count <= INT64_MAX / 8;
}

/* `start` is where the file's data begin. */
static cria_status read_entry(cria_safetensor *tensor, json_t *entry, uint64_t start,
                              cria_error *err)
{
    const cria_file *file = tensor->file;
    const char *dtype = json_string_value(json_object_get(entry, "dtype"));
    const json_t *offsets = json_object_get(entry, "data_offsets");
    const json_t *first = json_array_get(offsets, 0), *last = json_array_get(offsets, 1);
    const json_int_t begin = json_integer_value(first), end = json_integer_value(last);
    if (!dtype || json_array_size(offsets) != 2 || !json_is_integer(first) ||
        !json_is_integer(last) || begin < 0 || end < begin ||
        !read_shape(tensor, json_object_get(entry, "shape")))
        return damaged(err, "%s describes tensor %s wrongly; download it again", file->path,
                       tensor->name);
    for (size_t i = 0; i < CRIA_COUNT(dtypes); i++)
        if (strcmp(dtypes[i].name, dtype) == 0) tensor->dtype = (cria_dtype)i;

    const uint64_t size = (uint64_t)tensor->count * dtypes[tensor->dtype].size;
    if (tensor->dtype != CRIA_DTYPE_UNKNOWN && size != (uint64_t)(end - begin))
        return damaged(err,
                       "%s gives tensor %s %lld bytes, but its shape needs %" PRIu64
                       "; download it again",
                       file->path, tensor->name, end - begin, size);
    if ((uint64_t)end > file->size - start)
        return damaged(err,
                       "%s is cut off: it has %" PRIu64 " bytes, and tensor %s ends at %" PRIu64
                       "; resume the download",
                       file->path, file->size, tensor->name, start + (uint64_t)end);
    tensor->offset = start + (uint64_t)begin;
    return CRIA_OK;
}

static cria_status read_entries(cria_safetensors *set, const cria_file *file, json_t *header,
                                uint64_t start, cria_error *err)
{
    const size_t total = set->n_tensors + json_object_size(header);
    if (total > CRIA_MAX_TENSORS)
        return damaged(err, "%s brings the tensors to %zu, and the limit is %d", file->path, total,
                       CRIA_MAX_TENSORS);
    if (!cria_grow(&set->tensors, &set->capacity, total + 1, sizeof *set->tensors))
        return cria_fail_memory(err);
    const char *name;
    json_t *entry;
    json_object_foreach(header, name, entry)
    {
        if (strcmp(name, "__metadata__") == 0) continue;
        cria_safetensor *tensor = &set->tensors[set->n_tensors++];
        tensor->file = file;
        tensor->name = cria_arena_strndup(&set->arena, name, strlen(name));
        if (!tensor->name) return cria_fail_memory(err);
        CRIA_TRY(read_entry(tensor, entry, start, err));
    }
    return CRIA_OK;
}

static cria_status read_header_size(const cria_file *file, uint64_t *size, cria_error *err)
{
    char start[16] = {0};
    CRIA_TRY(cria_file_read(file, 0, start, CRIA_MIN(file->size, sizeof start - 1), err));
    memcpy(size, start, sizeof *size);
    if (file->size == 0) return damaged(err, "%s is empty; download it again", file->path);
    if (strncmp(start, "version http", 12) == 0)
        return damaged(err, "%s is a Git LFS pointer, not the weights; run `git lfs pull`",
                       file->path);
    if (file->size <= 8 || start[8] != '{' || *size > CRIA_MAX_SAFETENSORS_HEADER)
        return damaged(err, "%s is %s; download it again", file->path,
                       start[0] == '<' ? "a web page, not the weights" : "not a safetensors file");
    if (*size > file->size - 8)
        return damaged(err, "%s is cut off inside its header; resume the download", file->path);
    return CRIA_OK;
}

static cria_status add_file(cria_safetensors *set, const char *folder, const char *name,
                            cria_error *err)
{
    cria_file *file = &set->files[set->n_files];
    CRIA_TRY(cria_folder_open(file, folder, name, err));
    set->n_files++;
    CRIA_TRY(cria_file_watch(file, err));

    uint64_t size;
    CRIA_TRY(read_header_size(file, &size, err));
    json_error_t problem;
    json_t *header;
    const cria_text text = {(const char *)file->data + 8, size};
    if (cria_json_decode(&header, text, JSON_REJECT_DUPLICATES, &problem) == CRIA_NO_MEMORY)
        return cria_fail_memory(err);
    if (!header)
        return damaged(err, "%s has a damaged header (%s); download it again", file->path,
                       problem.text);
    const cria_status status = read_entries(set, file, header, 8 + size, err);
    json_decref(header);
    return status;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const cria_safetensor *)a)->name, ((const cria_safetensor *)b)->name);
}

static cria_status sort_tensors(cria_safetensors *set, cria_error *err)
{
    qsort(set->tensors, set->n_tensors, sizeof *set->tensors, compare_names);
    for (size_t i = 1; i < set->n_tensors; i++) {
        const cria_safetensor *a = &set->tensors[i - 1], *b = &set->tensors[i];
        if (compare_names(a, b) == 0)
            return damaged(err, "tensor %s is in both %s and %s; download the model again", a->name,
                           a->file->path, b->file->path);
    }
    return CRIA_OK;
}

/* `map` says which file holds each tensor. `seen` collects the files' names. */
static cria_status add_shards(cria_safetensors *set, const char *folder, json_t *map, json_t *seen,
                              cria_error *err)
{
    const char *name;
    json_t *value;
    json_object_foreach(map, name, value)
    {
        const char *shard = json_string_value(value);
        if (!shard || strchr(shard, '/'))
            return damaged(err, "the index in %s puts tensor %s outside that folder", folder, name);
        if (json_object_set(seen, shard, value) != 0) return cria_fail_memory(err);
    }
    const size_t count = json_object_size(seen);
    if (count == 0 || count > CRIA_MAX_PARTS)
        return damaged(err, "the index in %s lists %zu files; it should list from 1 to %d", folder,
                       count, CRIA_MAX_PARTS);
    set->files = cria_arena_alloc(&set->arena, count, sizeof *set->files);
    if (!set->files) return cria_fail_memory(err);
    json_object_foreach(seen, name, value)
    {
        if (cria_folder_lacks(folder, name))
            return damaged(err, "%s lacks %s, which its index lists; resume the download", folder,
                           name);
        CRIA_TRY(add_file(set, folder, name, err));
    }
    CRIA_TRY(sort_tensors(set, err));
    json_object_foreach(map, name, value) if (!cria_safetensors_find(set, name)) return damaged(
        err, "%s/%s lacks tensor %s, which the index lists; download it again", folder,
        json_string_value(value), name);
    return CRIA_OK;
}

cria_status cria_safetensors_open(cria_safetensors *out, const char *folder, cria_error *err)
{
    static const char single[] = "model.safetensors", listing[] = "model.safetensors.index.json";
    *out = (cria_safetensors){0};
    if (!cria_folder_lacks(folder, single)) {
        out->files = cria_arena_alloc(&out->arena, 1, sizeof *out->files);
        if (!out->files) return cria_fail_memory(err);
        CRIA_TRY(add_file(out, folder, single, err));
        return sort_tensors(out, err);
    }
    if (cria_folder_lacks(folder, listing))
        return damaged(err, "%s has neither %s nor %s; download the weights in safetensors form",
                       folder, single, listing);
    json_t *index;
    CRIA_TRY(cria_folder_json(&index, folder, listing, err));
    json_t *seen = json_object();
    const cria_status status =
        seen ? add_shards(out, folder, json_object_get(index, "weight_map"), seen, err)
             : cria_fail_memory(err);
    json_decref(seen);
    json_decref(index);
    return status;
}

void cria_safetensors_close(cria_safetensors *set)
{
    for (size_t i = 0; i < set->n_files; i++) cria_file_close(&set->files[i]);
    cria_free(set->tensors);
    cria_arena_free(&set->arena);
    *set = (cria_safetensors){0};
}

const cria_safetensor *cria_safetensors_find(const cria_safetensors *set, const char *name)
{
    const cria_safetensor key = {.name = name};
    return bsearch(&key, set->tensors, set->n_tensors, sizeof key, compare_names);
}

enum { PIECE = 4096 };

typedef union piece {
    uint8_t u8[PIECE];
    int8_t i8[PIECE];
    uint16_t u16[PIECE];
    int16_t i16[PIECE];
    int32_t i32[PIECE];
    int64_t i64[PIECE];
    float f32[PIECE];
    double f64[PIECE];
} piece;

/* An E4M3's bits, moved into an f16, are 2^-8 of its value, denormals included. */
static float from_e4m3(uint8_t byte)
{
    if ((byte & 0x7f) == 0x7f) return NAN;
    return 256 * cria_from_f16((uint16_t)((byte & 0x80) << 8 | (byte & 0x7f) << 7));
}

static float float_at(cria_dtype dtype, const piece *raw, int64_t i)
{
    switch (dtype) {
    case CRIA_DTYPE_F64: return (float)raw->f64[i];
    case CRIA_DTYPE_F32: return raw->f32[i];
    case CRIA_DTYPE_F16: return cria_from_f16(raw->u16[i]);
    case CRIA_DTYPE_BF16: return cria_from_bf16(raw->u16[i]);
    case CRIA_DTYPE_E4M3: return from_e4m3(raw->u8[i]);
    case CRIA_DTYPE_U8: /* As a float, a byte is a scale's exponent. */
    case CRIA_DTYPE_E8M0: return raw->u8[i] == 0xff ? NAN : ldexpf(1, raw->u8[i] - 127);
    default: return NAN;
    }
}

static int64_t integer_at(cria_dtype dtype, const piece *raw, int64_t i)
{
    switch (dtype) {
    case CRIA_DTYPE_U8: return raw->u8[i];
    case CRIA_DTYPE_I8: return raw->i8[i];
    case CRIA_DTYPE_I16: return raw->i16[i];
    case CRIA_DTYPE_I32: return raw->i32[i];
    default: return raw->i64[i];
    }
}

cria_status cria_safetensor_read(const cria_safetensor *tensor, int64_t first, int64_t count,
                                 float *floats, int64_t *integers, cria_error *err)
{
    const size_t size = dtypes[tensor->dtype].size;
    piece raw;
    for (int64_t done = 0; done < count; done += PIECE) {
        const int64_t n = CRIA_MIN(count - done, PIECE);
        CRIA_TRY(cria_file_read(tensor->file, tensor->offset + (uint64_t)(first + done) * size,
                                &raw, (size_t)n * size, err));
        for (int64_t i = 0; floats && i < n; i++)
            floats[done + i] = float_at(tensor->dtype, &raw, i);
        for (int64_t i = 0; integers && i < n; i++)
            integers[done + i] = integer_at(tensor->dtype, &raw, i);
    }
    return CRIA_OK;
}
