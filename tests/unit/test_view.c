#include "support/check.h"

#include "format/view.h"

static cria_arena arena;

static int release(void **state)
{
    (void)state;
    cria_arena_free(&arena);
    return 0;
}

/* [a][b][c], each value being its own index. */
static cria_view *counting(int64_t a, int64_t b, int64_t c)
{
    float *values = cria_arena_alloc(&arena, (size_t)(a * b * c), sizeof *values);
    for (int64_t i = 0; i < a * b * c; i++) values[i] = (float)i;
    return cria_view_reshape(cria_view_constant(&arena, values, a * b * c), a, b, c);
}

/* Reads in pieces of 7, which begin and end inside runs. */
static const float *read_all(const cria_view *view, int64_t count)
{
    assert_int_equal(cria_view_count(view), count);
    float *out = cria_arena_alloc(&arena, (size_t)count, sizeof *out);
    cria_view_pass pass = {0};
    for (int64_t at = 0; at < count; at += 7)
        assert_int_equal(view->read(view, at, CRIA_MIN(7, count - at), out + at, &pass), CRIA_OK);
    cria_arena_free(&pass.arena);
    return out;
}

#define assert_values(view, ...)                                                                   \
    do {                                                                                           \
        const float want[] = {__VA_ARGS__};                                                        \
        assert_memory_equal(read_all(view, CRIA_COUNT(want)), want, sizeof want);                  \
    } while (0)

static void rearranges(void **state)
{
    (void)state;
    cria_view *view = counting(2, 2, 3);
    assert_values(cria_view_slice(view, 0, 1, -1, 1), 6, 7, 8, 9, 10, 11);
    assert_values(cria_view_slice(view, -1, 0, -1, 2), 0, 2, 3, 5, 6, 8, 9, 11);
    assert_values(cria_view_transpose(view), 0, 3, 1, 4, 2, 5, 6, 9, 7, 10, 8, 11);
    assert_values(cria_view_regroup(cria_view_reshape(view, -1), 0, 1, 2, 3, -1), 0, 1, 6, 7, 2, 3,
                  8, 9, 4, 5, 10, 11);
    cria_view *parts[] = {cria_view_slice(view, 2, 2, 1, 1),
                          cria_view_reshape(cria_view_constant(&arena, (float[8]){0}, 8), 2, 2, 2)};
    assert_values(cria_view_join(parts, 2, -1), 2, 0, 0, 5, 0, 0, 8, 0, 0, 11, 0, 0);
}

static void moves_long_runs(void **state)
{
    (void)state;
    static const int source_row[] = {0, 3, 1, 4, 2, 5, 6, 9, 7, 10, 8, 11};
    const float *got = read_all(cria_view_regroup(counting(2, 6, 40), 1, -1, 2, 3, 1), 480);
    for (int i = 0; i < 480; i++) assert_int_equal((int)got[i], source_row[i / 40] * 40 + i % 40);
}

static void passes_problems_on(void **state)
{
    (void)state;
    cria_view *view = counting(2, 2, 3), *parts[] = {view, counting(2, 3, 3)};
    cria_view *bad[] = {
        cria_view_reshape(view, 5, -1),          cria_view_reshape(view, -1, -1),
        cria_view_slice(view, 3, 0, 1, 1),       cria_view_slice(view, 2, 1, 2, 2),
        cria_view_slice(view, 0, 0, 1, 0),       cria_view_regroup(view, 2, -1, 2, 1, 1),
        cria_view_regroup(view, 2, -1, 0, 1, 1), cria_view_join(parts, 2, 0),
    };
    for (size_t i = 0; i < CRIA_COUNT(bad); i++) {
        assert_non_null(bad[i]->problem);
        assert_ptr_equal(cria_view_transpose(bad[i]), bad[i]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rearranges),
        cmocka_unit_test(moves_long_runs),
        cmocka_unit_test(passes_problems_on),
    };
    return cmocka_run_group_tests(tests, NULL, release);
}
