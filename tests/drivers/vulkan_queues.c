/* Passes bytes through every queue of the first Vulkan device, which it opens twice. Prints whether
 * the host's memory could be pinned. */
#include "support/check.h"

#include <stdio.h>
#include <string.h>

#include "backend/gpu/gpu.h"
#include "base/os/thread.h"

enum { PAGE = 4096, SIZE = 11 << 20, OFFSET = 100 }; /* More than all the bounce buffers hold. */

static _Alignas(PAGE) uint8_t sent[SIZE], got[SIZE];
static cria_gpu gpus[2];
static bool lost;

typedef struct parcel {
    cria_address address;
    cria_mark ready;
    int code;
} parcel;

static void *fetch(void *context)
{
    parcel *p = context;
    p->code = gpus[1].api->queues->await(gpus[1].device, p->ready);
    if (!p->code)
        p->code = gpus[1].api->queues->read(gpus[1].device, got, p->address, SIZE - OFFSET);
    return NULL;
}

static void pass_on(uint64_t seed)
{
    cria_gpu *first = &gpus[0], *second = &gpus[1];
    const cria_address uploaded = cria_gpu_take(first, SIZE), copied = cria_gpu_take(first, SIZE);
    const cria_mark start = cria_gpu_mark_new(first, true),
                    arrived = cria_gpu_mark_new(first, true),
                    ready = cria_gpu_mark_new(first, false);
    parcel p = {cria_gpu_take(second, SIZE), cria_gpu_mark_new(second, false)};
    for (size_t i = 0; i < SIZE; i++) sent[i] = (uint8_t)check_random(&seed);

    cria_gpu_mark(first, CRIA_QUEUE_UPLOADS, start);
    cria_gpu_upload_on(first, CRIA_QUEUE_UPLOADS, uploaded, sent + OFFSET, SIZE - OFFSET);
    cria_gpu_mark(first, CRIA_QUEUE_UPLOADS, arrived);
    cria_gpu_follow(first, CRIA_QUEUE_WORK, arrived);
    cria_gpu_copy(first, copied, uploaded, SIZE);
    cria_gpu_mark(first, CRIA_QUEUE_WORK, ready);
    cria_gpu_follow(second, CRIA_QUEUE_WORK, ready);
    cria_gpu_copy_from(second, p.address, first, copied, SIZE);
    cria_gpu_mark(second, CRIA_QUEUE_WORK, p.ready);

    cria_thread reader;
    assert_true(cria_thread_start(&reader, fetch, &p));
    cria_gpu_clear(second, cria_gpu_take(second, SIZE), SIZE);
    cria_gpu_finish(second);
    cria_thread_join(&reader);
    assert_int_equal(p.code, 0);
    assert_true(memcmp(got, sent + OFFSET, SIZE - OFFSET) == 0);
    assert_true(cria_gpu_reached(first, arrived) && cria_gpu_time(first, start, arrived) > 0);
    assert_false(lost);
}

static void bytes_arrive_whether_or_not_they_are_pinned(void **state)
{
    (void)state;
    static cria_gpus found;
    assert_int_equal(cria_gpus_add(&found, cria_gpu_driver_of("Vulkan"), NULL), CRIA_OK);
    for (int i = 0; i < 2; i++) {
        gpus[i] = (cria_gpu){found.list[0], &lost};
        cria_gpu_open(&gpus[i], NULL);
    }
    pass_on(1);
    const bool pinned = cria_gpu_pin(gpus, sent, SIZE);
    printf("pinned: %d\n", pinned);
    pass_on(2);
    if (pinned) cria_gpu_unpin(gpus, sent);
    for (int i = 0; i < 2; i++) cria_gpu_close(&gpus[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bytes_arrive_whether_or_not_they_are_pinned)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
