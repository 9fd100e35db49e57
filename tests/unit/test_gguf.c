/* The reader and the writer against a file that the `gguf` Python package wrote. */
#include "support/check.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/folder.h"
#include "format/gguf_writer.h"

static const char sample_path[] = CRIA_SOURCE_DIR "/tests/data/sample.gguf";
static char folder[] = "gguf-XXXXXX", scratch[64];
static cria_gguf *sample;

static int set_up(void **state)
{
    (void)state;
    if (!mkdtemp(folder)) return 1;
    snprintf(scratch, sizeof scratch, "%s/scratch.gguf", folder);
    return cria_gguf_open(&sample, sample_path, NULL) != CRIA_OK;
}

static int tear_down(void **state)
{
    (void)state;
    cria_gguf_close(sample);
    cria_file_remove(scratch);
    return rmdir(folder);
}

static void reads_every_kind_of_key(void **state)
{
    (void)state;
    static const struct {
        const char *name;
        int64_t value;
    } whole[] = {{"u8", 255},        {"i8", -128},          {"u16", 65535},
                 {"i16", -32768},    {"u32", UINT32_MAX},   {"i32", INT32_MIN},
                 {"u64", 1ll << 40}, {"i64", -(1ll << 40)}, {"bool", 1}};
    for (size_t i = 0; i < CRIA_COUNT(whole); i++)
        assert_int_equal(cria_gguf_int(sample, whole[i].name, 7), whole[i].value);
    assert_true(cria_gguf_float(sample, "f32", 7) == 0.25);
    assert_true(cria_gguf_float(sample, "f64", 7) == 0.1);
    assert_true(cria_gguf_float(sample, "i8", 7) == -128);
    assert_string_equal(cria_gguf_string(sample, "general.architecture", ""), "sample");

    const cria_gguf_key *strings = cria_gguf_find_key(sample, "strings");
    assert_int_equal(strings->count, 3);
    assert_true(cria_text_is(strings->strings[0], "año") && cria_text_is(strings->strings[1], ""));
    assert_int_equal(strings->strings[2].size, 3);
    assert_int_equal(cria_gguf_int_at(cria_gguf_find_key(sample, "numbers"), 1), -1);
}

static void falls_back_on_keys_of_another_nature(void **state)
{
    (void)state;
    assert_int_equal(cria_gguf_int(sample, "absent", 7), 7);
    assert_int_equal(cria_gguf_int(sample, "f32", 7), 7);
    assert_int_equal(cria_gguf_int(sample, "numbers", 7), 7);
    assert_true(cria_gguf_float(sample, "general.architecture", 7) == 7);
    assert_null(cria_gguf_string(sample, "strings", NULL));
}

static void finds_tensors(void **state)
{
    (void)state;
    const cria_tensor *vector = cria_gguf_find_tensor(sample, "vector");
    assert_memory_equal(vector->file->data + vector->offset, ((float[]){1.5f, -2, 3}), 12);
    const cria_tensor *cube = cria_gguf_find_tensor(sample, "cube");
    assert_int_equal(cube->rank, 3);
    assert_memory_equal(cube->shape, ((int64_t[]){4, 3, 2, 1}), sizeof cube->shape);
    const cria_tensor *blocks = cria_gguf_find_tensor(sample, "blocks");
    assert_int_equal(blocks->type->type, CRIA_Q8_0);
    assert_int_equal(blocks->size, 32 * 34);
    assert_int_equal(blocks->file->data[blocks->offset + 200], 200);
    assert_null(cria_gguf_find_tensor(sample, "u8"));
}

static cria_status open_bytes(cria_gguf **out, const void *bytes, size_t size, cria_error *err)
{
    cria_file_remove(scratch);
    assert_int_equal(cria_file_append(scratch, bytes, size, NULL), CRIA_OK);
    return cria_gguf_open(out, scratch, err);
}

static void refuses_a_cut_at_every_byte(void **state)
{
    (void)state;
    const cria_file *whole = sample->tensors->file;
    for (size_t size = 1; size < whole->size; size++) {
        cria_gguf *gguf;
        cria_error err;
        assert_int_equal(open_bytes(&gguf, whole->data, size, &err), CRIA_BAD_MODEL);
        assert_null(gguf);
        if (!strstr(err.message, "cut off")) fail_msg("at %zu: %s", size, err.message);
    }
}

