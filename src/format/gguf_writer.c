#include "format/gguf_writer.h"

#include <inttypes.h>
#include <string.h>

#include "base/utf8.h"
#include "format/gguf_part.h"

typedef struct key_entry {
    const char *name;
    cria_buffer bytes; /* As they go into the file. */
} key_entry;

struct cria_gguf_writer {
    cria_writer *file;
    cria_arena arena;
    key_entry *keys;
    cria_tensor *tensors; /* With no file or offset. */
    size_t n_keys, key_capacity, n_tensors, tensor_capacity;
    uint64_t alignment;

    bool streaming;   /* The header is written. */
    size_t current;   /* The tensor that the next byte belongs to, */
    uint64_t written; /* and how much of it has come. */

    cria_status status; /* The first failure, and its message. */
    cria_error problem;
};

static cria_status has_type(const char *path, const char *type, bool *same, cria_error *err)
{
    cria_gguf *gguf = NULL;
    const cria_status status = cria_gguf_open(&gguf, path, err);
    *same = gguf && gguf->n_parts == 1 && gguf->n_tensors &&
            strcmp(cria_gguf_string(gguf, "general.type", "model"), type) == 0;
    cria_gguf_close(gguf);
    return status == CRIA_BAD_MODEL ? CRIA_OK : status;
}

static cria_status is_model(const char *path, bool *same, cria_error *err)
{
    return has_type(path, "model", same, err);
}

static cria_status is_importance(const char *path, bool *same, cria_error *err)
{
    return has_type(path, "imatrix", same, err);
}

const cria_file_kind CRIA_MODEL_FILE = {"a whole GGUF model", "GGUF", is_model};
const cria_file_kind CRIA_IMPORTANCE_FILE = {"an importance matrix", "GGUF", is_importance};

cria_status cria_gguf_writer_create(cria_gguf_writer **out, const cria_destination *to,
                                    cria_error *err)
{
    *out = NULL;
    cria_gguf_writer *writer = cria_alloc(1, sizeof *writer);
    if (!writer) return cria_fail_memory(err);
    writer->alignment = CRIA_GGUF_ALIGNMENT;
    const cria_status status = cria_writer_create(&writer->file, to, err);
    if (status == CRIA_OK) *out = writer;
    else cria_gguf_writer_close(writer);
    return status;
}

void cria_gguf_writer_close(cria_gguf_writer *writer)
{
    if (!writer) return;
    cria_writer_close(writer->file);
    for (size_t i = 0; i < writer->n_keys; i++) cria_buffer_free(&writer->keys[i].bytes);
    cria_free(writer->keys);
    cria_free(writer->tensors);
    cria_arena_free(&writer->arena);
    cria_free(writer);
}

static void add_u32(cria_buffer *out, uint32_t value)
{
    cria_buffer_add(out, &value, sizeof value);
}

static void add_u64(cria_buffer *out, uint64_t value)
{
    cria_buffer_add(out, &value, sizeof value);
}

static void add_text(cria_buffer *out, cria_text text)
{
    add_u64(out, text.size);
    cria_buffer_add(out, text.data, text.size);
}

static void encode_key(cria_buffer *out, const cria_gguf_key *key)
{
    const size_t count = key->is_array ? key->count : 1;
    add_text(out, cria_text_of(key->name));
    if (key->is_array) add_u32(out, CRIA_GGUF_ARRAY);
    add_u32(out, key->kind);
    if (key->is_array) add_u64(out, count);
    if (key->kind == CRIA_GGUF_STRING)
        for (size_t i = 0; i < count; i++) add_text(out, key->strings[i]);
    else cria_buffer_add(out, key->numbers, count * cria_gguf_kind_size(key->kind));
}

static cria_status check_declaring(const cria_gguf_writer *writer, const char *name,
                                   cria_error *err)
{
    if (!writer->streaming) return CRIA_OK;
    return cria_fail(err, CRIA_BAD_INPUT, "%s was declared after the tensors' data began", name);
}

