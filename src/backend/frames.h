/* Liveness: which tokens each op runs for, and where each value lives. All of a token's values lie
 * in one frame, and a value's room is reused once its last reader has run. */
#pragma once

#include "backend/backend.h"

/* Where a value lives: in the plan, in a row of logits, or else in the frame. */
typedef struct cria_location {
    const float *constant;
    bool in_logits;
    size_t offset;
    int extra; /* Floats after it, which the op that makes it works in. */
} cria_location;

typedef struct cria_frames {
    cria_location *locations; /* Per value. The token is at offset 0. */
    cria_need *needs;         /* Per op. */
    size_t size;              /* Of a frame, in floats. */
} cria_frames;

/* What an op asks for beyond its values. */
typedef struct cria_frame_wish {
    int end;   /* The last op that may run before it has finished. */
    int extra; /* For its first output. */
} cria_frame_wish;

/* `wishes` is optional, and has one for each op. */
cria_status cria_frames_lay_out(cria_frames *frames, const cria_plan *plan,
                                const cria_frame_wish *wishes, cria_arena *arena, cria_error *err);

/* What an op's need comes to in one batch: none, all the tokens, or those that want outputs. */
static inline cria_need cria_need_in(const cria_batch *batch, const cria_op *op, cria_need need)
{
    if (op->draft != batch->draft && (batch->draft || need != CRIA_NEED_ALL)) return CRIA_NEED_NONE;
    if (need == CRIA_NEED_ALL || (batch->observer && need == CRIA_NEED_HIDDEN))
        return CRIA_NEED_ALL;
    return batch->logits || (batch->hidden && need == CRIA_NEED_HIDDEN) ? need : CRIA_NEED_NONE;
}
