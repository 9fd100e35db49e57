/* Device memory and pinned memory. Each block starts as NaN and lies between pages that fault.
 * With protection keys, only a device's own kernels and the copies can touch its memory. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "driver/driver.h"

enum { ALIGNMENT = 256, POISON = 0xff };

static block *blocks;
static uint64_t registered;

void allow(const device *d, bool allowed)
{
    if (d->key >= 0) pkey_set(d->key, allowed ? 0 : PKEY_DISABLE_ACCESS);
}

static block **find(uint64_t address)
{
    block **b = &blocks;
    while (*b && address - (*b)->address >= (*b)->size) b = &(*b)->next;
    return b;
}

const block *block_at(uint64_t address)
{
    return *find(address);
}

/* Private views of one poisoned file cost nothing until they are touched. */
static void map_poison(unsigned char *pages, size_t span)
{
    enum { PIECE = 2 << 20, ACCESS = PROT_READ | PROT_WRITE };
    static int file = -1;
    if (file < 0) {
        void *poison = memset(allocate_zeroed(PIECE), POISON, PIECE);
        file = memfd_create("poison", MFD_CLOEXEC);
        if (write(file, poison, PIECE) != PIECE) abort();
        free(poison);
    }
    for (size_t done = 0; done < span; done += PIECE) {
        const size_t size = span - done < PIECE ? span - done : PIECE;
        if (mmap(pages + done, size, ACCESS, MAP_PRIVATE | MAP_FIXED, file, 0) == MAP_FAILED)
            abort();
    }
}

static uint64_t make_block(size_t size, bool pinned)
{
    const size_t page = sysconf(_SC_PAGESIZE), span = (size + page - 1) / page * page;
    unsigned char *mapped =
        mmap(NULL, span + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped == MAP_FAILED) return 0;
    unsigned char *pages = mapped + page;
    map_poison(pages, span);
    if (!pinned) pkey_mprotect(pages, span, PROT_READ | PROT_WRITE, current->key);

    block *b = allocate_zeroed(sizeof *b);
    const uint64_t address = ((uintptr_t)pages + span - size) / ALIGNMENT * ALIGNMENT;
    *b = (block){blocks, current, pinned ? PINNED : ON_DEVICE, address, size, pages, span};
    blocks = b;
    if (!pinned) current->used += size;
    return address;
}

void release_block(uint64_t address)
{
    block **link = find(address), *b = *link;
    const size_t page = sysconf(_SC_PAGESIZE), start = b->address - (uintptr_t)b->pages;
    allow(b->owner, true);
    for (size_t i = 0; i < b->span - b->size; i++)
        if (b->pages[i < start ? i : i + b->size] != POISON) {
            fprintf(stderr, "stand-in: a write just outside a block of %" PRIu64 " bytes\n",
                    b->size);
            abort();
        }
    allow(b->owner, false);
    munmap(b->pages - page, b->span + 2 * page);
    if (b->kind == ON_DEVICE) b->owner->used -= b->size;
    *link = b->next;
    free(b);
}

static void unregister(block **link)
{
    block *b = *link;
    registered -= b->size;
    *link = b->next;
    free(b);
}

void release_memory_of(const device *d)
{
    for (block *b = blocks, *next; b; b = next) {
        next = b->next;
        if (b->owner == d && b->kind == REGISTERED) unregister(find(b->address));
        else if (b->owner == d) release_block(b->address);
    }
}

uint64_t place_on_device(const void *data, size_t size)
{
    const uint64_t address = make_block(size, false);
    if (!address) abort();
    allow(current, true);
    memcpy((void *)address, data, size);
    allow(current, false);
    return address;
}

static int allocate(uint64_t *out, size_t size, bool pinned, const char *call)
{
    static uint64_t count;
    TRY(check_no_capture(call));
    if (size == 0) return refuse(INVALID_VALUE, call, "the size is 0");
    trace(current, "%s %zu", pinned ? "pin" : "allocate", size);
    if (++count == settings.fail_allocation) return OUT_OF_MEMORY;
    if (!pinned && (size > current->memory || current->used + size > current->memory))
        return OUT_OF_MEMORY;
    *out = make_block(size, pinned);
    return *out ? SUCCESS : OUT_OF_MEMORY;
}

