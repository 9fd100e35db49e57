#include "format/checkpoint.h"

#include "format/folder.h"

#include <stdio.h>
#include <string.h>

enum { PIECE = 256, MXFP4_BLOCK = 32, DEFAULT_FP8_BLOCK = 128, MAX_NAME = 512 };

/* How a weight is stored. A block of FP8 values shares one scale. */
typedef struct storage {
    const cria_safetensor *values, *scales;
    int64_t block_rows, block_columns;
} storage;

/* The size of the last axis (1) or the one before (2), which is 1 if there is none such. */
static int64_t from_end(const cria_safetensor *tensor, int axis)
{
    return tensor->rank >= axis ? tensor->shape[tensor->rank - axis] : 1;
}

static cria_status read_floats(const cria_view *view, int64_t first, int64_t count, void *out,
                               cria_view_pass *pass)
{
    const storage *stored = view->parameters;
    return cria_safetensor_read(stored->values, first, count, out, NULL, pass->err);
}

static cria_status read_integers(const cria_view *view, int64_t first, int64_t count, void *out,
                                 cria_view_pass *pass)
{
    const cria_safetensor *tensor = ((const storage *)view->parameters)->values;
    int64_t wide[PIECE];
    for (int64_t done = 0; done < count; done += PIECE) {
        const int64_t size = CRIA_MIN(count - done, PIECE);
        CRIA_TRY(cria_safetensor_read(tensor, first + done, size, NULL, wide, pass->err));
        for (int64_t i = 0; i < size; i++) {
            if (wide[i] < INT32_MIN || wide[i] > INT32_MAX)
                return cria_fail(pass->err, CRIA_BAD_MODEL,
                                 "tensor %s holds an integer beyond 32 bits; download it again",
                                 tensor->name);
            ((int32_t *)out)[done + i] = (int32_t)wide[i];
        }
    }
    return CRIA_OK;
}

/* The scale multiplies, even where it is called weight_scale_inv. */
static cria_status read_scaled(const cria_view *view, int64_t first, int64_t count, void *out,
                               cria_view_pass *pass)
{
    const storage *stored = view->parameters;
    const int64_t rows = from_end(stored->values, 2), columns = from_end(stored->values, 1);
    const int64_t down = CRIA_CEIL_DIV(rows, stored->block_rows);
    const int64_t across = CRIA_CEIL_DIV(columns, stored->block_columns);
    CRIA_TRY(cria_safetensor_read(stored->values, first, count, out, NULL, pass->err));

    float scales[PIECE] = {0}, *values = out;
    int64_t held = -PIECE; /* The index of scales[0]. */
    for (int64_t done = 0; done < count;) {
        const int64_t row = (first + done) / columns, column = (first + done) % columns;
        const int64_t index = (row / rows * down + row % rows / stored->block_rows) * across +
                              column / stored->block_columns;
        if (index < held || index >= held + PIECE) {
            held = index;
            const int64_t size = CRIA_MIN(stored->scales->count - held, PIECE);
            CRIA_TRY(cria_safetensor_read(stored->scales, held, size, scales, NULL, pass->err));
        }
        const int64_t rest =
            CRIA_MIN(stored->block_columns - column % stored->block_columns, columns - column);
        for (const int64_t end = CRIA_MIN(done + rest, count); done < end; done++)
            values[done] *= scales[index - held];
    }
    return CRIA_OK;
}

/* Checkpoints put values 2j and 2j + 1 in byte j; GGUF puts values j and j + 16 there. */
static void repack_mxfp4(uint8_t exponent, const uint8_t codes[16], uint8_t out[17])
{
    out[0] = exponent;
    for (int j = 0; j < 16; j++) {
        const int shift = j % 2 * 4;
        out[1 + j] =
            (uint8_t)((codes[j / 2] >> shift & 15) | (codes[8 + j / 2] >> shift & 15) << 4);
    }
}

static cria_status read_mxfp4(const cria_view *view, int64_t first, int64_t count, void *out,
                              cria_view_pass *pass)
{
    const storage *stored = view->parameters;
    const size_t blocks = (size_t)count / MXFP4_BLOCK;
    uint8_t codes[PIECE][16], exponents[PIECE], (*packed)[17] = out;
    for (size_t done = 0; done < blocks; done += PIECE) {
        const size_t size = CRIA_MIN(blocks - done, PIECE);
        const uint64_t block = (uint64_t)first / MXFP4_BLOCK + done;
        CRIA_TRY(cria_file_read(stored->values->file, stored->values->offset + block * 16, codes,
                                size * 16, pass->err));
        CRIA_TRY(cria_file_read(stored->scales->file, stored->scales->offset + block, exponents,
                                size, pass->err));
        for (size_t i = 0; i < size; i++) repack_mxfp4(exponents[i], codes[i], packed[done + i]);
    }
    return CRIA_OK;
}

