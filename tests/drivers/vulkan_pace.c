/* Vulkan's submissions, on a mock device that runs nothing and only adds up what each would take.
 * Nothing is done until the host waits for it, so speeds are learnt as late as can be. */
#include "support/check.h"

#include <string.h>

#include "backend/gpu/commands.h"
#include "backend/vulkan/device.h"

enum { MOST_BUFFERS = 256, MOST_GROUPS = 65535 };

struct VkPipeline_T {
    double per_second; /* Multiply-adds, as it really does them. */
};

/* What a launch's shader would get. Groups from `working` on have nothing to do. */
typedef struct work {
    double each;
    uint64_t working;
    uint32_t grid[3], unused;
} work;

static struct VkCommandBuffer_T {
    double seconds;
    uint64_t groups, sum; /* Of their numbers' squares. */
    VkPipeline pipeline;
    cria_vulkan_push push;
} buffers[MOST_BUFFERS];

static struct mock {
    cria_gpu_device d;
    cria_gpu_run run;
    int n_buffers, dispatches;
    uint64_t submitted, done, groups, sum, stamps[CRIA_VULKAN_RING];
    double seconds, longest, slower;
    bool drops, refuses, goes_back;
} m;

static VkResult allocate(VkDevice d, const VkCommandBufferAllocateInfo *i, VkCommandBuffer *out)
{
    assert_true(d == NULL && i->commandBufferCount == 1 && m.n_buffers < MOST_BUFFERS);
    *out = &buffers[m.n_buffers++];
    return VK_SUCCESS;
}

#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters) */

static VkResult begin(VkCommandBuffer c, const VkCommandBufferBeginInfo *info)
{
    *c = (struct VkCommandBuffer_T){0};
    return VK_SUCCESS;
}

static VkResult end(VkCommandBuffer c)
{
    return VK_SUCCESS;
}

static void bind(VkCommandBuffer c, VkPipelineBindPoint point, VkPipeline pipeline)
{
    c->pipeline = pipeline;
}

static void push(VkCommandBuffer c, VkPipelineLayout layout, VkShaderStageFlags stages,
                 uint32_t offset, uint32_t size, const void *values)
{
    memcpy(&c->push, values, size);
}

static void dispatch(VkCommandBuffer c, uint32_t x, uint32_t y, uint32_t z)
{
    const work *w = (const work *)((const char *)m.d.stream.arguments.data + c->push.arguments);
    const uint32_t *first = c->push.first;
    assert_true(x <= MOST_GROUPS && y <= MOST_GROUPS && z <= MOST_GROUPS);
    assert_true(first[0] + x <= w->grid[0] && first[1] + y <= w->grid[1]);
    for (uint64_t i = 0; i < (uint64_t)x * y * z; i++) {
        const uint64_t line = (first[2] + i / x / y) * w->grid[1] + first[1] + i / x % y;
        const uint64_t number = line * w->grid[0] + first[0] + i % x;
        c->seconds += number < w->working ? w->each / c->pipeline->per_second : 0;
        c->sum += number * number;
        c->groups++;
    }
    m.dispatches++;
}

static VkResult submit(VkQueue queue, uint32_t count, const VkSubmitInfo *info, VkFence fence)
{
    double seconds = 20e-6;
    if (m.refuses) return VK_ERROR_OUT_OF_DEVICE_MEMORY;
    for (uint32_t i = 0; i < info->commandBufferCount; i++) {
        seconds += m.slower * info->pCommandBuffers[i]->seconds;
        m.groups += info->pCommandBuffers[i]->groups;
        m.sum += info->pCommandBuffers[i]->sum;
    }
    assert_true(m.submitted - m.done < CRIA_VULKAN_RING);
    m.stamps[m.submitted++ % CRIA_VULKAN_RING] =
        m.goes_back ? UINT64_MAX : (uint64_t)(1e9 * seconds);
    m.seconds += seconds;
    m.longest = CRIA_MAX(m.longest, seconds);
    return VK_SUCCESS;
}

static VkResult await(VkDevice d, const VkSemaphoreWaitInfo *info, uint64_t timeout)
{
    assert_true(*info->pValues <= m.submitted);
    if (!timeout && m.done < *info->pValues) return VK_TIMEOUT;
    m.done = CRIA_MAX(m.done, *info->pValues);
    return VK_SUCCESS;
}

static VkResult look(VkDevice d, VkSemaphore semaphore, uint64_t *out)
{
    *out = m.done;
    return VK_SUCCESS;
}

/* Its clock of 36 bits wraps around in every submission. */
static VkResult read_stamps(VkDevice d, VkQueryPool pool, uint32_t first, uint32_t count,
                            size_t size, void *out, VkDeviceSize stride, VkQueryResultFlags flags)
{
    memcpy(out, (uint64_t[]){((uint64_t)1 << 36) - 1, m.stamps[first / 2] - 1}, size);
    return m.drops ? VK_NOT_READY : VK_SUCCESS;
}

