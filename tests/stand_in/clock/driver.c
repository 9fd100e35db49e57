/* The vendors' calls, on the clock. They check nothing: that is the job of ../driver/. */
#include <string.h>

#include "backend/cuda/collective.h"
#include "backend/cuda/device.h"
#include "backend/gpu/experts/experts.h"
#include "base/os/library.h"
#include "base/os/memory.h"
#include "base/os/system.h"
#include "clock/streams.h"
#include "place/check/check.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

static bool lacks(const char *what)
{
    return machine.without && strstr(machine.without, what);
}

static bool is_amd(void)
{
    return machine.card.architecture > 1000;
}

/* Each of the table's calls is timed_NAME here. Those that are left out do nothing. */
#define DECLARE(name, nvidia, amd, ...) __attribute__((weak)) int timed_##name(__VA_ARGS__);
CUDA_CALLS(DECLARE)
#define DECLARE_NCCL(name, symbol, ...) DECLARE(name, symbol, symbol, __VA_ARGS__)
NCCL_CALLS(DECLARE_NCCL)

/* A call that cannot fail, and whose body is one expression. */
#define CALL(name, body, ...)                                                                      \
    int timed_##name(__VA_ARGS__)                                                                  \
    {                                                                                              \
        body;                                                                                      \
        return 0;                                                                                  \
    }

/* ---- Devices. A context is a card's number, plus one. ---- */

CALL(get_version, *out = is_amd() ? 60342134 : 13000, int *out)
CALL(count_devices, *out = machine.cards, int *out)
CALL(get_device, *out = number, int *out, int number)
CALL(get_name, snprintf(out, (size_t)room, "%s", machine.card.name), char *out, int room, int card)
CALL(get_total, *out = (size_t)machine.card.memory, size_t *out, int card)
CALL(get_uuid, memset(out, 1 + card, 16), uint8_t *out, int card)
CALL(get_properties, sprintf(out->architecture, "gfx%d", machine.card.architecture),
     hip_properties *out, int card)
CALL(retain_context, *out = (void *)(intptr_t)(card + 1), void **out, int card)
CALL(set_context, *current_card() = (int)(intptr_t)context - 1, void *context)
CALL(can_reach, *out = machine.card.peer > 0, int *out, int card, int peer)
CALL(get_link, *out = machine.card.peer > 0, int *out, int id, int card, int peer)
CALL(set_device, *current_card() = card, int card)

/* The cards of a machine are alike, so their clocks do not matter. */
int timed_get_attribute(int *out, int id, int card)
{
    const int sm = machine.card.architecture;
    if (id == (is_amd() ? 63 : 16)) *out = machine.card.multiprocessors;
    else if (is_amd()) *out = id == 67 ? 1 + card : 0; /* Its PCI bus. */
    else *out = id == 75 ? sm / 10 : id == 76 ? sm % 10 : 0;
    return 0;
}

/* ---- Memory ---- */

CALL(get_free,
     (*total = (size_t)machine.card.memory, *free = *total - (size_t)used_on(*current_card())),
     size_t *free, size_t *total)
CALL(release, release_on_card(address), cria_address address)
CALL(allocate_host, pin_range(*out = cria_pages_alloc(size, false), size), void **out, size_t size,
     unsigned flags)
CALL(locate_host, *out = (uintptr_t)data, cria_address *out, void *data, unsigned flags)
CALL(fill, enqueue(s, &(command){.kind = FILL, .to = to, .from = byte, .size = size}, NULL),
     cria_address to, unsigned char byte, size_t size, void *s)

int timed_allocate(cria_address *out, size_t size)
{
    return (*out = allocate_on(*current_card(), size)) ? 0 : CUDA_NO_MEMORY;
}

int timed_pin(void *data, size_t size, unsigned flags)
{
    if (lacks("pinning")) return CUDA_NO_MEMORY;
    pin_range(data, size);
    return 0;
}

/* A driver itself copies what is not pinned, and returns only when all is done. */
int timed_copy(cria_address to, cria_address from, size_t size, void *s)
{
    const bool pageable = is_pageable(to) || is_pageable(from);
    if (pageable) compute((double)size / machine.host.copies);
    enqueue(s, &(command){.kind = COPY, .to = to, .from = from, .size = size}, NULL);
    if (pageable) finish_stream(s);
    return 0;
}

CALL(copy_by_kind, timed_copy(to, from, size, s), cria_address to, cria_address from, size_t size,
     int kind, void *s)
CALL(copy_by_context, timed_copy(to, from, size, s), cria_address to, void *target,
     cria_address from, void *source, size_t size, void *s)
CALL(copy_by_device, timed_copy(to, from, size, s), cria_address to, int target, cria_address from,
     int source, size_t size, void *s)

/* ---- Events. Each points to its latest setting, if it has had any. ---- */

#define LATEST(event) (*(point **)(event))

CALL(create_event, *out = zeroed(sizeof(point *)), void **out, unsigned flags)
CALL(record_event,
     enqueue(s, &(command){.kind = MARK, .point = LATEST(event) = zeroed(sizeof(point))}, NULL),
     void *event, void *s)
CALL(time_events, *milliseconds = (float)(1e3 * (LATEST(to)->time - LATEST(from)->time)),
     float *milliseconds, void *from, void *to)

