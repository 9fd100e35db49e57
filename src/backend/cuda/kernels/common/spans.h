/* What the recurrences share. Each reads a span's state, and writes it to the snapshot and to the
 * sequence only if the span has them, so a tentative span costs no copy. */
#pragma once

#include "backend/cuda/kernels/common/sums.h"
#include "backend/gpu/records/rows.h"

INLINE u32 row_of(const gpu_span *span, u32 token)
{
    return token < span->split ? span->early + token : span->late + token - span->split;
}
