#include "base/cpu.h"

#include <hwloc.h>

#include "base/macros.h"
#include "base/os/system.h"
#include "base/os/thread.h"

static hwloc_topology_t machine; /* Restricted to our affinity. NULL if hwloc failed. */

static void discover(void)
{
    hwloc_topology_t topology;
    if (hwloc_topology_init(&topology) != 0) return;
    /* Probing for devices is slow, and some plug-ins talk to the display server. */
    static const char *const unwanted[] = {"gl", "opencl", "pci", "cuda", "nvml", "x86"};
    for (size_t i = 0; i < CRIA_COUNT(unwanted); i++)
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
    static _Atomic bool discovered;
    cria_once(&discovered, discover);
    return machine ? hwloc_get_nbobjs_by_type(machine, type) : 0;
}

int cria_cpu_cores(void)
{
    int cores = count_objects(HWLOC_OBJ_CORE);
    if (cores < 1) cores = count_objects(HWLOC_OBJ_PU);
    /* Rounded down, since a thread that is throttled holds up all the others. */
    const uint64_t quota = cria_cpu_quota();
    if (cores > 0 && quota < (uint64_t)cores) cores = (int)quota;
    return cores < 1 ? 1 : cores;
}

void cria_cpu_take_share(int index, int count)
{
    cria_cpu_unbind();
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

void cria_cpu_pin_thread(int index, int threads)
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
