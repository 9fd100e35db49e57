#include "base/cpu.h"

#include <hwloc.h>
#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static hwloc_topology_t machine; /* Restricted to our affinity. NULL if hwloc failed. */

static void discover(void)
{
    hwloc_topology_t topology;
    if (hwloc_topology_init(&topology) != 0) return;
    /* Probing for devices is slow, and some plug-ins talk to the display server. */
    static const char *const unwanted[] = {"gl", "opencl", "pci", "cuda", "nvml", "x86"};
    for (size_t i = 0; i < sizeof unwanted / sizeof *unwanted; i++)
        hwloc_topology_set_components(topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST,
                                      unwanted[i]);
    hwloc_bitmap_t allowed = hwloc_bitmap_alloc();
    if (allowed && hwloc_topology_load(topology) == 0) {
        if (hwloc_get_cpubind(topology, allowed, HWLOC_CPUBIND_PROCESS) == 0)
            (void)hwloc_topology_restrict(topology, allowed, 0);
        machine = topology;
    } else {
        hwloc_topology_destroy(topology);
    }
    hwloc_bitmap_free(allowed);
}

static int count_objects(hwloc_obj_type_t type)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, discover);
    return machine ? hwloc_get_nbobjs_by_type(machine, type) : 0;
}

static bool read_line(const char *folder, const char *name, char *line, int size)
{
    char path[PATH_MAX + 64];
    snprintf(path, sizeof path, "/sys/fs/cgroup%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file) return false;
    const bool ok = fgets(line, size, file) != NULL;
    fclose(file);
    return ok;
}

/* Rounded down, since a thread that is throttled holds up all the others. */
static int within_quota(int cores, long quota, long period)
{
    return quota > 0 && period > 0 && quota / period < cores ? (int)(quota / period) : cores;
}

static int within_cgroup(int cores)
{
    char quota[64], period[64], line[PATH_MAX];
    if (read_line("/cpu", "cpu.cfs_quota_us", quota, sizeof quota) &&
        read_line("/cpu", "cpu.cfs_period_us", period, sizeof period))
        cores = within_quota(cores, strtol(quota, NULL, 10), strtol(period, NULL, 10));

    /* In cgroup v2, our group and each of its parents may set a quota. */
    FILE *groups = fopen("/proc/self/cgroup", "re");
    if (!groups) return cores;
    while (fgets(line, sizeof line, groups)) {
        if (strncmp(line, "0::", 3) != 0) continue;
        for (char *end = line + strcspn(line, "\n"); end; end = strrchr(line, '/')) {
            *end = '\0';
            if (!read_line(line + 3, "cpu.max", quota, sizeof quota)) continue;
            char *rest;
            const long limit = strtol(quota, &rest, 10);
            cores = within_quota(cores, limit, strtol(rest, NULL, 10));
        }
    }
    fclose(groups);
    return cores;
}

int cria_cpu_cores(void)
{
    int cores = count_objects(HWLOC_OBJ_CORE);
    if (cores < 1) cores = count_objects(HWLOC_OBJ_PU);
    cores = within_cgroup(cores);
    return cores < 1 ? 1 : cores;
}

void cria_cpu_take_share(int index, int count)
{
    cpu_set_t all;
    memset(&all, 0xff, sizeof all);
    sched_setaffinity(0, sizeof all, &all);
    const int cores = count_objects(HWLOC_OBJ_CORE);
    hwloc_bitmap_t share = cores > 0 && count > 1 ? hwloc_bitmap_alloc() : NULL;
    if (!share) return;
    const int first = index * cores / count, end = (index + 1) * cores / count;
    for (int i = first; i == first || i < end; i++)
        hwloc_bitmap_or(share, share,
                        hwloc_get_obj_by_type(machine, HWLOC_OBJ_CORE, (unsigned)i)->cpuset);
    if (hwloc_set_cpubind(machine, share, HWLOC_CPUBIND_PROCESS) == 0)
        (void)hwloc_topology_restrict(machine, share, 0);
    hwloc_bitmap_free(share);
}

void cria_cpu_settle(int index, int threads)
{
    /* Without SMT there is no sibling to keep away from. */
    if (count_objects(HWLOC_OBJ_CORE) != threads || count_objects(HWLOC_OBJ_PU) == threads) return;
    hwloc_obj_t core = hwloc_get_obj_by_type(machine, HWLOC_OBJ_CORE, (unsigned)index);
    if (core) hwloc_set_cpubind(machine, core->cpuset, HWLOC_CPUBIND_THREAD);
}

void cria_cpu_interleave(void *pages, size_t size)
{
    if (count_objects(HWLOC_OBJ_NUMANODE) < 2) return;
    hwloc_set_area_membind(machine, pages, size, hwloc_topology_get_topology_cpuset(machine),
                           HWLOC_MEMBIND_INTERLEAVE, 0);
}
