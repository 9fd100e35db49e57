/* Stop strings, against a search of the whole text. */
#include "support/check.h"

#include <string.h>

#include "sample/stops.h"

static void expect_feed(cria_stops *stops, const char *in, const char *out)
{
    assert_true(cria_text_is(cria_stops_feed(stops, cria_text_of(in)), out));
}

static void only_a_possible_stop_is_held(void **state)
{
    (void)state;
    cria_stops stops = {0};
    assert_int_equal(cria_stops_add(&stops, cria_text_of("ee fo"), NULL), CRIA_OK);
    expect_feed(&stops, "two", "two");
    expect_feed(&stops, " three", " thr");
    assert_true(cria_text_is(cria_stops_flush(&stops), "ee"));
    expect_feed(&stops, " four three", " four thr");
    expect_feed(&stops, " four", "");
    assert_true(cria_text_is(stops.found, "ee fo"));
    assert_int_equal(cria_stops_flush(&stops).size, 0);
    cria_stops_free(&stops);
}

static void random_text(uint64_t *seed, char *out, size_t size)
{
    for (size_t i = 0; i < size; i++) out[i] = "aab"[check_random(seed) % 3];
    out[size] = '\0';
}

static void any_split_equals_a_plain_search(void **state)
{
    (void)state;
    enum { SIZE = 40 };
    uint64_t seed = 3;
    for (int round = 0; round < 3000; round++) {
        cria_stops stops = {0};
        char text[SIZE + 1], string[10];
        size_t start = SIZE, end = SIZE + 1;
        random_text(&seed, text, SIZE);
        for (int i = 0; i < 3; i++) {
            random_text(&seed, string, 3 + check_random(&seed) % 7);
            assert_int_equal(cria_stops_add(&stops, cria_text_of(string), NULL), CRIA_OK);
            const char *found = strstr(text, string);
            if (!found) continue;
            const size_t from = (size_t)(found - text), to = from + strlen(string);
            if (to > end || (to == end && from > start)) continue;
            start = from;
            end = to;
        }
        cria_buffer out = {0};
        for (size_t at = 0, size; at <= SIZE; at += size) {
            size = at < SIZE ? 1 + check_random(&seed) % (SIZE - at) % 5 : 1;
            const cria_text piece = at < SIZE
                                        ? cria_stops_feed(&stops, (cria_text){text + at, size})
                                        : cria_stops_flush(&stops);
            cria_buffer_add(&out, piece.data, piece.size);
        }
        assert_int_equal(out.size, start);
        if (start) assert_memory_equal(out.data, text, start);
        assert_int_equal(stops.found.size, end > SIZE ? 0 : end - start);
        cria_buffer_free(&out);
        cria_stops_free(&stops);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_possible_stop_is_held),
        cmocka_unit_test(any_split_equals_a_plain_search),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
