/* Submissions, which run only when they must, and all by which the host learns that they have. */
#include "shim.h"

typedef struct point {
    VkSemaphore semaphore;
    uint64_t value;
    VkPipelineStageFlags stages; /* That wait for it. */
} point;

typedef struct submission {
    const queue *queue;
    int number;
    bool done;
    LIST(point) waits;
    LIST(VkCommandBuffer) commands;
} submission;

struct signal {
    uint64_t value;
    submission *by; /* NULL if it started so. */
};

/* Every value that it has been given or promised, rising. */
struct VkSemaphore_T {
    LIST(struct signal) signals;
};

struct VkFence_T {
    bool promised;
    submission *by;
};

static LIST(submission *) submissions;
static size_t oldest; /* All before it are done. */
static pthread_cond_t promised = PTHREAD_COND_INITIALIZER;

static const struct signal *find_signal(point p)
{
    const struct signal *found = NULL;
    for (size_t i = p.semaphore->signals.count; i-- && p.semaphore->signals.at[i].value >= p.value;)
        found = &p.semaphore->signals.at[i];
    return found;
}

static submission *await_signaller(point p)
{
    while (!find_signal(p)) pthread_cond_wait(&promised, &lock);
    return find_signal(p)->by;
}

/* Runs it, after those before it in its queue and those that it waits for. */
static void settle(submission *s)
{
    if (!s || s->done) return;
    for (size_t i = oldest; i < (size_t)s->number; i++)
        if (submissions.at[i]->queue == s->queue) settle(submissions.at[i]);
    EACH (p, s->waits) settle(await_signaller(*p));
    if (s->done) return; /* Another thread has had the lock. */
    trace(s->queue->device, "run %d", s->number);
    EACH (p, s->waits)
        if (await_signaller(*p))
            trace(s->queue->device, "follow %d %u", await_signaller(*p)->number, p->stages);
    EACH (commands, s->commands) {
        run_commands(s->queue, *commands);
        hold(*commands, -1);
    }
    s->done = true;
    while (oldest < submissions.count && submissions.at[oldest]->done) oldest++;
}

static VkResult state_of(VkDevice handle)
{
    return device_of(handle)->lost ? VK_ERROR_DEVICE_LOST : VK_SUCCESS;
}

static VkResult await(VkDevice handle, submission *s)
{
    settle(s);
    if (s) trace(s->queue->device, "wait %d", s->number);
    return state_of(handle);
}

/* The first look finds it unfinished, and the next finds it done. */
static VkResult look(VkDevice handle, submission *s)
{
    if (!s || s->done) return await(handle, s);
    settle(s);
    return VK_NOT_READY;
}

static submission *add(const queue *q)
{
    submission *s = APPEND(submissions, NEW(submission, q, (int)submissions.count));
    trace(q->device, "submit %d %d", s->number, q->number);
    return s;
}

static void promise(VkSemaphore semaphore, uint64_t value, submission *by)
{
    if (find_signal((point){semaphore, value})) complain("a semaphore's value does not rise");
    APPEND(semaphore->signals, (struct signal){value, by});
    pthread_cond_broadcast(&promised);
}

CALL(VkResult, QueueSubmit)(VkQueue q, uint32_t count, const VkSubmitInfo *infos, VkFence fence)
{
    LOCKED;
    if (q->device->lost) return VK_ERROR_DEVICE_LOST;
    submission *s = count ? NULL : add(q);
    for (const VkSubmitInfo *info = infos; info != infos + count; info++) {
        const VkTimelineSemaphoreSubmitInfo *values =
            find_link(info, VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO);
        s = add(q);
        for (uint32_t i = 0; i < info->waitSemaphoreCount; i++)
            APPEND(s->waits, (point){info->pWaitSemaphores[i], values->pWaitSemaphoreValues[i],
                                     info->pWaitDstStageMask[i]});
        for (uint32_t i = 0; i < info->commandBufferCount; i++)
            hold(APPEND(s->commands, info->pCommandBuffers[i]), 1);
        for (uint32_t i = 0; i < info->signalSemaphoreCount; i++)
            promise(info->pSignalSemaphores[i], values->pSignalSemaphoreValues[i], s);
    }
    if (fence && fence->promised) complain("a fence is submitted again without a reset");
    if (fence) *fence = (struct VkFence_T){true, s};
    return VK_SUCCESS;
}

CALL(VkResult, QueueWaitIdle)(VkQueue q)
{
    LOCKED;
    size_t i = submissions.count;
    while (i && submissions.at[i - 1]->queue != q) i--;
    return await(q->device->real, i ? submissions.at[i - 1] : NULL);
}

CALL(VkResult, DeviceWaitIdle)(VkDevice handle)
{
    for (int i = 0; i < FAMILIES * QUEUES; i++)
        shim_vkQueueWaitIdle(&device_of(handle)->queues[i / QUEUES][i % QUEUES]);
    return state_of(handle);
}

