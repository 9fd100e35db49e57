/* The machine's memory and the cards'. All weights and activations are zeros, which are never
 * moved, so a hundred gigabytes stay untouched. Tables and the choices of experts are real. */
#include <math.h>
#include <string.h>

#include "base/file.h"
#include "base/os/memory.h"
#include "clock/clock.h"

enum { SLICE = 512 << 10, FEW_BYTES = 64 << 10, SAMPLE = 4096, CACHED_COPY = 8192 };

static channel ram;
bool loading;

static double reserve(channel *c, double bytes)
{
    return c->free_at = fmax(c->free_at, now()) + bytes / c->rate;
}

void carry(double bytes, double seconds, channel *link)
{
    const int slices = (int)fmax(ceil(bytes / SLICE), 1);
    const double start = now(), slice = bytes / slices;
    ram.rate = machine.host.bandwidth;
    for (int i = 1; i <= slices; i++) {
        const double end = fmax(start + seconds * i / slices, slice ? reserve(&ram, slice) : 0);
        spend_until(link ? fmax(end, reserve(link, slice)) : end);
    }
}

/* Each card has a stretch of addresses, and none is used twice. */
#define STRETCH ((uint64_t)1 << 40)

static struct {
    uint64_t next, used;
} cards[MOST_CARDS];
static uint64_t base;

uint64_t allocate_on(int card, size_t size)
{
    if (!base) base = (uintptr_t)cria_pages_alloc(MOST_CARDS * STRETCH, false);
    if (!base) give_up("the system refuses 8 TiB of addresses");
    if ((double)(cards[card].used + size) > machine.card.memory) return 0;
    const uint64_t address = base + card * STRETCH + cards[card].next + SAMPLE;
    ((uint64_t *)address)[-1] = size;
    cards[card].next += SAMPLE + CRIA_ROUND_UP(size, SAMPLE);
    cards[card].used += size;
    return address;
}

void release_on_card(uint64_t address)
{
    cards[card_of(address)].used -= ((uint64_t *)address)[-1];
}

double used_on(int card)
{
    return (double)cards[card].used;
}

int card_of(uint64_t address)
{
    return base && address - base < MOST_CARDS * STRETCH ? (int)((address - base) / STRETCH)
                                                         : ON_HOST;
}

static struct range {
    struct range *next;
    uint64_t start, size;
} * pinned;

void pin_range(const void *data, size_t size)
{
    struct range *added = zeroed(sizeof *added);
    *added = (struct range){pinned, (uintptr_t)data, size};
    pinned = added;
}

bool is_pageable(uint64_t address)
{
    for (const struct range *r = pinned; r; r = r->next)
        if (address - r->start < r->size) return false;
    return card_of(address) == ON_HOST;
}

static bool starts_with_zeros(const void *bytes, size_t size)
{
    static const char zeros[SAMPLE];
    return memcmp(bytes, zeros, CRIA_MIN(size, SAMPLE)) == 0;
}

void move_bytes(void *to, const void *from, size_t size)
{
    if (size <= FEW_BYTES || !starts_with_zeros(from, size) ||
        (!loading && !starts_with_zeros(to, size)))
        memmove(to, from, size);
}

REPLACE(void *, memcpy)(void *to, const void *from, size_t size)
{
    if (size < CACHED_COPY) return __real_memcpy(to, from, size);
    move_bytes(to, from, size);
    if (machine.name) compute((double)size / machine.host.copies);
    return to;
}

/* Huge pages would make the few bytes that are touched take real memory. */
REPLACE(void *, cria_pages_alloc)(size_t size, bool huge)
{
    (void)huge;
    return __real_cria_pages_alloc(size, false);
}

REPLACE(uint64_t, cria_memory_available)(void)
{
    return (uint64_t)machine.host.memory;
}

REPLACE(cria_status, cria_file_read)
(const cria_file *file, uint64_t offset, void *out, size_t size, cria_error *err)
{
    return loading ? CRIA_OK : __real_cria_file_read(file, offset, out, size, err);
}

REPLACE(void, cria_file_prefetch)(const cria_file *file, uint64_t offset, size_t size)
{
    (void)file, (void)offset, (void)size;
}