static bool is_bytes(const cria_safetensor *tensor)
{
    return tensor->dtype == CRIA_DTYPE_U8 || tensor->dtype == CRIA_DTYPE_I8;
}

/* The tensor that has `to` at the end of its name where this one has `from`. */
static const cria_safetensor *sibling(const cria_safetensors *set, const cria_safetensor *tensor,
                                      const char *from, const char *to)
{
    const size_t size = strlen(tensor->name), ending = strlen(from);
    if (size > MAX_NAME || !cria_text_ends_with((cria_text){tensor->name, size}, from)) return NULL;
    char name[2 * MAX_NAME];
    (void)snprintf(name, sizeof name, "%.*s%s", (int)(size - ending), tensor->name, to);
    return cria_safetensors_find(set, name);
}

static const cria_safetensor *find_scales(const cria_safetensors *set,
                                          const cria_safetensor *tensor)
{
    static const char *const spellings[][2] = {
        {"", "_scale_inv"}, {"", "_scale"}, {".weight", ".scale"}, {"_blocks", "_scales"}};
    if (tensor->dtype != CRIA_DTYPE_E4M3 && !is_bytes(tensor)) return NULL;
    for (size_t i = 0; i < CRIA_COUNT(spellings); i++) {
        const cria_safetensor *scales = sibling(set, tensor, spellings[i][0], spellings[i][1]);
        if (scales) return scales;
    }
    return NULL;
}

/* How many of `size` values share each of `count` scales. Shapes alone cannot tell when the last
 * block is short, so the configured size has the first say. */
static int64_t block_size(int64_t size, int64_t count, const json_t *configured)
{
    int64_t block = json_integer_value(configured);
    if (block <= 0 || block > INT32_MAX) block = DEFAULT_FP8_BLOCK;
    if (CRIA_CEIL_DIV(size, block) == count) return block;
    return count > 0 && size % count == 0 ? size / count : 0;
}

static bool describe_fp8(storage *stored, const json_t *config)
{
    const json_t *sizes =
        json_object_get(json_object_get(config, "quantization_config"), "weight_block_size");
    const cria_safetensor *values = stored->values, *scales = stored->scales;
    const int64_t rows = from_end(values, 2), columns = from_end(values, 1);
    const int64_t down = from_end(scales, 2), across = from_end(scales, 1);
    stored->block_rows = block_size(rows, down, json_array_get(sizes, 0));
    stored->block_columns = block_size(columns, across, json_array_get(sizes, 1));
    return stored->block_rows > 0 && stored->block_columns > 0 &&
           scales->dtype != CRIA_DTYPE_UNKNOWN && scales->dtype <= CRIA_DTYPE_U8 &&
           scales->count == values->count / (rows * columns) * down * across;
}

static bool describe_mxfp4(cria_view *result, const storage *stored)
{
    const cria_safetensor *scales = stored->scales;
    if ((scales->dtype != CRIA_DTYPE_U8 && scales->dtype != CRIA_DTYPE_E8M0) || scales->rank < 2 ||
        stored->values->count % 16 != 0 || stored->values->count / 16 != scales->count)
        return false;
    result->type = cria_type_find(CRIA_MXFP4);
    result->rank = scales->rank;
    memcpy(result->shape, scales->shape, sizeof result->shape);
    result->shape[result->rank - 1] *= MXFP4_BLOCK;
    return true;
}

