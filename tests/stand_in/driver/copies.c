/* Copies and fills. One that has pageable memory at either end waits for its stream. */
#include <string.h>

#include "driver/driver.h"

static bool holds(const block *b, uint64_t address, size_t size)
{
    return b && size <= b->address + b->size - address;
}

static const device *device_of(const block *b)
{
    return b && b->kind == ON_DEVICE ? b->owner : NULL;
}

/* Between devices that are not peers, the driver goes through memory of its own on the host. */
static const char *direction(const device *to, const device *from)
{
    if (!to || !from) return to ? "up" : from ? "down" : "on_host";
    if (to == from) return "on_device";
    return current->peers >> (to == current ? from : to)->number & 1 ? "peer" : "relayed";
}

static int copy(uint64_t to, uint64_t from, size_t size, stream *s, const char *call)
{
    if (size == 0) return SUCCESS;
    const block *target = block_at(to), *source = block_at(from);
    if ((target && !holds(target, to, size)) || (source && !holds(source, from, size)))
        return refuse(INVALID_VALUE, call, "the copy runs past the end of a block");
    if (to < from + size && from < to + size)
        return refuse(INVALID_VALUE, call, "the copy overlaps itself");
    command c = {.kind = COPY, .to = to, .from = from, .size = size};
    c.name = direction(device_of(target), device_of(source));
    if (settings.peers == FAULTY_PEERS && strcmp(c.name, "peer") == 0) c.size = 0;
    return target && source ? enqueue(s, &c, call) : run_now(s, &c, call);
}

#if HIP
EXPORTED int hipMemcpyAsync(uint64_t to, uint64_t from, size_t size, int kind, stream *s)
#else
EXPORTED int cuMemcpyAsync(uint64_t to, uint64_t from, size_t size, stream *s)
#endif
{
    ENTER;
#if HIP
    REQUIRE(kind == 4, INVALID_VALUE, "the stand-in has only hipMemcpyDefault");
#endif
    TRY(check_stream(s, __func__));
    return copy(to, from, size, s, __func__);
}

CALL(cuMemcpyPeerAsync, hipMemcpyPeerAsync)
(uint64_t to, device_name target, uint64_t from, device_name source, size_t size, stream *s)
{
    ENTER;
    TRY(check_plain_stream(s, __func__));
    REQUIRE(named(target) && named(source), INVALID_CONTEXT, "a device is not open");
    REQUIRE(device_of(block_at(to)) == named(target) && device_of(block_at(from)) == named(source),
            INVALID_VALUE, "an address is not its device's");
    return copy(to, from, size, s, __func__);
}

CALL(cuMemsetD8Async, hipMemsetD8Async)(uint64_t to, unsigned char byte, size_t size, stream *s)
{
    ENTER;
    if (size == 0) return SUCCESS;
    REQUIRE(holds(block_at(to), to, size), INVALID_VALUE, "the range is not within a block");
    return enqueue(s, &(command){.kind = FILL, .to = to, .from = byte, .size = size}, __func__);
}