static void reset(VkDevice d, VkQueryPool pool, uint32_t first, uint32_t count)
{
}
static void stamp(VkCommandBuffer c, VkPipelineStageFlagBits at, VkQueryPool pool, uint32_t i)
{
}
static void release(VkDevice d, VkCommandPool pool, uint32_t count, const VkCommandBuffer *c)
{
}
static void barrier(VkCommandBuffer c, VkPipelineStageFlags from, VkPipelineStageFlags to,
                    VkDependencyFlags flags, uint32_t n_all, const VkMemoryBarrier *all,
                    uint32_t n_ranges, const VkBufferMemoryBarrier *ranges, uint32_t n_images,
                    const VkImageMemoryBarrier *images)
{
}

/* NOLINTEND(misc-unused-parameters) */

typedef struct kernel {
    struct VkPipeline_T pipeline;
    struct cria_gpu_code code;
    struct cria_gpu_kernel known;
} kernel;

static kernel tiles, attention, few;
static uint64_t groups_asked, sum_asked;

static void make_kernel(kernel *k, double per_second)
{
    *k =
        (kernel){{per_second}, {&k->pipeline, cria_first_speed(m.d.info.kind)}, {.code = &k->code}};
}

/* Attention is far slower than the tiles, as it is without matrix units. */
static void open_device(int multiprocessors, double per_second)
{
    static char arguments[CRIA_VULKAN_RING * CRIA_VULKAN_ARGUMENTS + CRIA_VULKAN_REPLAY_ARGUMENTS];
    memset(&m, 0, sizeof m);
    groups_asked = sum_asked = 0;
    m.slower = 1;
    m.d.vk = (cria_vulkan){.AllocateCommandBuffers = allocate,
                           .BeginCommandBuffer = begin,
                           .EndCommandBuffer = end,
                           .FreeCommandBuffers = release,
                           .CmdBindPipeline = bind,
                           .CmdPushConstants = push,
                           .CmdDispatch = dispatch,
                           .CmdPipelineBarrier = barrier,
                           .CmdWriteTimestamp = stamp,
                           .QueueSubmit = submit,
                           .WaitSemaphores = await,
                           .GetSemaphoreCounterValue = look,
                           .ResetQueryPool = reset,
                           .GetQueryPoolResults = read_stamps};
    m.d.info = (cria_device){.kind = CRIA_DEVICE_INTEGRATED, .multiprocessors = multiprocessors};
    m.d.traits.properties.limits = (VkPhysicalDeviceLimits){
        .maxComputeWorkGroupCount = {MOST_GROUPS, MOST_GROUPS, MOST_GROUPS}, .timestampPeriod = 1};
    m.d.stream.queues[CRIA_QUEUE_WORK].timestamp_bits = 36;
    m.d.stream.arguments.data = arguments;
    cria_mutex_init(&m.d.stream.queueing);
    make_kernel(&tiles, per_second);
    make_kernel(&attention, per_second / 15);
    make_kernel(&few, per_second / 30);
}

static void add(kernel *k, double multiplies, cria_grid grid, double working, bool recurs)
{
    const uint64_t groups = grid.x * grid.y * grid.z;
    const work w = {multiplies / (double)groups,
                    (uint64_t)(working * (double)groups),
                    {(uint32_t)grid.x, (uint32_t)grid.y, (uint32_t)grid.z}};
    cria_gpu_write_command(&m.run, &k->known, &w, sizeof w, grid,
                           &(cria_gpu_order){.recurs = recurs});
    m.run.members[m.run.n_commands - 1].multiplies = (uint64_t)multiplies;
    groups_asked += groups;
    for (uint64_t number = 0; number < groups; number++) sum_asked += number * number;
}

/* Returns how many submissions that took. Each group must have run once. */
static uint64_t finish(void)
{
    const cria_gpu_calls *api = cria_gpu_driver_of("Vulkan")->gpu;
    const uint64_t before = m.submitted;
    m.dispatches = 0;
    assert_int_equal(cria_gpu_start_run(api, &m.d, &m.run), 0);
    m.run.n_commands = 0;
    m.run.command_bytes = 0;
    assert_int_equal(api->wait(&m.d), m.drops ? VK_ERROR_DEVICE_LOST : VK_SUCCESS);
    assert_int_equal(m.groups, groups_asked);
    assert_int_equal(m.sum, sum_asked);
    return m.submitted - before;
}

/* Layers of a 70B model, for 2,048 tokens at that depth. */
static uint64_t prefill(int layers, double depth, double working)
{
    for (int i = 0; i < layers; i++) {
        add(&tiles, 2048.0 * 8192 * 10240, (cria_grid){5120, 1, 1}, 1, false);
        add(&attention, 2048.0 * 64 * 256 * depth, (cria_grid){256, 8, 16}, working, false);
        add(&tiles, 2048.0 * 8192 * 57344, (cria_grid){114688, 1, 1}, 1, false);
    }
    return finish();
}

static uint64_t decode(double multiplies)
{
    for (int i = 0; i < 100; i++) add(&few, multiplies / 100, (cria_grid){64, 1, 1}, 1, true);
    return finish();
}

