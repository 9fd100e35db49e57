/* What the ranks other than 0 do while a context is open. */
#include "place/ranks/internal.h"

static void move_block(cria_rank *r, cria_order order, cria_block block)
{
    const size_t size = r->member.report.geometry.block_size[r->member.blocks[block].kind];
    char *bytes = cria_alloc(size, 1);
    if (!bytes) cria_job_fail("out of memory");
    if (order == CRIA_ORDER_EXPORT) {
        cria_member_block_export(&r->member, block, bytes);
        if (r->member.backend->lost) cria_job_fail("the GPU was lost with the state; start again");
        cria_link.send(0, bytes, size);
    } else {
        cria_link.receive(0, bytes, size);
        cria_member_block_import(&r->member, block, bytes);
    }
    cria_free(bytes);
}

void cria_follower_run(cria_rank *r)
{
    for (;;) {
        cria_receive_message(cria_by_layers(r) ? cria_the_job.rank - 1 : 0, &r->message);
        const int32_t *last = cria_apply_block_orders(&r->member, (const int32_t *)r->message.data,
                                                      r->message.data + r->message.size);
        const cria_order order = (cria_order)last[0];
        if (order == CRIA_ORDER_RUN) {
            cria_batch batch;
            const int32_t *end = cria_read_batch(r, last, &batch);
            if (cria_by_layers(r)) cria_layers_follow(r, &batch, end);
            else cria_tensors_run(r, &batch);
            continue;
        }
        const cria_block block = last[1];
        cria_send_message(r);
        if (order == CRIA_ORDER_CLOSE) return;
        move_block(r, order, block);
    }
}