int timed_follow_event(void *s, void *event, unsigned flags)
{
    if (LATEST(event)) enqueue(s, &(command){.kind = FOLLOW, .point = LATEST(event)}, NULL);
    return 0;
}

int timed_query_event(void *event)
{
    spend(machine.delay.call);
    return LATEST(event) && !LATEST(event)->reached ? CUDA_NOT_READY : 0;
}

int timed_await_event(void *event)
{
    if (LATEST(event)) await_point(LATEST(event));
    return 0;
}

/* ---- Streams, kernels and graphs ---- */

CALL(create_stream, *out = open_stream(*current_card()), void **out, unsigned flags)
CALL(wait, finish_stream(s), void *s)
CALL(load_module, *out = (void *)image, void **out, const void *image)
CALL(find_function, *out = (void *)find_kernel(name), void **out, void *module, const char *name)
CALL(begin_capture, begin_graph(s), void *s, int mode)
CALL(end_capture, *out = end_graph(s), void *s, void **out)
CALL(instantiate, *out = captured, void **out, void *captured, unsigned long long flags)
CALL(launch_replay, launch_graph(s, replay), void *replay, void *s)

int timed_find_variable(cria_address *out, size_t *size, void *module, const char *name)
{
    static cria_address shape; /* Threads and shared memory, which are not timed. */
    if (!shape) shape = allocate_on(*current_card(), 2 * sizeof(uint32_t));
    *out = shape;
    return 0;
}

int timed_launch_with(const cuda_configuration *how, void *function, void **arguments, void **extra)
{
    const unsigned *grid = how->grid;
    enqueue(how->stream,
            &(command){.kind = LAUNCH,
                       .kernel = function,
                       .grid = {grid[0], grid[1], grid[2]},
                       .overlaps = how->n_attributes},
            arguments[0]);
    return 0;
}

CALL(launch,
     timed_launch_with(&(cuda_configuration){{x, y, z}, .stream = s}, function, arguments, extra),
     void *function, unsigned x, unsigned y, unsigned z, unsigned threads_x, unsigned threads_y,
     unsigned threads_z, unsigned shared, void *s, void **arguments, void **extra)

/* ---- NCCL and RCCL. A communicator is its number of ranks. ---- */

CALL(join, *out = (void *)(intptr_t)ranks, void **out, int ranks, nccl_id id, int rank)
CALL(gather,
     enqueue(s,
             &(command){.kind = ALL_GATHER,
                        .to = to,
                        .from = from,
                        .size = count * sizeof(float),
                        .ranks = (int)(intptr_t)communicator},
             NULL),
     cria_address from, cria_address to, size_t count, int type, void *communicator, void *s)

static int do_nothing(void)
{
    return 0;
}

REPLACE(void *, cria_library_find)(const cria_library *library, const char *symbol)
{
#define FIND(name, nvidia, amd, ...)                                                               \
    own = (const char *[]){nvidia, amd}[is_amd()];                                                 \
    if (own && strcmp(symbol, own) == 0) found = (void *)timed_##name;
#define FIND_NCCL(name, both, ...) FIND(name, both, both)
    const char *own;
    void *found = NULL;
    CUDA_CALLS(FIND)
    NCCL_CALLS(FIND_NCCL)
    return !library->handle ? NULL : found ? found : (void *)do_nothing;
}

REPLACE(const char *, cria_library_open)
(cria_library *out, const char *name, int version, bool global)
{
    const bool found = machine.cards && (strcmp(name, is_amd() ? "amdhip64" : "cuda") == 0 ||
                                         (strstr(name, "ccl") && !lacks("collectives")));
    *out = (cria_library){.handle = found ? &machine : NULL};
    snprintf(out->file, sizeof out->file, "lib%s", name);
    return found ? NULL : "the machine lacks it";
}

REPLACE(const char *, cria_library_open_in)
(cria_library *out, const char *folder, const char *name, int version)
{
    return cria_library_open(out, name, version, false);
}

REPLACE(bool, cria_has_compute_driver)(bool amd)
{
    return machine.cards && amd == is_amd();
}

REPLACE(bool, cria_may_have_gpu)(void)
{
    return false;
}

/* No kernel gives a result, so none can be checked. */
REPLACE(cria_status, cria_check_device)
(cria_device *device, const cria_plan *plan, const cria_backend_options *options,
 cria_error *notice, cria_error *err)
{
    return CRIA_OK;
}

REPLACE(cria_status, cria_check_sharing)
(cria_device *device, const cria_plan *plan, const cria_backend_options *options,
 cria_error *notice, cria_error *err)
{
    if (lacks("sharing")) device->choices.sharing = CRIA_TRUST_NONE;
    return CRIA_OK;
}

/* The host sorts the choices, which no cache has, and makes row groups of them. */
REPLACE(void, cria_gpu_deal)(gpu_experts *s, gpu_layer *layer)
{
    spend(machine.delay.deal * (layer->count + s->g->n_rows * layer->choices));
    __real_cria_gpu_deal(s, layer);
}

REPLACE(void, cria_gpu_dispatch)
(cria_gpu *gpu, cria_kernel kernel, const void *arguments, size_t size, cria_grid grid)
{
    spend(machine.delay.dispatch);
    __real_cria_gpu_dispatch(gpu, kernel, arguments, size, grid);
}
