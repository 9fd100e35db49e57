#include "workshop/convert/split.h"

#include <string.h>

#include "base/limits.h"
#include "format/gguf_writer.h"

enum { PIECE = 4 << 20, PADDING = 32 };

typedef struct copier {
    const cria_parts *parts;
    cria_parts_progress *progress;
    void *user;
    uint64_t done;
    cria_gguf_writer **writers; /* One for each part. */
    uint8_t *piece;
} copier;

static cria_status plan(cria_parts *parts, cria_split_limits limits, cria_error *err)
{
    const cria_gguf *source = parts->source;
    cria_file_part *part = parts->items = cria_alloc(source->n_tensors + 1, sizeof *part);
    if (!part) return cria_fail_memory(err);
    for (size_t i = 0; i < source->n_tensors; i++) {
        const uint64_t bytes = CRIA_ROUND_UP(source->tensors[i].size, PADDING);
        const bool full = part->count == limits.tensors || part->bytes + bytes > limits.bytes;
        if (i == 0 ? limits.empty_first : full) *++part = (cria_file_part){.first = i};
        part->count++;
        part->bytes += bytes;
    }
    parts->count = (size_t)(part - parts->items) + 1;
    if (parts->count > CRIA_MAX_PARTS)
        return cria_fail(err, CRIA_BAD_INPUT,
                         "that would make %zu parts, and the limit is %d; make them larger",
                         parts->count, CRIA_MAX_PARTS);

    /* The user gives only the stem of numbered parts, so those must be new. */
    for (size_t i = 0; i < parts->count; i++) {
        const cria_path path = cria_parts_path(parts, i);
        const cria_destination to = {path.text, &CRIA_MODEL_FILE, parts->numbered,
                                     (const char *[]){source->path, NULL}};
        CRIA_TRY(cria_destination_check(&to, err));
    }
    return CRIA_OK;
}

cria_status cria_parts_split(cria_parts *out, const cria_gguf *source, const char *stem,
                             cria_split_limits limits, cria_error *err)
{
    *out = (cria_parts){source, stem, .numbered = true};
    return plan(out, limits, err);
}

cria_status cria_parts_merge(cria_parts *out, const cria_gguf *source, const char *path,
                             cria_error *err)
{
    *out = (cria_parts){source, path};
    if (cria_gguf_int(source, "split.count", 0) < 1)
        return cria_fail(err, CRIA_BAD_INPUT,
                         "%s is whole already; to merge, name a part such as "
                         "MODEL-00001-of-00003.gguf",
                         source->path);
    return plan(out, (cria_split_limits){SIZE_MAX, UINT64_MAX, false}, err);
}

cria_path cria_parts_path(const cria_parts *parts, size_t index)
{
    if (!parts->numbered) return cria_path_printf("%s", parts->output);
    const cria_gguf_split split = {.stem_size = strlen(parts->output), .count = (int)parts->count};
    return cria_gguf_split_name(parts->output, split, (int)index + 1);
}

static void declare(cria_gguf_writer *writer, const cria_parts *parts, size_t index)
{
    static const char *const own[] = {"split.no", "split.count", "split.tensors.count"};
    const cria_gguf *source = parts->source;
    for (size_t i = 0; index == 0 && i < source->n_keys; i++) {
        bool kept = true;
        for (size_t k = 0; k < CRIA_COUNT(own); k++)
            kept &= strcmp(source->keys[i].name, own[k]) != 0;
        if (kept) cria_gguf_put(writer, &source->keys[i]);
    }
    if (parts->numbered) {
        cria_gguf_put_scalar(writer, own[0], CRIA_GGUF_U16, &(uint16_t){(uint16_t)index});
        cria_gguf_put_scalar(writer, own[1], CRIA_GGUF_U16, &(uint16_t){(uint16_t)parts->count});
        cria_gguf_put_scalar(writer, own[2], CRIA_GGUF_I32, &(int32_t){(int32_t)source->n_tensors});
    }
    const cria_file_part *part = &parts->items[index];
    for (size_t i = part->first; i < part->first + part->count; i++) {
        const cria_tensor *t = &source->tensors[i];
        cria_gguf_put_tensor(writer, t->name, t->type, t->rank, t->shape);
    }
}

static cria_status write_part(copier *c, size_t index, cria_error *err)
{
    const cria_file_part *part = &c->parts->items[index];
    const cria_path path = cria_parts_path(c->parts, index);
    const cria_destination to = {path.text, &CRIA_MODEL_FILE, c->parts->numbered};
    CRIA_TRY(cria_gguf_writer_create(&c->writers[index], &to, err));
    cria_gguf_writer *writer = c->writers[index];
    declare(writer, c->parts, index);
    for (size_t i = part->first; i < part->first + part->count; i++) {
        const cria_tensor *t = &c->parts->source->tensors[i];
        for (uint64_t at = 0; at < t->size; at += PIECE) {
            const size_t size = (size_t)CRIA_MIN(t->size - at, PIECE);
            CRIA_TRY(cria_file_read(t->file, t->offset + at, c->piece, size, err));
            CRIA_TRY(cria_gguf_write(writer, c->piece, size, err));
            c->progress(c->user, c->done += size, c->parts->source->tensor_bytes);
        }
    }
    return cria_gguf_writer_sync(writer, err);
}

cria_status cria_parts_write(const cria_parts *parts, cria_parts_progress *progress, void *user,
                             cria_error *err)
{
    copier c = {parts, progress, user, .writers = cria_alloc(parts->count, sizeof *c.writers),
                .piece = cria_alloc(PIECE, 1)};
    cria_status status = c.writers && c.piece ? CRIA_OK : cria_fail_memory(err);
    for (size_t i = 0; status == CRIA_OK && i < parts->count; i++) status = write_part(&c, i, err);
    for (size_t i = 0; status == CRIA_OK && i < parts->count; i++)
        status = cria_gguf_writer_commit(c.writers[i], err);
    for (size_t i = 0; c.writers && i < parts->count; i++) cria_gguf_writer_close(c.writers[i]);
    cria_free((void *)c.writers);
    cria_free(c.piece);
    return status;
}
