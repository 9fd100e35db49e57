#include "support/check.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/folder.h"
#include "base/json.h"
#include "base/utf8.h"

#define REPLACED "\xef\xbf\xbd"

/* The expected text is what Python's bytes.decode(errors="replace") gives. */
static void repairs_utf8_as_python_does(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"añ€😀", "añ€😀"},
        {"\xe2\x82x", REPLACED "x"},
        {"\xf0\x9f\x98", REPLACED},
        {"\xc0\xaf", REPLACED REPLACED},
        {"\xe0\x80\x80", REPLACED REPLACED REPLACED},
        {"\xed\xa0\x80", REPLACED REPLACED REPLACED},
        {"\xf4\x90\x80\x80", REPLACED REPLACED REPLACED REPLACED},
    };
    for (size_t i = 0; i < CRIA_COUNT(cases); i++) {
        cria_buffer text = {0};
        cria_utf8_add_repaired(&text, cases[i][0], strlen(cases[i][0]));
        assert_string_equal(text.data, cases[i][1]);
        assert_int_equal(cria_utf8_valid(cases[i][0], strlen(cases[i][0])), i == 0);
        cria_buffer_free(&text);
    }
}

static void encodes_only_characters(void **state)
{
    (void)state;
    static const uint32_t points[] = {'a', 0xf1, 0xffff, 0x10ffff, 0xd800, 0x110000, UINT32_MAX};
    cria_buffer text = {0};
    for (size_t i = 0; i < CRIA_COUNT(points); i++) cria_utf8_add(&text, points[i]);
    assert_string_equal(text.data, "añ\xef\xbf\xbf\xf4\x8f\xbf\xbf" REPLACED REPLACED REPLACED);
    cria_buffer_free(&text);
}

static void holds_back_only_what_could_become_a_character(void **state)
{
    (void)state;
    for (size_t size = 0; size <= 4; size++)
        assert_int_equal(cria_utf8_incomplete_tail("a😀", 1 + size), size % 4);
    assert_int_equal(cria_utf8_incomplete_tail("\xed\xa0", 2), 0);
    assert_int_equal(cria_utf8_incomplete_tail("\x80", 1), 0);
}

static void keeps_errors_printable_when_cut_or_quoting(void **state)
{
    (void)state;
    cria_error err;
    cria_error_set(&err, "bad \033[2J\xff");
    cria_error_prefix(&err, "%s: ", "año");
    assert_string_equal(err.message, "año: bad ?[2J?");
    cria_error_set(&err, "%510s€", "");
    assert_int_equal(strlen(err.message), 511);
    assert_true(cria_utf8_valid(err.message, 511));
}

static void refuses_sizes_that_overflow(void **state)
{
    (void)state;
    cria_arena arena = {0};
    assert_null(cria_alloc(SIZE_MAX / 2 + 2, 2));
    assert_null(cria_arena_alloc(&arena, SIZE_MAX - 3, 1));
    assert_null(cria_pages_alloc(SIZE_MAX, true));
}

static void lets_a_buffer_append_itself(void **state)
{
    (void)state;
    cria_buffer buffer = {0};
    cria_buffer_printf(&buffer, "%d", 12);
    for (int i = 0; i < 18; i++) cria_buffer_add(&buffer, buffer.data, buffer.size);
    assert_int_equal(strspn(buffer.data, "12"), 2 << 18);
    cria_buffer_free(&buffer);
}

static void reads_text_however_it_was_saved(void **state)
{
    (void)state;
#define BYTES(literal)                                                                             \
    {                                                                                              \
        literal, sizeof(literal) - 1                                                               \
    }
    static const cria_text saved[] = {
        BYTES("\"😀\"\r\n"),
        BYTES("\xef\xbb\xbf\"😀\"\r\n"),
        BYTES("\xff\xfe\"\0\x3d\xd8\0\xde\"\0\r\0\n\0"),
        BYTES("\xfe\xff\0\"\xd8\x3d\xde\0\0\"\0\r\0\n"),
    };
    char path[] = "text-XXXXXX";
    close(mkstemp(path));
    for (size_t i = 0; i < CRIA_COUNT(saved); i++) {
        cria_buffer text = {0};
        json_t *json;
        assert_int_equal(cria_write_file(path, saved[i].data, saved[i].size, NULL), CRIA_OK);
        assert_int_equal(cria_read_text(&text, path, NULL), CRIA_OK);
        assert_string_equal(text.data, saved[0].data);
        assert_int_equal(cria_json_load(&json, path, NULL), CRIA_OK);
        assert_string_equal(json_string_value(json), "😀");
        json_decref(json);
        cria_buffer_free(&text);
    }
    cria_file_remove(path);
}

static void refuses_a_path_that_was_cut_to_fit(void **state)
{
    (void)state;
    /* Cut any shorter, it would be a valid name for a file in this folder. */
    cria_buffer path = {0};
    while (path.size < sizeof(cria_path) - 64) cria_buffer_add_string(&path, "./");
    cria_buffer_printf(&path, "%0128d", 0);
    assert_int_equal(cria_write_file(path.data, "x", 1, NULL), CRIA_IO);
    assert_int_equal(cria_make_folders(path.data, NULL), CRIA_IO);
    cria_buffer_free(&path);
}

static void mends_json_that_jansson_refuses(void **state)
{
    (void)state;
    const char *text =
        "[\"\\ud83d \\ud83d\\ude00\\uDE00 \\\\ud83d \\\" 99999999999999999999\\ud83d\","
        "18446744073709551616, -9223372036854775808, 0.100000000000000000000000]";
    json_t *json;
    assert_int_equal(cria_json_parse(&json, cria_text_of(text), "it", NULL), CRIA_OK);
    assert_string_equal(json_string_value(json_array_get(json, 0)),
                        "\uFFFD 😀\uFFFD \\ud83d \" 99999999999999999999\uFFFD");
    assert_true(json_real_value(json_array_get(json, 1)) == 0x1p64);
    assert_true(json_integer_value(json_array_get(json, 2)) == INT64_MIN);
    assert_true(json_real_value(json_array_get(json, 3)) == 0.1);
    json_decref(json);
    for (size_t size = 1; size < strlen(text); size++)
        assert_int_equal(cria_json_parse(&json, (cria_text){text, size}, "it", NULL),
                         CRIA_BAD_INPUT);
}

static void says_where_json_is_wrong(void **state)
{
    (void)state;
    json_t *json;
    cria_error err;
    assert_int_equal(cria_json_parse(&json, cria_text_of("[1,\n 2,]"), "it", &err), CRIA_BAD_INPUT);
    assert_non_null(strstr(err.message, "line 2, column 4"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(repairs_utf8_as_python_does),
        cmocka_unit_test(encodes_only_characters),
        cmocka_unit_test(holds_back_only_what_could_become_a_character),
        cmocka_unit_test(keeps_errors_printable_when_cut_or_quoting),
        cmocka_unit_test(refuses_sizes_that_overflow),
        cmocka_unit_test(lets_a_buffer_append_itself),
        cmocka_unit_test(reads_text_however_it_was_saved),
        cmocka_unit_test(refuses_a_path_that_was_cut_to_fit),
        cmocka_unit_test(mends_json_that_jansson_refuses),
        cmocka_unit_test(says_where_json_is_wrong),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
