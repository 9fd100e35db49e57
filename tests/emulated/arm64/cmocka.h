/* The few names of cmocka that the kernel tests use. The first failure ends the program. */
#pragma once

#include <stddef.h>
#include <string.h>

struct CMUnitTest {
    const char *name;
    void (*test_func)(void **state);
    void *setup_func, *teardown_func; /* Must be NULL. */
    void *initial_state;
};

_Noreturn void fail_msg(const char *format, ...) __attribute__((format(printf, 1, 2)));
int _cmocka_run_group_tests(const char *group, const struct CMUnitTest *tests, size_t count,
                            void *setup, void *teardown);

#define cmocka_unit_test(function) ((struct CMUnitTest){#function, function})
#define cmocka_run_group_tests(tests, setup, teardown)                                             \
    _cmocka_run_group_tests(#tests, tests, sizeof(tests) / sizeof *(tests), setup, teardown)

#define assert_true(x) ((x) ? (void)0 : fail_msg("%s:%d: %s", __FILE__, __LINE__, #x))
#define assert_int_equal(a, b) assert_true((a) == (b))
#define assert_int_not_equal(a, b) assert_true((a) != (b))
#define assert_memory_equal(a, b, size) assert_true(memcmp(a, b, size) == 0)
#define skip() fail_msg("%s:%d: nothing may be skipped under emulation", __FILE__, __LINE__)
