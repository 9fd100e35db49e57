#include "workshop/convert/convert.h"

#include "workshop/convert/defaults.h"
#include "workshop/convert/vocabulary/vocabulary.h"

#include <math.h>
#include <string.h>

enum { PIECE = 1 << 16 }; /* Values converted at once: a multiple of every block. */

typedef struct converter {
    const cria_conversion *request;
    cria_checkpoint checkpoint;
    cria_importer importer;
    cria_gguf_writer *writer;
    uint64_t done, total;
    float values[PIECE], expanded[PIECE];
    uint8_t encoded[PIECE * sizeof(float)];
} converter;

const cria_type_info *cria_convert_type_named(const char *name)
{
    const cria_type_info *type = cria_type_named(name);
    return type && cria_is_among(type->name, "f32|f16|bf16|q8_0") ? type : NULL;
}

const cria_type_info *cria_convert_type(const cria_import_target *target,
                                        const cria_type_info *wanted)
{
    const cria_view *view = target->view;
    if (view->type->type == CRIA_I32) return view->type;
    if (target->keep_f32 || (wanted && wanted->type == CRIA_F32)) return cria_type_find(CRIA_F32);
    if (view->type->type == CRIA_MXFP4) return view->type;
    if (!wanted) return cria_type_find(view->precision);
    return cria_view_size(view, -1) % wanted->block == 0 ? wanted : cria_type_find(CRIA_F16);
}

/* GGUF's general.file_type, which names the type that most of the bytes have. */
static uint32_t file_type(const uint64_t bytes[CRIA_TYPE_LIMIT])
{
    static const struct {
        cria_type type;
        uint32_t label;
    } labels[] = {{CRIA_F32, 0}, {CRIA_F16, 1}, {CRIA_Q8_0, 7}, {CRIA_BF16, 32}, {CRIA_MXFP4, 38}};
    size_t best = 0;
    for (size_t i = 1; i < CRIA_COUNT(labels); i++)
        if (bytes[labels[i].type] > bytes[labels[best].type]) best = i;
    return labels[best].label;
}

static void declare_tensors(converter *c)
{
    uint64_t bytes[CRIA_TYPE_LIMIT] = {0};
    for (size_t i = 0; i < c->importer.n_targets; i++) {
        const cria_import_target *target = &c->importer.targets[i];
        const cria_view *view = target->view;
        const cria_type_info *type = cria_convert_type(target, c->request->type);
        int64_t shape[CRIA_VIEW_AXES];
        for (int axis = 0; axis < view->rank; axis++) shape[axis] = cria_view_size(view, -1 - axis);
        cria_gguf_put_tensor(c->writer, target->name, type, view->rank, shape);
        const size_t size = cria_type_size(type, (size_t)cria_view_count(view));
        bytes[type->type] += size;
        c->total += size;
    }
    cria_gguf_put_u32(c->writer, "general.file_type", file_type(bytes));
    cria_gguf_put_u32(c->writer, "general.quantization_version", 2);
}

/* The model is called after the last part of its folder's path, if that says anything. */
static void declare_name(cria_gguf_writer *writer, const char *folder)
{
    size_t end = strlen(folder), begin;
    while (end > 0 && folder[end - 1] == '/') end--;
    for (begin = end; begin > 0 && folder[begin - 1] != '/';) begin--;
    if (strspn(folder + begin, ".") < end - begin)
        cria_gguf_put_repaired(writer, "general.name", (cria_text){folder + begin, end - begin});
}

cria_status cria_convert_keys(cria_importer *importer, cria_checkpoint *checkpoint,
                              cria_gguf_writer *writer, cria_error *err)
{
    const char *folder = checkpoint->folder;
    const cria_status status = cria_importer_run(importer, checkpoint, writer, err);
    if (status != CRIA_OK) {
        cria_error_prefix(err, "%s: ", folder);
        return status;
    }
    declare_name(writer, folder);
    CRIA_TRY(cria_convert_sampling(writer, checkpoint->generation_config, err));
    CRIA_TRY(cria_convert_pooling(importer, folder, err));
    const int64_t tokens =
        cria_view_size(cria_importer_target(importer, "token_embd.weight")->view, 0);
    return cria_convert_vocabulary(writer, checkpoint, tokens, err);
}

/* f16 would clamp a large value, and q8_0 would spoil its whole block. */
static cria_status check_range(const char *name, const cria_type_info *type, const float *values,
                               size_t count, cria_error *err)
{
    if (type->type != CRIA_F16 && type->type != CRIA_Q8_0) return CRIA_OK;
    const float largest = type->type == CRIA_F16 ? 65504.0f : 65504.0f * 127;
    for (size_t i = 0; i < count; i++)
        if (!(fabsf(values[i]) <= largest))
            return cria_fail(err, CRIA_BAD_MODEL,
                             "tensor %s holds %g, which %s cannot; convert to bf16 or f32 instead",
                             name, values[i], type->name);
    return CRIA_OK;
}

static cria_status write_piece(converter *c, const cria_import_target *target, int64_t first,
                               size_t count, cria_view_pass *pass)
{
    const cria_view *view = target->view;
    const cria_type_info *type = cria_convert_type(target, c->request->type);
    CRIA_TRY(view->read(view, first, (int64_t)count, c->values, pass));
    const void *bytes = c->values;
    if (type != view->type && view->type->type == CRIA_MXFP4) {
        cria_decode(view->type, c->values, c->expanded, count);
        bytes = c->expanded;
    } else if (type != view->type) {
        CRIA_TRY(check_range(target->name, type, c->values, count, pass->err));
        type->encode(c->values, c->encoded, count);
        bytes = c->encoded;
    }
    const size_t size = cria_type_size(type, count);
    CRIA_TRY(cria_gguf_write(c->writer, bytes, size, pass->err));
    c->done += size;
    if (c->request->progress) c->request->progress(c->request->user, c->done, c->total);
    return CRIA_OK;
}

static cria_status write_tensor(converter *c, const cria_import_target *target, cria_error *err)
{
    cria_view_pass pass = {.err = err};
    cria_status status = CRIA_OK;
    const int64_t count = cria_view_count(target->view);
    for (int64_t first = 0; first < count && status == CRIA_OK; first += PIECE)
        status = write_piece(c, target, first, (size_t)CRIA_MIN(count - first, PIECE), &pass);
    cria_arena_free(&pass.arena);
    return status;
}

static cria_status run(converter *c, cria_error *err)
{
    CRIA_TRY(cria_checkpoint_open(&c->checkpoint, c->request->folder, err));
    const cria_destination to = {c->request->output, &CRIA_MODEL_FILE};
    CRIA_TRY(cria_gguf_writer_create(&c->writer, &to, err));
    CRIA_TRY(cria_convert_keys(&c->importer, &c->checkpoint, c->writer, err));
    declare_tensors(c);
    for (size_t i = 0; i < c->importer.n_targets; i++)
        CRIA_TRY(write_tensor(c, &c->importer.targets[i], err));
    return cria_gguf_writer_commit(c->writer, err);
}

cria_status cria_convert(const cria_conversion *conversion, cria_error *err)
{
    converter *c = cria_alloc(1, sizeof *c);
    if (!c) return cria_fail_memory(err);
    c->request = conversion;
    const cria_status status = run(c, err);
    cria_gguf_writer_close(c->writer);
    cria_importer_free(&c->importer);
    cria_checkpoint_close(&c->checkpoint);
    cria_free(c);
    return status;
}