static void a_small_gpu_never_nears_its_time_out(void **state)
{
    (void)state;
    open_device(1, 3e11);
    const uint64_t submissions = prefill(3, 131072, 1);
    assert_true(m.seconds > 600 && m.longest < 0.13);
    assert_true((double)submissions < 1.2 * m.seconds / CRIA_SUBMISSION_SECONDS);
}

static void nor_one_that_is_slower_than_any_that_was_foreseen(void **state)
{
    (void)state;
    open_device(1, 4e10);
    prefill(1, 4096, 1);
    assert_true(m.longest > 0.5 && m.longest < 1);
    m.longest = 0;
    prefill(1, 4096, 1);
    assert_true(m.longest < 0.13);
}

static void nor_one_whose_groups_often_have_nothing_to_do(void **state)
{
    (void)state;
    open_device(1, 3e11);
    prefill(6, 131072, 0.5);
    assert_true(m.longest < 0.2);
}

/* Each of its groups takes a quarter of a second, so a full grid would take two. */
static void nor_one_whose_groups_are_long(void **state)
{
    (void)state;
    open_device(1, 3e11);
    add(&attention, 100 * 5e9, (cria_grid){100, 1, 1}, 1, false);
    finish();
    assert_true(m.longest < 0.5);
}

static void a_clock_that_goes_back_or_a_hitch_is_soon_forgotten(void **state)
{
    (void)state;
    open_device(20, 2e13);
    for (int i = 0; i < 40; i++) decode(2e9);
    m.goes_back = true;
    decode(2e9);
    m.goes_back = false;
    assert_int_equal(decode(2e9), 1);
    m.slower = 1000;
    decode(2e9);
    m.slower = 1;
    assert_int_equal(decode(2e9), 1);
}

static void a_fast_gpu_soon_gets_long_submissions(void **state)
{
    (void)state;
    open_device(20, 2e13);
    assert_in_range(prefill(8, 2048, 1), 8, 200);
    assert_in_range(prefill(8, 2048, 1), 8, 24);
    assert_true(m.longest < 0.13);
}

static void a_step_is_replayed_only_while_it_fits_a_submission(void **state)
{
    (void)state;
    open_device(20, 2e13);
    for (int i = 0; i < 3; i++) decode(4e10);
    assert_int_equal(decode(4e10), 1);
    assert_int_equal(m.dispatches, 0);

    m.slower = 8;
    decode(4e10);
    m.longest = 0;
    assert_in_range(decode(4e10), 5, 6);
    assert_true(m.longest < 0.13);

    m.slower = 1;
    for (int i = 0; i < 15; i++) decode(4e10);
    assert_int_equal(decode(4e10), 1);
    assert_int_equal(m.dispatches, 0);
}

static void a_submission_that_was_dropped_loses_the_device(void **state)
{
    (void)state;
    open_device(20, 2e13);
    m.drops = true;
    decode(1e6);
    const cria_vulkan_point last = cria_vulkan_latest(&m.d, &m.d.stream.queues[CRIA_QUEUE_WORK]);
    assert_int_equal(cria_vulkan_await(&m.d, last), VK_ERROR_DEVICE_LOST);
}

/* Releasing memory and capturing a replay both wait for the queue, and cannot report a failure. */
static void nothing_follows_a_submission_that_was_refused(void **state)
{
    (void)state;
    open_device(20, 2e13);
    cria_vulkan_queue *q = &m.d.stream.queues[CRIA_QUEUE_WORK];
    assert_int_equal(cria_vulkan_begin(&m.d, q), VK_SUCCESS);
    assert_int_equal(cria_vulkan_end(&m.d, q), VK_SUCCESS);
    assert_int_equal(cria_vulkan_begin(&m.d, q), VK_SUCCESS);
    assert_int_equal(m.done, 0);
    m.refuses = true;
    assert_int_equal(cria_vulkan_drain(&m.d, q), VK_ERROR_OUT_OF_DEVICE_MEMORY);
    assert_int_equal(m.done, 1);
    m.refuses = false;
    assert_int_equal(cria_vulkan_begin(&m.d, q), VK_ERROR_OUT_OF_DEVICE_MEMORY);
    assert_int_equal(cria_vulkan_wait(&m.d), VK_ERROR_OUT_OF_DEVICE_MEMORY);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_small_gpu_never_nears_its_time_out),
        cmocka_unit_test(nor_one_that_is_slower_than_any_that_was_foreseen),
        cmocka_unit_test(nor_one_whose_groups_often_have_nothing_to_do),
        cmocka_unit_test(nor_one_whose_groups_are_long),
        cmocka_unit_test(a_clock_that_goes_back_or_a_hitch_is_soon_forgotten),
        cmocka_unit_test(a_fast_gpu_soon_gets_long_submissions),
        cmocka_unit_test(a_step_is_replayed_only_while_it_fits_a_submission),
        cmocka_unit_test(a_submission_that_was_dropped_loses_the_device),
        cmocka_unit_test(nothing_follows_a_submission_that_was_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
