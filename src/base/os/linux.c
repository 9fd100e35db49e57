/* All that only Linux has. The posix_*.c files have the rest. */
#include <fcntl.h>
#include <limits.h>
#include <malloc.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/os/console.h"
#include "base/os/file.h"
#include "base/os/memory.h"
#include "base/os/posix.h"
#include "base/os/socket.h"
#include "base/os/system.h"
#include "base/os/thread.h"

/* ---- Files ---- */

static int64_t nanoseconds(struct timespec time)
{
    return (int64_t)((uint64_t)time.tv_sec * 1000000000 + time.tv_nsec);
}

void cria_posix_file_times(const struct stat *status, int64_t *written, int64_t *changed)
{
    *written = nanoseconds(status->st_mtim);
    *changed = nanoseconds(status->st_ctim);
}

void cria_os_evict(const void *data, uint64_t size)
{
    madvise((void *)data, size, MADV_DONTNEED);
}

void cria_os_prefetch(cria_handle file, uint64_t offset, size_t size)
{
    posix_fadvise((int)file, (off_t)offset, (off_t)size, POSIX_FADV_WILLNEED);
}

cria_handle cria_os_reopen_direct(cria_handle file)
{
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", (int)file);
    return open(link, O_RDONLY | O_DIRECT | O_CLOEXEC);
}

cria_handle cria_os_create_unnamed(const char *folder, bool private)
{
    if (access("/proc/self/fd", X_OK) != 0) return -1; /* It could never be given a name. */
    return open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, private ? 0600 : 0666);
}

cria_path cria_os_path_to(cria_handle unnamed)
{
    cria_path path;
    snprintf(path.text, sizeof path.text, "/proc/self/fd/%d", (int)unnamed);
    return path;
}

bool cria_os_give_name(cria_handle file, const char *path)
{
    return linkat(AT_FDCWD, cria_os_path_to(file).text, AT_FDCWD, path, AT_SYMLINK_FOLLOW) == 0;
}

/* ---- The limits of the machine, and of each control group that encloses us ---- */

#define CGROUPS "/sys/fs/cgroup"

static uint64_t least(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

/* Number `index` of those that follow `label`, on the first line that starts with it. */
static uint64_t read_number(const char *folder, const char *name, const char *label, int index,
                            uint64_t fallback)
{
    char path[2 * PATH_MAX], line[256];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file) return fallback;
    uint64_t number = fallback;
    while (fgets(line, sizeof line, file)) {
        if (strncmp(line, label, strlen(label)) != 0) continue;
        for (char *start = line + strlen(label), *end; index-- >= 0; start = end) {
            number = strtoull(start, &end, 10);
            if (end == start) number = fallback;
        }
        break;
    }
    fclose(file);
    return number;
}

/* The least that our group or a parent allows. `tag` marks the group in /proc/self/cgroup. */
static uint64_t least_of_groups(const char *root, const char *tag,
                                uint64_t (*allowed)(const char *folder))
{
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s", root);
    FILE *file = fopen("/proc/self/cgroup", "re");
    for (char line[PATH_MAX / 2]; file && fgets(line, sizeof line, file);) {
        line[strcspn(line, "\n")] = 0;
        const char *found = strstr(line, tag);
        if (found) snprintf(folder, sizeof folder, "%s%s", root, found + strlen(tag));
    }
    if (file) fclose(file);
    uint64_t result = UINT64_MAX;
    for (; strlen(folder) >= strlen(root); *strrchr(folder, '/') = 0)
        result = least(result, allowed(folder));
    return result;
}

/* The last two are the lines of memory.stat that count the page cache. */
static uint64_t headroom(const char *folder, uint64_t limit, const char *usage, const char *active,
                         const char *inactive)
{
    uint64_t used = read_number(folder, usage, "", 0, 0);
    used -= least(used, read_number(folder, "memory.stat", active, 0, 0));
    used -= least(used, read_number(folder, "memory.stat", inactive, 0, 0));
    return limit - least(limit, used);
}

static uint64_t headroom_v1(const char *folder)
{
    return headroom(folder, read_number(folder, "memory.limit_in_bytes", "", 0, UINT64_MAX),
                    "memory.usage_in_bytes", "total_active_file ", "total_inactive_file ");
}

static uint64_t headroom_v2(const char *folder)
{
    /* Beyond the first, a group is killed; beyond the second, throttled. */
    const uint64_t limit = least(read_number(folder, "memory.max", "", 0, UINT64_MAX),
                                 read_number(folder, "memory.high", "", 0, UINT64_MAX));
    return headroom(folder, limit, "memory.current", "active_file ", "inactive_file ");
}