static cria_status declare_key(cria_gguf_writer *writer, const cria_gguf_key *key, cria_error *err)
{
    CRIA_TRY(check_declaring(writer, key->name, err));
    if (strcmp(key->name, "general.alignment") == 0) {
        writer->alignment = (uint64_t)cria_gguf_key_int(key, 0);
        if (!cria_gguf_is_alignment(writer->alignment))
            return cria_fail(err, CRIA_BAD_INPUT, "the alignment must be a power of two from 8 up");
    }

    size_t at = 0;
    while (at < writer->n_keys && strcmp(writer->keys[at].name, key->name) != 0) at++;
    if (at == writer->n_keys) {
        const char *name = cria_arena_strndup(&writer->arena, key->name, strlen(key->name));
        if (!name || !cria_grow(&writer->keys, &writer->key_capacity, at + 1, sizeof *writer->keys))
            return cria_fail_memory(err);
        writer->keys[writer->n_keys++].name = name;
    }
    cria_buffer *bytes = &writer->keys[at].bytes;
    cria_buffer_truncate(bytes, 0);
    encode_key(bytes, key);
    return bytes->failed ? cria_fail_memory(err) : CRIA_OK;
}

void cria_gguf_put(cria_gguf_writer *writer, const cria_gguf_key *key)
{
    if (writer->status == CRIA_OK) writer->status = declare_key(writer, key, &writer->problem);
}

void cria_gguf_put_scalar(cria_gguf_writer *writer, const char *name, cria_gguf_kind kind,
                          const void *value)
{
    cria_gguf_put(writer, &(cria_gguf_key){name, kind, false, 1, value, value});
}

void cria_gguf_put_u32(cria_gguf_writer *writer, const char *name, uint32_t value)
{
    cria_gguf_put_scalar(writer, name, CRIA_GGUF_U32, &value);
}

void cria_gguf_put_f32(cria_gguf_writer *writer, const char *name, float value)
{
    cria_gguf_put_scalar(writer, name, CRIA_GGUF_F32, &value);
}

void cria_gguf_put_bool(cria_gguf_writer *writer, const char *name, bool value)
{
    cria_gguf_put_scalar(writer, name, CRIA_GGUF_BOOL, &value);
}

void cria_gguf_put_string(cria_gguf_writer *writer, const char *name, const char *value)
{
    const cria_text text = cria_text_of(value);
    cria_gguf_put_scalar(writer, name, CRIA_GGUF_STRING, &text);
}

void cria_gguf_put_repaired(cria_gguf_writer *writer, const char *name, cria_text value)
{
    cria_buffer valid = {0};
    cria_utf8_add_repaired(&valid, value.data, value.size);
    if (!valid.failed) cria_gguf_put_string(writer, name, valid.data);
    else if (writer->status == CRIA_OK) writer->status = cria_fail_memory(&writer->problem);
    cria_buffer_free(&valid);
}

void cria_gguf_put_array(cria_gguf_writer *writer, const char *name, cria_gguf_kind kind,
                         const void *items, size_t count)
{
    cria_gguf_put(writer, &(cria_gguf_key){name, kind, true, count, items, items});
}

static cria_status declare_tensor(cria_gguf_writer *writer, const char *name,
                                  const cria_type_info *type, int rank, const int64_t *shape,
                                  cria_error *err)
{
    CRIA_TRY(check_declaring(writer, name, err));
    cria_tensor entry = {.type = type, .rank = rank};
    if (rank < 1 || rank > 4 || !cria_gguf_tensor_size(type, rank, shape, &entry.size))
        return cria_fail(err, CRIA_BAD_INPUT,
                         "tensor %s has a shape that %s cannot hold; choose another type", name,
                         type->name);
    memcpy(entry.shape, shape, (size_t)rank * sizeof *shape);
    entry.name = cria_arena_strndup(&writer->arena, name, strlen(name));
    if (!entry.name ||
        !cria_grow(&writer->tensors, &writer->tensor_capacity, writer->n_tensors + 1, sizeof entry))
        return cria_fail_memory(err);
    writer->tensors[writer->n_tensors++] = entry;
    return CRIA_OK;
}

void cria_gguf_put_tensor(cria_gguf_writer *writer, const char *name, const cria_type_info *type,
                          int rank, const int64_t *shape)
{
    if (writer->status == CRIA_OK)
        writer->status = declare_tensor(writer, name, type, rank, shape, &writer->problem);
}

static uint64_t entry_size(const char *name, int rank)
{
    return 8 + strlen(name) + 4 + 8 * (uint64_t)rank + 4 + 8; /* As write_header lays it out. */
}

uint64_t cria_gguf_tensor_cost(const cria_gguf_writer *writer, const char *name, int rank,
                               uint64_t size)
{
    if (writer->status != CRIA_OK) return size; /* The alignment may be what failed. */
    return entry_size(name, rank) + CRIA_ROUND_UP(size, writer->alignment);
}