/* A copy that is still queued would fault on a card, but here it might find other memory. */
static int check_unused(const block *b, const char *call)
{
    for (const stream *s = streams; s; s = s->next)
        for (const command *c = s->waiting.first; c && !s->waiting.owner->error; c = c->next)
            if (c->kind == COPY && (c->to - b->address < b->size || c->from - b->address < b->size))
                return refuse(ILLEGAL_STATE, call, "a copy that is queued uses this memory");
    return SUCCESS;
}

static int release(uint64_t address, bool pinned, const char *call)
{
    const block *b = *find(address);
    if (!address) return SUCCESS;
    TRY(check_no_capture(call));
    if (!b || b->address != address || b->kind != (pinned ? PINNED : ON_DEVICE) ||
        b->owner != current)
        return refuse(INVALID_VALUE, call, "this is not such a block of this device's");
    finish_streams(current);
    TRY(check_unused(b, call));
    trace(current, "%s %" PRIu64, pinned ? "unpin" : "free", b->size);
    release_block(address);
    return current->error;
}

CALL(cuMemGetInfo_v2, hipMemGetInfo)(size_t *available, size_t *total)
{
    ENTER;
    *total = current->memory;
    *available = *total > current->used ? *total - current->used : 0;
    return SUCCESS;
}

CALL(cuMemAlloc_v2, hipMalloc)(uint64_t *out, size_t size)
{
    ENTER;
    return allocate(out, size, false, __func__);
}

CALL(cuMemFree_v2, hipFree)(uint64_t address)
{
    ENTER_EVEN_IF_LOST;
    return release(address, false, __func__);
}

CALL(cuMemHostAlloc, hipHostMalloc)(uint64_t *out, size_t size, unsigned flags)
{
    ENTER;
    const unsigned coherence = HIP ? flags & 3u << 30 : 0;
    REQUIRE(coherence != 3u << 30, INVALID_VALUE, "memory is either coherent or not");
    REQUIRE(flags - coherence < 8, INVALID_VALUE, "unknown flags");
    return allocate(out, size, true, __func__);
}

CALL(cuMemFreeHost, hipHostFree)(uint64_t address)
{
    ENTER_EVEN_IF_LOST;
    return release(address, true, __func__);
}

CALL(cuMemHostGetDevicePointer_v2, hipHostGetDevicePointer)
(uint64_t *out, uint64_t host, unsigned flags)
{
    ENTER;
    const block *b = *find(host);
    REQUIRE(b && b->kind != ON_DEVICE && flags == 0, INVALID_VALUE, "the memory is not pinned");
    *out = host;
    return SUCCESS;
}

static bool is_writable(uint64_t address)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    uint64_t start, end = 0;
    char access[5] = "";
    while (end <= address &&
           fscanf(maps, "%" SCNx64 "-%" SCNx64 " %4s%*[^\n]", &start, &end, access) == 3) {
    }
    fclose(maps);
    return access[1] == 'w';
}

CALL(cuMemHostRegister_v2, hipHostRegister)(uint64_t address, size_t size, unsigned flags)
{
    ENTER;
    TRY(check_no_capture(__func__));
    REQUIRE(flags == 1 || flags == 3, INVALID_VALUE, "the stand-in pins only for all devices");
    REQUIRE(size && is_writable(address), INVALID_VALUE, "the memory is empty or read-only");
    for (const block *b = blocks; b; b = b->next)
        REQUIRE(address >= b->address + b->size || b->address >= address + size, ALREADY_PINNED,
                "some of the memory is pinned already");
    if (size > settings.pinnable - registered) return OUT_OF_MEMORY;
    trace(current, "register %zu", size);
    block *b = allocate_zeroed(sizeof *b);
    *b = (block){blocks, current, REGISTERED, address, size};
    blocks = b;
    registered += size;
    return SUCCESS;
}

CALL(cuMemHostUnregister, hipHostUnregister)(uint64_t address)
{
    ENTER_EVEN_IF_LOST;
    block **link = find(address), *b = *link;
    TRY(check_no_capture(__func__));
    REQUIRE(b && b->kind == REGISTERED && b->address == address, NOT_PINNED,
            "this is not the start of registered memory");
    TRY(check_unused(b, __func__));
    trace(current, "unregister %" PRIu64, b->size);
    unregister(link);
    return current->error;
}