CALL(VkResult, CreateSemaphore)
(VkDevice handle, const VkSemaphoreCreateInfo *info, const VkAllocationCallbacks *callbacks,
 VkSemaphore *out)
{
    const VkSemaphoreTypeCreateInfo *type =
        find_link(info, VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO);
    if (!type || type->semaphoreType != VK_SEMAPHORE_TYPE_TIMELINE) {
        complain("it knows only timeline semaphores");
        return VK_ERROR_FEATURE_NOT_PRESENT;
    }
    promise(*out = NEW(struct VkSemaphore_T), type->initialValue, NULL);
    return VK_SUCCESS;
}

CALL(void, DestroySemaphore)(VkDevice handle, VkSemaphore s, const VkAllocationCallbacks *callbacks)
{
    if (s) free(s->signals.at);
    free(s);
}

CALL(VkResult, WaitSemaphores)(VkDevice handle, const VkSemaphoreWaitInfo *info, uint64_t timeout)
{
    LOCKED;
    for (uint32_t i = 0; i < info->semaphoreCount; i++) {
        const point p = {info->pSemaphores[i], info->pValues[i]};
        if (state_of(handle)) break;
        if (timeout) await(handle, await_signaller(p));
        else if (!find_signal(p) || look(handle, find_signal(p)->by) == VK_NOT_READY)
            return VK_TIMEOUT;
    }
    return state_of(handle);
}

CALL(VkResult, GetSemaphoreCounterValue)(VkDevice handle, VkSemaphore semaphore, uint64_t *out)
{
    LOCKED;
    size_t i = semaphore->signals.count - 1;
    while (semaphore->signals.at[i].by && !semaphore->signals.at[i].by->done) i--;
    *out = semaphore->signals.at[i].value;
    await(handle, semaphore->signals.at[i].by);
    if (i + 1 < semaphore->signals.count) settle(semaphore->signals.at[i + 1].by);
    return state_of(handle);
}

CALL(VkResult, CreateFence)
(VkDevice handle, const VkFenceCreateInfo *info, const VkAllocationCallbacks *callbacks,
 VkFence *out)
{
    *out = NEW(struct VkFence_T, info->flags & VK_FENCE_CREATE_SIGNALED_BIT);
    return VK_SUCCESS;
}

CALL(void, DestroyFence)(VkDevice handle, VkFence fence, const VkAllocationCallbacks *callbacks)
{
    free(fence);
}

CALL(VkResult, ResetFences)(VkDevice handle, uint32_t count, const VkFence *fences)
{
    for (uint32_t i = 0; i < count; i++) *fences[i] = (struct VkFence_T){0};
    return VK_SUCCESS;
}

CALL(VkResult, WaitForFences)
(VkDevice handle, uint32_t count, const VkFence *fences, VkBool32 all, uint64_t timeout)
{
    LOCKED;
    for (uint32_t i = 0; i < (all ? count : 1) && !state_of(handle); i++)
        if (!fences[i]->promised || (timeout ? await : look)(handle, fences[i]->by) == VK_NOT_READY)
            return VK_TIMEOUT;
    return state_of(handle);
}

CALL(VkResult, GetFenceStatus)(VkDevice handle, VkFence fence)
{
    LOCKED;
    return fence->promised ? look(handle, fence->by) : VK_NOT_READY;
}

CALL(VkResult, CreateQueryPool)
(VkDevice handle, const VkQueryPoolCreateInfo *info, const VkAllocationCallbacks *callbacks,
 VkQueryPool *out)
{
    *out = NEW(struct VkQueryPool_T, zeros(info->queryCount, sizeof(uint64_t)));
    return VK_SUCCESS;
}

CALL(void, DestroyQueryPool)(VkDevice handle, VkQueryPool p, const VkAllocationCallbacks *callbacks)
{
    if (p) free(p->times);
    free(p);
}

CALL(void, ResetQueryPool)(VkDevice handle, VkQueryPool pool, uint32_t first, uint32_t count)
{
    memset(pool->times + first, 0, count * sizeof *pool->times);
}

CALL(VkResult, GetQueryPoolResults)
(VkDevice handle, VkQueryPool pool, uint32_t first, uint32_t count, size_t size, void *out,
 VkDeviceSize stride, VkQueryResultFlags flags)
{
    LOCKED;
    VkResult result = VK_SUCCESS;
    if ((flags & ~VK_QUERY_RESULT_WAIT_BIT) != VK_QUERY_RESULT_64_BIT)
        complain("it gives only plain timestamps of 64 bits");
    for (uint32_t i = 0; i < count; i++) {
        const uint64_t *time = &pool->times[first + i];
        while (flags & VK_QUERY_RESULT_WAIT_BIT && !*time && oldest < submissions.count)
            settle(submissions.at[oldest]);
        if (*time) memcpy((char *)out + i * stride, time, sizeof *time);
        else result = VK_NOT_READY;
    }
    if (result && flags & VK_QUERY_RESULT_WAIT_BIT && !state_of(handle))
        complain("the host waits for a timestamp that nothing will write");
    return state_of(handle) ? state_of(handle) : result;
}