uint64_t cria_memory_available(void)
{
    const uint64_t installed = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    const uint64_t kibibytes = read_number("/proc", "meminfo", "MemAvailable:", 0, installed >> 10);
    return least(kibibytes << 10, least(least_of_groups(CGROUPS "/memory", ":memory:", headroom_v1),
                                        least_of_groups(CGROUPS, "0::", headroom_v2)));
}

/* No quota is -1 in version 1, and "max" in version 2. */
static uint64_t processors(uint64_t quota, uint64_t period)
{
    return quota != UINT64_MAX && period ? quota / period : UINT64_MAX;
}

static uint64_t processors_v2(const char *folder)
{
    return processors(read_number(folder, "cpu.max", "", 0, UINT64_MAX),
                      read_number(folder, "cpu.max", "", 1, 0));
}

uint64_t cria_cpu_quota(void)
{
    const uint64_t v1 = processors(read_number(CGROUPS, "cpu/cpu.cfs_quota_us", "", 0, UINT64_MAX),
                                   read_number(CGROUPS, "cpu/cpu.cfs_period_us", "", 0, 0));
    return least(v1, least_of_groups(CGROUPS, "0::", processors_v2));
}

/* ---- Memory ---- */

size_t cria_heap_block_size(void *block)
{
    return malloc_usable_size(block) + sizeof(size_t);
}

void cria_heap_share(void)
{
#ifdef M_ARENA_MAX
    /* glibc would spread threads over eight heaps a core, each keeping its largest size. */
    mallopt(M_ARENA_MAX, 2);
#endif
}

/* ---- Processors and threads ---- */

void cria_cpu_unbind(void)
{
    cpu_set_t all;
    memset(&all, 0xff, sizeof all);
    sched_setaffinity(0, sizeof all, &all);
}

cria_gpu_memory cria_gpu_memory_at(const uint32_t address[4])
{
    char folder[64];
    snprintf(folder, sizeof folder, "/sys/bus/pci/devices/%04x:%02x:%02x.%x", address[0],
             address[1], address[2], address[3]);
    return (cria_gpu_memory){read_number(folder, "mem_info_vram_total", "", 0, 0),
                             read_number(folder, "mem_info_vram_used", "", 0, 0),
                             read_number(folder, "mem_info_gtt_total", "", 0, 0)};
}

bool cria_may_have_gpu(void)
{
    return !access("/dev/dri", F_OK) || !access("/dev/nvidiactl", F_OK) ||
           !access("/dev/dxg", F_OK);
}

bool cria_has_compute_driver(bool amd)
{
    return !access(amd ? "/dev/kfd" : "/dev/nvidiactl", F_OK);
}

#ifdef __aarch64__
void cria_arm_features(bool *dotprod, bool *i8mm)
{
    *dotprod = getauxval(AT_HWCAP) & HWCAP_ASIMDDP;
    *i8mm = getauxval(AT_HWCAP2) & HWCAP2_I8MM;
}
#endif

void cria_condition_init(cria_condition *condition)
{
    pthread_condattr_t steady;
    pthread_condattr_init(&steady);
    pthread_condattr_setclock(&steady, CLOCK_MONOTONIC);
    pthread_cond_init((pthread_cond_t *)condition, &steady);
    pthread_condattr_destroy(&steady);
}

bool cria_condition_wait_until(cria_condition *condition, cria_mutex *mutex, double deadline)
{
    const time_t whole = (time_t)deadline;
    const struct timespec until = {whole, (long)((deadline - (double)whole) * 1e9)};
    return !pthread_cond_timedwait((pthread_cond_t *)condition, (pthread_mutex_t *)mutex, &until);
}

/* ---- Programs, libraries and connections ---- */

const char cria_posix_library_format[] = "lib%s.so.%d";
const char cria_posix_own_program[] = "/proc/self/exe";
const int cria_posix_resident_unit = 1024;

bool cria_parent_reads_terminal(void)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/fd/0", (int)getppid());
    const int descriptor = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    const bool terminal = isatty(descriptor);
    if (descriptor >= 0) close(descriptor);
    return terminal;
}

cria_peer cria_socket_peer(int socket)
{
    struct pollfd watched = {.fd = socket, .events = POLLRDHUP};
    if (poll(&watched, 1, 0) <= 0) return CRIA_PEER_OPEN;
    return watched.revents == POLLRDHUP ? CRIA_PEER_SILENT : CRIA_PEER_GONE;
}