uint64_t cria_gguf_writer_size(const cria_gguf_writer *writer, uint64_t more)
{
    if (writer->status != CRIA_OK) return more;
    uint64_t header = 4 + 4 + 8 + 8, data = 0;
    for (size_t i = 0; i < writer->n_keys; i++) header += writer->keys[i].bytes.size;
    for (size_t i = 0; i < writer->n_tensors; i++) {
        header += entry_size(writer->tensors[i].name, writer->tensors[i].rank);
        data += CRIA_ROUND_UP(writer->tensors[i].size, writer->alignment);
    }
    return CRIA_ROUND_UP(header + more, writer->alignment) + data;
}

/* Pads something of `size` bytes that has just been written. */
static cria_status pad(cria_gguf_writer *writer, uint64_t size, cria_error *err)
{
    static const char zeros[CRIA_GGUF_ALIGNMENT];
    for (uint64_t left = -size % writer->alignment, step; left; left -= step) {
        step = CRIA_MIN(left, sizeof zeros);
        CRIA_TRY(cria_writer_add(writer->file, zeros, step, err));
    }
    return CRIA_OK;
}

static cria_status write_header(cria_gguf_writer *writer, cria_error *err)
{
    cria_buffer header = {0};
    cria_buffer_add_string(&header, "GGUF");
    add_u32(&header, 3);
    add_u64(&header, writer->n_tensors);
    add_u64(&header, writer->n_keys);
    for (size_t i = 0; i < writer->n_keys; i++)
        cria_buffer_add(&header, writer->keys[i].bytes.data, writer->keys[i].bytes.size);
    uint64_t offset = 0;
    for (size_t i = 0; i < writer->n_tensors; i++) {
        const cria_tensor *tensor = &writer->tensors[i];
        add_text(&header, cria_text_of(tensor->name));
        add_u32(&header, (uint32_t)tensor->rank);
        cria_buffer_add(&header, tensor->shape, tensor->rank * sizeof *tensor->shape);
        add_u32(&header, tensor->type->type);
        add_u64(&header, offset);
        offset += CRIA_ROUND_UP(tensor->size, writer->alignment);
    }
    writer->streaming = true;
    cria_status status = header.failed ? cria_fail_memory(err) : CRIA_OK;
    if (status == CRIA_OK) status = cria_writer_add(writer->file, header.data, header.size, err);
    if (status == CRIA_OK) status = pad(writer, header.size, err);
    cria_buffer_free(&header);
    return status;
}

static cria_status stream(cria_gguf_writer *writer, const char *bytes, size_t size, cria_error *err)
{
    if (!writer->streaming) CRIA_TRY(write_header(writer, err));
    while (size) {
        if (writer->current == writer->n_tensors)
            return cria_fail(err, CRIA_BAD_INPUT, "%zu bytes came after the last tensor", size);
        const uint64_t total = writer->tensors[writer->current].size;
        const size_t step = CRIA_MIN(size, total - writer->written);
        CRIA_TRY(cria_writer_add(writer->file, bytes, step, err));
        bytes += step;
        size -= step;
        writer->written += step;
        if (writer->written < total) break;
        CRIA_TRY(pad(writer, total, err));
        writer->current++;
        writer->written = 0;
    }
    return CRIA_OK;
}

cria_status cria_gguf_write(cria_gguf_writer *writer, const void *bytes, size_t size,
                            cria_error *err)
{
    if (writer->status == CRIA_OK) writer->status = stream(writer, bytes, size, &writer->problem);
    if (writer->status != CRIA_OK && err) *err = writer->problem;
    return writer->status;
}

cria_status cria_gguf_writer_sync(cria_gguf_writer *writer, cria_error *err)
{
    CRIA_TRY(cria_gguf_write(writer, NULL, 0, err));
    if (writer->current < writer->n_tensors) {
        const cria_tensor *tensor = &writer->tensors[writer->current];
        return cria_fail(err, CRIA_BAD_INPUT, "tensor %s got %" PRIu64 " of its %" PRIu64 " bytes",
                         tensor->name, writer->written, tensor->size);
    }
    return cria_writer_sync(writer->file, err);
}

cria_status cria_gguf_writer_commit(cria_gguf_writer *writer, cria_error *err)
{
    CRIA_TRY(cria_gguf_writer_sync(writer, err));
    return cria_writer_commit(writer->file, err);
}
