/* What cria makes of a container's limits. This program's fopen hides libc's from the library, and
 * serves made-up files of /proc and /sys. */
#include "support/check.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/cpu.h"
#include "base/memory.h"

#define GROUP "/sys/fs/cgroup/"
#define FILES(...) (files = (const fake_file[]){__VA_ARGS__, {0}})

typedef struct fake_file {
    const char *path, *text;
} fake_file;

static const fake_file *files;
static const fake_file IN_A_POD = {"/proc/self/cgroup", "0::/pod/cria\n"};
static const fake_file PLENTY = {"/proc/meminfo", "MemFree: 1 kB\nMemAvailable: 9000 kB\n"};

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
FILE *fopen(const char *path, const char *mode)
{
    for (const fake_file *file = files; file && file->path; file++)
        if (strcmp(file->path, path) == 0)
            return fmemopen((void *)file->text, strlen(file->text), mode);
    errno = ENOENT;
    return NULL;
}

static void a_cpu_quota_is_rounded_down(void **state)
{
    (void)state;
    FILES(IN_A_POD, {GROUP "pod/cria/cpu.max", "max 100000\n"});
    const int cores = cria_cpu_cores();
    if (cores < 2) skip();
    FILES(IN_A_POD, {GROUP "pod/cria/cpu.max", "190000 100000\n"});
    assert_int_equal(cria_cpu_cores(), 1);
    FILES(IN_A_POD, {GROUP "pod/cria/cpu.max", "max 100000\n"}, {GROUP "pod/cpu.max", "20 100\n"});
    assert_int_equal(cria_cpu_cores(), 1);
    FILES(IN_A_POD, {GROUP "pod/cpu.max", "900000000 100000\n"});
    assert_int_equal(cria_cpu_cores(), cores);
    FILES({GROUP "cpu/cpu.cfs_quota_us", "150000\n"}, {GROUP "cpu/cpu.cfs_period_us", "100000\n"});
    assert_int_equal(cria_cpu_cores(), 1);
    FILES({GROUP "cpu/cpu.cfs_quota_us", "-1\n"}, {GROUP "cpu/cpu.cfs_period_us", "100000\n"});
    assert_int_equal(cria_cpu_cores(), cores);
}

static void page_cache_counts_as_free_memory(void **state)
{
    (void)state;
    FILES(PLENTY, IN_A_POD, {GROUP "pod/cria/memory.max", "max\n"});
    assert_int_equal(cria_memory_available(), 9000 * 1024);
    FILES(PLENTY, IN_A_POD, {GROUP "pod/cria/memory.max", "max\n"},
          {GROUP "pod/memory.max", "8000\n"}, {GROUP "pod/memory.current", "7900\n"},
          {GROUP "pod/memory.stat", "anon 900\ninactive_file 5000\nactive_file 2000\n"});
    assert_int_equal(cria_memory_available(), 8000 - 900);
    FILES(PLENTY, {"/proc/self/cgroup", "4:memory:/old\n"},
          {GROUP "memory/old/memory.limit_in_bytes", "8000\n"},
          {GROUP "memory/old/memory.usage_in_bytes", "8100\n"},
          {GROUP "memory/old/memory.stat", "total_inactive_file 3000\n"});
    assert_int_equal(cria_memory_available(), 8000 - 5100);
}

static void the_lowest_throttle_or_limit_of_any_level_counts(void **state)
{
    (void)state;
    FILES(PLENTY, IN_A_POD, {GROUP "pod/cria/memory.max", "max\n"},
          {GROUP "pod/cria/memory.high", "5000\n"}, {GROUP "pod/cria/memory.current", "100\n"});
    assert_int_equal(cria_memory_available(), 4900);
    FILES(PLENTY, IN_A_POD, {GROUP "pod/cria/memory.high", "max\n"},
          {GROUP "pod/memory.max", "8000\n"}, {GROUP "pod/memory.high", "6000\n"});
    assert_int_equal(cria_memory_available(), 6000);
    FILES(PLENTY, IN_A_POD, {GROUP "pod/cria/memory.max", "3000\n"},
          {GROUP "pod/cria/memory.high", "4000\n"}, {GROUP "memory.high", "3500\n"});
    assert_int_equal(cria_memory_available(), 3000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_cpu_quota_is_rounded_down),
        cmocka_unit_test(page_cache_counts_as_free_memory),
        cmocka_unit_test(the_lowest_throttle_or_limit_of_any_level_counts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
