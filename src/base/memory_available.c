/* How much memory is left, by the machine's count and by that of each enclosing control group. */
#include "base/memory.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct cgroup_version {
    const char *tag; /* Marks our group's line in /proc/self/cgroup. */
    const char *root, *usage;
    const char *limits[2]; /* Beyond the first, a group is killed; beyond the second, throttled. */
    const char *page_cache[2]; /* Lines of memory.stat. */
} cgroup_version;

static const cgroup_version versions[] = {
    {"0::",
     "/sys/fs/cgroup",
     "memory.current",
     {"memory.max", "memory.high"},
     {"active_file ", "inactive_file "}},
    {":memory:",
     "/sys/fs/cgroup/memory",
     "memory.usage_in_bytes",
     {"memory.limit_in_bytes"},
     {"total_active_file ", "total_inactive_file "}},
};

/* The number on the first line that starts with `label`. */
static uint64_t read_number(const char *folder, const char *name, const char *label,
                            uint64_t fallback)
{
    char path[2 * PATH_MAX], line[256];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file) return fallback;
    uint64_t number = fallback;
    while (fgets(line, sizeof line, file)) {
        if (strncmp(line, label, strlen(label)) != 0) continue;
        char *start = line + strlen(label), *end;
        number = strtoull(start, &end, 10);
        if (end == start) number = fallback;
        break;
    }
    fclose(file);
    return number;
}

static void find_group(const cgroup_version *version, char folder[PATH_MAX])
{
    snprintf(folder, PATH_MAX, "%s", version->root);
    FILE *file = fopen("/proc/self/cgroup", "re");
    if (!file) return;
    for (char line[PATH_MAX / 2]; fgets(line, sizeof line, file);) {
        line[strcspn(line, "\n")] = 0;
        const char *tag = strstr(line, version->tag);
        if (tag) snprintf(folder, PATH_MAX, "%s%s", version->root, tag + strlen(version->tag));
    }
    fclose(file);
}

static uint64_t group_headroom(const cgroup_version *version, const char *folder)
{
    uint64_t limit = UINT64_MAX;
    for (size_t i = 0; i < CRIA_COUNT(version->limits) && version->limits[i]; i++) {
        const uint64_t bound = read_number(folder, version->limits[i], "", UINT64_MAX);
        limit = CRIA_MIN(limit, bound);
    }
    uint64_t used = read_number(folder, version->usage, "", 0);
    for (size_t i = 0; i < CRIA_COUNT(version->page_cache); i++) {
        const uint64_t cached = read_number(folder, "memory.stat", version->page_cache[i], 0);
        used -= CRIA_MIN(used, cached);
    }
    return limit - CRIA_MIN(limit, used);
}

uint64_t cria_memory_available(void)
{
    const uint64_t installed = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    uint64_t available = read_number("/proc", "meminfo", "MemAvailable:", installed >> 10) << 10;
    for (size_t i = 0; i < CRIA_COUNT(versions); i++) {
        char folder[PATH_MAX];
        find_group(&versions[i], folder);
        for (; strlen(folder) >= strlen(versions[i].root); *strrchr(folder, '/') = 0) {
            const uint64_t headroom = group_headroom(&versions[i], folder);
            available = CRIA_MIN(available, headroom);
        }
    }
    return available;
}