static void keeps_tensors_in_bounds_whichever_byte_is_damaged(void **state)
{
    (void)state;
    static const uint8_t values[] = {0, 1, 9, 0x40, 0x80, 0xff};
    const cria_file *whole = sample->tensors->file;
    uint8_t *bytes = cria_alloc(whole->size, 1);
    for (size_t i = 0; i < sample->tensors->offset * sizeof values; i++) {
        memcpy(bytes, whole->data, whole->size);
        bytes[i / sizeof values] = values[i % sizeof values];
        cria_gguf *gguf;
        cria_error err;
        const cria_status status = open_bytes(&gguf, bytes, whole->size, &err);
        if (status != CRIA_OK) {
            assert_int_equal(status, CRIA_BAD_MODEL);
            assert_non_null(strstr(err.message, "; "));
            continue;
        }
        for (const cria_tensor *t = gguf->tensors; t < gguf->tensors + gguf->n_tensors; t++)
            assert_true(t->offset <= whole->size && t->size <= whole->size - t->offset);
        cria_gguf_close(gguf);
    }
    cria_free(bytes);
}

static cria_gguf_writer *declare_sample(void)
{
    cria_gguf_writer *writer;
    assert_int_equal(
        cria_gguf_writer_create(&writer, &(cria_destination){scratch, &CRIA_MODEL_FILE}, NULL),
        CRIA_OK);
    cria_gguf_put_u32(writer, "general.architecture", 0); /* Replaced just below. */
    for (size_t i = 0; i < sample->n_keys; i++) cria_gguf_put(writer, &sample->keys[i]);
    cria_gguf_put_string(writer, "general.architecture", "sample");
    cria_gguf_put_f32(writer, "f32", 0.25f);
    cria_gguf_put_bool(writer, "bool", true);
    cria_gguf_put_array(writer, "numbers", CRIA_GGUF_I32, (int32_t[]){3, -1, 4}, 3);
    for (const cria_tensor *t = sample->tensors; t < sample->tensors + sample->n_tensors; t++)
        cria_gguf_put_tensor(writer, t->name, t->type, t->rank, t->shape);
    return writer;
}

static void writes_the_same_bytes_from_pieces_that_straddle_tensors(void **state)
{
    (void)state;
    cria_file_remove(scratch);
    cria_buffer data = {0};
    for (const cria_tensor *t = sample->tensors; t < sample->tensors + sample->n_tensors; t++)
        cria_buffer_add(&data, t->file->data + t->offset, t->size);
    cria_gguf_writer *writer = declare_sample();
    for (size_t at = 0; at < data.size; at += 7)
        cria_gguf_write(writer, data.data + at, CRIA_MIN(7, data.size - at), NULL);
    assert_int_equal(cria_gguf_writer_commit(writer, NULL), CRIA_OK);
    cria_gguf_writer_close(writer);
    cria_buffer_free(&data);

    cria_file ours;
    assert_int_equal(cria_file_open(&ours, scratch, NULL), CRIA_OK);
    assert_int_equal(ours.size, sample->tensors->file->size);
    assert_memory_equal(ours.data, sample->tensors->file->data, ours.size);
    cria_file_close(&ours);
}

static void leaves_the_old_file_when_a_tensor_is_short(void **state)
{
    (void)state;
    cria_error err;
    const cria_file *old = sample->tensors->file;
    assert_int_equal(cria_write_file(scratch, old->data, old->size, NULL), CRIA_OK);
    cria_gguf_writer *writer = declare_sample();
    assert_int_equal(cria_gguf_write(writer, "12345", 5, NULL), CRIA_OK);
    assert_int_equal(cria_gguf_writer_commit(writer, &err), CRIA_BAD_INPUT);
    assert_string_equal(err.message, "tensor vector got 5 of its 12 bytes");
    cria_gguf_writer_close(writer);
    assert_int_equal(cria_path_inspect(scratch).size, old->size);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_every_kind_of_key),
        cmocka_unit_test(falls_back_on_keys_of_another_nature),
        cmocka_unit_test(finds_tensors),
        cmocka_unit_test(refuses_a_cut_at_every_byte),
        cmocka_unit_test(keeps_tensors_in_bounds_whichever_byte_is_damaged),
        cmocka_unit_test(writes_the_same_bytes_from_pieces_that_straddle_tensors),
        cmocka_unit_test(leaves_the_old_file_when_a_tensor_is_short),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
