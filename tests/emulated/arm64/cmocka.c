#include "cmocka.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void fail_msg(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    exit(EXIT_FAILURE);
}

int _cmocka_run_group_tests(const char *group, const struct CMUnitTest *tests, size_t count,
                            void *setup, void *teardown)
{
    assert_true(!setup && !teardown);
    for (size_t i = 0; i < count; i++) {
        assert_true(!tests[i].setup_func && !tests[i].teardown_func);
        fprintf(stderr, "%s: %s\n", group, tests[i].name);
        void *state = tests[i].initial_state;
        tests[i].test_func(&state);
    }
    return 0;
}