static cria_view *make_view(cria_checkpoint *checkpoint, storage stored)
{
    static const char wrong_scales[] = "its scales do not fit it";
    const cria_safetensor *tensor = stored.values;
    cria_view result = {.rank = CRIA_MAX(tensor->rank, 1),
                        .shape = {1},
                        .type = cria_type_find(CRIA_F32),
                        .precision = tensor->dtype <= CRIA_DTYPE_F32   ? CRIA_F32
                                     : tensor->dtype == CRIA_DTYPE_F16 ? CRIA_F16
                                                                       : CRIA_BF16,
                        .read = read_floats,
                        .arena = &checkpoint->files.arena};
    memcpy(result.shape, tensor->shape, (size_t)tensor->rank * sizeof *result.shape);
    if (tensor->dtype == CRIA_DTYPE_UNKNOWN) {
        result.problem = "cria does not read its number format";
    } else if (tensor->count == 0) {
        result.problem = "it is empty";
    } else if (stored.scales && is_bytes(tensor)) {
        result.read = read_mxfp4;
        if (!describe_mxfp4(&result, &stored)) result.problem = wrong_scales;
    } else if (stored.scales) {
        result.read = read_scaled;
        if (!describe_fp8(&stored, checkpoint->config)) result.problem = wrong_scales;
    } else if (tensor->dtype >= CRIA_DTYPE_U8) {
        result.read = read_integers;
        result.type = cria_type_find(CRIA_I32);
    }
    return cria_view_make(&result, result.read, &stored, sizeof stored);
}

static cria_status list_weights(cria_checkpoint *checkpoint, cria_error *err)
{
    cria_safetensors *set = &checkpoint->files;
    bool *is_scale = cria_arena_alloc(&set->arena, set->n_tensors, sizeof *is_scale);
    checkpoint->weights = cria_arena_alloc(&set->arena, set->n_tensors, sizeof(cria_weight));
    if (!is_scale || !checkpoint->weights) return cria_fail_memory(err);
    for (size_t i = 0; i < set->n_tensors; i++) {
        const cria_safetensor *scales = find_scales(set, &set->tensors[i]);
        if (scales) is_scale[scales - set->tensors] = true;
    }
    for (size_t i = 0; i < set->n_tensors; i++) {
        if (is_scale[i]) continue;
        const cria_safetensor *tensor = &set->tensors[i];
        const storage stored = {.values = tensor, .scales = find_scales(set, tensor)};
        cria_weight *weight = &checkpoint->weights[checkpoint->n_weights++];
        *weight = (cria_weight){tensor->name, make_view(checkpoint, stored), tensor};
        if (sibling(set, tensor, "_blocks", "_scales"))
            weight->name = cria_arena_strndup(&set->arena, tensor->name,
                                              strlen(tensor->name) - strlen("_blocks"));
        if (!weight->name || !weight->view) return cria_fail_memory(err);
    }
    return CRIA_OK;
}

cria_status cria_checkpoint_check(const json_t *config, cria_error *err)
{
    const json_t *settings = json_object_get(config, "quantization_config");
    const char *method = json_string_value(json_object_get(settings, "quant_method"));
    const char *format = json_string_value(json_object_get(settings, "format"));
    if (!method || strcmp(method, "fp8") == 0 || strcmp(method, "mxfp4") == 0 ||
        (format && strcmp(format, "float-quantized") == 0))
        return CRIA_OK;
    return cria_fail(err, CRIA_BAD_MODEL,
                     "this checkpoint is quantized with %s, which cria cannot convert; use the "
                     "original checkpoint, or a GGUF file of it",
                     method);
}

static cria_status refuse_transform(const char *folder, cria_error *err)
{
    const char *name = "hadamard_packing.json";
    if (cria_folder_lacks(folder, name)) return CRIA_OK;
    cria_file file;
    CRIA_TRY(cria_folder_open(&file, folder, name, err));
    cria_file_close(&file);
    return cria_fail(err, CRIA_BAD_MODEL,
                     "%s/%s says that the weights need a Hadamard transform, which cria lacks; use "
                     "another model",
                     folder, name);
}

cria_status cria_checkpoint_open(cria_checkpoint *out, const char *folder, cria_error *err)
{
    *out = (cria_checkpoint){folder};
    if (cria_folder_lacks(folder, "config.json"))
        return cria_fail(err, CRIA_BAD_MODEL,
                         "there is no config.json in %s; name a Hugging Face model's folder",
                         folder);
    CRIA_TRY(cria_folder_json(&out->config, folder, "config.json", err));
    CRIA_TRY(cria_checkpoint_check(out->config, err));
    CRIA_TRY(refuse_transform(folder, err));
    CRIA_TRY(cria_safetensors_open(&out->files, folder, err));
    CRIA_TRY(cria_folder_optional(&out->generation_config, folder, "generation_config.json", err));
    return list_weights(out, err);
}

void cria_checkpoint_close(cria_checkpoint *checkpoint)
{
    json_decref(checkpoint->config);
    json_decref(checkpoint->generation_config);
    cria_safetensors_close(&checkpoint->files);
    *checkpoint = (cria_checkpoint){0};
}
